"""Worker processes on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from multiprocessing.connection import wait
from typing import Any

# Unlike the standard pool, loky does not run the user's script again in each worker, and can set their environment.
import loky

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)


class Pool:
    """At most one process a core, with the cores shared out among them. It starts again after a crash."""

    crash: type[Exception] = BrokenExecutor

    def __init__(self, processes: int) -> None:
        cores = loky.cpu_count()
        self._processes = min(processes, cores)
        self._threads = cores // self._processes
        self._lifeline, self._held_end = multiprocessing.Pipe(duplex=False)
        self._executor = self._start()

    def capacity(self) -> int:
        return self._processes

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        try:
            return self._executor.submit(function, *arguments)
        except BrokenExecutor:
            self.restart()
            return self._executor.submit(function, *arguments)

    def restart(self) -> bool:
        self._executor.shutdown(kill_workers=True)
        self._executor = self._start()
        return True

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
        self._held_end.close()
        self._lifeline.close()

    def _start(self) -> loky.ProcessPoolExecutor:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        threads = min(self._threads, int(asked)) if asked.isdigit() else self._threads
        limits = dict.fromkeys(_THREAD_LIMITS, str(threads))
        return loky.ProcessPoolExecutor(self._processes, initializer=_follow, initargs=(self._lifeline,), env=limits)


def _follow(lifeline: Any) -> None:
    """End this worker as soon as the run ends, however it does, and leave Ctrl-C to the run."""

    def watch() -> None:
        wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
