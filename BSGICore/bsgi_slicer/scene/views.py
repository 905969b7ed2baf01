"""Gamma views in the scene.

A view is one volume of its main projection, which is what users outline and measure. That node carries what is known
about the view, and refers to a volume for each head, to its time frames, and to what BSGIDetect found.
"""

import re
from collections.abc import Sequence
from dataclasses import fields, replace
from datetime import datetime
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.core import flag_cells, plain
from bsgi.detection import estimated_tissue, shared_window
from bsgi.models import Detection, Mark
from bsgi.reading import View, as_view, corrected_view
from bsgi_slicer.scene.hierarchy import file_in_study, file_under
from bsgi_slicer.scene.records import Node, has_record, read_record, referenced, stored_flags, write_record
from bsgi_slicer.scene.volumes import (
    add_volume,
    add_volume_like,
    describe,
    image_from_node,
    is_picture,
    unused_name,
    with_trusted_spacing,
)

_PART_OF, _HEADS, _FRAMES, _HEATMAP = "BSGIPartOf", "BSGIHead", "BSGITimeFrames", "BSGIHeatmap_"
GEOMETRIC_MEAN = "BSGIGeometricMean"
PROJECTIONS = ("single", "mean", "top", "bottom", "geometric_mean")
_IN_NODES = ("heads", "geometry", "time_frames", "source")
_TIMES = ("acquired", "injected")


def add_view(view: View, name: str) -> Node:
    node = add_volume(view.projection(), view.geometry, name)
    if len(view.heads) > 1:
        for projection, head in zip(view.projections(), view.heads, strict=False):
            node.AddNodeReferenceID(_HEADS, add_part(head, node, projection).GetID())
    if view.time_frames is not None:
        node.SetNodeReferenceID(_FRAMES, add_part(view.time_frames, node, _("time frames")).GetID())
    known = {each.name: getattr(view, each.name) for each in fields(view) if each.name not in _IN_NODES}
    known |= flag_cells(view.flags)
    write_record(node, "View", known | {name: known[name] and known[name].isoformat() for name in _TIMES})
    describe(node, view)
    show_counts([node])
    return node


def file_view(node: Node) -> None:
    """Put a view under its patient and study in the Data module."""
    record = view_record(node)
    file_in_study(node, record.get("patient", ""), record.get("study", ""), (record.get("acquired") or "")[:10])


def is_view(node: Node) -> bool:
    return has_record(node, "View")


def whole_of(volume: Node) -> Node:
    """The view whose head, time frames or heatmap `volume` is; otherwise `volume` itself."""
    return volume.GetNodeReference(_PART_OF) or measurable(volume)


def measurable(volume: Node) -> Node:
    """`volume`, unless it is a view's heatmap, which holds no counts: then that view."""
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") if has_record(volume, "Legend") else []
    return next((each for each in volumes if volume in heatmaps_of(each)), volume)


def add_part(pixels: np.ndarray, node: Node, what: str) -> Node:
    """A further volume that belongs to a view."""
    part = add_volume_like(pixels, node, f"{node.GetName()} {what}")
    part.SetNodeReferenceID(_PART_OF, node.GetID())
    file_under(part, node)
    return part


def parts_of(node: Node) -> list[Node]:
    return [*referenced(node, _HEADS), *referenced(node, _FRAMES)]


def head_nodes(node: Node) -> dict[str, Node]:
    return dict(zip(("top", "bottom"), referenced(node, _HEADS), strict=False))


def show_counts(nodes: Sequence[Node]) -> None:
    """Give a study's views the report's grey window, which follows breast tissue and not the hottest spot."""
    views = [view_from_node(node) for node in nodes]
    units, white, _unit = shared_window(views, [estimated_tissue(view).level for view in views])
    for node, unit in zip(nodes, units, strict=True):
        for each in (node, *referenced(node, _HEADS), *referenced(node, GEOMETRIC_MEAN)):
            each.GetDisplayNode().AutoWindowLevelOff()
            each.GetDisplayNode().SetWindowLevelMinMax(0, unit * white)


