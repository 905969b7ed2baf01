"""Pixels with their geometry, and a gamma view with what is known about it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from bsgi.core.flags import Flag
from bsgi.core.identity import Identity

SCREENSHOT = Flag("screenshot", "the image is a screenshot")  # it can be outlined, but holds no counts
_IDENTIFYING = ("patient", "study", "visit", "date", "phase", "side", "view")
_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_PROJECTIONS: dict[int, dict[str, Callable[..., np.ndarray]]] = {
    1: {"single": lambda head: head},
    2: {
        "top": lambda top, bottom: top,
        "bottom": lambda top, bottom: bottom,
        "mean": lambda top, bottom: (top + bottom) / 2,
        "geometric_mean": lambda top, bottom: np.sqrt(top.clip(min=0) * bottom.clip(min=0)),
    },
}


@dataclass(frozen=True)
class Geometry:
    """Where pixels lie. `spacing_mm` is in array order, (row, column) or (slice, row, column); None if uncalibrated.

    Origin and direction are ITK's: LPS, with the direction's columns along column, row and slice index.
    """

    spacing_mm: tuple[float, ...] | None = None
    origin_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = _IDENTITY


@dataclass(frozen=True, eq=False)
class Image:
    """One grey 2D or 3D image of any modality."""

    pixels: np.ndarray
    geometry: Geometry = Geometry()
    source: str = ""
    modality: str = ""  # DICOM's code, or blank where the file does not say
    flags: tuple[Flag, ...] = ()
    colour: np.ndarray | None = field(default=None, repr=False)  # which pixels were coloured; None if none was
    simulated: bool = False
    stored_type: str = ""  # such as int16, where the pixels are a file's integers unchanged
    view: "View | None" = field(default=None, repr=False)  # of which a gamma image is the main projection
    scanner: str = ""  # its maker and model, where the header says


@dataclass(frozen=True, eq=False)
class View:
    """One planar acquisition of one breast. Text that is not known is blank."""

    heads: tuple[np.ndarray, ...]  # one or two (rows, columns) float32 photopeak images, in head 1's orientation
    geometry: Geometry = Geometry()
    source: str = ""
    modality: str = ""
    patient: str = ""
    study: str = ""
    side: str = ""  # L or R
    view: str = ""  # CC, MLO, ...
    camera: str = ""
    simulated: bool = False
    are_counts: bool = True  # False for rescaled values and for pictures, whose noise is not Poisson
    time_frames: np.ndarray | None = field(default=None, repr=False)  # (frames, rows, columns), heads summed
    duration_s: float | None = None
    acquired: datetime | None = None
    dose_mbq: float | None = None
    injected: datetime | None = None
    thickness_mm: float | None = None
    flags: tuple[Flag, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict, repr=False)  # JSON-ready: how the file was interpreted
    visit: str = ""  # as a cases table names it
    date: str = ""  # such as 2026-03-01
    phase: str = ""  # early or delayed, in a visit that has both

    @property
    def identity(self) -> Identity:
        return Identity(**{name: getattr(self, name) for name in _IDENTIFYING})

    def identified_as(self, identity: Identity) -> "View":
        return replace(self, **{name: getattr(identity, name) for name in _IDENTIFYING})

    def projections(self) -> dict[str, np.ndarray]:
        """`top`, `bottom`, `mean` and `geometric_mean` for two heads; `single` for one."""
        return {name: project(*self.heads) for name, project in _PROJECTIONS[len(self.heads)].items()}

    def projection(self, name: str = "") -> np.ndarray:
        """One of `projections`, by default the main one."""
        return _PROJECTIONS[len(self.heads)][name or self.main_projection](*self.heads)

    @property
    def main_projection(self) -> str:
        """The projection that outlines and measurements use unless told otherwise."""
        return "single" if len(self.heads) == 1 else "mean"

    @property
    def counts_per_detector(self) -> list[float]:
        totals = [float(head.sum(dtype=np.float64)) for head in self.heads]
        return [int(total) if total.is_integer() else total for total in totals]

    @property
    def fingerprint(self) -> str:
        """A digest of the pixels, which is the same whatever the file's name, header or compression."""
        pixels = np.stack(self.heads, dtype=np.float32)
        return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()
