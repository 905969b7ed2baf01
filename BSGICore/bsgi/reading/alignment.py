"""Decide whether the second head was stored as a mirror image of the first.

Two ways of flipping head 2 differ only in the part of the image that one mirror reverses. If the heads agree, that
antisymmetric part is the same in both; if one is mirrored, it is opposite. Its correlation, in units of the noise,
weighs outline, tissue and lesions together, and is near zero exactly when the pixels cannot tell.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from bsgi.core.flags import Flag

Flip = tuple[int, ...]  # the image axes to reverse

FLIP_NAMES: dict[Flip, str] = {
    (): "not mirrored",
    (1,): "mirrored left-right",
    (0,): "mirrored up-down",
    (0, 1): "rotated",
}
_DECISIVE = 3.0  # on symmetric phantoms the margin has a standard deviation of 0.7
_LEANING = 1.5
_OBVIOUS = 0.2  # a gap in correlation that needs no test
_SMOOTHING_MM = 4.0
_USUAL_PIXEL_MM = 2.5
_MOST_CELLS = 128
_SAME_POSITION_PX = 1.5
_LEAST_AGREEMENT = 0.5


@dataclass(frozen=True)
class Alignment:
    flip: Flip
    basis: str  # pixels, header, other views or undecided
    flags: tuple[Flag, ...] = ()

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Flip an array that ends in rows and columns."""
        return np.ascontiguousarray(np.flip(pixels, tuple(axis - 2 for axis in self.flip)))


def header_flip(orientations: Sequence[Sequence[float]]) -> Flip | None:
    """The flip that two Image Orientation values imply. Equal ones imply nothing: some cameras always write those."""
    if [len(orientation) for orientation in orientations] != [6, 6]:
        return None
    first, second = np.reshape(orientations, (2, 2, 3))
    along_rows, along_columns = (first * second).sum(axis=1)
    return tuple(axis for axis, cosine in enumerate((along_columns, along_rows)) if cosine < -0.9) or None


def align(
    first: np.ndarray,
    second: np.ndarray,
    spacing_mm: Sequence[float] | None = None,
    stated: Flip | None = None,
    from_other_views: Callable[[], Flip | None] = lambda: None,
) -> Alignment:
    """How to flip `second` onto `first`: by the pixels if they tell, else by the study's other views or the header."""
    heads = _Heads(first, second, spacing_mm)
    # A camera mirrors about one axis; a half turn is considered only where the header states it.
    flips = [flip for flip in FLIP_NAMES if len(flip) < 2 or flip == stated]
    agreement = {flip: heads.agreement(flip) for flip in flips}
    best = max(flips, key=agreement.__getitem__)
    alike = agreement[best] >= _LEAST_AGREEMENT
    rivals = [flip for flip in flips if flip != best and not (alike and agreement[best] - agreement[flip] > _OBVIOUS)]
    margins = {flip: heads.margin(best, flip) for flip in rivals}
    possible = [best, *(flip for flip, margin in margins.items() if margin < _DECISIVE)]
    flags: tuple[Flag, ...] = () if alike else (Flag("heads_differ", "the two heads do not show the same outline"),)
    if len(possible) == 1:
        if stated is not None and stated != best:
            conflict = f"the header says that head 2 is {FLIP_NAMES[stated]}, but its pixels are {FLIP_NAMES[best]}"
            flags += (Flag("mirroring_contradicts_header", conflict),)
        return Alignment(best, "pixels", flags)
    if (other := from_other_views()) is not None and other in possible:
        return Alignment(other, "other views", flags)
    if stated is not None and stated in possible:
        return Alignment(stated, "header", flags)
    chosen = () if margins.get((), _LEANING) < _LEANING else best
    doubt = f"the image is too symmetric to tell whether head 2 is mirrored: it is taken as {FLIP_NAMES[chosen]}"
    return Alignment(chosen, "undecided", flags or (Flag("mirroring_in_doubt", doubt),))


