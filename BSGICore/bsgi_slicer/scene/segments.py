"""Segments to and from masks, and which image a segmentation belongs to.

All 2D images lie in the same place, so Slicer itself would take one view's outlines for those of every other view.
"""

from collections.abc import Iterable
from zlib import crc32

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.scene.hierarchy import file_beside, filed_under
from bsgi_slicer.scene.records import Node, has_record, read_record, write_record
from bsgi_slicer.scene.views import whole_of
from bsgi_slicer.scene.volumes import image_shape, is_planar, unused_name, voxel_shape

OUTLINES = "BSGIOutlines"  # the role in which a volume refers to the segmentation that was chosen for it
_DELETED = "DeletedImage"


def add_segmentation(volume: Node, name: str) -> Node:
    """An empty segmentation on `volume`'s grid."""
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    segmentation.CreateDefaultDisplayNodes()
    _place_on(segmentation, volume)
    return segmentation


def segmentations_of(volume: Node) -> list[Node]:
    """The segmentations that were drawn on `volume`, or on a head or heatmap of it, oldest first."""
    references = {each: _drawn_on(each) for each in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")}
    return [each for each, image in references.items() if image and volume in (image, whole_of(image))]


def outlines_of(volume: Node) -> Node | None:
    """The segmentation that was last chosen for the volume, or else the newest that was drawn on it."""
    return volume.GetNodeReference(OUTLINES) or next(reversed(segmentations_of(volume)), None)


def choose_outlines(volume: Node, segmentation: Node | None = None) -> Node:
    """Make `segmentation` the volume's; without one, keep what it has or make an empty one."""
    if (segmentation := segmentation or outlines_of(volume)) is None:
        segmentation = add_segmentation(volume, unused_name(_("{name} lesions").format(name=volume.GetName())))
        write_record(segmentation, "Placeholder", True)  # BSGI Segment removes it if it stays empty
    if volume.GetNodeReference(OUTLINES) is not segmentation:
        require_same_image(segmentation, volume)
        volume.SetNodeReferenceID(OUTLINES, segmentation.GetID())
        confine_outlines()
    return segmentation


def is_of_another_image(segmentation: Node, volume: Node) -> bool:
    """Whether it belongs to one of BSGI's images, and `volume` to another: a view, a sonogram or an exam."""
    if not _is_ours(image := filed_under(whole_of(volume))):
        return False
    if owner := image_of(segmentation):
        return _is_ours(owner := filed_under(owner)) and owner is not image
    return has_record(segmentation, _DELETED) and read_record(segmentation, _DELETED) != _checksum(image)


def remember_image(volume: Node) -> None:
    """Before `volume` is deleted. Its outlines stay, and then fit only the same pixels, loaded again."""
    for segmentation in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if image_of(segmentation) is volume and _is_ours(image := filed_under(volume)):
            write_record(segmentation, _DELETED, _checksum(image))


def require_same_image(segmentation: Node, volume: Node) -> None:
    if is_of_another_image(segmentation, volume):
        message = _("{outlines} was drawn on another image than {image}.")
        raise InputError(message.format(outlines=segmentation.GetName(), image=volume.GetName()))


def image_of(segmentation: Node) -> Node | None:
    """The image that it was chosen for, or else the one that it was drawn on."""
    image = _chosen_for(segmentation) or _drawn_on(segmentation)
    return whole_of(image) if image else None


def follow_source(editor: Node) -> None:
    """Give a Segment Editor whose source is a 2D image a segmentation of that image.

    Slicer ties a segmentation to its first source for good. One with nothing drawn in it moves to the new source.
    """
    source, segmentation = editor.GetSourceVolumeNode(), editor.GetSegmentationNode()
    if not (source and segmentation and is_planar(source)) or read_record(segmentation, "Background"):
        return
    image, owner = whole_of(source), image_of(segmentation)
    if owner is image or segmentation is outlines_of(source):
        return
    if _is_blank(segmentation) and not _chosen_for(segmentation) and not (owner and outlines_of(image)):
        _place_on(segmentation, image)
    elif owner and is_planar(owner):
        editor.SetSelectedSegmentID(None)
        editor.SetAndObserveSegmentationNode(choose_outlines(image))
        editor.SetAndObserveSourceVolumeNode(source)


def images_in_views() -> dict[str, Node | None]:
    """The image in each slice view, by the view's name. A head or a map stands for the image that it came from."""
    images = {}
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        volume = slicer.mrmlScene.GetNodeByID(layers.GetBackgroundVolumeID() or "")
        images[layers.GetLayoutName()] = volume and filed_under(whole_of(volume))
    return images


def confine_outlines() -> None:
    """Keep the outlines and boxes of BSGI's images off each other. An exam's may lie over other series, such as T2."""
    shown = images_in_views()
    slices = {view.GetID(): shown.get(view.GetLayoutName()) for view in slicer.util.getNodesByClass("vtkMRMLSliceNode")}
    # The 3D views are always listed, because an empty list would mean every view.
    three_d = [view.GetID() for view in slicer.util.getNodesByClass("vtkMRMLViewNode")]
    owners = {each: image_of(each) for each in slicer.util.getNodesByClass("vtkMRMLSegmentationNode")}
    owners |= {box: box for box in slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")}
    for node, owner in owners.items():
        if owner and _is_ours(image := filed_under(owner)):
            views = [
                view for view, other in slices.items() if other is image or not (is_planar(image) or _is_ours(other))
            ]
        elif not owner and has_record(node, _DELETED):
            # Once for each image, because the check reads every voxel.
            foreign = {other for other in set(slices.values()) if other and is_of_another_image(node, other)}
            views = [view for view, other in slices.items() if other not in foreign]
        else:
            continue
        if (display := node.GetDisplayNode()) and list(display.GetViewNodeIDs()) != three_d + views:
            display.SetViewNodeIDs(three_d + views)


def add_segment(segmentation: Node, volume: Node, mask: np.ndarray, name: str) -> str:
    """Add a mask as a new segment, and return its ID."""
    segment_id = segmentation.GetSegmentation().AddEmptySegment("", name)
    set_segment_mask(segmentation, segment_id, volume, mask)
    return segment_id


def set_segment_mask(segmentation: Node, segment_id: str, volume: Node, mask: np.ndarray) -> None:
    voxels = (mask != 0).astype(np.uint8).reshape(voxel_shape(volume))
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels, segmentation, segment_id, volume)


def add_outline(segmentation: Node, volume: Node, mask: np.ndarray, name: str) -> str:
    """As `add_segment`, but drawn as a bright line that leaves the lesion in view."""
    from bsgi.segmentation import COLOURS

    segments, display = segmentation.GetSegmentation(), segmentation.GetDisplayNode()
    colour = COLOURS[segments.GetNumberOfSegments() % len(COLOURS)]
    segment_id = add_segment(segmentation, volume, mask, name)
    segments.GetSegment(segment_id).SetColor(colour)
    display.SetVisibility2DFill(False)
    display.SetSliceIntersectionThickness(2)
    return segment_id


def add_outlines(volume: Node, name: str, masks: Iterable[tuple[str, np.ndarray]]) -> Node:
    """A segmentation with an outline for each named mask."""
    segmentation = add_segmentation(volume, name)
    for lesion, mask in masks:
        add_outline(segmentation, volume, mask, lesion)
    return segmentation


def segment_mask(segmentation: Node, segment_id: str, volume: Node) -> np.ndarray:
    voxels = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_id, volume)
    return voxels.reshape(image_shape(volume)) != 0


def segment_masks(segmentation: Node, volume: Node) -> list[tuple[str, np.ndarray]]:
    """The name and mask of every segment. Names may repeat and masks may overlap."""
    segments = segmentation.GetSegmentation()
    ids = segments.GetSegmentIDs()
    return [(segments.GetSegment(each).GetName(), segment_mask(segmentation, each, volume)) for each in ids]


def _place_on(segmentation: Node, volume: Node) -> None:
    segmentation.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    file_beside(segmentation, volume)
    confine_outlines()


def _drawn_on(segmentation: Node) -> Node | None:
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())


def _chosen_for(segmentation: Node) -> Node | None:
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    return next((each for each in volumes if each.GetNodeReferenceID(OUTLINES) == segmentation.GetID()), None)


def _is_ours(image: Node | None) -> bool:
    """Whether BSGI has read the image, or was told what it is. Other images are not its business."""
    return image is not None and any(has_record(image, name) for name in ("Image", "View", "Modality"))


def _checksum(image: Node) -> int:
    return crc32(slicer.util.arrayFromVolume(image)) if image.GetImageData() else 0


def _is_blank(segmentation: Node) -> bool:
    bounds = [0.0] * 6
    segmentation.GetBounds(bounds)
    return bounds[0] >= bounds[1]
