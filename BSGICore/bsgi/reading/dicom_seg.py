"""Read a DICOM SEG file as a volume with a layer for each segment."""

from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset

from bsgi.core.image import Geometry
from bsgi.errors import InputError
from bsgi.reading.dicom import frames_shape, number, numbers, text, values
from bsgi.reading.dicom_pixels import stored_pixels
from bsgi.reading.limits import MAX_SEGMENTS, listed, require_few_segments, require_shape, require_within
from bsgi.reading.placement import TOLERANCE_VOXELS
from bsgi.reading.volume_headers import MOST_SKEW, squared
from bsgi.reading.volumes import StoredVolume


def read_dicom_seg(path: Path, file: Dataset) -> StoredVolume:
    """Its metadata names the segments as a `.seg.nrrd` does. A fractional segment is cut at one half."""
    require_shape(path, frames_shape(path, file))
    if text(file, "SegmentationType") == "FRACTIONAL":
        _settle_fractions(path, file)
    _square_axes(file)
    seg = hd.seg.Segmentation.from_dataset(file, copy=False)
    names = [str(seg.get_segment_description(number).SegmentLabel) for number in seg.segment_numbers]
    require_within(path, len(names), MAX_SEGMENTS, "segments")
    layers, geometry = _placed(path, seg) if "FrameOfReferenceUID" in seg else _unplaced(path, seg)
    metadata = {f"Segment{index}_Name": name for index, name in enumerate(names)}
    return StoredVolume((layers >= 0.5).astype(np.uint8), geometry, metadata)


def _settle_fractions(path: Path, file: Dataset) -> None:
    """Some programs store a plain mask, or a code with a bit for each condition, as if it were a fraction."""
    found = np.flatnonzero(np.bincount(stored_pixels(path, file).ravel())).tolist()
    whole = number(file, "MaximumFractionalValue") or 255
    if found[-1] <= 1:
        file.MaximumFractionalValue = 1
    elif not whole / 2 <= found[-1] <= whole:
        raise InputError(
            f"{path} is a fractional SEG of 0 to {whole:g}, but holds the values {listed(list(map(str, found)), 12)}. "
            "They may be codes, and nothing says which is the lesion. Save that as a mask with two values."
        )


def _square_axes(file: Dataset) -> None:
    """highdicom refuses axes that rounding has put slightly out of square."""
    groups = values(file, "SharedFunctionalGroupsSequence") + values(file, "PerFrameFunctionalGroupsSequence")
    for plane in (plane for group in groups for plane in values(group, "PlaneOrientationSequence")):
        axes = np.reshape(numbers(plane, "ImageOrientationPatient"), (2, 3))
        if np.abs(axes @ axes.T - np.eye(2)).max() <= MOST_SKEW:
            plane.ImageOrientationPatient = squared(axes).ravel().tolist()


def _placed(path: Path, seg: hd.seg.Segmentation) -> tuple[np.ndarray, Geometry]:
    grid = seg.get_volume_geometry(rtol=TOLERANCE_VOXELS)
    if grid is None:
        raise InputError(f"{path} has frames that are not evenly spaced slices of one volume.")
    require_shape(path, grid.spatial_shape)
    require_few_segments(path, len(seg.segment_numbers), grid.spatial_shape)
    direction = tuple(grid.direction[:, ::-1].ravel().tolist())
    return seg.get_volume(rtol=TOLERANCE_VOXELS).array, Geometry(tuple(grid.spacing), tuple(grid.position), direction)


def _unplaced(path: Path, seg: hd.seg.Segmentation) -> tuple[np.ndarray, Geometry]:
    """A SEG on an image without a pixel size lies on that image's pixels."""
    images = [instance for _study, _series, instance in seg.get_source_image_uids()]
    if len(images) != 1:
        raise InputError(f"{path} has no geometry and covers {len(images)} images. Export a SEG for each.")
    return seg.get_pixels_by_source_instance(images, ignore_spatial_locations=True), Geometry()
