"""The main job: views in; scores, heatmaps, outlines, features and reports out."""

from bsgi.analysis.api import analyze
from bsgi.analysis.scoring import Heatmaps, ScoredView, StudyScores, analyze_study, score_study
from bsgi.analysis.settings import STEPS, Settings
from bsgi.analysis.summary import Summary

__all__ = [
    "STEPS",
    "Heatmaps",
    "ScoredView",
    "Settings",
    "StudyScores",
    "Summary",
    "analyze",
    "analyze_study",
    "score_study",
]
