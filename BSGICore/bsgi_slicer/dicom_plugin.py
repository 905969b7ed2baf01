"""Loads each view of a breast gamma study from the DICOM browser as a volume of its own, not as a stack of frames."""

import logging
import re
from pathlib import Path

import slicer
from DICOMLib import DICOMLoadable, DICOMPlugin
from slicer.i18n import tr as _

from bsgi.reading import Entry
from bsgi_slicer.jobs.reading import read_entry
from bsgi_slicer.jobs.runner import queue_job
from bsgi_slicer.scene.display import show_volumes
from bsgi_slicer.scene.loading import add_loaded
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.studies import study_of
from bsgi_slicer.scene.views import standard_name

# Slicer loads the offer with the highest confidence, ticked or not. Its own for a volume are between 0.2 and 0.7.
_BREAST_CONFIDENCE, _OTHER_CONFIDENCE = 0.8, 0.1
_TAGS = {
    "modality": "0008,0060",
    "body_part": "0018,0015",
    "manufacturer": "0008,0070",
    "model": "0008,1090",
    "study_description": "0008,1030",
    "series_description": "0008,103E",
    "protocol": "0018,1030",
}
# Breast cameras and names of the examination. "Breast" alone is also in the names of bone and sentinel node scans.
_BREAST_IMAGING = re.compile(r"dilon|lumagem|750 ?b\b|\bbsgi\b|\bmbi\b|molecular breast|breast.specific", re.IGNORECASE)


class BSGIPlugin(DICOMPlugin):
    def __init__(self) -> None:
        super().__init__()
        self.loadType = _("Planar gamma view (BSGI)")
        self.tags.update(_TAGS)

    def examineForImport(self, fileLists: list[list[str]]) -> list[DICOMLoadable]:
        """All series are examined together, because a view's two heads may be two series."""
        from bsgi.reading import find_inputs

        gamma = [files for files in fileLists if files and self._tag(files[0], "modality") == "NM"]
        series_of = {Path(file).absolute(): index for index, files in enumerate(gamma) for file in files}
        entries = [entry for entry in find_inputs(list(series_of)) if not entry.problem]
        breast_studies = {entry.study for entry in entries if self._is_breast_view(entry)} - {""}
        loadables = []
        for entry in entries:
            is_breast = self._is_breast_view(entry) or bool(entry.view and entry.study in breast_studies)
            # Slicer chooses among plugins series by series, going by a loadable's first file.
            for first in {series_of[path]: path for path in entry.paths}.values():
                loadables.append(self._loadable(entry, first, is_breast))
        return loadables

    def load(self, loadable: DICOMLoadable) -> Node | None:
        loaded = read_entry(loadable.entry)
        if loaded.view is None:  # only the job process has a decoder for lossless JPEG
            loaded = queue_job("bsgi_slicer.jobs.reading:read_entry", (loadable.entry,)).wait()
        if loaded.view is None:
            logging.error(loaded.problem)
            return None
        node = add_loaded(loaded, loadable.name)
        self.addSeriesInSubjectHierarchy(loadable, node)
        show_volumes([(each, None) for each in study_of(node)])
        return node

    def _tag(self, file: str | Path, name: str) -> str:
        return slicer.dicomDatabase.fileValue(str(file), _TAGS[name])

    def _is_breast_view(self, entry: Entry) -> bool:
        """Limbs have ML and LM views too, so those need more than a side."""
        tags = {name: self._tag(entry.paths[0], name) for name in _TAGS}
        return bool(
            (entry.side and entry.view in ("CC", "MLO", "XCC"))
            or (entry.view and tags["body_part"].strip().upper() == "BREAST")
            or _BREAST_IMAGING.search(" ".join(tags.values()).replace("_", " "))
        )

    def _loadable(self, entry: Entry, first: Path, is_breast: bool) -> DICOMLoadable:
        loadable = DICOMLoadable()
        loadable.files = [str(first), *(str(path) for path in entry.paths if path != first)]
        loadable.name = standard_name(entry.side, entry.view) or self._tag(first, "series_description") or first.stem
        loadable.tooltip = _("One volume for the view, and one for each head, with time frames summed.")
        loadable.selected, loadable.confidence = is_breast, _BREAST_CONFIDENCE if is_breast else _OTHER_CONFIDENCE
        if not is_breast:
            loadable.warning = _("Not marked as a breast view. Two heads are averaged, and time frames are summed.")
        loadable.entry = entry
        return loadable
