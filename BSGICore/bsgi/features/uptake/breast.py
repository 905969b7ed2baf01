"""What the pixels say about one projection: its noise, faulty pixels, the breast, the chest wall and the nipple."""

import math
from functools import cached_property

import numpy as np

from bsgi.core.boxes import Box, bounds
from bsgi.errors import InputError, UnsuitableError
from bsgi.features.uptake.grid import PixelGrid, Point, fill_holes, largest_part
from bsgi.features.uptake.levels import SKIN_LEVEL, air_and_tissue
from bsgi.features.uptake.repair import repair
from bsgi.reading import Geometry, Image, View, as_view
from bsgi.reading.limits import shape_text

MIN_SIDE, MAX_SIDE = 8, 2048
MIN_COUNTS_AVERAGED = 30  # so that noise alone does not fray the skin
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
    """One projection of a view, ready for outlining and measuring. Arrays are on the view's grid, and repaired."""

    def __init__(self, view: View, projection: str | None = None) -> None:
        self.view, self.projection = view, projection or view.main_projection
        _check_projection(view, self.projection)
        self.grid = PixelGrid.of(view.heads[0].shape, view.geometry.spacing_mm)
        self.heads = repair(view)
        used = {"top": self.heads[:1], "bottom": self.heads[1:]}.get(self.projection, self.heads)
        self.gain = sum(head.gain for head in used) / len(used) ** 2  # a pixel's variance over its value
        self.hot, self.dead = used[0].hot | used[-1].hot, used[0].dead | used[-1].dead
        self.counts = View(tuple(head.counts for head in self.heads)).projection(self.projection).astype(float)
        self.field: Box = bounds(self.counts > 0)
        in_field = self.counts[self.field]
        if not in_field.size:
            raise UnsuitableError(f"{view.source} is blank but for faulty pixels, so there is nothing to outline.")
        counts_per_mm2 = in_field.sum() / in_field.size / self.gain / self.grid.pixel_area
        sigma = min(max(math.sqrt(MIN_COUNTS_AVERAGED / (4 * math.pi * counts_per_mm2)), 3.5), 15)
        self.smooth = np.zeros(self.grid.shape)
        self.smooth[self.field] = smooth = self.grid.average(in_field, None, sigma)
        self.smooth_gain = self.gain / self.grid.pixels_averaged(sigma)
        self.air, self.level = air_and_tissue(smooth)
        self.skin_level = self.air + SKIN_LEVEL * (self.level - self.air)
        lit = self.smooth > self.skin_level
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


def _check_projection(view: View, projection: str) -> None:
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
