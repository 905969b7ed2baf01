"""One frame of a DICOM file that is not a gamma image, such as ultrasound, in grey."""

from pathlib import Path

import numpy as np
from pydicom.pixels import apply_color_lut

from bsgi.core.flags import Flag
from bsgi.core.image import Geometry, Image
from bsgi.reading.colour import grey_and_colour
from bsgi.reading.dicom_file import DicomFile
from bsgi.reading.dicom_pixels import rescale, stored_pixels
from bsgi.reading.dicom_values import Elements, frames_shape, items, number, pixel_spacing, text
from bsgi.reading.pictures import frame_index

_MIXED_SCALES = Flag("mixed_scales", "its regions have different scales, so the pixel size is unknown")
_CENTIMETRES = 3  # a region's physical unit
_TISSUE_PLANE = 1  # a region's spatial format, unlike M-mode and spectral traces


def read_frame(path: Path, file: DicomFile, modality: str, frame: int | None) -> Image:
    """`frame` counts from 1, and a clip needs it."""
    index = frame_index(path, frames_shape(path, file)[0], frame)
    pixels, colour = stored_pixels(file, index)[0], None
    photometric = text(file, "PhotometricInterpretation")
    if photometric == "PALETTE COLOR":
        pixels = apply_color_lut(pixels, file.dataset)
    if pixels.ndim == 3:
        pixels, colour = grey_and_colour(pixels)
    elif photometric == "MONOCHROME1":
        pixels = 2 ** int(file.dataset.BitsStored) - 1 - pixels.astype(np.float32)
    slope, intercept = rescale(file)
    spacings = _region_spacings(file)
    spacing = next(iter(spacings)) if len(spacings) == 1 else None if spacings else pixel_spacing(file)
    flags = (_MIXED_SCALES,) if len(spacings) > 1 else ()
    return Image(pixels.astype(np.float32) * slope + intercept, Geometry(spacing), str(path), modality, flags, colour)


def _region_spacings(file: Elements) -> set[tuple[float, float]]:
    """Millimetres between rows and between columns in each ultrasound region that shows tissue."""
    spacings = set()
    for region in items(file, "SequenceOfUltrasoundRegions"):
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
