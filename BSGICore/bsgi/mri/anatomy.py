"""Where the breasts are, and where the heart and liver are, from the outline of the body. Arrays are upright."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.core.flags import Flag
from bsgi.mri.loading import Phases
from bsgi.reading.dce.exam import BOTH_BREASTS_MM
from bsgi.reading.dce.grids import point_mm

NO_OUTLINE = Flag("no_breast_outline", "no breast outline was found, so the chest could not be left out")
UNKNOWN_SIDE = Flag("side_unknown", "one breast is imaged and its side is unknown: give it in a `side` column")
_TORSO_RADII_MM = (500, 130)  # of the front of the chest: from foot to head, and from side to side
_LEAST_BREAST_MM = 12  # a breast stands at least this far out from the chest
_SHALLOWEST_ORGAN_MM = 10  # under the skin of the chest
_DEEPEST_BREAST_MM = 45
_ORGAN_ENHANCEMENT = 0.35


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Masks on the grid of `Phases.coarse`."""

    body: np.ndarray
    chest: np.ndarray  # where no breast lesion can be
    breasts: np.ndarray  # what stands out from the chest
    midline: float | None  # the column between the breasts; None if one breast is imaged
    air_level: float  # signal up to this is noise
    tissue_level: float  # the signal of the breasts' brighter tissue before contrast
    flags: tuple[Flag, ...]

    def midline_point(self, phases: Phases) -> np.ndarray:
        slices, rows, _ = self.body.shape
        return point_mm((slices / 2, rows / 2, self.midline or 0), phases.coarse.geometry)


def find_anatomy(phases: Phases) -> Anatomy:
    coarse = phases.coarse
    spacing = np.array(coarse.geometry.spacing_mm)
    air_level = _air_level(coarse.pre)
    tissue = _without_specks(coarse.pre > air_level)
    skin = _skin_depths(tissue) * spacing[1]
    torso = _torso_depths(skin, spacing)
    depths = (np.arange(tissue.shape[1]) * spacing[1])[None, :, None]
    body = depths >= skin[:, None, :]
    under_torso = depths - torso[:, None, :]
    outlined = np.quantile(torso - skin, 0.98) >= _LEAST_BREAST_MM
    breasts = body & (under_torso < 0) if outlined else body
    midline = _midline(skin, torso, tissue, spacing[2])
    level = np.quantile(coarse.pre[breasts & tissue], 0.9) if (breasts & tissue).any() else coarse.pre.max()
    flags = [] if outlined else [NO_OUTLINE]
    if midline is None and not phases.side:
        flags.append(UNKNOWN_SIDE)
    chest = _chest(coarse, float(level), under_torso) if outlined else np.zeros_like(body)
    return Anatomy(body, chest, breasts, midline, air_level, float(level), tuple(flags))


def _air_level(pre: np.ndarray) -> float:
    """Between the noise in the air and suppressed fat, which is the darkest tissue."""
    low, high = np.quantile(pre, (0.05, 0.97))
    if high - low < 0.3 * high:  # all tissue
        return float(0.3 * low)
    level = low + 0.3 * (high - low)
    for _ in range(5):
        level = low + 0.35 * (np.median(pre[pre > level]) - low)
    return float(level)


def _without_specks(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return (sizes > 0.02 * sizes.max())[labels]


def _skin_depths(tissue: np.ndarray) -> np.ndarray:
    """For each slice and column, the first row with tissue. Dim slices at the ends of the slab copy their neighbour."""
    first = np.where(tissue.any(axis=1), tissue.argmax(axis=1), tissue.shape[1])
    widths = tissue.any(axis=1).sum(axis=1)
    good = np.flatnonzero(widths >= 0.6 * widths.max())
    slices = np.clip(np.arange(len(first)), good[0], good[-1])
    return ndimage.median_filter(np.minimum(first, first[slices]), size=3, mode="nearest").astype(float)


def _torso_depths(skin: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The skin without the breasts: what a shape as gently curved as a chest can reach from inside."""
    arcs = []
    for axis, (radius, step) in enumerate(zip(_TORSO_RADII_MM, spacing[::2], strict=True)):
        offsets = np.arange(-skin.shape[axis], skin.shape[axis] + 1) * step
        arcs.append(np.expand_dims(-(offsets**2) / (2 * radius), 1 - axis))
    # The chest goes on past the edge of the image, so the shape's tip must be free to lie there.
    pad = [(length // 2,) * 2 for length in skin.shape]
    torso = np.pad(skin, pad, mode="edge")
    for operation in (ndimage.grey_dilation, ndimage.grey_erosion):
        for arc in arcs:
            torso = operation(torso, structure=arc, mode="nearest")
    return torso[tuple(slice(before, before + length) for (before, _), length in zip(pad, skin.shape, strict=True))]


def _midline(skin: np.ndarray, torso: np.ndarray, tissue: np.ndarray, step_mm: float) -> float | None:
    """The middle of the cleft between two breasts; failing that, of the body, if the image is wide enough for both."""
    height = np.quantile(-skin, 0.8, axis=0)
    rim = np.minimum(np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1])
    cleft = rim - height
    if cleft.max() >= max(_LEAST_BREAST_MM, 0.3 * (torso - skin).max()):
        floor = np.flatnonzero(cleft >= 0.85 * cleft.max())
        middle = float(floor[0] + floor[-1]) / 2
        if 0.3 < middle / len(cleft) < 0.7:
            return middle
    if len(cleft) * step_mm < BOTH_BREASTS_MM:
        return None
    columns = np.flatnonzero(tissue.any(axis=(0, 1)))
    return float(columns[0] + columns[-1]) / 2 if len(columns) else len(cleft) / 2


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
