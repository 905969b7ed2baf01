"""A lesion as the user gives it, and the checks that it must pass."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bsgi.core.boxes import Box, bounds, widened
from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.features.settings import FeatureSettings
from bsgi.reading import grey_and_colour
from bsgi.reading.limits import shape_text

MAX_BOX_VOXELS = 30_000_000


@dataclass(frozen=True, eq=False)
class Lesion:
    """A 2D or 3D image and a mask of its shape. `spacing` is in mm, in array order, or None if it is not known."""

    image: np.ndarray
    mask: np.ndarray
    spacing: Sequence[float] | float | None = None
    name: str = ""  # for messages
    others: np.ndarray | None = None  # the image's other lesions, which are no part of the background
    uptake: Mapping[str, Any] | None = None  # its tbr_ values, where they have been measured already
    colour: np.ndarray | None = None  # the pixels that were coloured before the image became grey
    calipers: np.ndarray | None = None  # the pixels that a sonographer's marks cover
    flags: tuple[Flag, ...] = ()  # passed on to its features
    scanner: str = ""  # as the header names it


class MaskedImage(NamedTuple):
    pixels: np.ndarray
    mask: np.ndarray
    spacing: tuple[float, ...]
    box: Box

    def window(self, margins: Sequence[int]) -> Box:
        """The box with a margin on each axis, as far as the image goes."""
        return widened(self.box, margins, self.mask.shape)

    def cropped(self, window: Box) -> "MaskedImage":
        box = tuple(slice(b.start - w.start, b.stop - w.start) for b, w in zip(self.box, window, strict=True))
        return MaskedImage(self.pixels[window], self.mask[window], self.spacing, box)


def in_grey(lesion: Lesion) -> Lesion:
    shape = np.shape(lesion.image)
    if shape[:-1] != np.shape(lesion.mask) or shape[-1:] not in ((3,), (4,)):
        return lesion
    grey, colour = grey_and_colour(np.asarray(lesion.image))
    return replace(lesion, image=grey, colour=colour)


def checked_patch(lesion: Lesion, settings: FeatureSettings) -> MaskedImage:
    """The lesion without axes of length one, and with a mask of booleans."""
    pixels, mask = np.asarray(lesion.image), np.asarray(lesion.mask)
    if pixels.dtype.kind not in "buif" or mask.dtype.kind not in "buif":
        raise InputError(f"the image holds {pixels.dtype} and the mask {mask.dtype}; both must hold real numbers.")
    kept = [axis for axis, length in enumerate(pixels.shape) if length != 1]
    shape = tuple(pixels.shape[axis] for axis in kept)
    if shape != tuple(length for length in mask.shape if length != 1):
        raise InputError(
            f"the image is {shape_text(pixels.shape)} and the mask {shape_text(mask.shape)}. They must match."
        )
    if len(shape) not in (2, 3):
        raise InputError(f"the image is {shape_text(pixels.shape)}, and features need a 2D or 3D image.")
    if lesion.spacing is None and (any(settings.resample_mm) or settings.log_sigmas_mm):
        raise InputError("its pixel size is not known, and these settings work in millimetres. Give the pixel size.")
    spacing = _spacing(lesion.spacing, pixels.ndim, kept)
    pixels, mask = pixels.reshape(shape), mask.reshape(shape)
    chosen = mask if mask.dtype == bool else mask != 0
    box = bounds(chosen)
    if mask.dtype != bool:
        _require_one_value(mask[box][chosen[box]])
    require_size(chosen[box], settings)
    return MaskedImage(pixels.view(np.uint8) if pixels.dtype == bool else pixels, chosen, spacing, box)


def _spacing(given: Sequence[float] | float | None, axes: int, kept: list[int]) -> tuple[float, ...]:
    sizes = np.ravel(1.0 if given is None else given).tolist()
    if len(sizes) == 1:
        sizes *= len(kept)
    elif len(sizes) == axes:
        sizes = [sizes[axis] for axis in kept]
    if len(sizes) != len(kept) or not all(isinstance(size, int | float) and 0 < size < math.inf for size in sizes):
        raise InputError(f"the spacing is {given!r}, and must be {len(kept)} sizes above 0, in array order.")
    return tuple(map(float, sizes))


def _require_one_value(values: np.ndarray) -> None:
    if values.size and values.min() != values.max():
        found = np.unique(values)
        listed = ", ".join(f"{value:g}" for value in found[:8]) + (", ..." if found.size > 8 else "")
        raise InputError(
            f"the mask holds {found.size} values besides 0 ({listed}), and must hold one. "
            "Choose a label with `mask == label`, or save a blurred mask again without lossy compression."
        )


def require_size(mask: np.ndarray, settings: FeatureSettings, when: str = "") -> None:
    require_small_box(mask.shape)
    count, directions = int(np.count_nonzero(mask)), min(settings.minimum_dimensions, mask.ndim)
    if count < settings.minimum_pixels or sum(length > 1 for length in mask.shape) < directions:
        pixels = "1 pixel" if count == 1 else f"{count} pixels"
        size = f"has {pixels} ({shape_text(mask.shape)})" if count else "is empty (0 pixels)"
        raise InputError(
            f"it {size}{when}. The minimum is {settings.minimum_pixels} pixels, "
            f"at least 2 across in {directions} {'direction' if directions == 1 else 'directions'}."
        )


def lesion_flags(whole: MaskedImage, lesion: Lesion) -> tuple[Flag, ...]:
    flags = list(lesion.flags)
    if lesion.spacing is None:
        flags.append(Flag("sizes_in_pixels", "pixel size unknown: sizes are in pixels"))
    if lesion.colour is not None and (count := np.count_nonzero(lesion.colour.reshape(whole.mask.shape)[whole.mask])):
        coloured = f"colour in the lesion: {count} of its pixels show Doppler flow or a mark, and were left out"
        flags.append(Flag("colour_in_lesion", coloured))
    return tuple(flags)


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
