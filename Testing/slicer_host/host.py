"""One Slicer per process, which is importable only inside `with host.active():`."""

import atexit
import locale
import os
import pkgutil
import shlex
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from unittest import mock

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
MODULE_FOLDERS = tuple(folder for folder in sorted(ROOT.glob("BSGI*")) if (folder / f"{folder.name}.py").is_file())


class Host:
    def __init__(self, module_folders=MODULE_FOLDERS, main_window=True, testing=True):
        self._folders, self._main_window, self._testing = module_folders, main_window, testing
        self._home = tempfile.TemporaryDirectory(prefix="slicer-host-", ignore_cleanup_errors=True)
        self._modules = {}
        self._stand_in_names = {each.name for each in pkgutil.iter_modules([str(HERE / "importable")])}

    @contextmanager
    def active(self):
        """Slicer's modules, path and environment, all taken away again afterwards."""
        home = Path(self._home.name)
        environment = {
            "QT_QPA_PLATFORM": "offscreen",
            "VTK_DEFAULT_OPENGL_WINDOW": "vtkOSOpenGLRenderWindow",
            "PATH": f"{home}{os.pathsep}{os.environ['PATH']}",
        }
        path = [*map(str, self._folders), str(HERE / "importable"), *sys.path]
        with mock.patch.dict(os.environ, environment), mock.patch.object(sys, "path", path):
            sys.modules.update(self._modules)
            try:
                if not self._modules:
                    self._start(home)
                yield self
            finally:
                self._modules = {name: sys.modules.pop(name) for name in list(sys.modules) if self._is_slicers(name)}

    def _is_slicers(self, module):
        top = module.partition(".")[0]
        return top in {"slicer", "qt", "ctk", "bsgi_slicer", *self._stand_in_names} or top.startswith("BSGI")

    def _start(self, home):
        write_python_launcher(home / "PythonSlicer")
        self._start_qt(home)
        import slicer
        import vtk

        from slicer_host import standins
        from slicer_host.scene import start_scene

        self._vtk_log = vtk.vtkStringOutputWindow()
        vtk.vtkOutputWindow.SetInstance(self._vtk_log)
        self._vtk_log_read = 0
        slicer.__path__.append(str(HERE / "slicer_submodules"))
        import_module("slicer.packaging")
        logic = start_scene(home)
        for each in pkgutil.iter_modules(standins.__path__):
            import_module(f"{standins.__name__}.{each.name}")
        self.app = slicer.app = standins.application.qSlicerApplication(logic, self._main_window, self._testing)
        if self._main_window:
            self.app._layout = standins.views.qSlicerLayoutManager()
        self.app.moduleManager()._load(self._folders)
        self.app._emit("startupCompleted()")
        atexit.register(self.quit)

    def _start_qt(self, home):
        from slicer_host.proxy import QtCore, QtWidgets, qt

        sys.modules.update(qt=qt, ctk=ModuleType("ctk"))
        before = locale.setlocale(locale.LC_ALL)
        self._qt_application = QtWidgets.QApplication(["Slicer"])
        locale.setlocale(locale.LC_ALL, before)  # Qt sets the process's locale from the environment
        self._qt_application.setOrganizationName("slicer.org")
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.Format.IniFormat)
        QtCore.QSettings.setPath(QtCore.QSettings.Format.IniFormat, QtCore.QSettings.Scope.UserScope, str(home))

    def quit(self):
        atexit.unregister(self.quit)
        with self.active():
            self.app._quit()
        self._home.cleanup()

    def take_errors(self):
        """VTK's errors and warnings, exceptions in slots and observers, and stray windows, since the last call."""
        from slicer_host.proxy import slot_errors

        log = self._vtk_log.GetOutput()
        errors = [*slot_errors, log[self._vtk_log_read :].strip()]
        self._vtk_log_read = len(log)
        slot_errors.clear()
        return [error for error in errors if error]

    @contextmanager
    def checked(self):
        """Fail on anything that Slicer would only have printed."""
        import traceback

        from slicer_host.proxy import slot_errors

        # VTK hands an observer's exception to this hook.
        with mock.patch.object(
            sys, "excepthook", lambda *error: slot_errors.extend(traceback.format_exception(*error))
        ):
            try:
                yield
            finally:
                errors = self.take_errors()
                assert not errors, "Slicer would have logged:\n" + "\n".join(errors)

    def open(self, module):
        """Select a module, and return its Python widget."""
        import slicer

        if self._main_window:
            slicer.util.selectModule(module)
        return slicer.util.getModuleWidget(module)

    def picture_of_view(self, name, size=(840, 680)):
        """One slice view as a Pillow image."""
        return self.app.layoutManager().sliceWidget(name)._render(size)


def write_python_launcher(path, before=""):
    """Like Slicer's, it stays as the parent of Python, and Python outlives it."""
    path.write_text(f'#!/bin/sh\n{before} {shlex.quote(sys.executable)} "$@"\nexit $?\n')
    path.chmod(0o755)


@cache
def shared_host():
    return Host()
