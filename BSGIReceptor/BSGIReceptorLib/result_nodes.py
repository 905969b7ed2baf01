"""Results as table nodes, which are saved with the scene. A segmentation has one of each, for its latest run."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import slicer
from slicer.i18n import tr as _

from bsgi.models import ModelCard
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.tables import add_table, fill_table

if TYPE_CHECKING:
    from BSGIReceptorLib.work import MeasuredLesions, Predicted

FEATURES, PREDICTIONS = "BSGIFeatures", "BSGIPredictions"


def store_features(segmentation: Node, measured: "MeasuredLesions") -> None:
    """In SlicerRadiomics' layout: a row a feature and a column a segment."""
    from bsgi.features import table_rows

    regions = {row.segment: row.features for row in measured.rows if row.features}
    store_rows(segmentation, FEATURES, _("{name} features"), table_rows(regions, measured.settings))


def store_predictions(segmentation: Node, predictions: Sequence["Predicted"], card: ModelCard) -> None:
    rows = [
        {"segment": each.segment, **vars(answer), "threshold": each.thresholds[answer.target]}
        | {"flags": "; ".join(each.flags), "caveat": card.caveat, "model": card.name, "model_checksum": card.checksum}
        for each in predictions
        for answer in each.answers
    ]
    store_rows(segmentation, PREDICTIONS, _("{name} predictions"), rows)


def store_rows(segmentation: Node, role: str, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
    if not slicer.mrmlScene.IsNodePresent(segmentation):
        return
    if (table := segmentation.GetNodeReference(role)) is None:
        table = add_table(name.format(name=segmentation.GetName()), segmentation)
        segmentation.SetNodeReferenceID(role, table.GetID())
    fill_table(table, rows)
