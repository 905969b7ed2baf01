"""Read NRRD and NIfTI and write NRRD, through SimpleITK."""

import gzip
import math
import os
import re
import shutil
import struct
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core.files import MAX_FILE_BYTES, whole_file
from bsgi.core.image import Geometry, Image
from bsgi.errors import InputError
from bsgi.reading.formats import DICOM, NIFTI, NRRD, refusing
from bsgi.reading.limits import MAX_VOLUME_VALUES, require_shape, require_within
from bsgi.reading.pictures import frame_index, grey_image
from bsgi.reading.volume_headers import MOST_SKEW, VolumeHeader, nifti_header, nrrd_header, unpacked

UNCALIBRATED = "BSGI_uncalibrated"  # a NRRD must state a spacing, so this key says that it is not in millimetres
WRITTEN_BY_BSGI = "BSGI_written"
_PLANE_TYPES = {"bool": "unsigned char", "uint8": "unsigned char", "float32": "float", "float64": "double"}
_VOLUME_TYPES = _PLANE_TYPES | {"int16": "short", "uint16": "unsigned short"}
_DENSE_SHARE = 0.25  # of the voxels that are not 0
_GZIP_START = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_OWN_PLANE = re.compile(
    rb"NRRD0004\ntype: (?:unsigned char|float)\ndimension: 3\nspace: left-posterior-superior\n"
    rb"sizes: (\d{1,3}) (\d{1,3}) 1\n"
    rb"space directions: \(([\d.]+),0\.0,0\.0\) \(0\.0,([\d.]+),0\.0\) \(0\.0,0\.0,1\.0\)\n"
    rb"kinds: domain domain domain\nendian: little\nencoding: (?:gzip|raw)\n"
    rb"space origin: \(([-\d.]+),([-\d.]+),([-\d.]+)\)\n((?:\w+:=[^\\\n]*\n)+)\n"
)
_SMALL_FILE = 2**19
_IMAGE_IO = {NRRD: "NrrdImageIO", NIFTI: "NiftiImageIO", DICOM: "GDCMImageIO"}


@dataclass(frozen=True, eq=False)
class StoredVolume:
    """A file as it is stored. A 2D file is one slice."""

    voxels: np.ndarray  # (slices, rows, columns, components)
    geometry: Geometry
    metadata: dict[str, str]


@dataclass(frozen=True)
class VolumeLayout:
    """What a header says about the voxels that follow it."""

    shape: tuple[int, ...]  # slices, rows, columns
    times: int  # along a fourth axis
    components: int
    is_colour: bool  # otherwise several components are time points, as Slicer saves a sequence
    geometry: Geometry
    metadata: dict[str, str]
    header: VolumeHeader


def volume_layout(path: Path, file_format: str) -> VolumeLayout:
    """Read the header alone, and check it against the limits."""
    import SimpleITK as sitk

    with refusing(path, file_format):
        header = nifti_header(path) if file_format == NIFTI else nrrd_header(path)
        with _file_for_itk(path, file_format, header, most_bytes=2**16) as readable:
            reader = itk_reader(readable, file_format)
        metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    shape, times = (1, 1, *size[2::-1])[-3:], math.prod(size[3:])
    require_shape(path, shape)
    require_within(path, times * components * math.prod(shape), 2 * MAX_VOLUME_VALUES, "values in all")
    if reader.GetPixelID() in (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64):
        raise InputError(f"{path} holds complex numbers. Save their magnitude.")
    geometry = _in_millimetres(path, geometry_of(reader), header.to_millimetres)
    if UNCALIBRATED in metadata or not header.has_spacing:
        geometry = replace(geometry, spacing_mm=None)
    is_colour = reader.GetPixelID() == sitk.sitkVectorUInt8 and components in (3, 4) and not header.holds_times
    return VolumeLayout(shape, times, components, is_colour, geometry, metadata, header)


def _in_millimetres(path: Path, geometry: Geometry, factors: tuple[float, ...]) -> Geometry:
    axes = np.reshape(geometry.direction, (3, 3))
    if np.abs(axes.T @ axes - np.eye(3)).max() > MOST_SKEW:
        raise InputError(f"{path} has axes that are not at right angles. Resample it to a square grid.")
    stretch = np.linalg.norm(np.diag(factors) @ axes, axis=0) / np.linalg.norm(axes, axis=0)
    parts = (
        (1.0, *(geometry.spacing_mm or ()))[-3:] * stretch[::-1],
        np.multiply(geometry.origin_mm, factors),
        (np.diag(factors) @ axes / stretch).ravel(),
    )
    return Geometry(*(tuple(part.tolist()) for part in parts))


