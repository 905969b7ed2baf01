"""What `bsgi inspect` shows: each input as it was read, or why it was not."""

from collections.abc import Iterable
from typing import NamedTuple

from bsgi.cohorts import Workers, run_tasks
from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH
from bsgi.core.progress import Progress, silent
from bsgi.errors import InputError
from bsgi.reading.entry import Entry
from bsgi.reading.grouping import find_duplicates
from bsgi.reading.modality import known_modality
from bsgi.reading.survey import find_inputs, one_or_many
from bsgi.tables import Row, TableSource

_SECONDS_A_VIEW = 0.002


class Inspection(NamedTuple):
    entry: Entry
    summary: Row  # an object of `bsgi inspect --json`


def inspect_inputs(
    inputs: TableSource | Iterable[TableSource], progress: Progress = silent, jobs: int | None = 1
) -> list[Inspection]:
    """What is read from each view or exam, or why it is refused. Nothing is written.

    Args:
        inputs: Files, folders or cases tables (files or data frames); one, or a list.
        progress: Called as the work goes on.
        jobs: How many processes to use. None lets BSGI choose, up to 8.

    Returns:
        For each input, its entry and the summary that `bsgi inspect --json` prints.

    Example:
        >>> for entry, summary in bsgi.inspect("images"):
        ...     print(entry.patient, entry.side, summary["status"], summary["reason"])
    """
    entries = find_inputs(one_or_many(inputs), progress=progress, jobs=jobs)
    workers = Workers(Workers(jobs).processes(len(entries), _SECONDS_A_VIEW, SECONDS_TO_START_WITHOUT_TORCH))
    summaries = [each.result() for each in run_tasks(_summary, entries, workers, stage="Reading", progress=progress)]
    for index, first in find_duplicates(summary.pop("fingerprint", None) for summary in summaries).items():
        summaries[index]["duplicate_of"] = summaries[first]["source"]
    return list(map(Inspection, entries, summaries))


def summary_lines(entry: Entry, summary: Row) -> list[str]:
    """The summary for a person to read: a heading, and indented details."""
    lines = [f"{summary['status']}: {summary['reason']}"] if summary["reason"] else []
    if entry.exam:
        lines += entry.exam.summary_lines()
    elif not lines:
        lines = list(_view_lines(summary))
    lines += [f"note: {flag}" for flag in summary["flags"]]
    return [summary["source"], *(f"  {line}" for line in lines)]


def _summary(entry: Entry) -> Row:
    if entry.exam:
        return entry.exam.summary()
    summary = {
        "source": entry.source,
        "status": "ok",
        "reason": "",
        "side": entry.side,
        "view": entry.view,
        "pixel_spacing_mm": None,
        "counts_per_detector": None,
        "patient": entry.patient,
        "study": entry.study,
        "phase": entry.identity.phase,
        "modality": entry.modality,
        "files": [str(path) for path in entry.paths],
        "duplicate_of": None,
        "flags": [],
    }
    try:
        view = entry.read()
    except InputError as error:
        return summary | {"status": error.status, "reason": str(error)}
    return summary | {
        "modality": known_modality(view),
        "pixel_spacing_mm": view.geometry.spacing_mm and list(view.geometry.spacing_mm),
        "counts_per_detector": view.counts_per_detector,
        "flags": list(view.flags),
        "shape": list(view.heads[0].shape),
        "are_counts": view.are_counts,
        "camera": view.camera,
        "simulated": view.simulated,
        "duration_s": view.duration_s,
        "dose_mbq": view.dose_mbq,
        "thickness_mm": view.thickness_mm,
        "fingerprint": view.fingerprint,
        **view.details,
    }


def _view_lines(summary: Row) -> Iterable[str]:
    facts = [f"{name} {summary[name] or 'unknown'}" for name in ("patient", "side", "view")]
    yield ", ".join(filter(None, [*facts, summary["phase"], "simulated" if summary["simulated"] else ""]))
    spacing = summary["pixel_spacing_mm"]
    size = "{:.4g} x {:.4g} mm".format(*spacing) if spacing else "unknown size"
    duration = f", {summary['duration_s']:.0f} s" if summary["duration_s"] else ""
    yield "{} x {} pixels".format(*summary["shape"]) + f" of {size}{duration}"
    for part in summary.get("parts", ()):
        use = "" if part["used"] else " (not used)"
        yield f"head {part['head']}, {part['window']}: {part['counts']:,.0f} counts{use}"
    if "head_2" in summary:
        yield f"head 2 is {summary['head_2']} ({summary['head_2_decided_by']})"
    for file in summary["files"][1:]:
        yield f"head 2 is in {file}"
    if summary["duplicate_of"]:
        yield f"the same image as {summary['duplicate_of']}"