class _Heads:
    """Both heads smoothed, on a scale where the noise is alike everywhere."""

    def __init__(self, first: np.ndarray, second: np.ndarray, spacing_mm: Sequence[float] | None) -> None:
        counts = np.stack([first, second]).clip(min=0)
        counts /= counts.mean(axis=(1, 2), keepdims=True) + 1e-20
        sigmas = [min(max(_SMOOTHING_MM / mm, 0.7), 8.0) for mm in spacing_mm or (_USUAL_PIXEL_MM,) * 2]
        down, across = map(_smoother, first.shape, sigmas)
        self.first, self.second = np.sqrt(down @ counts @ across.T)
        self._counts, self._centred = counts, [head - head.mean() for head in (self.first, self.second)]
        self._lengths = math.prod(map(np.linalg.norm, self._centred)) + 1e-20
        self.cell = max(4 * np.pi * sigmas[0] * sigmas[1] * self.first.size / first.size, 1.0)

    @cached_property
    def noise(self) -> float:
        """With smoothing that keeps the sum, a sum over many pixels has the variance of unsmoothed noise."""
        return max(_noise(np.sqrt(self._counts)), 1e-3) * math.sqrt(self.first.size / self._counts[0].size)

    def agreement(self, flip: Flip) -> float:
        first, second = self._centred
        return float(np.vdot(first, np.flip(second, flip)) / self._lengths)

    def margin(self, best: Flip, other: Flip) -> float:
        """How much better `best` fits than `other`, in units of the noise."""
        axes = tuple(set(best) ^ set(other))
        pair = np.stack([self.first, np.flip(self.second, best)])
        odd = (pair - np.flip(pair, tuple(axis + 1 for axis in axes))) / (math.sqrt(2) * self.noise)
        if len(axes) == 1:
            odd = _without_small_shift(odd, (pair - odd * self.noise / math.sqrt(2)).mean(axis=0) / self.noise, axes[0])
        # Where neither head stands out from the noise there is no evidence, only more noise.
        energy = (odd**2).sum(axis=0) * self.cell
        weight = energy / (energy + 8)
        spread = np.sqrt(((weight * odd) ** 2).sum(axis=(1, 2)).max() * 2)
        return float((weight * odd[0] * odd[1]).sum() / (spread + 1e-20))


def _without_small_shift(odd: np.ndarray, even: np.ndarray, axis: int) -> np.ndarray:
    """Heads can be a pixel out of register, so a breast that is nearly centred says nothing by where it lies."""
    if even.shape[axis] < 2:
        return odd
    shift = np.gradient(even, axis=axis) * math.sqrt(2)
    offsets = np.tensordot(odd, shift) / (np.vdot(shift, shift) + 1e-20)
    return odd - offsets[:, None, None] * shift if np.abs(offsets).min() < _SAME_POSITION_PX else odd


def _noise(roots: np.ndarray) -> float:
    """The standard deviation of one pixel inside the breast, from the checkerboard part of each 2 x 2 block."""
    rows, columns = (size // 2 * 2 for size in roots.shape[1:])
    a, b, c, d = (roots[:, row:rows:2, column:columns:2] for row in (0, 1) for column in (0, 1))
    inside = a + b + c + d > 2
    return float(np.abs(a - b - c + d)[inside].mean() * np.sqrt(np.pi / 8)) if inside.any() else 1.0


@lru_cache(maxsize=16)
def _smoother(size: int, sigma: float) -> np.ndarray:
    """A Gaussian filter as a matrix, symmetric about the image's centre, which also shrinks a large image."""
    cells = min(size, _MOST_CELLS)
    centres = (np.arange(cells) + 0.5) * size / cells - 0.5
    weights = np.exp(-0.5 * np.minimum((centres[:, None] - np.arange(size)) / max(sigma, size / cells / 2), 8) ** 2)
    weights[weights < 1e-4] = 0
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
