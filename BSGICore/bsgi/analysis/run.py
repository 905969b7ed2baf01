"""One run over a results folder: what is already there and current is kept, and the rest is worked out."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from bsgi.analysis.corrections import CORRECTIONS
from bsgi.analysis.index import INDEX_FILE, Index
from bsgi.analysis.inputs import Checksums, Given, find_entries, identity, listed_files
from bsgi.analysis.plan import make_plan, read_once
from bsgi.analysis.publish import PUBLISHED, publish
from bsgi.analysis.recipe import Recipe
from bsgi.analysis.store import StudyRecord
from bsgi.analysis.summary import Summary
from bsgi.analysis.work import write_studies
from bsgi.cohorts import Journal, Workers, input_checksum
from bsgi.cohorts.journal import JOURNAL_FILE
from bsgi.core.files import value_checksum
from bsgi.core.progress import Progress, Update
from bsgi.reading import Entry, View
from bsgi.runs import run_folder

_CHECKING_THREADS, _CHECKED_AT_ONCE = 2, 200  # more threads would queue for Python's lock


def prepare(inputs: Sequence[Given], recipe: Recipe, workers: Workers, progress: Progress) -> list[Entry]:
    """Raise whatever keeps the run from starting, and else return its entries. It writes nothing."""
    recipe.check(runs_here=not workers.scheduler)
    return find_entries(inputs, recipe.out, recipe.settings.phases, workers.jobs, progress)


def tables_lock(out: Path) -> FileLock:
    """A correction and the end of a run take turns, so that the tables miss neither."""
    return FileLock(out / ".tables.lock")


@contextmanager
def held_run(recipe: Recipe, command: str, identities: Sequence[str]) -> Iterator["Run"]:
    settings = {"inputs": sorted(set(identities)), **recipe.record()}
    with (
        ExitStack() as until_the_end,
        run_folder(recipe.out, command, settings) as record,
        Journal(recipe.out / JOURNAL_FILE, None) as journal,
    ):
        record |= {"model": recipe.model and recipe.model.record(), "device": recipe.settings.device}
        for left_by_a_kill in recipe.out.glob(".part-*"):
            left_by_a_kill.unlink()
        yield Run(recipe, journal, record, until_the_end)


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    journal: Journal
    record: dict[str, Any]  # run.json
    until_the_end: ExitStack

    def analyze(
        self, inputs: Sequence[Given], workers: Workers, progress: Progress, entries: Sequence[Entry] | None = None
    ) -> Summary:
        """`entries` are those of `inputs`, if `prepare` has been called already."""
        checksums, out = Checksums(), self.recipe.out
        listed = listed_files(inputs, out)
        if summary := self._unchanged(inputs, listed, checksums, progress):
            return summary
        if entries is None:
            entries = prepare(inputs, self.recipe, workers, progress)
        named = [path for entry in entries for path in (*entry.paths, entry.case and entry.case.image) if path]
        elsewhere = sorted({path.absolute() for path in named} - set(listed))
        state = self._state(inputs, [*listed, *elsewhere], checksums, progress)
        plan = make_plan(read_once(entries, checksums, self.journal, workers, progress), listed)
        failed = write_studies(plan.tasks, self.recipe, workers, progress, isolate=self.journal.was_killed)
        folders = [task.folder for task in plan.tasks if task.folder not in failed]
        progress(Update("Writing tables", 0, 0))
        self.until_the_end.enter_context(tables_lock(out))
        summary = self.publish(Index(folders, [*(row for rows in failed.values() for row in rows), *plan.strays]))
        finished = {"state": state, "elsewhere": elsewhere, "outputs": self._outputs(), "record": self.record}
        self.journal.put("finished", None if summary.counts.get("failed") else finished | {"summary": vars(summary)})
        return summary

    def publish(self, index: Index) -> Summary:
        index.save(self.recipe.out)
        summary, versions = publish(index, self.recipe, self.journal)
        self.record.update(counts=summary.counts, analysed_with=versions)
        return summary

    def _unchanged(
        self, inputs: Sequence[Given], listed: list[Path], checksums: Checksums, progress: Progress
    ) -> Summary | None:
        """The last run's summary, if no input and no result differs by a byte. It opens no image."""
        last, out = self.journal.get("finished"), self.recipe.out
        if not last or last["outputs"] != self._outputs():
            return None
        if last["state"] != self._state(inputs, [*listed, *map(Path, last["elsewhere"])], checksums, progress):
            return None
        if not all(_checked(self._is_intact, Index.load(out).folders, "Checking results", progress)):
            return None
        self.record.update(last["record"])
        return Summary(**last["summary"] | {"out": out})

    def _is_intact(self, folder: str) -> bool:
        record = StudyRecord.load(self.recipe.out, folder)
        return record is not None and not record.changed_files(self.recipe.out)

    def _state(self, inputs: Sequence[Given], files: list[Path], checksums: Checksums, progress: Progress) -> str:
        found = list(zip(files, _checked(checksums.__getitem__, files, "Checking files", progress), strict=True))
        return value_checksum([[identity(each) if isinstance(each, View) else str(each) for each in inputs], found])

    def _outputs(self) -> list[str]:
        return [input_checksum(self.recipe.out / name) for name in (*PUBLISHED, INDEX_FILE, CORRECTIONS)]


def _checked(check: Callable[[Any], Any], items: Sequence[Any], stage: str, progress: Progress) -> Iterator[Any]:
    """`check` of each item, in order. Reading and hashing release Python's lock, so threads overlap them."""
    with ThreadPoolExecutor(_CHECKING_THREADS) as threads:
        for done in range(0, len(items), _CHECKED_AT_ONCE):
            progress(Update(stage, done, len(items)))
            yield from threads.map(check, items[done : done + _CHECKED_AT_ONCE])
