"""What the user adds to the measurements: the lexicon's fields, and facts that the file leaves out."""

from datetime import timedelta
from functools import partial
from typing import Any

from slicer.i18n import tr as _

from bsgi.segmentation import CHOICES, COLUMN_HELP
from bsgi.tables import Row
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.section import Section
from bsgi_slicer.scene.records import read_record, write_record
from bsgi_slicer.scene.views import correct_view
from bsgi_slicer.scene.volumes import is_planar
from BSGISegmentLib import EFFECT_NAME
from BSGISegmentLib.results import ViewResults, enter


class LexiconSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Conners lexicon"), collapsed=True)
        self.lesion = self.add(_("Lesion:"), widgets.choice({}), _("The lesion that the fields below describe."))
        self.lesion.connect("currentIndexChanged(int)", lambda: self._show())
        self.fields = {}
        for name, values in CHOICES.items():
            label, meaning = COLUMN_HELP[name]
            self.fields[name] = self.add(
                f"{label}:", widgets.choice({"": "", **{each: each for each in values}}), meaning
            )
            self.fields[name].connect("currentIndexChanged(int)", partial(self._enter, name))
        panel.measure.listeners.append(self._show)

    def _show(self) -> None:
        results: ViewResults | None = self.panel.measure.results
        lesions, chosen = results.lesions if results else {}, self.lesion.currentData
        with widgets.signals_blocked(self.lesion, *self.fields.values()):
            self.lesion.clear()
            for segment_id, row in lesions.items():
                self.lesion.addItem(row["segment"], segment_id)
            widgets.set_choice(self.lesion, chosen)
            for name, box in self.fields.items():
                of_breast = results and name == "conners_background" and (results.breast or results.view)
                _show_field(box, name, of_breast or lesions.get(self.lesion.currentData, {}))

    def _enter(self, name: str, _index: int) -> None:
        enter(self.logic.volume, self.lesion.currentData, name, self.fields[name].currentData)
        self.panel.measure.update()


def _show_field(box: widgets.Widget, name: str, row: Row) -> None:
    """The list's first entry is the measured value, or gives the field back to the measurement."""
    if name in (row.get("entered_by_reader") or ""):
        first, chosen = _("As measured"), row[name]
    else:
        first, chosen = _("{value} (measured)").format(value=row[name]) if row.get(name) else _("Not set"), ""
    box.setItemText(0, first)
    widgets.set_choice(box, chosen)
    box.enabled = bool(row)


class AcquisitionSection(Section):
    """The values belong to the view, so they are saved with the scene and stay with it."""

    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Acquisition"), collapsed=True)
        names = {"mean": _("Mean of the heads"), "top": _("Head 1"), "bottom": _("Head 2")}
        choice = widgets.choice(names | {"geometric_mean": _("Geometric mean")})
        self.projection = self.add(
            _("Projection:"), choice, _("Which image of a two-head view is outlined and measured.")
        )
        self.projection.connect("currentIndexChanged(int)", lambda: self._choose_projection())
        self.thickness = self._number(
            _("Thickness:"), 200, " mm", _("Of the compressed breast. With two heads, it gives the lesion's depth.")
        )
        self.dose = self._number(_("Dose:"), 5000, " MBq", _("The activity at the time of injection."))
        self.delay = self._number(_("Since injection:"), 1440, " min", _("From injection to the start of this view."))
        self.thickness.connect("valueChanged(double)", lambda value: self._correct(thickness_mm=value or None))
        self.dose.connect("valueChanged(double)", lambda value: self._correct(dose_mbq=value or None))
        self.delay.connect("valueChanged(double)", self._set_delay)
        panel.measure.listeners.append(self._show)

    def _number(self, label: str, most: float, unit: str, tip: str) -> Any:
        box = widgets.number(0.0, 0, most, suffix=unit)
        box.decimals, box.specialValueText, box.keyboardTracking = 1, _("Unknown"), False
        return self.add(label, box, tip)

    def _show(self) -> None:
        results: ViewResults | None = self.panel.measure.results
        view = results.measured.view if results and is_planar(self.logic.volume) else None
        self.projection.enabled = self.thickness.enabled = bool(view and len(view.heads) == 2)
        self.dose.enabled = self.delay.enabled = bool(view and view.acquired and view.duration_s)
        if view is None:
            return
        delay = view.acquired - view.injected if view.acquired and view.injected else timedelta()
        with widgets.signals_blocked(self.projection, self.thickness, self.dose, self.delay):
            widgets.set_choice(self.projection, read_record(self.logic.volume, "Projection"))
            self.thickness.value, self.dose.value = view.thickness_mm or 0.0, view.dose_mbq or 0.0
            self.delay.value = delay / timedelta(minutes=1)

    def _choose_projection(self) -> None:
        write_record(self.logic.volume, "Projection", self.projection.currentData)
        self.panel.outline.editor.effectByName(EFFECT_NAME).self().updateGUIFromMRML()

    def _set_delay(self, minutes: float) -> None:
        acquired = self.panel.measure.results.measured.view.acquired
        self._correct(injected=(acquired - timedelta(minutes=minutes)).isoformat() if minutes else None)

    def _correct(self, **facts: Any) -> None:
        correct_view(self.logic.volume, **facts)
