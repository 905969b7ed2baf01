"""Decide which pixel size to believe: the user's, then the file's, unless that is only a program's default."""

import math
from dataclasses import replace

import numpy as np

from bsgi.core.flags import Flag, has_flag
from bsgi.core.image import Geometry, Image, View
from bsgi.errors import InputError
from bsgi.reading.modality import UNSTATED, Gridded, modality_from_pixels
from bsgi.reading.pictures import OBLONG_PIXELS

GAMMA_MODALITIES = ("", "NM", "OT")
PLACEHOLDER = Flag(
    "placeholder_pixel_size", "the pixel size of exactly 1 mm is a placeholder, so nothing is in mm: give pixel_mm"
)
_SHORTEST_FIELD_MM, _LONGEST_FIELD_MM = 150, 300  # a breast camera's longer side, with the matrix's padding


def calibrated(
    found: Gridded, pixel_mm: float | None, slice_mm: float | None = None, from_scanner: bool = False
) -> Gridded:
    """`found` with the sizes that the user gives, which are always believed, or else those that its file shows."""
    if has_flag(found.flags, OBLONG_PIXELS.code):
        height, width = found.geometry.spacing_mm or ()
        if pixel_mm is None:
            raise InputError(
                f"{found.source} has pixels that are {height / width:.3g} times as tall as they are wide, and no "
                "pixel size. Give their width as pixel_mm, or save it with square pixels."
            )
        flags = tuple(flag for flag in found.flags if flag != OBLONG_PIXELS)
        square = calibrated(replace(found, flags=flags), pixel_mm)
        return replace(square, geometry=replace(square.geometry, spacing_mm=(pixel_mm * height / width, pixel_mm)))
    if pixel_mm is None and (slice_mm is None or len(_shape(found)) == 2):
        return without_placeholder_size(found, from_scanner=from_scanner)
    return replace(found, geometry=given_geometry(found.source, found.geometry, len(_shape(found)), pixel_mm, slice_mm))


def given_geometry(
    source: str, geometry: Geometry, axes: int, pixel_mm: float | None, slice_mm: float | None
) -> Geometry:
    """`geometry` with the user's sizes. In a volume whose file has none, a `pixel_mm` of 1 confirms all three."""
    for size in (pixel_mm, slice_mm):
        if size is not None and not 0 < size < math.inf:
            raise InputError(f"{source}: a pixel cannot be {size:g} mm wide.")
    stated = () if is_placeholder(geometry) and pixel_mm != 1 else geometry.spacing_mm or ()
    in_plane = (pixel_mm, pixel_mm) if pixel_mm else stated[-2:]
    between_slices = (slice_mm,) if slice_mm else stated[:-2]
    spacing = in_plane if axes == 2 else (*between_slices, *in_plane)
    if len(spacing) != axes:
        raise InputError(f"{source} gives no slice spacing or pixel size of its own. Give both pixel_mm and slice_mm.")
    return replace(geometry, spacing_mm=spacing)


def is_placeholder(geometry: Geometry) -> bool:
    """Whether this is what a program writes when it is told nothing: 1 mm, along the axes, at the origin.

    Cutting a part out of such an image moves its origin by whole voxels, so that is no sign of a real place either.
    """
    axes = np.reshape(geometry.direction, (3, 3))
    first_voxel = axes.T @ geometry.origin_mm
    is_unplaced = np.allclose(np.abs(axes), np.eye(3)) and np.allclose(first_voxel, np.abs(first_voxel).round())
    return _is_one_millimetre(geometry) and bool(is_unplaced)


def without_placeholder_size(found: Gridded, modality: str = "", from_scanner: bool = False) -> Gridded:
    """`found`, uncalibrated and flagged if it has pixels of exactly 1 mm and nothing shows that they are real.

    What shows it is a scanner's own header, or a place in the patient. Even then no sonogram has such pixels, and a
    gamma view has them only if it spans a camera's field. `modality` is for a file that does not say.
    """
    if not _is_one_millimetre(found.geometry):
        return found
    is_real = from_scanner or not is_placeholder(found.geometry)
    if len(shape := _shape(found)) == 2:
        modality = modality if found.modality in UNSTATED else found.modality
        modality = modality or modality_from_pixels(found) or ("NM" if isinstance(found, View) else "")
        spans_a_camera = _SHORTEST_FIELD_MM <= max(shape) <= _LONGEST_FIELD_MM
        is_real = is_real and modality != "US" and (modality != "NM" or spans_a_camera)
    if is_real:
        return found
    return replace(found, geometry=replace(found.geometry, spacing_mm=None), flags=(*found.flags, PLACEHOLDER))


def _is_one_millimetre(geometry: Geometry) -> bool:
    return all(math.isclose(mm, 1, abs_tol=1e-6) for mm in geometry.spacing_mm or (0,))


def _shape(found: View | Image) -> tuple[int, ...]:
    return found.heads[0].shape if isinstance(found, View) else found.pixels.shape
