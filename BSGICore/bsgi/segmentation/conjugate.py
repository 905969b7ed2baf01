"""Depth and attenuation-corrected uptake from two opposed heads.

The model is a small lesion in even tissue, seen by equal heads without scatter.
"""

from math import exp, expm1, hypot, isnan, log, nan, pi, sqrt
from typing import NamedTuple

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.core.intervals import Z95
from bsgi.core.records import WithInterval, known
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.estimates import Estimate
from bsgi.features.uptake.ratios import Uptake

ATTENUATION_PER_MM = 0.015  # between fat and water at 140 keV
SPILL_MM = 5.0  # beyond the outline, within which blurred counts still belong to the lesion
RING_MM = 7.0
MAX_ERROR = 0.5  # of either head's net counts; a lesion that one head barely sees has no depth


class ConjugateView(NamedTuple):
    depth_mm: WithInterval
    depth_clipped: bool | None  # the counts put the lesion outside the breast, so its depth is that of the surface
    corrected_counts: Estimate
    tissue_excess: Estimate  # the lesion's activity per volume over the background's, less one


def conjugate_view(uptake: Uptake, mask: np.ndarray, others: np.ndarray) -> ConjugateView:
    breast, thickness = uptake.breast, uptake.breast.view.thickness_mm
    depth, spread, corrected, ratio = nan, nan, Estimate(), Estimate()
    if len(breast.view.heads) == 2 and thickness and breast.view.are_counts and breast.grid.calibrated:
        top, bottom = _net_counts(breast, mask, others)
        if top.error < MAX_ERROR and bottom.error < MAX_ERROR:
            error = hypot(top.error, bottom.error) / 2
            depth = thickness / 2 + log(bottom.value / top.value) / (2 * ATTENUATION_PER_MM)
            spread = Z95 * error / ATTENUATION_PER_MM
            corrected = Estimate(sqrt(top.value * bottom.value) * exp(ATTENUATION_PER_MM * thickness / 2), error)
            ratio = corrected / _counts_as_normal_tissue(uptake, mask, thickness)
    depths = np.clip([depth, depth - spread, depth + spread], 0, thickness or 0)
    clipped = None if isnan(depth) else bool(depths[0] != depth)
    return ConjugateView(WithInterval(*map(known, depths)), clipped, corrected, ratio)


def _net_counts(breast: Breast, mask: np.ndarray, others: np.ndarray) -> list[Estimate]:
    """Each head's counts above a plane that is fitted to a ring round the lesion."""
    grid = breast.grid
    window = grid.around(bounds(mask), SPILL_MM + RING_MM)
    distance = grid.depth_inside(~mask[window])
    tissue = (breast.region & ~grid.grow(others, SPILL_MM) | mask)[window]
    inside = tissue & (distance <= SPILL_MM)
    ring = tissue & ~inside & (distance <= SPILL_MM + RING_MM) & (breast.from_skin[window] > SPILL_MM)
    if np.count_nonzero(ring) < 12:
        return [Estimate(), Estimate()]
    plane = np.stack([np.ones(ring.shape), *np.indices(ring.shape)], axis=-1)
    weights = plane[inside].sum(axis=0) @ np.linalg.pinv(plane[ring])
    nets = []
    for head in breast.heads:
        gross, around = head.counts[window][inside].sum(), head.counts[window][ring]
        net = float(gross - weights @ around)
        nets.append(Estimate(net, sqrt(gross + weights**2 @ around) / net) if net > 0 else Estimate())
    return nets


def _counts_as_normal_tissue(uptake: Uptake, mask: np.ndarray, thickness_mm: float) -> Estimate:
    """What a sphere with the outline's area would give, without attenuation, if it were background."""
    pixel_area = uptake.breast.grid.pixel_area
    volume = 4 / 3 * pi * (np.count_nonzero(mask) * pixel_area / pi) ** 1.5
    seen_path_mm = -expm1(-ATTENUATION_PER_MM * thickness_mm) / ATTENUATION_PER_MM
    return uptake.background / Estimate(pixel_area * seen_path_mm / volume, 0)
