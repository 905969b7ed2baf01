"""Running one function over many cases: in this process, on several cores or on a cluster, with nothing lost."""

from bsgi.cohorts.journal import Journal, input_checksum
from bsgi.cohorts.outcome import Outcome, attempt
from bsgi.cohorts.run_file import run_file
from bsgi.cohorts.runner import run_tasks
from bsgi.cohorts.workers import Workers

__all__ = ["Journal", "Outcome", "Workers", "attempt", "input_checksum", "run_file", "run_tasks"]
