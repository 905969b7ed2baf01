"""The workflows: analyze, predict, train and evaluate."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.analysis.run import analyze
    from bsgi.analysis.settings import Settings
    from bsgi.analysis.summary import Summary
    from bsgi.detection.scoring import Heatmaps, ScoredView, StudyScores, analyze_study, score_study
    from bsgi.visits.options import STEPS

__getattr__ = lazy_names(__name__, __file__)
