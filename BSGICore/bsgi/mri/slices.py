"""The few facts about each MR slice that decide which volume it belongs to, from classic and enhanced DICOM."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pydicom import Dataset


_SUPPRESSION = {"FS", "WE", "SFS", "FAT", "W", "WATER"}
_NO_AGENT = {"", "no", "none", "n", "0", "na", "n/a"}


@dataclass(frozen=True)
class SeriesHeader:
    """What the slices of one acquisition share. Text that is not known is blank, and numbers are None."""

    patient: str = ""
    study: str = ""
    date: str = ""  # YYYYMMDD
    uid: str = ""
    number: int | None = None
    description: str = ""
    image_type: tuple[str, ...] = ()
    sequence: tuple[str, ...] = ()  # SE, GR, EP, ...
    fat_suppressed: bool = False  # False also where the header is silent
    repetition_ms: float | None = None
    echo_ms: float | None = None
    flip_degrees: float | None = None
    thickness_mm: float | None = None
    laterality: str = ""
    size: tuple[int, ...] = ()  # rows, columns
    pixel_mm: tuple[float, ...] = ()
    orientation: tuple[float, ...] = ()
    simulated: bool = False


class Slice(NamedTuple):
    header: SeriesHeader
    path: Path
    frame: int | None  # in a file of many frames
    uid: str
    position: tuple[float, ...]
    instance: float | None
    temporal: float | None
    acquired_s: float | None
    trigger_ms: float | None
    acquisition: float | None
    contrast: bool
    slope: float
    intercept: float


def slices_of(path: Path, dataset: "Dataset") -> list[Slice]:
    """The slices of one MR file, from its header. A value that cannot be parsed is taken to be missing."""
    frames = dataset.get("PerFrameFunctionalGroupsSequence")
    if not frames:
        return [_slice(path, None, _Tags([dataset]))]
    shared = _topics(dataset.get("SharedFunctionalGroupsSequence") or [])
    return [_slice(path, index, _Tags([*_topics([frame]), *shared, dataset])) for index, frame in enumerate(frames)]


def _topics(groups: "list[Dataset]") -> "list[Dataset]":
    """Enhanced MR keeps most values one level down, in a sequence for each topic."""
    return [topic.value[0] for group in groups for topic in group if topic.VR == "SQ" and topic.keyword and topic.value]


class _Tags:
    """Values from the first of several datasets that has them, under the first of several keywords."""

    def __init__(self, sources: "list[Dataset]") -> None:
        from pydicom.datadict import tag_for_keyword

        from bsgi.reading import dicom_file

        self._sources = [(source, set(map(int, source.keys()))) for source in sources]
        self._tag, self._parse = tag_for_keyword, dicom_file

    def _holders(self, keywords: tuple[str, ...]) -> "Iterator[tuple[Dataset, str]]":
        return ((source, key) for key in keywords for source, tags in self._sources if self._tag(key) in tags)

    def text(self, *keywords: str) -> str:
        return next(filter(None, starmap(self._parse.text, self._holders(keywords))), "")

    def codes(self, *keywords: str) -> tuple[str, ...]:
        return tuple(code.strip() for code in self.text(*keywords).upper().split("\\") if code)

    def numbers(self, *keywords: str) -> tuple[float, ...]:
        return tuple(next(filter(None, starmap(self._parse.numbers, self._holders(keywords))), ()))

    def number(self, *keywords: str) -> float | None:
        return next(iter(self.numbers(*keywords)), None)


def _slice(path: Path, frame: int | None, tags: _Tags) -> Slice:
    return Slice(
        header=_series_header(tags),
        path=path,
        frame=frame,
        uid=tags.text("SOPInstanceUID"),
        position=tags.numbers("ImagePositionPatient"),
        instance=tags.number("InstanceNumber") if frame is None else None,
        temporal=tags.number("TemporalPositionIndex", "TemporalPositionIdentifier"),
        acquired_s=_seconds(tags.text("FrameAcquisitionDateTime")[8:] or tags.text("AcquisitionTime")),
        trigger_ms=tags.number("TriggerTime"),
        acquisition=tags.number("AcquisitionNumber"),
        contrast=tags.text("ContrastBolusAgent").casefold() not in _NO_AGENT,
        slope=tags.number("RescaleSlope") or 1.0,
        intercept=tags.number("RescaleIntercept") or 0.0,
    )


def _series_header(tags: _Tags) -> SeriesHeader:
    image_type = tags.codes("FrameType", "ImageType")
    options = {*tags.codes("ScanOptions", "SpectrallySelectedSuppression"), *image_type}
    number = tags.number("SeriesNumber")
    return SeriesHeader(
        patient=tags.text("PatientID"),
        study=tags.text("StudyInstanceUID"),
        date=tags.text("StudyDate"),
        uid=tags.text("SeriesInstanceUID"),
        number=None if number is None else int(number),
        description=tags.text("SeriesDescription", "ProtocolName"),
        image_type=image_type,
        sequence=tags.codes("ScanningSequence"),
        fat_suppressed=bool(options & _SUPPRESSION),
        repetition_ms=tags.number("RepetitionTime"),
        echo_ms=tags.number("EchoTime", "EffectiveEchoTime"),
        flip_degrees=tags.number("FlipAngle"),
        thickness_mm=tags.number("SliceThickness"),
        laterality=tags.text("Laterality", "ImageLaterality", "FrameLaterality").upper(),
        size=tuple(int(length) for keyword in ("Rows", "Columns") for length in tags.numbers(keyword)),
        pixel_mm=tags.numbers("PixelSpacing"),
        orientation=tags.numbers("ImageOrientationPatient"),
    )


def _seconds(time: str) -> float | None:
    match = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?", time)
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0) if match else None
