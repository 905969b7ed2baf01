"""One 3D volume of an exam, as its headers describe it, and the reading of its voxels."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bsgi.reading import Geometry, from_sitk, read_image
from bsgi.reading.dce.names import Name, read_name
from bsgi.reading.dce.slices import SeriesHeader, Slice
from bsgi.reading.formats import DICOM, format_of, refusing
from bsgi.reading.limits import MAX_VOLUME_VALUES, require_shape
from bsgi.reading.volumes import volume_reader, whole_image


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
            voxels = read_image(self.path).pixels if self.count == 1 else self._read_time_point(self.path)
        elif self.voxels is None:
            return self._read_slices(places or range(self.shape[0]))
        else:
            voxels = self.voxels
        voxels = np.ascontiguousarray(voxels[places] if places else voxels, np.float32)
        return voxels if np.isfinite(voxels.sum()) else np.nan_to_num(voxels, posinf=0, neginf=0)

    def _read_slices(self, places: range) -> np.ndarray:
        by_file: dict[Path, list[tuple[int, Slice]]] = defaultdict(list)
        for row, place in enumerate(places):
            if piece := self.slices[place]:
                by_file[piece.path].append((row, piece))
        voxels = np.zeros((len(places), *self.shape[1:]), np.float32)
        for path, pieces in by_file.items():
            images = _stored_images(path, [piece for _, piece in pieces])
            for (row, piece), image in zip(pieces, images, strict=True):
                voxels[row] = image
                if (piece.slope, piece.intercept) != (1, 0):
                    voxels[row] = voxels[row] * piece.slope + piece.intercept
        return voxels

    def _read_time_point(self, path: Path) -> np.ndarray:
        require_shape(path, (self.count, *self.shape), 2 * MAX_VOLUME_VALUES)
        with refusing(path, "volume"):
            voxels, _ = from_sitk(whole_image(volume_reader(path, format_of(path))))
        # Time is the first axis of a 4D image, and the last of an image of vectors.
        return voxels[self.index] if voxels.shape[1:] == self.shape else voxels[..., self.index]


def _stored_images(path: Path, pieces: list[Slice]) -> list[np.ndarray]:
    from bsgi.reading.dicom_file import opened_dicom
    from bsgi.reading.dicom_pixels import stored_pixels

    if pieces[0].frame is None and (image := _plain_image(path, pieces[0].header)) is not None:
        return [image]
    with opened_dicom(path, pixels=True) as file:
        return [stored_pixels(file, piece.frame)[0].reshape(piece.header.size) for piece in pieces]


def _plain_image(path: Path, header: SeriesHeader) -> np.ndarray | None:
    """Uncompressed pixels that end their file, as nearly all do, without parsing the header a second time."""
    from bsgi.reading.dicom_file import PIXEL_DATA_BYTES
    from bsgi.reading.dicom_pixels import plain_pixels

    if not header.plain_bits:
        return None
    length = 2 * header.size[0] * header.size[1]
    with refusing(path, DICOM), path.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - length - 12, 0))
        element, pixels = stream.read(12), stream.read()
    is_pixel_data = PIXEL_DATA_BYTES in (element[:4], element[4:8])  # with a VR, or without
    if not is_pixel_data or element[8:] != length.to_bytes(4, "little") or len(pixels) != length:
        return None
    return plain_pixels(pixels, header.plain_bits, header.stored_type == "int16").reshape(header.size)
