"""Descriptors of the outline alone: the lexicon's shape and orientation."""

import math

import numpy as np
from scipy.spatial import ConvexHull

from bsgi.ultrasound.patch import RADIUS, Patch, mean_in

_NOTCH = 0.06  # radii below the convex hull


def shape_descriptors(patch: Patch) -> dict[str, float]:
    """Measures that bunch up near zero are given as logarithms."""
    mass, (down, across) = patch.mass, patch.offsets
    spread = np.cov(down[mass], across[mass]) + 1e-4 * np.eye(2)
    minor, major = np.linalg.eigvalsh(spread)
    precision = np.linalg.inv(spread)
    # The outward direction of the ellipse that has the mass's moments; the ellipse itself is where the product is 4.
    outward = [row[0] * down + row[1] * across for row in precision]
    ellipse = outward[0] * down + outward[1] * across < 4
    wobble = 1 - (outward[0] * patch.normal[0] + outward[1] * patch.normal[1]) / (np.hypot(*outward) + 1e-9)
    edge, level = np.abs(patch.distance) < 0.06, down / math.sqrt(spread[0, 0])
    stretches = {
        "": edge,
        "_front": edge & (level < -0.6),
        "_sides": edge & (abs(level) < 0.6),
        "_back": edge & (level > 0.6),
    }
    hull_area, notches = _hull(patch)
    area = mass.sum()
    curvature = np.gradient(patch.normal[0], axis=0) + np.gradient(patch.normal[1], axis=1)
    return {
        "orientation_moments": math.log(spread[0, 0] / spread[1, 1]) / 2,
        "orientation_depth_to_width": math.log(mass.any(axis=1).sum() / mass.any(axis=0).sum()),
        "orientation_tilt": abs(spread[0, 1]) / math.sqrt(spread[0, 0] * spread[1, 1]),
        "orientation_elongation": math.log(major / minor) / 2,
        "shape_unlike_ellipse": math.log(1.03 - (ellipse & mass).sum() / (ellipse | mass).sum()),
        "shape_hollowness": math.log(0.02 + max(1 - area / hull_area, 0)),
        "shape_deepest_notch": math.log(0.05 + notches.max()),
        "shape_notched_share": float((notches > _NOTCH).mean()),
        "shape_small_lobes": math.log(0.01 + (patch.smoothed(0.16) ^ mass).sum() / area),
        "shape_large_lobes": math.log(0.01 + (patch.smoothed(0.3) ^ mass).sum() / area),
        "shape_bending": math.log(mean_in(np.abs(curvature), edge)),
        "shape_bending_inwards": math.log(0.003 + mean_in((-curvature).clip(0), edge)),
        **{f"shape_wobble{name}": math.log(0.005 + mean_in(wobble, where)) for name, where in stretches.items()},
    }


def _hull(patch: Patch) -> tuple[float, np.ndarray]:
    """The convex hull's area in pixels, and how far inside it each pixel of the outline lies, in radii."""
    outline = np.argwhere(patch.mass & (patch.distance > -0.6 / RADIUS))
    hull = ConvexHull(outline, qhull_options="QJ")
    depths = -(outline @ hull.equations[:, :2].T + hull.equations[:, 2]).max(axis=1) / RADIUS
    # The hull runs through pixel centres, a little under half a pixel inside the edge.
    return hull.volume + 0.45 * hull.area, depths