def view_from_node(node: Node) -> View:
    """The view behind any 2D volume. If its pixels were changed in Slicer, it is those pixels alone."""
    plain_view = as_view(image_from_node(node), may_be_counts=not is_picture(node))
    record = view_record(node)
    known = {name: value for name, value in record.items() if hasattr(plain_view, name)}
    known |= {name: datetime.fromisoformat(known[name]) for name in _TIMES if known.get(name)}
    known["flags"] = stored_flags(record) if "flags" in record else plain_view.flags
    view = with_trusted_spacing(replace(plain_view, **known), node)
    (pixels,) = view.heads
    heads = tuple(image_from_node(each).pixels for each in referenced(node, _HEADS))
    if len(heads) != 2 or any(head.shape != pixels.shape for head in heads) or np.any(np.mean(heads, 0) != pixels):
        view = replace(view, are_counts=view.are_counts and plain_view.are_counts)
    else:
        view = replace(view, heads=heads)
    for frames in (slicer.util.arrayFromVolume(each) for each in referenced(node, _FRAMES)):
        if frames.shape[1:] == pixels.shape and np.allclose(frames.sum(axis=0), sum(view.heads)):
            view = replace(view, time_frames=frames.copy())
    settled = read_record(node, "Corrections", {})
    return corrected_view(view, side=settled.get("side", ""), view=settled.get("view", ""))


def view_record(node: Node) -> dict[str, Any]:
    """What is known about a view, such as `side`, `view` and `patient`, without reading its pixels."""
    return read_record(node, "View", {}) | read_record(node, "Corrections", {})


def standard_name(side: str, view: str) -> str:
    return f"{side} {view}" if side and view else ""


def correct_view(node: Node, **corrections: Any) -> None:
    """Overrule fields such as `side` or `dose_mbq`; blank goes back to the file's. A name such as "R CC" follows."""
    before = view_record(node)
    settled = read_record(node, "Corrections", {}) | corrections
    write_record(node, "Corrections", {name: value for name, value in settled.items() if value})
    old, new = (standard_name(each.get("side", ""), each.get("view", "")) for each in (before, view_record(node)))
    if old and new and old != new and node.GetName().startswith(old):
        rename_view(node, new + re.sub(r" \(\d+\)$", "", node.GetName().removeprefix(old)))


def rename_view(node: Node, name: str) -> None:
    """Its heads, heatmaps, outlines and their tables follow, where they are named after it."""
    old, name = node.GetName(), unused_name(name)
    outlines = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    own = [each for each in outlines if each.GetNodeReference(each.GetReferenceImageGeometryReferenceRole()) is node]
    starts = tuple(f"{each.GetName()} " for each in own)
    tables = [each for each in slicer.util.getNodesByClass("vtkMRMLTableNode") if each.GetName().startswith(starts)]
    for each in (node, *parts_of(node), *referenced(node, GEOMETRIC_MEAN), *heatmaps_of(node), *own, *tables):
        if each.GetName().startswith(old):
            each.SetName(name + each.GetName().removeprefix(old))


def set_heatmap(node: Node, projection: str, heatmap: Node) -> None:
    node.SetNodeReferenceID(_HEATMAP + projection, heatmap.GetID())


def heatmap_of(node: Node, projection: str = "") -> Node | None:
    """BSGIDetect's heatmap volume for a projection of this view, by default the main one."""
    names = [projection] if projection else ["mean", "single"]
    return next(filter(None, (node.GetNodeReference(_HEATMAP + name) for name in names)), None)


def heatmaps_of(node: Node) -> list[Node]:
    return [heatmap for name in PROJECTIONS if (heatmap := heatmap_of(node, name))]


def detach_heatmaps(node: Node) -> dict[str, Node]:
    """A view's heatmaps by projection. They stay in the scene, but are no longer the view's."""
    heatmaps = {name: heatmap for name in PROJECTIONS if (heatmap := heatmap_of(node, name))}
    with slicer.util.NodeModify(node):
        for name in heatmaps:
            node.RemoveNodeReferenceIDs(_HEATMAP + name)
    return heatmaps


def set_detection(node: Node, detection: Detection | None) -> None:
    """Keep a detection with its view. Its lesion maps are not copied: they are the view's heatmap volumes."""
    if detection is None:
        write_record(node, "Detection", None)
        return
    record = {each.name: getattr(detection, each.name) for each in fields(detection)}
    record |= {"lesion_maps": list(detection.lesion_maps), "marks": [vars(mark) for mark in detection.marks]}
    write_record(node, "Detection", plain(record | flag_cells(detection.flags)))


def detection_of(node: Node) -> Detection | None:
    """What BSGIDetect found in this view, with the lesion maps that are still in the scene."""
    if (record := read_record(node, "Detection")) is None:
        return None
    maps = {name: heatmap_of(node, name) for name in record["lesion_maps"]}
    flags = stored_flags(record)
    record.pop("flag_codes", None)
    return Detection(
        **record
        | {
            "flags": flags,
            "marks": tuple(Mark(**mark) for mark in record["marks"]),
            "lesion_maps": {name: image_from_node(each).pixels for name, each in maps.items() if each},
        }
    )
