"""Decide which pixel size to believe: the user's, then the file's, unless that is only a program's default."""

import math
from dataclasses import replace
from typing import TypeVar

from bsgi.core.flags import Flag
from bsgi.core.image import Image, View
from bsgi.errors import InputError

Gridded = TypeVar("Gridded", View, Image)

GAMMA_MODALITIES = ("", "NM", "OT")
PLACEHOLDER = Flag(
    "placeholder_pixel_size", "the pixel size of exactly 1 mm is a placeholder, so nothing is in mm: give pixel_mm"
)
MAYBE_PLACEHOLDER = Flag(
    "pixel_size_in_doubt", "the pixel size of exactly 1 mm may be a placeholder: give pixel_mm to confirm or correct it"
)
_SHORTEST_FIELD_MM, _LONGEST_FIELD_MM = 150, 300  # a breast camera's longer side, with the matrix's padding


def calibrated(found: Gridded, pixel_mm: float | None, modality: str = "") -> Gridded:
    """`pixel_mm` is the size within a slice, and is always believed. `modality` is for a file that does not say."""
    if pixel_mm is None:
        return without_placeholder_size(found, modality)
    if not 0 < pixel_mm < math.inf:
        raise InputError(f"{found.source}: a pixel cannot be {pixel_mm:g} mm wide.")
    between_slices: tuple[float, ...] = (found.geometry.spacing_mm or ())[:-2]
    if isinstance(found, Image) and found.pixels.ndim == 3 and not between_slices:
        raise InputError(f"{found.source} gives no slice spacing, so a pixel size alone cannot calibrate it.")
    return replace(found, geometry=replace(found.geometry, spacing_mm=(*between_slices, pixel_mm, pixel_mm)))


def without_placeholder_size(found: Gridded, modality: str = "") -> Gridded:
    """`found`, uncalibrated and flagged if its pixels of exactly 1 mm are what a program writes when it is not told.

    No sonogram has such pixels. A gamma view has them only if it was resampled, and then spans a camera's field.
    MRI often has them, so an `Image` is left alone unless it, or `modality`, says that it is NM or US.
    """
    spacing = found.geometry.spacing_mm or ()
    if len(spacing) != 2 or not all(math.isclose(mm, 1, abs_tol=1e-6) for mm in spacing):
        return found
    modality = found.modality if found.modality not in ("", "OT") else modality
    if isinstance(found, View):
        is_gamma, shape = modality in GAMMA_MODALITIES, found.heads[0].shape
    else:
        is_gamma, shape = modality == "NM", found.pixels.shape
    if is_gamma and _SHORTEST_FIELD_MM <= max(shape) <= _LONGEST_FIELD_MM:
        return replace(found, flags=tuple(dict.fromkeys((*found.flags, MAYBE_PLACEHOLDER))))
    if is_gamma or modality == "US":
        return replace(found, geometry=replace(found.geometry, spacing_mm=None), flags=(*found.flags, PLACEHOLDER))
    return found
