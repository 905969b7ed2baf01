"""Read DICOM files as a view: a gamma acquisition in one file or two, or one frame of another modality."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from bsgi.core.flags import Flag
from bsgi.core.image import SCREENSHOT, Geometry, Image, View
from bsgi.errors import InputError
from bsgi.reading.alignment import FLIP_NAMES, Flip, align, header_flip
from bsgi.reading.dicom import frames_shape, measured_values, number, numbers, opened_dicom, pixel_spacing, text, values
from bsgi.reading.dicom_pixels import stored_pixels
from bsgi.reading.entry import Header
from bsgi.reading.gamma import StoredHeads, is_screenshot, read_gamma
from bsgi.reading.header import read_header
from bsgi.reading.pictures import frame_index, grey_and_colour, with_pixel_shape

_MIXED_SCALES = Flag("mixed_scales", "its regions have different scales, so the pixel size is unknown")
_RESIZED = Flag(
    "regions_outside_image", "it was resized or cropped after its calibration, so the pixel size is unknown"
)
_CENTIMETRES = 3  # a region's physical unit
_TISSUE_PLANE = 1  # a region's spatial format, unlike M-mode and spectral traces


def read_dicom(
    paths: Sequence[Path], frame: int | None = None, companions: Sequence[Sequence[Path]] = ()
) -> tuple[View | Image, Header]:
    """A gamma view, or the image of another modality. `companions` are the files of the study's other views."""
    stored = []
    for path in paths:
        with opened_dicom(path, pixels=True) as file:
            header = read_header(path, file)
            if header.modality == "NM":
                stored.append(read_gamma(path, file, header))
            elif len(paths) == 1:
                image = _read_frame(path, file, header.modality, frame)
                if header.modality in ("", "OT", "SC") and is_screenshot(file):
                    image = replace(image, flags=(*image.flags, SCREENSHOT))
                return image, header
            else:
                raise InputError(f"{path} is not an NM image, so it cannot be one head of a view.")
    stored.sort(key=lambda part: part.header.head or 1)
    return _joined(paths, stored, companions), stored[0].header


def _joined(paths: Sequence[Path], stored: list[StoredHeads], companions: Sequence[Sequence[Path]]) -> View:
    stacks = [stack for part in stored for stack in part.frames]
    spacings = [part.header.spacing_mm or (0, 0) for part in stored]
    if len(stacks) > 2 or stacks[0].shape != stacks[-1].shape or not np.allclose(spacings[0], spacings[-1], rtol=0.005):
        raise InputError(f"{' and '.join(map(str, paths))} are not two heads of one view: their frames differ.")
    header, view = stored[0].header, stored[0].view
    heads = [stack.sum(axis=0, dtype=np.float32) for stack in stacks]
    flags = [flag for part in stored for flag in part.view.flags]
    details = {
        **view.details,
        "frames": sum(part.header.shape[0] for part in stored),
        "parts": [row for part in stored for row in part.view.details["parts"]],
    }
    if len(heads) == 2:
        stated = header_flip([orientation for part in stored for orientation in part.header.orientations])
        found = align(heads[0], heads[1], header.spacing_mm, stated, lambda: _flip_of(companions))
        heads[1], stacks[1] = found.apply(heads[1]), found.apply(stacks[1])
        flags += found.flags
        details |= {"head_2": FLIP_NAMES[found.flip], "head_2_decided_by": found.basis}
    elif header.head and header.identity.view:
        flags.append(Flag("one_head_missing", f"only head {header.head} of this view was found"))
    in_time = len(stacks[0]) > 1 and "GATED" not in details["image_type"]
    return replace(
        view,
        heads=tuple(heads),
        time_frames=_added(stacks) if in_time else None,
        are_counts=all(part.view.are_counts for part in stored),
        flags=tuple(dict.fromkeys(flags)),
        details=details,
    )


def _added(stacks: list[np.ndarray]) -> np.ndarray:
    return np.add(*stacks, dtype=np.float32) if len(stacks) == 2 else stacks[0].astype(np.float32)


def _flip_of(companions: Sequence[Sequence[Path]]) -> Flip | None:
    """The flip on which the views whose pixels are decisive agree."""
    names = set()
    for paths in companions:
        try:
            view, _ = read_dicom(paths)
        except InputError:
            continue  # it has a row of its own that says why
        if isinstance(view, View) and view.details.get("head_2_decided_by") == "pixels":
            names.add(view.details["head_2"])
    return next((flip for flip, name in FLIP_NAMES.items() if names == {name}), None)


def _read_frame(path: Path, file: Dataset, modality: str, frame: int | None) -> Image:
    """`frame` counts from 1, and a clip needs it."""
    index = frame_index(path, frames_shape(path, file)[0], frame)
    pixels, colour = stored_pixels(path, file, [index])[0], None
    photometric = text(file, "PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, file)
    if pixels.ndim == 3:
        pixels, colour = grey_and_colour(pixels)
    pixels = measured_values(pixels, file).astype(np.float32)
    if photometric == "MONOCHROME1" or text(file, "PresentationLUTShape") == "INVERSE":
        levels = 2 ** int(file.BitsStored)
        lowest = -levels // 2 if number(file, "PixelRepresentation") else 0
        pixels = measured_values(np.array([lowest, lowest + levels - 1]), file).sum(dtype=np.float32) - pixels
    spacing, flags = _region_spacing(file) or (pixel_spacing(file), ())
    image = Image(pixels, Geometry(spacing), str(path), modality, flags, colour)
    aspect = numbers(file, "PixelAspectRatio")
    return with_pixel_shape(image, aspect[0] / aspect[1]) if not spacing and len(aspect) == 2 and min(aspect) else image


def _region_spacing(file: Dataset) -> tuple[tuple[float, ...] | None, tuple[Flag, ...]] | None:
    """Millimetres between rows and between columns in the ultrasound regions that show tissue, or why not."""
    spacings = []
    for region in values(file, "SequenceOfUltrasoundRegions"):
        units = {number(region, f"PhysicalUnits{axis}Direction") for axis in "XY"}
        spacing = tuple(round(10 * abs(number(region, f"PhysicalDelta{axis}") or 0), 9) for axis in "YX")
        if units == {_CENTIMETRES} and number(region, "RegionSpatialFormat") in (None, _TISSUE_PLANE) and all(spacing):
            # Cutting off a banner keeps the scale and the width. After any other change, the scale is not known.
            if (number(region, "RegionLocationMaxX1") or 0) > 1.02 * file.Columns:
                return None, (_RESIZED,)
            spacings.append(spacing)
    if not spacings:
        return None
    return (spacings[0], ()) if np.allclose(spacings, spacings[0], rtol=0.005) else (None, (_MIXED_SCALES,))
