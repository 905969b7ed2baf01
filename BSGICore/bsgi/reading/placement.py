"""Put a mask on its image's grid by flipping, transposing and padding. Nothing is ever resampled."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bsgi.core.image import Geometry, Image
from bsgi.errors import InputError
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.limits import shape_text
from bsgi.reading.volumes import StoredVolume, ascii_folder, geometry_of, image_geometry, itk_reader

TOLERANCE_VOXELS = 0.25  # above a header's rounding, and well below a shift from a voxel's centre to its corner


def place(path: Path, mask: StoredVolume, image: Image) -> np.ndarray:
    """The mask's voxels with the grid's shape, and their components on a last axis."""
    shape = (1, *image.pixels.shape)[-3:]
    for own, target in _readings(mask, image):
        to_image = np.linalg.solve(to_millimetres(target), to_millimetres(own))
        if (placed := _moved(mask.voxels, to_image, shape)) is not None:
            return placed.reshape(*image.pixels.shape, -1)
    raise InputError(
        f"{path} does not lie on the grid of {image.source or 'its image'}. "
        f"Mask: {_described(mask.voxels.shape[:3], mask.geometry)}. "
        f"Image: {_described(image.pixels.shape, image.geometry)}."
    )


def _readings(mask: StoredVolume, image: Image) -> Iterator[tuple[Geometry, Geometry]]:
    """The geometries of mask and image, in each way that the program that drew the mask may have seen the image."""
    own, target, source = mask.geometry, image.geometry, Path(image.source)
    if own.spacing_mm and target.spacing_mm:
        yield own, target
    unplaced = image.pixels.ndim == 2 and replace(target, spacing_mm=None) == Geometry()
    source_format = format_of(source) if source.is_file() else ""
    if not (own.spacing_mm and target.spacing_mm):
        spacing = own.spacing_mm or target.spacing_mm or (1.0, 1.0, 1.0)
        yield replace(own, spacing_mm=spacing), replace(target, spacing_mm=spacing)
    elif source_format not in ("", *VOLUME_FORMATS) and unplaced and _may_be_recalibrated(mask, image):
        yield own, replace(target, spacing_mm=own.spacing_mm)
    if own.spacing_mm and source_format in VOLUME_FORMATS:  # before `pixel_mm` overruled the file
        stored = image_geometry(source, source_format)
        yield own, replace(stored, spacing_mm=stored.spacing_mm or own.spacing_mm)
    elif own.spacing_mm and source_format == DICOM and unplaced and (stated := place_in_patient(source)):
        yield own, stated


def _may_be_recalibrated(mask: StoredVolume, image: Image) -> bool:
    """The user may have given the image a pixel size since the mask was drawn."""
    return (mask.geometry.spacing_mm or ())[1:] == (1, 1) or mask.voxels.shape[:3] == (1, *image.pixels.shape)


def place_in_patient(source: Path) -> Geometry | None:
    """A planar DICOM file's place in the patient, which other programs use and this one does not."""
    with ascii_folder() as folder:
        try:
            placed = geometry_of(itk_reader(shutil.copyfile(source, folder / "image.dcm"), DICOM))
        except RuntimeError:
            return None
    return replace(placed, spacing_mm=(placed.spacing_mm or ())[-2:])


def to_millimetres(geometry: Geometry) -> np.ndarray:
    """The affine from (slice, row, column) to LPS. A 2D image counts as 1 mm thick."""
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(geometry.direction, (3, 3))[:, ::-1] * (1.0, *(geometry.spacing_mm or ()))[-3:]
    affine[:3, 3] = geometry.origin_mm
    return affine


def _moved(voxels: np.ndarray, to_image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """None unless every voxel centre falls on one of the image's, and every marked voxel inside it."""
    sizes = np.array(voxels.shape[:3])
    steps, start = to_image[:3, :3] * (sizes > 1), to_image[:3, 3]
    whole = steps.round()
    drift = np.abs(steps - whole) @ (sizes - 1) + np.abs(start - start.round())
    spans = np.abs(whole)
    if not (drift < TOLERANCE_VOXELS).all() or (spans.sum(axis=0) != (sizes > 1)).any() or spans.sum(axis=1).max() > 1:
        return None
    spare = iter(np.flatnonzero(sizes == 1))
    order = [int(row.argmax() if row.any() else next(spare)) for row in spans]
    turned = np.flip(voxels.transpose(*order, 3), tuple(np.flatnonzero(whole.sum(axis=1) < 0).tolist()))
    corner = (start.round() + np.minimum(whole @ (sizes - 1), 0)).clip(-(2**31), 2**31).astype(np.int64)
    low, high = np.maximum(corner, 0), np.minimum(corner + turned.shape[:3], shape)
    if (high <= low).any():
        return None
    inside = turned[tuple(map(slice, low - corner, high - corner))]
    if inside.shape != turned.shape and np.count_nonzero(inside) != np.count_nonzero(turned):
        return None
    placed = np.zeros((*shape, voxels.shape[3]), voxels.dtype)
    placed[tuple(map(slice, low, high))] = inside
    return placed


def _described(shape: tuple[int, ...], geometry: Geometry) -> str:
    def listed(values: tuple[float, ...]) -> str:
        return f"({', '.join(f'{value:.6g}' for value in values)})"

    spacing = f"spacing {listed(geometry.spacing_mm)} mm" if geometry.spacing_mm else "no spacing"
    return (
        f"{shape_text(shape)}, {spacing}, origin {listed(geometry.origin_mm)}, direction {listed(geometry.direction)}"
    )
