"""PNG, JPEG, TIFF and BMP. A picture's dots per inch say nothing about the patient, so it has no pixel size."""

from pathlib import Path

import numpy as np

from bsgi.core.image import Geometry, Image
from bsgi.errors import InputError
from bsgi.reading.colour import grey_and_colour
from bsgi.reading.formats import refusing
from bsgi.reading.limits import MAX_FRAMES, MAX_PLANE_PIXELS, require_shape, require_within

_GREY_MODES = ("1", "L", "I", "F", "I;16", "I;16L", "I;16B")


def read_picture(path: Path, file_format: str, frame: int | None = None) -> Image:
    return grey_image(picture_array(path, file_format, frame), 2, Geometry(), path)


def grey_image(stored: np.ndarray, dimensions: int, geometry: Geometry, path: Path) -> Image:
    """An image of floats that hold the stored values exactly. An axis beyond `dimensions` is colour."""
    if stored.ndim > dimensions:
        grey, colour = grey_and_colour(stored)
        return Image(grey, geometry, str(path), colour=colour)
    pixels = stored.astype(np.result_type(stored.dtype, np.float32), copy=False)
    return Image(pixels, geometry, str(path), stored_type=stored.dtype.name if stored.dtype.kind in "iu" else "")


def picture_array(path: Path, file_format: str, frame: int | None = None) -> np.ndarray:
    """(rows, columns) if grey, or else with a last axis of RGB or RGBA."""
    import PIL.Image

    with refusing(path, file_format):
        try:
            picture = PIL.Image.open(path, formats=[file_format])
        except PIL.Image.DecompressionBombError as error:
            raise InputError(f"{path} is too large: the limit is {MAX_PLANE_PIXELS:,} pixels in a frame.") from error
        with picture:
            picture.seek(frame_index(path, getattr(picture, "n_frames", 1), frame))
            require_shape(path, picture.size)
            if picture.mode in (*_GREY_MODES, "RGB", "RGBA"):
                return np.asarray(picture)
            return np.asarray(picture.convert("RGBA"))


def frame_index(path: Path, count: int, frame: int | None) -> int:
    """The index of the user's `frame`, which counts from 1."""
    require_within(path, count, MAX_FRAMES, "frames")
    if frame is None and count > 1:
        raise InputError(f"{path} is a clip of {count} frames. Choose one, from 1 to {count}, in a `frame` column.")
    if frame is not None and not 1 <= frame <= count:
        raise InputError(f"{path} has no frame {frame}: its frames are numbered 1 to {count}.")
    return (frame or 1) - 1
