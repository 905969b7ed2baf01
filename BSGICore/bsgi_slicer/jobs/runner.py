"""The queue of jobs, and the process that runs them. It starts on demand, stays warm and is replaced if it dies."""

import time
from collections import deque
from functools import cache
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bsgi.errors import BSGIError
from bsgi_slicer.jobs import packages
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.process import JobProcess

POLL_MS = 10
TURN_S = 0.25  # how long one poll may keep Slicer waiting; after each, every slice view is painted
GRACE_S = 3.0  # how long a cancelled job may take to stop by itself


def start_job(
    function: str, /, *arguments: Any, needs_torch: bool = False, outlives_scene: bool = False, **keywords: Any
) -> Job:
    """Queue a call of `function`, named as `"bsgi.analysis:analyze"`, and return at once.

    It is given `progress=` if it takes that, and a generator's values arrive one by one. Closing the scene cancels the
    job unless it `outlives_scene`, which suits work that only writes files. Raises `MissingPackages`.
    """
    packages.require(needs_torch)
    return queue_job(function, arguments, keywords, outlives_scene)


def queue_job(
    function: str, arguments: tuple[Any, ...] = (), keywords: dict[str, Any] | None = None, outlives_scene: bool = False
) -> Job:
    """As `start_job`, for a function that needs only the packages that Slicer bundles."""
    # The second runner starts its process only when the first is taken by long work, such as training.
    runner = min(_runners(), key=lambda each: sum(job.outlives_scene for job in each.unfinished()))
    return runner.add((function, arguments, keywords or {}, str(Path.cwd())), outlives_scene)


def warm_up(name: str, *arguments: Any) -> None:
    """Have the job process import a module or call a function now, so that the first click need not wait for it.

    Failure is silent.
    """
    if not packages.missing():
        queue_job(*((name, arguments) if ":" in name else ("bsgi_slicer.jobs.worker:preload", (name,))))


def shut_down() -> None:
    """Cancel every job and end the job process. The next job starts a new one."""
    for runner in _runners():
        runner.shut_down()


class Runner:
    def __init__(self) -> None:
        self._waiting: deque[Job] = deque()
        self._current: Job | None = None
        self._process: JobProcess | None = None
        self._stop_by: float | None = None
        self._timer = qt.QTimer()
        self._timer.setInterval(POLL_MS)
        self._timer.connect("timeout()", self.poll)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._cancel_scene_jobs)
        slicer.app.connect("aboutToQuit()", self.shut_down)

    def add(self, request: tuple[Any, ...], outlives_scene: bool) -> Job:
        job = Job(request, outlives_scene, self.poll)
        self._waiting.append(job)
        self._timer.start()
        return job

    def unfinished(self) -> list[Job]:
        return [job for job in (self._current, *self._waiting) if job and not job.finished]

    def poll(self) -> None:
        """Deliver what has arrived and begin the next job. Callbacks may call this again, by waiting."""
        turn_ends = time.monotonic() + TURN_S
        with slicer.util.RenderBlocker():  # or every view is painted again for each node that a result adds
            while self._step() and time.monotonic() < turn_ends:
                pass
        if self._current is None and not self._waiting:
            self._timer.stop()

    def shut_down(self) -> None:
        for job in self.unfinished():
            job.cancel()
        self._end_process()

    def _step(self) -> bool:
        job, process = self._current, self._process
        if job is None or process is None:
            return self._begin_next()
        status = process.exit_status  # before reading, so that no last message is missed
        try:
            reply = process.next_reply()
        except (ImportError, AttributeError) as error:
            self._end_process()
            job.finish(BSGIError(_("Slicer cannot read the job's result: {error}").format(error=error)))
            return True
        if reply is not None:
            if reply[0] not in ("progress", "part"):
                self._current = None
                process.tidy()
            job.deliver(*reply)
        elif status is not None:
            last_words = "\n".join(self._end_process().splitlines()[-3:])
            message = _("The job process ended unexpectedly (status {status}). The next job starts it again.")
            job.finish(BSGIError(f"{message.format(status=status)}\n{last_words}".strip()))
        if job.finished and job is self._current:
            self._stop(process)
        return reply is not None

    def _stop(self, process: JobProcess) -> None:
        if self._stop_by is None:
            self._stop_by = time.monotonic() + GRACE_S
            process.ask_to_stop()
        elif time.monotonic() > self._stop_by:
            self._end_process()

    def _begin_next(self) -> bool:
        if not self._waiting:
            return False
        job = self._waiting.popleft()
        if job.finished:
            return True
        if self._process and not self._process.is_usable:
            self._end_process()
        try:
            self._process = self._process or JobProcess()
            self._process.begin(job.request)
        except (BSGIError, OSError) as error:
            job.finish(BSGIError(str(error)))
        except Exception as error:
            job.finish(BSGIError(f"{type(error).__name__}: {error}"))
            raise
        else:
            self._current, self._stop_by = job, None
        return True

    def _end_process(self) -> str:
        process, self._process, self._current = self._process, None, None
        return process.end() if process else ""

    def _cancel_scene_jobs(self, *_event: object) -> None:
        for job in self.unfinished():
            if not job.outlives_scene:
                job.cancel()


@cache
def _runners() -> tuple[Runner, Runner]:
    return Runner(), Runner()
