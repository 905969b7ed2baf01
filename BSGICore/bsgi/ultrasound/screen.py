"""What a scanner's screen shows: where the tissue is, and whether it is split, or has Doppler or elastography."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, bounds
from bsgi.core.flags import Flag
from bsgi.core.image import Image
from bsgi.models.model import digest
from bsgi.reading.modality import modality_from_pixels
from bsgi.reading.overlays import colour_blobs, painted_out
from bsgi.reading.scan_area import broad_regions, filled

SPLIT = Flag("split_screen", "the screen is split, and each picture is taken by itself")
DOPPLER = Flag("doppler", "the image has colour Doppler, which was painted out")
ELASTOGRAPHY = Flag("elastography", "the image has an elastogram, which was not searched")
_FEWEST_GREYS, _SMALLEST_PANE_SIDE = 16, 48
_MAY_BE_ULTRASOUND = ("US", "", "OT", "SC")
_COARSEST_MM = 0.8  # exactly 1 mm is what converters write when they know no size
_COARSE_SIDE = 150  # pixels that are enough to find margins
_SMALLEST_PANE = 0.25  # of the largest
_SHALLOWEST = 0.6  # of the width: deep tissue may be as black as the margin
_LEAST_LAYERING, _PLAIN_LAYERING = 1.15, 1.5  # that of BrEaST is above both
# By axis: how far from the middle two pictures may meet, and their step over the usual one. Tissue has level layers.
_SEAMS = {1: (0.08, 2.5), 0: (0.15, 5.0)}
_LINE_FILTER, _STEP_KEPT = 5, 0.3  # pixels, which remove lines of up to 4; and the share of a seam that stays
_BRIGHTEST_TISSUE = 0.6  # of white, as a median; that of BrEaST is under 0.5
_LEAST_FLOW, _LEAST_ELASTOGRAM, _MOST_FLOW = 0.0005, 0.04, 0.25  # shares of a pane


@dataclass(frozen=True, eq=False)
class ScanArea:
    """One picture of tissue on the screen."""

    image: Image  # the whole screen
    box: Box
    area: np.ndarray  # which pixels of the box show tissue

    @cached_property
    def colour(self) -> np.ndarray | None:
        return None if self.image.colour is None else self.image.colour[self.box] & self.area

    @cached_property
    def grey(self) -> np.ndarray:
        """From black, without colour, and without the text in a sector's corners."""
        grey = self.image.pixels[self.box].astype(np.float32)
        if self.colour is not None:
            grey = painted_out(grey, ndimage.maximum_filter(self.colour, 3))
        return (grey - grey.min()) * np.maximum.accumulate(self.area)

    @cached_property
    def overlay(self) -> Flag | None:
        """An elastogram fills its box with colour, and flow lies in scattered vessels."""
        if self.colour is None or (blobs := colour_blobs(self.colour)).mean() < _LEAST_FLOW:
            return None
        labels, _ = ndimage.label(blobs)
        largest = labels == np.bincount(labels[blobs]).argmax()
        fills_a_box = largest.mean() > _LEAST_ELASTOGRAM and largest[bounds(largest)].mean() > 0.8
        return ELASTOGRAPHY if fills_a_box or blobs.mean() > _MOST_FLOW else DOPPLER

    @property
    def objection(self) -> str:
        return "it is an elastogram, whose colour hides the tissue" if self.overlay == ELASTOGRAPHY else ""

    @cached_property
    def layering(self) -> float:
        """How much more the echoes change with depth than along the skin. It is 1 in most other kinds of picture."""
        step = max(round(math.sqrt(self.grey.size) / _COARSE_SIDE), 1)
        down, across = (np.abs(np.diff(self.grey[::step, ::step], 2, axis)).sum() for axis in (0, 1))
        return float(down / max(across, 1e-9))

    @cached_property
    def is_inverted(self) -> bool:
        """Tissue is dark with a few bright echoes, and its negative is bright with a few dark ones."""
        tissue = self.grey[::4, ::4][self.area[::4, ::4]]
        return bool(tissue.size and np.median(tissue) > max(_BRIGHTEST_TISSUE * tissue.max(), 1.02 * tissue.mean()))

    @property
    def corner(self) -> np.ndarray:
        return np.array([side.start for side in self.box])

    @property
    def tallness(self) -> float:
        """A pixel's height over its width."""
        height, width = self.image.geometry.spacing_mm or (1, 1)
        return height / width

    def on_screen(self, mask: np.ndarray) -> np.ndarray:
        whole = np.zeros(self.image.pixels.shape, bool)
        whole[self.box] = mask
        return whole


