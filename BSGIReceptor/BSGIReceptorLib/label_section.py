"""Labelling the chosen lesions and gathering them in a cohort's table."""

import qt
from slicer.i18n import tr as _

from bsgi.classifiers import RECEPTORS
from bsgi.errors import InputError
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path
from bsgi_slicer.panels.widgets import Widget, choice, file_picker, row
from bsgi_slicer.scene.records import Node
from bsgi_slicer.scene.views import view_record


class LesionLabels(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Add to a cohort"), collapsed=True)
        self._labelled: Node | None = None
        tip = _("The ID to write in the table. Blank: the one in the image's header.")
        self.patient = self.add(_("Patient ID:"), qt.QLineEdit(), tip)
        sides = choice({"": _("As in the header"), "L": _("Left"), "R": _("Right")})
        self.side = self.add(_("Side:"), sides, _("Which breast the lesion is in."))
        tip = _("What pathology found. You may leave some labels unknown.")
        self.receptors = {name: self.add(f"{name}:", _label_choice(), tip) for name in RECEPTORS}
        self.other_name, self.other_value = qt.QLineEdit(), _label_choice()
        self.other_name.placeholderText = _("Its name")
        panel.bind("OtherLabel", self.other_name)
        self.add(
            _("Other label:"),
            row(self.other_name, self.other_value),
            _("Any other outcome that is positive or negative."),
        )
        tip = _("A new or existing CSV file. A lesion that is already in it is updated.")
        self.table = self.add(_("Cohort:"), file_picker([_("Tables (*.csv)")], may_be_new=True), tip, "Cohort")
        tip = _("Add a row for each chosen segment, with its labels and features and a copy of its image.")
        self.add_button = self.button(_("Add to cohort"), tip, self._add)
        self.add_buttons(self.add_button)

    def refresh(self) -> None:
        if (volume := self.logic.volume) is not self._labelled:  # one patient's labels must not stay for the next
            self._labelled, self.patient.text = volume, ""
            self.patient.placeholderText = view_record(volume).get("patient", "") if volume else ""
            for box in (self.side, self.other_value, *self.receptors.values()):
                box.setCurrentIndex(0)
        self.add_button.enabled = bool(volume and self.logic.segmentation) and not self.status.busy

    def _add(self) -> None:
        table = chosen_path(self.table, _("a table for the cohort"))
        labels = {name: box.currentData for name, box in self.receptors.items()}
        if other := self.other_name.text.strip():
            labels[other] = self.other_value.currentData
        elif self.other_value.currentData:
            raise InputError(_("Give the other label a name."))
        # A label left unknown must not wipe one that the row has already.
        labels = {name: value for name, value in labels.items() if value}

        def added(counts: tuple[int, int]) -> None:
            message = _("Added {new}; {table} now has {rows} lesions.") if counts[0] else _("Updated in {table}.")
            self.status.say(message.format(new=counts[0], table=table.name, rows=counts[1]))
            self.parameters.set("Cases", str(table))

        patient, side = self.patient.text, self.side.currentData
        self.status.run(lambda: self.logic.add_to_cohort(table, labels, patient, side).on_done(added))


def _label_choice() -> Widget:
    return choice({"": _("Unknown"), "positive": _("Positive"), "negative": _("Negative")})
