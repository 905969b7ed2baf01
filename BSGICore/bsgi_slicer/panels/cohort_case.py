"""The one case of a cohort that is open in the scene. Its nodes say where it came from, so any panel can save it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.reading import View
from bsgi_slicer.scene.display import add_heatmap, show_volume
from bsgi_slicer.scene.hierarchy import remove_image, remove_node
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.segments import add_segment, add_segmentation, segment_masks
from bsgi_slicer.scene.views import add_view, file_view, heatmap_of, parts_of, set_heatmap

_VOLUME, _PLACE, _SAVED = "BSGICohortVolume", "CohortCase", "CohortOutlines"


@dataclass(frozen=True)
class OpenCase:
    volume: Node
    segmentation: Node

    @classmethod
    def in_scene(cls) -> Self | None:
        for segmentation in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if volume := segmentation.GetNodeReference(_VOLUME):
                return cls(volume, segmentation)
        return None

    @classmethod
    def add(
        cls,
        out: Path,
        row: dict[str, Any],
        view: View,
        masks: Sequence[np.ndarray],
        heatmap: np.ndarray | None,
        heatmap_top: float,
    ) -> None:
        name = " ".join(filter(None, (view.patient, view.side, view.view))) or Path(view.source).name
        volume, layer = add_view(view, name), None
        file_view(volume)
        if heatmap is not None:
            layer = add_heatmap(heatmap, volume, _("{name} heatmap").format(name=name), _("Heatmap"), heatmap_top)
            set_heatmap(volume, view.main_projection, layer)
        segmentation = add_segmentation(volume, _("{name} outlines").format(name=name))
        segmentation.GetDisplayNode().SetVisibility2DFill(False)
        for rank, mask in enumerate(masks, 1):
            add_segment(segmentation, volume, mask, _("Lesion {rank}").format(rank=rank))
        segmentation.SetNodeReferenceID(_VOLUME, volume.GetID())
        write_record(segmentation, _PLACE, {"out": out, "source": row["source"], "report": row["report"]})
        cls(volume, segmentation).mark_saved(masks)
        show_volume(volume, layer)

    @property
    def place(self) -> dict[str, Any]:
        """The arguments that name this view to `correct_outlines`."""
        return read_record(self.segmentation, _PLACE)

    @property
    def is_edited(self) -> bool:
        return _digest(self.masks()) != read_record(self.segmentation, _SAVED)

    def masks(self) -> list[np.ndarray]:
        return [mask for _name, mask in segment_masks(self.segmentation, self.volume) if mask.any()]

    def mark_saved(self, masks: Sequence[np.ndarray]) -> None:
        write_record(self.segmentation, _SAVED, _digest(masks))

    def remove(self) -> None:
        for node in filter(None, (self.segmentation, heatmap_of(self.volume), *parts_of(self.volume))):
            remove_node(node)
        remove_image(self.volume)


def _digest(masks: Sequence[np.ndarray]) -> str:
    return hashlib.sha256(np.array(masks, bool).tobytes()).hexdigest()
