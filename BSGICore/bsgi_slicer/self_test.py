"""The base of the modules' self-tests, which run alike in desktop Slicer and on the test host."""

import csv
import shutil
import tempfile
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

    def open(self, module: str) -> Any:
        """A module's real panel."""
        if slicer.util.mainWindow():
            slicer.util.selectModule(module)
        return slicer.util.getModuleWidget(module)

    def press(self, section: Section, button: Widget) -> None:
        """Click, wait for the job if one starts, and fail on whatever the section reports as wrong."""
        self.assertTrue(button.enabled, f"{button.text} is disabled")
        button.click()
        if section.status.busy and section.status.job:
            section.status.job.wait()
        self.assertFalse(section.status.failed, section.status.text)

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
