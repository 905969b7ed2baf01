"""Choosing the image, and Slicer's Segment Editor with the effect ready."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.cohort_case import OpenCase
from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.panels.section import Section
from bsgi_slicer.scene.records import Node, read_record, scene_is_changing
from bsgi_slicer.scene.segments import is_of_another_image
from bsgi_slicer.scene.volumes import is_planar
from BSGISegmentLib import EFFECT_NAME

_EDITOR_TAG = "BSGISegment"
_EFFECTS = ("Paint", "Draw", "Erase", "Level tracing", "Scissors", "Smoothing", "Margin", "Islands")


class OutlineSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Outline"))
        tip = _("A view, or any 2D image or stack.")
        self.volume = self.add(_("Image:"), widgets.node_selector("vtkMRMLScalarVolumeNode"), tip)
        tip = _("The segmentation that holds this image's lesions. Its grid may differ from the image's.")
        self.segmentation = self.add(_("Outlines:"), widgets.node_selector("vtkMRMLSegmentationNode"), tip)
        tip = _("Outline this patient's other views too, to compare views, breasts and visits.")
        self.all_views = self.button(_("Outline all views"), tip, self._outline_all)
        tip = _("Go to BSGI Detect, which loads a folder or the demo study.")
        self.load = self.button(_("Load a study…"), tip, lambda: slicer.util.selectModule("BSGIDetect"))
        tip = _("Take this image and its outlines to BSGI Receptor, for features and receptor prediction.")
        self.onward = self.button(_("Go on to BSGI Receptor"), tip, self._hand_over)
        tip = _("Save these outlines into the cohort's results, and open its next case.")
        self.accept = self.button(_("Accept and open next (A)"), tip, lambda: panel.cohort.cases.accept_button.click())

        self.editor = slicer.qMRMLSegmentEditorWidget()
        self.editor.segmentationNodeSelectorVisible = self.editor.sourceVolumeNodeSelectorVisible = False
        self.editor.autoShowSourceVolumeNode = self.editor.switchToSegmentationsButtonVisible = False
        self.editor.unorderedEffectsVisible = False
        self.editor.setEffectNameOrder([EFFECT_NAME, *_EFFECTS])
        self.editor.setMRMLSegmentEditorNode(_editor_node())  # before the scene, as the widget asks
        self.editor.setMRMLScene(slicer.mrmlScene)
        slicer.util.findChild(self.editor, "MaskingGroupBox").collapsed = True
        self._segment_list = slicer.util.findChild(self.editor, "SegmentsTableView")
        self.add("", self.accept, tip)
        self.add("", self.editor, "")
        self.add_buttons(self.load, self.all_views, self.onward)
        # As Slicer's home module, this panel is built before start-up ends, which is when the effect is registered.
        self._factory = slicer.qSlicerSegmentEditorEffectFactory.instance()
        self._factory.connect("effectRegistered(QString)", self._on_new_effect)
        self.edited: Node | None = None  # a segmentation that the editor has in place of the lesions'
        self._given: tuple[Node | None, Node | None] = (None, None)

        scene = slicer.mrmlScene
        self._observers = [
            scene.AddObserver(event, self._detach, 2.0) for event in (scene.StartCloseEvent, scene.StartImportEvent)
        ]
        for selector, choose in ((self.volume, self._on_volume), (self.segmentation, self._on_segmentation)):
            selector.connect("currentNodeChanged(vtkMRMLNode*)", choose)

    @property
    def tool(self) -> Any:
        return self.editor.effectByName(EFFECT_NAME).self().tool

    def follow_outlines(self) -> None:
        """Fit the list of segments, which Slicer makes half as tall as the panel, and suggest the next step."""
        segmentation, results, effect = self.logic.segmentation, self.panel.measure.results, self.editor.activeEffect()
        count = segmentation.GetSegmentation().GetNumberOfSegments() if segmentation else 0
        self._segment_list.setFixedHeight(
            (1 + min(max(count, 2), 6)) * (qt.QFontMetrics(self.editor.font).height() + 9)
        )
        self.onward.enabled = bool(results and results.lesions if self.panel.modality == "gamma" else count)
        is_sonogram = self._next_module() == "BSGIUltrasound"
        self.onward.text = _("Back to BSGI Ultrasound") if is_sonogram else _("Go on to BSGI Receptor")
        is_cohort_case = (case := OpenCase.in_scene()) is not None and case.segmentation is segmentation
        self.accept.setVisible(is_cohort_case)
        if is_cohort_case:
            self.suggest(self.accept)
        elif self.onward.enabled or self.logic.volume is None:
            self.suggest(self.onward if self.onward.enabled else self.load)
        else:
            self.suggest(self.tool.options.apply if effect and effect.name == EFFECT_NAME else self.all_views)

    def refresh(self) -> None:
        volume, segmentation = self.logic.volume, self.logic.segmentation
        for selector, node in ((self.volume, volume), (self.segmentation, segmentation)):
            with widgets.signals_blocked(selector):
                selector.setCurrentNode(node)
        is_gamma = self.panel.modality == "gamma"
        self.show_rows(volume is not None and _has_other_outlines(volume, segmentation), self.segmentation)
        self.all_views.setVisible(volume is not None and is_gamma)
        self.editor.show3DButtonVisible = volume is not None and not is_planar(volume)
        self.load.setVisible(volume is None)
        if (node := _editor_node()) is not self.editor.mrmlSegmentEditorNode():
            node.SetActiveEffectName("")  # a saved scene has one, and Slicer warns if it comes before the outlines
            self.editor.setMRMLSegmentEditorNode(node)
        if self.edited is not None and not slicer.mrmlScene.IsNodePresent(self.edited):
            self.edited = None
        wanted = (self.edited or segmentation, volume if segmentation else None)
        # The editor takes a scene's first segmentation by itself, but with no effect, so what it has is not enough.
        if not wanted == self._given == (self.editor.segmentationNode(), self.editor.sourceVolumeNode()):
            self._given = wanted
            self.editor.setEffectNameOrder([EFFECT_NAME, *_EFFECTS] if is_gamma else list(_EFFECTS))
            self.editor.setSegmentationNode(wanted[0])
            if segmentation:
                self.editor.setSourceVolumeNode(volume)
                self.activate()
        self.follow_outlines()

    def activate(self) -> None:
        """An effect takes the clicks in every slice view, so none is active while another module is open."""
        if self.panel.is_open and self.editor.segmentationNode() and self.editor.sourceVolumeNode():
            if self.panel.modality == "gamma" and not self.edited:
                self.editor.setActiveEffectByName(EFFECT_NAME)
            elif self.editor.segmentationNode().GetSegmentation().GetNumberOfSegments():
                self.editor.setActiveEffectByName("Paint")

    def edit(self, segmentation: Node | None) -> None:
        """Lend the editor to another segmentation; None gives it back to the lesions."""
        self.edited = segmentation
        self.panel.refresh()

    def stop(self) -> None:
        self._factory.disconnect("effectRegistered(QString)", self._on_new_effect)
        for tag in self._observers:
            slicer.mrmlScene.RemoveObserver(tag)
        self._detach()  # after Reload this editor lives a little longer, and would draw the new one's preview too
        self.editor.deleteLater()

    def _detach(self, *_event: object) -> None:
        """Take the editor's node away, until the next `refresh`."""
        if self.editor.mrmlSegmentEditorNode():
            self.editor.setActiveEffect(None)
            self.editor.setMRMLSegmentEditorNode(None)
        self._given = (None, None)

    def _next_module(self) -> str:
        return read_record(self.logic.volume, "ReturnTo", "BSGIReceptor") if self.logic.volume else "BSGIReceptor"

    def _hand_over(self) -> None:
        hand_over(self._next_module(), self.logic.volume, self.logic.segmentation)

    def _on_new_effect(self) -> None:
        self.editor.updateEffectList()

    def _on_volume(self, volume: Node | None) -> None:
        if not scene_is_changing():
            self.edited = None
            self.attempt(lambda: self.logic.select(volume))

    def _on_segmentation(self, segmentation: Node | None) -> None:
        if segmentation is not None and not scene_is_changing():
            self.edited = None
            self.attempt(lambda: self.logic.select(self.logic.volume, segmentation))
        qt.QTimer.singleShot(0, self.panel.refresh)

    def _outline_all(self) -> None:
        options = self.tool.options
        done = self.logic.outline_patient(self.logic.volume, options.settings(), options.value("use_detection", True))
        self.logic.select(self.logic.volume)
        self.panel.refresh()
        if not done:
            raise InputError(_("Every view of this patient already has outlines."))
        self.status.say(_("Outlined {names}.").format(names=", ".join(each.GetName() for each in done)))


def _has_other_outlines(volume: Node, chosen: Node | None) -> bool:
    """Whether the scene has another segmentation that is neither a background nor a different view's."""
    others = [each for each in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if each is not chosen]
    return any(not read_record(each, "Background") and not is_of_another_image(each, volume) for each in others)


def _editor_node() -> Node:
    scene = slicer.mrmlScene
    if (node := scene.GetSingletonNode(_EDITOR_TAG, "vtkMRMLSegmentEditorNode")) is None:
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(_EDITOR_TAG)
        node = scene.AddNode(node)
    return node
