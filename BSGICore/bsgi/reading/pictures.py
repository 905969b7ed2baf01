"""Read PNG, JPEG, TIFF and BMP, and turn colour into grey. Dots per inch say nothing about the patient."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core.flags import Flag
from bsgi.core.image import Geometry, Image
from bsgi.errors import InputError
from bsgi.reading.formats import refusing
from bsgi.reading.limits import MAX_FRAMES, MAX_PLANE_PIXELS, require_shape, require_within

OBLONG_PIXELS = Flag("oblong_pixels", "only the shape of its pixels is known")
_PHOTOMETRIC, _ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _SAMPLE_FORMAT = 262, 274, 282, 283, 339  # TIFF tags
_GREY_MODES = ("1", "L", "I", "F", "I;16", "I;16L", "I;16B")
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)  # ITU-R 601, as in DICOM's YBR
_STRONGEST_TINT = 0.35
_SAMPLING = 17  # the tint is found from one pixel in so many
_COLOURED = 36  # levels of 255 away from the tint: above JPEG's fringes, below the dullest Doppler


class NoFrameError(InputError):
    """A clip was read without a choice among its `frames`."""

    def __init__(self, message: str, frames: int = 0) -> None:
        super().__init__(message)
        self.frames = frames


def proposed_frame(frame: int) -> Flag:
    return Flag("frame_proposed", f"frame {frame} of the clip was proposed; a `frame` column chooses another")


def read_picture(path: Path, file_format: str, frame: int | None = None) -> Image:
    with _opened(path, file_format, frame) as picture:
        tallness = _pixel_tallness(picture)
        return with_pixel_shape(grey_image(_upright_array(path, picture), 2, Geometry(), path), tallness)


def with_pixel_shape(image: Image, tallness: float) -> Image:
    """An image of no known size, whose pixels are `tallness` times as tall as wide. `calibrated` must follow."""
    if math.isclose(tallness, 1, rel_tol=0.02):
        return image
    return replace(image, geometry=Geometry((tallness, 1.0)), flags=(*image.flags, OBLONG_PIXELS))


def grey_image(stored: np.ndarray, dimensions: int, geometry: Geometry, path: Path) -> Image:
    """An image of floats that hold the stored values exactly. An axis beyond `dimensions` is colour."""
    if stored.ndim > dimensions:
        grey, colour = grey_and_colour(stored)
        return Image(grey, geometry, str(path), colour=colour)
    pixels = stored.astype(np.result_type(stored.dtype, np.float32), copy=False)
    return Image(pixels, geometry, str(path), stored_type=stored.dtype.name if stored.dtype.kind in "iu" else "")


def picture_array(path: Path, file_format: str) -> np.ndarray:
    """The picture as it is displayed: (rows, columns) if grey, or else with a last axis of RGB or RGBA."""
    with _opened(path, file_format, None) as picture:
        return _upright_array(path, picture)


def exif_orientation(path: Path, file_format: str) -> int:
    """1 if the picture is displayed as it is stored. From 5 to 8, its rows are displayed as columns."""
    with _opened(path, file_format, 1) as picture:
        return _orientation(picture)


@contextmanager
def _opened(path: Path, file_format: str, frame: int | None) -> Iterator[Any]:
    import PIL.Image

    # Given a path, Pillow maps a turned TIFF into memory with its width and height swapped.
    with refusing(path, file_format), path.open("rb") as stream:
        try:
            picture = PIL.Image.open(stream, formats=[file_format])
        except PIL.Image.DecompressionBombError as error:
            raise InputError(f"{path} is too large: the limit is {MAX_PLANE_PIXELS:,} pixels in a frame.") from error
        with picture:
            count = 1 if file_format == "JPEG" else getattr(picture, "n_frames", 1)  # a camera may add previews
            picture.seek(frame_index(path, count, frame))
            require_shape(path, picture.size)
            yield picture


def _orientation(picture: Any) -> int:
    # Asking a PNG for its EXIF decodes its pixels, and forgets how many bits they had.
    has_exif = picture.format != "PNG" or "exif" in picture.info
    return orientation if has_exif and (orientation := picture.getexif().get(_ORIENTATION)) in range(1, 9) else 1


def _pixel_tallness(picture: Any) -> float:
    """From the resolutions across and down, whose ratio holds even where their unit means nothing."""
    stated = (picture.info.get(key) for key in ("jfif_density", "aspect", "resolution", "dpi"))
    across, down = next(filter(None, stated), (1, 1))
    if picture.format == "TIFF" and not {_X_RESOLUTION, _Y_RESOLUTION} <= picture.tag_v2.keys():
        return 1.0
    tallness = float(across) / float(down) if across > 0 and down > 0 else 1.0
    return 1 / tallness if _orientation(picture) > 4 else tallness


def _upright_array(path: Path, picture: Any) -> np.ndarray:
    import PIL.ImageOps

    tags = dict(getattr(picture, "tag_v2", {}))
    is_cut_to_8_bits = picture.mode not in _GREY_MODES and re.search(";16[BLN]", str(picture.tile))
    PIL.ImageOps.exif_transpose(picture, in_place=True)
    pixels = np.asarray(picture if picture.mode in (*_GREY_MODES, "RGB", "RGBA") else picture.convert("RGBA"))
    if is_cut_to_8_bits and pixels[..., :3].max() < 64:
        raise InputError(f"{path} has dim 16-bit colour, of which only the top 8 bits are read. Save it in grey.")
    if picture.mode == "L" and tags.get(_SAMPLE_FORMAT) == (2,):  # Pillow takes signed bytes as unsigned
        return pixels.view(np.int8)
    if tags.get(_PHOTOMETRIC) == 0 and picture.mode not in ("1", "L"):  # white is zero; Pillow inverts only those two
        return ~pixels if pixels.dtype.kind == "u" else pixels.max() - pixels
    return pixels


def frame_index(path: Path, count: int, frame: int | None) -> int:
    """The index of the user's `frame`, which counts from 1."""
    require_within(path, count, MAX_FRAMES, "frames")
    if frame is None and count > 1:
        raise NoFrameError(f"{path} has {count} frames. Choose one, from 1 to {count}, in a `frame` column.", count)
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
