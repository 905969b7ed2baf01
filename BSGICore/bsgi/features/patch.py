"""An image with a mask on it, and the box that bounds the mask."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bsgi.errors import InputError

MAX_BOX_VOXELS = 30_000_000
Box = tuple[slice, ...]


class Patch(NamedTuple):
    pixels: np.ndarray
    mask: np.ndarray
    spacing: tuple[float, ...]
    box: Box

    def window(self, margins: Sequence[int]) -> Box:
        """The box with a margin on each axis, as far as the image goes."""
        return tuple(
            slice(max(side.start - margin, 0), min(side.stop + margin, length))
            for side, margin, length in zip(self.box, margins, self.mask.shape, strict=True)
        )

    def cropped(self, window: Box) -> "Patch":
        box = tuple(slice(b.start - w.start, b.stop - w.start) for b, w in zip(self.box, window, strict=True))
        return Patch(self.pixels[window], self.mask[window], self.spacing, box)


def bounds(mask: np.ndarray) -> Box:
    """The smallest box round a mask; an empty box for an empty mask."""
    box = []
    while True:
        filled = np.nonzero(mask.any(axis=tuple(range(1, mask.ndim))) if mask.ndim > 1 else mask)[0]
        box.append(slice(int(filled[0]), int(filled[-1]) + 1) if filled.size else slice(0, 0))
        if mask.ndim == 1:
            return tuple(box)
        mask = np.asarray(mask[box[-1]].any(axis=0))


def require_small_box(shape: Sequence[int], when: str = "") -> None:
    if math.prod(shape) > MAX_BOX_VOXELS:
        raise InputError(
            f"the box round it has {math.prod(shape):,} voxels{when}, and the limit is {MAX_BOX_VOXELS:,}. "
            "Check the mask and the pixel size, or resample to larger voxels."
        )


def itk_image(array: np.ndarray, spacing: tuple[float, ...]) -> Any:
    import SimpleITK as sitk

    kind = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    image = sitk.GetImageFromArray(np.ascontiguousarray(array, kind))
    image.SetSpacing([float(size) for size in spacing[::-1]])
    return image
