"""Keeping colour bars and outlines with their images, whichever module or script changes the scene."""

from functools import partial

import qt
import slicer
import vtk

from bsgi_slicer.scene.records import Node, read_record, scene_is_changing
from bsgi_slicer.scene.segments import confine_outlines, follow_source, image_of, remember_image
from bsgi_slicer.scene.views import is_view, whole_of


class SceneObserver:
    """BSGICore keeps the one instance."""

    def __init__(self) -> None:
        self._layers: dict[str, tuple[str, str]] = {}  # the volumes that each slice view showed last
        # Later, because an editor sets its nodes one after the other, and views miss changes made inside its events.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", _place_outlines)
        scene = slicer.mrmlScene
        scene.AddObserver(scene.NodeAddedEvent, vtk.calldata_type(vtk.VTK_OBJECT)(partial(self._on_node)))
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, vtk.calldata_type(vtk.VTK_OBJECT)(partial(self._on_removal)))
        scene.AddObserver(scene.StartCloseEvent, _remove_outlines, 1.0)
        for node in list(scene.GetNodes()):
            self._on_node(scene, "", node)

    def _on_node(self, _scene: Node, _event: str, node: Node) -> None:
        if node.IsA("vtkMRMLSliceCompositeNode"):
            node.AddObserver("ModifiedEvent", self._on_layers)
        elif node.IsA("vtkMRMLSegmentEditorNode"):
            node.AddObserver("ModifiedEvent", self._soon)

    def _on_removal(self, _scene: Node, _event: str, node: Node) -> None:
        if node.IsA("vtkMRMLScalarVolumeNode") and not scene_is_changing():
            remember_image(node)

    def _soon(self, *_event: object) -> None:
        if not self._timer.isActive():
            self._timer.start(0)

    def _on_layers(self, layers: Node, _event: str) -> None:
        before = self._layers.get(layers.GetID(), ())
        now = self._layers[layers.GetID()] = layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()
        if now == before or scene_is_changing():
            return
        self._soon()
        # Slicer shows and hides a colour bar only if the layers were changed in the slice view's own controls.
        for volume in filter(None, (slicer.mrmlScene.GetNodeByID(each or "") for each in {*before, *now})):
            if read_record(volume, "Legend") and (bar := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(volume)):
                bar.Modified()


def _remove_outlines(*_event: object) -> None:
    """Before the subject hierarchy goes: Slicer logs an error if it closes a scene with several segmentations."""
    for segmentation in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        names = [
            name for node in filter(None, (segmentation, image_of(segmentation))) for name in node.GetAttributeNames()
        ]
        if any(name.startswith("BSGI.") for name in names):
            slicer.mrmlScene.RemoveNode(segmentation)


def _place_outlines() -> None:
    if scene_is_changing():
        return
    for editor in slicer.util.getNodesByClass("vtkMRMLSegmentEditorNode"):
        source, segmentation = editor.GetSourceVolumeNode(), editor.GetSegmentationNode()
        # Only where a gamma view is involved: other images in the Segment Editor are not BSGI's business.
        if source and segmentation and any(map(is_view, (whole_of(source), image_of(segmentation) or source))):
            follow_source(editor)
    confine_outlines()
