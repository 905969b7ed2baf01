"""Enhancing regions: finding them, ranking them and measuring their curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, widened
from bsgi.core.records import Record
from bsgi.features.mesh import diameter
from bsgi.mri.loading import Phases
from bsgi.mri.maps import KINETICS, LEAST_ENHANCEMENT, enhancement_ratio, kinetic_class
from bsgi.reading.dce.grids import block_factors, block_mean, enlarged, point_mm, steps_mm

FTV_ENHANCEMENT = 70  # percent, as in the I-SPY trials
_WORKING_MM = 1.5
_SMOOTHING_MM = 1.0
_THINNEST_MM = 4.0  # vessels, and the rim that movement leaves along the skin, are thinner
_NEARBY = 2  # working voxels
_SHARE_OF_PEAK = 0.4
_SMALLEST_ML = 0.05


@dataclass(frozen=True, eq=False)
class EnhancingRegion:
    """`inside` marks the region's voxels within `box` of the exam's grid."""

    box: Box
    inside: np.ndarray
    strength: float  # what regions are ranked by

    @property
    def centre(self) -> np.ndarray:
        return np.argwhere(self.inside).mean(axis=0) + [part.start for part in self.box]

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape, bool)
        mask[self.box] = self.inside
        return mask


@dataclass(frozen=True, eq=False)
class RegionMeasurements(Record):
    """Size, place and kinetics. The shares are of the voxels that enhance by half or more."""

    rank: int
    side: str
    rank_in_breast: int
    volume_ml: float
    ftv_ml: float
    longest_diameter_mm: float  # between the centres of two voxels
    centre_l_mm: float
    centre_p_mm: float
    centre_s_mm: float
    signal_pre: float
    signal_post1: float
    signal_post2: float
    enhancement_post1_percent: float | None
    enhancement_post2_percent: float | None
    signal_enhancement_ratio: float
    curve: str
    persistent_share: float
    plateau_share: float
    washout_share: float


@dataclass(frozen=True, eq=False)
class Enhancement:
    """Enhancement in voxels of about 1.5 mm, smoothed and averaged over both phases to quieten the noise."""

    factors: tuple[int, ...]
    pre: np.ndarray
    post1: np.ndarray
    amount: np.ndarray
    least: float
    enhancing: np.ndarray

    @classmethod
    def of(cls, phases: Phases, least: float) -> "Enhancement":
        factors = block_factors(phases.pre.shape, phases.geometry, _WORKING_MM)
        sigma = _SMOOTHING_MM / np.multiply(phases.geometry.spacing_mm or 1, factors)
        pre, post1, post2 = (block_mean(volume, factors) for volume in phases.volumes)
        amount = ndimage.gaussian_filter((post1 + post2) / 2 - pre, sigma, truncate=2)
        return cls(factors, pre, post1, amount, least, (amount > least) & (amount > pre * (LEAST_ENHANCEMENT / 100)))


def find_regions(
    phases: Phases, rise: Enhancement, searched: np.ndarray, air_level: float, most: int
) -> list[EnhancingRegion]:
    """Up to `most` regions that lie mainly in `searched`, strongest first.

    Strength is the mean rise squared times the cube root of the volume, so that a small, bright lesion outranks a wide,
    faint patch of normal parenchyma.
    """
    factors, amount = rise.factors, rise.amount
    spacing = np.multiply(phases.geometry.spacing_mm or 1, factors)
    allowed = searched[tuple(slice(f // 2, n * f, f) for f, n in zip(factors, amount.shape, strict=True))]
    found = []
    for box, piece in _thick_pieces(rise.enhancing, spacing, (0, 0, 0)):
        if allowed[box][piece].mean() < 0.5:
            continue
        level = max(rise.least, _SHARE_OF_PEAK * float(np.quantile(amount[box][piece], 0.99)))
        for core_box, core in _thick_pieces(piece & (amount[box] >= level), spacing, [part.start for part in box]):
            if _is_moved_skin(core_box, core, rise.pre, rise.post1, air_level):
                continue
            strength = float(amount[core_box][core].mean()) ** 2 * float(core.sum() * spacing.prod()) ** (1 / 3)
            found.append((EnhancingRegion(core_box, core, strength), level))
    found.sort(key=lambda pair: -pair[0].strength)
    regions: list[EnhancingRegion] = []
    taken = np.zeros(phases.pre.shape, bool)
    for core_region, level in found[:most]:
        region = _on_full_grid(core_region, level, factors, phases, taken)
        if region.inside.sum() * np.prod(phases.geometry.spacing_mm or 1) >= 1000 * _SMALLEST_ML:
            taken[region.box] |= region.inside
            regions.append(region)
    return regions


def _is_moved_skin(box: Box, inside: np.ndarray, pre: np.ndarray, post: np.ndarray, air_level: float) -> bool:
    """Whether the piece lies by air, and is no brighter than tissue within a few millimetres was before contrast."""
    wider = widened(box, [_NEARBY] * 3, pre.shape)
    inner = tuple(
        slice(part.start - outer.start, part.stop - outer.start) for part, outer in zip(box, wider, strict=True)
    )
    darkest, brightest = (
        np.median(extreme(pre[wider], 2 * _NEARBY + 1)[inner][inside])
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    return bool(darkest < 1.5 * air_level and np.median(post[box][inside]) < 1.1 * brightest)


def _thick_pieces(mask: np.ndarray, spacing: np.ndarray, corner: Sequence[int]) -> list[tuple[Box, np.ndarray]]:
    """The connected parts of `mask` once what is thin has been opened away, with boxes counted from `corner`."""
    size = np.clip(np.rint(_THINNEST_MM / spacing), 1, mask.shape).astype(int)
    labels, _ = ndimage.label(_opened(mask, size))
    return [
        (tuple(slice(s.start + c, s.stop + c) for s, c in zip(box, corner, strict=True)), labels[box] == label)
        for label, box in enumerate(ndimage.find_objects(labels), 1)
    ]


def _opened(mask: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Opening by a box, as shifted views: many times faster than the general filter."""
    for axis, length in enumerate(size):
        for _ in range(length - 1):
            mask = np.moveaxis(mask, axis, 0)
            mask = np.moveaxis(mask[1:] & mask[:-1], 0, axis)
    for axis, length in enumerate(size):
        for _ in range(length - 1):
            mask = np.moveaxis(np.pad(mask, [(1, 1) if other == axis else (0, 0) for other in range(3)]), axis, 0)
            mask = np.moveaxis(mask[1:] | mask[:-1], 0, axis)
    return mask


