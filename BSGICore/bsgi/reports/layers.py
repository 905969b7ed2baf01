"""Arrays as the small PNG layers and SVG paths that a viewer stacks. A cohort has tens of thousands of them."""

import struct
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from markupsafe import Markup

from bsgi.core.boxes import bounds, widened
from bsgi.reports.page import data_uri

Colour = Sequence[int]  # red, green and blue, from 0 to 255

CLEAR_BELOW = 0.1  # of the colour range, as in the Slicer views
# Share of the range, then red, green, blue and opacity.
_HEAT_STOPS = (
    (0, 120, 0, 0, 0),
    (CLEAR_BELOW, 150, 0, 0, 0),
    (0.2, 200, 20, 0, 120),
    (0.6, 255, 120, 0, 170),
    (1, 255, 235, 60, 190),
)
HEAT_GRADIENT = Markup().join(
    Markup(f'<stop offset="{share}" stop-color="rgb({red},{green},{blue})" stop-opacity="{opacity / 255:.2f}"/>')
    for share, red, green, blue, opacity in _HEAT_STOPS
)
_HEAT_LEVELS = 32
_SHARES, *_CHANNELS = np.transpose(_HEAT_STOPS)
_HEAT = np.column_stack([np.interp(np.linspace(0, 1, _HEAT_LEVELS), _SHARES, each) for each in _CHANNELS])
_MOST_WINDOWS = 8  # a hot pixel or an injection site beyond this many would leave the tissue too few levels


class Layer(NamedTuple):
    """A picture, and the pixels of its image that it covers."""

    uri: Markup
    left: int
    top: int
    columns: int
    rows: int


class GreyCoding(NamedTuple):
    """How values from `floor` to `ceiling` become 256 levels, and the window from `low` to `high` that opens on them.

    With an `exponent` of 2 the levels follow the values' root, as counting noise does, so dim tissue keeps its detail.
    """

    low: float
    high: float
    floor: float
    ceiling: float
    exponent: int

    @classmethod
    def of(cls, images: Sequence[np.ndarray], window: tuple[float, float]) -> Self:
        low, high = map(float, window)
        if not (np.isfinite(high - low) and low < high):  # as of a blank image
            low, high = 0.0, 1.0
        if all(image.dtype == np.uint8 for image in images):
            return cls(low, high, 0.0, 255.0, 1)
        floor, brightest = min(low, 0.0), max(float(np.fmax.reduce(image, axis=None)) for image in images)
        windows = np.fmin(np.fmax((brightest - floor) / (high - floor), 1.5), _MOST_WINDOWS)
        return cls(low, high, floor, floor + float(windows) * (high - floor), 2)

    def layer(self, values: np.ndarray, detail: float = 1) -> Layer:
        """`detail` is the share of the rows and columns that is worth keeping."""
        levels = values
        if self.exponent == 2:
            shares = np.fmax((values - np.float32(self.floor)) * np.float32(255**2 / (self.ceiling - self.floor)), 0)
            levels = np.minimum(np.sqrt(shares) + 0.5, 255).astype(np.uint8)
        return Layer(_png(_reduced(levels, detail)), 0, 0, *values.shape[::-1])


def heat_layer(heatmap: np.ndarray, top: float, detail: float = 1) -> Layer | None:
    """Clear where the map is low or negative. None if that is everywhere."""
    box = bounds(heatmap > CLEAR_BELOW * top)
    if not box[0].stop:
        return None
    rows, columns = box = widened(box, (1, 1), heatmap.shape)
    levels = (np.fmin(np.fmax(heatmap[box] / top, 0), 1) * (_HEAT_LEVELS - 1) + 0.5).astype(np.uint8)
    return Layer(_png(_reduced(levels, detail), _HEAT), columns.start, rows.start, *levels.shape[::-1])


def class_layer(classes: np.ndarray, colours: Sequence[Colour]) -> Layer:
    palette = np.array([(0, 0, 0, 0), *((*colour, 255) for colour in colours)])
    return Layer(_png(classes.astype(np.uint8), palette), 0, 0, *classes.shape[::-1])


def outline_path(mask: np.ndarray) -> str:
    """An SVG path along the edges of the mask's pixels, each of which is one unit wide."""
    rows, columns = box = bounds(mask)
    padded = np.zeros((rows.stop - rows.start + 2, columns.stop - columns.start + 2), bool)
    padded[1:-1, 1:-1] = mask[box]
    y, x, length = _runs(padded[1:] != padded[:-1])
    level = np.column_stack([x + columns.start, y + rows.start, length])
    x, y, length = _runs((padded[:, 1:] != padded[:, :-1]).T)
    upright = np.column_stack([x + columns.start, y + rows.start, length])
    return ("M%d %dh%d" * len(level) + "M%d %dv%d" * len(upright)) % (
        *level.ravel().tolist(),
        *upright.ravel().tolist(),
    )


def _runs(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The line, start and length of each run, in lines that have one place of padding at each end."""
    lines, ends = np.nonzero(edges[:, 1:] != edges[:, :-1])
    return lines[::2], ends[::2], ends[1::2] - ends[::2]


def _reduced(levels: np.ndarray, detail: float) -> np.ndarray:
    if detail >= 1:
        return levels
    from PIL import Image

    rows, columns = (max(round(side * detail), 1) for side in levels.shape)
    return np.asarray(Image.fromarray(levels).resize((columns, rows), Image.Resampling.BOX))


def _png(levels: np.ndarray, palette: np.ndarray | None = None) -> Markup:
    """Grey, or coloured by rows of red, green, blue and opacity. Pillow is slower on pictures this small."""
    rows, columns = levels.shape
    lines = np.zeros((rows, columns + 1), np.uint8)  # each begins with 0: it is not filtered
    lines[:, 1:] = levels
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    chunks = [b"IHDR" + struct.pack(">IIBBxxx", columns, rows, 8, 0 if palette is None else 3)]
    if palette is not None:
        chunks += [
            b"PLTE" + palette[:, :3].astype(np.uint8).tobytes(),
            b"tRNS" + palette[:, 3].astype(np.uint8).tobytes(),
        ]
    chunks += [b"IDAT" + packer.compress(lines.data) + packer.flush(), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return Markup(data_uri(b"\x89PNG\r\n\x1a\n" + b"".join(framed), "image/png"))
