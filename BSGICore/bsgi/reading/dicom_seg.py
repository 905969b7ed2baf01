"""Read a DICOM SEG file as a volume with a layer for each segment."""

from pathlib import Path

import highdicom as hd
import numpy as np

from bsgi.core.image import Geometry
from bsgi.errors import InputError
from bsgi.reading.dicom import frames_shape, opened_dicom, text
from bsgi.reading.limits import MAX_SEGMENTS, require_shape, require_within
from bsgi.reading.volumes import StoredVolume


def read_dicom_seg(path: Path) -> StoredVolume:
    """Its metadata names the segments as a `.seg.nrrd` does. A fractional segment is cut at one half."""
    with opened_dicom(path, pixels=True) as file:
        if text(file, "Modality") != "SEG":
            raise InputError(f"{path} is a DICOM image, not a SEG. Give the mask as SEG, NRRD, NIfTI or a picture.")
        require_shape(path, frames_shape(path, file))
        seg = hd.seg.Segmentation.from_dataset(file, copy=False)
        names = [str(seg.get_segment_description(number).SegmentLabel) for number in seg.segment_numbers]
        require_within(path, len(names), MAX_SEGMENTS, "segments")
        layers, geometry = _placed(path, seg) if "FrameOfReferenceUID" in seg else _unplaced(path, seg)
    metadata = {f"Segment{index}_Name": name for index, name in enumerate(names)}
    return StoredVolume((layers >= 0.5).astype(np.uint8), geometry, metadata)


def _placed(path: Path, seg: hd.seg.Segmentation) -> tuple[np.ndarray, Geometry]:
    grid = seg.get_volume_geometry()
    if grid is None:
        raise InputError(f"{path} has frames that are not evenly spaced slices of one volume.")
    require_shape(path, (*grid.spatial_shape, len(seg.segment_numbers)))
    direction = tuple(grid.direction[:, ::-1].ravel().tolist())
    return seg.get_volume().array, Geometry(tuple(grid.spacing), tuple(grid.position), direction)


def _unplaced(path: Path, seg: hd.seg.Segmentation) -> tuple[np.ndarray, Geometry]:
    """A SEG on an image without a pixel size lies on that image's pixels."""
    images = [instance for _study, _series, instance in seg.get_source_image_uids()]
    if len(images) != 1:
        raise InputError(f"{path} has no geometry and covers {len(images)} images. Export a SEG for each.")
    return seg.get_pixels_by_source_instance(images, ignore_spatial_locations=True), Geometry()
