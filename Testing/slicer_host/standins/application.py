"""`slicer.app`, its main window, and scripted modules as Slicer loads them (Base/QTCore, Base/QTGUI)."""

import os
import sys
from importlib import import_module
from types import SimpleNamespace

import qt
import slicer

from slicer_host.standins import exposed, stored
from slicer_host.standins.ctk_widgets import row_layout
from slicer_host.standins.mrml_widgets import qMRMLWidget


@exposed("slicer")
class qSlicerScriptedLoadableModuleWidget(qMRMLWidget):
    _entered = False
    isEntered = property(lambda self: self._entered)

    def __init__(self, module):
        super().__init__()
        qt.QVBoxLayout(self)
        self._module = module
        self.reload()
        self.setMRMLScene(slicer.mrmlScene)

    def self(self):
        return self._self

    def reload(self):
        """The new panel is set up but not entered, as the old one was cleaned up but not left."""
        name = f"{self._module}Widget"
        self._self = getattr(sys.modules[self._module], name)(self)
        setattr(slicer.modules, name, self._self)
        self._self.setup()

    def _call(self, method):
        self._entered = method == "enter"
        getattr(self._self, method, lambda: None)()


@exposed("slicer")
class qSlicerScriptedLoadableModule(qt.QObject):
    title, helpText, acknowledgementText = (stored(name, "") for name in ("title", "help", "acknowledgement"))
    categories, dependencies, contributors = (stored(name, ()) for name in ("categories", "needs", "contributors"))
    hidden = stored("hidden", False)
    icon = property(lambda self: self._icon, lambda self, icon: setattr(self, "_icon", icon))
    path = property(lambda self: str(self._path))

    def __init__(self, path):
        super().__init__()
        self._path, self._widget, self._icon = path, None, qt.QIcon()
        self.name = path.stem
        self._source = import_module(path.stem)
        setattr(slicer.modules, f"{path.stem}Instance", getattr(self._source, path.stem)(self))

    def widgetRepresentation(self):
        if self._widget is None and hasattr(self._source, f"{self.name}Widget"):
            self._widget = qSlicerScriptedLoadableModuleWidget(self.name)
        return self._widget


class qSlicerModuleManager(qt.QObject):
    _SIGNALS = ("moduleAboutToBeUnloaded(QString)",)

    def __init__(self):
        super().__init__()
        self._modules, self._failures = {}, {}

    def module(self, name):
        if name in self._failures:
            raise self._failures[name]
        return self._modules.get(name)

    def modulesNames(self):
        return tuple(self._modules)

    def _load(self, folders):
        """Every top-level Python file is a module. One that fails spoils only the tests that ask for it."""
        for path in [path for folder in folders for path in sorted(folder.glob("*.py"))]:
            try:
                self._modules[path.stem] = qSlicerScriptedLoadableModule(path)
            except Exception as error:  # noqa: BLE001
                self._failures[path.stem] = error
            else:
                setattr(slicer.modules, path.stem.lower(), self._modules[path.stem])


class qSlicerModulePanel(qt.QWidget):
    """One scroll area for all modules, as large as at Slicer's first start on a screen of 1920 x 1080."""

    def __init__(self):
        super().__init__()
        self.objectName = "ModulePanel"
        self.setFixedSize(350, 745)
        area, self._contents, self._taken = qt.QScrollArea(), qt.QWidget(), []
        qt.QVBoxLayout(self._contents).setContentsMargins(0, 0, 0, 0)
        area.setWidget(self._contents)
        area.widgetResizable = True
        row_layout(self, area)

    def _add(self, widget):
        self._contents.layout().insertWidget(0, widget, 1)
        widget.show()
        widget._call("enter")

    def _remove(self, widget):
        """Slicer never deletes the layout's item, so Qt keeps the height that the module's wrapped text had then."""
        widget._call("exit")
        self._taken.append(self._contents.layout().takeAt(0))
        widget.hide()


