"""Where tasks run."""

from dataclasses import dataclass

from bsgi.errors import InputError

SECONDS_TO_START = 2.5  # a process that runs a network, and may import torch
SECONDS_TO_START_WITHOUT_TORCH = 0.6
_MOST_UNASKED = 8  # each may hold a network, and memory runs out before cores do


@dataclass(frozen=True)
class Workers:
    """`jobs` processes on this machine, or the workers of a Dask `scheduler`. By default, as the work merits."""

    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"The number of jobs is {self.jobs}; it must be 1 or more.")

    def processes(self, tasks: int, seconds_each: float, seconds_to_start: float = SECONDS_TO_START) -> int:
        """How many processes are wanted for so many tasks. One means that none need be started."""
        merited = min(int(tasks * seconds_each / (2 * seconds_to_start)), _MOST_UNASKED)
        return max(1, min(self.jobs or merited, tasks))
