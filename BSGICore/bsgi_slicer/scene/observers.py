"""Keeping colour bars and outlines with their images, whichever module or script changes the scene."""

from functools import partial

import qt
import slicer
import vtk

from bsgi_slicer.scene.records import Node, read_record, scene_is_changing
from bsgi_slicer.scene.segments import confine_outlines, follow_source, image_of
from bsgi_slicer.scene.views import is_view, whole_of


class SceneObserver:
    """BSGICore keeps the one instance."""

    def __init__(self) -> None:
        self._layers: dict[str, tuple[str, str]] = {}  # the volumes that each slice view showed last
        self._editor_changed = qt.QTimer()  # later, because an editor sets its nodes one after the other
        self._editor_changed.setSingleShot(True)
        self._editor_changed.connect("timeout()", _follow_sources)
        scene = slicer.mrmlScene
        scene.AddObserver(scene.NodeAddedEvent, vtk.calldata_type(vtk.VTK_OBJECT)(partial(self._on_node)))
        scene.AddObserver(scene.StartCloseEvent, _remove_outlines, 1.0)
        for node in list(scene.GetNodes()):
            self._on_node(scene, "", node)

    def _on_node(self, _scene: Node, _event: str, node: Node) -> None:
        if node.IsA("vtkMRMLSliceCompositeNode"):
            node.AddObserver("ModifiedEvent", self._on_layers)
        elif node.IsA("vtkMRMLSegmentEditorNode"):
            node.AddObserver("ModifiedEvent", self._on_editor)

    def _on_editor(self, *_event: object) -> None:
        if not self._editor_changed.isActive():
            self._editor_changed.start(0)

    def _on_layers(self, layers: Node, _event: str) -> None:
        before = self._layers.get(layers.GetID(), ())
        now = self._layers[layers.GetID()] = layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()
        if now == before or scene_is_changing():
            return
        confine_outlines()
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


def _follow_sources() -> None:
    """Only where a gamma view is involved: other images in the Segment Editor are not BSGI's business."""
    for editor in [] if scene_is_changing() else slicer.util.getNodesByClass("vtkMRMLSegmentEditorNode"):
        source, segmentation = editor.GetSourceVolumeNode(), editor.GetSegmentationNode()
        if source and segmentation and any(map(is_view, (whole_of(source), image_of(segmentation) or source))):
            follow_source(editor)
            confine_outlines()
