"""The lesions of a mapped exam, as the user leads them: by a click, a box or an edited segment."""

import itertools
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.scene.hierarchy import file_under
from bsgi_slicer.scene.records import Node, read_record, write_record
from bsgi_slicer.scene.segments import add_segmentation
from bsgi_slicer.scene.volumes import geometry_of, unused_name, voxel_shape
from BSGIDetectLib.mri_logic import MRILogic
from BSGIDetectLib.mri_segments import read_region, voxel_at, world_at, write_region

if TYPE_CHECKING:
    from bsgi.mri import EnhancingRegion, Phases

_COLOUR = (0.0, 0.9, 1.0)
_SAME_LESION = 0.5  # the share of the smaller of two outlines that lies in the other


class MRILesions:
    """Each segment of the result's segmentation is a lesion. The first on a side is that breast's index lesion."""

    def __init__(self, mri: MRILogic) -> None:
        self._mri = mri
        self._rows: dict[tuple[Any, ...], dict[str, Any]] = {}  # so that an edit measures only its own segment

    @property
    def can_measure(self) -> bool:
        """False for a result whose phases are not all in the scene."""
        names = self._mri.record.get("phases")
        return bool(names) and all(self._mri.node(name) for name in names or ())

    def outline_at(self, world: list[float]) -> None:
        """Add the lesion at a point in RAS."""
        from bsgi.mri import outline_at

        phases = self._phases()
        voxel = np.rint(voxel_at(self._mri.volume, world)).astype(int)
        if (voxel < 0).any() or (voxel >= phases.pre.shape).any():
            raise InputError(_("That point lies outside the exam."))
        if not (region := outline_at(phases, voxel.tolist())):
            raise InputError(_("Nothing enhances there. Click on the lesion, or paint it with Edit."))
        self._put(region)

    def add_box(self, corners: list[list[float]]) -> Node:
        """A box between two points in RAS. If both lie in one slice, it is as deep as it is long."""
        volume = self._mri.volume
        assert volume
        ends, spacing = np.array([voxel_at(volume, corner) for corner in corners]), np.array(volume.GetSpacing()[::-1])
        sizes = np.ptp(ends, axis=0) * spacing
        sizes[sizes < spacing] = sizes.max()
        box = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode", unused_name(_("Lesion box")))
        box.CreateDefaultDisplayNodes()
        box.GetDisplayNode().SetFillVisibility(False)
        box.GetDisplayNode().SetPropertiesLabelVisibility(False)
        centre, matrix = ends.mean(axis=0), np.eye(4)
        matrix[:3, 3] = world_at(volume, centre)
        axes = np.array([world_at(volume, centre + step) for step in np.eye(3)[::-1]]) - matrix[:3, 3]
        matrix[:3, :3] = (axes / np.linalg.norm(axes, axis=1, keepdims=True)).T
        matrix[:3, 2] *= np.sign(np.linalg.det(matrix))  # a box cannot be mirrored
        box.GetObjectToNodeMatrix().DeepCopy(slicer.util.vtkMatrixFromArray(matrix))
        box.SetSize(*sizes[::-1])
        file_under(box, volume)
        return box

    def outline_in(self, box: Node) -> None:
        """Add the lesion in a Markups ROI, or bring up to date the one that it gave before."""
        from bsgi.mri import outline_in_box

        phases, known = self._phases(), read_record(box, "MRILesion", {})
        slices = _voxels_of(box, self._mri.volume)
        state = {"exam": self._mri.record["identity"], "box": [[part.start, part.stop] for part in slices]}
        if state.items() <= known.items():
            return
        if not (region := outline_in_box(phases, slices)):
            raise InputError(_("Nothing enhances in the box."))
        segment = self._put(region, known["segment"] if known.get("exam") == state["exam"] else "")
        write_record(box, "MRILesion", state | {"segment": segment})

    def measure(self, thresholds: dict[str, float]) -> bool:
        """Bring the result's rows up to date with the segments, and say whether that changed them."""
        from bsgi.mri import FTVThresholds, Sides, measure_region

        record, phases, kept = self._mri.record, self._phases(), {}
        rows: list[dict[str, Any]] = []
        boxes, sides = self._boxes(), Sides(**record["sides"])
        times = tuple(self._mri.node(name).GetImageData().GetMTime() for name in record["phases"])  # type: ignore[union-attr]
        for segment, region in self._regions().items():
            if (box := boxes.get(segment)) and box["outline"] == region.checksum:  # until it is edited
                region = replace(region, given_box=tuple(slice(*ends) for ends in box["box"]))
            key = (times, region.checksum, repr(region.given_box), *thresholds.values())
            row = kept[key] = self._rows.get(key) or dict(measure_region(region, phases, FTVThresholds(**thresholds)))
            rows.append({"rank": len(rows) + 1, "side": sides.of([row[f"centre_{axis}_mm"] for axis in "lps"]), **row})
        self._rows = kept
        if rows == record["regions"]:
            return False
        for breast in record["breasts"]:
            own = [row for row in rows if row["side"] == breast["side"]]
            if own or breast["regions"]:
                breast.update(regions=len(own), ftv_ml=own[0]["ftv_ml"] if own else None)
        write_record(self._mri.volume, "MRI", record | {"regions": rows, "ftv": asdict(FTVThresholds(**thresholds))})
        return True

    def _phases(self) -> "Phases":
        """On the scene's own arrays."""
        from bsgi.mri import Phases

        if not self.can_measure:
            raise InputError(_("The exam's phases are not all in the scene. Press Map again."))
        record = self._mri.record
        pre, post1, post2, *later = (slicer.util.arrayFromVolume(self._mri.node(name)) for name in record["phases"])
        if len({each.shape for each in (pre, post1, post2, *later)}) > 1:
            raise InputError(_("A phase has changed its size. Press Map again."))
        geometry = geometry_of(self._mri.volume)
        return Phases(pre, post1, post2, geometry, later=tuple(later), seconds=tuple(record["seconds"]))

    def _regions(self) -> "dict[str, EnhancingRegion]":
        segmentation = self._mri.node("regions")
        ids = segmentation.GetSegmentation().GetSegmentIDs() if segmentation else ()
        return {each: region for each in ids if (region := read_region(segmentation, each, self._mri.volume))}

    def _boxes(self) -> dict[str, Any]:
        """By segment: the box that it was outlined in."""
        return read_record(segmentation, "MRIBoxes", {}) if (segmentation := self._mri.node("regions")) else {}

    def _put(self, region: "EnhancingRegion", segment: str = "") -> str:
        """As the first segment, in place of any outline of the same lesion that the user has not edited."""
        volume, segmentation = self._mri.volume, self._mri.node("regions")
        assert volume
        if not segmentation or segmentation.GetTransformNodeID() != volume.GetTransformNodeID():
            self._mri.use_regions(segmentation := add_segmentation(volume, unused_name(_("Lesions"))))
        segments, own = segmentation.GetSegmentation(), read_record(segmentation, "MRIAutomatic", {})
        for other, outline in self._regions().items():
            if other != segment and own.get(other) == outline.checksum and region.overlap(outline) > _SAME_LESION:
                segments.RemoveSegment(other)
        if not segments.GetSegment(segment):
            taken = {segments.GetSegment(each).GetName() for each in segments.GetSegmentIDs()}
            names = (_("Lesion {number}").format(number=number) for number in itertools.count(1))
            segment = segments.AddEmptySegment("", next(name for name in names if name not in taken), _COLOUR)
            segments.SetSegmentIndex(segment, 0)
        write_region(segmentation, segment, volume, region)
        write_record(segmentation, "MRIAutomatic", own | {segment: region.checksum})
        box = region.given_box and {"box": [[p.start, p.stop] for p in region.given_box], "outline": region.checksum}
        write_record(segmentation, "MRIBoxes", self._boxes() | {segment: box})
        return segment


def _voxels_of(box: Node, volume: Node) -> tuple[slice, ...]:
    """Those whose centres lie in the box, or in the upright one round a box that is turned."""
    to_world = slicer.util.arrayFromVTKMatrix(box.GetObjectToWorldMatrix())
    signs = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
    corners = [voxel_at(volume, (to_world @ [*offset, 1])[:3].tolist()) for offset in signs * box.GetSize()]
    starts = np.ceil(np.min(corners, axis=0) - 1e-3).clip(0).astype(int)
    stops = np.minimum(np.floor(np.max(corners, axis=0) + 1e-3).astype(int) + 1, voxel_shape(volume))
    if (stops - starts < 2).any():
        raise InputError(_("The box is too thin, or lies outside the exam."))
    return tuple(map(slice, starts.tolist(), stops.tolist()))
