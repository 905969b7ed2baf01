"""A first contour to correct, from a click inside a mass or a box around it.

Rays are cast from the centre of a guessed ellipse, and dynamic programming finds the closed curve across them that
best has dark tissue inside and a rise in brightness along it. Points are (row, column).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.core.image import Image
from bsgi.errors import InputError
from bsgi.reading.overlays import clean
from bsgi.ultrasound.patch import blur, resampler

_RAYS = 64
_RADII = np.linspace(0.35, 1.55, 31)  # of the guessed ellipse
_HALF = 24  # pixels in that ellipse's radius, once it is resampled to a circle
_ANGLES = np.arange(_RAYS) * 2 * math.pi / _RAYS
_DIRECTIONS = np.array([np.sin(_ANGLES), np.cos(_ANGLES)])
_SMALLEST_BOX = 6
_GUESSED_RADII = (0.035, 0.06, 0.1, 0.17)  # of the image's width
_GUESSED_SHAPE = np.array([0.8, 1.25])
# Weights beside that of the edge, which is at most 1 a ray. They were chosen on half of BrEaST.
_BEND, _REGION, _BOX_PULL, _CLICK_PULL = 0.12, 0.2, 16.0, 2.0
_SIZE_POWER = 0.12  # of the area: a dark speck in a mass has a sharp edge too


@dataclass(frozen=True, eq=False)
class _Curve:
    centre: np.ndarray
    semi_axes: np.ndarray
    radii: np.ndarray  # along each ray, as a share of the ellipse
    evidence: float

    @property
    def points(self) -> np.ndarray:
        return self.centre + (self.radii * _DIRECTIONS).T * self.semi_axes


def outline_in_box(image: Image, corner: Sequence[float], opposite: Sequence[float]) -> np.ndarray:
    """The mask of the mass that fills the box with these corners."""
    last = _last_pixel(image)
    low, high = (pick(corner, opposite).clip(0, last) for pick in (np.minimum, np.maximum))
    if (high - low).min() < _SMALLEST_BOX:
        raise InputError(f"The box must cover at least {_SMALLEST_BOX} pixels of the image each way.")
    centre, semi_axes = (low + high) / 2, (high - low + 1) / 2
    curve = _trace(_without_overlays(image, centre, semi_axes), centre, semi_axes, _BOX_PULL, boxed=True)
    return _filled(curve, image.pixels.shape)


def outline_at_point(image: Image, point: Sequence[float]) -> np.ndarray:
    """The mask of the dark mass around `point`, found by trying several sizes."""
    click, width = np.asarray(point, float), image.pixels.shape[1]
    if (click < 0).any() or (click > _last_pixel(image)).any():
        raise InputError("The point is outside the image. Click inside the mass.")
    grey = _without_overlays(image, click, _GUESSED_SHAPE * width * _GUESSED_RADII[-1])
    curves = []
    for share in _GUESSED_RADII:
        curve = _trace(grey, click, _GUESSED_SHAPE * max(width * share, _SMALLEST_BOX), _CLICK_PULL)
        for _ in range(2):
            low, high = curve.points.min(axis=0), curve.points.max(axis=0)
            semi_axes = np.maximum(high - low, _SMALLEST_BOX) / 2
            # The click stays well inside, so that the curve cannot wander to another mass.
            centre = click + ((low + high) / 2 - click).clip(-0.5 * semi_axes, 0.5 * semi_axes)
            curve = _trace(grey, centre, semi_axes, _CLICK_PULL)
        curves.append(curve)
    return _filled(
        max(curves, key=lambda curve: curve.evidence * curve.semi_axes.prod() ** _SIZE_POWER), image.pixels.shape
    )


def _last_pixel(image: Image) -> np.ndarray:
    if image.pixels.ndim != 2:
        raise InputError("Outlining needs one frame, and this image has several.")
    if np.ptp(image.pixels) == 0:
        raise InputError("The image is blank, so there is nothing to outline.")
    return np.subtract(image.pixels.shape, 1)


def _without_overlays(image: Image, centre: np.ndarray, semi_axes: np.ndarray) -> np.ndarray:
    return clean(image, _filled(_Curve(centre, semi_axes, np.ones(_RAYS), 0), image.pixels.shape)).grey


def _trace(grey: np.ndarray, centre: np.ndarray, semi_axes: np.ndarray, pull: float, boxed: bool = False) -> _Curve:
    """`pull` is how strongly the curve is drawn to the ellipse."""
    rays = _rays(grey, centre, semi_axes)
    inside, outside = rays[:, _RADII < 0.75].mean(), rays[:, _RADII > 1.15].mean()
    rise = np.gradient(blur(rays, (0, 1)), axis=1)
    edges = np.tanh(rise / (2 * np.abs(rise).mean() + 1e-9))
    darkness = np.tanh(((inside + outside) / 2 - rays) * (outside - inside) / (rays.var() + 1e-9))
    gain = edges + _REGION * darkness.cumsum(axis=1) - pull * (_RADII - 0.98) ** 2
    if boxed:
        gain -= 10 * (_RADII * np.abs(_DIRECTIONS).max(axis=0)[:, None] > 1.03)
    path = _best_closed_path(gain)
    beyond = np.arange(len(_RADII)) - path[:, None]
    outer, inner = (np.average(rays, axis=1, weights=np.abs(beyond - middle) <= 3) for middle in (3, -3))
    steps = outer - inner
    radii = ndimage.gaussian_filter1d(_RADII[path], 1, mode="wrap")
    return _Curve(centre, semi_axes, radii, float(steps.mean() - 0.5 * steps.std()))


def _rays(grey: np.ndarray, centre: np.ndarray, semi_axes: np.ndarray) -> np.ndarray:
    """Log brightness as (rays, radii)."""
    reach = math.ceil(_RADII[-1] * _HALF) + 2
    steps = np.arange(-reach, reach + 1) / _HALF
    (down, rows), (across, columns) = (
        resampler(centre[axis] + steps * semi_axes[axis], grey.shape[axis]) for axis in (0, 1)
    )
    patch = (down @ grey[rows, columns].astype(np.float32, copy=False) @ across.T).clip(0)
    level = np.log(blur(patch, 0.8) + 0.5 * patch.mean() + 1e-6)
    return ndimage.map_coordinates(level, reach + _HALF * _DIRECTIONS[..., None] * _RADII, order=1)


def _best_closed_path(gain: np.ndarray) -> np.ndarray:
    """A radius for each ray. The path goes round twice and the middle lap is kept, whose ends then meet."""
    rays, radii = gain.shape
    jumps = np.abs(np.subtract.outer(np.arange(radii), np.arange(radii)))
    bends, total, came_from = _BEND * jumps**1.5, np.zeros(radii), []
    for ray in range(2 * rays):
        options = total - bends
        came_from.append(options.argmax(axis=1))
        total = options.max(axis=1) + gain[ray % rays]
    path = [int(total.argmax())]
    for choices in came_from[:0:-1]:
        path.append(int(choices[path[-1]]))
    return np.roll(path[::-1][rays // 2 : rays // 2 + rays], rays // 2)


def _filled(curve: _Curve, shape: tuple[int, ...]) -> np.ndarray:
    low = np.floor(curve.points.min(axis=0)).clip(0, shape).astype(int)
    high = (np.ceil(curve.points.max(axis=0)) + 1).clip(0, shape).astype(int)
    box = tuple(map(slice, low, high))
    down, across = ((np.arange(low[axis], high[axis]) - curve.centre[axis]) / curve.semi_axes[axis] for axis in (0, 1))
    limits = np.interp(np.arctan2(down[:, None], across), _ANGLES, curve.radii, period=2 * math.pi)
    mask = np.zeros(shape, bool)
    mask[box] = np.hypot(down[:, None], across) <= limits
    return mask
