"""`bsgi.analyze`: one run over a results folder. What is there and still current is kept."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock

from bsgi.analysis.corrections import CORRECTIONS, adopt_edits, copy_corrections
from bsgi.analysis.following.edited_table import adopt_edited_ids
from bsgi.analysis.following.pages import PATIENTS, WATERFALL_FILE
from bsgi.analysis.inputs import (
    Checksums,
    Given,
    StudyTask,
    find_entries,
    fingerprinted,
    group_tasks,
    keep_headers,
    name_of,
    unchanged_headers,
    with_modality,
)
from bsgi.analysis.publish import publish
from bsgi.analysis.settings import Settings
from bsgi.analysis.spool import Spool
from bsgi.analysis.store import INDEX_FILE, PUBLISHED_TABLES, REPORT_FILE, StudyIndex, listed_view
from bsgi.analysis.study import Analysis
from bsgi.analysis.summary import Summary
from bsgi.cohorts import Journal, Workers, input_checksum, run_tasks
from bsgi.cohorts.journal import JOURNAL_FILE
from bsgi.core.progress import Progress, Update, silent
from bsgi.features import modality_of, preset_settings
from bsgi.reading import Entry, View
from bsgi.reading.survey import one_or_many
from bsgi.runs import require_same_run, run_folder
from bsgi.tables import Row, TableSource, read_table
from bsgi.visits.results import ViewResult

_STAGE = "Analysing studies"
_MODALITY_OF_TASK = {"detector": "NM", "ultrasound": "US"}  # of the models that score a single picture


def analyze(
    inputs: TableSource | View | Iterable[TableSource | View],
    out: str | Path,
    settings: Settings | None = None,
    *,
    corrections: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> Summary:
    """Score, map, outline and measure images, and write tables, heatmaps, masks and reports.

    A bad input ends as a row with a status and a reason; only what stops the whole run is raised. Calling again
    resumes or updates the run.

    Args:
        inputs: Files, folders, cases tables (files or data frames) or views; one, or a list.
        out: The results folder. It must be new, empty, or from the same run.
        settings: The model, the steps and the rest. By default, those of `bsgi analyze`.
        corrections: The results folder of an earlier run, whose corrected outlines and IDs are used too.
        jobs: How many processes to use. By default, up to 8.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        progress: Called as the work goes on. It cancels the run by raising.
        changes: Fields of `settings` to replace.

    Returns:
        The counts by status, each breast's score, the inputs that were not done, and the report's path.

    Example:
        >>> summary = bsgi.analyze("images", "results", steps=["detect", "segment"])
    """
    given = list(map(_as_given, one_or_many(inputs)))
    names, workers = list(map(name_of, given)), Workers(jobs, scheduler)
    analysis = Analysis.of(Path(out), (settings or Settings()).changed(**changes))
    # A run that cannot start must leave no folder that would then refuse the corrected command.
    analysis.check(runs_here=not scheduler, is_new=not (analysis.out / JOURNAL_FILE).exists())
    require_same_run(analysis.out, "analyze", _run_settings(analysis, names))
    headers = unchanged_headers(analysis.out, progress)
    entries = find_entries(given, analysis.out, analysis.settings.phases, jobs, progress, headers)
    with held_run(analysis, "analyze", names) as run:
        keep_headers(headers, run.journal)
        if corrections:
            copy_corrections(Path(corrections), analysis.out)
        run.checksums.update((path, checksum) for path, (checksum, _) in headers.items())
        entries = [with_modality(entry, analysis.settings.modality) for entry in entries]
        if analysis.settings.ignore_masks:
            entries = [replace(each, marks=tuple(mark for mark in each.marks if mark.box)) for each in entries]
        return run.analyze(entries, workers, progress, _implied_modality(analysis, settings is not None, changes))


def _implied_modality(analysis: Analysis, has_settings: bool, changes: Collection[str]) -> str:
    """DICOM's code for the modality of the model, preset or method that the user named. A default implies nothing."""
    if analysis.card and (has_settings or "model" in changes):
        return _MODALITY_OF_TASK.get(analysis.card.task, "")
    if has_settings or "preset" in changes:
        return modality_of(preset_settings(analysis.settings.preset))
    return "NM" if "method" in changes else ""


def _as_given(given: TableSource | View) -> Given:
    if isinstance(given, View):
        return given
    return Path(given) if isinstance(given, str | PathLike) else read_table(given)


def _run_settings(analysis: Analysis, names: Sequence[str]) -> Row:
    return {"inputs": sorted(set(names)), **analysis.record()}


def tables_lock(out: Path) -> FileLock:
    """A correction and the end of a run take turns, so that the tables miss neither."""
    return FileLock(out / ".tables.lock")


@contextmanager
def held_run(analysis: Analysis, command: str, names: Sequence[str]) -> Iterator["AnalysisRun"]:
    with (
        ExitStack() as until_the_end,
        run_folder(analysis.out, command, _run_settings(analysis, names)) as record,
        Journal(analysis.out / JOURNAL_FILE, None) as journal,
    ):
        record |= {"model": analysis.model and analysis.model.record(), "device": analysis.settings.device}
        for left_by_a_kill in analysis.out.glob(".part-*"):
            left_by_a_kill.unlink()
        yield AnalysisRun(analysis, journal, record, until_the_end)