def read_volume(path: Path, file_format: str) -> StoredVolume:
    """A file with no time axis, such as a mask."""
    if own := _own_plane(path, file_format):
        return own
    layout = volume_layout(path, file_format)
    if layout.times > 1:
        raise InputError(f"{path} holds {layout.times} volumes along a fourth axis. Save each mask as its own file.")
    return StoredVolume(_voxels(path, file_format, layout)[0], layout.geometry, layout.metadata)


def read_volume_image(path: Path, file_format: str, frame: int | None = None) -> Image:
    """`frame` counts from 1, and chooses among the volumes of a file that has several."""
    if own := _own_plane(path, file_format):
        plane, geometry = _as_plane(own.voxels[..., 0], own.geometry)
        return grey_image(plane, 2, geometry, path)
    layout = volume_layout(path, file_format)
    if layout.header.is_quantised:
        raise InputError(f"{path} holds quantised values (`old min`, `old max`). Save it with the true values.")
    count = layout.times * (1 if layout.is_colour else layout.components)
    component, time = divmod(frame_index(path, count, frame) if count > 1 else 0, layout.times)
    voxels = _voxels(path, file_format, layout)[time]
    voxels, geometry = _as_plane(voxels if layout.is_colour else voxels[..., component], layout.geometry)
    return grey_image(voxels, 2 if 1 in layout.shape else 3, geometry, path)


def _own_plane(path: Path, file_format: str) -> StoredVolume | None:
    """An upright plane as `write_nrrd` writes it, ten times as fast as ITK reads it. None for any other file."""
    if file_format != NRRD or path.stat().st_size > _SMALL_FILE:
        return None
    if not (found := _OWN_PLANE.match(stored := path.read_bytes())):
        return None
    size = (columns := int(found[1])) * (rows := int(found[2]))
    with suppress(ValueError, zlib.error):
        width, height, *origin = map(float, found.groups()[2:7])
        keys = dict(line.split(":=", 1) for line in found[8].decode().splitlines())
        kind, values = np.dtype("<f4" if b"\ntype: float\n" in found[0] else "u1"), stored[found.end() :]
        if b"\nencoding: gzip\n" in found[0]:
            values = (unpacker := zlib.decompressobj(wbits=31)).decompress(values, size * kind.itemsize + 1)
            values = values if unpacker.eof else b""
        if WRITTEN_BY_BSGI in keys and width > 0 < height:
            geometry = Geometry(None if UNCALIBRATED in keys else (1.0, height, width), tuple(origin))
            return StoredVolume(np.frombuffer(bytearray(values), kind).reshape(1, rows, columns, 1), geometry, keys)
    return None


def image_geometry(path: Path, file_format: str) -> Geometry:
    """The geometry that `read_volume_image` gives, without reading the voxels."""
    layout = volume_layout(path, file_format)
    return _as_plane(np.broadcast_to(0, layout.shape), layout.geometry)[1]


def _voxels(path: Path, file_format: str, layout: VolumeLayout) -> np.ndarray:
    """(times, slices, rows, columns, components)."""
    shape, most_bytes = (layout.times, *layout.shape, layout.components), MAX_FILE_BYTES
    with refusing(path, file_format):
        if file_format == NIFTI:
            most_bytes = int(float(layout.metadata["vox_offset"]))
            most_bytes += math.prod(shape[:-1]) * _bytes_a_voxel(layout)
            _require_bytes(path, most_bytes)
        with _file_for_itk(path, file_format, layout.header, most_bytes) as readable:
            return from_sitk(itk_reader(readable, file_format).Execute())[0].reshape(shape)


def _bytes_a_voxel(layout: VolumeLayout) -> int:
    """NIfTI counts the bits of a whole colour, but of only one element of a vector."""
    bits = int(layout.metadata["bitpix"])
    return bits // 8 if bits == 8 * layout.components and layout.is_colour else bits // 8 * layout.components


def _require_bytes(path: Path, end: int) -> None:
    """ITK fills what is missing from a NIfTI file with zeros, and says nothing."""
    with unpacked(path) as stream:
        stream.seek(end - 1)
        # Asking for one byte more makes gzip check its checksum.
        if not stream.read(2):
            raise InputError(f"{path} is cut short: it has fewer voxels than its header says.")


@contextmanager
def _file_for_itk(path: Path, file_format: str, header: VolumeHeader, most_bytes: int) -> Iterator[Path]:
    """The file, or a copy of up to `most_bytes` if ITK needs another header or cannot open its path."""
    if header.restated == header.stored and str(path).isascii():
        yield path
        return
    with ascii_folder() as folder, unpacked(path) as source:
        copy = folder / ("volume.nii" if file_format == NIFTI else "volume.nrrd")
        with copy.open("wb") as target:
            target.write(header.restated)
            source.seek(len(header.stored))
            while source.tell() < len(header.stored) + most_bytes and (chunk := source.read(2**20)):
                target.write(chunk)
        yield copy


