"""NRRD and NIfTI through SimpleITK, and arrays with a `Geometry` to and from its images."""

import gzip
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core.files import whole_file
from bsgi.core.image import Geometry, Image
from bsgi.errors import InputError
from bsgi.reading.formats import NIFTI, NRRD, refusing
from bsgi.reading.limits import require_shape, shape_text
from bsgi.reading.pictures import grey_image

UNCALIBRATED = "BSGI_uncalibrated"  # a NRRD must state a spacing, so this key says that it is not in millimetres
_IMAGE_IO = {NRRD: "NrrdImageIO", NIFTI: "NiftiImageIO"}
_NRRD_SPACING = re.compile(rb"^(space directions|spacings):", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Volume:
    """A file as it is stored. A 2D file is one slice."""

    voxels: np.ndarray  # (slices, rows, columns, components)
    geometry: Geometry
    metadata: dict[str, str]


def read_volume(path: Path, file_format: str) -> Volume:
    with refusing(path, file_format):
        reader = volume_reader(path, file_format)
        shape, components = tuple(reader.GetSize()[::-1]), reader.GetNumberOfComponents()
        require_shape(path, (components, *shape))
        if len(shape) not in (2, 3):
            raise InputError(f"{path} has {len(shape)} dimensions ({shape_text(shape)}), and an image has 2 or 3.")
        metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        voxels, geometry = from_sitk(whole_image(reader))
    if np.iscomplexobj(voxels):
        raise InputError(f"{path} holds complex numbers. Save their magnitude.")
    spacing = (1.0, *(geometry.spacing_mm or ()))[-3:]
    calibrated = UNCALIBRATED not in metadata and (file_format == NIFTI or _states_spacing(path))
    geometry = replace(geometry, spacing_mm=spacing if calibrated else None)
    return Volume(voxels.reshape(*(1, *shape)[-3:], components), geometry, metadata)


def volume_reader(path: Path, file_format: str = "") -> Any:
    """A SimpleITK reader that has read the header alone."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_IMAGE_IO.get(file_format, ""))
    reader.ReadImageInformation()
    return reader


def whole_image(reader: Any) -> Any:
    """The reader's image. ITK fills what is missing from a NIfTI file with zeros, and says nothing."""
    if reader.GetImageIO() == _IMAGE_IO[NIFTI]:
        path, values = Path(reader.GetFileName()), math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
        _require_bytes(
            path, int(float(reader.GetMetaData("vox_offset"))) + values * int(reader.GetMetaData("bitpix")) // 8
        )
    return reader.Execute()


def read_volume_image(path: Path, file_format: str) -> Image:
    volume = read_volume(path, file_format)
    voxels, geometry = as_plane(volume.voxels, volume.geometry)
    components = voxels.shape[-1]
    if components != 1 and (components not in (3, 4) or voxels.dtype != np.uint8):
        raise InputError(f"{path} has {components} values a voxel. Save one of them as a scalar volume.")
    return grey_image(voxels[..., 0] if components == 1 else voxels, voxels.ndim - 1, geometry, path)


def as_plane(voxels: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, Geometry]:
    """A volume that is one voxel thick along any of its first three axes, as a 2D image in the same place."""
    if 1 not in voxels.shape[:3]:
        return voxels, geometry
    thin = voxels.shape.index(1)
    kept = [axis for axis in range(3) if axis != thin]
    direction = np.reshape(geometry.direction, (3, 3))[:, [2 - kept[1], 2 - kept[0], 2 - thin]]
    spacing = geometry.spacing_mm and tuple(geometry.spacing_mm[axis] for axis in kept)
    return voxels.squeeze(thin), Geometry(spacing, geometry.origin_mm, tuple(direction.ravel().tolist()))


def from_sitk(image: Any) -> tuple[np.ndarray, Geometry]:
    import SimpleITK as sitk

    return sitk.GetArrayFromImage(image), geometry_of(image)


def geometry_of(image: Any) -> Geometry:
    """The geometry in space of a SimpleITK image, or of a reader that has read its header."""
    axes = image.GetDimension()
    direction = np.eye(max(axes, 3))
    direction[:axes, :axes] = np.reshape(image.GetDirection(), (axes, axes))
    return Geometry(
        image.GetSpacing()[:3][::-1], (*image.GetOrigin(), 0.0)[:3], tuple(direction[:3, :3].ravel().tolist())
    )


def to_sitk(array: np.ndarray, geometry: Geometry) -> Any:
    """A 3D image, of one slice if `array` is 2D. A fourth axis holds components, and no pixel size is written as 1."""
    import SimpleITK as sitk

    voxels = array[np.newaxis] if array.ndim == 2 else array
    image = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels, voxels.ndim == 4)
    image.SetSpacing([float(size) for size in (*(geometry.spacing_mm or ())[::-1], 1, 1, 1)[:3]])
    image.SetOrigin([float(value) for value in geometry.origin_mm])
    image.SetDirection([float(value) for value in geometry.direction])
    return image


def write_nrrd(path: Path, array: np.ndarray, geometry: Geometry, metadata: Mapping[str, str] | None = None) -> None:
    """Write `array` on the grid of `geometry`, whole or not at all."""
    import SimpleITK as sitk

    image = to_sitk(array, geometry)
    for key, value in {**(metadata or {}), **({} if geometry.spacing_mm else {UNCALIBRATED: "true"})}.items():
        image.SetMetaData(key, value)
    # Masks shrink a hundredfold; small maps of floats hardly at all, and slowly.
    compress = array.dtype.kind != "f" or array.ndim > 2
    with whole_file(Path(path)) as scratch:
        try:
            sitk.WriteImage(image, str(scratch), compress, 1, imageIO=_IMAGE_IO[NRRD])
        except RuntimeError as error:
            raise OSError(f"{path} could not be written: {str(error).strip().splitlines()[-1]}") from error


def _states_spacing(path: Path) -> bool:
    with path.open("rb") as stream:
        return bool(_NRRD_SPACING.search(stream.read(2**16)))


def _require_bytes(path: Path, end: int) -> None:
    with path.open("rb") as stream:
        packed = stream.read(2) == b"\x1f\x8b"
    with gzip.open(path) if packed else path.open("rb") as stream:
        stream.seek(end - 1)
        # Asking for one byte more makes gzip check its checksum.
        if not stream.read(2):
            raise InputError(f"{path} is cut short: it has fewer voxels than its header says.")
