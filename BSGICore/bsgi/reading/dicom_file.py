"""Opening a DICOM file in bounded memory, and taking values from headers that bend the standard."""

import io
import itertools
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydicom import Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.filereader import read_partial
from pydicom.multival import ConstrainedList
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import STR_VR

from bsgi.errors import InputError
from bsgi.reading.formats import DICOM, refusing
from bsgi.reading.limits import MAX_DEFLATED_BYTES, MAX_DICOM_ELEMENTS, require_within

_PIXEL_GROUP = 0x7FE00000
_DEFER_BYTES = 2**22  # larger values stay on disk until the header has passed the limits
_ESCAPE = b"\x1b"  # starts another character set
_CHUNK = 2**12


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


@contextmanager
def opened_dicom(path: Path, *, pixels: bool) -> Iterator[Dataset]:
    """The file's dataset. pydicom parses values when they are used, so the block's failures are refusals too."""
    elements = itertools.count(1)

    def stop(tag: int, vr: str | None, length: int) -> bool:
        require_within(path, next(elements), MAX_DICOM_ELEMENTS, "or more header elements")
        return not pixels and int(tag) >= _PIXEL_GROUP

    with refusing(path, DICOM), config.disable_value_validation():
        with _BoundedFile(io.FileIO(str(path))) as stream:
            dataset = read_partial(stream, stop, defer_size=_DEFER_BYTES, force=True)
        yield dataset


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """An element's values or items: none if it is missing or empty. Numbers that are stored as text may stay text."""
    tag, is_text = _definition(keyword)
    element = dataset.get_item(tag)
    if element is None:
        return []
    stored = element.value
    # Building pydicom's value objects would take half the time of reading a view, and plain ASCII needs none.
    if is_text and isinstance(stored, bytes) and stored.isascii() and _ESCAPE not in stored:
        plain = stored.decode().strip(" \0")
        return [part.strip() for part in plain.split("\\")] if plain else []
    try:
        value = dataset[tag].value
    except (ValueError, OverflowError):
        return []
    if isinstance(value, ConstrainedList | list):
        return list(value)
    return [] if value is None or value == "" else [value]


@cache
def _definition(keyword: str) -> tuple[BaseTag, bool]:
    return Tag(keyword), dictionary_VR(keyword) in STR_VR


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(map(str, values(dataset, keyword))).strip()


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    try:
        found = [float(value) for value in values(dataset, keyword)]
    except (ValueError, TypeError):
        return []
    return found if all(map(math.isfinite, found)) else []


def number(dataset: Dataset, keyword: str) -> float | None:
    return next(iter(numbers(dataset, keyword)), None)


def positive(dataset: Dataset, keyword: str) -> float | None:
    """Vendors write zero for an amount that they do not know."""
    value = number(dataset, keyword)
    return value if value and value > 0 else None


def pixel_spacing(dataset: Dataset) -> tuple[float, float] | None:
    """Millimetres between rows and between columns."""
    spacing = numbers(dataset, "PixelSpacing")
    return (spacing[0], spacing[-1]) if 1 <= len(spacing) <= 2 and min(spacing) > 0 else None


def frames_shape(path: Path, dataset: Dataset) -> tuple[int, int, int]:
    """(frames, rows, columns), as the header claims."""
    rows, columns = number(dataset, "Rows"), number(dataset, "Columns")
    if rows is None or columns is None:
        kind = text(dataset, "Modality") or "unknown"
        raise InputError(f"{path} holds no image: it is cut short, or another kind of DICOM file (modality {kind}).")
    return int(number(dataset, "NumberOfFrames") or 1), int(rows), int(columns)
