"""Choosing an image and its segments, and seeing their features."""

from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _

from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import ask_for_new_file, choice, file_picker, node_selector, set_choice, signals_blocked
from bsgi_slicer.scene.display import show_volume
from bsgi_slicer.scene.records import Node, scene_is_changing
from bsgi_slicer.scene.segments import outlines_of
from bsgi_slicer.scene.volumes import is_planar
from BSGIReceptorLib.logic import SLICER_RADIOMICS

if TYPE_CHECKING:
    from BSGIReceptorLib.work import MeasuredLesions


class LesionSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Lesions and features"))
        self.measured: MeasuredLesions | None = None
        self._measured_for: tuple[Any, ...] = ()
        self._listed: dict[str, str] | None = None
        volumes = node_selector("vtkMRMLScalarVolumeNode")
        volumes.connect("currentNodeChanged(vtkMRMLNode*)", self._on_volume)  # before the choice is stored
        self.volume = self.add(_("Image:"), volumes, _("A 2D or 3D image, grey or in colour."), "Volume")
        outlines = node_selector("vtkMRMLSegmentationNode")
        self.segmentation = self.add(_("Outlines:"), outlines, _("The lesions' segmentation."), "Segmentation")
        self.segment = self.add(_("Segment:"), choice({}), _("The segment to measure, add or predict."))
        self.segment.connect(
            "currentIndexChanged(int)", lambda: self.parameters.set("Segment", self.segment.currentData)
        )
        self._add_feature_choices(self.advanced())

        self.measure_button = self.button(_("Measure"), _("Extract the radiomic features."), self._measure)
        self.export_button = self.button(_("Export…"), _("Save the features as a CSV file."), self._export)
        tip = _("Draw or correct this image's outlines in BSGI Segment.")
        self.outline_button = self.button(_("Outline…"), tip, panel.edit_outlines)
        self.add_buttons(self.outline_button, self.measure_button, self.export_button)
        self.filter = self.add("", qt.QLineEdit(), _("Show only features whose name or family has this text."))
        self.filter.placeholderText = _("Find a feature")
        self.filter.connect("textChanged(QString)", self._show_features)
        self.table = ResultTable(most_rows=5)
        self.add("", self.table.widget, _("The features of each segment."))

    def _add_feature_choices(self, more: Section) -> None:
        presets = {
            "": _("Automatic"),
            "bsgi": _("BSGI"),
            "ultrasound": _("Ultrasound"),
            "mri": _("MRI"),
            "ibsi": _("IBSI"),
            "pyradiomics": _("PyRadiomics' defaults"),
            "file": _("From a parameter file"),
        }
        tip = _("Binning, resampling and the families of features. Predict always uses the model's own.")
        self.preset = more.add(_("Features:"), choice(presets), tip, "Preset")
        picker = file_picker([_("PyRadiomics parameters (*.yaml *.yml *.json)")])
        self.parameter_file = more.add(
            _("Parameter file:"), picker, _("A PyRadiomics parameter file."), "ParameterFile"
        )
        extractors = choice({"bsgi": "BSGI", SLICER_RADIOMICS: "SlicerRadiomics"})
        tip = _("SlicerRadiomics can be chosen where that extension is installed. A model remembers which was used.")
        self.extractor = more.add(_("Extractor:"), extractors, tip, "Extractor")
        layouts = choice(
            {"bsgi": _("One row for each lesion"), SLICER_RADIOMICS: _("SlicerRadiomics: one row for each feature")}
        )
        self.export_layout = more.add(_("Export as:"), layouts, _("The layout of an exported table."), "ExportLayout")

    def refresh(self) -> None:
        self._list_segments()
        if self.measured and self._measured_for != self.logic.inputs_state():
            self.measured = None
        self._show_features()
        self.parameter_file.enabled = self.preset.currentData == "file"
        self.extractor.enabled = hasattr(slicer.modules, SLICER_RADIOMICS) or self.extractor.currentIndex > 0
        self.measure_button.enabled = bool(self.logic.volume and self.logic.segmentation) and not self.status.busy
        self.export_button.enabled = bool(self._regions())
        self.outline_button.enabled = self.logic.volume is not None
        self.suggest(self.measure_button if self._listed else self.outline_button)

    def _on_volume(self, volume: Node | None) -> None:
        """All 2D images lie in the same place, so one's outlines must not stay for the next. A 3D exam's may."""
        if volume in (None, self.logic.volume) or volume.GetImageData() is None or scene_is_changing():
            return
        self.logic.choose(volume, None if is_planar(volume) or outlines_of(volume) else self.logic.segmentation)
        show_volume(self.logic.volume)

    def _list_segments(self) -> None:
        names = self.logic.segment_names()
        with signals_blocked(self.segment):
            if names != self._listed:
                self._listed = names
                self.segment.clear()
                for segment_id, name in ({"": _("All")} | names).items():
                    self.segment.addItem(name, segment_id)
            set_choice(self.segment, self.parameters.get("Segment", ""))

    def _measure(self) -> None:
        def show(measured: "MeasuredLesions") -> None:
            self.measured, self._measured_for = measured, state
            notes = [str(row.error) for row in measured.rows if row.error]
            notes += [f"{row.segment}: {flag}" for row in measured.rows if row.features for flag in row.features.flags]
            self.status.say("\n".join(f"⚠ {note}" for note in notes))

        self.status.run(lambda: self.logic.measure().on_done(show))
        state = self.logic.inputs_state()  # once the outlines have been read, which can touch them

    def _regions(self) -> dict[str, dict[str, float]]:
        return {row.segment: row.features for row in self.measured.rows if row.features} if self.measured else {}

    def _show_features(self) -> None:
        regions, rows = self._regions(), []
        if regions:
            from bsgi.features import describe

            wanted = self.filter.text.strip().casefold()
            for name in next(iter(regions.values())):
                if wanted in " ".join((name, *describe(name))).casefold():
                    rows.append([name, *(each.get(name) for each in regions.values()), describe(name).ibsi_code])
        self.filter.setVisible(bool(regions))
        self.table.show([_("Feature"), *regions, _("IBSI code")], rows)

    def _export(self) -> None:
        from bsgi.features import RegionTable, write_slicer_table
        from bsgi.tables import write_table

        if not ((path := ask_for_new_file(_("Export features"), "features.csv")) and self.measured):
            return
        if self.export_layout.currentData == SLICER_RADIOMICS:
            write_slicer_table(path, self._regions(), self.measured.settings)
        else:
            write_table(path, RegionTable(self._regions(), self.measured.settings).feature_rows())
        self.status.say(_("Saved {name}.").format(name=path))
