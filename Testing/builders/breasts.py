"""A plain breast, built differently from the simulator's, with spots exactly where a test wants them."""

import numpy as np
from scipy import ndimage

from bsgi.core.image import Geometry, View

FIELD_MM = (230, 170)


def positions(pixel_mm=2.5):
    """Millimetres along the chest wall from the middle, and away from it. The wall is on the left."""
    row_mm, column_mm = np.broadcast_to(pixel_mm, 2)
    rows, columns = np.indices((round(FIELD_MM[0] / row_mm), round(FIELD_MM[1] / column_mm)))
    return (rows + 0.5) * row_mm - FIELD_MM[0] / 2, (columns + 0.5) * column_mm


def disc(along_mm, away_mm, diameter_mm=16, pixel_mm=2.5):
    along, away = positions(pixel_mm)
    return np.hypot(along - along_mm, away - away_mm) <= diameter_mm / 2


def expected_counts(spots=(), pixel_mm=2.5, counts=40, wall=1.5, contrast=1.0):
    """A half ellipse 130 mm long, a chest wall `wall` times brighter on top, and (along, away, diameter) `spots`."""
    along, away = positions(pixel_mm)
    tissue = np.clip((1 - np.hypot(along / 95, away / 130)) / 0.08, 0, 1) ** 0.5 * (1 + wall * np.exp(-away / 9))
    uptake = tissue + contrast * sum(disc(*spot, pixel_mm=pixel_mm) for spot in spots)
    return counts * (0.02 + ndimage.gaussian_filter(uptake, 2 / np.broadcast_to(pixel_mm, 2), mode="nearest"))


def breast_view(spots=(), seed=0, pixel_mm=2.5, counts=40, wall=1.5, contrast=1.0, heads=1, **facts):
    rng, expected = np.random.default_rng(seed), expected_counts(spots, pixel_mm, counts, wall, contrast)
    geometry = Geometry(tuple(float(mm) for mm in np.broadcast_to(pixel_mm, 2)))
    images = tuple(rng.poisson(expected).astype(np.float32) for _ in range(heads))
    return View(images, geometry, **{"source": "breast", **facts})
