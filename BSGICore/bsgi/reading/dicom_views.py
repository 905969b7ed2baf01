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
from bsgi.reading.dicom import frames_shape, number, opened_dicom, pixel_spacing, rescale, text, values
from bsgi.reading.dicom_pixels import stored_pixels
from bsgi.reading.gamma import StoredHeads, is_screenshot, read_gamma
from bsgi.reading.header import Header, read_header
from bsgi.reading.pictures import frame_index, grey_and_colour

_MIXED_SCALES = Flag("mixed_scales", "its regions have different scales, so the pixel size is unknown")
_CENTIMETRES = 3  # a region's physical unit
_TISSUE_PLANE = 1  # a region's spatial format, unlike M-mode and spectral traces
_SCREEN_MODALITIES = ("", "OT", "SC")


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
                if header.modality in _SCREEN_MODALITIES and is_screenshot(file):
                    image = replace(image, flags=(*image.flags, SCREENSHOT))
                return image, header
            else:
                raise InputError(f"{path} is not an NM image, so it cannot be one head of a view.")
    stored.sort(key=lambda part: part.header.head or 1)
    return _joined(paths, stored, companions), stored[0].header


def _joined(paths: Sequence[Path], stored: list[StoredHeads], companions: Sequence[Sequence[Path]]) -> View:
    stacks = [stack for part in stored for stack in part.frames]
    grids = {(stack.shape, part.header.spacing_mm) for part in stored for stack in part.frames}
    if len(stacks) > 2 or len(grids) > 1:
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
    elif photometric == "MONOCHROME1":
        pixels = 2 ** int(file.BitsStored) - 1 - pixels.astype(np.float32)
    slope, intercept = rescale(file)
    spacings = _region_spacings(file)
    spacing = next(iter(spacings)) if len(spacings) == 1 else None if spacings else pixel_spacing(file)
    flags = (_MIXED_SCALES,) if len(spacings) > 1 else ()
    return Image(pixels.astype(np.float32) * slope + intercept, Geometry(spacing), str(path), modality, flags, colour)


def _region_spacings(file: Dataset) -> set[tuple[float, float]]:
    """Millimetres between rows and between columns in each ultrasound region that shows tissue."""
    spacings = set()
    for region in values(file, "SequenceOfUltrasoundRegions"):
        units = {number(region, f"PhysicalUnits{axis}Direction") for axis in "XY"}
        down, across = (round(10 * abs(number(region, f"PhysicalDelta{axis}") or 0), 9) for axis in "YX")
        if (
            units == {_CENTIMETRES}
            and number(region, "RegionSpatialFormat") in (None, _TISSUE_PLANE)
            and down
            and across
        ):
            spacings.add((down, across))
    return spacings
