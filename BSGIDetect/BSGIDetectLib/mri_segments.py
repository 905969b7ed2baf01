"""Segments to and from regions, without ever making a mask as large as the exam: an edit must show at once."""

from typing import TYPE_CHECKING

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.segments import segment_mask
from bsgi_slicer.scene.volumes import voxel_shape

if TYPE_CHECKING:
    from bsgi.mri import EnhancingRegion


def write_region(segmentation: Node, segment_id: str, volume: Node, region: "EnhancingRegion") -> None:
    """Replace a segment of a segmentation that lies under the volume's transform."""
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(_matrix(volume.GetIJKToRASMatrix))
    image.SetExtent(*(end for part in region.box[::-1] for end in (part.start, part.stop - 1)))
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(region.inside.astype(np.uint8).ravel(), deep=True))
    # A layer of its own, so that it takes no voxels from the other segments.
    segmentation.GetSegmentation().SeparateSegmentLabelmap(segment_id)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    logic.SetBinaryLabelmapToSegment(image, segmentation, segment_id, logic.MODE_REPLACE)


def read_region(segmentation: Node, segment_id: str, volume: Node) -> "EnhancingRegion | None":
    """None for an empty segment."""
    from bsgi.mri import EnhancingRegion

    image = segmentation.GetBinaryLabelmapInternalRepresentation(segment_id)
    if image is not None and image.IsEmpty():
        return None
    if image is None or (corner := _corner_on_grid(image, segmentation, volume)) is None:
        mask, corner = segment_mask(segmentation, segment_id, volume), [0, 0, 0]
    else:
        labels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
        mask = labels == segmentation.GetSegmentation().GetSegment(segment_id).GetLabelValue()
    return EnhancingRegion.of_mask(mask).moved(corner) if mask.any() else None


def voxel_at(volume: Node, world: list[float]) -> np.ndarray:
    """As (slice, row, column), not rounded."""
    point = [0.0] * 3
    volume.TransformPointFromWorld(world, point)
    return np.array(_matrix(volume.GetRASToIJKMatrix).MultiplyPoint([*point, 1]))[2::-1]


def world_at(volume: Node, voxel: np.ndarray) -> list[float]:
    world = [0.0] * 3
    volume.TransformPointToWorld(_matrix(volume.GetIJKToRASMatrix).MultiplyPoint([*voxel[::-1], 1])[:3], world)
    return world


def _corner_on_grid(image: Node, segmentation: Node, volume: Node) -> list[int] | None:
    """The volume's index of the label map's first voxel. None unless all its voxels are the volume's."""
    to_voxel, to_ras = (
        slicer.util.arrayFromVTKMatrix(_matrix(get)) for get in (volume.GetRASToIJKMatrix, image.GetImageToWorldMatrix)
    )
    matrix = to_voxel @ to_ras
    corner = (matrix @ [*image.GetExtent()[::2], 1])[2::-1]
    is_aligned = np.allclose(matrix[:3, :3], np.eye(3), atol=1e-4) and np.allclose(corner, corner.round(), atol=0.01)
    is_inside = (corner > -0.5).all() and (corner.round() + image.GetDimensions()[::-1] <= voxel_shape(volume)).all()
    same_place = segmentation.GetTransformNodeID() == volume.GetTransformNodeID()
    return corner.round().astype(int).tolist() if is_aligned and is_inside and same_place else None


def _matrix(get: Node) -> Node:
    matrix = vtk.vtkMatrix4x4()
    get(matrix)
    return matrix
