"""What the pixels say about one projection: its noise, faulty pixels, the breast, the chest wall and the nipple."""

import math
from functools import cached_property

import numpy as np

from bsgi.core.boxes import Box, bounds
from bsgi.errors import InputError, UnsuitableError
from bsgi.features.uptake.defects import find_defects
from bsgi.features.uptake.grid import PixelGrid, Point, difference_variance, fill_holes, largest_part
from bsgi.reading import Geometry, Image, View, as_view
from bsgi.reading.limits import shape_text

MIN_SIDE, MAX_SIDE = 8, 2048
MIN_COUNTS_AVERAGED = 30  # so that noise alone does not fray the skin
SKIN_LEVEL = 0.3  # of the usual uptake in tissue
MIN_WALL_MM = 40.0  # along which a breast meets the edge of the field
MAX_SOURCE_SHARE = 0.12  # of the matrix, for something that lies in air to count as a source and not as a breast
MIN_BREAST_MM2 = 2000.0
EDGES = {"top": (0, 1), "bottom": (0, -1), "left": (1, 1), "right": (1, -1)}  # the axis and the sense that lead away


def given_view(image: View | np.ndarray, spacing: tuple[float, ...] | None = None) -> View:
    """What a caller may pass for a view: one, or a bare array with its `spacing`."""
    if isinstance(image, View):
        return image
    pixels = np.asarray(image, np.float32)
    if pixels.ndim == 3 and 1 in pixels.shape:
        thin = pixels.shape.index(1)
        pixels = pixels.squeeze(thin)
        if spacing is not None and len(spacing) == 3:
            spacing = (*spacing[:thin], *spacing[thin + 1 :])
    _require_plane(pixels.shape, "The image")
    geometry = Geometry(None if spacing is None else tuple(spacing))
    return as_view(Image(pixels, geometry, "The image"), may_be_counts=True)


class Breast:
    """One projection of a view, ready for outlining and measuring. Arrays are on the view's grid."""

    def __init__(self, view: View, projection: str | None = None) -> None:
        self.view, self.projection = view, projection or view.main_projection
        self.counts = _checked_projection(view, self.projection)
        self.grid = PixelGrid.of(self.counts.shape, view.geometry.spacing_mm)
        heads = [np.maximum(head, 0, dtype=float) for head in view.heads]
        gains = [1.0 if view.are_counts else _noise_gain(head, self.grid) for head in heads]
        self.defects = [find_defects(head, gain) for head, gain in zip(heads, gains, strict=True)]
        used = {"top": [0], "bottom": [1]}.get(self.projection, list(range(len(heads))))
        self.gain = sum(gains[head] for head in used) / len(used) ** 2  # a pixel's variance over its value
        first, last = self.defects[used[0]], self.defects[used[-1]]
        self.hot, self.dead = first.hot | last.hot, first.dead | last.dead
        self.repaired = View(tuple(head.repaired for head in self.defects)).projection(self.projection)
        self.field: Box = bounds(self.repaired > 0)
        in_field = self.repaired[self.field]
        if not in_field.size:
            raise UnsuitableError(f"{view.source} is blank but for faulty pixels, so there is nothing to outline.")
        counts_per_mm2 = in_field.sum() / in_field.size / self.gain / self.grid.pixel_area
        sigma = min(max(math.sqrt(MIN_COUNTS_AVERAGED / (4 * math.pi * counts_per_mm2)), 3.5), 15)
        self.smooth = np.zeros(self.grid.shape)
        self.smooth[self.field] = smooth = self.grid.average(in_field, None, sigma)
        air, self.level = _air_and_tissue(smooth)
        lit = self.smooth > air + SKIN_LEVEL * (self.level - air)
        self.region = fill_holes(largest_part(lit))
        self.wall = self._wall_edge()
        # Small objects that hang on no chest wall, such as a dish or point sources.
        area = np.count_nonzero(lit)
        self.is_source_in_air = not self.wall and (
            area / lit.size < MAX_SOURCE_SHARE or area * self.grid.pixel_area < MIN_BREAST_MM2
        )
        if self.is_source_in_air:
            self.region = fill_holes(lit)

    @cached_property
    def from_skin(self) -> np.ndarray:
        """Millimetres inside the skin. Where the field ends, the breast goes on."""
        depth = np.zeros(self.grid.shape)
        depth[self.field] = self.grid.depth_inside(self.region[self.field])
        return depth

    @cached_property
    def from_wall(self) -> np.ndarray:
        """Millimetres from the edge of the field at which the chest wall lies. Needs a `wall`."""
        return np.broadcast_to(self.wall_distance(np.indices(self.grid.shape, sparse=True)), self.grid.shape)

    def wall_distance(self, point: Point | tuple[np.ndarray, ...]) -> np.ndarray:
        axis, sense = EDGES[self.wall]
        edge = self.field[axis].start - 0.5 if sense > 0 else self.field[axis].stop - 0.5
        return (np.asarray(point[axis]) - edge) * sense * self.grid.mm[axis]

    @cached_property
    def length(self) -> float:
        """Millimetres from the chest wall to the far end of the breast. Needs a `wall`."""
        return float(self.from_wall[self.region].max())

    @cached_property
    def nipple(self) -> Point | None:
        """The tip of the breast, farthest from the chest wall; None if it is not in the field."""
        if not self.wall or self.length >= self.from_wall[self.field].max():
            return None
        axis, sense = EDGES[self.wall]
        cap = np.nonzero(self.region & (self.from_wall > self.length - 5))
        out, along = float(sense * (sense * cap[axis]).max()), float(cap[1 - axis].mean())
        return (along, out) if axis else (out, along)

    def _wall_edge(self) -> str:
        """The edge of the field at which the breast has the most counts, if it meets any edge over some length."""
        smooth, region, weights = self.smooth[self.field], self.region[self.field], {}
        for name, (axis, sense) in EDGES.items():
            edge = (slice(None),) * axis + (0 if sense > 0 else -1,)
            line = smooth[edge][region[edge]]
            if line.size * self.grid.mm[1 - axis] >= MIN_WALL_MM:
                weights[name] = np.minimum(line, 2 * self.level).sum() * self.grid.mm[1 - axis]
        return max(weights, key=weights.__getitem__, default="")


