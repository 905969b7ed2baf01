"""Read PNG, JPEG, TIFF and BMP, and turn colour into grey. Dots per inch say nothing about the patient."""

from pathlib import Path

import numpy as np

from bsgi.core.image import Geometry, Image
from bsgi.errors import InputError
from bsgi.reading.formats import refusing
from bsgi.reading.limits import MAX_FRAMES, MAX_PLANE_PIXELS, require_shape, require_within

_GREY_MODES = ("1", "L", "I", "F", "I;16", "I;16L", "I;16B")
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R 601, as in DICOM's YBR
_STRONGEST_TINT = 0.35
_SAMPLING = 17  # the tint is found from one pixel in so many
_COLOURED = 36  # levels of 255 away from the tint: above JPEG's fringes, below the dullest Doppler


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
        raise InputError(f"{path} has {count} frames. Choose one, from 1 to {count}, in a `frame` column.")
    if frame is not None and not 1 <= frame <= count:
        raise InputError(f"{path} has no frame {frame}: its frames are numbered 1 to {count}.")
    return (frame or 1) - 1


def grey_and_colour(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Luma as float32, and a map of the coloured pixels if there are any. The last axis is RGB or RGBA.

    Sixteen-bit colour is brought to 0-255. Alpha is ignored.
    """
    red, green, blue = (np.ascontiguousarray(picture[..., channel]) for channel in range(3))
    brightest = np.maximum(np.maximum(red, green), blue)
    spread = brightest - np.minimum(np.minimum(red, green), blue)
    scale = np.float32(1 / 257 if picture.dtype == np.uint16 and brightest.max() > 255 else 1)

    def levels(channel: np.ndarray) -> np.ndarray:
        return channel.astype(np.float32) * scale if scale != 1 else channel.astype(np.float32)

    if not spread.any():
        return levels(green), None
    grey = levels(red)
    grey *= _LUMA[0]
    grey += levels(green) * _LUMA[1]
    grey += levels(blue) * _LUMA[2]
    # A pixel's chroma is less than the spread of its channels, so few pixels need a closer look.
    vivid, flat_grey = np.flatnonzero(spread > int(_COLOURED / scale)), grey.ravel()
    chroma = np.zeros(len(vivid), np.float32)
    for channel in (red.ravel(), blue.ravel()) if len(vivid) else ():
        tint = _tint(levels(channel[::_SAMPLING]), flat_grey[::_SAMPLING])
        chroma += _beyond_tint(levels(channel[vivid]) - flat_grey[vivid], tint * 1.5 * flat_grey[vivid]) ** 2
    coloured = np.zeros(grey.shape, bool)
    coloured.flat[vivid[chroma > _COLOURED**2]] = True
    return grey, coloured if coloured.any() else None


def _tint(channel: np.ndarray, grey: np.ndarray) -> float:
    """Scanners tint B-mode blue or sepia, with a chroma that grows with brightness and fades towards white."""
    midtones = (grey > 30) & (grey < 200)
    tint = float(np.median((channel - grey)[midtones] / grey[midtones])) if midtones.any() else 0.0
    return tint if abs(tint) <= _STRONGEST_TINT else 0.0


def _beyond_tint(chroma: np.ndarray, most_tint: np.ndarray) -> np.ndarray:
    return chroma - chroma.clip(np.minimum(most_tint, 0), np.maximum(most_tint, 0))