class qSlicerModuleSelectorToolBar(qt.QObject):
    _selected = ""
    selectedModule = property(lambda self: self._selected)

    def __init__(self, panel):
        super().__init__()
        self._panel = panel

    def selectModule(self, name):
        if name == self._selected:
            return
        for module_name, event in ((self._selected, "exit"), (name, "enter")):
            if module := slicer.app.moduleManager().module(module_name):
                (self._panel._add if event == "enter" else self._panel._remove)(module.widgetRepresentation())
        self._selected = name


class qSlicerMainWindow(qt.QMainWindow):
    def __init__(self):
        super().__init__()
        self.objectName = "qSlicerMainWindow"
        self.setCentralWidget(qSlicerModulePanel())
        self._selector = qSlicerModuleSelectorToolBar(self.centralWidget())
        self._raw.show()  # off screen, so that Qt lays the panels out

    def moduleSelector(self):
        return self._selector


class qSlicerCoreIOManager(qt.QObject):
    """Volumes, segmentations and scene bundles, through the logics that Slicer's own readers call."""

    def loadNodes(self, kind, properties, loaded, messages):
        path = str(properties["fileName"])
        name = properties.get("name", os.path.basename(path).split(".")[0])  # noqa: PTH119
        if kind == "SceneFile":
            return slicer.mrmlScene.ReadFromMRB(path, bool(properties.get("clear")), messages)
        if kind == "VolumeFile":
            single_file = 4 if properties.get("singleFile") else 0
            node = slicer.modules.volumes.logic().AddArchetypeVolume(path, name, single_file)
            if node and properties.get("show", True):  # in every slice view
                slicer.app.applicationLogic().GetSelectionNode().SetActiveVolumeID(node.GetID())
                slicer.app.applicationLogic().PropagateVolumeSelection()
        else:
            assert kind == "SegmentationFile", f"The host has no reader for {kind}"
            node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(path)
        if node:
            loaded.AddItem(node)
        return node is not None

    def saveNodes(self, kind, properties, messages):
        assert kind == "SceneFile", f"The host has no writer for {kind}"
        return slicer.mrmlScene.WriteToMRB(properties["fileName"], None, messages)


class qSlicerApplication(qt.QObject):
    _SIGNALS = ("startupCompleted()", "aboutToQuit()")
    applicationName = property(lambda self: "Slicer")
    temporaryPath = property(lambda self: self._logic.GetTemporaryPath())

    def __init__(self, logic, main_window, testing):
        super().__init__()
        self._logic, self._testing = logic, testing
        self._window = qSlicerMainWindow() if main_window else None
        self._layout, self._status = None, None
        self._modules, self._io = qSlicerModuleManager(), qSlicerCoreIOManager()
        self._options = SimpleNamespace(runPythonAndExit=testing, noMainWindow=not main_window)
        self._startup_environment = qt.QProcessEnvironment.systemEnvironment()

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return self._layout

    def moduleManager(self):
        return self._modules

    def coreIOManager(self):
        return self._io

    def commandOptions(self):
        return self._options

    def errorLogModel(self):
        """Always empty: `Host.checked` fails on what Slicer would log."""
        return qt.QStandardItemModel()

    def startupEnvironment(self):
        return self._startup_environment

    def testingEnabled(self):
        return self._testing

    def topLevelWidgets(self):
        return (self._window,) if self._window else ()

    def processEvents(self, *flags):
        qt.QApplication.processEvents(*flags)

    def pauseRender(self):
        """The host draws only when it is asked for a picture."""

    resumeRender = pauseRender

    def setOverrideCursor(self, cursor):
        qt.QApplication.setOverrideCursor(cursor)

    def restoreOverrideCursor(self):
        qt.QApplication.restoreOverrideCursor()

    def exit(self, status):
        sys.stdout.flush()
        self._status = status

    def _quit(self):
        self._emit("aboutToQuit()")
        for module in self._modules._modules.values():
            if module._widget:
                module._widget._call("cleanup")
