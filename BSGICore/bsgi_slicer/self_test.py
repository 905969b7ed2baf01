"""The base of the modules' self-tests, which run alike in desktop Slicer and on the test host."""

import csv
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest import mock

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.widgets import Widget


class SelfTest(ScriptedLoadableModuleTest):
    """Each test has an empty scene and `self.folder`. Files that would open in a browser go to `self.opened`.

    Slicer runs every method with "test" in its name and no cleanups, and only tests listed in the module's own file.
    """

    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)
        self.excuse_log()
        self.folder = Path(tempfile.mkdtemp(prefix="bsgi-")) / "Données 乳腺" / "case 1"
        self.folder.mkdir(parents=True)
        self.opened: list[Path] = []
        browser = mock.Mock(openUrl=lambda url: self.opened.append(Path(url.toLocalFile())))
        self._browser = mock.patch.object(qt, "QDesktopServices", browser)
        self._browser.start()

    def tearDown(self) -> None:
        self._browser.stop()
        slicer.mrmlScene.Clear(0)
        shutil.rmtree(self.folder.parents[1], ignore_errors=True)
        self.assertEqual(_logged_errors()[self._logged :], [])

    def excuse_log(self) -> None:
        """A test fails on what enters Slicer's error log, but not on what is there by now."""
        self._logged = len(_logged_errors())

    def open(self, module: str) -> Any:
        """A module's real panel."""
        if slicer.util.mainWindow():
            slicer.util.selectModule(module)
        return slicer.util.getModuleWidget(module)

    def press(self, section: Section, button: Widget) -> None:
        """Click, wait for the job if one starts, and fail on whatever the section reports as wrong."""
        self.assertTrue(button.enabled, f"{button.text} is disabled")
        self.assertTrue(section.is_shown, f"{button.text} is on another tab")
        button.click()
        if section.status.busy and section.status.job:
            section.status.job.wait()
        self.assertFalse(section.status.failed, section.status.text)

    @contextmanager
    def answering(self, path: Path) -> Iterator[None]:
        """Answer the file dialogs that open. One whose parent is in a panel may be invisible, and fails the test."""
        ask = mock.Mock(return_value=str(path))
        with mock.patch.object(qt, "QFileDialog", mock.Mock(getExistingDirectory=ask, getSaveFileName=ask)):
            yield
        self.assertEqual([call.args[0] for call in ask.call_args_list], [slicer.util.mainWindow()])

    def assert_laid_out(self, panel: Any) -> None:
        """No control is drawn over another or cut off, and no table hides a row that it has room for."""
        if not slicer.util.mainWindow():
            return
        for _level in range(6):  # sizes settle one level of nesting at a time
            slicer.app.processEvents()
        for section in (each for each in panel.sections if each.is_open):
            parts = [each for each in section.box.children() if each.inherits("QWidget") and each.visible]
            for first, second in combinations((each for each in parts if each.height and each.y), 2):
                self.assertFalse(first.geometry.intersects(second.geometry), f"controls overlap in {section.box.text}")
            for part in parts:
                self.assertLessEqual(part.y + part.height, section.box.height, section.box.text)
                if part.inherits("QLabel") and part.wordWrap and part.text:
                    self.assertGreaterEqual(part.height, part.heightForWidth(part.width), part.text)
                if part.inherits("QTreeWidget") or (part.inherits("QTableWidget") and part.rowCount <= 4):
                    self.assertEqual(part.verticalScrollBar().maximum, 0, f"a row is hidden in {section.box.text}")

    def drawn(self, kind: str, view: str = "Red") -> list[Any]:
        """The visible 2D actors of one VTK class in a slice view."""
        window = slicer.app.layoutManager().sliceWidget(view).sliceView().interactor().GetRenderWindow()
        actors = [actor for renderer in window.GetRenderers() for actor in renderer.GetActors2D()]
        return [actor for actor in actors if actor.GetClassName() == kind and actor.GetVisibility()]

    def in_red_view(self) -> list[Any]:
        """Its image, and the segmentations that are drawn over that."""
        view = slicer.app.layoutManager().sliceWidget("Red")
        everything = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        drawn = [each for each in everything if each.GetDisplayNode().GetVisibility(view.mrmlSliceNode().GetID())]
        return [slicer.mrmlScene.GetNodeByID(view.mrmlSliceCompositeNode().GetBackgroundVolumeID()), *drawn]

    def colour_bars(self, view: str = "Red") -> list[str]:
        return [bar.GetTitle() for bar in self.drawn("vtkSlicerScalarBarActor", view)]

    def command(self, *arguments: object) -> int:
        """Run `bsgi ARGUMENTS` in the job process, and return its exit status."""
        return start_job("bsgi_slicer.jobs.command:run_command", [str(each) for each in arguments]).wait()

    def rows(self, table: Path) -> list[dict[str, str]]:
        """A CSV file as another program would read it."""
        with table.open(encoding="utf-8-sig", newline="") as stream:
            return list(csv.DictReader(stream))

    def load_dicom(self, folder: Path) -> None:
        """Import a folder and load it as the DICOM browser does. The user's own database is left alone."""
        from DICOMLib import DICOMUtils

        with DICOMUtils.TemporaryDICOMDatabase() as database:
            DICOMUtils.importDicom(str(folder), database)
            for patient in database.patients():
                DICOMUtils.loadPatientByUID(patient)

    def save_and_reload(self) -> None:
        """Save the scene as a bundle, close it, and load it again. Nodes are new objects afterwards."""
        bundle = str(self.folder.parents[1] / "scene.mrb")
        self.assertTrue(slicer.util.saveScene(bundle))
        slicer.mrmlScene.Clear(0)
        slicer.util.loadScene(bundle)


def _logged_errors() -> list[str]:
    slicer.app.processEvents()  # entries are queued
    log = slicer.app.errorLogModel()
    levels = [log.data(log.index(row, 2)) for row in range(log.rowCount())]
    errors = [row for row, level in enumerate(levels) if level in ("Warning", "Error", "Critical", "Fatal")]
    return [text for row in errors if (text := log.data(log.index(row, 4), qt.Qt.UserRole + 1).strip())]
