"""Enhancing regions, and how one is outlined: by the search, in the user's box, or round the user's click."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, bounds, widened
from bsgi.mri.anatomy.fields import grown, opened, voxels_in
from bsgi.mri.enhancement import SMOOTHING_MM, Enhancement
from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import enlarged

_THINNEST_MM = 4.0  # vessels, and the rim that movement leaves along the skin, are thinner
_SHARE_OF_PEAK = 0.4
_SHARE_ABOVE_BACKGROUND = 0.3
_FAINTEST_GIVEN = 0.2  # as a share of the signal before; the user's lesion may have all but gone
_SMALLEST_SATELLITE = 0.1  # of the largest piece in a box
_CLICK_MM = 4
_REACH_OF_A_CLICK_MM = 80


@dataclass(frozen=True, eq=False)
class EnhancingRegion:
    """`inside` marks the region's voxels within `box` of the exam's grid."""

    box: Box
    inside: np.ndarray
    given_box: Box | None = None  # the user's, in which the functional tumour volume is counted

    @classmethod
    def of_mask(cls, mask: np.ndarray) -> "EnhancingRegion":
        box = bounds(mask)
        return cls(box, mask[box].astype(bool))

    @property
    def corner(self) -> list[int]:
        return [part.start for part in self.box]

    @property
    def voxels(self) -> np.ndarray:
        """Their indices, one a row."""
        return np.argwhere(self.inside) + self.corner

    @property
    def centre(self) -> np.ndarray:
        return self.voxels.mean(axis=0)

    def volume_ml(self, phases: Phases) -> float:
        return int(np.count_nonzero(self.inside)) * float(phases.spacing.prod()) / 1000

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.within(tuple(slice(0, length) for length in shape))

    def within(self, window: Box) -> np.ndarray:
        """The region's mask in a `window` that holds its box."""
        mask = np.zeros([part.stop - part.start for part in window], bool)
        mask[shifted(self.box, [-part.start for part in window])] = self.inside
        return mask

    def moved(self, offsets: Sequence[int]) -> "EnhancingRegion":
        return replace(self, box=shifted(self.box, offsets))

    def overlap(self, other: "EnhancingRegion") -> float:
        """The share of the smaller of the two that lies in both."""
        own, others = self.inside.sum(), other.inside.sum()
        return float((own + others - self.joined(other).inside.sum()) / min(own, others))

    def joined(self, other: "EnhancingRegion") -> "EnhancingRegion":
        both = tuple(
            slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(self.box, other.box, strict=True)
        )
        return EnhancingRegion(both, self.within(both) | other.within(both))

    def meets(self, other: "EnhancingRegion") -> bool:
        """Whether they share a voxel."""
        is_near = all(a.start < b.stop and b.start < a.stop for a, b in zip(self.box, other.box, strict=True))
        return is_near and self.overlap(other) > 0

    @property
    def checksum(self) -> int:
        """Of its voxels, whatever its box."""
        return zlib.crc32(self.voxels.astype("<i4").tobytes())

    def values(self, volume: np.ndarray) -> np.ndarray:
        return volume[self.box][self.inside]


def shifted(box: Box, offsets: Sequence[int]) -> Box:
    return tuple(slice(part.start + offset, part.stop + offset) for part, offset in zip(box, offsets, strict=True))


def thick_pieces(mask: np.ndarray, spacing: np.ndarray, thinnest_mm: float = _THINNEST_MM) -> list[EnhancingRegion]:
    """The connected parts of `mask` once what is thin has been opened away."""
    return _pieces(opened(mask, voxels_in(thinnest_mm, spacing, mask.shape)))


def _pieces(mask: np.ndarray) -> list[EnhancingRegion]:
    labels, _ = ndimage.label(mask)
    return [EnhancingRegion(box, labels[box] == label) for label, box in enumerate(ndimage.find_objects(labels), 1)]


def cores(piece: EnhancingRegion, rise: Enhancement, background: float) -> tuple[list[EnhancingRegion], float]:
    """The parts of a piece that stand out from the `background` rise, and the level of their edge."""
    level = _edge_level(float(np.quantile(piece.values(rise.amount), 0.99)), background)
    parts = thick_pieces(piece.inside & (rise.amount[piece.box] >= level), rise.spacing)
    return [part.moved(piece.corner) for part in parts] or [piece], level


def _edge_level(peak: float, background: float = 0) -> float:
    return max(_SHARE_OF_PEAK * peak, background + _SHARE_ABOVE_BACKGROUND * (peak - background))


