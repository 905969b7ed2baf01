"""The Segment Editor widget (Modules/Loadable/Segmentations/Widgets), on Slicer's own editor logic.

Slicer's own effects, such as Paint, are there by name, but draw nothing. Tests edit through their labelmap methods.
"""

import qt
import slicer
import vtk

from slicer_host.standins import exposed, stored
from slicer_host.standins.ctk_widgets import ctkCollapsibleButton
from slicer_host.standins.editor_effects import qSlicerSegmentEditorAbstractEffect, qSlicerSegmentEditorEffectFactory
from slicer_host.standins.mrml_widgets import qMRMLNodeComboBox, qMRMLWidget

_SLICERS_EFFECTS = ("Paint", "Draw", "Erase", "Level tracing", "Scissors", "Smoothing", "Margin", "Islands")
_MOUSE_EVENTS = ("LeftButtonPressEvent", "LeftButtonReleaseEvent", "RightButtonPressEvent", "MouseMoveEvent")


@exposed("slicer")
class qMRMLSegmentEditorWidget(qMRMLWidget):
    segmentationNodeSelectorVisible = stored("segmentationSelector", True)
    sourceVolumeNodeSelectorVisible = stored("sourceSelector", True)
    switchToSegmentationsButtonVisible = stored("switchButton", True)
    autoShowSourceVolumeNode = stored("autoShow", True)
    show3DButtonVisible = stored("show3D", True)
    unorderedEffectsVisible = stored("unordered", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self._logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self._node, self._effect, self._segmentation, self._source = None, None, None, None
        self._selector = qMRMLNodeComboBox(self)  # hidden or not, it takes a segmentation whenever there is one
        self._selector.nodeTypes = ["vtkMRMLSegmentationNode"]
        self._selector.toolTip = "Slicer's own"
        self._selector.hide()
        self._selector.connect("currentNodeChanged(vtkMRMLNode*)", self._on_selector)
        self._node_observers, self._view_observers, self._effects = [], [], {}
        layout = qt.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for name, part in (("SegmentsTableView", qt.QWidget()), ("MaskingGroupBox", ctkCollapsibleButton())):
            part.objectName, part.toolTip = name, "Slicer's own"
            layout.addWidget(part)
        for name in _SLICERS_EFFECTS:
            effect = qSlicerSegmentEditorAbstractEffect()
            effect.name = name
            self._add(effect)
        self.updateEffectList()

    def updateEffectList(self):
        """The widget does not notice by itself an effect that is registered after it was made."""
        for name, registered in qSlicerSegmentEditorEffectFactory.instance()._effects.items():
            if name not in self._effects:
                self._add(registered._call("clone"))

    def _add(self, effect):
        self._effects[effect.name] = effect
        effect._logic, effect._node = self._logic, self._node
        effect._call("icon"), effect._call("helpText"), effect._call("setupOptionsFrame")
        self.layout().addWidget(effect.optionsFrame())
        effect.optionsFrame().hide()

    def setMRMLScene(self, scene):
        self._selector.blockSignals(True)
        self._selector.setMRMLScene(scene)
        self._selector.blockSignals(False)
        super().setMRMLScene(scene)
        self._logic.SetMRMLScene(scene)
        scene.AddObserver(scene.EndBatchProcessEvent, self._on_batch_end)
        self._update()

    def deleteLater(self):
        """Until it is deleted, even a hidden editor follows its node. Its active effect is never deactivated."""

        def delete():
            _remove(self._node_observers)
            self.removeViewObservations()
            self._node = None

        qt.QTimer.singleShot(0, delete)

    def mrmlSegmentEditorNode(self):
        return self._node

    def setMRMLSegmentEditorNode(self, node):
        _remove(self._node_observers)
        self._node = node
        self._logic.SetSegmentEditorNode(node)
        if node is None:
            return
        for event, call in (
            (vtk.vtkCommand.ModifiedEvent, self._update),
            (node.EffectParameterModified, self._on_parameter),
        ):
            self._node_observers.append((node, node.AddObserver(event, call)))
        for effect in self._effects.values():
            effect._node = node
            effect._call("setMRMLDefaults")
        self._update()

    def segmentationNode(self):
        return self._selector.currentNode()

    def setSegmentationNode(self, node):
        if node is not self._logic.GetSegmentationNode():
            self._logic.SetSegmentationNode(node)
            self.setActiveEffect(None)

    def sourceVolumeNode(self):
        return self._logic.GetSourceVolumeNode()

    def setSourceVolumeNode(self, node):
        self._logic.SetSourceVolumeNode(node)

    def currentSegmentID(self):
        return self._logic.GetCurrentSegmentID()

    def setCurrentSegmentID(self, segment_id):
        self._node.SetSelectedSegmentID(segment_id)

    def setEffectNameOrder(self, names):
        has_started = bool(qSlicerSegmentEditorEffectFactory.instance()._effects)
        assert set(names) <= set(self._effects) or not has_started, f"Not all of {names} are effects"

    def effectByName(self, name):
        return self._effects.get(name)

    def activeEffect(self):
        return self._effect

    def setActiveEffectByName(self, name):
        self.setActiveEffect(self._effects[name] if name else None)

    def setActiveEffect(self, effect):
        """By way of the node, so a saved scene brings its effect back."""
        if self._node:
            self._node.SetActiveEffectName(effect.name if effect else "")

    def undo(self):
        self._logic.Undo()

    def redo(self):
        self._logic.Redo()

    def installKeyboardShortcuts(self):
        pass

    def uninstallKeyboardShortcuts(self):
        pass

    def setupViewObservations(self):
        self.removeViewObservations()
        layout = slicer.app.layoutManager()
        for view in map(layout.sliceWidget, layout.sliceViewNames()) if layout else ():
            self._observe_view(view)

    def removeViewObservations(self):
        _remove(self._view_observers)

    def _observe_view(self, view):
        def on_mouse(interactor, name):
            if self._effect and self._logic.IsSegmentationDisplayableInView(view.mrmlSliceNode()):
                taken = self._effect._call("processInteractionEvents", interactor, getattr(vtk.vtkCommand, name), view)
                assert type(taken) is bool or not hasattr(self._effect, "self"), "An effect must answer with a bool"

        def on_slice(node, _name):
            if self._effect:
                self._effect._call("processViewNodeEvents", node, vtk.vtkCommand.ModifiedEvent, view)

        interactor, node = view.sliceView().interactor(), view.mrmlSliceNode()
        self._view_observers += [(interactor, interactor.AddObserver(event, on_mouse)) for event in _MOUSE_EVENTS]
        self._view_observers.append((node, node.AddObserver("ModifiedEvent", on_slice)))

    def _on_parameter(self, *_event):
        if self._effect:
            self._effect._call("updateGUIFromMRML")

    def _on_selector(self, node):
        if self._node and not self._scene.IsBatchProcessing():
            self.setSegmentationNode(node)

    def _on_batch_end(self, *_event):
        self._on_selector(self._selector.currentNode())
        self._update()

    def _update(self, *_event):
        if None in (self._scene, self._node) or self._scene.IsBatchProcessing():
            return
        with slicer.util.NodeModify(self._node):
            self._follow_segmentation(self._logic.GetSegmentationNode())
            if self._segmentation and self.sourceVolumeNode() is not self._source:
                self._source = self.sourceVolumeNode()
                for effect in self._effects.values():
                    effect._call("sourceVolumeNodeChanged")
            self._follow_effect(self.effectByName(self._node.GetActiveEffectName()))

    def _follow_segmentation(self, segmentation):
        """Another segmentation brings the volume that it was drawn on, and has its first segment selected."""
        self._selector.blockSignals(True)
        self._selector.setCurrentNode(segmentation)
        self._selector.blockSignals(False)
        before, self._segmentation = self._segmentation, segmentation
        if segmentation not in (before, None):
            self.setSourceVolumeNode(
                segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())
            )
            segmentation.CreateDefaultDisplayNodes()
            for first in segmentation.GetSegmentation().GetSegmentIDs()[:1]:
                self._node.SetSelectedSegmentID(first)

    def _follow_effect(self, effect):
        if effect is self._effect:
            return
        if before := self._effect:
            before._active = False
            before.optionsFrame().hide()
            before._call("deactivate")
        self.removeViewObservations()
        if effect:
            self.setupViewObservations()
            effect._active = True
            effect.optionsFrame().show()
            effect._call("updateGUIFromMRML"), effect._call("activate")
            icon = effect._call("icon") or qt.QIcon()
            assert icon.isNull() or icon.availableSizes(), "Slicer makes the cursor of the icon's first size, unchecked"
        self._effect = effect


def _remove(observers):
    while observers:
        observed, tag = observers.pop()
        observed.RemoveObserver(tag)
