"""Choosing the image, and Slicer's Segment Editor with the effect ready."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.section import Section
from bsgi_slicer.scene.records import Node
from BSGISegmentLib import EFFECT_NAME

_EDITOR_TAG = "BSGISegment"
_EFFECTS = (EFFECT_NAME, "Paint", "Draw", "Erase", "Level tracing", "Scissors", "Smoothing", "Margin", "Islands")


class OutlineSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Outline"))
        tip = _("A view, or any 2D image or stack.")
        self.volume = self.add(_("Image:"), widgets.node_selector("vtkMRMLScalarVolumeNode"), tip)
        tip = _("The segmentation that holds this image's lesions. Its grid may differ from the image's.")
        self.segmentation = self.add(_("Outlines:"), widgets.node_selector("vtkMRMLSegmentationNode"), tip)
        tip = _("Outline each of this patient's views that has no outlines yet, for pairing, asymmetry and change.")
        self.all_views = self.button(_("Outline all views"), tip, self._outline_all)
        self.add_buttons(self.all_views)

        self.editor = slicer.qMRMLSegmentEditorWidget()
        self.editor.segmentationNodeSelectorVisible = self.editor.sourceVolumeNodeSelectorVisible = False
        self.editor.autoShowSourceVolumeNode = self.editor.switchToSegmentationsButtonVisible = False
        self.editor.unorderedEffectsVisible = False
        self.editor.setEffectNameOrder(list(_EFFECTS))
        self.editor.setMRMLSegmentEditorNode(_editor_node())  # before the scene, as the widget asks
        self.editor.setMRMLScene(slicer.mrmlScene)
        self.add("", self.editor, "")
        # As Slicer's home module, this panel is built before start-up ends, which is when the effect is registered.
        self._factory = slicer.qSlicerSegmentEditorEffectFactory.instance()
        self._factory.connect("effectRegistered(QString)", self._on_new_effect)
        self.edited: Node | None = None  # a segmentation that the editor has in place of the lesions'

        for selector, choose in ((self.volume, self._on_volume), (self.segmentation, self._on_segmentation)):
            selector.connect("currentNodeChanged(vtkMRMLNode*)", choose)

    @property
    def tool(self) -> Any:
        return self.editor.effectByName(EFFECT_NAME).self().tool

    def refresh(self) -> None:
        volume, segmentation = self.logic.volume, self.logic.segmentation
        for selector, node in ((self.volume, volume), (self.segmentation, segmentation)):
            selector.blockSignals(True)
            selector.setCurrentNode(node)
            selector.blockSignals(False)
        self.all_views.enabled = self.segmentation.enabled = volume is not None
        if (node := _editor_node()) is not self.editor.mrmlSegmentEditorNode():
            self.editor.setMRMLSegmentEditorNode(node)
        if self.edited is not None and not slicer.mrmlScene.IsNodePresent(self.edited):
            self.edited = None
        wanted = (self.edited or segmentation, volume if segmentation else None)
        if wanted != (self.editor.segmentationNode(), self.editor.sourceVolumeNode()):
            self.editor.setSegmentationNode(wanted[0])
            if segmentation:
                self.editor.setSourceVolumeNode(volume)
                self.activate()

    def activate(self) -> None:
        """An effect takes the clicks in every slice view, so none is active while another module is open."""
        if self.panel.is_open and self.editor.segmentationNode() and self.editor.sourceVolumeNode():
            self.editor.setActiveEffectByName("Paint" if self.edited else EFFECT_NAME)

    def edit(self, segmentation: Node | None) -> None:
        """Lend the editor to another segmentation; None gives it back to the lesions."""
        self.edited = segmentation
        self.panel.refresh()

    def stop(self) -> None:
        self._factory.disconnect("effectRegistered(QString)", self._on_new_effect)

    def _on_new_effect(self) -> None:
        self.editor.updateEffectList()

    def _on_volume(self, volume: Node | None) -> None:
        if not self.parameters.scene_is_changing:
            self.edited = None
            self.attempt(lambda: self.logic.select(volume))

    def _on_segmentation(self, segmentation: Node | None) -> None:
        if segmentation is not None and not self.parameters.scene_is_changing:
            self.edited = None
            self.attempt(lambda: self.logic.select(self.logic.volume, segmentation))
        qt.QTimer.singleShot(0, self.panel.refresh)

    def _outline_all(self) -> None:
        options = self.tool.options
        done = self.logic.outline_patient(self.logic.volume, options.settings(), options.value("use_detection", True))
        self.logic.select(self.logic.volume)
        self.panel.refresh()
        if not done:
            raise InputError(_("Every view of this patient has been outlined already."))
        self.status.say(_("Outlined {names}.").format(names=", ".join(each.GetName() for each in done)))


def _editor_node() -> Node:
    scene = slicer.mrmlScene
    if (node := scene.GetSingletonNode(_EDITOR_TAG, "vtkMRMLSegmentEditorNode")) is None:
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(_EDITOR_TAG)
        node = scene.AddNode(node)
    return node
