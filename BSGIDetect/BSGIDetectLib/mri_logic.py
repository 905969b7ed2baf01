"""DCE-MRI in the scene: starting the jobs, and turning their results into volumes and segments."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.scene import display
from bsgi_slicer.scene.hierarchy import file_in_study, file_under, filed_under, remove_node
from bsgi_slicer.scene.records import Node, Parameters, read_record, write_record
from bsgi_slicer.scene.segments import add_segmentation, confine_outlines, require_same_image
from bsgi_slicer.scene.volumes import add_image, add_volume, add_volume_like, image_from_node, with_trusted_spacing
from BSGIDetectLib.mri_segments import write_region

if TYPE_CHECKING:
    from bsgi.reading import Exam
    from BSGIDetectLib.mri_jobs import MappedExam

# The colour bar's title and top, for the maps that are laid over the first post-contrast phase.
_OVERLAYS = {"percent_enhancement": ("%", 250), "signal_enhancement_ratio": ("SER", 2), "heatmap": ("Score", 1)}
_MASKS = ("breasts", "gland", "searched")
_UNEXPLAINED_COLOUR = (1.0, 0.57, 0.0)
_ROLE = "BSGI.MRI."


class MRILogic:
    """A result is the first post-contrast volume, which refers to the maps and holds the measurements."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters

    @property
    def volume(self) -> Node | None:
        return self._parameters.reference("MRIResult")

    @property
    def record(self) -> dict[str, Any]:
        return read_record(self.volume, "MRI", {}) if self.volume else {}

    def node(self, name: str) -> Node | None:
        """A phase or map by its name, such as `kinetics`; the segmentation, `regions`; or the `box` in use."""
        return self.volume if name == "post1" or not self.volume else self.volume.GetNodeReference(_ROLE + name)

    def use_regions(self, segmentation: Node | None) -> None:
        """Take this segmentation's segments as the result's lesions."""
        if segmentation and self.volume:
            require_same_image(segmentation, self.volume)
        self._refer("regions", segmentation)

    def use_box(self, box: Node | None) -> None:
        """A box of another exam moves to this one, or it would be used unseen."""
        if box and self.volume and filed_under(box) not in (box, self.volume):
            file_under(box, self.volume)
            box.SetDisplayVisibility(True)
        self._refer("box", box)
        confine_outlines()

    def _refer(self, name: str, node: Node | None) -> None:
        assert self.volume
        self.volume.SetNodeReferenceID(_ROLE + name, node.GetID() if node else None)

    def start_finding(self, folder: Path) -> Job:
        """The job's result is the folder's `Exam`."""
        return start_job("BSGIDetectLib.mri_jobs:find", folder)

    def start_mapping(
        self,
        source: "Exam | Sequence[Node]",
        model: str = "",
        side: str = "",
        correct_motion: bool = False,
        allow_unsuitable: bool = False,
        ftv: dict[str, float] | None = None,
    ) -> Job:
        """Map an exam, or three volumes in the scene. The job's result is the first post-contrast volume."""
        exam, given = (_exam_of_nodes(source), list(source)) if isinstance(source, Sequence) else (source, [])
        if exam.problem:
            raise InputError(exam.problem)
        arguments = (replace(exam, given_side=side), model, correct_motion, allow_unsuitable, ftv or {})
        job = start_job("BSGIDetectLib.mri_jobs:map_and_score", *arguments)
        return job.then(lambda mapped: self._add(mapped, exam, given, correct_motion))

    def start_training(
        self, cases: Path, out: Path, labels: Path | None = None, start: str = "", **settings: Any
    ) -> Job:
        """As `bsgi train mri`. The job's result is the model's card, and the exams that were left out."""
        from bsgi.mri import MRISettings

        function, chosen = "BSGIDetectLib.mri_jobs:train", MRISettings(**settings)
        return start_job(
            function, cases, out, chosen, labels=labels, start=start, needs_torch=True, outlives_scene=True
        )

    def show(self, name: str = "kinetics") -> None:
        """Colour maps and masks lie over the first post-contrast phase, and the others are shown alone."""
        if (node := self.node(name)) and name not in ("kinetics", *_OVERLAYS, *_MASKS):
            display.show_volume(node)
        elif self.volume:
            display.show_volume(self.volume, node)

    def go_to(self, region: int) -> None:
        """Bring the slice views to the centre of a region, counted from 0."""
        row, to_world = self.record["regions"][region], [0.0] * 3
        assert self.volume
        self.volume.TransformPointToWorld([-row["centre_l_mm"], -row["centre_p_mm"], row["centre_s_mm"]], to_world)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.JumpSliceByOffsetting(*to_world)

    def _add(self, mapped: "MappedExam", exam: "Exam", chosen: list[Node], correct_motion: bool) -> Node:
        from bsgi.reading import Image

        given = chosen[1] if chosen else None
        is_as_given = bool(chosen) and not correct_motion and not mapped.record["is_resampled"]
        own = {"post1": given} | ({"pre": chosen[0], "post2": chosen[2]} if is_as_given else {})
        identity = [exam.source, exam.study, *(phase.key for phase in exam.choice.found)]
        name = given.GetName() if given else exam.patient or Path(exam.source).name
        if given and not slicer.mrmlScene.IsNodePresent(given):
            raise InputError(_("{name} was removed from the scene while it was being mapped.").format(name=name))
        volume = given or (self.volume if self.record.get("identity") == identity else None)
        volume = volume or add_image(Image(mapped.volumes["post1"], mapped.geometry, modality="MR"), f"{name} post1")
        if not given:
            file_in_study(volume, exam.patient, exam.study)
        write_record(volume, "Image", read_record(volume, "Image", {}) | {"modality": "MR"})
        for earlier in filter(None, (volume.GetNodeReference(_ROLE + "regions"), self.node("box"))):
            earlier.SetDisplayVisibility(False)  # and not removed: the user may have drawn them
        for key in read_record(volume, "MRI", {}).get("maps", []):
            if earlier := volume.GetNodeReference(_ROLE + key):
                remove_node(earlier)
        nodes = {key: _add_map(key, array, volume, name) for key, array in mapped.volumes.items() if key not in own}
        nodes["projection"] = add_volume(mapped.projection, mapped.geometry, f"{name} projection")
        file_under(nodes["projection"], volume)
        if mapped.unexplained:
            nodes["unexplained"] = _add_unexplained(mapped, volume, name)
        for key, node in (own | nodes | {"regions": _add_regions(mapped, volume, name), "box": None}).items():
            volume.SetNodeReferenceID(_ROLE + key, node.GetID() if node and key != "post1" else None)
        write_record(volume, "MRI", mapped.record | {"identity": identity, "maps": list(nodes)})
        self._parameters.set("Modality", "mri")
        self._parameters.set_reference("MRIResult", volume)
        return volume


