"""Slicer's MRML widgets (Libs/MRML/Widgets)."""

import qt
import vtk

from slicer_host.standins import exposed, stored
from slicer_host.standins.ctk_widgets import row_layout


@exposed("slicer")
class qMRMLWidget(qt.QWidget):
    _SIGNALS = ("mrmlSceneChanged(vtkMRMLScene*)",)
    _scene = None

    def mrmlScene(self):
        return self._scene

    def setMRMLScene(self, scene):
        self._scene = scene
        self._emit("mrmlSceneChanged(vtkMRMLScene*)", scene)


@exposed("slicer")
class qMRMLNodeComboBox(qt.QWidget):
    """A combo box of the scene's nodes. As in Slicer, deleting the current node makes Qt choose its neighbour."""

    _SIGNALS = ("currentNodeChanged(vtkMRMLNode*)", "nodeAboutToBeRemoved(vtkMRMLNode*)")
    nodeTypes = stored("nodeTypes", ())
    noneEnabled = stored("noneEnabled", False)
    addEnabled = stored("addEnabled", True)
    removeEnabled = stored("removeEnabled", True)
    currentNodeID = property(lambda self: self._combo.currentData or "")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._combo = None, qt.QComboBox()
        self._combo.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Fixed)
        row_layout(self, self._combo)
        self._combo.connect("currentIndexChanged(int)", self._changed)

    def setMRMLScene(self, scene):
        self._scene = scene
        scene.AddObserver(scene.NodeAddedEvent, _with_node(self._add))
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, _with_node(self._remove))
        scene.AddObserver(scene.EndCloseEvent, lambda *_: self._fill())
        self._fill()
        if self.noneEnabled and self._combo.count > 1:  # it starts at the scene's first node, not at None
            self._combo.setCurrentIndex(1)

    def currentNode(self):
        return self._scene.GetNodeByID(self.currentNodeID)

    def setCurrentNode(self, node):
        index = self._combo.findData(node.GetID() if node else "")
        self._combo.setCurrentIndex(max(index, 0) if self.noneEnabled else index)

    def _fill(self):
        self._combo.clear()
        if self.noneEnabled:
            self._combo.addItem("None", "")
        for node in self._scene.GetNodes():
            self._add(node)

    def _add(self, node):
        if any(map(node.IsA, self.nodeTypes)) and not node.GetHideFromEditors():
            self._combo.addItem(node.GetName(), node.GetID())

    def _remove(self, node):
        if not self._scene.IsClosing() and (index := self._combo.findData(node.GetID())) >= 0:
            self._emit("nodeAboutToBeRemoved(vtkMRMLNode*)", node)
            self._combo.removeItem(index)

    def _changed(self):
        self._emit("currentNodeChanged(vtkMRMLNode*)", self.currentNode())


def _with_node(handle):
    return vtk.calldata_type(vtk.VTK_OBJECT)(lambda _scene, _event, node: handle(node))
