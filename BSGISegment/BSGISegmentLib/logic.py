"""What the panel does, for scripts too. All of it takes milliseconds, and runs in Slicer itself."""

from itertools import chain, count
from pathlib import Path

from slicer.i18n import tr as _

import bsgi
from bsgi.core import write_json
from bsgi.errors import InputError
from bsgi.reading import read_segments
from bsgi.segmentation import OutlineSettings, write_seg_nrrd
from bsgi.tables import write_table
from bsgi_slicer.panels.panel import Logic
from bsgi_slicer.scene.display import show_volume
from bsgi_slicer.scene.records import Node, read_record
from bsgi_slicer.scene.segments import add_segmentation, choose_outlines, outlines_of
from bsgi_slicer.scene.tables import add_table, fill_table
from bsgi_slicer.scene.views import is_view, measurable
from bsgi_slicer.scene.volumes import source_file, stated_modality, unused_name
from BSGISegmentLib import aids
from BSGISegmentLib.applying import add_lesion_segment
from BSGISegmentLib.plane import Plane
from BSGISegmentLib.results import Measurer, ViewResults, is_outlined, patient_views
from BSGISegmentLib.search import note_origins, origins_of, search, slice_of

EXPORT_FORMAT = 1


class BSGISegmentLogic(Logic):
    """
    >>> logic = BSGISegmentLogic()
    >>> logic.outline(volume)
    >>> [row["tbr_max"] for row in logic.results(volume).lesions.values()]
    """

    def __init__(self) -> None:
        super().__init__()
        self._measurer = Measurer()

    @property
    def volume(self) -> Node | None:
        return self.parameters.reference("Volume")

    @property
    def segmentation(self) -> Node | None:
        return outlines_of(self.volume) if self.volume else None

    @property
    def modality(self) -> str:
        """`gamma`, unless the image is known to be MRI or ultrasound."""
        code = stated_modality(self.volume) if self.volume and not is_view(self.volume) else ""
        return {"MR": "mri", "US": "ultrasound"}.get(code, "gamma")

    def select(self, volume: Node | None, segmentation: Node | None = None) -> None:
        """Work on `volume`, and show it."""
        if volume is not None and volume.GetImageData() is not None:
            volume = measurable(volume)
            choose_outlines(volume, segmentation)
            show_volume(volume)
        before = self.volume
        self.parameters.set_reference("Volume", volume)
        if before not in (None, volume):
            aids.remove_unused(before)

    def leave(self) -> None:
        """Remove the nodes that were made for the open image and not used."""
        if self.volume:
            aids.remove_unused(self.volume)

    def outline(self, volume: Node, settings: OutlineSettings | None = None, use_detection: bool = True) -> Node:
        """Outline every lesion of a 2D volume. Outlines that it already has are kept, in their own segmentation."""
        plane, settings = Plane.of(volume), settings or OutlineSettings()
        found = search(plane, settings, use_detection)
        segmentation = self._empty_segmentation(volume)
        written = [add_lesion_segment(segmentation) for _mask in found.masks]
        for segment_id, mask in zip(written, found.masks, strict=True):
            plane.set_segment(segmentation, segment_id, mask)
        note_origins(segmentation, written, plane, found)
        return segmentation

    def outline_patient(
        self, volume: Node, settings: OutlineSettings | None = None, use_detection: bool = True
    ) -> list[Node]:
        """Outline those of the patient's views that have no outlines yet, and return them."""
        waiting = [each for each in (volume, *patient_views(volume)) if not is_outlined(each)]
        for each in waiting:
            self.outline(each, settings, use_detection)
        return waiting

    def results(self, volume: Node) -> ViewResults:
        return self._measurer.results(volume)

    def add_table(self, volume: Node) -> Node:
        """The lesions' measurements as a table node, a row each."""
        rows = list(self._require_lesions(volume).lesions.values())
        name = unused_name(_("{name} measurements").format(name=volume.GetName()))
        table = add_table(name, volume)
        fill_table(table, rows)
        return table

    def export(self, volume: Node, folder: str | Path, dicom: bool = False, keep_identity: bool = False) -> Path:
        """Write outlines and measurements into a new folder inside `folder`, and return it."""
        results = self._require_lesions(volume)
        measured, origins = results.measured, origins_of(outlines_of(volume))
        view, segments = measured.view, list(measured.segments.values())
        stem = "outlines" + "".join(f"-{part}" for part in (view.side, view.view) if part.isalnum())
        names = chain([stem], (f"{stem}-{number}" for number in count(2)))
        out = next(Path(folder) / name for name in names if not (Path(folder) / name).exists())
        if dicom:
            from bsgi.segmentation import write_dicom_seg

            files = read_record(volume, "Origin", {}).get("files") or list(filter(None, [source_file(volume)]))
            projection = measured.breast.projection
            write_dicom_seg(out, view, segments, sources=files, projection=projection, keep_identity=keep_identity)
        write_seg_nrrd(out / "outlines.seg.nrrd", segments, view.geometry)
        write_table(out / "lesions.csv", results.lesions.values())
        write_table(out / "views.csv", [results.view])
        if results.breast:
            write_table(out / "breasts.csv", [{"patient": view.patient, "side": view.side, **results.breast}])
        record = {"format_version": EXPORT_FORMAT, "notice": "For research use.", "bsgi": bsgi.__version__}
        write_json(
            out / "export.json", record | {"first_outlined_with": [origins.get(each) for each in measured.segments]}
        )
        return out

    def import_outlines(self, volume: Node, path: str | Path) -> Node:
        """Read a `.seg.nrrd`, a DICOM SEG or another mask file that lies on the volume's grid."""
        plane = Plane.of(volume, slice_of(outlines_of(volume)))
        segments = read_segments(path, plane.view())
        segmentation = self._empty_segmentation(volume)
        for segment in segments:
            segment_id = add_lesion_segment(segmentation)
            segmentation.GetSegmentation().GetSegment(segment_id).SetName(segment.name)
            plane.set_segment(segmentation, segment_id, segment.mask)
        note_origins(segmentation, [], plane, None)
        return segmentation

    def _empty_segmentation(self, volume: Node) -> Node:
        segmentation = choose_outlines(volume)
        if segmentation.GetSegmentation().GetNumberOfSegments():
            segmentation.SetDisplayVisibility(False)
            segmentation = choose_outlines(volume, add_segmentation(volume, unused_name(segmentation.GetName())))
        return segmentation

    def _require_lesions(self, volume: Node) -> ViewResults:
        results = self.results(volume)
        if not results.lesions:
            raise InputError(_("{name} has no outline yet.").format(name=volume.GetName()))
        return results
