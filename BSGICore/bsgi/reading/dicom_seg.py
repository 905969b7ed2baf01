"""Read a DICOM SEG file as a volume with a layer for each segment.

Each frame is placed by its own position. highdicom's reader refuses files from public archives whose dimension index
leaves out the segment, or whose axes were rounded.
"""

from pathlib import Path

import numpy as np
from pydicom import Dataset

from bsgi.core.image import Geometry
from bsgi.errors import InputError
from bsgi.reading.dicom import frame_headers, number, numbers, pixel_spacing, positive, text, values
from bsgi.reading.dicom_pixels import stored_pixels
from bsgi.reading.limits import listed, require_few_segments, require_shape
from bsgi.reading.placement import TOLERANCE_VOXELS
from bsgi.reading.volumes import StoredVolume


def read_dicom_seg(path: Path, file: Dataset) -> StoredVolume:
    """Its metadata names the segments as a `.seg.nrrd` does. A fractional segment is cut at one half."""
    stored, frames, kind = stored_pixels(path, file), frame_headers(file), text(file, "SegmentationType")
    if len(frames) != len(stored):
        raise ValueError(f"it has {len(stored)} frames, and describes {len(frames)}")
    # Number 0 is the background of a label map.
    names = {key: text(each, "SegmentLabel") for each in values(file, "SegmentSequence") if (key := each.SegmentNumber)}
    places, geometry = _places(path, frames)
    shape = (max(places) + 1, *stored.shape[1:])
    require_shape(path, shape)
    require_few_segments(path, len(names), shape)
    owners = [number(frame, "ReferencedSegmentNumber") for frame in frames]
    if len(set(zip(places, owners, strict=True))) < len(frames):
        raise InputError(f"{path} covers several images in one place, or with no position. Export a SEG for each.")
    least = _least_inside(path, file, stored) if kind == "FRACTIONAL" else 1
    layers = np.zeros((*shape, len(names)), np.uint8)
    for pixels, place, owner in zip(stored, places, owners, strict=True):
        if kind == "LABELMAP":
            layers[place] = pixels[..., None] == list(names)
        else:
            layers[place, ..., list(names).index(owner or 1)] = pixels >= least
    return StoredVolume(layers, geometry, {f"Segment{index}_Name": name for index, name in enumerate(names.values())})


def _least_inside(path: Path, file: Dataset, stored: np.ndarray) -> float:
    """Some programs store a plain mask, or a code with a bit for each condition, as if it were a fraction."""
    whole = positive(file, "MaximumFractionalValue") or 255
    if stored.max() <= 1:
        return 1
    if not whole / 2 <= stored.max() <= whole:
        found = listed(list(map(str, np.unique(stored).tolist())), 12)
        raise InputError(
            f"{path} is a fractional SEG of 0 to {whole:g}, but holds the values {found}. "
            "They may be codes, and nothing says which is the lesion. Save that as a mask with two values."
        )
    return whole / 2


def _places(path: Path, frames: list[Dataset]) -> tuple[list[int], Geometry]:
    """Each frame's slice. Empty slices are often left out. With no position, a SEG lies on its one image's pixels."""
    positions = [numbers(frame, "ImagePositionPatient") for frame in frames]
    axes, spacing = numbers(frames[0], "ImageOrientationPatient"), pixel_spacing(frames[0])
    if not (all(positions) and axes and spacing):
        return [0] * len(frames), Geometry()
    normal = np.cross(axes[:3], axes[3:])
    depths = np.array(positions) @ normal / np.linalg.norm(normal)
    origin, depths = positions[depths.argmin()], depths - depths.min()
    stated = positive(frames[0], "SpacingBetweenSlices") or positive(frames[0], "SliceThickness") or 1.0
    gaps = np.diff(np.sort(depths))
    gaps = gaps[gaps > 0.1 * stated]
    # The stated spacing may be only a thickness, but it is all there is where a few frames lie far apart.
    is_sparse = not len(gaps) or (gaps.min() > 1.75 * stated and (len(gaps) < 3 or np.ptp(gaps) > stated / 2))
    usual = stated if is_sparse else np.median(gaps[gaps < 1.5 * gaps.min()])
    step = depths.max() / np.rint(gaps / usual).sum() if len(gaps) else stated
    places = np.rint(depths / step)
    misfit = np.array(positions) - origin - np.outer(places * step, normal)
    if np.linalg.norm(misfit, axis=1).max() > TOLERANCE_VOXELS * step + 0.002 * depths.max():
        raise InputError(f"{path} has frames that are not evenly spaced slices of one volume.")
    direction = np.column_stack([axes[:3], axes[3:], normal]).ravel().tolist()
    return places.astype(int).tolist(), Geometry((float(step), *spacing), tuple(origin), tuple(direction))
