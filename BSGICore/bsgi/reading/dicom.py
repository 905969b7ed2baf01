"""Open a DICOM file in bounded memory, and take values from headers that bend the standard."""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, config
from pydicom.datadict import keyword_for_tag
from pydicom.dataelem import DataElement, RawDataElement, convert_raw_data_element
from pydicom.filereader import read_partial
from pydicom.multival import ConstrainedList
from pydicom.pixels import apply_modality_lut
from pydicom.tag import BaseTag, Tag
from pydicom.uid import UID
from pydicom.valuerep import AMBIGUOUS_VR

from bsgi.errors import InputError
from bsgi.reading.formats import DICOM, refusing
from bsgi.reading.limits import MAX_DEFLATED_BYTES, MAX_DICOM_ELEMENTS, require_within

tag_of = cache(Tag)  # pydicom finds an element several times faster by its tag than by its keyword
_PIXEL_GROUP, _PIXEL_DATA = 0x7FE00000, 0x7FE00010
_DEFER_BYTES = 2**22  # larger values stay on disk until the header has passed the limits
_CHUNK = 2**12
_PRIVATE = 0x10000  # the bit of a tag that makes its group odd
_ROUNDING = 1e-4
_NO_UNITS = ("", "normalized", "us", "no units")
_PHILIPS_CREATOR, _PHILIPS_BLOCKS = "philips mr imaging dd 001", [Tag(0x2005, block) for block in range(0x10, 0x20)]
_SCALE_INTERCEPT, _SCALE_SLOPE = 0x0D, 0x0E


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


def values(header: Dataset, keyword: str | int) -> list[Any]:
    """An element's values, or a sequence's items. There are none if it is missing, empty or malformed."""
    if (tag := tag_of(keyword)) not in header.keys():  # noqa: SIM118 - several times faster, and most are missing
        return []
    try:
        value = _element(header, tag).value
    except (ValueError, OverflowError):
        return []
    if isinstance(value, (list, ConstrainedList)):
        return list(value)
    return [] if value is None or value in ("", b"") else [value]


def _element(header: Dataset, tag: BaseTag) -> DataElement:
    """Most elements are the same in all of a cohort's files, and are parsed once. So they must not be changed."""
    raw, charset = header.get_item(tag, keep_deferred=True), header.original_character_set
    if isinstance(raw, RawDataElement) and raw.value and raw.length <= _CHUNK and charset and not tag & _PRIVATE:
        encodings = charset if isinstance(charset, str) else "\\".join(charset)
        element = _parsed(int(tag), raw.VR, raw.value, raw.is_implicit_VR, raw.is_little_endian, encodings)
        if element.VR not in AMBIGUOUS_VR:  # which other elements decide
            return element
    return header[tag]


@lru_cache(maxsize=1024)
def _parsed(tag: int, vr: str | None, value: bytes, implicit: bool, little: bool, encodings: str) -> DataElement:
    raw = RawDataElement(Tag(tag), vr, len(value), value, 0, implicit, little)
    return convert_raw_data_element(raw, encoding=encodings.split("\\"))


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
    """The slope and intercept that turn stored values into what was measured."""
    slope, intercept = number(header, "RescaleSlope") or 1.0, number(header, "RescaleIntercept") or 0.0
    if math.isclose(slope, 1, abs_tol=_ROUNDING) and abs(intercept) < _ROUNDING:
        mapping = next(iter(values(header, "RealWorldValueMappingSequence")), header)
        slope = number(mapping, "RealWorldValueSlope") or 1.0
        intercept = number(mapping, "RealWorldValueIntercept") or 0.0
    # Philips scales each MR series to fill its bits. Only a map in physical units has undone that already.
    if (scale := philips_scale(header)) and text(header, "RescaleType").lower() in _NO_UNITS:
        offset = _philips_value(header, _SCALE_INTERCEPT)
        return 1 / scale, intercept / (slope * scale) if offset is None else -offset / scale
    return slope, intercept


def philips_scale(header: Dataset) -> float | None:
    """Philips' private Scale Slope, by which the scanner multiplied its values to store them."""
    scale = _philips_value(header, _SCALE_SLOPE)
    return scale if scale and 0 < scale < math.inf else None


def _philips_value(header: Dataset, offset: int) -> float | None:
    if "philips" not in text(header, "Manufacturer").lower() and _PHILIPS_BLOCKS[0] not in header:
        return None
    creators = {tag: str(header[tag].value).strip().lower() for tag in _PHILIPS_BLOCKS if tag in header}
    # An anonymiser may keep the value and drop its creator, which is nearly always the first.
    block = next((tag for tag, name in creators.items() if name == _PHILIPS_CREATOR), None)
    if block is None and _PHILIPS_BLOCKS[0] in creators:
        return None
    element = header.get(Tag(0x2005, (block or _PHILIPS_BLOCKS[0]).element << 8 | offset))
    if element is None or element.is_empty:
        return None
    return struct.unpack("<f", element.value)[0] if isinstance(element.value, bytes) else float(element.value)


def measured_values(stored: np.ndarray, header: Dataset) -> np.ndarray:
    """Stored values after the file's lookup table or scale. They are the same array if it has neither."""
    if values(header, "ModalityLUTSequence"):
        return apply_modality_lut(stored, header).astype(np.float32)
    slope, intercept = rescale(header)
    return stored if (slope, intercept) == (1, 0) else stored.astype(np.float32) * slope + intercept


def frames_shape(path: Path, header: Dataset) -> tuple[int, int, int]:
    """(frames, rows, columns), as the header claims."""
    rows, columns = number(header, "Rows"), number(header, "Columns")
    if rows is None or columns is None:
        kind = UID(text(header, "SOPClassUID"))
        if kind.keyword and "Image" not in kind.keyword and "Segmentation" not in kind.keyword:
            raise InputError(f"{path} holds no image: it is a DICOM file of the class {kind.name}.")
        modality = text(header, "Modality") or "unknown"
        raise InputError(f"{path} holds no image: it is cut short, or another kind of DICOM (modality {modality}).")
    return int(number(header, "NumberOfFrames") or 1), int(rows), int(columns)


def frame_headers(file: Dataset) -> list[Dataset]:
    """All that holds for each frame of an enhanced file; nothing for a classic one."""
    if not (frames := values(file, "PerFrameFunctionalGroupsSequence")):
        return []
    shared = _with_topics(file, values(file, "SharedFunctionalGroupsSequence"))
    return [_with_topics(shared, [frame]) for frame in frames]


def _with_topics(header: Dataset, groups: list[Dataset]) -> Dataset:
    """Such a file keeps most values one level down, in a sequence for each topic. They overrule `header`."""
    tags = [(group, tag) for group in groups for tag in group.keys()]  # noqa: SIM118 - a dataset iterates over elements
    topics = [
        topic for group, tag in tags if _is_topic(tag) for topic in values(group, tag)[:1] if isinstance(topic, Dataset)
    ]
    filled = {tag: each for topic in reversed(topics) for tag, each in topic.items() if each.value not in (None, b"")}
    return Dataset({**dict(header.items()), **filled})


def _is_topic(tag: BaseTag) -> bool:
    """Philips keeps each frame's scale in a private sequence."""
    return keyword_for_tag(tag).endswith("Sequence") or (tag.group == 0x2005 and tag.element & 0xFF == 0x0F)
