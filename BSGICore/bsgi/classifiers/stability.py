"""Outlines as another reader might have drawn them, and how well features agree across outlines."""

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds, widened
from bsgi.statistics import icc

STABLE_ICC = 0.75


def perturb_outline(mask: np.ndarray, rng: np.random.Generator, spacing: tuple[float, ...] | None = None) -> np.ndarray:
    """A 2D or 3D mask whose edge has moved, evenly and in slow waves, by about a tenth of its radius.

    The edge of a small mask moves by about half a pixel, since less would change nothing.
    """
    if not mask.any():
        return mask.copy()
    step = np.divide(spacing, min(spacing)) if spacing else np.ones(mask.ndim)
    radius = (mask.sum() * step.prod() / (np.pi if mask.ndim == 2 else 4 * np.pi / 3)) ** (1 / mask.ndim)
    reach = max(0.1 * radius, 0.5)
    margins = np.ceil(3 * reach / step).astype(int) + 1
    box = widened(bounds(mask), margins.tolist(), mask.shape)
    inside = mask[box].astype(bool)
    distance = ndimage.distance_transform_edt
    # Padded, so that a mask that fills its box or meets the image's border still has an outside.
    inward = distance(np.pad(inside, 1), step)[(slice(1, -1),) * mask.ndim]
    depth = np.where(inside, inward - 0.5, 0.5 - distance(~inside, step))
    knots = rng.normal(size=[5] * mask.ndim)
    waves = ndimage.zoom(knots, np.divide(inside.shape, knots.shape), order=1, mode="nearest")
    moved = depth + reach * (rng.uniform(-0.7, 0.7) + 1.3 * waves).clip(-3, 3) > 0
    perturbed = np.zeros(mask.shape, bool)
    perturbed[box] = moved if 2 * moved.sum() > inside.sum() else inside
    return perturbed


def feature_icc(measurements: np.ndarray) -> np.ndarray:
    """ICC(2,1) of each feature in (outlines, lesions, features), over the lesions that have it for every outline."""
    complete = (ratings[np.isfinite(ratings).all(axis=1)] for ratings in measurements.T)
    return np.array([icc(ratings) if len(ratings) > 2 else np.nan for ratings in complete])
