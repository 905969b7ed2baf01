"""Showing volumes in the slice views, with heatmaps over them. Without a main window, showing does nothing."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import qt
import slicer

from bsgi_slicer.scene.hierarchy import file_under, filed_under
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.segments import confine_outlines, images_in_views
from bsgi_slicer.scene.volumes import add_volume_like, axis_directions, image_from_node, is_planar, voxel_shape

HEATMAP_COLOURS = "vtkMRMLPETProceduralColorNodePET-Heat"
CLEAR_BELOW = 0.1  # of the colour range
DEFAULT_OPACITY = 0.6
# Slicer's own layouts, so that a saved scene opens the same without the extension.
_LAYOUTS = {
    1: "SlicerLayoutOneUpRedSliceView",
    2: "SlicerLayoutSideBySideView",
    4: "SlicerLayoutTwoOverTwoView",
    6: "SlicerLayoutThreeOverThreeView",
    9: "SlicerLayoutThreeByThreeSliceView",
}
MOST_VIEWS = max(_LAYOUTS)
_BAR_PIXELS = (90, 150)  # Slicer makes the text as large as the bar allows


def add_heatmap(
    values: np.ndarray, volume: Node, name: str, legend: str, top: float, spare: Node | None = None
) -> Node:
    """A heatmap volume on `volume`'s grid, coloured from 0 to `top`, with a bar titled `legend` on the darker side.

    `spare` is an earlier heatmap of the same image, which is filled in place of a new node.
    """
    if (heatmap := spare) and slicer.mrmlScene.IsNodePresent(heatmap):
        with slicer.util.NodeModify(heatmap):
            slicer.util.updateVolumeFromArray(heatmap, values.astype(np.float32).reshape(voxel_shape(volume)))
            heatmap.CopyOrientation(volume)
            heatmap.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    else:
        heatmap = add_volume_like(values.astype(np.float32), volume, name)
        file_under(heatmap, volume)
        heatmap.GetDisplayNode().SetAndObserveColorNodeID(HEATMAP_COLOURS)
    set_colour_range(heatmap, top)
    halves = np.array_split(image_from_node(volume).pixels, 2, axis=1) if is_planar(volume) else (1, 0)
    write_record(heatmap, "Legend", {"title": legend, "on_left": bool(np.sum(halves[0]) < np.sum(halves[1]))})
    return heatmap


def set_colour_range(heatmap: Node, top: float) -> None:
    top = max(float(top), 1e-6)
    display = heatmap.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.AutoWindowLevelOff()
        display.SetWindowLevelMinMax(0, top)
        display.SetThreshold(CLEAR_BELOW * top, float(np.finfo(np.float32).max))
        display.ApplyThresholdOn()


def arrange_views(count: int) -> list[str]:
    """Switch to the smallest layout with `count` slice views, up to nine, and return their names in reading order."""
    manager = slicer.app.layoutManager()
    if manager is None:
        return []
    size = min(size for size in _LAYOUTS if size >= min(count, MOST_VIEWS))
    manager.setLayout(getattr(slicer.vtkMRMLLayoutNode, _LAYOUTS[size]))
    return current_views()


def current_views() -> list[str]:
    views = slicer.app.layoutManager().layoutLogic().GetViewNodes()
    nodes = [views.GetItemAsObject(index) for index in range(views.GetNumberOfItems())]
    return [node.GetLayoutName() for node in nodes if node.IsA("vtkMRMLSliceNode")]


def is_in_sight(volume: Node) -> bool:
    """Whether a slice view of the layout shows this image, or a head or a map of it."""
    shown = images_in_views()
    return bool(slicer.app.layoutManager()) and filed_under(volume) in map(shown.get, current_views())


def show_in_view(
    name: str, volume: Node | None, heatmap: Node | None = None, opacity: float = DEFAULT_OPACITY, refit: bool = False
) -> None:
    """Fill one slice view. A 2D image has its first row on top, and keeps its zoom if it is already there."""
    view = slicer.app.layoutManager().sliceWidget(name)
    layers = view.mrmlSliceCompositeNode()
    is_new = volume is not None and (refit or layers.GetBackgroundVolumeID() != volume.GetID())
    with slicer.util.NodeModify(layers):
        layers.SetLinkedControl(False)
        layers.SetBackgroundVolumeID(volume.GetID() if volume else None)
    _set_foreground(layers, heatmap, opacity)
    if heatmap and is_new:  # a view that is newer than a colour bar draws it only after an interaction
        layers.SetInteractionFlags(layers.ForegroundVolumeFlag)
        layers.Modified()
        layers.SetInteractionFlags(0)
    turned = volume is not None and is_planar(volume) and _turn_to(view.mrmlSliceNode(), volume)
    if is_new or turned:
        fit = view.sliceLogic().FitSliceToBackground
        fit()
        if is_planar(volume):  # again once a new layout has given the view its size
            qt.QTimer.singleShot(0, lambda: fit())


def show_volumes(layers: Sequence[tuple[Node, Node | None]], opacity: float = DEFAULT_OPACITY) -> None:
    """Show 2D volumes, each with its heatmap or None, in a view each."""
    before = current_views() if slicer.app.layoutManager() else []
    names = arrange_views(len(layers))
    for name, (volume, heatmap) in zip(names, chain(layers, repeat((None, None))), strict=False):
        show_in_view(name, volume, heatmap, opacity, refit=names != before)
    confine_outlines()


def show_volume(volume: Node, heatmap: Node | None = None, opacity: float = DEFAULT_OPACITY) -> None:
    """Show one volume: a 2D image alone in a large view, a 3D one in the three usual planes."""
    if (manager := slicer.app.layoutManager()) is None:
        return
    if is_planar(volume):
        show_volumes([(volume, heatmap)], opacity)
        return
    manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    for name, plane in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal")):
        manager.sliceWidget(name).mrmlSliceNode().SetOrientation(plane)
        show_in_view(name, volume, heatmap, opacity)
    confine_outlines()


def lay_over(pairs: Sequence[tuple[Node, Node]], opacity: float) -> None:
    """Put each heatmap over its volume, in whichever views show that volume now."""
    heatmaps = {volume.GetID(): heatmap for volume, heatmap in pairs}
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        if heatmap := heatmaps.get(layers.GetBackgroundVolumeID()):
            _set_foreground(layers, heatmap, opacity)


def take_off(heatmaps: Sequence[Node]) -> None:
    """Take heatmaps out of every view that has one of them on top."""
    with slicer.util.RenderBlocker():
        for layers in _showing(heatmaps):
            layers.SetForegroundVolumeID(None)


def set_opacity(heatmaps: Sequence[Node], opacity: float) -> None:
    """Set the opacity in every view that has one of `heatmaps` on top."""
    for layers in _showing(heatmaps):
        layers.SetForegroundOpacity(opacity)


def _showing(heatmaps: Sequence[Node]) -> list[Node]:
    ids = {heatmap.GetID() for heatmap in heatmaps}
    everything = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    return [layers for layers in everything if layers.GetForegroundVolumeID() in ids]


def _set_foreground(layers: Node, heatmap: Node | None, opacity: float) -> None:
    with slicer.util.NodeModify(layers):
        layers.SetForegroundVolumeID(heatmap.GetID() if heatmap else None)
        layers.SetForegroundOpacity(opacity)
    # A view that is out of the layout keeps its image, and must not size the bar for those that are in it.
    is_in_layout = slicer.app.layoutManager() is None or layers.GetLayoutName() in current_views()
    if heatmap and is_in_layout and (legend := read_record(heatmap, "Legend")):
        # Made when a heatmap is first shown, because every view keeps an actor for every bar.
        colours = slicer.vtkSlicerColorLogic
        bar = colours.GetColorLegendDisplayNode(heatmap) or colours.AddDefaultColorLegendDisplayNode(heatmap)
        view = slicer.mrmlScene.GetSingletonNode(layers.GetLayoutName(), "vtkMRMLSliceNode")
        _style_colour_bar(bar, legend, view)
        qt.QTimer.singleShot(0, lambda: _style_colour_bar(bar, legend, view))  # a new layout has its size by then


def _style_colour_bar(bar: Node, legend: dict[str, Any], view: Node) -> None:
    """Half-way up one side of the view, clear of the labels in the corners."""
    with slicer.util.NodeModify(bar):
        bar.SetTitleText(legend["title"])
        bar.SetNumberOfLabels(6)
        bar.SetLabelFormat("%.3g")
        bar.SetPosition(0.01 if legend["on_left"] else 0.99, 0.5)
        bar.SetSize(*np.minimum(np.divide(_BAR_PIXELS, np.maximum(view.GetDimensions()[:2], 1)), 0.5))
        bar.GetLabelTextProperty().SetFontFamilyToArial()


def _turn_to(slice_node: Node, volume: Node) -> bool:
    """Turn a slice view to a 2D image's plane, and say whether it had to turn."""
    across, down, _normal = axis_directions(volume).T
    matrix = slicer.util.arrayFromVTKMatrix(slice_node.GetSliceToRAS())
    if np.allclose(matrix[:3, :2], np.column_stack([across, -down])):
        return False
    matrix[:3, :3] = np.column_stack([across, -down, np.cross(across, down)])
    slicer.util.updateVTKMatrixFromArray(slice_node.GetSliceToRAS(), matrix)
    slice_node.UpdateMatrices()
    return True
