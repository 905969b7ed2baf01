"""SlicerRadiomics as the extractor, where that extension is installed."""

import json
import shutil
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from bsgi.errors import BSGIError, InputError
from bsgi.features import Features, FeatureSettings, slicer_radiomics
from bsgi.features.cases import LesionRow
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.scene.hierarchy import remove_node
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.segments import add_segment, add_segmentation
from BSGIReceptorLib.work import MeasuredLesions, Outlined


def extract(volume: Node, outlined: Outlined, settings: FeatureSettings, then: Callable[[MeasuredLesions], Job]) -> Job:
    """Have SlicerRadiomics measure the chosen segments. The job ends with the one that `then` starts on them."""
    if not hasattr(slicer.modules, "slicerradiomics"):
        raise InputError(_("These features are made by the SlicerRadiomics extension, which is not installed."))
    run = _Extraction(volume, outlined, settings, then)
    try:
        # It may call back before it returns, and a job must not end before its starter has it.
        run.logic.runCLIWithParameterFile(
            volume, run.segmentation, run.table, str(run.parameter_file), lambda: qt.QTimer.singleShot(0, run.finish)
        )
    except Exception as error:
        run.tidy()
        raise BSGIError(_("SlicerRadiomics failed: {error}").format(error=error)) from error
    return run.job


class _Extraction:
    def __init__(
        self, volume: Node, outlined: Outlined, settings: FeatureSettings, then: Callable[[MeasuredLesions], Job]
    ) -> None:
        self.outlined, self.settings, self.then = outlined, settings, then
        self.logic = import_module("SlicerRadiomics").SlicerRadiomicsLogic()
        self.job = Job((), outlives_scene=False, poll=lambda: None)
        self.parameter_file = Path(tempfile.mkdtemp(prefix="bsgi-")) / "parameters.json"
        self.parameter_file.write_text(json.dumps(slicer_radiomics.parameters(settings)), encoding="utf-8")
        # Copies, named by number: it measures every segment that it is given, and tells them apart by name.
        self.segmentation = add_segmentation(volume, "BSGI")
        self.segmentation.GetDisplayNode().SetVisibility(False)
        for index in outlined.chosen:
            add_segment(self.segmentation, volume, outlined.segments[index].mask, str(index))
        self.table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode")

    def finish(self) -> None:
        try:
            if not slicer.mrmlScene.IsNodePresent(self.table):
                self.job.cancel()  # the scene was closed
            if not self.job.finished:
                following = self.then(self._measured())
                following.on_done(lambda value: self.job.deliver("done", value))
                following.on_finished(lambda: self.job.finish(following.error))
                self.job.on_finished(following.cancel)
        except BSGIError as error:
            self.job.finish(error)
        finally:
            self.tidy()

    def tidy(self) -> None:
        shutil.rmtree(self.parameter_file.parent, ignore_errors=True)
        remove_node(self.segmentation)
        if slicer.mrmlScene.IsNodePresent(self.table):
            slicer.mrmlScene.RemoveNode(self.table)

    def _measured(self) -> MeasuredLesions:
        table = self.table
        names = [table.GetColumnName(column) for column in range(table.GetNumberOfColumns())]
        cells = [
            {name: table.GetCellText(row, column) for column, name in enumerate(names)}
            for row in range(table.GetNumberOfRows())
        ]
        regions = slicer_radiomics.parse_table(cells).regions if cells else {}
        by_index = {region.rpartition("_")[2]: features for region, features in regions.items()}
        rows = []
        for index in self.outlined.chosen:
            name, found = self.outlined.segments[index].name, by_index.get(str(index), {})
            if any(value == value for value in found.values()):
                rows.append(LesionRow(name, Features(found)))
            else:
                message = _("SlicerRadiomics could not measure {name!r}. Its reason is in the Python console.")
                rows.append(LesionRow(name, error=BSGIError(message.format(name=name))))
        return MeasuredLesions(rows, self.settings)
