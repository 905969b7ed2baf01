"""Slicer's MRML widgets (Libs/MRML/Widgets)."""

import qt
import slicer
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
    """Follows the scene. Without `noneEnabled` it selects a node as soon as there is one, as the real one does."""

    _SIGNALS = ("currentNodeChanged(vtkMRMLNode*)", "currentNodeIDChanged(QString)", "currentNodeChanged(bool)")
    nodeTypes = stored("nodeTypes", ())
    noneEnabled = stored("noneEnabled", False)
    addEnabled = stored("addEnabled", True)
    removeEnabled = stored("removeEnabled", True)
    renameEnabled = stored("renameEnabled", False)
    showHidden = stored("showHidden", False)
    showChildNodeTypes = stored("showChildNodeTypes", True)
    selectNodeUponCreation = stored("selectNodeUponCreation", True)
    baseName = stored("baseName", "")
    _none_display = "None"

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._current, self._attributes, self._combo = None, None, [], qt.QComboBox()
        row_layout(self, self._combo)

    def setMRMLScene(self, scene):
        @vtk.calldata_type(vtk.VTK_OBJECT)
        def on_node(_scene, _event, node):
            if node is self._current or (self._current is None and not self.noneEnabled):
                self._select(self._current)

        self._scene = scene
        scene.AddObserver(scene.NodeAddedEvent, on_node)
        scene.AddObserver(scene.NodeRemovedEvent, on_node)
        scene.AddObserver(scene.EndBatchProcessEvent, lambda *_: self._select(self._current))
        self._select(None)

    @property
    def noneDisplay(self):
        return self._none_display

    @noneDisplay.setter
    def noneDisplay(self, text):
        self._none_display = text
        self._select(self._current)

    def mrmlScene(self):
        return self._scene

    def addAttribute(self, node_type, name, value=None):
        self._attributes.append((node_type, name, value))

    def nodeCount(self):
        return len(self._nodes())

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        self._select(node)

    def setCurrentNodeID(self, node_id):
        self._select(self._scene.GetNodeByID(node_id))

    currentNodeID = property(lambda self: self._current.GetID() if self._current else "", setCurrentNodeID)

    def _nodes(self):
        if self._scene is None:
            return []
        return [node for kind in self.nodeTypes for node in slicer.util.getNodesByClass(kind) if self._lists(node)]

    def _lists(self, node):
        values = [(node.GetAttribute(name), value) for kind, name, value in self._attributes if node.IsA(kind)]
        return (
            (self.showHidden or not node.GetHideFromEditors())
            and (self.showChildNodeTypes or node.GetClassName() in self.nodeTypes)
            and all(found is not None and wanted in (None, found) for found, wanted in values)
        )

    def _select(self, node):
        nodes = self._nodes() if node or not self.noneEnabled else []
        if node not in nodes:
            node = nodes[0] if nodes and not self.noneEnabled else None
        self._combo.clear()
        self._combo.addItem(node.GetName() if node else self.noneDisplay)
        if node is not self._current:
            self._current = node
            self._emit("currentNodeChanged(vtkMRMLNode*)", node)
            self._emit("currentNodeChanged(bool)", node is not None)
            self._emit("currentNodeIDChanged(QString)", self.currentNodeID)
