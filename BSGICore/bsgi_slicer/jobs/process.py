"""Slicer's end of one job process."""

import logging
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from bsgi_slicer.jobs import packages
from bsgi_slicer.jobs.channel import cancel_file, end_process_tree, receive, reply_file, request_file, send
from bsgi_slicer.jobs.python import other_python, python_command


class JobProcess:
    """Works on one request at a time."""

    def __init__(self) -> None:
        command, environment = python_command("bsgi_slicer.jobs.worker")
        self._started_with = _python_and_packages()
        self._folder = Path(tempfile.mkdtemp(prefix="bsgi-jobs-"))
        self._number = 0
        self._replies: BinaryIO | None = None
        with (self._folder / "log").open("ab") as log:
            self._child = subprocess.Popen(
                [*command, str(self._folder)],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                env=environment,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        self._log = (self._folder / "log").open("rb")
        self._wake()

    @property
    def exit_status(self) -> int | None:
        return self._child.poll()

    @property
    def is_usable(self) -> bool:
        """False once it has died, or the user has chosen another Python or installed packages."""
        return self.exit_status is None and self._started_with == _python_and_packages()

    def begin(self, request: tuple[Any, ...]) -> None:
        with request_file(self._folder, self._number + 1).open("wb") as stream:
            send(stream, request)
        self._number += 1  # only now: the process takes every number in turn
        reply_file(self._folder, self._number).touch()  # which tells it that the request is whole
        self._replies = reply_file(self._folder, self._number).open("rb", buffering=0)
        self._wake()

    def ask_to_stop(self) -> None:
        cancel_file(self._folder, self._number).touch()

    def next_reply(self) -> tuple[Any, ...] | None:
        return receive(self._replies) if self._replies else None

    def tidy(self) -> str:
        """Delete the files of finished requests, and log and return what the process has printed since last time."""
        if self._replies:
            self._replies.close()
            self._replies = None
        for path in self._folder.glob("[0-9]*"):
            with suppress(PermissionError):  # on Windows the process may not have closed it yet; it goes next time
                path.unlink()
        if printed := self._log.read().decode("utf-8", errors="replace").strip():
            logging.info("BSGI job process: %s", printed)
        return printed

    def end(self) -> str:
        """End the process now, and return its last words."""
        end_process_tree(self._child.pid)
        self._child.communicate()
        printed = self.tidy()
        self._log.close()
        shutil.rmtree(self._folder, ignore_errors=True)
        return printed

    def _wake(self) -> None:
        assert self._child.stdin is not None
        with suppress(OSError):  # it has died, which the next poll reports
            self._child.stdin.write(b"\n")


def _python_and_packages() -> list[str]:
    return [other_python(), *packages.installed]
