"""The site and the clinical variables of one patient, for a model that needs them."""

from typing import Any

import qt
from slicer.i18n import tr as _

from bsgi.models import ModelCard
from bsgi_slicer.panels.widgets import Widget, tooltip


class ClinicalInputs:
    """Hidden unless the model needs something. What is typed is never saved, and never outlasts its image."""

    def __init__(self, changed: Any) -> None:
        self.widget = qt.QWidget()
        self.boxes: dict[str, Widget] = {}  # by column
        self._form, self._changed = qt.QFormLayout(self.widget), changed
        self._form.setContentsMargins(0, 0, 0, 0)
        self._labels: list[Widget] = []
        self.widget.hide()

    @property
    def cells(self) -> dict[str, str]:
        return {column: box.currentText.strip() for column, box in self.boxes.items()}

    def show_for(self, card: ModelCard | None) -> None:
        for control in (*self._labels, *self.boxes.values()):
            self._form.removeWidget(control)
            control.hide()
            control.deleteLater()
        self.boxes, self._labels = {}, []
        if card and len(sites := card.input.get("sites", ())) > 1:
            tip = _("Where the image was made. Blank: the scanner in its header.")
            self._add(card.input["site_columns"][0], _("Site"), sites, tip)
        for covariate in card.input.get("covariates", ()) if card else ():
            options = {"yes or no": ("positive", "negative")}.get(covariate["kind"], covariate["levels"])
            self._add(covariate["column"], covariate["column"], options, _("This patient's value, as in training."))
        self.widget.setVisible(bool(self.boxes))

    def _add(self, column: str, title: str, options: Any, tip: str) -> None:
        label, box = qt.QLabel(f"{title}:"), qt.QComboBox()
        label.textFormat = qt.Qt.PlainText
        box.editable, box.toolTip = True, tooltip(tip)
        box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        box.addItems(["", *options])
        box.connect("currentTextChanged(QString)", lambda _text: self._changed())
        self._form.addRow(label, box)
        self._labels.append(label)
        self.boxes[column] = box
