"""An image with a mask on it, and the box that bounds the mask."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bsgi.core.boxes import Box, widened
from bsgi.errors import InputError

MAX_BOX_VOXELS = 30_000_000


class Patch(NamedTuple):
    pixels: np.ndarray
    mask: np.ndarray
    spacing: tuple[float, ...]
    box: Box

    def window(self, margins: Sequence[int]) -> Box:
        """The box with a margin on each axis, as far as the image goes."""
        return widened(self.box, margins, self.mask.shape)

    def cropped(self, window: Box) -> "Patch":
        box = tuple(slice(b.start - w.start, b.stop - w.start) for b, w in zip(self.box, window, strict=True))
        return Patch(self.pixels[window], self.mask[window], self.spacing, box)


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
