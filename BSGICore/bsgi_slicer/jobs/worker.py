"""The job process: `python -m bsgi_slicer.jobs.worker FOLDER`. It never imports Slicer, and ends when Slicer does."""

import inspect
import os
import pkgutil
import shutil
import sys
import threading
import traceback
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from bsgi.core import Update
from bsgi.errors import BSGIError
from bsgi_slicer.jobs.channel import cancel_file, end_process_tree, receive, reply_file, request_file, send

LOOK_AGAIN_S = 0.2


class Worker:
    """Slicer writes a line to standard input for each request. If a launcher cuts that pipe, jobs start a bit later."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._woken = threading.Semaphore(0)

    def serve(self) -> None:
        # Standard input is moved aside: children would inherit it, and on Windows a DLL cannot load while it is read.
        line = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        threading.Thread(target=self._listen, args=(line,), daemon=True).start()
        for number in count(1):
            while not reply_file(self._folder, number).exists():
                self._woken.acquire(timeout=LOOK_AGAIN_S)
            with reply_file(self._folder, number).open("ab") as replies:
                self._answer(number, replies)

    def _listen(self, line: BinaryIO) -> None:
        if not line.readline():  # Slicer writes at the start, so this pipe does not lead to it
            return
        for _request in line:
            self._woken.release()
        shutil.rmtree(self._folder, ignore_errors=True)
        end_process_tree(os.getpid() if sys.platform == "win32" else os.getpgrp())

    def _answer(self, number: int, replies: BinaryIO) -> None:
        try:
            send(replies, ("done", self._run(number, replies)))
        except KeyboardInterrupt:
            send(replies, ("cancelled", None))
        except Exception as error:  # noqa: BLE001 - whatever a job raises goes back to Slicer
            traceback.print_exc()
            send(replies, ("failed", _for_the_user(error)))

    def _run(self, number: int, replies: BinaryIO) -> Any:
        def report(kind: str, value: Update | Any) -> None:
            if cancel_file(self._folder, number).exists():
                raise KeyboardInterrupt  # long work already stops cleanly on Ctrl+C, and no `except Exception` hides it
            send(replies, (kind, value))

        with request_file(self._folder, number).open("rb") as request:
            name, arguments, keywords, directory = receive(request) or ()
        os.chdir(directory)
        try:
            function = pkgutil.resolve_name(name)
            if inspect.isfunction(function) and "progress" in inspect.signature(function).parameters:
                keywords["progress"] = partial(report, "progress")
            result = function(*arguments, **keywords)
            if not inspect.isgenerator(result):
                return result
            for part in result:
                report("part", part)
            return None
        finally:
            os.chdir(Path.home())  # Windows cannot delete a folder that a process is in


def preload(module: str) -> None:
    pkgutil.resolve_name(f"{module}:")


def _for_the_user(error: Exception) -> BSGIError:
    if isinstance(error, BSGIError):
        return error
    if isinstance(error, ImportError):
        return BSGIError(f"The job's Python, {sys.executable}, cannot import a package that it needs: {error}")
    return BSGIError(str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    Worker(Path(sys.argv[1])).serve()
