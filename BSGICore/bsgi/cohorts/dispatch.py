"""Handing tasks to other processes, and finding out which task it was when one of them dies."""

from collections import deque
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any, Protocol

from bsgi.cohorts.outcome import Outcome, attempt
from bsgi.errors import BSGIError

_TRIES = 3  # once among others and twice alone, so that a kill from outside is not blamed on the task
_PULSE_S = 0.25
_CRASHED = Outcome(
    status="failed", reason="The process that worked on this died each time: it crashed or ran out of memory."
)


class Backend(Protocol):
    crash: type[Exception]  # what a future raises when its process died

    def capacity(self) -> int:
        """How many tasks can run at once now."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future: ...

    def close(self) -> None: ...


def dispatch(
    backend: Backend, function: Callable[[Any], Any], tasks: Mapping[int, Any]
) -> Generator[dict[int, Outcome], None, None]:
    """Yield the outcomes that have come in, by task number, at least four times a second."""
    waiting = deque(tasks)
    suspects: deque[int] = deque()
    crashes: dict[int, int] = {}
    running: dict[Future, int] = {}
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
            yield finished
    except CancelledError as error:
        raise BSGIError("The scheduler dropped the work. Finished work is kept: run again to go on.") from error
    finally:
        backend.close()
