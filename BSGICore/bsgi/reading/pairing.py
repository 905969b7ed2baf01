"""Joining heads that were saved as two files, and telling each two-head view about its study's others."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from bsgi.reading.entry import Entry, Header

_SAME_START_S = 60  # far less than any view lasts
_MOST_COMPANIONS = 3


def view_of_each(files: list[Entry]) -> list[Entry]:
    """Each file's view: one entry, head 1's, for both files of a pair. Heads that are in doubt stay apart."""
    groups: dict[Hashable, list[tuple[Entry, Header]]] = defaultdict(list)
    for file in files:
        if (header := file.header) and header.detectors == 1:
            owner = (file.patient, file.study) if file.identity.is_known else file.paths[0].parent
            spacing = tuple(round(mm, 2) for mm in header.spacing_mm or ())
            groups[owner, file.side, file.view, header.shape, spacing].append((file, header))
    second_of = {first: second for group in groups.values() for first, second in _pairs(group)}
    # Further rows that name either file, such as one for each lesion, are the same view.
    by_path = {(file.patient, file.paths): pair[0] for pair in second_of.items() for file in pair}
    first_of = {
        file: first
        for file in files
        if (first := by_path.get((file.patient, file.paths), file)) is not file and not file.problem
    }
    views = {
        file: replace(file, paths=file.paths + second_of[file].paths) if file in second_of else file
        for file in files
        if file not in first_of
    }
    entries = dict(zip(views, _with_companions(list(views.values())), strict=True))
    return [entries[first_of.get(file, file)] for file in files]


def _pairs(group: list[tuple[Entry, Header]]) -> list[tuple[Entry, Entry]]:
    pairs, free = [], [(file, header) for file, header in group if header.head != 2]
    for second, header in group:
        if header.head != 2:
            continue
        matches = [(file, other) for file, other in free if _same_acquisition(file, other, header)]
        matches = [match for match in matches if match[0].paths[0].parent == second.paths[0].parent] or matches
        matches = [match for match in matches if header.series and match[1].series == header.series] or matches
        # Copies of one file are no ambiguity.
        if len({other.instance or file for file, other in matches}) == 1:
            free.remove(matches[0])
            pairs.append((matches[0][0], second))
    return pairs


def _same_acquisition(entry: Entry, first: Header, second: Header) -> bool:
    same_text = first.description == second.description
    if first.acquired and second.acquired:
        together = abs((first.acquired - second.acquired).total_seconds()) <= _SAME_START_S
        return together and (same_text or bool(entry.side and entry.view))
    return bool(first.head == 1 or (entry.side and entry.view)) and same_text and entry.identity.is_known


def _with_companions(views: list[Entry]) -> list[Entry]:
    """One camera stores all views of a study the same way round, and an oblique view is seldom symmetric."""
    studies: dict[Hashable, list[Entry]] = defaultdict(list)
    for view in views:
        if view.header and view.study and view.header.detectors + len(view.paths) == 3:
            studies[view.patient, view.study, view.header.camera].append(view)
    companions = {}
    for study in studies.values():
        telling = sorted(study, key=lambda view: view.view != "MLO")[: _MOST_COMPANIONS + 1]
        for view in study:
            companions[view] = tuple(other.paths for other in telling if other is not view)[:_MOST_COMPANIONS]
    return [replace(view, companions=companions[view]) if view in companions else view for view in views]
