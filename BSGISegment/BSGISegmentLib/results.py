"""Measuring the outlines in the scene, with what the reader has added to them."""

from dataclasses import dataclass

import numpy as np
import vtk

from bsgi.errors import BSGIError
from bsgi.reading import Segment, View
from bsgi.segmentation import CHOICES, Breast, Measurements, breast_key, measure, relate
from bsgi.tables import Row
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.segments import choose_outlines, outlines_of
from bsgi_slicer.scene.studies import study_key, view_nodes
from bsgi_slicer.scene.volumes import is_planar
from BSGISegmentLib import aids
from BSGISegmentLib.plane import Plane
from BSGISegmentLib.search import slice_of

_READER = "BSGI.v1."  # the start of a segment tag that holds a lexicon field


@dataclass(frozen=True, eq=False)
class MeasuredView:
    """One view. `segments` holds those that have pixels in the plane, by ID."""

    plane: Plane
    breast: Breast
    segments: dict[str, Segment]
    measurements: Measurements

    @property
    def view(self) -> View:
        return self.breast.view


@dataclass(frozen=True, eq=False)
class ViewResults:
    """Rows as `bsgi analyze` writes them, but for the reader's entries. `lesions` is by segment ID."""

    measured: MeasuredView
    lesions: dict[str, Row]
    view: Row
    breast: Row


class Measurer:
    """Remembers each view's measurements, so that an edit costs one view and not the patient's all."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[tuple[object, ...], MeasuredView]] = {}

    def results(self, volume: Node) -> ViewResults:
        here = self._measured(volume)
        views = {volume.GetID(): here}
        for other in filter(is_outlined, patient_views(volume)):
            try:
                views[other.GetID()] = self._measured(other)
            except BSGIError:
                continue  # it says so itself when it is chosen
        self._known = {key: self._known[key] for key in views}
        names = _distinct_sources(views)
        view_rows = [_view_row(names[key], each) for key, each in views.items()]
        lesion_rows = [
            {"source": names[key], "rank": rank, "segment": segment.name, **row}
            for key, each in views.items()
            for rank, (segment, row) in enumerate(
                zip(each.segments.values(), each.measurements.lesions, strict=True), 1
            )
        ]
        related, segmentation = relate(view_rows, lesion_rows), outlines_of(volume)
        lesions = {
            segment_id: _with_entries(row, reader_entries(segmentation, segment_id))
            for segment_id, row in zip(here.segments, related.lesions, strict=False)
        }
        grade = read_record(volume, "Grade")
        entries = {"conners_background": grade} if grade else {}
        breast = related.breasts.get(breast_key(view_rows[0]))
        return ViewResults(
            here, lesions, _with_entries(view_rows[0], entries), _with_entries(breast, entries) if breast else {}
        )

    def _measured(self, volume: Node) -> MeasuredView:
        segmentation = outlines_of(volume)
        plane = Plane.of(volume, slice_of(segmentation))
        segments = _segments(plane, segmentation)
        background, nipple = aids.user_background(plane), aids.user_nipple(plane)
        masks = [(key, each.name, each.mask.tobytes()) for key, each in segments.items()]
        inputs = masks, None if background is None else background.tobytes(), nipple
        state, measured = self._known.get(volume.GetID(), ((), None))
        if measured is None or state != (plane.state, inputs):
            # Finding the breast is most of the work, and an edit of the outlines does not change it.
            breast = measured.breast if measured and state[0] == plane.state else _breast_of(plane)
            rows = measure(breast, [each.mask for each in segments.values()], background, nipple)
            measured = MeasuredView(plane, breast, segments, rows)
            self._known[volume.GetID()] = (plane.state, inputs), measured
        return measured


def _breast_of(plane: Plane) -> Breast:
    view = plane.view()
    return Breast(view, plane.projection_of(view))


def reader_entries(segmentation: Node, segment_id: str) -> dict[str, str]:
    segment, value = segmentation.GetSegmentation().GetSegment(segment_id), vtk.reference("")
    return {field: str(value) for field in CHOICES if segment.GetTag(_READER + field, value)}


def enter(volume: Node, segment_id: str, field: str, value: str) -> None:
    """The reader's choice for a lexicon field; blank gives the field back to the measurement."""
    if field == "conners_background":
        write_record(volume, "Grade", value or None)
        return
    segment = choose_outlines(volume).GetSegmentation().GetSegment(segment_id)
    if value:
        segment.SetTag(_READER + field, value)
    else:
        segment.RemoveTag(_READER + field)


def _with_entries(row: Row, entries: dict[str, str]) -> Row:
    return row | entries | {"entered_by_reader": " ".join(entries) or None}


def _segments(plane: Plane, segmentation: Node | None) -> dict[str, Segment]:
    if segmentation is None:
        return {}
    segments = segmentation.GetSegmentation()
    masks = {each: plane.read_segment(segmentation, each) for each in segments.GetSegmentIDs()}
    return {each: Segment(segments.GetSegment(each).GetName(), mask) for each, mask in masks.items() if np.any(mask)}


def patient_views(volume: Node) -> list[Node]:
    """The other views that are known to be this patient's or, failing an ID, this study's."""
    patient, study = study_key(volume)
    others = {each: study_key(each) for each in view_nodes() if each is not volume and is_planar(each)}
    return [each for each, key in others.items() if key[0] == patient and (patient or (study and key[1] == study))]


def is_outlined(volume: Node) -> bool:
    """Whether it has outlines, or a search found none. A view that nobody has looked at says nothing of lesions."""
    segmentation = outlines_of(volume)
    return bool(segmentation and (segmentation.GetSegmentation().GetNumberOfSegments() or slice_of(segmentation)))


def _distinct_sources(views: dict[str, MeasuredView]) -> dict[str, str]:
    """Nodes may share a name, and rows must not."""
    names = [each.view.source for each in views.values()]
    return {key: name if names.count(name) == 1 else f"{name} ({key})" for key, name in zip(views, names, strict=True)}


def _view_row(source: str, measured: MeasuredView) -> Row:
    identity = {name: getattr(measured.view, name) for name in ("patient", "study", "phase", "side", "view")}
    return {"source": source, **identity, **measured.measurements.view}
