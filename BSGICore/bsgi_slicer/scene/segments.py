"""Segments to and from masks that are shaped like a volume's image."""

import numpy as np
import slicer

from bsgi_slicer.scene.outline_views import confine_outlines
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.volumes import file_beside, image_shape, voxel_shape

OUTLINES = "BSGIOutlines"  # the role in which a volume refers to the segmentation that was chosen for it


def add_segmentation(volume: Node, name: str) -> Node:
    """An empty segmentation on `volume`'s grid."""
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    segmentation.CreateDefaultDisplayNodes()
    segmentation.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    file_beside(segmentation, volume)
    confine_outlines()
    return segmentation


def segmentations_of(volume: Node) -> list[Node]:
    """The segmentations that were drawn on `volume`, oldest first."""
    role = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    everything = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [each for each in everything if each.GetNodeReferenceID(role) == volume.GetID()]


def outlines_of(volume: Node) -> Node | None:
    """The segmentation that was last chosen for the volume, or else the newest that was drawn on it."""
    return volume.GetNodeReference(OUTLINES) or next(reversed(segmentations_of(volume)), None)


def add_segment(segmentation: Node, volume: Node, mask: np.ndarray, name: str) -> str:
    """Add a mask as a new segment, and return its ID."""
    segment_id = segmentation.GetSegmentation().AddEmptySegment("", name)
    voxels = (mask != 0).astype(np.uint8).reshape(voxel_shape(volume))
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, segmentation, segment_id, volume)
    return segment_id


def segment_mask(segmentation: Node, segment_id: str, volume: Node) -> np.ndarray:
    voxels = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_id, volume)
    return voxels.reshape(image_shape(volume)) != 0


def segment_masks(segmentation: Node, volume: Node) -> list[tuple[str, np.ndarray]]:
    """The name and mask of every segment. Names may repeat and masks may overlap."""
    segments = segmentation.GetSegmentation()
    ids = segments.GetSegmentIDs()
    return [(segments.GetSegment(each).GetName(), segment_mask(segmentation, each, volume)) for each in ids]
