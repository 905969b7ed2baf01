"""Putting gamma views into the scene: from a folder, from the DICOM browser or from Sample Data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import slicer

from bsgi.errors import InputError
from bsgi.reading import View
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.reading import Loaded
from bsgi_slicer.jobs.runner import queue_job
from bsgi_slicer.scene.display import show_volumes
from bsgi_slicer.scene.records import Node, has_record, read_record, write_record
from bsgi_slicer.scene.studies import set_used, study_of, view_nodes
from bsgi_slicer.scene.views import add_view, file_view, rename_view, show_counts, standard_name, view_record


@dataclass
class Loading:
    """The views' nodes, and a reason for each input that gave none."""

    nodes: list[Node] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def take(self, loaded: Loaded) -> None:
        if loaded.view is None:
            self.problems.append(loaded.problem)
        else:
            self.nodes.append(add_loaded(loaded))
            file_view(self.nodes[-1])

    def finish(self, show: bool) -> "Loading":
        if not self.nodes:
            raise InputError("\n".join(self.problems[:5]))
        if show:
            show_volumes([(node, None) for node in study_of(self.nodes[0])])
        return self


def load_views(inputs: Sequence[str | Path], show: bool = True) -> Job:
    """Load every planar view in these files and folders, and `show` a study. The job's result is a `Loading`."""
    return _loading(queue_job("bsgi_slicer.jobs.reading:read_views", ([Path(each) for each in inputs],)), show)


def load_demo(show: bool = True) -> Job:
    return _loading(queue_job("bsgi_slicer.jobs.reading:demo_views"), show)


def add_loaded(loaded: Loaded, name: str = "") -> Node:
    """The view's node. A file is loaded only once, and a copy of one is left out of its study, so none counts twice."""
    view = loaded.view
    assert view is not None
    origin = {"files": sorted(map(str, loaded.files)), "fingerprint": view.fingerprint}
    for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        if read_record(node, "Origin") == origin:
            return node
    node = add_view(view, _tell_apart(view, standard_name(view.side, view.view) or name or Path(view.source).stem))
    set_used(
        node,
        all(read_record(each, "Origin", {}).get("fingerprint") != origin["fingerprint"] for each in study_of(node)),
    )
    write_record(node, "Origin", origin)
    show_counts([each for each in study_of(node) if has_record(each, "Origin")])
    return node


def _tell_apart(view: View, name: str) -> str:
    """A slice view shows only the name. So names gain the patient, or the date, once the scene holds more than one.

    The views that are already loaded are renamed, and the name for `view` is returned.
    """
    records = {node: view_record(node) for node in view_nodes() if has_record(node, "Origin")}
    visits = {node: (each.get("patient", ""), (each.get("acquired") or "")[:10]) for node, each in records.items()}
    new = view.patient, view.acquired.date().isoformat() if view.acquired else ""

    def telling(name: str, visit: tuple[str, str], others: set[tuple[str, str]]) -> str:
        patient, day = visit
        words = [patient] if any(other != patient for other, _day in others) else []
        words += [day] if any(other == patient and then != day for other, then in others) else []
        return " ".join([name, *(word for word in words if word and f" {word} " not in f" {name} ")])

    for node, visit in visits.items():
        if (longer := telling(node.GetName(), visit, {new})) != node.GetName():
            rename_view(node, longer)
    return telling(name, new, set(visits.values()))


def _loading(job: Job, show: bool) -> Job:
    loading = Loading()
    return job.on_part(loading.take).then(lambda _nothing: loading.finish(show))
