"""The few facts about each MR slice that decide which volume it belongs to."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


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
    stored_type: str = ""  # such as uint16
    plain_bits: int = 0  # those in use, if the pixels need no decoder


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
