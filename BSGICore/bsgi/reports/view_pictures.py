"""Pictures of 2D images. There are thousands in a cohort, so they are small layers that the browser stacks."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bsgi.core.files import whole_file

LARGEST_SIDE = 384
THUMBNAIL_SIDE = 64
CLEAR_BELOW = 0.1  # of the colour range, as in the Slicer views
OUTLINE_COLOUR = (34, 211, 238)
# Share of the range, then red, green, blue and opacity.
HEAT_STOPS = np.array(
    [
        (0, 120, 0, 0, 0),
        (CLEAR_BELOW, 150, 0, 0, 0),
        (0.2, 200, 20, 0, 120),
        (0.6, 255, 120, 0, 170),
        (1, 255, 235, 60, 190),
    ]
)
_LEVELS = 64
_HEAT = np.column_stack(
    [np.interp(np.linspace(0, 1, _LEVELS), HEAT_STOPS[:, 0], channel) for channel in HEAT_STOPS.T[1:]]
).astype(np.uint8)


def grey_picture(pixels: np.ndarray) -> Image.Image:
    """Black at zero, and white at a high percentile, so that a faulty pixel does not darken the rest."""
    ordered = np.sort(pixels, axis=None)  # partitioning is slower where many pixels are equal
    low, top = min(float(ordered[0]), 0.0), float(ordered[-1 - pixels.size // 2000])
    picture = Image.fromarray(_levels(pixels - low, top - low, 256))
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    return picture


def heat_picture(heatmap: np.ndarray, top: float) -> Image.Image:
    """A layer that is clear where the map is low or negative."""
    picture = Image.fromarray(_levels(heatmap, top, _LEVELS))
    picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    picture.putpalette(_HEAT.tobytes(), "RGBA")
    return picture


def heat_gradient() -> str:
    """The colours of `heat_picture` as the stops of a CSS gradient."""
    return ", ".join(f"rgb({r:g} {g:g} {b:g} / {a / 255:.2f}) {share:.0%}" for share, r, g, b, a in HEAT_STOPS)


def outline_path(mask: np.ndarray) -> str:
    """An SVG path along the edges of the mask's pixels, each of which is one unit wide."""
    padded = np.pad(mask, 1)
    level = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1]).tolist()
    upright = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1]).tolist()
    return "".join([*(f"M{x} {y}h1" for y, x in level), *(f"M{x} {y}v1" for y, x in upright)])


def write_thumbnail(path: Path, pixels: np.ndarray, masks: list[np.ndarray]) -> None:
    """The view with a ring round each outline."""
    picture = grey_picture(pixels)
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX)
    picture = picture.convert("RGB")
    scale = picture.width / pixels.shape[1]
    for mask in masks:
        places = np.argwhere(mask)[:, ::-1] * scale
        ImageDraw.Draw(picture).ellipse([*(places.min(axis=0) - 2), *(places.max(axis=0) + 2)], outline=OUTLINE_COLOUR)
    with whole_file(path) as scratch:
        picture.save(scratch, compress_level=1)


def _levels(values: np.ndarray, top: float, count: int) -> np.ndarray:
    return (np.clip(values / (top if top > 0 else 1), 0, 1) * (count - 1)).round().astype(np.uint8)
