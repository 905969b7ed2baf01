"""Descriptors of the outline alone: the lexicon's shape and orientation."""

import math
from functools import lru_cache

import numpy as np
from scipy.spatial import ConvexHull

from bsgi.ultrasound.patch import RADIUS, PatchOutline, mean_in

_NOTCH = 0.06  # radii below the convex hull


@lru_cache(maxsize=1)  # training shows one outline under several scanners
def shape_descriptors(outline: PatchOutline) -> dict[str, float]:
    """Measures that bunch up near zero are given as logarithms."""
    mass, (down, across) = outline.mass, outline.offsets
    spread = np.cov(down[mass], across[mass]) + 1e-4 * np.eye(2)
    minor, major = np.linalg.eigvalsh(spread)
    precision = np.linalg.inv(spread)
    # The ellipse that has the mass's moments is where this form is 4, and its outward direction is the form's gradient.
    ellipse = precision[0, 0] * down**2 + 2 * precision[0, 1] * down * across + precision[1, 1] * across**2 < 4
    edge = np.abs(outline.distance) < 0.06
    outward, normal = precision @ [down[edge], across[edge]], [part[edge] for part in outline.normal]
    wobble = 1 - (outward * normal).sum(axis=0) / (np.hypot(*outward) + 1e-9)
    level = down[edge] / math.sqrt(spread[0, 0])
    stretches = {"": np.isfinite(level), "_front": level < -0.6, "_sides": abs(level) < 0.6, "_back": level > 0.6}
    hull_area, notches = _hull(outline)
    area = mass.sum()
    curvature = np.gradient(outline.normal[0], axis=0) + np.gradient(outline.normal[1], axis=1)
    return {
        "orientation_moments": math.log(spread[0, 0] / spread[1, 1]) / 2,
        "orientation_depth_to_width": math.log(mass.any(axis=1).sum() / mass.any(axis=0).sum()),
        "orientation_tilt": abs(spread[0, 1]) / math.sqrt(spread[0, 0] * spread[1, 1]),
        "orientation_elongation": math.log(major / minor) / 2,
        "shape_unlike_ellipse": math.log(1.03 - (ellipse & mass).sum() / (ellipse | mass).sum()),
        "shape_hollowness": math.log(0.02 + max(1 - area / hull_area, 0)),
        "shape_deepest_notch": math.log(0.05 + notches.max()),
        "shape_notched_share": float((notches > _NOTCH).mean()),
        "shape_small_lobes": math.log(0.01 + (outline.smoothed(0.16) ^ mass).sum() / area),
        "shape_large_lobes": math.log(0.01 + (outline.smoothed(0.3) ^ mass).sum() / area),
        "shape_bending": math.log(mean_in(np.abs(curvature), edge)),
        "shape_bending_inwards": math.log(0.003 + mean_in((-curvature).clip(0), edge)),
        **{f"shape_wobble{name}": math.log(0.005 + mean_in(wobble, where)) for name, where in stretches.items()},
    }


def _hull(outline: PatchOutline) -> tuple[float, np.ndarray]:
    """The convex hull's area in pixels, and how far inside it each pixel of the outline lies, in radii."""
    points = np.argwhere(outline.mass & (outline.distance > -0.6 / RADIUS))
    hull = ConvexHull(points, qhull_options="QJ")
    depths = -(points @ hull.equations[:, :2].T + hull.equations[:, 2]).max(axis=1) / RADIUS
    # The hull runs through pixel centres, a little under half a pixel inside the edge.
    return hull.volume + 0.45 * hull.area, depths