@dataclass(frozen=True)
class AnalysisRun:
    analysis: Analysis
    journal: Journal
    record: Row  # run.json
    until_the_end: ExitStack
    checksums: Checksums = field(default_factory=Checksums)  # of the inputs

    def analyze(self, entries: Sequence[Entry], workers: Workers, progress: Progress, implied: str = "") -> Summary:
        spool = self.until_the_end.enter_context(closing(Spool()))
        entries = fingerprinted(entries, self.checksums, spool, self.journal, workers, progress, implied)
        adopt_edited_ids(self.analysis.out, self.journal)
        adopt_edits(self.analysis.out, entries)
        # The journal has an entry for the whole run, as it has for each study.
        inputs = [(entry.checksum, entry.fingerprint, entry.modality, entry.problem, entry.flags) for entry in entries]
        key = ["run", str(self.analysis.out), inputs, input_checksum(self.analysis.out / CORRECTIONS)]
        if (kept := self.journal.get(key)) and self._still_holds(kept, progress):
            self.record.update(counts=kept["summary"]["counts"], analysed_with=kept["versions"])
            return Summary(self.analysis.out, **kept["summary"])
        tasks, unassigned = group_tasks(entries)
        written, failed = self._write_studies(tasks, spool, workers, progress)
        progress(Update("Writing tables", 0, 0))
        self.until_the_end.enter_context(tables_lock(self.analysis.out))
        rows = [*(row for rows in failed.values() for row in rows), *_rows(unassigned)]
        summary = self.publish(StudyIndex([task.folder for task in tasks if task.folder not in failed], rows))
        if not (failed or summary.notes):
            told = {name: value for name, value in vars(summary).items() if name != "out"}
            found = {"studies": written, "summary": told, "versions": self.record["analysed_with"]}
            self.journal.put(key, found | {"files": self._published()})
        return summary

    def _published(self) -> list[str]:
        names = (INDEX_FILE, REPORT_FILE, PATIENTS, WATERFALL_FILE, *(f"{table}.csv" for table in PUBLISHED_TABLES))
        return [input_checksum(self.analysis.out / name) for name in names]

    def _still_holds(self, kept: Row, progress: Progress) -> bool:
        """Whether every file of a finished run is as it was written. If so, its rows are passed on as `finished`."""
        studies = kept["studies"]
        for done, written in enumerate(studies):
            progress(Update("Checking earlier results", done, len(studies)))
            if not self.analysis.is_intact(written):
                return False
        if self._published() != kept["files"]:
            return False
        for written in studies:
            progress(Update(_STAGE, len(studies), len(studies), {"finished": written["views"]}))
        return True

    def publish(self, index: StudyIndex) -> Summary:
        index.save(self.analysis.out)
        summary, versions = publish(index, self.analysis, self.journal)
        self.record.update(counts=summary.counts, analysed_with=versions)
        return summary

    def _write_studies(
        self, tasks: Sequence[StudyTask], spool: Spool, workers: Workers, progress: Progress
    ) -> tuple[list[Row], dict[str, list[Row]]]:
        """Return what each study wrote, and by folder the rows of those that failed. Updates carry `finished` rows."""
        analysis, relay = self.analysis, _Relay(progress)
        if workers.jobs is None and any(task.modality.is_large for task in tasks):
            workers = replace(workers, jobs=1)
        seconds = [len(t.entries) * t.modality.seconds_an_entry(analysis.settings, analysis.model) for t in tasks]
        # Only work in this process can tell of each view.
        is_here = len(tasks) == 1 and not (workers.scheduler or self.journal.was_killed)
        outcomes = run_tasks(
            partial(_write_study, analysis, spool, progress=relay.within_study if is_here else silent),
            tasks,
            Workers(1) if is_here else workers,
            stage=_STAGE,
            progress=relay.of_studies,
            seconds_each=sum(seconds) / max(len(tasks), 1),
            journal=self.journal,
            keys=list(map(analysis.key, tasks)),
            still_holds=analysis.is_intact,
        )
        written, failed = [], {}
        with closing(outcomes):
            for task, outcome in zip(tasks, outcomes, strict=True):
                if outcome.ok:
                    written.append(outcome.value)
                else:
                    lost = [
                        each if each.problem else each.refused(outcome.reason, outcome.status) for each in task.entries
                    ]
                    failed[task.folder] = _rows(lost)
                rows = outcome.value["views"] if outcome.ok else list(map(listed_view, failed[task.folder]))
                progress(replace(relay.latest, detail={"finished": rows}))
        return written, failed


def _write_study(analysis: Analysis, spool: Spool, task: StudyTask, progress: Progress) -> Row:
    return analysis.write_study(replace(task, entries=tuple(map(spool.filled, task.entries))), progress)


def _rows(not_done: Sequence[Entry]) -> list[Row]:
    return [ViewResult.not_done(entry).row() for entry in not_done]


class _Relay:
    """Passes progress on. A cancellation inside a study is raised again outside, or it would count as a failure."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._cancellation: Exception | None = None
        self.latest = Update(_STAGE, 0, 0)

    def within_study(self, update: Update) -> None:
        try:
            self._progress(update)
        except Exception as error:
            self._cancellation = error
            raise

    def of_studies(self, update: Update) -> None:
        if self._cancellation:
            raise self._cancellation
        self.latest = update
        self._progress(update)
