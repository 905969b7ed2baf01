"""The section in which a whole folder is analysed, as `bsgi analyze` would."""

import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import qt
from slicer.i18n import tr as _

from bsgi.analysis import REPORT_FILE, Settings, Summary, tally
from bsgi.core import Update
from bsgi.errors import InputError
from bsgi.models import scoring_need
from bsgi_slicer.jobs import packages
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.cohort_list import CaseList
from bsgi_slicer.panels.cohort_retraining import Retraining
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path, optional_path


class CohortSection(Section):
    """`settings` gives the panel's present settings, which the cohort is analysed with."""

    def __init__(self, panel: Panel, settings: Callable[[], Settings] = Settings) -> None:
        super().__init__(panel, _("Cohort"), collapsed=True)
        self.settings = settings
        self.retraining: Retraining | None = None  # a panel that trains detectors adds it
        self._began: tuple[str, float, int] | None = None
        self.images = self.add(
            _("Images:"),
            widgets.folder_picker(),
            _("A folder of studies. Its subfolders are searched too."),
            "CohortImages",
        )
        self.out = self.add(
            _("Results:"),
            widgets.folder_picker(),
            _("A new or empty folder. Or choose an earlier run's folder, to finish that run or list its cases."),
            "CohortResults",
        )
        self._add_settings(self.advanced())
        self.run_button = self.button(
            _("Analyse cohort"),
            _("Analyse every study with this panel's settings. Finished work is kept if you cancel."),
            lambda: self.status.run(self._start),
        )
        self.report_button = self.button(_("Open report"), _("Show the cohort's report."), self._open_report)
        self.save_button = self.button(
            _("Save settings…"), _("Save this panel's settings, for bsgi analyze --settings FILE."), self._save_settings
        )
        self.add_buttons(self.run_button, self.report_button, self.save_button)
        self.time_left = self.add("", widgets.Note(), _("An estimate, from the speed so far."))
        self.cases = CaseList(self, self.results_folder)

    def _add_settings(self, advanced: Section) -> None:
        self.table = advanced.add(
            _("Cases table:"),
            widgets.table_picker(),
            _("Use this table instead of the folder. It has a row for each image, and can give labels and outlines."),
            "CohortTable",
        )
        self.jobs = advanced.add(
            _("Processes:"), widgets.count(256), _("How many studies are analysed at the same time."), "CohortJobs"
        )
        self.scheduler = advanced.add(
            _("Dask scheduler:"),
            qt.QLineEdit(),
            _("To use a cluster: its scheduler's address. Blank: work on this computer."),
            "CohortScheduler",
        )

    def refresh(self) -> None:
        for control in (self.run_button, self.images, self.out):
            control.enabled = not self.status.busy
        self.time_left.setVisible(self.status.busy and bool(self.time_left.text))
        self.suggest(self.cases.open_button if self.cases.can_open else self.run_button)

    def results_folder(self) -> Path:
        return chosen_path(self.out, _("a folder for the results"))

    def _start(self) -> Job:
        source = optional_path(self.table, _("a cases table")) or chosen_path(self.images, _("a folder of images"))
        settings, out = self.settings(), self.results_folder()
        need = "no" if self.scheduler.text.strip() else scoring_need(settings.model, settings.device, settings.steps)
        packages.offer_for_speed(need)
        job = start_job(
            "bsgi.analysis:analyze",
            source,
            out,
            settings,
            corrections=self.retraining and self.retraining.earlier_run(out),
            jobs=self.jobs.value or None,
            scheduler=self.scheduler.text.strip() or None,
            needs_torch=need == "yes",
            outlives_scene=True,
        )
        self._began = None
        self.time_left.say("")
        self.cases.begin(out)
        return job.on_progress(self._follow).on_done(self._finish)

    def _follow(self, update: Update) -> None:
        if rows := update.detail.get("finished"):
            self.cases.take(rows)
        now = time.monotonic()
        if self._began is None or self._began[0] != update.stage:
            self._began = update.stage, now, update.done
            self.time_left.say("")
        elif steps := update.done - self._began[2]:
            left = timedelta(seconds=round((now - self._began[1]) / steps * (update.total - update.done)))
            self.time_left.say(_("Time left: {time}").format(time=left))
        self.refresh()

    def _finish(self, summary: Summary) -> None:
        self.status.say(" ".join([_("Done. Images: {counts}.").format(counts=tally(summary.counts)), *summary.notes]))
        self.cases.attempt(self.cases.reload)
        self.cases.announce()

    def _open_report(self) -> None:
        if not (report := self.results_folder() / REPORT_FILE).exists():
            raise InputError(_("There is no report yet. Press Analyse cohort, and wait until it ends."))
        widgets.open_file(report)

    def _save_settings(self) -> None:
        settings = self.settings()
        if path := widgets.ask_for_new_file(_("Save settings"), "bsgi-settings.json"):
            settings.save(path)
            self.status.say(_("Saved. Use it with: bsgi analyze INPUT --out DIR --settings {path}").format(path=path))
