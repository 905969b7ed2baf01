"""Labelled masses, measured for training, and what a recipe makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bsgi.classifiers.copies import join_copies, joined_note
from bsgi.classifiers.estimators import Step
from bsgi.classifiers.stability import perturb_outline
from bsgi.cohorts import Workers, run_tasks
from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH
from bsgi.core.progress import Progress
from bsgi.errors import InputError
from bsgi.tables.cases import Case
from bsgi.tables.cells import is_missing
from bsgi.ultrasound.categories import Thresholds
from bsgi.ultrasound.mass import Mass, describe, radiomics, read_masses
from bsgi.ultrasound.variations import variations

SECOND_OUTLINE = "mask2"
_PERTURBED_OUTLINES = 2
_FEWEST_SECOND_OUTLINES = 10
# A radiologist's category as a degree of suspicion. Unlike pathology, it tells a typical mass from an atypical one.
_SUSPICION = {"1": 0, "2": 0, "3": 0.15, "4a": 0.35, "4": 0.6, "4b": 0.6, "4c": 0.85, "5": 1}


@dataclass(frozen=True, eq=False)
class Masses:
    cases: list[Case]
    names: list[str]
    x: np.ndarray  # (masses, versions, features): first as given, then with another outline or look
    labels: np.ndarray  # 1 for malignant
    groups: np.ndarray  # patients, joined where they share an image
    left_out: list[str]
    simulated: bool = False
    repeats_from: str = ""  # where the other versions come from
    image_digests: Sequence[int] = ()

    @property
    def joined_note(self) -> str:
        return joined_note([case.patient for case in self.cases], self.groups)

    @cached_property
    def aims(self) -> np.ndarray:
        """The mean of the label and the radiologist's suspicion, where a `birads` column gives one."""
        grades = [case.text("birads").casefold().removesuffix(".0") for case in self.cases]
        return (
            self.labels + [_SUSPICION.get(grade, label) for grade, label in zip(grades, self.labels, strict=True)]
        ) / 2


@dataclass(frozen=True, eq=False)
class Trained:
    estimator: Step
    thresholds: Thresholds
    scores: np.ndarray  # held out, as are the categories
    categories: np.ndarray
    threshold_scores: np.ndarray  # the held-out scores on which `thresholds` were chosen
    validation: str
    rivals: Mapping[str, np.ndarray] = field(default_factory=dict)  # held-out scores of each kind of ensemble
    predictors: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)


class _Measured(NamedTuple):
    names: list[str]
    values: np.ndarray
    simulated: bool
    image_digest: int


def measure_masses(cases: Sequence[Case], recipe: str, seed: int, workers: Workers, progress: Progress) -> Masses:
    """The largest part of each labelled row's mask. A row that cannot be used is left out, with its reason."""
    second = sum(not is_missing(case.text(SECOND_OUTLINE)) for case in cases) >= _FEWEST_SECOND_OUTLINES
    repeats_from = "variations" if recipe == "ultrasound" else "second outlines" if second else "perturbed outlines"
    measure = partial(_measure, repeats_from=repeats_from, seed=seed)
    outcomes = list(
        run_tasks(
            measure,
            cases,
            workers,
            stage="Measuring",
            progress=progress,
            seconds_each=0.1,
            seconds_to_start=SECONDS_TO_START_WITHOUT_TORCH,
        )
    )
    kept = [case for case, outcome in zip(cases, outcomes, strict=True) if outcome.ok]
    left_out = [
        f"Row {case.row}: {outcome.reason}" for case, outcome in zip(cases, outcomes, strict=True) if not outcome.ok
    ]
    if not kept:
        raise InputError(f"{cases[0].table}: no row can be used. {left_out[0]}")
    found = [outcome.value for outcome in outcomes if outcome.ok]
    x, labels = np.stack([each.values for each in found]), np.array([case.label for case in kept])
    groups = join_copies(x[:, 0], [case.patient for case in kept])
    simulated, digests = all(each.simulated for each in found), [each.image_digest for each in found]
    return Masses(kept, found[0].names, x, labels, groups, left_out, simulated, repeats_from, digests)


def _measure(case: Case, repeats_from: str, seed: int) -> _Measured:
    mass = read_masses(case)[0]
    if objection := mass.objection:
        raise InputError(f"{case.image}: {objection}.")
    # Seeded by the mass, so that the order of the rows changes nothing.
    rng = np.random.default_rng([seed, int(mass.mask.sum())])
    if repeats_from == "variations":
        versions = [mass.descriptors, *map(describe, variations(mass.patch, rng))]
    elif repeats_from == "perturbed outlines":
        others = [Mass(mass.image, perturb_outline(mass.mask, rng)) for _ in range(_PERTURBED_OUTLINES)]
        versions = radiomics([mass, *others])
    else:
        versions = (
            radiomics([mass, read_masses(case, SECOND_OUTLINE)[0]])
            if case.path(SECOND_OUTLINE)
            else [*radiomics([mass]), {}]
        )
    names = list(versions[0])
    values = np.array([[version.get(name, np.nan) for name in names] for version in versions])
    return _Measured(names, values, mass.image.simulated, mass.image_digest)
