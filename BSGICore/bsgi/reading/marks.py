"""Where the user says that lesions lie: the `mask` and `box` cells of a cases table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bsgi.core.boxes import Box
from bsgi.core.image import Image, View
from bsgi.errors import InputError
from bsgi.reading.masks import read_segments

OutlineInBox = Callable[[Box], np.ndarray]  # gives a mask with the whole image's shape


class Mark(NamedTuple):
    """One row's mask or, failing that, its box."""

    mask: Path | None = None
    box: tuple[int, ...] = ()  # as `Case.box` gives it
    lesion_id: str = ""


@dataclass(frozen=True, eq=False)
class UserOutline:
    mask: np.ndarray  # bool, with the image's shape, and never empty
    origin: str  # `given` as a mask, drawn in a `box`, or `corrected` after a run
    lesion_id: str = ""


def marked_outlines(marks: Sequence[Mark], image: Image | View, outline_in: OutlineInBox) -> list[UserOutline]:
    """An outline for each segment of each mask, and for each box. An empty mask says that there is no lesion."""
    shape = image.heads[0].shape if isinstance(image, View) else image.pixels.shape
    outlines = []
    for mark in marks:
        if mark.mask:
            masks = [segment.mask for segment in read_segments(mark.mask, image) if segment.mask.any()]
            outlines += [UserOutline(mask, "given", mark.lesion_id if len(masks) == 1 else "") for mask in masks]
        elif (mask := outline_in(box_slices(mark.box, shape, image.source))).any():
            outlines.append(UserOutline(mask, "box", mark.lesion_id))
        else:
            raise InputError(f"{image.source}: nothing in the box {_typed(mark.box)} can be outlined. Give a mask.")
    return outlines


def box_slices(corners: Sequence[int], shape: Sequence[int], source: str) -> Box:
    """A box of a cases table, as slices with which to index an image of this shape."""
    if len(corners) != 2 * len(shape):
        axes = " ".join(("column", "row", "slice")[: len(shape)])
        raise InputError(f"{source} is {len(shape)}D, so its box needs `{axes} {axes}`, not {_typed(corners)}.")
    ends = [sorted(pair) for pair in zip(corners[: len(shape)], corners[len(shape) :], strict=True)][::-1]
    if any(last >= length for (_, last), length in zip(ends, shape, strict=True)):
        far = _typed([length - 1 for length in reversed(shape)])
        raise InputError(f"The box {_typed(corners)} reaches beyond {source}, whose far corner is {far}.")
    return tuple(slice(first, last + 1) for first, last in ends)


def _typed(indices: Sequence[int]) -> str:
    return " ".join(map(str, indices))
