"""Handing tasks to other processes, and finding out which task it was when one of them dies or hangs."""

import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any, Protocol

from bsgi.cohorts.outcome import Outcome, attempt
from bsgi.errors import BSGIError

_TRIES = 3  # once among others and twice alone, so that a kill from outside is not blamed on the task
_PULSE_S = 0.25
LEAST_DEADLINE_S = 120.0
_PATIENCE = 50  # a task may take this many times as long as expected, or as the slowest so far
_SECOND_TRY = 10  # and this many times longer again on its second try
_CRASHED = Outcome(
    status="failed", reason="The process that worked on this died each time: it crashed or ran out of memory."
)
_OVERDUE = Outcome(
    status="failed", reason="The process that worked on this did not finish in time, and was ended twice."
)


class Backend(Protocol):
    crash: type[Exception]  # what a future raises when its process died

    def capacity(self) -> int:
        """How many tasks can run at once now."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future: ...

    def restart(self) -> bool:
        """End every task that is running. False if the backend watches its workers itself."""

    def close(self) -> None: ...


class _Deadlines:
    """How long each task has been running. Time in which the whole run stood still is not counted."""

    def __init__(self, seconds_each: float) -> None:
        self._slowest = seconds_each
        self._seconds: dict[int, float] = {}
        self._were_late: set[int] = set()
        self._last_look = time.monotonic()

    def overdue(self, started: list[int]) -> list[int]:
        step, self._last_look = min(time.monotonic() - self._last_look, 4 * _PULSE_S), time.monotonic()
        self._slowest = max([self._slowest, *(took for number, took in self._seconds.items() if number not in started)])
        self._seconds = {number: self._seconds.get(number, 0) + step for number in started}
        limit = max(LEAST_DEADLINE_S, _PATIENCE * self._slowest)
        return [
            n for n, took in self._seconds.items() if took > (limit * _SECOND_TRY if n in self._were_late else limit)
        ]

    def give_up(self, overdue: list[int]) -> set[int]:
        """Those of the tasks that have had their second try."""
        self._seconds.clear()
        twice = self._were_late.intersection(overdue)
        self._were_late.update(overdue)
        return twice


def dispatch(
    backend: Backend, function: Callable[[Any], Any], tasks: Mapping[int, Any], seconds_each: float
) -> Generator[dict[int, Outcome], None, None]:
    """Yield the outcomes that have come in, by task number, at least four times a second."""
    waiting = deque(tasks)
    suspects: deque[int] = deque()
    crashes: dict[int, int] = {}
    running: dict[Future, int] = {}
    deadlines = _Deadlines(seconds_each)
    try:
        while waiting or suspects or running:
            # One task in reserve for each worker keeps it busy; more would only take memory.
            room = 2 * max(1, backend.capacity()) - len(running)
            if suspects or not crashes.keys().isdisjoint(running.values()):
                starting = [] if running else [suspects.popleft()]
            else:
                starting = [waiting.popleft() for _ in range(min(room, len(waiting)))]
            running |= {backend.submit(attempt, function, tasks[number]): number for number in starting}
            finished = {}
            for future in wait(running, _PULSE_S, FIRST_COMPLETED).done:
                number = running.pop(future)
                try:
                    finished[number] = future.result()
                except backend.crash:
                    crashes[number] = crashes.get(number, 0) + 1
                    if crashes[number] < _TRIES:
                        suspects.append(number)
                    else:
                        finished[number] = _CRASHED
            if (overdue := deadlines.overdue(list(running.values())[: backend.capacity()])) and backend.restart():
                finished |= dict.fromkeys(deadlines.give_up(overdue), _OVERDUE)
                waiting.extendleft(number for number in reversed(running.values()) if number not in finished)
                running.clear()
            yield finished
    except CancelledError as error:
        raise BSGIError("The scheduler dropped the work. Finished work is kept: run again to go on.") from error
    finally:
        backend.close()
