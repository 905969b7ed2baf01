"""Finding rows that are one lesion under two patient IDs, which a split by patient would put on both sides."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bsgi.classifiers.estimators import squared_distances
from bsgi.classifiers.scaling import fit_scaler
from bsgi.learning.folds import patient_codes

# Shares of the typical distance between rows, tried in turn until the groups are small enough to be copies.
CLOSENESS = (0.25, 0.1, 0.03, 1e-6)
MIN_FEATURES = 5  # with fewer, different lesions can have the same values
MAX_GROUP_SHARE = 0.1
MAX_JOINED = 32
_BLOCK_ROWS = 500


def join_copies(x: np.ndarray, patients: list[str]) -> np.ndarray:
    """Each row's group for splitting: its patient, joined with any other who has a near-copy of one of their rows."""
    codes = patient_codes(patients)
    if x.shape[1] < MIN_FEATURES:
        return codes
    scaled = fit_scaler(x)(x)
    typical = 2 * scaled.var(axis=0).sum()
    first, second, distance = _nearest_pairs(scaled, codes, CLOSENESS[0] ** 2 * typical)
    count = codes.max() + 1
    for closeness in CLOSENESS:
        close = distance <= closeness**2 * typical
        links = coo_array((np.ones(close.sum()), (first[close], second[close])), shape=(count, count))
        groups = connected_components(links, directed=False)[1]
        # Features that all follow one quantity, such as size, chain unrelated lesions into one long group.
        if np.bincount(groups).max() <= np.clip(MAX_GROUP_SHARE * count, 2, MAX_JOINED):
            return groups[codes]
    return codes


def joined_note(patients: Sequence[str], groups: np.ndarray) -> str:
    """How many patients `join_copies` put with another, in words; blank if none."""
    of_patient = np.array(list(dict(zip(patients, groups, strict=True)).values()))
    joined = int((np.bincount(of_patient)[of_patient] > 1).sum())
    words = "have a row so like another patient's that it may be a near-copy, and count and split as one with them"
    return f"{joined} patients {words}." if joined else ""


def _nearest_pairs(scaled: np.ndarray, codes: np.ndarray, limit: float) -> tuple[np.ndarray, ...]:
    """Pairs of patients with rows within the squared distance `limit`, and that distance; a bounded number a row."""
    found = []
    kept = min(MAX_JOINED, len(scaled))
    for start in range(0, len(scaled), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        distances = squared_distances(scaled[block], scaled)
        distances[codes[block, None] == codes] = np.inf
        nearest = np.argpartition(distances, kept - 1, axis=1)[:, :kept]
        distances = np.take_along_axis(distances, nearest, axis=1)
        rows, places = np.nonzero(distances <= limit)
        found.append((codes[block][rows], codes[nearest[rows, places]], distances[rows, places]))
    return tuple(np.concatenate(part) for part in zip(*found, strict=True))
