"""Fill the contours of a DICOM RT Structure Set on an image's grid."""

from pathlib import Path

import numpy as np
from pydicom import Dataset

from bsgi.core.image import Geometry, Image
from bsgi.errors import InputError
from bsgi.reading.dicom import number, numbers, text, values
from bsgi.reading.formats import DICOM, format_of
from bsgi.reading.limits import require_few_segments
from bsgi.reading.placement import TOLERANCE_VOXELS, place_in_patient, to_millimetres


def read_structures(path: Path, file: Dataset, image: Image) -> list[tuple[str, np.ndarray]]:
    """The name and mask of each structure that has closed contours. A voxel belongs to it if its centre does."""
    names = {number(roi, "ROINumber"): text(roi, "ROIName") for roi in values(file, "StructureSetROISequence")}
    structures = [
        (names.get(number(roi, "ReferencedROINumber")) or f"ROI {text(roi, 'ReferencedROINumber')}", contours)
        for roi in values(file, "ROIContourSequence")
        if (contours := _closed_contours(roi))
    ]
    if not structures:
        raise InputError(f"{path} is an RTSTRUCT with no closed contour, so it outlines nothing.")
    require_few_segments(path, len(structures), image.pixels.shape)
    to_voxels, shape = np.linalg.inv(to_millimetres(_geometry(path, image))), (1, *image.pixels.shape)[-3:]
    masks = []
    for name, contours in structures:
        polygons = [points @ to_voxels[:3, :3].T + to_voxels[:3, 3] for points in contours]
        where = f"{path}: the contours of {name!r}"
        masks.append((name, _filled(polygons, shape, where, image.source).reshape(image.pixels.shape)))
    return masks


def _closed_contours(roi: Dataset) -> list[np.ndarray]:
    """Points and open lines enclose nothing."""
    closed = [each for each in values(roi, "ContourSequence") if "CLOSED" in text(each, "ContourGeometricType")]
    return [np.reshape(numbers(each, "ContourData"), (-1, 3)) for each in closed if values(each, "ContourData")]


def _geometry(path: Path, image: Image) -> Geometry:
    if not image.geometry.spacing_mm:
        raise InputError(f"{path} has contours in millimetres, and {image.source} has no pixel size.")
    source = Path(image.source)
    is_one_slice = image.pixels.ndim == 2 and source.is_file() and format_of(source) == DICOM
    return (place_in_patient(source) if is_one_slice else None) or image.geometry


def _filled(polygons: list[np.ndarray], shape: tuple[int, ...], where: str, source: str) -> np.ndarray:
    """`polygons` are (points, 3) in voxels. One that lies inside another is a hole."""
    off_plane = np.max([np.abs(points - points[0].round()).max(axis=0) for points in polygons], axis=0)
    axis = int(off_plane.argmin())
    points = np.concatenate(polygons)
    if (points.min(axis=0) < -1).any() or (points.max(axis=0) > shape).any():
        raise InputError(f"{where} lie outside {source}. They were drawn on another image.")
    planes = [round(points[0, axis]) for points in polygons]
    if off_plane[axis] > TOLERANCE_VOXELS or not 0 <= min(planes) <= max(planes) < shape[axis]:
        raise InputError(f"{where} do not lie in the slices of {source}. They were drawn on another image.")
    if len(gaps := np.diff(np.unique(planes))) > 1 and gaps.min() > 1:
        raise InputError(
            f"{where} skip slices of {source}. Interpolate them, or use the image that they were drawn on."
        )
    mask = np.zeros(shape, bool)
    slices = np.moveaxis(mask, axis, 0)
    for plane, points in zip(planes, polygons, strict=True):
        slices[plane] ^= _inside(np.delete(points, axis, axis=1).round(3), slices.shape[1:])
    return mask


def _inside(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The pixel centres that have an odd number of the polygon's edges to their left."""
    start, end = corners, np.roll(corners, -1, axis=0)
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((start[:, 0] <= rows) != (end[:, 0] <= rows))
    along = (row - start[edge, 0]) / (end[edge, 0] - start[edge, 0])
    column = np.ceil(start[edge, 1] + along * (end[edge, 1] - start[edge, 1])).clip(0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), int)
    np.add.at(crossings, (row, column), 1)
    return crossings.cumsum(axis=1)[:, :-1] % 2 == 1
