"""Parts and places of a 2D mask, in pixels."""

import numpy as np
from scipy import ndimage

from bsgi.segmentation.grid import Point

CROSS = ndimage.generate_binary_structure(2, 1)


def centre(mask: np.ndarray) -> Point:
    rows, columns = np.nonzero(mask)
    return float(rows.mean()), float(columns.mean())


def brightest(image: np.ndarray, within: np.ndarray) -> tuple[int, int]:
    row, column = divmod(int(np.where(within, image, -np.inf).argmax()), image.shape[1])
    return row, column


def largest_part(mask: np.ndarray) -> np.ndarray:
    labels, count = ndimage.label(mask, CROSS)
    return labels == np.bincount(labels[mask]).argmax() if count > 1 else mask


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """As SciPy's `binary_fill_holes`, in one labelling instead of a dilation for each pixel of distance."""
    outside = np.ones((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    outside[1:-1, 1:-1] = ~mask
    return ndimage.label(outside, CROSS)[0][1:-1, 1:-1] != 1
