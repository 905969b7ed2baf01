"""Describe an exam's slices and 3D volumes, as their headers do, and read a volume's voxels."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bsgi.reading import Geometry, read_image
from bsgi.reading.dce.names import Name, read_name
from bsgi.reading.limits import require_shape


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
    lacks_scale: bool = False  # from Philips, with the private Scale Slope removed
    unsupported: str = ""  # why its pixels cannot be read as slices
    scanner: str = ""  # its maker and model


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


@dataclass(frozen=True, eq=False)
class Volume:
    """Volume `index` of the `count` that a series or file holds. It is stored in `slices`, `path` or `voxels`."""

    series: str  # the series number or the file's name
    header: SeriesHeader
    shape: tuple[int, ...] = ()  # slices, rows, columns
    geometry: Geometry = field(default_factory=Geometry)
    index: int = 0
    count: int = 1
    time_point: int | None = None  # from 0, where the scanner's numbering tells
    acquired_s: float | None = None
    contrast: bool = False
    has_orientation: bool = True
    slices: tuple[Slice | None, ...] = ()  # None in the gap between two slabs
    path: Path | None = None
    problem: str = ""
    voxels: np.ndarray | None = field(default=None, repr=False)

    @property
    def key(self) -> str:
        """What a user types to choose it."""
        return self.series if self.count == 1 else f"{self.series}:{self.index + 1}"

    @property
    def label(self) -> str:
        return self.key if not self.slices else f"series {self.key} ({self.header.description or 'unnamed'})"

    @property
    def name(self) -> Name:
        return read_name(self.header.description)

    @property
    def files(self) -> list[Path]:
        return [self.path] if self.path else [piece.path for piece in self.slices if piece]

    def read(self, places: range | None = None) -> np.ndarray:
        """Its voxels, or just the slices at `places`, as float32 with the header's rescaling applied."""
        require_shape(Path(self.label), self.shape)
        if self.path:
            voxels = read_image(self.path, frame=self.index + 1).pixels
        elif self.voxels is None:
            return self._read_slices(places or range(self.shape[0]))
        else:
            voxels = self.voxels
        voxels = np.ascontiguousarray(voxels[places] if places else voxels, np.float32)
        return voxels if np.isfinite(voxels.sum()) else np.nan_to_num(voxels, posinf=0, neginf=0)

    def _read_slices(self, places: range) -> np.ndarray:
        from bsgi.reading.dicom import opened_dicom
        from bsgi.reading.dicom_pixels import stored_pixels

        by_file: dict[Path, list[tuple[int, Slice]]] = defaultdict(list)
        for row, place in enumerate(places):
            if piece := self.slices[place]:
                by_file[piece.path].append((row, piece))
        voxels = np.zeros((len(places), *self.shape[1:]), np.float32)
        for path, pieces in by_file.items():
            with opened_dicom(path, pixels=True) as file:
                images = stored_pixels(path, file, [piece.frame or 0 for _, piece in pieces])
                for (row, piece), image in zip(pieces, images, strict=True):
                    voxels[row] = image
                    if (piece.slope, piece.intercept) != (1, 0):
                        voxels[row] = voxels[row] * piece.slope + piece.intercept
        return voxels
