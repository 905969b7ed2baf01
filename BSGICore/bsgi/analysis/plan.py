"""From entries to the studies of a run: what cannot be read is set aside, and a repeated image counts once."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bsgi.analysis.inputs import Checksums, Input
from bsgi.cohorts import Journal, Workers, run_tasks
from bsgi.core.files import value_checksum
from bsgi.core.progress import Progress
from bsgi.reading import Entry, find_duplicates, group_studies

SECONDS_A_VIEW = 0.05
_NAMED_TWICE = "duplicate: given more than once, and counted once"


@dataclass(frozen=True)
class Task:
    """One study's views, or one DCE exam."""

    folder: str
    inputs: tuple[Input, ...]

    @property
    def first(self) -> Input:
        return next(each for each in self.inputs if each.status == "ok")


@dataclass(frozen=True)
class Plan:
    tasks: list[Task]  # a patient's studies are next to each other
    strays: list[dict[str, Any]]  # rows of inputs that belong to no study that can be read


def make_plan(inputs: Sequence[Input], listed: Sequence[Path]) -> Plan:
    """`listed` are the files that the user's arguments name, as often as they do."""
    inputs = _without_repeats(inputs, listed)
    of_entry = {each.entry: each for each in inputs if not each.entry.exam}
    groups = [[of_entry[entry] for entry in study.items] for study in group_studies(of_entry)]
    groups += [[each] for each in inputs if each.entry.exam]
    readable = [group for group in groups if any(each.status == "ok" for each in group)]
    strays = [each for group in groups if all(each.status != "ok" for each in group) for each in group]
    if len(readable) == 1:  # its report is the only one, so it must tell of everything
        readable, strays = [readable[0] + strays], []
    order = {patient: place for place, patient in enumerate(dict.fromkeys(group[0].patient for group in readable))}
    readable.sort(key=lambda group: order[group[0].patient])
    return Plan([Task(_folder_name(group[0]), tuple(group)) for group in readable], [each.row() for each in strays])


def read_once(
    entries: Sequence[Entry], checksums: Checksums, journal: Journal, workers: Workers, progress: Progress
) -> list[Input]:
    """Reading each view by itself first means that a file which crashes a decoder costs its study nothing."""
    inputs = []
    for entry in entries:
        found = Input(entry if entry.exam else replace(entry, case=None), checksums.of_entry(entry))
        if entry.problem:
            found = replace(found, status="refused", reason=entry.problem)
        elif entry.exam:
            found = replace(found, fingerprint=value_checksum(sorted(checksums[path] for path in entry.paths)))
        inputs.append(found)
    unread = [index for index, each in enumerate(inputs) if each.status == "ok" and not each.fingerprint]
    outcomes = run_tasks(
        _fingerprint,
        [inputs[index].entry for index in unread],
        workers,
        stage="Reading",
        progress=progress,
        seconds_each=SECONDS_A_VIEW,  # so that it is kept out of this process whenever the analysis will be
        journal=journal,
        keys=[inputs[index].checksum for index in unread],
    )
    for index, outcome in zip(unread, outcomes, strict=True):
        inputs[index] = replace(
            inputs[index], fingerprint=outcome.value or "", status=outcome.status, reason=outcome.reason
        )
    return inputs


def _fingerprint(entry: Entry) -> str:
    return entry.read().fingerprint


def _without_repeats(given: Sequence[Input], listed: Sequence[Path]) -> list[Input]:
    named = Counter(map(os.path.normpath, listed))
    inputs = [
        replace(each, flags=[_NAMED_TWICE])
        if any(named[os.path.normpath(path)] > 1 for path in each.entry.paths)
        else each
        for each in given
    ]
    for index, original in find_duplicates(each.fingerprint for each in inputs).items():
        first = inputs[original]
        owner = f", which is filed under patient {first.patient!r}" * (first.patient != inputs[index].patient)
        reason = f"Duplicate: the same image as {first.entry.source}{owner}. It is counted once."
        inputs[index] = replace(inputs[index], status="refused", reason=reason)
    return inputs


def _folder_name(first: Input) -> str:
    """Readable, the same in every run, and safe on any file system whatever the patient's ID."""
    entry = first.entry
    alone = entry.exam or not (entry.patient or entry.study)
    digest = value_checksum([entry.patient, entry.study, first.fingerprint if alone else ""])
    return f"{slug(entry.patient) or 'study'}-{digest[:12]}"


def slug(text: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9]+", text))[:24]
