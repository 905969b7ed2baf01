"""What the map network sees of a breast: its views hung alike, nipple over nipple, each with the other breast."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsgi.core.boxes import Box, bounds
from bsgi.detection.preparation import Framing, field_of, head_counts
from bsgi.detection.study import StudyView
from bsgi.features.uptake.breast import EDGES
from bsgi.features.uptake.symmetry import wall_side

CHANNELS = 4
_SIDE_RANGE = (8, 384)  # bounds the work for any input that a user insists on scoring
_QUARTER_TURNS = {"left": 0, "top": 1, "right": 2, "bottom": 3}  # that bring the chest wall to the left
_MARGIN_MM = 6.0  # of air round all uptake
_MOST_SHIFT = 16  # pixels; two views of a breast differ less in length


@dataclass(frozen=True, eq=False)
class Source:
    """One view, on its own grid."""

    heads: np.ndarray  # (heads, rows, columns) with the noise of counts
    spacing: tuple[float, ...] | None
    box: Box
    turns: int = 0
    nipple_share: float | None = None  # how far across the turned box the nipple lies
    other_breast: np.ndarray | None = None  # in counts a head
    by_rate: bool = False


@dataclass(frozen=True)
class MapGrid:
    """The map network's grid: square pixels of one size. Without a pixel size, the longer side gets a fixed length."""

    pixel_mm: float | None = 2.5  # None for a model that learnt without pixel sizes
    uncalibrated_side: int = 96
    reads_studies: bool = False  # False for a model that learnt from single images, each as it lay

    def source(self, read: StudyView) -> Source:
        heads, spacing = head_counts(read.view), read.view.geometry.spacing_mm
        if not (self.reads_studies and (breast := read.breast)):
            return Source(heads, spacing, field_of(heads.sum(axis=0)))
        # Half as bright as the skin, and in any part of the field, so that nothing that could matter is cut away.
        lit = bounds(breast.smooth > (breast.air + breast.skin_level) / 2)
        around = breast.grid.around(lit, _MARGIN_MM)
        box = tuple(
            slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(around, breast.field, strict=True)
        )
        axis, sense = EDGES[wall := wall_side(breast)]
        share = None
        if breast.nipple:
            share = (breast.nipple[axis] + 0.5 - box[axis].start) / (box[axis].stop - box[axis].start)
            share = share if sense > 0 else 1 - share
        other = read.counterpart
        scale = np.float32(heads.mean() / breast.counts.mean())
        seen = other.smooth * scale if other else None
        return Source(heads, spacing, box, _QUARTER_TURNS[wall], share, seen, bool(other and other.by_rate))

    def framing(self, source: Source, zoom: float = 1) -> Framing:
        shape = source.heads.shape[1:]
        scale = (
            np.divide(source.spacing, self.pixel_mm)
            if source.spacing and self.pixel_mm
            else self.uncalibrated_side / max(shape)
        )
        rows, columns = np.rint(np.multiply(source.heads[0][source.box].shape, scale * zoom)).clip(*_SIDE_RANGE)
        return Framing(shape, source.box, (int(rows), int(columns)), source.turns)


def planes(heads: Sequence[np.ndarray], other_breast: np.ndarray | None, by_rate: bool) -> np.ndarray:
    """(4, H, W): the heads' sum; their difference; the other breast; and 1 if its level counts, -1 if not, else 0."""
    result = np.zeros((CHANNELS, *heads[0].shape), np.float32)
    result[0], result[1] = sum(heads), heads[0] - heads[-1]
    if other_breast is not None:
        result[2], result[3] = other_breast, 1 if by_rate else -1
    return result


def first_columns(sources: Sequence[Source], widths: Sequence[int]) -> list[int]:
    """Where each view of a breast starts, so that what is as far behind the nipple lies in the same column."""
    nipples = [each.nipple_share * width for each, width in zip(sources, widths, strict=True) if each.nipple_share]
    if len(nipples) < len(sources) or max(nipples) - min(nipples) > _MOST_SHIFT:
        return [0] * len(sources)
    return [round(max(nipples) - nipple) for nipple in nipples]


def stacked(images: Sequence[np.ndarray], starts: Sequence[int]) -> tuple[np.ndarray, list[Box]]:
    """(C, H, W) images of any sizes as one padded batch, and where each lies in it."""
    places = [(slice(0, each.shape[1]), slice(at, at + each.shape[2])) for each, at in zip(images, starts, strict=True)]
    shape = [max(place[axis].stop for place in places) for axis in (0, 1)]
    batch = np.zeros((len(images), len(images[0]), *shape), np.float32)
    for padded, image, place in zip(batch, images, places, strict=True):
        padded[:, *place] = image
    return batch, [*places]
