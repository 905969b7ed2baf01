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
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.studies import set_used, study_of
from bsgi_slicer.scene.views import add_view, file_view, standard_name, view_record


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

    def finish(self, _nothing: None) -> "Loading":
        if not self.nodes:
            raise InputError("\n".join(self.problems[:5]))
        show_volumes([(node, None) for node in study_of(self.nodes[0])])
        return self


def load_views(inputs: Sequence[str | Path]) -> Job:
    """Load every planar view in these files and folders. The job's result is a `Loading`."""
    return _loading(queue_job("bsgi_slicer.jobs.reading:read_views", ([Path(each) for each in inputs],)))


def load_demo() -> Job:
    return _loading(queue_job("bsgi_slicer.jobs.reading:demo_views"))


def add_loaded(loaded: Loaded, name: str = "") -> Node:
    """The view's node. A file is loaded only once, and a copy of one is left out of its study, so none counts twice."""
    view = loaded.view
    assert view is not None
    origin = {"files": sorted(map(str, loaded.files)), "fingerprint": view.fingerprint}
    for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        if read_record(node, "Origin") == origin:
            return node
    node = add_view(view, _telling_name(view, standard_name(view.side, view.view) or name or Path(view.source).stem))
    set_used(
        node,
        all(read_record(each, "Origin", {}).get("fingerprint") != origin["fingerprint"] for each in study_of(node)),
    )
    write_record(node, "Origin", origin)
    return node


def _telling_name(view: View, name: str) -> str:
    """A slice view shows only the name, so one that another study has taken gets the patient or the date."""
    if (other := slicer.mrmlScene.GetFirstNodeByName(name)) is None:
        return name
    known, day = view_record(other), view.acquired.date().isoformat() if view.acquired else ""
    if view.patient != known.get("patient", ""):
        return f"{name} {view.patient}".strip()
    return name if (known.get("acquired") or "").startswith(day) else f"{name} {day}"


def _loading(job: Job) -> Job:
    loading = Loading()
    return job.on_part(loading.take).then(loading.finish)