def _exam_of_nodes(nodes: Sequence[Node]) -> "Exam":
    from bsgi.reading import exam_of_images

    if None in nodes or len(set(nodes)) != 3:
        raise InputError(_("Choose three different volumes: one from before contrast and the first two from after."))
    if len({node.GetTransformNodeID() for node in nodes}) > 1:
        raise InputError(_("The three volumes lie under different transforms. Harden those first."))
    return exam_of_images([with_trusted_spacing(image_from_node(node), node) for node in nodes])


def _add_map(key: str, values: np.ndarray, volume: Node, exam_name: str) -> Node:
    name = f"{exam_name} {key.replace('_', ' ')}"
    if key in _OVERLAYS:
        return display.add_heatmap(values, volume, name, *_OVERLAYS[key])
    node = add_volume_like(values, volume, name)
    file_under(node, volume)
    if key in ("kinetics", *_MASKS):
        shown = node.GetDisplayNode()
        shown.SetAndObserveColorNodeID(_kinetic_colours().GetID())
        shown.SetInterpolate(False)  # between two classes there is no third
        shown.AutoWindowLevelOff()
        shown.SetWindowLevelMinMax(0, 3)
        shown.SetThreshold(1, 3)
        shown.ApplyThresholdOn()
    return node


def _kinetic_colours() -> Node:
    """A scalar volume spreads its window over 256 entries, so each class gets a band of them."""
    from bsgi.mri import KINETIC_COLOURS

    if table := slicer.mrmlScene.GetFirstNodeByName("BSGI kinetics"):
        return table
    table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLColorTableNode", "BSGI kinetics")
    table.SetTypeToUser()
    table.SetNumberOfColors(256)
    classes = list(KINETIC_COLOURS.items())
    for entry in range(256):
        name, colour = classes[max(round(entry * 3 / 255) - 1, 0)]
        table.SetColor(entry, name, *(part / 255 for part in colour), 1.0)
    return table


def _add_regions(mapped: "MappedExam", volume: Node, name: str) -> Node:
    segmentation = add_segmentation(volume, f"{name} regions")
    segmentation.GetDisplayNode().SetVisibility2DFill(False)
    outlines = {}  # by these, an outline that the user has not touched is known again
    for region, row in zip(mapped.regions, mapped.record["regions"], strict=True):
        segment = segmentation.GetSegmentation().AddEmptySegment("", _("Region {rank} {side}").format(**row).strip())
        write_region(segmentation, segment, volume, region)
        outlines[segment] = region.checksum
    write_record(segmentation, "MRIAutomatic", outlines)
    return segmentation


def _add_unexplained(mapped: "MappedExam", volume: Node, name: str) -> Node:
    segmentation = add_segmentation(volume, f"{name} unexplained")
    for region in mapped.unexplained:
        segment = segmentation.GetSegmentation().AddEmptySegment("", _("Unexplained enhancement"), _UNEXPLAINED_COLOUR)
        write_region(segmentation, segment, volume, region)
    return segmentation
