"""Testing the chosen model on another site's labelled cases, and recalibrating it there."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.models import ModelChooser
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path, optional_path
from bsgi_slicer.panels.widgets import open_file, table_picker
from BSGIReceptorLib.table_fields import add_label_fields, add_patient_field, listed, new_folder
from BSGIReceptorLib.target_figures import TargetFigures, result_rows


class OutsideValidation(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Validate at another site"), collapsed=True)
        tip = _("A table of labelled cases that the model has not seen. It may list images or features.")
        self.cases = self.add(_("Cases:"), table_picker(), tip, "OutsideCases")
        tip = _("A table by patient, with the labels or clinical variables that the cases lack.")
        self.sheet = self.add(_("Label sheet:"), table_picker(), tip, "OutsideSheet", "labels")
        more = self.advanced()
        tip = _("The column of labels, if its name is not the one in training.")
        self.options = {"target": more.add(_("Label column:"), qt.QLineEdit(), tip, "OutsideTarget", "target")}
        self.options |= add_label_fields(more, "Outside") | {"patient": add_patient_field(more, "OutsidePatient")}
        tip = _("Test the model on these cases. The model is not changed.")
        self.validate_button = self.button(_("Validate"), tip, partial(self._validate, False))
        tip = _("Save a copy of the model whose probabilities and thresholds fit this site.")
        self.recalibrate_button = self.button(_("Recalibrate"), tip, partial(self._validate, True))
        self.report_button = self.button(_("Validation report"), _("Open it in the browser."), self._open_report)
        self.add_buttons(self.validate_button, self.recalibrate_button, self.report_button)
        self.results = TargetFigures(self, _("How each target did on these cases."))

    @property
    def _chooser(self) -> ModelChooser:
        return (self.panel.ultrasound if self.panel.modality == "ultrasound" else self.panel.prediction).chooser

    def refresh(self) -> None:
        done = self.parameters.get("Validated", {})
        ready = bool(self._chooser.model) and not self.status.busy
        self.validate_button.enabled = ready
        self.recalibrate_button.enabled = ready and done.get("inputs") == self._inputs() and done["can_recalibrate"]
        self.report_button.enabled = bool(done)
        self.results.show(done.get("rows", []))

    def _inputs(self) -> list[str]:
        texts = (edit.text for edit in self.options.values())
        return [self._chooser.model, self.cases.currentPath, self.sheet.currentPath, *texts]

    def _validate(self, recalibrate: bool) -> None:
        cases, sheet = chosen_path(self.cases, _("a table of cases")), optional_path(self.sheet, _("a label sheet"))
        out = Path(self.parameters.get("Validated")["folder"]) if recalibrate else new_folder(cases, "validation")
        options: dict[str, Any] = {name: self.options[name].text.strip() for name in ("target", "patient")}
        options |= {name: listed(self.options[name]) for name in ("positive", "negative")}
        start = partial(self.logic.validate, cases, out, self._chooser.model, sheet, recalibrate=recalibrate, **options)
        show = partial(self._show, out, self._inputs(), self._chooser if recalibrate else None)
        self.status.run(lambda: start().on_done(show))

    def _show(self, out: Path, inputs: list[str], chooser: ModelChooser | None, metrics: dict[str, Any]) -> None:
        tested = [figures for figures in metrics.values() if figures["auroc"] is not None]
        usable = [figures for figures in tested if not figures["cannot_recalibrate"]]
        done = {"folder": str(out), "inputs": inputs, "rows": result_rows(metrics), "can_recalibrate": bool(usable)}
        self.parameters.set("Validated", done)
        lines = list(tested[0]["notes"])
        if count := len(tested[0]["left_out"]):
            lines.append(_("⚠ Labelled rows not scored: {count}. The report says why.").format(count=count))
        if chooser:
            chooser.choose(out / "model")
            lines = [_("The recalibrated model is chosen above, and saved in {folder}.").format(folder=out / "model")]
        elif any(figures["miscalibrated"] for figures in usable):
            lines.append(_("Press Recalibrate to fit the probabilities to this site."))
        elif not usable:
            lines.append(_("It cannot be recalibrated: {reason}.").format(reason=tested[0]["cannot_recalibrate"]))
        self.status.say("\n".join(lines))

    def _open_report(self) -> None:
        open_file(Path(self.parameters.get("Validated")["folder"]) / "report.html")
