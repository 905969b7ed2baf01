"""The report of `bsgi evaluate`."""

from bsgi.analysis.evaluation.report.page import write_report

__all__ = ["write_report"]
