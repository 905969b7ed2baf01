"""Describe the slices of a classic or enhanced MR file, from its header."""

import re
from pathlib import Path

from pydicom import Dataset
from pydicom.datadict import keyword_for_tag
from pydicom.tag import BaseTag

from bsgi.reading.dce.volumes import SeriesHeader, Slice
from bsgi.reading.dicom import number, numbers, philips_scale, rescale, text, values

_SUPPRESSION = {"FS", "WE", "SFS", "FAT", "W", "WATER"}
_NO_AGENT = {"", "no", "none", "n", "0", "na", "n/a"}
_TIME = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?")


def slices_of(path: Path, file: Dataset) -> list[Slice]:
    """A value that cannot be parsed is taken to be missing."""
    frames = values(file, "PerFrameFunctionalGroupsSequence")
    if not frames:
        piece = _slice(path, None, file)
        # Frames that have no groups of their own have no position either.
        return [piece._replace(position=()) if (number(file, "NumberOfFrames") or 1) > 1 else piece]
    shared = _with_topics(file, values(file, "SharedFunctionalGroupsSequence"))
    return [_slice(path, index, _with_topics(shared, [frame])) for index, frame in enumerate(frames)]


def _with_topics(header: Dataset, groups: list[Dataset]) -> Dataset:
    """Enhanced MR keeps most values one level down, in a sequence for each topic. They overrule those of `header`."""
    tags = [(group, tag) for group in groups for tag in group.keys()]  # noqa: SIM118 - a dataset iterates over elements
    topics = [
        topic for group, tag in tags if _is_topic(tag) for topic in values(group, tag)[:1] if isinstance(topic, Dataset)
    ]
    filled = {tag: each for topic in reversed(topics) for tag, each in topic.items() if each.value not in (None, b"")}
    return Dataset({**dict(header.items()), **filled})


def _is_topic(tag: BaseTag) -> bool:
    """Philips keeps each frame's scale in a private sequence."""
    return keyword_for_tag(tag).endswith("Sequence") or (tag.group == 0x2005 and tag.element & 0xFF == 0x0F)


def _slice(path: Path, frame: int | None, header: Dataset) -> Slice:
    slope, intercept = rescale(header)
    return Slice(
        header=_series_header(header),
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
        lacks_scale="philips" in text(header, "Manufacturer").lower() and not philips_scale(header),
        unsupported=_unsupported(header, image_type),
    )


def _unsupported(header: Dataset, image_type: tuple[str, ...]) -> str:
    if "MOSAIC" in image_type:
        return "it is a mosaic, with many slices in each picture"
    if text(header, "PhotometricInterpretation") not in ("", "MONOCHROME1", "MONOCHROME2"):
        return "it is in colour, so it holds display values"
    return "its values pass through a Modality LUT, which is not read" if "ModalityLUTSequence" in header else ""


def _codes(header: Dataset, *keywords: str) -> tuple[str, ...]:
    return tuple(code for code in text(header, *keywords).upper().split("\\") if code)


def _seconds(header: Dataset) -> float | None:
    time = text(header, "FrameAcquisitionDateTime")[8:] or text(header, "AcquisitionTime")
    match = _TIME.match(time or text(header, "AcquisitionDateTime")[8:])
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0) if match else None
