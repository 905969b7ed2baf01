"""Read masks as named segments on an image's grid, from pictures, label maps and Slicer's segmentation files."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bsgi.core.image import Image, View
from bsgi.errors import InputError
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.limits import MAX_SEGMENTS, MAX_VOLUME_VALUES, listed, require_within, shape_text
from bsgi.reading.pictures import picture_array
from bsgi.reading.placement import place
from bsgi.reading.volumes import StoredVolume, read_volume

_SEGMENT_KEY = re.compile(r"Segment(\d+)_(?:ID|Name|LabelValue)")
_LARGEST_PLAIN_LABEL = 32  # larger values side by side may be the steps of a soft edge


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    mask: np.ndarray  # bool, with the image's shape


def read_segments(path: str | Path, image: Image | View) -> list[Segment]:
    """Read each segment or label of a mask file. Segments may overlap, and an empty mask is one empty segment.

    Args:
        path: A picture, a NRRD or NIfTI label map, a `.seg.nrrd` or a DICOM SEG.
        image: What the mask was drawn on. The masks get its shape, and are never resampled.

    Example:
        >>> names = [segment.name for segment in read_segments("a.seg.nrrd", read_image("a.nrrd"))]
    """
    path = Path(path)
    if isinstance(image, View):
        image = Image(image.heads[0], image.geometry, image.source)
    file_format = format_of(path)
    if file_format == DICOM:
        from bsgi.reading.dicom_seg import read_dicom_seg

        volume = read_dicom_seg(path)
    elif file_format in VOLUME_FORMATS:
        volume = read_volume(path, file_format)
    else:
        return _labelled(path, _picture_labels(path, file_format, image))
    if named := list(_slicer_segments(volume)):
        _require_few(path, len(named), image.pixels.shape)
        layers = place(path, volume, image)
        if max(layer for _, layer, _ in named) >= layers.shape[-1]:
            raise InputError(f"{path} is damaged: a segment lies in a layer that the file does not have.")
        return [Segment(name, layers[..., layer] == value) for name, layer, value in named]
    labels = _from_zero(_one_channel(path, volume.voxels))
    return _labelled(
        path, place(path, StoredVolume(labels[..., None], volume.geometry, volume.metadata), image)[..., 0]
    )


def read_mask(path: str | Path, image: Image | View) -> np.ndarray:
    """Everything that a mask file marks, as one boolean array with the image's shape."""
    return np.logical_or.reduce([segment.mask for segment in read_segments(path, image)])


def _slicer_segments(volume: StoredVolume) -> Iterator[tuple[str, int, int]]:
    """Name, layer and label value. Files from before Slicer 4.11 have a layer for each segment and say neither."""
    for index in sorted({int(match[1]) for key in volume.metadata if (match := _SEGMENT_KEY.fullmatch(key))}):
        name, layer, value = (
            volume.metadata.get(f"Segment{index}_{key}", "") for key in ("Name", "Layer", "LabelValue")
        )
        yield (
            name or f"Segment {index + 1}",
            int(layer) if layer.isdecimal() else index,
            int(value) if value.isdecimal() else 1,
        )


def _picture_labels(path: Path, file_format: str, image: Image) -> np.ndarray:
    picture = picture_array(path, file_format)
    if picture.shape[:2] != image.pixels.shape:
        raise InputError(
            f"{path} is {shape_text(picture.shape[:2])} pixels, and {image.source} is {shape_text(image.pixels.shape)}."
        )
    labels = _from_zero(_one_channel(path, picture if picture.ndim == 3 else picture[..., None]))
    if not labels.all() and all(edge.all() for edge in (labels[0], labels[-1], labels[:, 0], labels[:, -1])):
        raise InputError(f"{path} marks the whole border and leaves a hole. Save the lesion white on black.")
    return labels


def _one_channel(path: Path, voxels: np.ndarray) -> np.ndarray:
    """One number for each colour. Alpha is the mask only where the colours say nothing."""
    if voxels.shape[-1] == 1:
        return voxels[..., 0]
    if voxels.shape[-1] not in (3, 4) or voxels.dtype != np.uint8:
        raise InputError(f"{path} has {voxels.shape[-1]} values a voxel and no segment names, so it is not a mask.")
    red, green, blue = (voxels[..., channel] for channel in range(3))
    grey = np.array_equal(red, green) and np.array_equal(green, blue)
    colours = np.ascontiguousarray(green) if grey else red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    if voxels.shape[-1] == 4 and colours.min() == colours.max() and (alpha := voxels[..., 3]).min() != alpha.max():
        return alpha
    return colours


def _from_zero(labels: np.ndarray) -> np.ndarray:
    """The lowest of several values is the background, as where 1 is outside and 2 inside."""
    lowest = labels.min()
    return np.where(labels == lowest, 0, labels) if lowest and lowest != labels.max() else labels


def _labelled(path: Path, labels: np.ndarray) -> list[Segment]:
    """A segment for each value but zero. A lone one has a neutral name, so that its colour carries nothing."""
    found = np.unique(labels[labels != 0])
    if not np.isfinite(found).all() or (len(found) > 1 and _is_soft(labels, found)):
        shown = listed([f"{value:g}" for value in found.tolist()], 6)
        raise InputError(
            f"{path} is not a sharp mask: it has {len(found)} values besides 0 ({shown}). "
            "It may be blurred by JPEG or by resizing. Save it with two values, as PNG or NRRD."
        )
    if len(found) <= 1:
        return [Segment("lesion", labels != 0)]
    _require_few(path, len(found), labels.shape)
    return [Segment(f"label {int(value)}", labels == value) for value in found]


def _is_soft(labels: np.ndarray, found: np.ndarray) -> bool:
    """True labels have an inside. The in-between values of a blurred edge are specks and thin rings."""
    if not np.array_equal(found, found.astype(np.int64)):
        return True
    if found[-1] <= _LARGEST_PLAIN_LABEL:
        return False
    inside = labels != 0
    for axis, size in enumerate(labels.shape):
        if size > 2:
            inside &= (labels == np.roll(labels, 1, axis)) & (labels == np.roll(labels, -1, axis))
    return len(np.unique(labels[inside])) < len(found)


def _require_few(path: Path, count: int, shape: tuple[int, ...]) -> None:
    require_within(path, count, min(MAX_SEGMENTS, 4 * MAX_VOLUME_VALUES // math.prod(shape)), "segments")