def _on_full_grid(
    core: EnhancingRegion, level: float, factors: tuple[int, ...], phases: Phases, taken: np.ndarray
) -> EnhancingRegion:
    """Give back the edge that the opening took, at the exam's own resolution."""
    margins = [(min(2, part.start), 2) for part in core.box]
    box = tuple(
        slice((part.start - before) * factor, min((part.stop + after) * factor, length))
        for part, (before, after), factor, length in zip(core.box, margins, factors, phases.pre.shape, strict=True)
    )
    pre, post1, post2 = (volume[box] for volume in phases.volumes)
    padded = np.pad(core.inside, margins)
    seed, near = (
        enlarged(mask, factors, pre.shape) for mask in (padded, ndimage.binary_dilation(padded, iterations=2))
    )
    sigma = _SMOOTHING_MM / 2 / np.array(phases.geometry.spacing_mm)
    rise = ndimage.gaussian_filter((post1 + post2) / 2 - pre, sigma)
    inside = near & (rise >= level) & ~taken[box]
    return EnhancingRegion(box, ndimage.binary_propagation(seed & inside, mask=inside), core.strength)


def measure_region(region: EnhancingRegion, phases: Phases, rank: int, side: str, in_breast: int) -> RegionMeasurements:
    pre, post1, post2 = (volume[region.box][region.inside].astype(float) for volume in phases.volumes)
    voxel_ml = float(np.prod(phases.geometry.spacing_mm or 1)) / 1000
    curve = [np.asarray(values.mean()) for values in (pre, post1, post2)]
    percents = [float(100 * (value / curve[0] - 1)) if curve[0] > 0 else None for value in curve[1:]]
    classes = kinetic_class(post1, post2)[100 * post1 >= (100 + LEAST_ENHANCEMENT) * pre]
    shares = np.bincount(classes, minlength=4)[1:] / max(len(classes), 1)
    centre = point_mm(region.centre, phases.geometry)
    surface = np.argwhere(region.inside & ~ndimage.binary_erosion(region.inside))
    return RegionMeasurements(
        rank=rank,
        side=side,
        rank_in_breast=in_breast,
        volume_ml=len(pre) * voxel_ml,
        ftv_ml=int(np.sum((100 * post1 >= (100 + FTV_ENHANCEMENT) * pre) & (post2 > pre))) * voxel_ml,
        longest_diameter_mm=diameter(surface @ steps_mm(phases.geometry)),
        enhancement_post1_percent=percents[0],
        enhancement_post2_percent=percents[1],
        signal_enhancement_ratio=float(enhancement_ratio(*curve)),
        curve=KINETICS[int(kinetic_class(curve[1], curve[2])) - 1],
        **{f"centre_{axis}_mm": float(value) for axis, value in zip("lps", centre, strict=True)},
        **{f"signal_{role}": float(value) for role, value in zip(("pre", "post1", "post2"), curve, strict=True)},
        **{f"{name}_share": float(share) for name, share in zip(KINETICS, shares, strict=True)},
    )
