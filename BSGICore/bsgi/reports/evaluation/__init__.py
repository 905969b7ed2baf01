"""The report of `bsgi evaluate`."""

from bsgi.reports.evaluation.report import write_report

__all__ = ["write_report"]
