"""Limit how large a file may be. Each limit is checked against the header, before any pixel is unpacked."""

import math
from collections.abc import Sequence
from pathlib import Path

from bsgi.errors import InputError

MAX_PLANE_PIXELS = 2**25  # a mammogram has about half of this
MAX_FRAMES = 4096
MAX_VOLUME_VALUES = 2**28  # 512 x 512 x 1024
MAX_GAMMA_VALUES = 2**26  # 256 x 256 x 1024
MAX_DEFLATED_BYTES = 2**26
MAX_RLE_FRAME_BYTES = 2**22  # such a frame can unpack to 64 times its size
MAX_DICOM_ELEMENTS = 20_000
MAX_SEGMENTS = 255


def require_within(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{path} is too large: it has {size:,} {unit}, and the limit is {limit:,}.")


def require_shape(path: Path, shape: tuple[int, ...], most_values: int = MAX_VOLUME_VALUES) -> None:
    """`shape` ends in rows and columns."""
    if min(shape) < 1:
        raise InputError(f"{path} has no pixels: its size is {shape_text(shape)}.")
    require_within(path, math.prod(shape[-2:]), MAX_PLANE_PIXELS, "pixels in a frame")
    require_within(path, math.prod(shape[:-2]), MAX_FRAMES, "frames")
    require_within(path, math.prod(shape), most_values, "pixels in all")


def require_few_segments(path: Path, count: int, shape: tuple[int, ...]) -> None:
    require_within(path, count, min(MAX_SEGMENTS, 4 * MAX_VOLUME_VALUES // math.prod(shape)), "segments")


def listed(names: Sequence[str], most: int) -> str:
    """A list for a message. If it is long, its middle is left out."""
    return ", ".join(names if len(names) <= most else [*names[: most - 1], "...", names[-1]])


def shape_text(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))