@dataclass(frozen=True, eq=False)
class Screen:
    """A 2D sonogram as the scanner saved it."""

    image: Image

    @cached_property
    def panes(self) -> list[ScanArea]:
        """Up to four, and none if nothing in the picture looks like tissue."""
        pixels = self.image.pixels
        step = max(min(pixels.shape) // _COARSE_SIDE, 1)
        coarse = broad_regions(pixels[::step, ::step], 0, _SMALLEST_PANE)
        if not coarse.any():
            return []
        tissue = coarse.repeat(step, 0).repeat(step, 1)[: len(pixels), : pixels.shape[1]]
        parts = [part for half in _halves(pixels, tissue, 1) for part in _halves(pixels, half, 0)]
        return [self._pane(part, tissue) for part in parts]

    @property
    def searchable(self) -> list[ScanArea]:
        return [pane for pane in self.panes if not pane.objection and min(pane.area.shape) >= _SMALLEST_PANE_SIDE]

    @property
    def flags(self) -> tuple[Flag, ...]:
        overlays = dict.fromkeys(pane.overlay for pane in self.panes if pane.overlay)
        return (SPLIT, *overlays) if len(self.panes) > 1 else tuple(overlays)

    @cached_property
    def objection(self) -> str:
        """Why no ultrasound model can judge a mass in it, or blank."""
        if self.image.modality not in _MAY_BE_ULTRASOUND:
            return f"its modality is {self.image.modality}, not ultrasound"
        if max(self.image.geometry.spacing_mm or (0,)) > _COARSEST_MM and self.image.geometry.spacing_mm != (1, 1):
            return f"its pixels are over {_COARSEST_MM} mm wide, which is too coarse for a sonogram"
        if (levels := len(np.unique(self.image.pixels[::4, ::4]))) < _FEWEST_GREYS:
            return f"it has only {levels} grey values, like a mask or a drawing"
        if self.searchable and all(pane.is_inverted for pane in self.searchable):
            return "it is mostly white, like the negative of a sonogram"
        is_plainly_speckle = any(pane.layering > _PLAIN_LAYERING for pane in self.panes)  # and quick to see
        if not is_plainly_speckle and modality_from_pixels(self.image) == "NM":
            return "it has the counting noise of a gamma image, and no speckle"
        return ""

    @property
    def objection_to_searching(self) -> str:
        if self.objection:
            return self.objection
        if self.searchable:
            is_layered = max(pane.layering for pane in self.searchable) > _LEAST_LAYERING
            return (
                "" if is_layered else "it shows no speckle in level layers, as a sonogram with the skin at the top does"
            )
        too_small = f"no scan area of {_SMALLEST_PANE_SIDE} pixels a side or more was found in it"
        return next((pane.objection for pane in self.panes if pane.objection), too_small)

    @property
    def digest(self) -> int:
        """Tells the image from any other. Greys made from colours are whole thousandths."""
        return digest(np.rint(1000.0 * self.image.pixels[::2, ::2]).astype("<i8").tobytes())

    def pane_round(self, box: Box) -> ScanArea:
        """The pane that shows most of a box, enlarged to hold it. If none does, the whole picture."""

        def overlap(pane: ScanArea) -> int:
            return math.prod(
                max(min(a.stop, b.stop) - max(a.start, b.start), 0) for a, b in zip(pane.box, box, strict=True)
            )

        if not (pane := max(filter(overlap, self.panes), key=overlap, default=None)):
            rows, columns = shape = self.image.pixels.shape
            return ScanArea(self.image, (slice(0, rows), slice(0, columns)), np.ones(shape, bool))
        both = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(pane.box, box, strict=True))
        return pane if both == pane.box else ScanArea(self.image, both, np.ones(self.image.pixels[both].shape, bool))

    def shown(self) -> np.ndarray:
        """The pixels that outputs may show. Names and dates are burnt into the rest."""
        shown = np.zeros_like(self.image.pixels)
        for pane in self.panes:
            shown[pane.box] = self.image.pixels[pane.box] * pane.area
        return shown

    def _pane(self, own: np.ndarray, tissue: np.ndarray) -> ScanArea:
        """It reaches into the black below its own tissue, but not into the next picture."""
        rows, columns = bounds(own)
        black = np.append(tissue[rows.stop :, columns].any(axis=1), True).argmax()
        deepest = np.clip(
            rows.start + round(_SHALLOWEST * (columns.stop - columns.start)), rows.stop, rows.stop + black
        )
        box = (slice(rows.start, int(deepest)), columns)
        return ScanArea(self.image, box, filled(own[box]))


def _halves(pixels: np.ndarray, tissue: np.ndarray, axis: int) -> list[np.ndarray]:
    """The tissue on each side of a seam, or else all of it."""
    box = bounds(tissue)
    if not (seam := _seam(pixels[box] if axis else pixels[box].T, *_SEAMS[axis])):
        return [tissue]
    is_first = np.expand_dims(np.arange(tissue.shape[axis]) < box[axis].start + seam, 1 - axis)
    return [tissue & is_first, tissue & ~is_first]


def _seam(pixels: np.ndarray, reach: float, least_step: float) -> int:
    """The column near the middle at which two pictures meet, across a gap or without one; 0 if there is none."""
    first = round((0.5 - reach) * pixels.shape[1])
    middle = pixels[:, first : pixels.shape[1] - first].astype(np.float32)
    if min(middle.shape) < 16:
        return 0
    if len(gap := np.flatnonzero((middle == np.median(middle[::8], axis=0)).mean(axis=0) > 0.97)):
        return first + int(gap[len(gap) // 2])
    steps = _steps(middle)
    if steps[at := int(steps.argmax())] <= least_step * np.median(steps) + 0.5:
        return 0
    # A caliper's line or the side of a Doppler box is a step too, but it goes when thin bright lines are taken away.
    near = middle[:, max(at - _LINE_FILTER, 0) : at + _LINE_FILTER + 2]
    kept = _steps(ndimage.grey_opening(near, (1, _LINE_FILTER))).max() / steps[at]
    return first + at + 1 if kept > _STEP_KEPT else 0


def _steps(pixels: np.ndarray) -> np.ndarray:
    """From each column to the next, without the largest, which are those of bright echoes and short marks."""
    return np.sort(np.abs(np.diff(pixels, axis=1)), axis=0)[: round(0.7 * len(pixels))].mean(axis=0)
