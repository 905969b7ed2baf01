"""The Segment Editor widget (Modules/Loadable/Segmentations/Widgets), on Slicer's own editor logic.

Slicer's own effects, such as Paint, are there by name, but draw nothing. Tests edit through their labelmap methods.
"""

import qt
import slicer
import vtk

from slicer_host.standins import exposed, stored
from slicer_host.standins.editor_effects import qSlicerSegmentEditorAbstractEffect, qSlicerSegmentEditorEffectFactory
from slicer_host.standins.mrml_widgets import qMRMLWidget

_SLICERS_EFFECTS = ("Paint", "Draw", "Erase", "Level tracing", "Scissors", "Smoothing", "Margin", "Islands")
_MOUSE_EVENTS = ("LeftButtonPressEvent", "LeftButtonReleaseEvent", "RightButtonPressEvent", "MouseMoveEvent")


@exposed("slicer")
class qMRMLSegmentEditorWidget(qMRMLWidget):
    segmentationNodeSelectorVisible = stored("segmentationSelector", True)
    sourceVolumeNodeSelectorVisible = stored("sourceSelector", True)
    switchToSegmentationsButtonVisible = stored("switchButton", True)
    autoShowSourceVolumeNode = stored("autoShow", True)
    unorderedEffectsVisible = stored("unordered", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self._logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self._node, self._effect, self._shown = None, None, (None, None)
        self._node_observers, self._view_observers, self._effects = [], [], {}
        layout = qt.QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        self._summary = qt.QLabel()
        layout.addWidget(self._summary)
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
        super().setMRMLScene(scene)
        self._logic.SetMRMLScene(scene)
        scene.AddObserver(scene.EndCloseEvent, self._on_node)

    def mrmlSegmentEditorNode(self):
        return self._node

    def setMRMLSegmentEditorNode(self, node):
        self.setActiveEffect(None)
        _remove(self._node_observers)
        self._node = node
        self._logic.SetSegmentEditorNode(node)
        for event, call in (
            (vtk.vtkCommand.ModifiedEvent, self._on_node),
            (node.EffectParameterModified, self._on_parameter),
        ):
            self._node_observers.append((node, node.AddObserver(event, call)))
        for effect in self._effects.values():
            effect._node = node
            effect._call("setMRMLDefaults")

    def segmentationNode(self):
        return self._node.GetSegmentationNode()

    def setSegmentationNode(self, node):
        self._node.SetAndObserveSegmentationNode(node)

    def sourceVolumeNode(self):
        return self._node.GetSourceVolumeNode()

    def setSourceVolumeNode(self, node):
        assert node is None or self.segmentationNode(), (
            "Slicer ignores a source volume that comes before the segmentation"
        )
        self._node.SetAndObserveSourceVolumeNode(node)

    def currentSegmentID(self):
        return self._node.GetSelectedSegmentID() or ""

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
        if effect is self._effect:
            return
        if before := self._effect:
            before._active = False
            before.optionsFrame().hide()
            before._call("deactivate")
        self._effect = effect
        self._summary.text = f"[Slicer's segment list and effect buttons; active: {effect.name if effect else 'none'}]"
        if effect:
            effect._active = True
            effect.optionsFrame().show()
            effect._call("updateGUIFromMRML"), effect._call("activate")
            self.setupViewObservations()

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
            if self._effect:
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

    def _on_node(self, *_event):
        """Another segmentation ends the effect and the undo history, and has its first segment selected."""
        before, self._shown = self._shown, (self.segmentationNode(), self.sourceVolumeNode())
        if self._shown[0] is not before[0]:
            self.setActiveEffect(None)
            self._logic.SetSegmentationNode(self._shown[0])
            self._logic.ClearUndoState()
            segment_ids = self._shown[0].GetSegmentation().GetSegmentIDs() if self._shown[0] else ()
            self._node.SetSelectedSegmentID(segment_ids[0] if segment_ids else None)
        if self._shown[1] is not before[1]:
            for effect in self._effects.values():
                effect._call("sourceVolumeNodeChanged")


def _remove(observers):
    while observers:
        observed, tag = observers.pop()
        observed.RemoveObserver(tag)