@contextmanager
def ascii_folder() -> Iterator[Path]:
    """A temporary folder for ITK, which on Windows cannot open a path with a letter outside ASCII.

    The usual one lies under the user's name, which may have such a letter. Windows has another for all users.
    """
    usual, windows = tempfile.gettempdir(), os.environ.get("SYSTEMROOT")
    with tempfile.TemporaryDirectory(dir=Path(windows, "Temp") if windows and not usual.isascii() else usual) as folder:
        yield Path(folder)


def itk_reader(path: Path, file_format: str) -> Any:
    """A SimpleITK reader that has read the header alone. The path must be in ASCII."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_IMAGE_IO[file_format])
    reader.ReadImageInformation()
    return reader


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
    marks = (WRITTEN_BY_BSGI,) if geometry.spacing_mm else (WRITTEN_BY_BSGI, UNCALIBRATED)
    keys = {**(metadata or {}), **dict.fromkeys(marks, "true")}
    with whole_file(Path(path)) as scratch, ExitStack() as stack:
        if array.ndim == 2 and array.dtype.name in _PLANE_TYPES:
            scratch.write_bytes(_plane_nrrd(array, geometry, keys))
            return
        if array.ndim == 3 and array.dtype.name in _VOLUME_TYPES:
            _write_volume(scratch, array, geometry, keys)
            return
        import SimpleITK as sitk

        image = to_sitk(array, geometry)
        for key, value in keys.items():
            image.SetMetaData(key, value)
        target = scratch if str(scratch).isascii() else stack.enter_context(ascii_folder()) / "volume.nrrd"
        try:
            sitk.WriteImage(image, str(target), True, 1, imageIO=_IMAGE_IO[NRRD])
        except RuntimeError as error:
            raise OSError(f"{path} could not be written: {str(error).strip().splitlines()[-1]}") from error
        if target != scratch:
            shutil.copyfile(target, scratch)


def _plane_nrrd(plane: np.ndarray, geometry: Geometry, keys: Mapping[str, str]) -> bytes:
    """What ITK writes, ten times as fast: a cohort has five such files for each view."""
    compress = plane.dtype.kind != "f"  # masks shrink a hundredfold; maps of floats hardly at all, and slowly
    values = plane.astype(plane.dtype.newbyteorder("<")).tobytes()
    header = _nrrd_header(plane[np.newaxis], geometry, keys, compress)
    return header + (gzip.compress(values, 1, mtime=0) if compress else values)


def _write_volume(path: Path, volume: np.ndarray, geometry: Geometry, keys: Mapping[str, str]) -> None:
    """Masks and sparse maps are compressed. Noise would only halve in size, and slowly."""
    compress = volume.itemsize == 1 or bool(np.mean(volume[::7, ::7, ::7] != 0) < _DENSE_SHARE)
    planes = (np.ascontiguousarray(plane, plane.dtype.newbyteorder("<")).view(np.uint8) for plane in volume)
    with path.open("wb") as file:
        file.write(_nrrd_header(volume, geometry, keys, compress))
        file.writelines(_gzipped(planes, volume.nbytes) if compress else (plane.data for plane in planes))


def _gzipped(planes: Iterator[np.ndarray], size: int) -> Iterator[bytes]:
    """One gzip stream, made without a copy of the volume and several times as fast as ITK's.

    Voxels hold runs but few other repeats, so only runs are looked for. An empty slice is packed only once.
    """
    packer, checksum, empty = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE), 0, b""
    yield _GZIP_START
    for values in planes:
        checksum, is_empty = zlib.crc32(values.data, checksum), not values.any()
        packed = empty if is_empty and empty else packer.compress(values.data) + packer.flush(zlib.Z_FULL_FLUSH)
        empty = packed if is_empty else empty
        yield packed
    yield packer.flush() + struct.pack("<II", checksum, size % 2**32)


def _nrrd_header(volume: np.ndarray, geometry: Geometry, keys: Mapping[str, str], compress: bool) -> bytes:
    steps = np.reshape(geometry.direction, (3, 3)) * (*(geometry.spacing_mm or ())[::-1], 1, 1, 1)[:3]
    *axes, origin = ("({},{},{})".format(*map(float, each)) for each in (*steps.T, geometry.origin_mm))
    lines = [
        "NRRD0004",
        f"type: {_VOLUME_TYPES[volume.dtype.name]}",
        "dimension: 3",
        "space: left-posterior-superior",
        "sizes: {} {} {}".format(*volume.shape[::-1]),
        f"space directions: {' '.join(axes)}",
        "kinds: domain domain domain",
        "endian: little",
        f"encoding: {'gzip' if compress else 'raw'}",
        f"space origin: {origin}",
        *(f"{key}:={value}".replace("\\", "\\\\").replace("\n", "\\n") for key, value in keys.items()),
    ]
    return "\n".join([*lines, "\n"]).encode()
