"""The one map over cases that every command uses."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from typing import Any, TypeVar

from bsgi.cohorts.dispatch import dispatch
from bsgi.cohorts.journal import Journal
from bsgi.cohorts.outcome import Outcome, attempt
from bsgi.cohorts.workers import SECONDS_TO_START, Workers
from bsgi.core.progress import Progress, Update, silent

Task = TypeVar("Task")
_CHECKED_AT_ONCE = 200


def run_tasks(
    function: Callable[[Task], Any],
    tasks: Sequence[Task],
    workers: Workers | None = None,
    *,
    stage: str,
    progress: Progress = silent,
    seconds_each: float = 0.05,
    seconds_to_start: float = SECONDS_TO_START,
    journal: Journal | None = None,
    keys: Sequence[Any] = (),
    still_holds: Callable[[Any], bool] = lambda value: True,
) -> Generator[Outcome, None, None]:
    """Yield the outcome of `function(task)` for each task, in order. An error or a crash fails its own task alone.

    `function` and the tasks are pickled, and paths in them must be absolute. The rough seconds of a task and of a
    process's start decide whether processes are worth it. With a `journal`, `keys` holds for each task a JSON-ready
    value that changes when its input does. Values then pass through JSON and are reused by later runs, as long as
    `still_holds` says so of the value. Failures are tried again.
    """
    if journal and len(keys) != len(tasks):
        raise ValueError(f"{len(tasks)} tasks need as many keys, not {len(keys)}.")
    todo = {}
    for number, task in enumerate(tasks):
        if not journal or (kept := journal.get(keys[number])) is None or not still_holds(kept):
            todo[number] = task
        elif number % _CHECKED_AT_ONCE == _CHECKED_AT_ONCE - 1:
            progress(Update("Checking earlier results", number, len(tasks)))
    done = len(tasks) - len(todo)
    progress(Update(stage, done, len(tasks)))
    # What killed the last run may have been one of these tasks, so it is kept out of this process.
    isolate = bool(journal and journal.was_killed)
    early: dict[int, Outcome] = {}
    workers = workers or Workers()
    processes = workers.processes(len(todo), seconds_each, seconds_to_start)
    with closing(_work(function, todo, workers, processes, isolate, seconds_each)) as arrivals:
        for number in range(len(tasks)):
            while number in todo and number not in early:
                for finished, outcome in next(arrivals).items():
                    early[finished] = (
                        Outcome(journal.put(keys[finished], outcome.value)) if journal and outcome.ok else outcome
                    )
                    done += 1
                progress(Update(stage, done, len(tasks)))
            yield Outcome(journal.get(keys[number])) if journal and number not in todo else early.pop(number)


def _work(
    function: Callable[[Task], Any],
    tasks: Mapping[int, Task],
    workers: Workers,
    processes: int,
    isolate: bool,
    seconds_each: float,
) -> Generator[dict[int, Outcome], None, None]:
    if workers.scheduler:
        from bsgi.cohorts.cluster import Cluster

        yield from dispatch(Cluster(workers.scheduler), function, tasks, seconds_each)
    elif processes > 1 or isolate or (workers.jobs or 1) > 1:
        from bsgi.cohorts.pool import Pool

        yield from dispatch(Pool(processes), function, tasks, seconds_each)
    else:
        yield from ({number: attempt(function, task)} for number, task in tasks.items())
