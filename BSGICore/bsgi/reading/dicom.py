"""Open a DICOM file in bounded memory, and take values from headers that bend the standard."""

import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydicom import Dataset, config
from pydicom.filereader import read_partial
from pydicom.multival import ConstrainedList
from pydicom.tag import Tag

from bsgi.errors import InputError
from bsgi.reading.formats import DICOM, refusing
from bsgi.reading.limits import MAX_DEFLATED_BYTES, MAX_DICOM_ELEMENTS, require_within

tag_of = cache(Tag)  # pydicom finds an element several times faster by its tag than by its keyword
_PIXEL_GROUP, _PIXEL_DATA = 0x7FE00000, 0x7FE00010
_DEFER_BYTES = 2**22  # larger values stay on disk until the header has passed the limits
_CHUNK = 2**12


@contextmanager
def opened_dicom(path: Path, *, pixels: bool) -> Iterator[Dataset]:
    """pydicom parses a value when it is used, so a failure anywhere in the block is a refusal that names the file."""
    tags = [0]

    def is_at_end(tag: int, _vr: str | None, _length: int) -> bool:
        require_within(path, len(tags), MAX_DICOM_ELEMENTS, "or more header elements")
        tags.append(int(tag))
        return tags[-2] == _PIXEL_DATA if pixels else tags[-1] >= _PIXEL_GROUP  # padding may follow the pixels

    with refusing(path, DICOM), config.disable_value_validation(), _BoundedFile(io.FileIO(str(path))) as stream:
        yield read_partial(stream, is_at_end, defer_size=_DEFER_BYTES, force=True)


class _BoundedFile(io.BufferedReader):
    """pydicom reads to the end of a file only to inflate it, and would inflate any amount."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size >= 0:
            return super().read(size)
        packed = super().read(MAX_DEFLATED_BYTES)
        inflater, unpacked = zlib.decompressobj(-zlib.MAX_WBITS), 0
        for start in range(0, len(packed), _CHUNK):
            unpacked += len(inflater.decompress(packed[start : start + _CHUNK]))
            if unpacked > MAX_DEFLATED_BYTES:
                raise InputError(f"{self.name} is too large: it unpacks to over {MAX_DEFLATED_BYTES:,} bytes.")
            if inflater.eof:
                break
        return packed


def values(header: Dataset, keyword: str) -> list[Any]:
    """An element's values, or a sequence's items. There are none if it is missing, empty or malformed."""
    try:
        value = header[tag_of(keyword)].value
    except (KeyError, ValueError, OverflowError):
        return []
    if isinstance(value, (list, ConstrainedList)):
        return list(value)
    return [] if value is None or value in ("", b"") else [value]


def text(header: Dataset, *keywords: str) -> str:
    """Here and below, of several keywords the first that has a value is used."""
    for keyword in keywords:
        if found := "\\".join(str(part).strip() for part in values(header, keyword)):
            return found
    return ""


def numbers(header: Dataset, *keywords: str) -> list[float]:
    for keyword in keywords:
        try:
            found = list(map(float, values(header, keyword)))
        except (ValueError, TypeError):
            continue
        if found and all(map(math.isfinite, found)):
            return found
    return []


def number(header: Dataset, *keywords: str) -> float | None:
    return next(iter(numbers(header, *keywords)), None)


def positive(header: Dataset, keyword: str) -> float | None:
    """Vendors write zero for an amount that they do not know."""
    value = number(header, keyword)
    return value if value and value > 0 else None


def pixel_spacing(header: Dataset) -> tuple[float, float] | None:
    """Millimetres between rows and between columns."""
    spacing = numbers(header, "PixelSpacing")
    return (spacing[0], spacing[-1]) if 1 <= len(spacing) <= 2 and min(spacing) > 0 else None


def rescale(header: Dataset) -> tuple[float, float]:
    """Slope and intercept."""
    return number(header, "RescaleSlope") or 1.0, number(header, "RescaleIntercept") or 0.0


def frames_shape(path: Path, header: Dataset) -> tuple[int, int, int]:
    """(frames, rows, columns), as the header claims."""
    rows, columns = number(header, "Rows"), number(header, "Columns")
    if rows is None or columns is None:
        kind = text(header, "Modality") or "unknown"
        raise InputError(f"{path} holds no image: it is cut short, or another kind of DICOM file (modality {kind}).")
    return int(number(header, "NumberOfFrames") or 1), int(rows), int(columns)
