"""Volume nodes to and from images. A volume one voxel thick, along any axis, is a 2D image."""

from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from bsgi.core import flag_cells, has_flag
from bsgi.errors import InputError
from bsgi.reading import Geometry, Gridded, Image, View, grey_and_colour, read_image, without_placeholder_size
from bsgi_slicer.scene.records import Node, read_record, stored_flags, write_record

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])
_PICTURE_ENDINGS = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"}


def add_volume(pixels: np.ndarray, geometry: Geometry, name: str) -> Node:
    """A new volume from (rows, columns) or (slices, rows, columns)."""
    spacing = [*(geometry.spacing_mm or ())[::-1], 1.0, 1.0, 1.0][:3]
    matrix = np.eye(4)
    matrix[:3, :3] = _LPS_TO_RAS @ np.reshape(geometry.direction, (3, 3)) * spacing
    matrix[:3, 3] = _LPS_TO_RAS @ geometry.origin_mm
    node = _add(pixels.reshape((-1, *pixels.shape[-2:])), slicer.util.vtkMatrixFromArray(matrix), name)
    write_record(node, "NominalSpacing", [] if geometry.spacing_mm else _spacing(node))
    return node


def add_volume_like(pixels: np.ndarray, reference: Node, name: str) -> Node:
    """A new volume on `reference`'s grid, from an array shaped like its image."""
    matrix = vtk.vtkMatrix4x4()
    reference.GetIJKToRASMatrix(matrix)
    node = _add(pixels.reshape((-1, *voxel_shape(reference)[1:])), matrix, name)
    node.SetAndObserveTransformNodeID(reference.GetTransformNodeID())
    write_record(node, "NominalSpacing", [] if is_calibrated(reference) else _spacing(node))
    return node


def add_image(image: Image, name: str) -> Node:
    node = add_volume(image.pixels, image.geometry, name)
    describe(node, image)
    return node


def describe(node: Node, image: Image | View) -> None:
    """Keep with the node what `image_from_node` cannot tell from its pixels."""
    write_record(node, "Image", {"modality": image.modality, "simulated": image.simulated, **flag_cells(image.flags)})


def image_from_node(node: Node) -> Image:
    """A copy of a scalar or colour volume as one grey image, in the node's own coordinates."""
    if node.GetImageData() is None or node.GetImageData().GetPointData().GetScalars() is None:
        raise InputError(_("{name} holds no image.").format(name=node.GetName()))
    voxels = np.array(slicer.util.arrayFromVolume(node))
    pixels, colour = voxels.reshape(image_shape(node) + voxels.shape[3:]), None
    if voxels.ndim == 4:
        pixels, colour = grey_and_colour(pixels)
    known = read_record(node, "Image", {})
    modality = known.get("modality") or _dicom_modality(node)
    return Image(
        pixels,
        geometry_of(node),
        node.GetName(),
        modality,
        stored_flags(known),
        colour=colour,
        simulated=known.get("simulated", False),
    )


def stated_modality(node: Node) -> str:
    """The DICOM code, such as NM, MR or US: the file's, or else the user's. Blank if neither has said."""
    return read_record(node, "Image", {}).get("modality") or _dicom_modality(node) or read_record(node, "Modality", "")


def voxel_shape(node: Node) -> tuple[int, ...]:
    """(k, j, i), as Slicer's arrays have it."""
    return node.GetImageData().GetDimensions()[::-1]


def image_shape(node: Node) -> tuple[int, ...]:
    return tuple(voxel_shape(node)[2 - axis] for axis in image_axes(node)[::-1])


def is_planar(node: Node) -> bool:
    return node.GetImageData() is not None and 1 in voxel_shape(node)


def image_axes(node: Node) -> list[int]:
    """Which of i, j and k run along the image's columns, its rows and, if it has them, its slices."""
    thin = [axis for axis, size in enumerate(node.GetImageData().GetDimensions()) if size == 1]
    return [axis for axis in range(3) if axis not in thin[-1:]]


def axis_directions(node: Node) -> np.ndarray:
    """Unit vectors in RAS along increasing column, row and slice, as the columns of a matrix."""
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASDirectionMatrix(matrix)
    directions = slicer.util.arrayFromVTKMatrix(matrix)[:3, image_axes(node)]
    return np.column_stack([directions, np.cross(*directions.T)]) if is_planar(node) else directions


def geometry_of(node: Node) -> Geometry:
    return Geometry(
        _tidy(_spacing(node)) if is_calibrated(node) else None,
        _tidy(_LPS_TO_RAS @ node.GetOrigin()),
        _tidy(_LPS_TO_RAS @ axis_directions(node)),
    )


def is_calibrated(node: Node) -> bool:
    """Every node has a spacing. One that is only a default stays unknown until the user changes it."""
    if (nominal := read_record(node, "NominalSpacing")) is None:
        nominal = _nominal_spacing(node)
        write_record(node, "NominalSpacing", nominal)  # saving the scene turns a picture into a file with a spacing
    return not (len(nominal) == len(_spacing(node)) and np.allclose(nominal, _spacing(node)))


def with_trusted_spacing(found: Gridded, node: Node, modality: str = "") -> Gridded:
    """`found` under the reader's rule for pixels of exactly 1 mm, where only the node's file says that size."""
    is_from_file = read_record(node, "Image") is None and read_record(node, "NominalSpacing") == []
    return without_placeholder_size(found, modality) if is_from_file else found


def source_file(node: Node) -> Path | None:
    storage = node.GetStorageNode()
    return Path(storage.GetFullNameFromFileName()) if storage and storage.GetFileName() else None


def is_picture(node: Node) -> bool:
    """Whether Slicer read the node from a PNG, JPEG or the like."""
    path = source_file(node)
    return path is not None and path.suffix.lower() in _PICTURE_ENDINGS


def unused_name(name: str) -> str:
    names = chain([name], (f"{name} ({number})" for number in count(2)))
    return next(each for each in names if not slicer.mrmlScene.GetFirstNodeByName(each))


def _add(voxels: np.ndarray, ijk_to_ras: Node, name: str) -> Node:
    # Slicer refuses the first two, and cannot read 64-bit integers back.
    storable = {"bool": np.uint8, "float16": np.float32, "int64": np.float64, "uint64": np.float64}
    voxels = voxels.astype(storable.get(voxels.dtype.name, voxels.dtype), copy=False)
    return slicer.util.addVolumeFromArray(voxels, ijk_to_ras, unused_name(name))


def _spacing(node: Node) -> list[float]:
    return [node.GetSpacing()[axis] for axis in image_axes(node)[::-1]]


def _tidy(values: ArrayLike) -> tuple[float, ...]:
    """Without the last digit, which Slicer's matrix arithmetic disturbs."""
    return tuple(float(f"{value + 0.0:.14g}") for value in np.ravel(values))


def _nominal_spacing(node: Node) -> list[float]:
    """The spacing that Slicer gave a 2D image whose file states none: a picture's dots per inch, or 1."""
    if not is_planar(node):
        return []
    path = source_file(node)
    with suppress(InputError, OSError, RuntimeError):  # the file has gone or changed
        if path and is_picture(node):
            import SimpleITK as sitk

            return list(sitk.ReadImage(str(path)).GetSpacing()[1::-1])
        image = read_image(path) if path else None
        if image and (image.geometry.spacing_mm == (1, 1) or has_flag(image.flags, "placeholder_pixel_size")):
            return []
    return [1.0, 1.0]


def _dicom_modality(node: Node) -> str:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    return hierarchy.GetItemAttribute(item, "DICOM.Modality") if item else ""
