"""A study's scores and heatmaps, kept on its views' nodes so that they are saved and removed with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from bsgi.analysis import Heatmaps, Settings, StudyScores
from bsgi.core import value_checksum
from bsgi.detection import breasts_of, heatmap_top
from bsgi.models import Detection
from bsgi.reading import View
from bsgi_slicer.scene.display import add_heatmap, set_colour_range, take_off
from bsgi_slicer.scene.hierarchy import remove_node
from bsgi_slicer.scene.records import Node, read_record, scene_is_changing, write_record
from bsgi_slicer.scene.views import (
    GEOMETRIC_MEAN,
    add_part,
    detach_heatmaps,
    head_nodes,
    heatmap_of,
    heatmaps_of,
    set_detection,
    set_heatmap,
    view_from_node,
)


def result_of(node: Node) -> dict[str, Any] | None:
    """A view's `status`, `reason`, `score`, `band`, `flags`, `projection_scores`, `breast`, and how they were made."""
    return read_record(node, "Result")


def clear_results(nodes: Sequence[Node]) -> None:
    with slicer.util.RenderBlocker():  # or every view is painted again for each node that goes
        for node in nodes:
            with slicer.util.NodeModify(node):
                write_record(node, "Result", None)
                set_detection(node, None)
                for each in filter(None, [*heatmaps_of(node), node.GetNodeReference(GEOMETRIC_MEAN)]):
                    remove_node(each)


def projection_node(node: Node, projection: str) -> Node:
    """The volume that shows a projection. That of the geometric mean is made when it is first asked for."""
    if projection != "geometric_mean":
        return head_nodes(node).get(projection, node)
    if not node.GetNodeReference(GEOMETRIC_MEAN):
        if (pixels := view_from_node(node).projections().get(projection)) is None:
            return node
        node.SetNodeReferenceID(GEOMETRIC_MEAN, add_part(pixels, node, projection_name(projection)).GetID())
        display, like = node.GetNodeReference(GEOMETRIC_MEAN).GetDisplayNode(), node.GetDisplayNode()
        display.AutoWindowLevelOff()
        display.SetWindowLevel(like.GetWindow(), like.GetLevel())
    return node.GetNodeReference(GEOMETRIC_MEAN)


def shown_with_heatmaps(node: Node) -> list[tuple[Node, Node]]:
    """Each of a view's volumes that has a heatmap, with that heatmap."""
    volumes = {"": node, **head_nodes(node), "geometric_mean": node.GetNodeReference(GEOMETRIC_MEAN)}
    return [(volume, heatmap) for name, volume in volumes.items() if volume and (heatmap := heatmap_of(node, name))]


def signature(view: View) -> str:
    """Changes with anything about the image that could change its score."""
    return value_checksum([view.fingerprint, view.geometry.spacing_mm])


def projection_name(projection: str) -> str:
    names = {"top": _("top"), "bottom": _("bottom"), "mean": _("mean"), "geometric_mean": _("geometric mean")}
    return names.get(projection, "")


@dataclass
class Recorder:
    """Puts what one run yields into the scene. A view that the user has deleted meanwhile is passed over."""

    nodes: Sequence[Node]
    views: Sequence[View]
    settings: Settings
    scores: StudyScores | None = None
    _top: float = 0.0
    _spares: dict[tuple[Node, str], Node] = field(default_factory=dict)

    def set_heatmaps_aside(self) -> None:
        """Take the last run's heatmaps off their views, to be filled again: new nodes take longer than the network."""
        for node, view in zip(self.nodes, self.views, strict=True):
            if (result_of(node) or {}).get("image") == signature(view):
                self._spares |= {(node, name): each for name, each in detach_heatmaps(node).items()}
        take_off(list(self._spares.values()))

    def remove_spares(self) -> None:
        while self._spares and not scene_is_changing():
            remove_node(self._spares.popitem()[1])

    def take(self, part: StudyScores | Heatmaps) -> None:
        if isinstance(part, StudyScores):
            self._take_scores(part)
        elif result_of(node := self.nodes[part.index]) and slicer.mrmlScene.IsNodePresent(node):
            with slicer.util.NodeModify(node):
                self._take_heatmaps(node, part)

    def _take_scores(self, scores: StudyScores) -> None:
        self.scores, card = scores, scores.card
        breasts = {
            view: row for (_whose, own), row in zip(breasts_of(self.views), scores.breasts, strict=True) for view in own
        }
        run = {
            "settings": self.settings.to_record(),
            "model": {"name": card.name, "checksum": card.checksum, "caveat": card.caveat},
            "heatmap_meaning": scores.heatmap_meaning,
        }
        for node, view, scored in zip(self.nodes, self.views, scores.views, strict=True):
            found = scored.detection
            result = {name: getattr(scored, name) for name in ("status", "reason", "score", "band", "flags")}
            for name in ("projection_scores", "projection_spread", "flip_spread"):
                result[name] = getattr(found, name, None)
            write_record(node, "Result", result | run | {"breast": breasts.get(view), "image": signature(view)})
            set_detection(node, found if self.settings.occlusion is None else _without_maps(found))

    def _take_heatmaps(self, node: Node, heatmaps: Heatmaps) -> None:
        detection = self.scores.views[heatmaps.index].detection if self.scores else None
        assert detection is not None
        marks_lesions = self.settings.occlusion is None and bool(detection.lesion_maps)
        legend = _("Lesion") if marks_lesions else _("Score drop")
        self._top = max(self._top, heatmap_top(detection, self.settings.occlusion, heatmaps.maps.values()))
        for projection, values in heatmaps.maps.items():
            which = "" if projection in ("mean", "single") else projection_name(projection)
            name = " ".join(filter(None, (node.GetName(), which, _("heatmap"))))
            set_heatmap(
                node,
                projection,
                add_heatmap(values, node, name, legend, self._top, self._spares.pop((node, projection), None)),
            )
        if not marks_lesions:  # one scale for the study, so that its views can be compared
            for heatmap in (heatmap for each in self.nodes for heatmap in heatmaps_of(each)):
                set_colour_range(heatmap, self._top)


def _without_maps(detection: Detection | None) -> Detection | None:
    return detection and replace(detection, lesion_maps={})
