"""The few facts about each MR slice that decide which volume it belongs to, from classic and enhanced DICOM."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from pydicom import Dataset

Lookup = Callable[[str], Any]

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
    frames = _value(dataset, "PerFrameFunctionalGroupsSequence")
    if not frames:
        return [_slice(path, None, lambda keyword: _value(dataset, keyword))]
    shared = _value(dataset, "SharedFunctionalGroupsSequence") or []
    return [_slice(path, index, _frame_lookup(dataset, [*shared, frame])) for index, frame in enumerate(frames)]


def _value(dataset: "Dataset", keyword: str) -> Any:
    try:
        return dataset.get(keyword)
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        return None


def _frame_lookup(dataset: "Dataset", groups: "list[Dataset]") -> Lookup:
    """Enhanced MR keeps most values one level down, in a sequence for each topic."""
    topics = [
        topic.value[0] for group in groups for topic in group if topic.VR == "SQ" and topic.keyword and topic.value
    ]
    sources = [*reversed(topics), dataset]
    return lambda keyword: next((_value(source, keyword) for source in sources if keyword in source), None)


def _slice(path: Path, frame: int | None, get: Lookup) -> Slice:
    acquired = _text(get("FrameAcquisitionDateTime"))[8:] or _text(get("AcquisitionTime"))
    return Slice(
        header=_series_header(get),
        path=path,
        frame=frame,
        uid=_text(get("SOPInstanceUID")),
        position=_numbers(get("ImagePositionPatient")),
        instance=_number(get("InstanceNumber")) if frame is None else None,
        temporal=_number(get("TemporalPositionIndex") or get("TemporalPositionIdentifier")),
        acquired_s=_seconds(acquired),
        trigger_ms=_number(get("TriggerTime")),
        acquisition=_number(get("AcquisitionNumber")),
        contrast=_text(get("ContrastBolusAgent")).casefold() not in _NO_AGENT,
        slope=_number(get("RescaleSlope")) or 1.0,
        intercept=_number(get("RescaleIntercept")) or 0.0,
    )


def _series_header(get: Lookup) -> SeriesHeader:
    image_type = _codes(get("FrameType") or get("ImageType"))
    options = {*_codes(get("ScanOptions")), *_codes(get("SpectrallySelectedSuppression")), *image_type}
    number = _number(get("SeriesNumber"))
    return SeriesHeader(
        patient=_text(get("PatientID")),
        study=_text(get("StudyInstanceUID")),
        date=_text(get("StudyDate")),
        uid=_text(get("SeriesInstanceUID")),
        number=None if number is None else int(number),
        description=_text(get("SeriesDescription") or get("ProtocolName")),
        image_type=image_type,
        sequence=_codes(get("ScanningSequence")),
        fat_suppressed=bool(options & _SUPPRESSION),
        repetition_ms=_number(get("RepetitionTime")),
        echo_ms=_number(get("EchoTime") or get("EffectiveEchoTime")),
        flip_degrees=_number(get("FlipAngle")),
        thickness_mm=_number(get("SliceThickness")),
        laterality=_text(get("Laterality") or get("ImageLaterality") or get("FrameLaterality")).upper(),
        size=tuple(int(length) for keyword in ("Rows", "Columns") for length in _numbers(get(keyword))),
        pixel_mm=_numbers(get("PixelSpacing")),
        orientation=_numbers(get("ImageOrientationPatient")),
    )


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _items(value: Any) -> list[Any]:
    return [] if value in (None, "") else [value] if isinstance(value, str | bytes | int | float) else list(value)


def _codes(value: Any) -> tuple[str, ...]:
    return tuple(_text(item).upper() for item in _items(value))


def _numbers(value: Any) -> tuple[float, ...]:
    try:
        numbers = tuple(float(item) for item in _items(value))
    except (ValueError, TypeError):
        return ()
    return numbers if all(abs(number) < 1e12 for number in numbers) else ()


def _number(value: Any) -> float | None:
    return next(iter(_numbers(value)), None)


def _seconds(time: str) -> float | None:
    match = re.match(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)?", time)
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0) if match else None
