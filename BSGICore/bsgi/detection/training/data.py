"""From a cases table to training samples: reading, labels, repeated images, and what had to be left out."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from bsgi.classifiers.labels import read_labels
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.cohorts import Workers, run_tasks
from bsgi.core.files import value_checksum
from bsgi.core.progress import Progress
from bsgi.detection.suitability import basic_objection
from bsgi.detection.training.samples import Sample, labels_of
from bsgi.detection.training.settings import TrainingSettings
from bsgi.errors import InputError
from bsgi.learning.folds import patients_per_class
from bsgi.models import ModelCard
from bsgi.reading import Entry, View, entries_of_rows, read_mask
from bsgi.reading.alignment import FLIP_NAMES
from bsgi.tables import UNLABELLED, Table, read_table
from bsgi.tables.cases import CASE_COLUMNS, Case, cases_of

FEWEST_PATIENTS = 5  # of each label: enough to train on some, choose on others and test on the rest
MOST_PIXELS = 2_000_000_000  # in all images together; they are held in memory, at 4 bytes each
_DIGEST_LENGTH = 12


@dataclass(frozen=True, eq=False)
class TrainingData:
    samples: list[Sample]
    unread: list[str]  # rows that should have been used and could not be, each with its reason
    set_aside: list[str]  # rows without a label, and repeats

    @property
    def image_digests(self) -> set[str]:
        return {sample.view.fingerprint[:_DIGEST_LENGTH] for sample in self.samples}

    @cached_property
    def checksum(self) -> str:
        return value_checksum(
            [
                (s.view.fingerprint, s.view.geometry.spacing_mm, s.view.camera, s.label, s.patient, _outline(s))
                for s in self.samples
            ]
        )


def read_training_data(
    cases: Path, sheet: Path | None, settings: TrainingSettings, progress: Progress, jobs: int | None = None
) -> TrainingData:
    table = read_table(cases, expect=(*CASE_COLUMNS, settings.target))
    table.column("image")
    rows = cases_of(table, None)
    entries = entries_of_rows(rows, progress, jobs)
    if sheet:
        table = _with_sides(table, entries)
    positive = (settings.positive,) if settings.positive else ()
    labelling = read_labels(table, sheet, ClassifierSettings((settings.target,), positive=positive))
    (labels,) = labelling.by_target.values()
    labelled = labels != UNLABELLED
    _require_enough(cases, labels[labelled], np.array(labelling.patients)[labelled].tolist(), [])

    tasks = list(map(_Row, rows, entries, labels.tolist(), labelling.patients))
    samples, unread = _read_samples([task for task in tasks if task.label != UNLABELLED], jobs, progress)
    set_aside = [f"{task.case.where}: it has no label." for task in tasks if task.label == UNLABELLED]
    samples, repeats, contradictions = _without_repeats(samples)
    unread += contradictions
    _require_enough(cases, labels_of(samples), [sample.patient for sample in samples], unread)
    return TrainingData(samples, unread, set_aside + repeats)


def learnt_images(card: ModelCard | None) -> set[str]:
    """Digests of images that a model, or one that it started from, has learnt from."""
    return set(card.training.get("image_digests", "").split()) if card else set()


def _with_sides(table: Table, entries: Sequence[Entry]) -> Table:
    """A sheet may label each breast, and the side of an image is often in its header alone."""
    column, sides = table.find("side") or "side", [entry.side for entry in entries]
    return replace(table, cells={**table.cells, column: sides}, headings={column: column, **table.headings})


class _Row(NamedTuple):
    case: Case
    entry: Entry
    label: int
    patient: str


def _read_samples(rows: list[_Row], jobs: int | None, progress: Progress) -> tuple[list[Sample], list[str]]:
    """Those that can be read, and the reasons for the others."""
    samples, unread, pixels = [], [], 0
    outcomes = run_tasks(
        _read_sample, rows, Workers(jobs), stage="Reading", progress=progress, seconds_each=0.004, seconds_to_start=1
    )
    with closing(outcomes):
        for row, outcome in zip(rows, outcomes, strict=True):
            if not outcome.ok:
                unread.append(f"{row.case.where}: {outcome.reason}")
                continue
            samples.append(outcome.value)
            pixels += sum(head.size for head in outcome.value.view.heads)
            if pixels > MOST_PIXELS:
                raise InputError(
                    f"{row.case.table}: its images hold over {MOST_PIXELS:,} pixels, the most for training."
                )
    return samples, unread


def _read_sample(row: _Row) -> Sample:
    case, entry, label, patient = row
    view = replace(entry.read(), time_frames=None)
    if reason := basic_objection(view):
        raise InputError(f"{view.source} cannot be used: {reason}.")
    if camera := case.text("camera"):
        view = replace(view, camera=camera)
    # A negative image's mask, such as a benign lesion's, outlines nothing that the network should mark.
    mask = _mask(case, entry, view) if label else None
    outlined = mask is not None and mask.any()
    return Sample(view, label, patient, mask if outlined else None, case.text("pathology").casefold())


def _mask(case: Case, entry: Entry, view: View) -> np.ndarray | None:
    """In head 1's orientation. A mask on head 2's own file is needed only if head 1's row has none."""
    if not (case.mask and case.image):
        return None
    if case.image.absolute() == entry.paths[0]:
        return read_mask(case.mask, view)
    if entry.case and entry.case.mask:
        return None
    flip = next(flip for flip, name in FLIP_NAMES.items() if name == view.details["head_2"])
    return np.flip(read_mask(case.mask, view), flip)


def _without_repeats(samples: list[Sample]) -> tuple[list[Sample], list[str], list[str]]:
    """Count each image once, with all its outlines, and treat the IDs that share an image as one patient."""
    copies, same_patient = defaultdict(list), DisjointSet(sample.patient for sample in samples)
    for sample in samples:
        copies[sample.view.fingerprint].append(sample)
        same_patient.merge(copies[sample.view.fingerprint][0].patient, sample.patient)
    kept, repeats, contradictions = [], [], []
    for first, *others in copies.values():
        if any(other.label != first.label for other in others):
            names = ", ".join(sample.view.source for sample in (first, *others))
            contradictions.append(f"{names}: the same image has both labels.")
            continue
        masks = [sample.mask for sample in (first, *others) if sample.mask is not None]
        kept.append(replace(first, patient=same_patient[first.patient], mask=np.any(masks, axis=0) if masks else None))
        # Rows that name one view, for its two heads or its several lesions, lose nothing.
        source = first.view.source
        again = [other.view.source for other in others if (other.view.source, other.patient) != (source, first.patient)]
        repeats += [f"{each}: it repeats {source}." for each in again]
    return kept, repeats, contradictions


def _require_enough(cases: Path, labels: np.ndarray, patients: Sequence[str], unread: list[str]) -> None:
    negative, positive = patients_per_class(labels, patients)
    if min(negative, positive) < FEWEST_PATIENTS:
        raise InputError(
            f"{cases} gives {positive} patients with a positive image and {negative} with a negative one; "
            f"training needs {FEWEST_PATIENTS} of each."
            + (f" {len(unread)} rows could not be used. The first: {unread[0]}" if unread else "")
        )


def _outline(sample: Sample) -> list[int]:
    return [] if sample.mask is None else np.flatnonzero(sample.mask).tolist()
