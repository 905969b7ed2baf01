"""Dead and noisy rows, and the seams between detector modules: lines that are thinner than any camera can draw."""

from collections.abc import Iterator

import numpy as np

from bsgi.features.uptake.runs import STEP, best_run, run_sums

SIGNIFICANCE = 3.1  # in square roots of counts, by which a line must differ from both of its neighbours
MAX_SPILL = 0.1  # a true line of uptake raises its neighbours by more than this share of its height
LEAST_USABLE = 0.3  # of the sound sensitivity, for a line's own counts to be worth scaling up
_SHALLOWEST = 0.045  # of the root of the counts; sound pixels and anatomy make shallower lines
_DEAD = 0.1
_MOST_RUNS = 200


def repair_rows(pixels: np.ndarray, only_dead: bool) -> None:
    """In place. `pixels` have the noise of counts."""
    done = np.zeros(pixels.shape, bool)
    for rows, columns, is_bright in list(_suspects(pixels))[:_MOST_RUNS]:
        if done[rows, columns].mean() > 0.5:
            continue
        width, line = rows.stop - rows.start, pixels[rows].mean(axis=0)
        above, below = pixels[rows.start - 1], pixels[rows.stop]
        expected = np.convolve(np.pad((above + below) / 2, 1, "edge"), (0.25, 0.5, 0.25), "valid") + 0.05
        gain = line[columns].sum() / expected[columns].sum()
        if (only_dead and gain > _DEAD) or (is_bright and not _is_sharp_and_even(pixels, rows, columns)):
            continue
        faulty = expected + max((line - expected)[columns].mean(), 0) if is_bright else expected * max(gain, 0.01)
        evidence = width * (line * np.log(faulty / expected) - faulty + expected)
        if is_bright and gain > 0:  # where the tissue is fainter or brighter, the fault may be a factor, not a sum
            evidence = np.maximum(evidence, width * (line * np.log(gain) - (gain - 1) * expected))
        run = best_run(evidence, columns)
        if evidence[run].sum() < SIGNIFICANCE**2:  # a plainer stretch of it has been repaired
            continue
        # A short stretch of a duct can look sharp by chance, and all of it cannot.
        if is_bright and _spill(pixels[:, run].sum(axis=1), rows.start, width) > MAX_SPILL:
            continue
        gain = line[run].sum() / expected[run].sum()
        if LEAST_USABLE < gain < 1:
            pixels[rows, run] /= gain
        else:
            shares = np.arange(1, width + 1)[:, None] / (width + 1)
            pixels[rows, run] = (above + shares * (below - above))[:, run]
        done[rows, run] = True


def _suspects(pixels: np.ndarray) -> Iterator[tuple[slice, slice, bool]]:
    """Stretches of one or two rows that lie below both neighbours, or above both. The plainest come first."""
    sums, stretches = run_sums(pixels, (2 * STEP, 4 * STEP, pixels.shape[1]))
    roots, found = np.sqrt(sums + 3 / 8, dtype=np.float32), []
    for width, first, last in ((1, roots[1:-1], roots[1:-1]), (2, roots[1:-2], roots[2:-1])):
        above, below = roots[: -width - 1], roots[width + 1 :]
        dip = np.minimum(above, below) - np.maximum(first, last)
        rise = np.minimum(first, last) - np.maximum(above, below)
        for is_bright, depth in enumerate((dip, rise)):
            for row, stretch in np.argwhere(depth > SIGNIFICANCE).tolist() if depth.max() > SIGNIFICANCE else ():
                if depth[row, stretch] < _SHALLOWEST * first[row, stretch]:
                    continue
                if is_bright or _is_abrupt(sums[:, stretch], row + 1, width):
                    rows = slice(row + 1, row + 1 + width)
                    found.append((-depth[row, stretch] * width**0.5, rows, stretches[stretch], bool(is_bright)))
    return (each[1:] for each in sorted(found, key=lambda each: each[0]))


def _spill(profile: np.ndarray, row: int, width: int) -> float:
    """How far a line's neighbours follow it, as a share of its own height or depth. It is 0 for a fault."""
    near = profile[row - 1] + profile[row + width]
    far = profile[max(row - 2, 0)] + profile[min(row + width + 1, len(profile) - 1)]
    return float((near - far) / ((2 * profile[row : row + width].mean() - near) or 1))


def _is_abrupt(profile: np.ndarray, row: int, width: int) -> bool:
    return _spill(profile, row, width) < 0.35


def _is_sharp_and_even(pixels: np.ndarray, rows: slice, columns: slice) -> bool:
    """Neither a duct that runs along a row, nor a small lesion that lies on it."""
    stretch = pixels[:, columns]
    excess = stretch[rows].mean(axis=0) - (stretch[rows.start - 1] + stretch[rows.stop]) / 2
    spill = _spill(stretch.sum(axis=1), rows.start, rows.stop - rows.start)
    is_whole = stretch.shape == pixels.shape
    if np.median(np.sort(excess)[len(excess) // 2 :] if is_whole else excess) < 0.55 * excess.mean():
        return False
    return spill < MAX_SPILL and (is_whole or stretch[rows].mean() < 2.5 * excess.mean())
