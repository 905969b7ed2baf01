"""The layout manager and its slice views (Libs/MRML/Widgets), drawn by Slicer's own displayable managers."""

import numpy as np
import qt
import slicer
import vtk
from PIL import Image
from vtk.util.numpy_support import vtk_to_numpy

from slicer_host.proxy import slot_errors
from slicer_host.standins import exposed

VIEW_SIZE = (420, 340)
_DISPLAYABLE_MANAGERS = (
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLMarkupsDisplayableManager",
    "vtkMRMLColorLegendDisplayableManager",
)


class qMRMLSliceView(qt.QWidget):
    def __init__(self, window):
        super().__init__()
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetInteractorStyle(None)
        self._interactor.SetRenderWindow(window)

    def interactor(self):
        return self._interactor


@exposed("slicer")
class qMRMLSliceWidget(qt.QWidget):
    def __init__(self, name):
        super().__init__()
        application = slicer.app.applicationLogic()
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(application)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetSliceNode(slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode"))
        self._logic.ResizeSliceNode(*VIEW_SIZE)
        application.GetSliceLogics().AddItem(self._logic)
        self._open_window()

    def sliceView(self):
        return self._view

    def sliceLogic(self):
        return self._logic

    def mrmlSliceNode(self):
        return self._logic.GetSliceNode()

    def mrmlSliceCompositeNode(self):
        return self._logic.GetSliceCompositeNode()

    def _render(self, size):
        if size != self._window.GetSize():  # as a user would after resizing the window
            self._window.SetSize(*size)
            self._logic.ResizeSliceNode(*size)
            self._logic.FitSliceToBackground()
        connection = self._logic.GetImageDataConnection()
        self._image.SetVisibility(connection is not None)
        self._image.GetMapper().SetInputConnection(connection)
        self._window.Render()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self._window)
        grabber.ReadFrontBufferOff()
        grabber.Update()
        pixels = vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars())
        return Image.fromarray(np.flipud(pixels.reshape(*size[::-1], 3)))

    def _open_window(self):
        self._window, renderer, mapper = vtk.vtkRenderWindow(), vtk.vtkRenderer(), vtk.vtkImageMapper()
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(*VIEW_SIZE)
        self._window.AddRenderer(renderer)
        self._renderer, self._view = renderer, qMRMLSliceView(self._window)
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        self._image = vtk.vtkActor2D()
        self._image.SetMapper(mapper)
        self._image.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(self._image)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for manager in _DISPLAYABLE_MANAGERS:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, renderer)
        self._managers.SetMRMLDisplayableNode(self.mrmlSliceNode())


class qSlicerLayoutManager(qt.QObject):
    """Slicer's layout logic makes the view nodes; this gives each slice node a widget."""

    def __init__(self):
        super().__init__()
        self._widgets = {}
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, self._on_close, -1.0)

    def layoutLogic(self):
        return self._logic

    def setLayout(self, layout):
        self._logic.GetLayoutNode().SetViewArrangement(layout)
        self._make_widgets()

    layout = property(lambda self: self._logic.GetLayoutNode().GetViewArrangement(), setLayout)

    def sliceViewNames(self):
        self._make_widgets()
        return tuple(self._widgets)

    def sliceWidget(self, name):
        self._make_widgets()
        return self._widgets.get(name)

    def mrmlSliceLogics(self):
        return slicer.app.applicationLogic().GetSliceLogics()

    def _on_close(self, *_event):
        """A slice view's controls move on to the next segmentation as each one goes, when the hierarchy has gone."""
        nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        if any(node.GetSegmentation().GetNumberOfSegments() for node in nodes[1:]):
            slot_errors.append("Unable to find subject hierarchy item for segmentation node")

    def _make_widgets(self):
        for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            if node.GetLayoutName() not in self._widgets:
                self._widgets[node.GetLayoutName()] = qMRMLSliceWidget(node.GetLayoutName())
