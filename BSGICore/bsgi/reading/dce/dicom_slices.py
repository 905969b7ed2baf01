"""The slices of a classic or enhanced MR file, from its header."""

import re
from collections.abc import Callable
from typing import Any

from pydicom.datadict import keyword_for_tag

from bsgi.reading.dce.slices import SeriesHeader, Slice
from bsgi.reading.dicom_file import DicomFile
from bsgi.reading.dicom_pixels import plain_bits, rescale
from bsgi.reading.dicom_values import Elements, items, number, numbers, tags_of, text

# Where there are several, the first that a file has is used.
_SERIES_KEYWORDS = {
    "patient": "PatientID",
    "study": "StudyInstanceUID",
    "date": "StudyDate",
    "uid": "SeriesInstanceUID",
    "number": "SeriesNumber",
    "description": "SeriesDescription ProtocolName",
    "image_type": "FrameType ImageType",
    "sequence": "ScanningSequence",
    "options": "ScanOptions SpectrallySelectedSuppression",
    "repetition_ms": "RepetitionTime",
    "echo_ms": "EchoTime EffectiveEchoTime",
    "flip_degrees": "FlipAngle",
    "thickness_mm": "SliceThickness",
    "laterality": "Laterality ImageLaterality FrameLaterality",
    "rows": "Rows",
    "columns": "Columns",
    "bits": "BitsAllocated",
    "signed": "PixelRepresentation",
    "pixel_mm": "PixelSpacing",
    "orientation": "ImageOrientationPatient",
}
_SHARED_TAGS = tags_of(" ".join(_SERIES_KEYWORDS.values())) + tags_of(
    "SpecificCharacterSet SamplesPerPixel PhotometricInterpretation BitsStored"
)
# All that `slices_of` looks at.
SLICE_TAGS = _SHARED_TAGS + tags_of(
    "SOPInstanceUID ImagePositionPatient InstanceNumber ContrastBolusAgent RescaleSlope RescaleIntercept "
    "TemporalPositionIndex TemporalPositionIdentifier FrameAcquisitionDateTime AcquisitionTime TriggerTime "
    "AcquisitionNumber SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence"
)
_LAST_HEADER: dict[str, SeriesHeader] = {}
_SUPPRESSION = {"FS", "WE", "SFS", "FAT", "W", "WATER"}
_NO_AGENT = {"", "no", "none", "n", "0", "na", "n/a"}
_TIME = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?")


def slices_of(file: DicomFile) -> list[Slice]:
    """A value that cannot be parsed is taken to be missing."""
    frames = items(file, "PerFrameFunctionalGroupsSequence")
    if not frames:
        return [_slice(file, None, file)]
    shared = _with_topics(file, items(file, "SharedFunctionalGroupsSequence"))
    return [_slice(file, index, _with_topics(shared, [frame])) for index, frame in enumerate(frames)]


def _with_topics(header: Elements, groups: list[Elements]) -> Elements:
    """Enhanced MR keeps most values one level down, in a sequence for each topic. They overrule those of `header`."""
    names = [(group, keyword_for_tag(tag)) for group in groups for tag in group.by_tag]
    topics = [topic for group, name in names if name.endswith("Sequence") for topic in items(group, name)[:1]]
    filled = [element for topic in reversed(topics) for element in topic.by_tag.values() if element.value]
    return Elements([*header.by_tag.values(), *filled])


def _slice(file: DicomFile, frame: int | None, header: Elements) -> Slice:
    slope, intercept = rescale(header)
    return Slice(
        header=_shared_header(header, file.syntax),
        path=file.path,
        frame=frame,
        uid=text(header, "SOPInstanceUID"),
        position=tuple(numbers(header, "ImagePositionPatient")),
        instance=number(header, "InstanceNumber") if frame is None else None,
        temporal=number(header, "TemporalPositionIndex", "TemporalPositionIdentifier"),
        acquired_s=_seconds(text(header, "FrameAcquisitionDateTime")[8:] or text(header, "AcquisitionTime")),
        trigger_ms=number(header, "TriggerTime"),
        acquisition=number(header, "AcquisitionNumber"),
        contrast=text(header, "ContrastBolusAgent").casefold() not in _NO_AGENT,
        slope=slope,
        intercept=intercept,
    )


def _shared_header(header: Elements, syntax: str) -> SeriesHeader:
    """Values are parsed again only when their bytes change."""
    key = syntax + repr([getattr(element, "value", None) for element in map(header.by_tag.get, _SHARED_TAGS)])
    if (found := _LAST_HEADER.get(key)) is None:
        _LAST_HEADER.clear()
        found = _LAST_HEADER[key] = _series_header(header, syntax)
    return found


def _series_header(header: Elements, syntax: str) -> SeriesHeader:
    def read(parse: Callable[..., Any], *fields: str) -> dict[str, Any]:
        return {field: parse(header, *_SERIES_KEYWORDS[field].split()) for field in fields}

    found: dict[str, Any] = (
        read(text, "patient", "study", "date", "uid", "description", "laterality")
        | read(_codes, "image_type", "sequence", "options")
        | read(number, "number", "repetition_ms", "echo_ms", "flip_degrees", "thickness_mm")
        | {field: tuple(value) for field, value in read(numbers, "pixel_mm", "orientation").items()}
    )
    found["number"] = None if found["number"] is None else int(found["number"])
    suppressed = not _SUPPRESSION.isdisjoint(found.pop("options") + found["image_type"])
    size = tuple(int(length) for length in read(number, "rows", "columns").values() if length)
    bits, signed = read(number, "bits", "signed").values()
    stored_type = f"{'int' if signed else 'uint'}{bits:g}" if bits in (8, 16) else ""
    return SeriesHeader(
        **found, size=size, fat_suppressed=suppressed, stored_type=stored_type, plain_bits=plain_bits(header, syntax)
    )


def _codes(header: Elements, *keywords: str) -> tuple[str, ...]:
    return tuple(code.strip() for code in text(header, *keywords).upper().split("\\") if code)


def _seconds(time: str) -> float | None:
    match = _TIME.match(time)
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0) if match else None
