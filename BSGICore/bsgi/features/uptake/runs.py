"""Stretches along the rows of an image, over which the evidence for a camera's fault adds up."""

from functools import lru_cache

import numpy as np

STEP = 4  # pixels between the starts of two stretches


@lru_cache(maxsize=32)
def _stretches(columns: int, lengths: tuple[int, ...]) -> tuple[np.ndarray, list[slice]]:
    starts = {length: [*range(0, columns - length, STEP), max(columns - length, 0)] for length in lengths}
    stretches = [slice(start, min(start + length, columns)) for length in lengths for start in starts[length]]
    return np.array([(each.start, each.stop) for each in stretches]).T, stretches


def run_sums(pixels: np.ndarray, lengths: tuple[int, ...]) -> tuple[np.ndarray, list[slice]]:
    """(rows, stretches) sums, and the columns of each stretch."""
    (starts, stops), stretches = _stretches(pixels.shape[1], lengths)
    totals = running_totals(pixels)
    return totals[:, stops] - totals[:, starts], stretches


def running_totals(values: np.ndarray) -> np.ndarray:
    """Along the last axis, the sum of all that comes before each place, and then of all."""
    totals = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=totals[..., 1:])
    return totals


def best_run(evidence: np.ndarray, through: slice) -> slice:
    """The stretch with the most evidence, of those that hold the strongest place of `through`."""
    middle, totals = through.start + int(evidence[through].argmax()), running_totals(evidence)
    return slice(int(totals[: middle + 1].argmin()), middle + 1 + int(totals[middle + 1 :].argmax()))