def on_full_grid(core: EnhancingRegion, level: float, factors: Sequence[int], phases: Phases) -> EnhancingRegion:
    """Give back the edge that the opening took, at the exam's own resolution."""
    margins = [(min(2, part.start), 2) for part in core.box]
    box = tuple(
        slice((part.start - before) * factor, min((part.stop + after) * factor, length))
        for part, (before, after), factor, length in zip(core.box, margins, factors, phases.pre.shape, strict=True)
    )
    pre, post1, post2 = (volume[box].astype(np.float32, copy=False) for volume in phases.volumes)
    padded = np.pad(core.inside, margins)
    seed, near = (
        enlarged(mask, factors, pre.shape) for mask in (padded, ndimage.binary_dilation(padded, iterations=2))
    )
    rise = ndimage.gaussian_filter((post1 + post2) / 2 - pre, SMOOTHING_MM / 2 / phases.spacing)
    labels, count = ndimage.label(near & (rise >= level))
    is_seeded = np.bincount(labels[seed], minlength=count + 1) > 0
    is_seeded[0] = False
    return EnhancingRegion(box, is_seeded[labels])


def outline_in_box(phases: Phases, box: Box) -> EnhancingRegion | None:
    """The lesion in a box, with its larger satellites; None if nothing enhances there.

    Args:
        phases: The exam.
        box: A slice of the array for each axis: slices, rows and columns.

    Example:
        >>> outline_in_box(phases, np.s_[60:78, 23:41, 45:62]).mask(phases.pre.shape)
    """
    inside = phases.cropped(box)
    rise = Enhancement.of(inside)
    enhancing = rise.amount > _FAINTEST_GIVEN * np.maximum(rise.pre, np.median(rise.pre))
    if not (
        pieces := thick_pieces(enhancing, rise.spacing) or _pieces(opened(enhancing, np.minimum(2, enhancing.shape)))
    ):
        return None
    strongest = max(pieces, key=lambda piece: np.square(piece.values(rise.amount)).sum())
    level = _edge_level(_peak(strongest, rise), max(float(np.quantile(rise.amount, 0.25)), 0) / 2)
    above = enhancing & (rise.amount >= level)
    pieces = thick_pieces(above, rise.spacing) or _pieces(above)
    least = _SMALLEST_SATELLITE * max(piece.inside.sum() for piece in pieces)
    core = np.any([piece.mask(above.shape) for piece in pieces if piece.inside.sum() >= least], axis=0)
    found = on_full_grid(EnhancingRegion.of_mask(core), level, rise.factors, inside)
    return replace(found.moved([part.start for part in box]), given_box=box) if found.inside.any() else None


def _peak(piece: EnhancingRegion, rise: Enhancement) -> float:
    """Of the piece's brighter part, so that faint tissue round a small lesion does not lower it."""
    values = piece.values(rise.amount)
    return float(np.quantile(values[values >= _SHARE_OF_PEAK * values.max()], 0.99))


def outline_at(phases: Phases, index: Sequence[int]) -> EnhancingRegion | None:
    """The lesion at a click on the voxel (slice, row, column); None if nothing enhances there."""
    voxel = tuple(slice(place, place + 1) for place in index)
    window = widened(
        voxel, voxels_in(_REACH_OF_A_CLICK_MM, phases.spacing, phases.pre.shape).tolist(), phases.pre.shape
    )
    inside = phases.cropped(window)
    rise = Enhancement.of(inside)
    clicked = np.zeros(rise.amount.shape, bool)
    place = np.subtract(index, [part.start for part in window]) // rise.factors
    clicked[tuple(np.minimum(place, np.subtract(clicked.shape, 1)))] = True
    near = grown(clicked, voxels_in(_CLICK_MM / 2, rise.spacing, clicked.shape))
    peak, core = float(rise.amount[near].max()), None
    if peak <= _FAINTEST_GIVEN * float(np.median(rise.pre[near])):
        return None
    for _ in range(2):  # the click may be on a dim part, so the level is set again from what it reaches
        above = rise.amount >= (level := _edge_level(peak))
        touched = [each for each in thick_pieces(above, rise.spacing) if each.values(near).any()]
        touched = touched or (
            [] if core else [each for each in _pieces(above & grown(near, (2, 2, 2))) if each.values(near).any()]
        )
        if touched:
            core, edge = max(touched, key=lambda each: each.values(near).sum()), level
            peak = _peak(core, rise)
    assert core
    found = on_full_grid(core, edge, rise.factors, inside)
    return found.moved([part.start for part in window]) if found.inside.any() else None
