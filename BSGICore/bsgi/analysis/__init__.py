"""The workflows: analyze, predict, train and evaluate."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.analysis.demo import write_demo_study as write_demo_study
    from bsgi.analysis.evaluation.report.console import summary_lines as summary_lines
    from bsgi.analysis.outside import validate as validate
    from bsgi.analysis.prediction import predict as predict
    from bsgi.analysis.retraining import retrain as retrain
    from bsgi.analysis.review import (
        correct_outlines as correct_outlines,
        list_views as list_views,
        open_view as open_view,
    )
    from bsgi.analysis.run import analyze as analyze
    from bsgi.analysis.settings import Settings as Settings
    from bsgi.analysis.store import REPORT_FILE as REPORT_FILE
    from bsgi.analysis.summary import Summary as Summary, tally as tally
    from bsgi.detection.scoring import (
        Heatmaps as Heatmaps,
        ScoredView as ScoredView,
        StudyScores as StudyScores,
        analyze_study as analyze_study,
        score_study as score_study,
    )
    from bsgi.visits.options import STEPS as STEPS

__getattr__ = lazy_names(__name__, __file__)
