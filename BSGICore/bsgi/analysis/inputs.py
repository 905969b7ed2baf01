"""From what the user gave to the studies of a run. Each image is read once by itself, and a repeat counts once."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bsgi.analysis.cases import for_cases_table
from bsgi.analysis.spool import Spool
from bsgi.cohorts import Journal, Workers, input_checksum, run_tasks
from bsgi.cohorts.journal import JOURNAL_FILE
from bsgi.core.files import slug, value_checksum
from bsgi.core.flags import Flag
from bsgi.core.progress import Progress, Update
from bsgi.core.registry import MODALITIES
from bsgi.errors import InputError
from bsgi.reading import Entry, View, find_duplicates
from bsgi.reading.entry import Header
from bsgi.reading.modality import UNSTATED, known_modality
from bsgi.reading.pictures import NoFrameError, proposed_frame
from bsgi.reading.survey import KnownHeaders, find_inputs, with_visits
from bsgi.tables import Table
from bsgi.visits.modality import Modality

Given = Path | Table | View
_NAMED_TWICE = Flag("named_twice", "duplicate: given more than once, and counted once")
_NO_MODALITY = (
    "does not say what kind of image it is, and its pixels leave doubt. "
    "Give --modality gamma or --modality ultrasound, or a `modality` column."
)
_HEADERS = "headers"  # their key in the journal
_DESCRIBING = ("source", "paths", "modality", "identity", "corrections", "companions", "marks", "table_rows")


@dataclass(frozen=True)
class StudyTask:
    """One visit's inputs of one modality, and the folder for its results."""

    folder: str
    modality_name: str
    modality: Modality
    entries: tuple[Entry, ...]


class Checksums(dict[Path, str]):
    """Each file's checksum, worked out when it is first asked for."""

    def __missing__(self, path: Path) -> str:
        return self.setdefault(path, input_checksum(path))

    def of_exam(self, entry: Entry) -> str:
        """An exam's fingerprint, which is that of its files."""
        return value_checksum(sorted(self[path] for path in entry.paths))

    def of_entry(self, entry: Entry) -> str:
        files = [*entry.paths, *(path for view in entry.companions for path in view)]
        files += [mark.mask for mark in entry.marks if mark.mask]
        told = entry.case.columns if entry.exam and entry.case else None
        described = [getattr(entry, name) for name in _DESCRIBING]
        described += map(self.of_entry, entry.read_with)
        return value_checksum([described, [self[path] for path in files], entry.held and name_of(entry.held), told])


def name_of(given: Given) -> str:
    """What tells one run's inputs from another's, from whichever working folder they are named."""
    if isinstance(given, Path):
        return str(given.resolve())
    if isinstance(given, Table):  # like a file, it may be corrected between runs
        return str(given.path.resolve())
    told = {name: str(value) for name, value in vars(given).items() if name not in ("heads", "time_frames")}
    return f"{given.source} ({value_checksum([given.fingerprint, told])[:16]})"


def unchanged_headers(out: Path, progress: Progress) -> KnownHeaders:
    """The headers that the last run read, of the files that are still the same. Parsing is most of a check's time."""
    stored, headers = Journal.peek(out / JOURNAL_FILE, None, _HEADERS) or {}, {}
    for done, (name, (checksum, fields)) in enumerate(stored.items()):
        progress(Update("Checking files", done, len(stored)))
        if input_checksum(Path(name)) == checksum:
            headers[Path(name)] = checksum, Header.from_record(fields)
    return headers


def keep_headers(headers: KnownHeaders, journal: Journal) -> None:
    journal.put(_HEADERS, {str(path): (checksum, header.to_record()) for path, (checksum, header) in headers.items()})


def find_entries(
    inputs: Sequence[Given], out: Path, phases: str, jobs: int | None, progress: Progress, headers: KnownHeaders
) -> list[Entry]:
    if all(isinstance(given, Path) and not given.exists() for given in inputs):
        raise InputError(f"No such file or folder: {', '.join(map(str, inputs))}" if inputs else "No input was given.")
    views = [given for given in inputs if isinstance(given, View)]
    held = [Entry.holding(replace(view, source=view.source or f"view {n}")) for n, view in enumerate(views, 1)]
    if len({entry.source for entry in held}) < len(held):
        raise InputError("Two of the views have the same `source`, which is what names their rows.")
    found = find_inputs([given for given in inputs if not isinstance(given, View)], [out], progress, jobs, headers)
    named = Counter(Path(os.path.normpath(given.absolute())) for given in inputs if isinstance(given, Path))
    found = [for_cases_table(_with_phases(_flagged_if_named_twice(entry, named), phases)) for entry in found]
    return [*with_visits(held), *found]


def _flagged_if_named_twice(entry: Entry, named: Counter[Path]) -> Entry:
    for path in entry.paths[:1] if named.total() > 1 else ():
        file = Path(os.path.normpath(path))
        if sum(named[each] for each in (file, *file.parents)) > 1:
            return replace(entry, flags=(_NAMED_TWICE,))
    return entry


