"""A mass and its surroundings at a standard size, so that zoom and resolution drop out of every descriptor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds, widened

RADIUS = 24  # pixels of the patch in the radius of a disc with the mass's area
_MARGINS = ((1.4, 2.0), (1.6, 1.6))  # radii above and below, and to each side
_OUTLINE_SMOOTHING = 0.08  # radii; finer detail tells more about who drew the outline than about the mass
_FEWEST_PIXELS = 8
_BLUR_REACH = 3  # sigmas


@dataclass(frozen=True, eq=False)
class PatchOutline:
    """Rows run from the skin downwards. Lengths are in radii."""

    drawn: np.ndarray  # the share of each pixel that the outline covers
    seen: np.ndarray  # False outside the image and under Doppler

    def redrawn(self, mask: np.ndarray) -> "PatchOutline":
        return PatchOutline(mask.astype(np.float32), self.seen)

    @cached_property
    def mass(self) -> np.ndarray:
        return self.smoothed(_OUTLINE_SMOOTHING)

    def smoothed(self, radii: float) -> np.ndarray:
        """The outline without detail finer than `radii`, and with the same area."""
        box = widened(bounds(self.drawn > 0), [math.ceil(_BLUR_REACH * radii * RADIUS)] * 2, self.drawn.shape)
        soft, area = blur(self.drawn[box], radii * RADIUS), round(float(self.drawn.sum()))
        mask = np.zeros(self.drawn.shape, bool)
        mask[box] = soft >= np.partition(soft.ravel(), -area)[-area]
        return mask

    @cached_property
    def distance(self) -> np.ndarray:
        """From the outline: negative inside."""
        box = widened(bounds(self.mass), (1, 1), self.mass.shape)
        pixels = ndimage.distance_transform_edt(~self.mass) - 0.5
        pixels[box] = np.where(self.mass[box], 0.5 - ndimage.distance_transform_edt(self.mass[box]), pixels[box])
        return (pixels / RADIUS).astype(np.float32)

    @cached_property
    def normal(self) -> tuple[np.ndarray, np.ndarray]:
        """The outward direction, as its downward and sideways parts."""
        down, across = np.gradient(blur(self.distance, 2))
        length = np.hypot(down, across) + 1e-9
        return down / length, across / length

    @cached_property
    def sectors(self) -> dict[str, np.ndarray]:
        down = self.normal[0]
        return {"front": down < -0.6, "sides": np.abs(down) <= 0.6, "back": down > 0.6}

    @cached_property
    def offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's place below and beside the mass's centre."""
        rows, columns = (places.astype(np.float32) for places in np.nonzero(self.mass))
        down, across = np.indices(self.mass.shape, np.float32)
        return (down - rows.mean()) / RADIUS, (across - columns.mean()) / RADIUS

    def band(self, near: float, far: float) -> np.ndarray:
        return (self.distance > near) & (self.distance <= far) & self.seen


class Patch(NamedTuple):
    grey: np.ndarray
    outline: PatchOutline


def mean_in(values: np.ndarray, region: np.ndarray) -> float:
    """NaN where too little of the region is seen."""
    inside = values[region]
    return float(inside.sum()) / inside.size if inside.size > _FEWEST_PIXELS else math.nan


def averager(regions: Sequence[np.ndarray]) -> np.ndarray:
    """A matrix whose product with flattened values is `mean_in` for each of `regions`."""
    sizes = np.array([np.count_nonzero(region) for region in regions], np.float32)
    return np.reshape(regions, (len(regions), -1)) / np.where(sizes > _FEWEST_PIXELS, sizes, np.nan)[:, None]


def cut_patch(grey: np.ndarray, mask: np.ndarray, aspect: float = 1.0, hidden: np.ndarray | None = None) -> Patch:
    """`aspect` is a pixel's height over its width, and `hidden` marks pixels whose grey value was painted over."""
    sides = (math.sqrt(aspect), 1 / math.sqrt(aspect))
    radius = math.sqrt(np.count_nonzero(mask) / math.pi)
    samplers, windows, inside = [], [], []
    for axis, (before, after) in enumerate(_MARGINS):
        marked, reach = np.flatnonzero(mask.any(axis=1 - axis)), radius / sides[axis]
        places = np.arange(marked[0] - 0.5 - before * reach, marked[-1] + 0.5 + after * reach, reach / RADIUS)
        sampler, window = resampler(places, mask.shape[axis])
        samplers.append(sampler)
        windows.append(window)
        inside.append((places >= -0.5) & (places <= mask.shape[axis] - 0.5))
    seen, box = np.outer(*inside), tuple(windows)
    down, across = samplers

    def sampled(image: np.ndarray) -> np.ndarray:
        return down @ image[box].astype(np.float32, copy=False) @ across.T

    outline = PatchOutline(sampled(mask) * seen, seen if hidden is None else seen & (sampled(hidden) < 0.5))
    return Patch(sampled(grey), outline)


def blur(image: np.ndarray, sigma: float | tuple[float, float]) -> np.ndarray:
    return ndimage.gaussian_filter(image, sigma, truncate=_BLUR_REACH)


def resampler(places: np.ndarray, size: int) -> tuple[np.ndarray, slice]:
    """A matrix that samples an axis at evenly spaced `places` without aliasing, and the part of the axis it reads."""
    sigma = 0.6 * max(places[1] - places[0], 1)
    centres = places.clip(0, size - 1)
    window = slice(max(int(centres[0] - 3 * sigma), 0), min(int(centres[-1] + 3 * sigma) + 1, size))
    away = ((centres[:, None] - np.arange(window.start, window.stop)) / sigma).astype(np.float32)
    weights = np.exp(-0.5 * np.minimum(away * away, 16)) * (np.abs(away) < 4)
    return weights / weights.sum(axis=1, keepdims=True), window
