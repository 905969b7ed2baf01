"""From a cases table to labelled, prepared exams, split by patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.cohorts import Workers, run_tasks
from bsgi.core.progress import Progress
from bsgi.errors import InputError
from bsgi.learning.folds import assign_folds
from bsgi.mri.learning.cache import Cached, cached_exam
from bsgi.mri.learning.labels import Labeller
from bsgi.mri.learning.recipes import MALIGNANT, Design
from bsgi.reading.dce.phases import ROLES
from bsgi.tables.cases import Case

# Of twenty folds, 60%, 15% and 25%. Patients are dealt to the folds in turn, so each part's are spread out.
_VALIDATION_FOLDS, _TEST_FOLDS = (2, 8, 15), (1, 5, 9, 13, 17)


@dataclass(frozen=True)
class Example:
    exam: Cached
    patient: str
    row: int
    labels: tuple[float, ...]

    @property
    def path(self) -> str:
        return self.exam.path


def load_examples(
    cases: Sequence[Case], label: Labeller, design: Design, cache: Path, workers: Workers, progress: Progress
) -> tuple[list[Example], list[str]]:
    """The exams that can be used, and the reason for each of the others. Rows may share an exam."""
    by_exam: dict[tuple[object, ...], list[Case]] = defaultdict(list)
    for case in cases:
        by_exam[case.patient, case.image, case.text("phases"), *map(case.path, ROLES)].append(case)
    firsts = [rows[0] for rows in by_exam.values()]
    task = partial(cached_exam, design=design, folder=cache)
    outcomes = run_tasks(task, firsts, workers, stage="Preparing exams", progress=progress)
    examples: dict[str, Example] = {}
    left_out = []
    for rows, outcome in zip(by_exam.values(), outcomes, strict=True):
        case, reason = rows[0], outcome.reason
        if outcome.ok:
            example = Example(outcome.value, case.patient, case.row, tuple(label(rows, outcome.value).tolist()))
            reason = _why_left_out(example, examples.get(example.path), case)
        if reason:
            left_out.append(f"Row {case.row}: {reason}")
        else:
            examples[example.path] = example
    if not examples:
        raise InputError(f"{cases[0].table} has no exam to train on. {left_out[0]}")
    return list(examples.values()), left_out


def _why_left_out(example: Example, twin: Example | None, case: Case) -> str:
    if twin and twin.patient != example.patient:
        raise InputError(
            f"{case.where} holds the same exam as row {twin.row}, under another patient. It could be trained on and "
            "then tested on. Remove one of them."
        )
    if twin:
        return f"It is a copy of the exam in row {twin.row}."
    return "No imaged breast has a label." if np.isnan(example.labels).all() else ""


def split_examples(examples: Sequence[Example], seed: int) -> dict[str, list[Example]]:
    malignant = np.array([any(example.labels[output] == 1 for output in MALIGNANT.values()) for example in examples])
    folds = assign_folds(malignant, [example.patient for example in examples], 20, np.random.default_rng(seed))
    parts: dict[str, list[Example]] = {"train": [], "validation": [], "test": []}
    for example, fold in zip(examples, folds.tolist(), strict=True):
        parts["validation" if fold in _VALIDATION_FOLDS else "test" if fold in _TEST_FOLDS else "train"].append(example)
    for name, part in parts.items():
        if not {0, 1} <= {example.labels[output] for example in part for output in MALIGNANT.values()}:
            raise InputError(
                f"Of {len(examples)} usable exams, {malignant.sum()} with cancer, the {name} part would lack "
                "malignant or non-malignant breasts. At least seven patients with each are needed."
            )
    return parts


def breast_rows(examples: Sequence[Example], scores: np.ndarray) -> list[dict[str, Any]]:
    """A row for each breast whose malignancy is known, with its score."""
    return [
        {
            "patient": example.patient,
            "row": example.row,
            "side": side,
            "label": int(example.labels[output]),
            "score": four[output],
        }
        for example, four in zip(examples, scores.tolist(), strict=True)
        for side, output in MALIGNANT.items()
        if not np.isnan(example.labels[output])
    ]