def _with_phases(entry: Entry, phases: str) -> Entry:
    """A table's own choice for an exam comes before the one for the whole run."""
    if not (entry.exam and phases) or (entry.case and entry.case.text("phases")):
        return entry
    exam = entry.exam.with_phases(phases)
    entry = replace(entry, exam=exam, identity=entry.identity._replace(side=exam.side), status="ok", problem="")
    return entry.refused(exam.problem) if exam.problem else entry


def with_modality(entry: Entry, named: str) -> Entry:
    """A row's own word comes before the one for the whole run."""
    if not named or entry.modality not in UNSTATED:
        return entry
    return replace(entry, corrections={"modality": named, **entry.corrections})


def fingerprinted(
    entries: Sequence[Entry],
    checksums: Checksums,
    spool: Spool,
    journal: Journal,
    workers: Workers,
    progress: Progress,
    implied: str = "",
) -> list[Entry]:
    """Reading each view by itself first means that a file which crashes a decoder costs its study nothing.

    `implied` is the modality of what the user chose to run, for a view that neither says nor shows its own.
    """
    found = []
    for done, entry in enumerate(entries):
        progress(Update("Checking files", done, len(entries)))
        fingerprint = checksums.of_exam(entry) if entry.exam else ""
        # The row and the header have said all that they have to say, and need not travel to the workers.
        found.append(
            replace(entry, checksum=checksums.of_entry(entry), fingerprint=fingerprint, case=None, header=None)
        )
    unread = {index: entry for index, entry in enumerate(found) if not (entry.problem or entry.fingerprint)}
    keys = [[entry.checksum, "with modality and frame"] for entry in unread.values()]
    outcomes = run_tasks(
        partial(_fingerprint, spool, implied),
        list(unread.values()),
        workers,
        stage="Reading",
        progress=progress,
        journal=journal,
        keys=keys,
    )
    for (index, entry), outcome in zip(unread.items(), outcomes, strict=True):
        fingerprint, modality, frame = outcome.value or ("", entry.modality, 0)
        if frame:
            entry = replace(entry.at_frame(frame), flags=(*entry.flags, proposed_frame(frame)))
        modality = modality or ("NM" if entry.held else implied)
        entry = replace(
            entry, fingerprint=fingerprint, modality=modality, status=outcome.status, problem=outcome.reason
        )
        found[index] = entry if modality or entry.problem else entry.refused(f"{entry.source} {_NO_MODALITY}")
    for index, original in find_duplicates("" if entry.problem else entry.fingerprint for entry in found).items():
        first = found[original]
        owner = "" if first.patient == found[index].patient else f", which is filed under patient {first.patient!r}"
        found[index] = found[index].refused(f"Duplicate: the same image as {first.source}{owner}. It is counted once.")
    return found


def _fingerprint(spool: Spool, implied: str, entry: Entry) -> tuple[str, str, int]:
    """With the modality, if anything tells it, and the frame that it proposes for a clip."""
    try:
        view, frame = entry.read(), 0
    except NoFrameError as clip:
        typed = replace(entry, modality=known_modality(entry.at_frame(1).read()) or implied)
        # A mask or a box was drawn on one frame, which only the user knows.
        if entry.marks or not (frame := MODALITIES[_owner(typed)].best_frame(typed, clip.frames)):
            raise
        view = typed.at_frame(frame).read()
    spool.keep(entry, view)
    return view.fingerprint, known_modality(view), frame


def _owner(entry: Entry) -> str:
    return next(name for name in reversed(list(MODALITIES)) if MODALITIES[name].owns(entry))


def group_tasks(entries: Sequence[Entry]) -> tuple[list[StudyTask], list[Entry]]:
    """The studies, with a patient's next to each other, and the inputs that belong to none that can be read."""
    groups: dict[tuple[str, Hashable], list[Entry]] = defaultdict(list)
    for entry in entries:
        name = _owner(entry)
        stands_alone = MODALITIES[name].is_large or not entry.identity.is_known
        groups[name, entry if stands_alone else (entry.patient, entry.study)].append(entry)
    tasks, unassigned = [], []
    for (name, key), group in groups.items():
        if all(entry.problem for entry in group):
            unassigned += group
            continue
        first = group[0]
        # The folder's name is readable, the same in every run, and safe whatever the patient's ID.
        own = first.fingerprint if key is first else "" if name == next(iter(MODALITIES)) else name
        digest = value_checksum([first.patient, first.study, own])
        tasks.append(StudyTask(f"{slug(first.patient) or 'study'}-{digest[:12]}", name, MODALITIES[name], tuple(group)))
    if len(tasks) == 1:  # its report is the only one, so it must tell of everything
        return [replace(tasks[0], entries=(*tasks[0].entries, *unassigned))], []
    order = {patient: place for place, patient in enumerate(dict.fromkeys(task.entries[0].patient for task in tasks))}
    return sorted(tasks, key=lambda task: order[task.entries[0].patient]), unassigned
