"""The search on a volume in the scene, and the record of how a segmentation's outlines were made."""

from collections.abc import Sequence
from dataclasses import asdict

import bsgi
from bsgi.segmentation import OutlineSettings, Segmentation, segment
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.views import detection_of, heatmap_of
from bsgi_slicer.scene.volumes import image_from_node
from BSGISegmentLib.plane import Plane, Slice


def search(plane: Plane, settings: OutlineSettings, use_detection: bool = True) -> Segmentation:
    """What `bsgi analyze` does with this view, and with what BSGIDetect found in it."""
    view = plane.view()
    projection = plane.projection_of(view)
    detection = detection_of(plane.volume) if use_detection else None
    heat = heatmap_of(plane.volume, projection) if detection and not detection.lesion_maps else None
    heatmap = image_from_node(heat).pixels if heat else None
    return segment(view, settings, projection=projection, detection=detection, heatmap=heatmap)


def note_origins(segmentation: Node, segment_ids: Sequence[str], plane: Plane, found: Segmentation | None) -> None:
    origins = origins_of(segmentation)
    if found:
        origin = {"bsgi": bsgi.__version__, "found_by": found.method.name, **asdict(found.settings)}
        origins |= dict.fromkeys(segment_ids, origin)
    write_record(segmentation, "Origins", origins)
    write_record(segmentation, "Slice", [plane.axis, plane.index])


def origins_of(segmentation: Node) -> dict[str, dict[str, object]]:
    """For each segment that BSGI outlined, the settings that it used."""
    return read_record(segmentation, "Origins", {})


def slice_of(segmentation: Node | None) -> Slice | None:
    """The slice that was outlined last, which is the one that is measured in a stack."""
    chosen = read_record(segmentation, "Slice") if segmentation else None
    return tuple(chosen) if chosen else None
