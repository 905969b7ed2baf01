"""Training samples: a window of a sonogram as another scanner might show it, with a box, a click or no prompt."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from bsgi.ultrasound.outliner.windows import SIDE, Window, prompts

_KINDS = {"search": 0.40, "no mass": 0.15, "box": 0.25, "click": 0.20}
_NARROWEST_STRIP = 0.2  # of the image's width
_AXIS = (np.arange(SIDE, dtype=np.float32) + 0.5) / SIDE


@dataclass(frozen=True, eq=False)
class Outlined:
    """A scan area on square pixels, with its masses. `suspicion` runs from 0 to 1, and is NaN if it is not known."""

    grey: np.ndarray
    mask: np.ndarray
    suspicion: float

    @cached_property
    def levels(self) -> list[Tensor]:
        """Grey values and mask, halved again and again."""
        levels = [torch.from_numpy(np.stack([self.grey / self.grey.max(), self.mask]).astype(np.float32))[None]]
        while min(levels[-1].shape[2:]) > SIDE // 2:
            levels.append(functional.avg_pool2d(levels[-1], 2, ceil_mode=True))
        return levels

    @cached_property
    def box(self) -> Window | None:
        return Window.of(self.mask) if self.mask.any() else None

    @cached_property
    def clear_columns(self) -> tuple[float, float] | None:
        """The wider strip beside the masses, if it is wide enough to stand for a sonogram without any."""
        width = self.grey.shape[1]
        if not self.box:
            return 0, width
        gap = 0.03 * width + 0.1 * self.box.width
        strips = ((0, self.box.left - gap), (self.box.left + self.box.width + gap, width))
        first, last = max(strips, key=lambda strip: strip[1] - strip[0])
        return (first, last) if last - first > _NARROWEST_STRIP * width else None


class TrainingSample(NamedTuple):
    grey: Tensor
    prompts: Tensor
    mask: Tensor
    suspicion: Tensor


def draw(source: Outlined, rng: np.random.Generator) -> TrainingSample:
    kind = rng.choice(list(_KINDS), p=list(_KINDS.values())) if source.box else "no mass"
    columns = (0.0, float(source.grey.shape[1]))
    if kind == "no mass" and source.clear_columns:
        columns, window = source.clear_columns, _wide_view(source, None, rng)
    elif source.box and (kind == "box" or rng.random() < (0.65 if kind == "click" else 0.12)):
        window = _close_view(source.box, 0.06 if kind == "box" else 0.25, 1.12 if kind == "box" else 1.45, rng)
    else:
        window = _wide_view(source, source.box, rng)
    grey, mask = _sampled(source, window, columns, rng.random() < (0.2 if kind == "box" else 0.6), rng)
    inside, box, click = mask > 0.5, None, None
    if kind == "box" and inside.any():
        loosest = rng.choice([0.05, 0.15, 0.15, 0.25])
        box = Window.of(_central_part(inside)).loosened(rng.uniform(-0.02, loosest, 4))
    if kind == "click" and inside.any():
        weights = ndimage.distance_transform_cdt(_central_part(inside)).ravel() ** 2.0
        row, column = divmod(rng.choice(weights.size, p=weights / weights.sum()), SIDE)
        click = (row + 0.5, column + 0.5)
    if box or click:
        mask = mask * ndimage.maximum_filter(_central_part(inside), 3)
    arrays = (
        _marked(_rescanned(grey, mask, rng), mask > 0.5, rng)[None],
        prompts((SIDE, SIDE), box, click),
        mask[None],
    )
    return TrainingSample(*(torch.tensor(each, dtype=torch.float32) for each in (*arrays, source.suspicion)))


def _central_part(mask: np.ndarray) -> np.ndarray:
    """The mass itself, without its mirror images."""
    labels, _ = ndimage.label(mask)
    rows, columns = np.nonzero(mask)
    nearest = np.hypot(rows - SIDE / 2, columns - SIDE / 2).argmin()
    return labels == labels[rows[nearest], columns[nearest]]


def _wide_view(source: Outlined, box: Window | None, rng: np.random.Generator) -> Window:
    """Most of the image, usually from the skin down, and with all of `box`."""
    rows, columns = source.grey.shape
    side, stretch = math.sqrt(rows * columns) * rng.uniform(0.55, 1.1), math.exp(rng.normal(0, 0.13))
    side = max(side, 1.1 * max(box[2:])) if box else side
    height, width = side * stretch, side / stretch
    top = rng.uniform(-0.03, 0.03) * height if rng.random() < 0.6 else rng.uniform(-0.1, 1) * max(rows - height, 20)
    left = rng.uniform(min(0, columns - width), max(0, columns - width)) + rng.normal(0, 0.08 * width)
    if box:
        top = min(max(top, box.top + box.height - 0.97 * height), box.top - 0.02 * height)
        left = min(max(left, box.left + 0.9 * box.width - width), box.left + 0.1 * box.width)
    return Window(top, left, height, width)


def _close_view(box: Window, spread: float, zoom: float, rng: np.random.Generator) -> Window:
    window = box.close_up()
    sides = np.multiply(window[2:], zoom * np.exp(rng.normal(0, spread) + rng.normal(0, 0.07, 2)))
    return Window.around(tuple(window.centre + rng.normal(0, 0.4 * spread, 2) * sides), *sides)


def _sampled(
    source: Outlined, window: Window, columns: tuple[float, float], mirrors: bool, rng: np.random.Generator
) -> np.ndarray:
    """Turned, sheared, bent and perhaps flipped. Beyond `columns` the tissue is mirrored, or else it is black."""
    down, across = np.meshgrid(_AXIS - 0.5, (_AXIS - 0.5) * rng.choice([-1, 1]), indexing="ij")
    knots = torch.from_numpy(rng.normal(0, rng.uniform(0, 0.025), (1, 2, 5, 5)).astype(np.float32))
    bends = functional.interpolate(knots, (SIDE, SIDE), mode="bilinear", align_corners=True)[0].numpy()
    tilt, shear = rng.normal(0, 0.1), rng.normal(0, 0.06)
    y = window.centre[0] + (down + tilt * across + bends[0]) * window.height
    x = window.centre[1] + (across + (shear - tilt / 2) * down + bends[1]) * window.width
    first, span = columns[0], columns[1] - columns[0] - 1
    if mirrors or span + 1 < source.grey.shape[1]:
        x = first + span - np.abs((x - first) % (2 * span) - span)
    step = math.sqrt(window.height * window.width) / SIDE
    level = int(np.clip(math.log2(step) + rng.uniform(0.2, 1.2), 0, len(source.levels) - 1))
    picture = source.levels[level]
    grid = np.stack([x / picture.shape[3], y / picture.shape[2]], -1) * (2 / 2**level) - 1
    return functional.grid_sample(picture, torch.from_numpy(grid.astype(np.float32))[None], align_corners=False)[
        0
    ].numpy()


def _rescanned(grey: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another gain curve, grey map, sharpness and speckle, and sometimes a darker mass or a shadow with no mass."""
    if rng.random() < 0.3:
        grey = grey * (1 - rng.uniform(-0.2, 0.6) * ndimage.uniform_filter(mask, 3))
    gains = [np.interp(_AXIS, np.linspace(0, 1, 4), rng.normal(0, spread, 4)) for spread in (0.2, 0.1)]
    grey = grey * np.exp(np.add.outer(*gains))
    if rng.random() < 0.3:  # deep tissue that returns nothing
        grey = grey * (1 - rng.uniform(0.4, 1) * _ramp(_AXIS, rng.uniform(0.5, 0.95), rng.uniform(0.1, 0.4)))[:, None]
    if rng.random() < 0.3:  # of a rib, a ligament or the nipple, or where the probe has no contact
        middle, half = rng.random(), rng.uniform(0.02, 0.15)
        beside = 1 - _ramp(np.abs(_AXIS - middle), half, rng.uniform(0.03, 0.15))
        if (mask.max(axis=0) * beside).max() < 0.3:
            grey = grey * (1 - rng.uniform(0.4, 0.9) * np.outer(_ramp(_AXIS, rng.uniform(-0.2, 0.7), 0.15), beside))
    grey = grey + rng.uniform(-1, 0.8) * (grey - ndimage.gaussian_filter(grey, rng.uniform(0.5, 1.5), truncate=2))
    grey = grey * (1 + rng.uniform(0, 0.08) * rng.standard_normal(grey.shape, np.float32))
    black, white = np.quantile(grey[::4, ::4], [rng.uniform(0, 0.25) * (rng.random() < 0.4), rng.uniform(0.97, 1)])
    return ((grey - black) / (white - black + 1e-6)).clip(0, 1) ** math.exp(rng.normal(0.05, 0.28))


