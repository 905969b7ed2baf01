"""The scene's gamma views, by study."""

from collections.abc import Iterable

import slicer

from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.views import is_view, view_record

VIEW_NAMES = ("CC", "MLO", "ML", "LM", "XCC")


def view_nodes() -> list[Node]:
    """Every volume that was loaded as a view or added to BSGIDetect, oldest first."""
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    return [node for node in volumes if is_view(node) and node.GetImageData()]


def study_key(node: Node) -> tuple[str, str]:
    """Patient ID and study UID. Images with neither are taken together."""
    record = view_record(node)
    return record.get("patient", ""), record.get("study", "")


def study_of(node: Node) -> list[Node]:
    return in_reading_order(each for each in view_nodes() if study_key(each) == study_key(node))


def is_used(node: Node) -> bool:
    return not read_record(node, "LeftOut")


def set_used(node: Node, used: bool) -> None:
    write_record(node, "LeftOut", None if used else True)


def in_reading_order(nodes: Iterable[Node]) -> list[Node]:
    """As mammograms are hung: CC above MLO, and the right breast on the left."""

    def place(node: Node) -> tuple[int, int]:
        view, side = (view_record(node).get(name, "") for name in ("view", "side"))
        return (VIEW_NAMES.index(view) if view in VIEW_NAMES else len(VIEW_NAMES)), ("R", "L", "").index(side)

    return sorted(nodes, key=place)
