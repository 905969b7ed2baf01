"""A view without its camera's faults. The network, the outlines and the features all take their pixels from here."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.core.flags import Flag
from bsgi.core.image import View
from bsgi.features.uptake.faulty_lines import repair_rows
from bsgi.features.uptake.faulty_modules import repair_modules
from bsgi.features.uptake.faulty_pixels import repair_pixels
from bsgi.features.uptake.grid import PixelGrid, quantile
from bsgi.features.uptake.levels import noise_gain

COARSEST_MM = 4.0  # in larger pixels than a breast camera has, true uptake can be one pixel sharp
_SMALLEST_FIELD = 5  # with fewer pixels a side, the zeros round them are not padding
_FILLING_MM = (4.0, 12.0, 40.0)


@dataclass(frozen=True, eq=False)
class RepairedHead:
    counts: np.ndarray
    gain: float  # a pixel's variance over its value
    hot: np.ndarray  # the pixels that were lowered
    dead: np.ndarray  # the pixels that were raised
    blind: np.ndarray  # those of dead modules, where this head saw nothing


def repair(view: View) -> list[RepairedHead]:
    """Each head. A dead module shows what the other head saw there, if it did, and else its own surroundings."""
    grid = PixelGrid.of(view.heads[0].shape, view.geometry.spacing_mm)
    heads = [_repaired_head(head.astype(np.float32).tobytes(), grid, view.are_counts) for head in view.heads]
    for index, (head, other) in enumerate(zip(heads, heads[::-1], strict=True)):
        if (seen := head.blind & ~other.blind).any():
            rim = grid.grow(head.blind, 3 * max(grid.mm)) & ~head.blind
            scale = head.counts[rim].sum() / max(other.counts[rim].sum(), 1e-9)
            heads[index] = replace(head, counts=np.where(seen, other.counts * scale, head.counts))
    return heads


def repaired(view: View) -> View:
    """The view with sound pixels, and with a flag if any had to be repaired."""
    heads = repair(view)
    if not (count := sum(np.count_nonzero(head.hot | head.dead) for head in heads)):
        return view
    flag = Flag("pixels_repaired", f"faulty camera pixels repaired ({count:,})")
    return replace(view, heads=tuple(head.counts for head in heads), flags=(*view.flags, flag))


@lru_cache(maxsize=8)  # the heads of one study, which several steps ask for
def _repaired_head(values: bytes, grid: PixelGrid, are_counts: bool) -> RepairedHead:
    image = np.frombuffer(values, np.float32).reshape(grid.shape).clip(min=0)
    gain = 1.0 if are_counts else noise_gain(image, grid)
    field = bounds(image > 0)
    if min(image[field].shape) < _SMALLEST_FIELD:
        field = bounds(image >= 0)
    unit = np.float32(gain * _dispersion(image[field]) if are_counts else gain)
    before = image / unit
    after, blind = before.copy(), np.zeros(grid.shape, bool)
    pixels = after[field]
    if min(image.shape) >= _SMALLEST_FIELD:
        repair_pixels(pixels)
    if min(image.shape) >= _SMALLEST_FIELD and max(grid.mm) <= COARSEST_MM:
        # Compressing and enlarging a picture make straight edges of their own.
        repair_rows(pixels, only_dead=not are_counts)
        repair_rows(pixels.T, only_dead=not are_counts)
        if are_counts and (dead := repair_modules(pixels)).any():
            blind[field], pixels[:] = dead, _filled(pixels, dead, grid)
    counts = np.where(after == before, image, after * unit)
    counts.flags.writeable = False
    return RepairedHead(counts, gain, after < before, after > before, blind)


def _dispersion(counts: np.ndarray) -> float:
    """1, or by how much the variance exceeds that of counting, as after a vendor's corrections."""
    roots = np.sqrt(counts[: len(counts) // 2 * 2, : counts.shape[1] // 2 * 2])
    corners = roots[::2, ::2], roots[1::2, 1::2], roots[::2, 1::2], roots[1::2, ::2]
    twists = np.abs(corners[0] + corners[1] - corners[2] - corners[3])[sum(corners) > 10]  # blind to rows and slopes
    return max((1.4826 * quantile(twists, 0.5)) ** 2 / 1.3, 1) if twists.size > 50 else 1.0


def _filled(pixels: np.ndarray, blind: np.ndarray, grid: PixelGrid) -> np.ndarray:
    """From the nearest pixels that reach each place."""
    weight = (~blind).astype(float)
    total, reach = np.sum([grid.blur(np.array([pixels * weight, weight]), mm) / mm**4 for mm in _FILLING_MM], axis=0)
    return np.where(blind, total / (reach + 1e-30), pixels)
