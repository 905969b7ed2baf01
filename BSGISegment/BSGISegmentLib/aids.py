"""The nodes that go with a volume: its background region and its nipple point."""

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.features import Point
from bsgi_slicer.scene.hierarchy import file_under, remove_node
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.segments import add_segmentation, outlines_of
from bsgi_slicer.scene.volumes import unused_name
from BSGISegmentLib.plane import Plane, transformed
from BSGISegmentLib.search import slice_of

_BACKGROUND, _NIPPLE = "BSGIBackground", "BSGINipple"
_BACKGROUND_COLOUR = (0.3, 0.9, 0.6)


def remove_unused(volume: Node) -> None:
    """Remove what was made only because the volume was open: empty outlines, and the automatic background."""
    if (background := background_of(volume)) and not is_users(background):
        remove_node(background)
    outlines = outlines_of(volume)
    is_empty = outlines and not (outlines.GetSegmentation().GetNumberOfSegments() or slice_of(outlines))
    if is_empty and read_record(outlines, "Placeholder"):
        remove_node(outlines)


def background_of(volume: Node) -> Node | None:
    return volume.GetNodeReference(_BACKGROUND)


def is_users(background: Node | None) -> bool:
    return background is not None and read_record(background, "Background") == "user"


def set_users(background: Node, is_user: bool) -> None:
    write_record(background, "Background", "user" if is_user else "automatic")


def draw_background(plane: Plane, region: np.ndarray) -> Node:
    """Show the automatic region in the volume's background segmentation. One that is the user's stays as it is."""
    background = background_of(plane.volume) or _add_background(plane.volume)
    segments = background.GetSegmentation()
    if is_users(background):
        return background
    if segments.GetNumberOfSegments() != 1:
        segments.RemoveAllSegments()
        segments.AddEmptySegment("", _("Background"), _BACKGROUND_COLOUR)
    if not np.array_equal(plane.read_segment(background, segments.GetNthSegmentID(0)), region):
        plane.set_segment(background, segments.GetNthSegmentID(0), region)
    return background


def user_background(plane: Plane) -> np.ndarray | None:
    background = background_of(plane.volume)
    if background is None or not is_users(background):
        return None
    masks = [plane.read_segment(background, each) for each in background.GetSegmentation().GetSegmentIDs()]
    return np.any([np.zeros(plane.shape, bool), *masks], axis=0)


def nipple_of(volume: Node) -> Node | None:
    return volume.GetNodeReference(_NIPPLE)


def add_nipple(plane: Plane, point: Point) -> Node:
    """A point for the user to drag."""
    name = unused_name(_("{name} nipple").format(name=plane.volume.GetName()))
    nipple = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
    nipple.CreateDefaultDisplayNodes()
    nipple.AddControlPointWorld(transformed(plane.to_world(), np.array([*point, 0])).tolist(), _("Nipple"))
    file_under(nipple, plane.volume)
    plane.volume.SetNodeReferenceID(_NIPPLE, nipple.GetID())
    return nipple


def user_nipple(plane: Plane) -> Point | None:
    nipple = nipple_of(plane.volume)
    if nipple is None or not nipple.GetNumberOfDefinedControlPoints():
        return None
    row, column, _off_plane = plane.point_at(np.array(nipple.GetNthControlPointPositionWorld(0)))
    return float(row), float(column)


def show_aids(volume: Node | None, with_background: bool) -> None:
    """Show this volume's background and nipple and hide all others: 2D images lie on top of each other."""
    for each in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        for node, wanted in ((background_of(each), with_background), (nipple_of(each), True)):
            if node is not None:
                node.SetDisplayVisibility(wanted and each is volume)


def _add_background(volume: Node) -> Node:
    background = add_segmentation(volume, unused_name(_("{name} background").format(name=volume.GetName())))
    # Without this reference, no other module takes the region for a lesion of the volume.
    background.RemoveNodeReferenceIDs(background.GetReferenceImageGeometryReferenceRole())
    background.GetDisplayNode().SetVisibility2DFill(False)
    background.GetDisplayNode().SetOpacity2DOutline(0.6)
    file_under(background, volume)
    set_users(background, False)
    volume.SetNodeReferenceID(_BACKGROUND, background.GetID())
    return background
