"""Hot and dead pixels: faults of one detector element, which are sharper than anything the collimator lets through."""

import numpy as np
from scipy import special

CHANCE = 1e-6  # that counting noise alone makes a pixel so extreme
SUSPECT = 1.3  # in square roots of counts; no faulty pixel is nearer than this to the mean round it
MAX_SPILL = 0.12  # a true spot, however small, raises its neighbours by more than this share of its height
_RING = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column]).T[:, None]


def repair_pixels(pixels: np.ndarray) -> None:
    """Replace each, in place, from its neighbours. `pixels` have the noise of counts."""
    places = _suspects(pixels)
    value, inner = pixels[*places], _ring(pixels, places, 1)
    usual = (inner[:, 3] + inner[:, 4]) / 2
    # Judging by the second brightest neighbour lets a pair of hot pixels pass, but not a line source or an edge.
    is_hot = (value > 2 * inner[:, 6]) & (special.gammainc(value, inner[:, 5] + 1) < CHANCE)
    is_dead = (value < 0.2 * usual) & (special.gammaincc(value + 1, usual) < CHANCE)
    if not (is_hot | is_dead).any():
        return

    outer = _ring(pixels, places, 2)
    beyond = (outer[:, 3] + outer[:, 4]) / 2
    spill = inner[:, 6] - np.minimum(beyond, inner[:, 2]) - 3 * np.sqrt(beyond)
    is_hot &= spill < MAX_SPILL * (value - beyond)
    is_dead &= outer[:, 2] > 0.5 * inner[:, 6]  # lit on all sides, unlike the dark side of an edge
    # The field's outermost pixels are often only partly sensitive.
    is_dead &= ((places > 0) & (places < np.array(pixels.shape)[:, None] - 1)).all(axis=0)
    pixels[*places] = np.where(is_hot, usual, np.where(is_dead, inner[:, 5], value))


def _suspects(pixels: np.ndarray) -> np.ndarray:
    """(2, n) rows and columns of the few pixels that differ much from the mean of the 3 x 3 round them."""
    height, width = pixels.shape[0] + 2, pixels.shape[1] + 2
    padded = np.empty((height, width), np.float32)
    padded[1:-1, 1:-1] = pixels
    padded[0, 1:-1], padded[-1, 1:-1] = padded[1, 1:-1], padded[-2, 1:-1]
    padded[:, 0], padded[:, -1] = padded[:, 1], padded[:, -2]
    root = padded.ravel()  # in which each neighbour is a fixed step away
    root += 3 / 8
    np.sqrt(root, out=root)  # whose noise is 0.5 at any level
    threes = root[:-2] + root[1:-1] + root[2:]
    nines = threes[: -2 * width] + threes[width:-width] + threes[2 * width :]
    nines -= 9 * root[width + 1 : -width - 1]
    places = np.array(np.divmod((np.abs(nines, out=nines) > 9 * SUSPECT).nonzero()[0], width))
    return places.compress(places[1] < pixels.shape[1], axis=1)


def _ring(pixels: np.ndarray, places: np.ndarray, step: int) -> np.ndarray:
    """(n, 8) sorted values `step` pixels from each place, mirrored at the border."""
    last = np.array(pixels.shape)[:, None, None] - 1
    return np.sort(pixels[*(last - np.abs(last - np.abs(places[..., None] + step * _RING)))])
