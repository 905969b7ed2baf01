"""The one case of a cohort that is open in the scene. Its nodes say where it came from, so any panel can save it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.reading import View
from bsgi_slicer.scene.comparison import Hung, hang_visits
from bsgi_slicer.scene.display import add_heatmap, show_volume
from bsgi_slicer.scene.hierarchy import remove_image, remove_node
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.segments import add_outlines, outlines_of, segment_masks, segmentations_of
from bsgi_slicer.scene.views import add_view, file_view, heatmap_of, parts_of, set_heatmap
from bsgi_slicer.scene.volumes import add_image

_VOLUME, _OTHER_VISIT = "BSGICohortVolume", "BSGICohortOtherVisit"
_PLACE, _SAVED, _NAMES = "CohortCase", "CohortOutlines", "CohortLesionIDs"
_UNNAMED = re.compile(r"(Segment|Lesion)[ _]\d+")  # as Slicer and BSGI Segment call a new segment


@dataclass(frozen=True)
class OpenCase:
    """Each segment is named by its lesion's ID, so renaming one corrects the match."""

    volume: Node
    segmentation: Node

    @classmethod
    def in_scene(cls) -> Self | None:
        for segmentation in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if volume := segmentation.GetNodeReference(_VOLUME):
                return cls(volume, segmentation)
        return None

    @classmethod
    def add(cls, out: Path, row: dict[str, Any], found: Mapping[str, Any]) -> None:
        """`found` is what `open_view` gave."""
        volume, layer = _add_outlined(found), None
        if found["heatmap"] is not None:
            name = _("{name} heatmap").format(name=found["name"])
            layer = add_heatmap(found["heatmap"], volume, name, _("Heatmap"), found["heatmap_top"])
            set_heatmap(volume, found["view"].main_projection, layer)
        case = cls(volume, outlines_of(volume))
        case.segmentation.SetNodeReferenceID(_VOLUME, volume.GetID())
        write_record(case.segmentation, _PLACE, {"out": out, "source": row["source"], "report": row["report"]})
        case.mark_saved()
        if not (other := found["other_visit"]):
            show_volume(volume, layer)
            return
        own, beside = Hung(volume, found["unit"]), Hung(_add_outlined(other), other["unit"])
        case.segmentation.SetNodeReferenceID(_OTHER_VISIT, beside.volume.GetID())
        hang_visits([(beside, own) if other["visit"] < found["visit"] else (own, beside)])

    @property
    def place(self) -> dict[str, Any]:
        """The arguments that name this view to `correct_outlines`."""
        return read_record(self.segmentation, _PLACE)

    @property
    def is_edited(self) -> bool:
        return self._digest() != read_record(self.segmentation, _SAVED) or self.corrected_ids() is not None

    def masks(self) -> list[np.ndarray]:
        return [mask for _name, mask in segment_masks(self.segmentation, self.volume) if mask.any()]

    def corrected_ids(self) -> list[str] | None:
        """The ID of each mask, if the user has named a segment since the case was saved."""
        saved = read_record(self.segmentation, _NAMES, {})
        if all(name in ("", saved.get(segment)) for segment, name in self._ids().items()):
            return None
        masks = [mask for _name, mask in segment_masks(self.segmentation, self.volume)]
        return [name for name, mask in zip(self._ids().values(), masks, strict=True) if mask.any()]

    def mark_saved(self, state: tuple[str, dict[str, str]] | None = None) -> None:
        """`state` is that of an earlier moment, since the user may go on drawing while the case is saved."""
        for key, value in zip((_SAVED, _NAMES), state or self.state(), strict=True):
            write_record(self.segmentation, key, value)

    def state(self) -> tuple[str, dict[str, str]]:
        return self._digest(), self._ids()

    def remove(self) -> None:
        for volume in filter(None, (self.segmentation.GetNodeReference(_OTHER_VISIT), self.volume)):
            for node in filter(None, (*segmentations_of(volume)[:1], heatmap_of(volume), *parts_of(volume))):
                remove_node(node)
            remove_image(volume)

    def _digest(self) -> str:
        return hashlib.sha256(np.array(self.masks(), bool).tobytes()).hexdigest()

    def _ids(self) -> dict[str, str]:
        segments = self.segmentation.GetSegmentation()
        names = {each: segments.GetSegment(each).GetName().strip() for each in segments.GetSegmentIDs()}
        return {each: "" if _UNNAMED.fullmatch(name) else name for each, name in names.items()}


def _add_outlined(found: Mapping[str, Any]) -> Node:
    if isinstance(found["view"], View):
        file_view(volume := add_view(found["view"], found["name"]))
    else:
        volume = add_image(found["view"], found["name"])
    lesions = zip(found["lesion_ids"], found["masks"], strict=True)
    add_outlines(volume, _("{name} outlines").format(name=found["name"]), lesions)
    return volume
