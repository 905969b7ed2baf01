"""Read masks as named segments on an image's grid, from pictures, label maps and Slicer's segmentation files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bsgi.core.image import Image, View
from bsgi.errors import InputError
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.limits import listed, require_few_segments, shape_text
from bsgi.reading.pictures import exif_orientation, picture_array
from bsgi.reading.placement import place
from bsgi.reading.volumes import WRITTEN_BY_BSGI, StoredVolume, read_volume

_SEGMENT_KEY = re.compile(r"Segment(\d+)_(?:ID|Name|LabelValue)")
_ROUNDING = 0.01
_MOST_OF_BORDER = 0.8
_SMALLEST_IMAGE = 500  # voxels; a smaller one is a test pattern, which a mask may fill
_LARGEST_PLAIN_LABEL = 32  # larger values side by side may be the steps of a soft edge


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    mask: np.ndarray  # bool, with the image's shape


def read_segments(path: str | Path, image: Image | View) -> list[Segment]:
    """Read each segment or label of a mask file. Segments may overlap, and an empty mask is one empty segment.

    Args:
        path: A picture, a NRRD or NIfTI label map, a `.seg.nrrd`, a DICOM SEG or an RTSTRUCT.
        image: What the mask was drawn on. The masks get its shape, and are never resampled.

    Example:
        >>> names = [segment.name for segment in read_segments("a.seg.nrrd", read_image("a.nrrd"))]
    """
    path = Path(path)
    if isinstance(image, View):
        image = Image(image.heads[0], image.geometry, image.source)
    file_format = format_of(path)
    if file_format == DICOM:
        return _dicom_segments(path, image)
    if file_format not in VOLUME_FORMATS:
        return _labelled(path, _picture_labels(path, file_format, image))
    volume = read_volume(path, file_format)
    _require_one_orientation(path, volume, image)
    if any(_slicer_segments(volume)):
        return _named_segments(path, volume, image)
    is_cropped = volume.voxels[..., 0].size < image.pixels.size
    labels = _without_background(path, _one_channel(path, volume.voxels), is_cropped)
    return _labelled(path, place(path, replace(volume, voxels=labels[..., None]), image)[..., 0])


def _dicom_segments(path: Path, image: Image) -> list[Segment]:
    from bsgi.reading.dicom import opened_dicom, text
    from bsgi.reading.dicom_seg import read_dicom_seg
    from bsgi.reading.rtstruct import read_structures

    with opened_dicom(path, pixels=True) as file:
        modality = text(file, "Modality")
        if modality == "RTSTRUCT":
            return [Segment(name, mask) for name, mask in read_structures(path, file, image)]
        if modality != "SEG":
            raise InputError(
                f"{path} is DICOM of the modality {modality or 'unknown'}, not a SEG or RTSTRUCT. "
                "Give the mask as one of those, or as NRRD, NIfTI or a picture."
            )
        volume = read_dicom_seg(path, file)
    return _named_segments(path, volume, image)


def _named_segments(path: Path, volume: StoredVolume, image: Image) -> list[Segment]:
    named = list(_slicer_segments(volume))
    require_few_segments(path, len(named), image.pixels.shape)
    layers = place(path, volume, image)
    if max(layer for _, layer, _ in named) >= layers.shape[-1]:
        raise InputError(f"{path} is damaged: a segment lies in a layer that the file does not have.")
    return [Segment(name, layers[..., layer] == value) for name, layer, value in named]


def _require_one_orientation(path: Path, mask: StoredVolume, image: Image) -> None:
    """Programs that save NRRD or NIfTI mostly ignore EXIF, so only a mask's shape can show which way up it is."""
    source, shape = Path(image.source), image.pixels.shape
    if WRITTEN_BY_BSGI in mask.metadata or not source.is_file() or (kind := format_of(source)) not in ("JPEG", "PNG"):
        return
    orientation = exif_orientation(source, kind)
    if orientation > 1 and not (orientation > 4 and mask.voxels.shape[:3] == (1, *shape) and shape[0] != shape[1]):
        raise InputError(
            f"{source} is turned by its EXIF orientation, and {path} may have been drawn on it unturned. "
            "Save the picture as it is displayed and draw on that, or give the mask as a picture."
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
    return _without_background(path, _one_channel(path, picture if picture.ndim == 3 else picture[..., None]), False)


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


def _without_background(path: Path, labels: np.ndarray, is_cropped: bool) -> np.ndarray:
    """The labels with 0 as their background. Where none is 0, the background is the value that holds the border."""
    if labels.dtype.kind == "f" and labels.max() > 0.5 and np.abs(labels - labels.round()).max() < _ROUNDING:
        labels = labels.round()  # NIfTI stores labels with a scale, which turns 1 into 1.00002
    faces = [labels.take((0, -1), axis).ravel() for axis, size in enumerate(labels.shape) if size > 1]
    values, counts = np.unique(np.concatenate(faces or [labels.ravel()]), return_counts=True)
    outer, holds_border = values[counts.argmax()], counts.max() >= _MOST_OF_BORDER * counts.sum()
    if outer == 0 or labels.min() == labels.max() or not np.isfinite(labels).all():
        return labels
    if not labels.all():
        if holds_border and not is_cropped and labels.size > _SMALLEST_IMAGE and np.mean(labels == outer) > 0.5:
            raise InputError(f"{path} marks the whole border and leaves a hole. Save the lesion white on black.")
        return labels
    if not holds_border:
        found = listed([f"{value:g}" for value in np.unique(labels).tolist()], 6)
        raise InputError(f"{path} holds the values {found}, and none fills its border. Save its background as 0.")
    return np.where(labels == outer, 0, labels)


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
    require_few_segments(path, len(found), labels.shape)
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
