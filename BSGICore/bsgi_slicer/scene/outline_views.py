"""Keeping each outline to the slice views that show its own image.

All 2D images lie in the same place, so Slicer would draw one view's outlines over every other view.
"""

import slicer

from bsgi_slicer.scene.records import Node, read_record

PART_OF = "BSGIPartOf"
_followed: set[Node] = set()


def confine_outlines(*_event: object) -> None:
    """Do so now, and again whenever a view's layers change."""
    scene = slicer.mrmlScene
    if scene.IsClosing() or scene.IsImporting():
        return
    showing: dict[Node, list[str]] = {}
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if layers not in _followed:
            _followed.add(layers)
            layers.AddObserver("ModifiedEvent", confine_outlines)
        volume = scene.GetNodeByID(layers.GetBackgroundVolumeID() or "")
        if volume and (view := scene.GetSingletonNode(layers.GetLayoutName(), "vtkMRMLSliceNode")):
            showing.setdefault(_whole(volume), []).append(view.GetID())
    # The 3D views are always listed, because an empty list would mean every view.
    solid = [view.GetID() for view in slicer.util.getNodesByClass("vtkMRMLViewNode")]
    for segmentation in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        volume = segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
        if volume and _is_ours(_whole(volume)) and (display := segmentation.GetDisplayNode()):
            wanted = [*solid, *showing.get(_whole(volume), ())]
            if list(display.GetViewNodeIDs()) != wanted:
                display.SetViewNodeIDs(wanted)


def _whole(volume: Node) -> Node:
    return volume.GetNodeReference(PART_OF) or volume


def _is_ours(volume: Node) -> bool:
    return read_record(volume, "View") is not None
