"""Calipers and Doppler, drawn on a sonogram as scanners draw them."""

import numpy as np
from scipy import ndimage


def with_calipers(grey, mask, colour=(255, 255, 255), arm=5, thickness=1):
    """RGB with a + at each side of the mass and an x above and below it, joined by dotted lines."""
    marks, (row, column) = np.zeros(mask.shape, bool), np.argwhere(mask).mean(axis=0).astype(int)
    columns, rows = np.flatnonzero(mask[row])[[0, -1]], np.flatnonzero(mask[:, column])[[0, -1]]
    steps, limit = np.arange(-arm, arm + 1), np.reshape(mask.shape, (2, 1)) - 1
    strokes = [(row + a * steps, end + b * steps) for end in columns for a, b in ((0, 1), (1, 0))]
    strokes += [(end + steps, column + sign * steps) for end in rows for sign in (1, -1)]
    for stroke in strokes:
        marks[tuple(np.clip(stroke, 0, limit))] = True
    marks[row, columns[0] : columns[1] : 8] = marks[rows[0] : rows[1] : 8, column] = True
    return np.where(ndimage.maximum_filter(marks, thickness)[..., None], colour, grey[..., None]).astype(np.uint8)


def with_doppler(grey, mask, seed=0):
    """RGB with red and blue vessels over a tenth of the mass."""
    flow = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=mask.shape), 4)
    low, high = np.quantile(flow[mask], [0.05, 0.95])
    picture = np.repeat(grey[..., None], 3, axis=2).astype(np.uint8)
    near = ndimage.maximum_filter(mask, 15)
    picture[near & (flow > high)], picture[near & (flow < low)] = (220, 50, 10), (10, 70, 220)
    return picture
