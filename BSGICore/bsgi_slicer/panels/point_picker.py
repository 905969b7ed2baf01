"""Asking the user for a few clicks in the slice views."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from bsgi_slicer.panels.section import Section
from bsgi_slicer.scene.hierarchy import remove_node
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.segments import images_in_views


class PointPicker:
    """Hands the clicked world positions to `picked`, and leaves nothing in the scene."""

    def __init__(self, section: Section, picked: Callable[[list[list[float]]], object]) -> None:
        self.node: Node | None = None
        self._section, self._picked, self._count = section, picked, 0
        self._shown: dict[str, Node | None] = {}
        section.panel.on_leaving.append(self.stop)  # or a click on another image would outline this one

    def start(self, count: int, request: str) -> None:
        self.stop()
        self._section.panel.show_subject()
        self._section.status.say(request)
        self._count, self._shown = count, images_in_views()
        self.node = node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Mass")
        node.SetSaveWithScene(False)
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetSaveWithScene(False)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        # Deferred: the view is still handling the click, and needs the node until it has finished.
        node.AddObserver(node.PointPositionDefinedEvent, lambda *_event: qt.QTimer.singleShot(0, self._finish))
        markups = slicer.modules.markups.logic()
        markups.SetActiveList(node)
        markups.StartPlaceMode(True)

    def stop(self) -> None:
        node, self.node = self.node, None
        if node is not None and slicer.mrmlScene.IsNodePresent(node):
            slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
            remove_node(node)
            self._section.status.say("")

    def _finish(self) -> None:
        if self.node and not self._shown.items() <= images_in_views().items():
            self.stop()
            self._section.status.say(_("⚠ The image has changed, so the clicks were not used. Start again."))
        if (node := self.node) is None or node.GetNumberOfDefinedControlPoints() < self._count:
            return
        points = [list(node.GetNthControlPointPositionWorld(index)) for index in range(self._count)]
        self.stop()
        self._section.attempt(lambda: self._picked(points))
