"""The inputs of an analysis: finding them, and telling whether they have changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from bsgi.cohorts import input_checksum
from bsgi.core.files import plain, value_checksum
from bsgi.core.identity import Identity
from bsgi.core.progress import Progress
from bsgi.errors import InputError
from bsgi.reading import Entry, View, files_under

Given = str | Path | View
_KEPT = ("source", "paths", "modality", "patient", "study", "side", "view", "corrections", "companions")


@dataclass(frozen=True)
class Input:
    """An entry, and what a first reading of it showed."""

    entry: Entry
    checksum: str  # of its files and of all that was said about them
    fingerprint: str = ""  # of its pixels
    status: str = "ok"
    reason: str = ""
    flags: Sequence[str] = ()

    @property
    def patient(self) -> str:
        return self.entry.patient

    @property
    def study(self) -> str:
        return self.entry.study

    @property
    def side(self) -> str:
        return self.entry.side

    def row(self) -> dict[str, Any]:
        """The cells of `views.csv` that are known before any analysis."""
        known = {name: getattr(self.entry, name) for name in ("source", "patient", "study", "side", "view")}
        return known | {"status": self.status, "reason": self.reason, "flags": list(self.flags)}

    def to_record(self) -> dict[str, Any]:
        return plain(vars(self) | {"entry": {name: getattr(self.entry, name) for name in _KEPT}})

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        kept = dict(record["entry"])
        entry = Entry(identity=Identity(**{name: kept.pop(name) for name in Identity._fields if name in kept}), **kept)
        paths, *companions = (tuple(map(Path, files)) for files in (entry.paths, *entry.companions))
        return replace(cls(**record), entry=replace(entry, paths=paths, companions=tuple(companions)))


class Checksums(dict[Path, str]):
    """Each file's checksum, worked out when it is first asked for."""

    def __missing__(self, path: Path) -> str:
        return self.setdefault(path, input_checksum(path))

    def of_entry(self, entry: Entry) -> str:
        files = [*entry.paths, *(path for view in entry.companions for path in view)]
        held = entry.held and identity(entry.held)
        told = entry.case.columns if entry.exam and entry.case else None
        return value_checksum([[getattr(entry, name) for name in _KEPT], [self[path] for path in files], held, told])


def identity(given: Given) -> str:
    """What tells one run's inputs from another's, from whichever working folder they are named."""
    if not isinstance(given, View):
        return str(Path(given).resolve())
    told = {name: str(value) for name, value in vars(given).items() if name not in ("heads", "time_frames")}
    return f"{given.source} ({value_checksum([given.fingerprint, told])[:16]})"


def require_some(inputs: Sequence[Given]) -> None:
    if not any(isinstance(given, View) or Path(given).exists() for given in inputs):
        raise InputError(f"No such file or folder: {', '.join(map(str, inputs))}" if inputs else "No input was given.")


def find_entries(inputs: Sequence[Given], out: Path, phases: str, jobs: int | None, progress: Progress) -> list[Entry]:
    from bsgi.reading.survey import find_inputs

    views = [given for given in inputs if isinstance(given, View)]
    paths = [given for given in inputs if not isinstance(given, View)]
    held = [_held(replace(view, source=view.source or f"view {number}")) for number, view in enumerate(views, 1)]
    if len({entry.source for entry in held}) < len(held):
        raise InputError("Two of the views have the same `source`, which is what names their rows.")
    return [*held, *(_with_phases(entry, phases) for entry in find_inputs(paths, [out], progress, jobs))]


def _held(view: View) -> Entry:
    return Entry.holding(view)


def _with_phases(entry: Entry, phases: str) -> Entry:
    """A table's own choice for an exam comes before the one for the whole run."""
    if not (entry.exam and phases) or (entry.case and entry.case.text("phases")):
        return entry
    exam = entry.exam.with_phases(phases)
    return replace(entry, exam=exam, identity=entry.identity._replace(side=exam.side), problem=exam.problem)


def listed_files(inputs: Sequence[Given], out: Path) -> list[Path]:
    """The files that the inputs name or hold, found without opening any. A folder's own table says which are masks."""
    paths = [Path(given).absolute() for given in inputs if not isinstance(given, View)]
    return [
        file
        for path in paths
        for file in ([*files_under(path, [out]), path / "cases.csv"] if path.is_dir() else [path])
    ]
