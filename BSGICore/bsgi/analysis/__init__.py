"""The workflows: analyze, predict, train and evaluate."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.analysis.api import analyze
    from bsgi.analysis.scoring import Heatmaps, ScoredView, StudyScores, analyze_study, score_study
    from bsgi.analysis.settings import STEPS, Settings
    from bsgi.analysis.summary import Summary

__getattr__ = lazy_names(__name__, __file__)
