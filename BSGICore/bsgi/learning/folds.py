"""Splits, weights and label permutations that treat a patient, never a row, as the unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """Row numbers to fit on and to score."""

    train: np.ndarray
    test: np.ndarray


class Plan(NamedTuple):
    """How a recipe is validated: `repeats` cross-validations in `folds` folds, and then a fit to all.

    With `tested`, those folds together are held out once, and the fit to the others is the one that is saved.
    """

    folds: int = 5
    repeats: int = 1
    tested: tuple[int, ...] = ()
    permutations: int = 0  # of the labels, to test for chance
    refits: bool = True  # False if the recipe makes its model of the folds' own

    def splits(self, labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> list[Split]:
        if not self.tested:
            return patient_splits(
                labels, groups, min(self.folds, *patients_per_class(labels, groups)), rng, self.repeats
            )
        held_out = np.isin(assign_folds(labels, groups, self.folds, rng), self.tested)
        return [Split(np.flatnonzero(~held_out), np.flatnonzero(held_out))]


def patient_codes(patients: Sequence[str] | np.ndarray) -> np.ndarray:
    """Each row's patient as a number from 0."""
    return np.unique(np.asarray(patients), return_inverse=True)[1]


def patient_weights(patients: Sequence[str] | np.ndarray) -> np.ndarray:
    """Row weights that sum to one for each patient."""
    codes = patient_codes(patients)
    return 1 / np.bincount(codes)[codes]


def patients_per_class(labels: np.ndarray, patients: Sequence[str] | np.ndarray) -> tuple[int, int]:
    """How many patients have a negative row, and how many a positive one."""
    codes = patient_codes(patients)
    return len(np.unique(codes[labels == 0])), len(np.unique(codes[labels == 1]))


def assign_folds(
    labels: np.ndarray, patients: Sequence[str] | np.ndarray, folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold. Patients are shuffled, sorted by label and dealt like cards, so folds have like classes.

    scikit-learn's StratifiedGroupKFold does the same job, but nested validation would spend most of its time in it.
    """
    codes = patient_codes(patients)
    positive_share = np.bincount(codes, labels) / np.bincount(codes)
    order = np.lexsort((rng.random(len(positive_share)), positive_share))
    return (np.argsort(order) % folds)[codes]


def patient_splits(
    labels: np.ndarray, patients: Sequence[str] | np.ndarray, folds: int, rng: np.random.Generator, repeats: int = 1
) -> list[Split]:
    """Stratified cross-validation by patient, one repeat after another."""
    deals = [assign_folds(labels, patients, folds, rng) for _ in range(repeats)]
    return [
        Split(np.flatnonzero(deal != fold), np.flatnonzero(deal == fold)) for deal in deals for fold in np.unique(deal)
    ]


def permute_labels(
    labels: np.ndarray, patients: Sequence[str] | np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(rows, count) shuffled labels. A patient's rows that share a label go on sharing one."""
    units, unit_of_row = np.unique(2 * patient_codes(patients) + labels, return_inverse=True)
    return rng.permuted(np.repeat(units[:, None] % 2, count, axis=1), axis=0)[unit_of_row].astype(np.int8)
