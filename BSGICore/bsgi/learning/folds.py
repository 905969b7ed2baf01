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
    by_site: bool = False  # deal each site's patients evenly, and with three sites or more leave each out in turn

    def splits(
        self, labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator, sites: np.ndarray | None = None
    ) -> list[Split]:
        """`labels` may number several classes."""
        sites = sites if self.by_site else None
        if not self.tested:
            fewest = min(len(np.unique(groups[labels == label])) for label in np.unique(labels))
            return patient_splits(labels, groups, min(self.folds, fewest), rng, self.repeats, sites)
        held_out = np.isin(assign_folds(labels, groups, self.folds, rng, sites), self.tested)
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
    labels: np.ndarray,
    patients: Sequence[str] | np.ndarray,
    folds: int,
    rng: np.random.Generator,
    sites: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's fold. Patients are shuffled, sorted by label and site, and dealt like cards, so folds are alike.

    scikit-learn's StratifiedGroupKFold does the same job, but nested validation would spend most of its time in it.
    """
    codes = patient_codes(patients)
    positive_share = np.bincount(codes, labels) / np.bincount(codes)
    site = np.zeros(len(positive_share))
    site[codes] = 0 if sites is None else sites
    order = np.lexsort((rng.random(len(positive_share)), site, positive_share))
    return (np.argsort(order) % folds)[codes]


def patient_splits(
    labels: np.ndarray,
    patients: Sequence[str] | np.ndarray,
    folds: int,
    rng: np.random.Generator,
    repeats: int = 1,
    sites: np.ndarray | None = None,
) -> list[Split]:
    """Stratified cross-validation by patient, one repeat after another."""
    deals = [assign_folds(labels, patients, folds, rng, sites) for _ in range(repeats)]
    return [
        Split(np.flatnonzero(deal != fold), np.flatnonzero(deal == fold)) for deal in deals for fold in np.unique(deal)
    ]


def site_splits(labels: np.ndarray, groups: np.ndarray, sites: np.ndarray, fewest: int) -> list[Split]:
    """Each site that has both classes, against the other sites' patients if `fewest` of each class remain."""
    tests = (sites == site for site in np.unique(sites))
    splits = (Split(np.flatnonzero(~np.isin(groups, groups[test])), np.flatnonzero(test)) for test in tests)
    return [
        Split(train, test)
        for train, test in splits
        if len(set(labels[test])) == 2 and min(patients_per_class(labels[train], groups[train])) >= fewest
    ]


def permute_labels(
    labels: np.ndarray,
    patients: Sequence[str] | np.ndarray,
    count: int,
    rng: np.random.Generator,
    sites: np.ndarray | None = None,
) -> np.ndarray:
    """(rows, count) shuffled labels. A patient's rows that share a label go on sharing one.

    Labels move only between patients who were imaged at the same `sites`, which are numbers from 0.
    """
    classes = int(labels.max()) + 1
    units, unit_of_row = np.unique(classes * patient_codes(patients) + labels, return_inverse=True)
    imaged_at = np.zeros((len(units), 1 if sites is None else sites.max() + 1), bool)
    imaged_at[unit_of_row, 0 if sites is None else sites] = True
    strata = np.unique(imaged_at, axis=0, return_inverse=True)[1].ravel()
    shuffled = np.repeat(units[:, None] % classes, count, axis=1).astype(np.int8)
    for alike in (strata == stratum for stratum in np.unique(strata)):
        shuffled[alike] = rng.permuted(shuffled[alike], axis=0)
    return shuffled[unit_of_row]
