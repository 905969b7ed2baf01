"""One 3D volume of an exam, as its headers describe it, and the reading of its voxels."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bsgi.errors import InputError
from bsgi.mri.names import Name, read_name
from bsgi.mri.slices import SeriesHeader, Slice
from bsgi.reading.image import Geometry

MAX_VOXELS = 300_000_000  # 1024 x 1024 x 286


@dataclass(frozen=True, eq=False)
class Volume:
    """Volume `index` of the `count` that a series or file holds. Its voxels are in `slices`, or else in `path`."""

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

    @property
    def key(self) -> str:
        """What a user types to choose it."""
        return self.series if self.count == 1 else f"{self.series}:{self.index + 1}"

    @property
    def label(self) -> str:
        return self.key if self.path else f"series {self.key} ({self.header.description or 'unnamed'})"

    @property
    def name(self) -> Name:
        return read_name(self.header.description)

    @property
    def files(self) -> list[Path]:
        return [self.path] if self.path else [piece.path for piece in self.slices if piece]

    def read(self) -> np.ndarray:
        """Its voxels as float32, with the header's rescaling applied."""
        if math.prod(self.shape) > MAX_VOXELS:
            raise InputError(f"{self.label} has {math.prod(self.shape):,} voxels; the limit is {MAX_VOXELS:,}.")
        if self.path:
            return self._read_file(self.path)
        return self.read_slices(range(self.shape[0]))

    def read_slices(self, places: range) -> np.ndarray:
        if self.path:
            return self.read()[places]
        from pydicom.pixels import iter_pixels, pixel_array

        voxels = np.zeros((len(places), *self.shape[1:]), np.float32)
        wanted = [(row, piece) for row, place in enumerate(places) if (piece := self.slices[place])]
        for path in dict.fromkeys(piece.path for _, piece in wanted):
            pieces = [(row, piece) for row, piece in wanted if piece.path == path]
            frames = [piece.frame for _, piece in pieces if piece.frame is not None]
            try:
                images = iter_pixels(path, indices=frames) if frames else [pixel_array(path)]
                for (row, piece), image in zip(pieces, images, strict=True):
                    voxels[row] = image
                    if (piece.slope, piece.intercept) != (1, 0):
                        voxels[row] = voxels[row] * piece.slope + piece.intercept
            except Exception as error:  # each decoder raises its own kinds
                raise InputError(f"{path}, a slice of {self.label}, is cut short or damaged: {error}") from error
        return voxels

    def _read_file(self, path: Path) -> np.ndarray:
        import SimpleITK as sitk

        from bsgi.reading import read_image

        if self.count == 1:
            voxels = read_image(path).pixels
        else:
            try:
                voxels = sitk.GetArrayFromImage(sitk.ReadImage(str(path)))
            except RuntimeError as error:
                raise InputError(f"{path} is cut short or damaged.") from error
            # Time is the first axis of a 4D image, and the last of an image of vectors.
            voxels = voxels[self.index] if voxels.shape[1:] == self.shape else voxels[..., self.index]
        return np.nan_to_num(np.ascontiguousarray(voxels, np.float32), copy=False, posinf=0, neginf=0)
