"""Describe the slices of a classic or enhanced MR file, from its header."""

import re
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from bsgi.reading.dce.volumes import SeriesHeader, Slice
from bsgi.reading.dicom import frame_headers, number, numbers, philips_scale, rescale, tag_of, text, values
from bsgi.reading.header import scanner_of

# All that `_series_header` looks at.
_SERIES_KEYWORDS = """
    SpecificCharacterSet PatientID StudyInstanceUID StudyDate SeriesInstanceUID SeriesNumber SeriesDescription
    ProtocolName FrameType ImageType ComplexImageComponent ScanningSequence ScanOptions SpectrallySelectedSuppression
    RepetitionTime EchoTime EffectiveEchoTime FlipAngle SliceThickness Laterality ImageLaterality FrameLaterality
    Rows Columns BitsAllocated PixelRepresentation PhotometricInterpretation ModalityLUTSequence PixelSpacing
    ImageOrientationPatient Manufacturer ManufacturerModelName
"""
_SERIES_TAGS = list(map(tag_of, _SERIES_KEYWORDS.split()))
_LAST_HEADER: dict[str, SeriesHeader] = {}
_SUPPRESSION = {"FS", "WE", "SFS", "FAT", "W", "WATER"}
_NO_AGENT = {"", "no", "none", "n", "0", "na", "n/a"}
_TIME = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?")


def slices_of(path: Path, file: Dataset) -> list[Slice]:
    """A value that cannot be parsed is taken to be missing."""
    frames = frame_headers(file)
    if not frames:
        piece = _slice(path, None, file)
        # Frames that have no groups of their own have no position either.
        return [piece._replace(position=()) if (number(file, "NumberOfFrames") or 1) > 1 else piece]
    return [_slice(path, index, frame) for index, frame in enumerate(frames)]


def _slice(path: Path, frame: int | None, header: Dataset) -> Slice:
    slope, intercept = rescale(header)
    return Slice(
        header=_shared_header(header),
        path=path,
        frame=frame,
        uid=text(header, "SOPInstanceUID"),
        position=tuple(numbers(header, "ImagePositionPatient")),
        instance=number(header, "InstanceNumber") if frame is None else None,
        temporal=number(header, "TemporalPositionIndex", "TemporalPositionIdentifier"),
        acquired_s=_seconds(header),
        trigger_ms=number(header, "TriggerTime", "NominalCardiacTriggerDelayTime"),
        acquisition=number(header, "AcquisitionNumber"),
        contrast=text(header, "ContrastBolusAgent").casefold() not in _NO_AGENT,
        slope=slope,
        intercept=intercept,
    )


def _shared_header(header: Dataset) -> SeriesHeader:
    """Parsing these values is a third of a slice's cost, so it is done again only when their bytes change."""
    stored = repr([getattr(header.get_item(tag), "value", None) for tag in _SERIES_TAGS])
    if (found := _LAST_HEADER.get(stored)) is None:
        _LAST_HEADER.clear()
        found = _LAST_HEADER[stored] = _series_header(header)
    is_philips = "philips" in text(header, "Manufacturer").lower()
    return replace(found, lacks_scale=True) if is_philips and not philips_scale(header) else found


def _series_header(header: Dataset) -> SeriesHeader:
    image_type = _codes(header, "FrameType", "ImageType") + _codes(header, "ComplexImageComponent")
    options = _codes(header, "ScanOptions", "SpectrallySelectedSuppression")
    series, bits = number(header, "SeriesNumber"), number(header, "BitsAllocated")
    integers = "int" if number(header, "PixelRepresentation") else "uint"
    return SeriesHeader(
        patient=text(header, "PatientID"),
        study=text(header, "StudyInstanceUID"),
        date=text(header, "StudyDate"),
        uid=text(header, "SeriesInstanceUID"),
        number=None if series is None else int(series),
        description=text(header, "SeriesDescription", "ProtocolName"),
        image_type=image_type,
        sequence=_codes(header, "ScanningSequence"),
        fat_suppressed=not _SUPPRESSION.isdisjoint(options + image_type),
        repetition_ms=number(header, "RepetitionTime"),
        echo_ms=number(header, "EchoTime", "EffectiveEchoTime"),
        flip_degrees=number(header, "FlipAngle"),
        thickness_mm=number(header, "SliceThickness"),
        laterality=text(header, "Laterality", "ImageLaterality", "FrameLaterality"),
        size=tuple(int(length) for length in numbers(header, "Rows") + numbers(header, "Columns") if length),
        pixel_mm=tuple(numbers(header, "PixelSpacing")),
        orientation=tuple(numbers(header, "ImageOrientationPatient")),
        stored_type=f"{integers}{bits:g}" if bits in (8, 16) else "",
        unsupported=_unsupported(header, image_type),
        scanner=scanner_of(header),
    )


def _unsupported(header: Dataset, image_type: tuple[str, ...]) -> str:
    if "MOSAIC" in image_type:
        return "it is a mosaic, with many slices in each picture"
    if text(header, "PhotometricInterpretation") not in ("", "MONOCHROME1", "MONOCHROME2"):
        return "it is in colour, so it holds display values"
    return "its values pass through a Modality LUT, which is not read" if values(header, "ModalityLUTSequence") else ""


def _codes(header: Dataset, *keywords: str) -> tuple[str, ...]:
    return tuple(code for code in text(header, *keywords).upper().split("\\") if code)


def _seconds(header: Dataset) -> float | None:
    time = text(header, "FrameAcquisitionDateTime")[8:] or text(header, "AcquisitionTime")
    match = _TIME.match(time or text(header, "AcquisitionDateTime")[8:])
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0) if match else None
