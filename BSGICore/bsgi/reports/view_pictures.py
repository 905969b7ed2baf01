"""Small fixed pictures of 2D images, for lists and galleries."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bsgi.core.boxes import bounds
from bsgi.core.files import whole_file

LARGEST_SIDE = 384
THUMBNAIL_SIDE = 64
OUTLINE_COLOUR = (34, 211, 238)
_RING = 255  # the level of a thumbnail that has that colour
_PALETTE = bytes([*(level for level in range(_RING) for _ in "RGB"), *OUTLINE_COLOUR])


def grey_picture(pixels: np.ndarray, white: float | None = None, brightest: int = 255) -> Image.Image:
    """Black at zero. By default `white` is a high percentile, so that a faulty pixel does not darken the rest."""
    if white is None:
        ordered = np.sort(pixels, axis=None)  # partitioning is slower where many pixels are equal
        low = min(float(ordered[0]), 0.0)
        pixels, white = pixels - low, float(ordered[-1 - pixels.size // 2000]) - low
    picture = Image.fromarray(
        ((pixels * (brightest / (white if white > 0 else 1))).clip(0, brightest) + 0.5).astype("B")
    )
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    return picture


def write_thumbnail(path: Path, pixels: np.ndarray, masks: list[np.ndarray], white: float | None = None) -> None:
    """The view with a ring round each outline."""
    picture = grey_picture(pixels, white, _RING - 1)
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX)
    picture.putpalette(_PALETTE)
    scale = picture.width / pixels.shape[1]
    for rows, columns in map(bounds, masks):
        corners = np.array([columns.start, rows.start, columns.stop, rows.stop]) * scale + (-2, -2, 2, 2)
        ImageDraw.Draw(picture).ellipse(corners.tolist(), outline=_RING)
    with whole_file(path) as scratch:
        picture.save(scratch, compress_level=1)
