"""The line under a section's buttons: a job's progress with Cancel, or what went wrong."""

import logging
import re
from collections.abc import Callable

import qt
from slicer.i18n import tr as _

from bsgi.core import Update
from bsgi.errors import BSGIError
from bsgi_slicer.jobs import packages
from bsgi_slicer.jobs.job import Cancelled, Job
from bsgi_slicer.panels.widgets import Note, push_button, row


class Status:
    """`changed` is called when a job starts or ends."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.job: Job | None = None
        self.failed = False
        self.fields: dict[str, str] = {}  # the labels of the section's fields, by the command's option
        self._changed = changed
        self._running_text = ""
        self._bar, self._message = qt.QProgressBar(), Note()
        self.cancel_button = push_button(_("Cancel"), _("Stop this job."))
        self.cancel_button.connect("clicked()", self.cancel)
        self._progress = row(self._bar, self.cancel_button)
        self.widget = qt.QWidget()
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._progress)
        layout.addWidget(self._message)
        self.say("")

    @property
    def busy(self) -> bool:
        return self.job is not None and not self.job.finished

    @property
    def text(self) -> str:
        return self._message.text

    def run(self, start: Callable[[], Job]) -> None:
        """Follow the job that `start` returns. Missing packages are offered first, and `start` is then called again."""
        if self.busy:
            return
        try:
            job = start()
        except packages.MissingPackages as lack:
            if not packages.offer(lack.requirements):
                raise
            job = start()
        self.job = job.on_progress(self._show_progress).on_finished(self._finish)
        self._bar.setRange(0, 0)
        self._running_text = _("Working…")
        self.say(self._running_text)
        self._changed()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def say(self, text: str) -> None:
        self.failed = False
        self._message.say(text)
        self._message.setVisible(bool(text))
        self._progress.setVisible(self.busy)
        self.widget.setVisible(self.busy or bool(text))

    def fail(self, error: BSGIError | OSError) -> None:
        logging.info("BSGI: %s", error)  # the user has been told, and Slicer's error log is for faults
        self.say(f"⚠ {self.in_panel_words(str(error))}")
        self.failed = True

    def in_panel_words(self, message: str) -> str:
        """A message of `bsgi` names the command's options. Here it names the fields that stand for them."""
        return re.sub(r"(?<![^\s(])--([a-z-]+)", lambda found: self.fields.get(found[1], found[0]), message)

    def _show_progress(self, update: Update) -> None:
        self._bar.updatesEnabled = False  # or each value repaints the window at once, slice views included
        self._bar.setRange(0, int(update.total))
        self._bar.setValue(int(update.done))
        self._bar.updatesEnabled = True
        counted = _("{stage}: {done} of {total}").format(stage=update.stage, done=update.done, total=update.total)
        self._running_text = counted if update.total else update.stage
        self.say(self._running_text)

    def _finish(self) -> None:
        error = self.job.error if self.job else None
        if error and not isinstance(error, Cancelled):
            self.fail(error)
        elif error or self.text == self._running_text:  # otherwise one of the job's callbacks has had the last word
            self.say(str(error or ""))
        self._progress.hide()
        self._changed()
