"""Read NRRD and NIfTI and write NRRD, through SimpleITK."""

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
from bsgi.reading.limits import MAX_VOLUME_VALUES, require_shape, require_within
from bsgi.reading.pictures import frame_index, grey_image

UNCALIBRATED = "BSGI_uncalibrated"  # a NRRD must state a spacing, so this key says that it is not in millimetres
_IMAGE_IO = {NRRD: "NrrdImageIO", NIFTI: "NiftiImageIO"}
_NRRD_SPACING = re.compile(rb"^(space directions|spacings):", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class StoredVolume:
    """A file as it is stored. A 2D file is one slice."""

    voxels: np.ndarray  # (slices, rows, columns, components)
    geometry: Geometry
    metadata: dict[str, str]


def read_volume(path: Path, file_format: str, frame: int | None = None) -> StoredVolume:
    """`frame` counts from 1, and chooses among the volumes of a file that has a time axis."""
    with refusing(path, file_format):
        reader = volume_reader(path, file_format)
        size, components = reader.GetSize(), reader.GetNumberOfComponents()
        shape, times = (1, 1, *size[2::-1])[-3:], math.prod(size[3:])
        require_shape(path, shape)
        require_within(path, times * components * math.prod(shape), 2 * MAX_VOLUME_VALUES, "values in all")
        index = frame_index(path, times, frame) if times > 1 else 0
        if file_format == NIFTI:
            _require_whole_nifti(path, reader)
        metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        voxels, geometry = from_sitk(reader.Execute())
    if np.iscomplexobj(voxels):
        raise InputError(f"{path} holds complex numbers. Save their magnitude.")
    spacing = (1.0, *(geometry.spacing_mm or ()))[-3:]
    calibrated = UNCALIBRATED not in metadata and (file_format == NIFTI or _states_spacing(path))
    geometry = replace(geometry, spacing_mm=spacing if calibrated else None)
    return StoredVolume(voxels.reshape(times, *shape, components)[index], geometry, metadata)


def volume_reader(path: Path, file_format: str = "") -> Any:
    """A SimpleITK reader that has read the header alone."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_IMAGE_IO.get(file_format, ""))
    reader.ReadImageInformation()
    return reader


def read_volume_image(path: Path, file_format: str, frame: int | None = None) -> Image:
    volume = read_volume(path, file_format, frame)
    voxels, geometry = _as_plane(volume.voxels, volume.geometry)
    if not _is_colour(voxels):  # several values a voxel are time points, as Slicer saves a sequence
        voxels = voxels[..., frame_index(path, voxels.shape[-1], frame) if voxels.shape[-1] > 1 else 0]
    return grey_image(voxels, 2 if 1 in volume.voxels.shape[:3] else 3, geometry, path)


def _is_colour(voxels: np.ndarray) -> bool:
    return voxels.shape[-1] in (3, 4) and voxels.dtype == np.uint8


def _as_plane(voxels: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, Geometry]:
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
    """Write a NRRD file, whole or not at all.

    Args:
        path: The file to write.
        array: (rows, columns) or (slices, rows, columns).
        geometry: Where the array lies, usually that of the image that it was made from.
        metadata: Further keys for the header.

    Example:
        >>> write_nrrd(Path("mask.nrrd"), image.pixels > 100, image.geometry)
    """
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


def _require_whole_nifti(path: Path, reader: Any) -> None:
    """ITK fills what is missing from a NIfTI file with zeros, and says nothing."""
    values = math.prod(reader.GetSize()) * reader.GetNumberOfComponents()
    end = int(float(reader.GetMetaData("vox_offset"))) + values * int(reader.GetMetaData("bitpix")) // 8
    with path.open("rb") as stream:
        packed = stream.read(2) == b"\x1f\x8b"
    with gzip.open(path) if packed else path.open("rb") as stream:
        stream.seek(end - 1)
        # Asking for one byte more makes gzip check its checksum.
        if not stream.read(2):
            raise InputError(f"{path} is cut short: it has fewer voxels than its header says.")
