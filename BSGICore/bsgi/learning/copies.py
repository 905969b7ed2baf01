"""Examples that are one case twice, which a split by patient could put on both sides."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from bsgi.learning.examples import Example
from bsgi.learning.folds import patient_codes
from bsgi.learning.scaling import fit_standardiser
from bsgi.models.estimators import squared_distances
from bsgi.tables.identity import loose_id

MIN_FEATURES = 5  # of measured ones; with fewer, different lesions can have the same values
MOST_COPIES = 32  # of one row
_MOST_CODES = 10  # a column with no more distinct values than this is a grade or a count
_CLOSE = 0.3  # the distance between copies at most, as a share of that between ordinary neighbours
_FALSE_ALARMS = 0.01  # the most often that a table without copies has some joined, which costs little
_BLOCK_ROWS = 500
_SIDE_ENDING = re.compile(r"(?:(?<=\d)|[\W_]+)(?:[lr]t?|left|right)(?:[\W_]*(?:cc|mlo))?\)?$", re.IGNORECASE)


def patient_groups(examples: Sequence[Example]) -> np.ndarray:
    """Each example's group for splitting: its patient, joined with any other who has its image or nearly its values.

    IDs such as `P07`, `p7` and `P07_L` are joined too. If they are different patients, that costs little.
    """
    codes = patient_codes([loose_id(_SIDE_ENDING.sub("", example.case.patient)) for example in examples])
    joined = DisjointSet(codes.tolist())
    owners: dict[int, int] = {}
    for example, code in zip(examples, codes.tolist(), strict=True):
        if example.image:
            joined.merge(owners.setdefault(example.image, code), code)
    if examples[0].values is not None:
        for first, second in near_copies(np.array([example.values for example in examples])):
            joined.merge(codes[first], codes[second])
    return patient_codes(np.array([joined[code] for code in codes.tolist()]))


def near_copies(x: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs of rows that lie much closer together than independent lesions would.

    Among independent points in d dimensions, the distance to the kth neighbour is under t times that to the next with
    the chance t^(kd). A row's first k neighbours are its copies where that gap is too wide for chance. Features that
    follow one quantity, such as size, have a small d and so need a wide gap.
    """
    x = x[:, [len(np.unique(column[np.isfinite(column)])) > _MOST_CODES for column in x.T]]
    rows = np.flatnonzero(2 * np.isfinite(x).sum(axis=1) > x.shape[1])  # gaps are filled alike, which is no likeness
    if x.shape[1] < MIN_FEATURES or len(rows) <= _MOST_CODES:
        return
    neighbours, distances = _nearest(fit_standardiser(x)(x[rows]), min(MOST_COPIES, len(rows) // 2))
    ordinary = np.median(distances[:, -1])
    steps = np.diff(np.log(distances + 1e-6 * ordinary + 1e-12), axis=1)
    ranks = np.arange(1, distances.shape[1])
    gaps = steps * ranks  # exponential, with the mean 1 / d
    dimensions = min(np.log(2) / max(np.median(gaps), 1e-12), x.shape[1])
    allowed = _FALSE_ALARMS / len(rows) / (ranks * (ranks + 1))  # they sum to the whole, and pairs get the most
    too_wide = (dimensions * gaps > -np.log(allowed)) & (steps > np.log(2))
    for row, last in np.argwhere(too_wide & (distances[:, :-1] < _CLOSE * ordinary)):
        yield from ((rows[row], other) for other in rows[neighbours[row, : last + 1]].tolist())


def without_repeats(
    examples: Sequence[Example], groups: np.ndarray, merge: Callable[[Sequence[Example]], Example]
) -> tuple[list[Example], np.ndarray, int, list[str]]:
    """Each patient's inputs once, their groups, the number of repeats, and the inputs that have both labels."""
    alike: dict[object, list[int]] = defaultdict(list)
    for number, (example, group) in enumerate(zip(examples, groups.tolist(), strict=True)):
        values = None if example.values is None else example.values.tobytes()
        alike[group, example.image, values, example.part, example.digest or number].append(number)
    kept, repeats, left_out = {}, 0, []
    for numbers in alike.values():
        same = [examples[number] for number in numbers]
        labels = {target: {each.labels[target] for each in same} for target in same[0].labels}
        if any(found >= {0, 1} for found in labels.values()):
            left_out.append(f"Rows {', '.join(str(each.case.row) for each in same)}: the same input has both labels.")
            continue
        by_patient = defaultdict(list)
        for number in numbers:
            by_patient[examples[number].case.patient].append(number)
        repeats += len(numbers) - len(by_patient)
        for own in by_patient.values():
            merged = merge([examples[number] for number in own])
            kept[own[0]] = replace(merged, labels={target: max(found) for target, found in labels.items()})
    return [kept[number] for number in sorted(kept)], groups[sorted(kept)], repeats, left_out


def joined_note(patients: Sequence[str], groups: np.ndarray) -> str:
    """How many patients share a group with another, in words; blank if none does."""
    of_patient = np.array(list(dict(zip(patients, groups, strict=True)).values()), dtype=int)
    joined = int((np.bincount(of_patient)[of_patient] > 1).sum())
    return f"{joined} patients have nearly identical rows or IDs. They are kept in the same fold." if joined else ""


def _nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `count` nearest others and the distances to them, the nearest first."""
    neighbours, distances = [], []
    for start in range(0, len(points), _BLOCK_ROWS):
        squared = squared_distances(points[start : start + _BLOCK_ROWS], points)
        np.fill_diagonal(squared[:, start:], np.inf)
        neighbours.append(np.argpartition(squared, range(count), axis=1)[:, :count])
        distances.append(np.sqrt(np.take_along_axis(squared, neighbours[-1], axis=1)))
    return np.vstack(neighbours), np.vstack(distances)
