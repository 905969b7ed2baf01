"""Parts and places of a 2D mask, in pixels."""

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.features.uptake.grid import Point

CROSS = ndimage.generate_binary_structure(2, 1)


def centre(mask: np.ndarray) -> Point:
    window = bounds(mask)
    rows, columns = np.nonzero(mask[window])
    return float((rows + window[0].start).mean()), float((columns + window[1].start).mean())


def brightest(image: np.ndarray, within: np.ndarray) -> tuple[int, int]:
    """Of pixels that differ only by rounding, the first."""
    top = image[within].max(initial=-np.inf)
    row, column = divmod(int(((image >= top - 1e-12 * abs(top)) & within).argmax()), image.shape[1])
    return row, column


def parts(mask: np.ndarray) -> list[np.ndarray]:
    if _is_plainly_solid(mask):
        return [mask]
    labels, count = ndimage.label(mask, CROSS)
    return [labels == label for label in range(1, count + 1)]


def largest_part(mask: np.ndarray) -> np.ndarray:
    if _is_plainly_solid(mask):
        return mask
    labels, count = ndimage.label(mask, CROSS)
    return labels == np.bincount(labels[mask]).argmax() if count > 1 else mask


def part_at(seed: tuple[int, int], mask: np.ndarray) -> np.ndarray:
    """The pixels that are joined to `seed`; none if it is not in the mask."""
    if not mask[seed]:
        return np.zeros(mask.shape, bool)
    labels, _ = ndimage.label(mask, CROSS)
    return labels == labels[seed]


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """As SciPy's `binary_fill_holes`, in one labelling instead of a dilation for each pixel of distance."""
    if _is_plainly_solid(mask):
        return mask
    outside = np.ones((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    outside[1:-1, 1:-1] = ~mask
    return ndimage.label(outside, CROSS)[0][1:-1, 1:-1] != 1


def _is_plainly_solid(mask: np.ndarray) -> bool:
    """A quick proof of one part with no hole: each row, or each column, is a single run that touches the next."""
    for lines in (mask, mask.T):
        runs = np.count_nonzero(lines[:, 1:] > lines[:, :-1]) + np.count_nonzero(lines[:, 0])
        if runs == np.count_nonzero((lines[1:] & lines[:-1]).any(axis=1)) + 1:
            return True
    return False
