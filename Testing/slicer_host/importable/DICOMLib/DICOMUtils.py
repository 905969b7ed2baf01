"""Importing into a database, and loading through the registered plugins. Slicer's own plugins load nothing here."""

from contextlib import contextmanager, suppress
from pathlib import Path

import pydicom
import qt
import slicer


class ctkDICOMDatabase(qt.QObject):
    def __init__(self):
        super().__init__()
        self._headers = {}

    def fileValue(self, path, tag):
        """Blank for a file that has not been imported."""
        element = self._headers.get(path, {}).get(int(tag.replace(",", ""), 16))
        return str(element.value) if element else ""

    def patients(self):
        return tuple({self.fileValue(path, "0010,0020"): None for path in self._headers})


@contextmanager
def TemporaryDICOMDatabase():
    slicer.dicomDatabase = ctkDICOMDatabase()
    try:
        yield slicer.dicomDatabase
    finally:
        del slicer.dicomDatabase


def importDicom(dicomDataDir, dicomDatabase):
    assert isinstance(dicomDataDir, str)
    for path in sorted(Path(dicomDataDir).rglob("*")):
        with suppress(pydicom.errors.InvalidDicomError, IsADirectoryError):
            dicomDatabase._headers[str(path)] = pydicom.dcmread(path, stop_before_pixels=True)
    return True


def loadPatientByUID(patientUID):
    database, series = slicer.dicomDatabase, {}
    for path in database._headers:
        if database.fileValue(path, "0010,0020") == patientUID:
            series.setdefault(database.fileValue(path, "0020,000E"), []).append(path)
    plugins = [plugin_class() for plugin_class in slicer.modules.dicomPlugins.values()]
    found = [(plugin, each) for plugin in plugins for each in plugin.examineForImport(list(series.values()))]
    # The highest confidence for a series wins, ticked or not, and Slicer's own plugin offers every image at 0.5.
    nodes = [plugin.load(each) for plugin, each in found if each.confidence > 0.5]
    return [node.GetID() for node in nodes if node]
