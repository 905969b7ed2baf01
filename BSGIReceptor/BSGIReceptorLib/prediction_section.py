"""Predicting each target for the chosen lesions, and what drove the answer."""

from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.models import ModelChooser
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from BSGIReceptorLib.clinical_inputs import ClinicalInputs
from BSGIReceptorLib.driver_plot import DriverPlot

if TYPE_CHECKING:
    from bsgi.classifiers import Answer
    from BSGIReceptorLib.work import Predicted


class PredictionSection(Section):
    modality = "gamma"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Predict receptor status"))
        self.predictions: list[Predicted] = []
        self._predicted_for: tuple[Any, ...] = ()
        self.chooser = ModelChooser(self, ["classifier"])
        self.clinical = ClinicalInputs(panel.refresh)
        self._asked_for: tuple[Any, ...] = ()
        self.add("", self.clinical.widget, _("What this model needs besides the image."))
        box = qt.QCheckBox(_("Score lesions that the model cannot judge"))
        self.advanced().add(
            "",
            box,
            _("A lesion that is unlike those in training then gets a score, with a warning."),
            "AllowUnsuitable",
        )
        tip = _("Measure the chosen segments in the same way as in training, and score them.")
        self.predict_button = self.button(_("Predict"), tip, self._predict)
        self.add_buttons(self.predict_button)
        self.table = ResultTable(self._show_drivers)
        self.add("", self.table.widget, _("Click a row to see which features mattered most."))
        self.plot = DriverPlot()
        self.add(
            "",
            self.plot.widget,
            _("How much each feature moves the answer, compared with a typical lesion. In log-odds."),
        )

    def refresh(self) -> None:
        self.chooser.refresh()
        if (asked_for := (self.chooser.checksum, self.logic.volume)) != self._asked_for:
            self._asked_for = asked_for
            self.clinical.show_for(self.chooser.card() if self.chooser.checksum else None)
        if self.predictions and self._predicted_for != self._state():
            self._show([])
        ready = bool(self.logic.volume and self.logic.segmentation and self.chooser.model)
        self.predict_button.enabled = ready and not self.status.busy
        if ready:
            self.suggest(self.predict_button)
        elif self.parameters.get("Cases") and not self.chooser.model:
            self.suggest(self.panel.training.train_button)
        elif not (self.logic.volume or self.chooser.model):
            self.suggest(self.panel.training.simulate_button)

    def _state(self) -> tuple[Any, ...]:
        return self.logic.inputs_state(), self.chooser.model, self.clinical.cells

    def _predict(self) -> None:
        def show(predictions: "list[Predicted]") -> None:
            self._predicted_for = state
            self._show(predictions)

        allow = self.parameters.get("AllowUnsuitable", False)
        self.status.run(lambda: self.logic.predict(self.chooser.model, allow, self.clinical.cells).on_done(show))
        state = self._state()  # once the outlines have been read, which can touch them

    def _show(self, predictions: "list[Predicted]") -> None:
        self.predictions = predictions
        rows = [
            [
                answer.target if len(predictions) == 1 else f"{each.segment}: {answer.target}",
                *_percentages(answer.probability, each.thresholds[answer.target]),
                _call(answer, each.thresholds[answer.target] is None),
            ]
            for each in predictions
            for answer in each.answers
        ]
        columns = {
            _("Target"): "",
            _("Probability"): _("The probability that it is positive, or of that class."),
            _("Threshold"): _("The share of positives among the model's training patients."),
            _("Call"): _("Positive above the threshold. No call means that the model is no better than chance."),
        }
        self.table.show(list(columns), rows, list(columns.values()))
        notes = [each.problem for each in predictions if each.problem]
        notes += [f"{each.segment}: {flag}" for each in predictions for flag in each.flags]
        self.status.say("\n".join(f"⚠ {note}" for note in notes))
        self.plot.widget.hide()
        if rows:
            self.table.select(0)
            self._show_drivers(0)

    def _show_drivers(self, index: int) -> None:
        each, answer = [(each, answer) for each in self.predictions for answer in each.answers][index]
        title = (
            _("What mattered most for {target}") if answer.better_than_chance else _("{target}: probably only noise")
        )
        self.plot.show(title.format(target=answer.target), each.drivers[answer.target])


def _call(answer: "Answer", is_class: bool) -> str:
    if not answer.better_than_chance:
        return _("No call")
    if is_class:
        return _("Most likely") if answer.call == "positive" else ""
    return _("Positive") if answer.call == "positive" else _("Negative")


def _percentages(probability: float, threshold: float | None) -> list[str]:
    """With a decimal if whole numbers would hide which is the larger. No model earns 0% or 100%."""
    digits = 1 if threshold is not None and f"{probability:.0%}" == f"{threshold:.0%}" else 0
    return [f"{min(max(probability, 0.01), 0.99):.{digits}%}", "" if threshold is None else f"{threshold:.{digits}%}"]
