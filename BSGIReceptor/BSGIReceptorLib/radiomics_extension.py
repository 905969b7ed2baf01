"""SlicerRadiomics as the extractor, where that extension is installed."""

import json
import math
import tempfile
from importlib import import_module
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from bsgi.errors import BSGIError, InputError
from bsgi.features import Features, FeatureSettings, LesionRow, slicer_radiomics
from bsgi_slicer.scene.hierarchy import remove_node
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.segments import add_segment, add_segmentation
from BSGIReceptorLib.work import MeasuredLesions, Outlined


def extract(volume: Node, outlined: Outlined, settings: FeatureSettings) -> MeasuredLesions:
    """Have SlicerRadiomics measure the chosen segments. Slicer waits meanwhile."""
    if not hasattr(slicer.modules, "slicerradiomics"):
        raise InputError(_("These features are made by the SlicerRadiomics extension, which is not installed."))
    logic = import_module("SlicerRadiomics").SlicerRadiomicsLogic()
    logic.runSync = True  # in the background it can miss that its program has started, and then waits for ever
    # Copies, named by number: it measures every segment that it is given, and tells them apart by name.
    segmentation, table = add_segmentation(volume, "BSGI"), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode")
    try:
        for index in outlined.chosen:
            add_segment(segmentation, volume, outlined.segments[index].mask, str(index))
        with tempfile.TemporaryDirectory(prefix="bsgi-") as folder, slicer.util.WaitCursor():
            parameters = Path(folder) / "parameters.json"
            parameters.write_text(json.dumps(slicer_radiomics.parameters(settings)), encoding="utf-8")
            logic.runCLIWithParameterFile(volume, segmentation, table, str(parameters))
    except Exception as error:
        raise BSGIError(_("SlicerRadiomics failed: {error}").format(error=error)) from error
    else:
        return MeasuredLesions(_rows_of(table, outlined), settings)
    finally:
        remove_node(segmentation)
        slicer.mrmlScene.RemoveNode(table)


def _rows_of(table: Node, outlined: Outlined) -> list[LesionRow]:
    names = [table.GetColumnName(column) for column in range(table.GetNumberOfColumns())]
    cells = [
        {name: table.GetCellText(row, column) for column, name in enumerate(names)}
        for row in range(table.GetNumberOfRows())
    ]
    regions = slicer_radiomics.parse_table(cells).regions if cells else {}
    by_index = {region.rpartition("_")[2]: features for region, features in regions.items()}
    rows = []
    for index in outlined.chosen:
        name, found = outlined.segments[index].name, by_index.get(str(index), {})
        if all(map(math.isnan, found.values())):
            message = _("SlicerRadiomics could not measure {name!r}. Its reason is in the Python console.")
            rows.append(LesionRow(name, error=BSGIError(message.format(name=name))))
        else:
            rows.append(LesionRow(name, Features(found)))
    return rows