def _require_plane(shape: tuple[int, ...], source: str) -> None:
    if len(shape) != 2:
        raise InputError(f"{source} has the shape {shape}. Outlining needs one plane: choose a slice.")
    if not MIN_SIDE <= min(shape) <= max(shape) <= MAX_SIDE:
        raise InputError(f"{source} is {shape_text(shape)} pixels. Each side must have {MIN_SIDE} to {MAX_SIDE}.")


def _checked_projection(view: View, projection: str) -> np.ndarray:
    try:
        counts = view.projection(projection)
    except KeyError:
        known = ", ".join(view.projections())
        raise InputError(f"{view.source} has no projection {projection!r}. It has {known}.") from None
    _require_plane(counts.shape, view.source)
    if not all(np.isfinite(head).all() for head in view.heads):
        raise InputError(f"{view.source} holds pixels that are not finite numbers.")
    spacing = view.geometry.spacing_mm
    if spacing is not None and not (len(spacing) >= 2 and all(0 < mm < np.inf for mm in spacing)):
        raise InputError(f"{view.source} has the pixel size {spacing}. It needs a positive size for rows and columns.")
    if counts.max() <= max(counts.min(), 0):
        raise UnsuitableError(f"{view.source} is blank, so there is nothing to outline.")
    return counts.astype(float)


def _noise_gain(image: np.ndarray, grid: PixelGrid) -> float:
    """Variance over value, for an image whose values are not counts.

    It is read from the detail between two blurs, not from single pixels, which enlarging or JPEG would have smoothed.
    """
    sigma = max(0.7 * max(grid.mm), 1.7)
    fine, coarse = grid.blur(image, sigma), grid.blur(image, 1.6 * sigma)
    if not image.any():
        return 1.0
    _, level = _air_and_tissue(coarse)
    tissue = coarse > 0.5 * level
    spread = 1.4826 * np.median(np.abs(fine - coarse)[tissue] / np.sqrt(coarse[tissue]))
    return max(float(spread**2 * grid.pixels_averaged(sigma) / difference_variance(1.6)), level / 2500)


def _air_and_tissue(smooth: np.ndarray) -> tuple[float, float]:
    """The usual values beside the breast, which scatter raises, and in it. Air is 0 if the breast fills the field."""
    values = np.sort(smooth, axis=None)
    low, high = values[int(0.12 * values.size)], values[int(0.97 * values.size)]
    air = low if low < 0.25 * high else 0.0
    # Start from a level that air has too few counts to sway, and settle on the median of what is not air.
    above_air = values[values.searchsorted(air) :]
    weights = above_air - air
    weights.cumsum(out=weights)
    level = above_air[weights.searchsorted(0.35 * weights[-1])]
    for _ in range(6):
        level = values[(values.searchsorted(air + SKIN_LEVEL * (level - air)) + values.size) // 2]
    return float(air), float(level)
