"""Two visits side by side: the earlier on the left, at one magnification and on one grey scale."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import qt
import slicer

from bsgi_slicer.scene.display import current_views, show_volumes
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.segments import outlines_of, segment_masks
from bsgi_slicer.scene.volumes import image_shape, is_calibrated, is_planar

_WHITE_OVER_TISSUE = 2.5


class Hung(NamedTuple):
    volume: Node
    unit: float  # its values divided by this can be compared with the other visit's


def hang_visits(pairs: Sequence[tuple[Hung, Hung]]) -> None:
    """A row of slice views for each (earlier, later) pair; one pair or two. Heatmaps are left off."""
    images = [each for pair in pairs for each in pair]
    top = max(_white(volume) / unit for volume, unit in images)
    for volume, unit in images:
        volume.GetDisplayNode().AutoWindowLevelOff()
        volume.GetDisplayNode().SetWindowLevelMinMax(0, max(float(top * unit), 1e-6))
    if slicer.app.layoutManager() is None:
        return
    show_volumes([(volume, None) for volume, _unit in images])
    views = [slicer.app.layoutManager().sliceWidget(name) for name in current_views()][: len(images)]
    if not is_planar(images[0].volume):
        _show_lesion(views, [volume for volume, _unit in images])
    if all(is_calibrated(volume) for volume, _unit in images):
        qt.QTimer.singleShot(0, lambda: _magnify_alike([view.mrmlSliceNode() for view in views]))


def _white(volume: Node) -> float:
    """It is set by the tissue and the outlined lesions, and not by the chest wall or the heart."""
    pixels = slicer.util.arrayFromVolume(volume).reshape(image_shape(volume))
    masks = [mask for _name, mask in segment_masks(outlines, volume)] if (outlines := outlines_of(volume)) else []
    tissue = min(_WHITE_OVER_TISSUE * np.median(pixels[pixels >= pixels.mean()]), pixels.max())
    return float(max([tissue, *(np.percentile(pixels[mask], 99) for mask in masks if mask.any())]))


def _show_lesion(views: Sequence[Node], volumes: Sequence[Node]) -> None:
    """Axial slices through the first lesion. An exam that lacks it is shown as far from its own middle."""
    name, above_middle = "", 0.0
    for view, volume in zip(views, volumes, strict=True):
        slice_node = view.mrmlSliceNode()
        slice_node.SetOrientation("Axial")
        view.sliceLogic().FitSliceToBackground()
        middle = slice_node.GetSliceOffset()
        if outlines := outlines_of(volume):
            segments = outlines.GetSegmentation()
            name = name or (segments.GetNthSegment(0).GetName() if segments.GetNumberOfSegments() else "")
            if name and (segment := segments.GetSegmentIdBySegmentName(name)):
                slice_node.JumpSliceByOffsetting(*outlines.GetSegmentCenterRAS(segment))
                above_middle = slice_node.GetSliceOffset() - middle
        slice_node.SetSliceOffset(middle + above_middle)


def _magnify_alike(slice_nodes: Sequence[Node]) -> None:
    """It runs once a new layout has given the views their sizes."""
    mm = max(node.GetFieldOfView()[0] / max(node.GetDimensions()[0], 1) for node in slice_nodes)
    for node in slice_nodes:
        width, height, _depth = node.GetDimensions()
        node.SetFieldOfView(mm * width, mm * height, node.GetFieldOfView()[2])