def _ramp(places: np.ndarray, middle: float, width: float) -> np.ndarray:
    return ((places - middle) / width + 0.5).clip(0, 1)


def _marked(grey: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Burn in calipers and text. Calipers are put on plain tissue too, so that they are no sign of a mass."""
    if rng.random() < 0.25:
        edge = np.argwhere(mask[1:] != mask[:-1])
        ends = rng.choice(edge, 4) if len(edge) and rng.random() < 0.7 else rng.integers(0, SIDE, (4, 2))
        ink, arm = rng.uniform(0.25, 0.9), rng.integers(1, 5)
        for row, column in ends:
            grey[max(row - arm, 0) : row + arm + 1, column] += ink
            grey[row, max(column - arm, 0) : column + arm + 1] += ink
        if rng.random() < 0.5:
            dots = np.linspace(ends[::2], ends[1::2], rng.integers(6, 20)).astype(int).reshape(-1, 2)
            grey[tuple(dots.T)] += 0.6 * ink
    if rng.random() < 0.2:
        line = grey[rng.integers(0, SIDE) :, rng.integers(0, SIDE) :][: rng.integers(3, 8), : rng.integers(15, 70)]
        line += rng.uniform(0.4, 1) * (rng.random(line.shape) < 0.45) * (np.arange(line.shape[1]) % 4 > 0)
    return grey.clip(0, 1.2)
