"""The rough outline by which an exam is placed, scaled and cleared of its chest for a network. Arrays are upright.

Saved models were trained on exactly this frame, so it must not follow improvements to `bsgi.mri.anatomy`.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.mri.anatomy.skin import (
    LEAST_BREAST_MM,
    find_tissue,
    first_rows,
    midline_column,
    row_depths,
    torso_depths,
    without_specks,
)
from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import point_mm

_SHALLOWEST_ORGAN_MM = 10  # under the skin of the chest
_DEEPEST_BREAST_MM = 45
_ORGAN_ENHANCEMENT = 0.35
_MOST_AIR_TAKEN = 0.01


@dataclass(frozen=True, eq=False)
class Frame:
    """Masks on the grid of `Phases.coarse`."""

    chest: np.ndarray  # where no breast lesion can be
    breasts: np.ndarray  # what stands out from the chest
    midline: float | None  # the column between the breasts; None if one breast is imaged
    tissue_level: float  # the signal of the breasts' brighter tissue before contrast
    is_outlined: bool

    def midline_point(self, phases: Phases) -> np.ndarray:
        slices, rows, _ = self.breasts.shape
        return point_mm((slices / 2, rows / 2, self.midline or 0), phases.coarse.geometry)


def find_frame(phases: Phases) -> Frame:
    coarse, spacing = phases.coarse, phases.coarse.spacing
    tissue = without_specks(coarse.pre > _air_level(coarse.pre))
    sure_tissue, _ = find_tissue(coarse)
    if (
        np.mean(first_rows(tissue) < first_rows(sure_tissue) - 10) > _MOST_AIR_TAKEN
    ):  # the air is too noisy for one level
        tissue = sure_tissue
    skin = _skin_depths(tissue) * spacing[1]
    torso, depths = torso_depths(skin, spacing), row_depths(coarse)
    body = depths >= skin[:, None, :]
    under_torso = depths - torso[:, None, :]
    outlined = bool(np.quantile(torso - skin, 0.98) >= LEAST_BREAST_MM)
    breasts = body & (under_torso < 0) if outlined else body
    level = np.quantile(coarse.pre[breasts & tissue], 0.9) if (breasts & tissue).any() else coarse.pre.max()
    chest = _chest(coarse, float(level), under_torso) if outlined else np.zeros_like(body)
    return Frame(chest, breasts, midline_column(skin, torso, tissue, spacing[2]), float(level), outlined)


def _air_level(pre: np.ndarray) -> float:
    """Between the noise in the air and suppressed fat, which is the darkest tissue."""
    low, high = np.quantile(pre, (0.05, 0.97))
    if high - low < 0.3 * high:  # all tissue
        return float(0.3 * low)
    level = low + 0.3 * (high - low)
    for _ in range(5):
        level = low + 0.35 * (np.median(pre[pre > level]) - low)
    return float(level)


def _skin_depths(tissue: np.ndarray) -> np.ndarray:
    """For each slice and column, the first row with tissue. Dim slices at the ends of the slab copy their neighbour."""
    first = first_rows(tissue)
    widths = tissue.any(axis=1).sum(axis=1)
    good = np.flatnonzero(widths >= 0.6 * widths.max())
    slices = np.clip(np.arange(len(first)), good[0], good[-1])
    return ndimage.median_filter(np.minimum(first, first[slices]), size=3, mode="nearest").astype(float)


def _chest(coarse: Phases, tissue_level: float, under_torso: np.ndarray) -> np.ndarray:
    """All that lies deep, and the enhancing organs that reach forward from there to the ribs."""
    deep = under_torso > _DEEPEST_BREAST_MM
    inside = under_torso > _SHALLOWEST_ORGAN_MM
    before = ndimage.uniform_filter(coarse.pre, 3)
    rise = ndimage.uniform_filter((coarse.post1 + coarse.post2) / 2, 3) - before
    enhancing = inside & (rise > _ORGAN_ENHANCEMENT * np.maximum(before, 0.7 * tissue_level))
    labels, count = ndimage.label(enhancing)
    is_organ = np.zeros(count + 1, bool)
    is_organ[labels[deep]] = is_organ[labels[:, -1]] = True  # the image may end before it is deep
    is_organ[0] = False
    return deep | (ndimage.maximum_filter(is_organ[labels], 3) & inside)
