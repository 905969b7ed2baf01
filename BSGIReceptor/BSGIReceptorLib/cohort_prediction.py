"""Predicting every lesion of an analysed cohort with the chosen classifier, as `bsgi predict` would."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from bsgi_slicer.jobs.job import Job
from bsgi_slicer.panels.cohort_section import CohortSection
from bsgi_slicer.panels.models import ModelChooser
from bsgi_slicer.panels.section import Section, optional_path
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Note, open_file, table_picker

if TYPE_CHECKING:
    from BSGIReceptorLib.work import CohortCalls


class CohortPrediction(Section):
    """It runs by itself when the cohort has been analysed or an outline corrected, if a classifier is chosen."""

    modality = "gamma"

    def __init__(self, cohort: CohortSection, chooser: ModelChooser) -> None:
        super().__init__(cohort.panel, _("Receptor status"), inside=cohort)
        self.calls: CohortCalls | None = None
        self._chooser = chooser
        tip = _("A table by patient, with the site or the clinical variables that this model needs.")
        self.sheet = self.add(_("Clinical sheet:"), table_picker(), tip, "CohortSheet", "labels")
        tip = _("Score every lesion in the results folder with the classifier that is chosen above.")
        self.predict_button = self.button(_("Predict all"), tip, lambda: self._predict(cohort.results_folder()))
        tip = _("Open the table of every lesion's probabilities.")
        self.open_button = self.button(_("Open table"), tip, self._open)
        self.add_buttons(self.predict_button, self.open_button)
        self.table = ResultTable()
        self.add("", self.table.widget, _("How many lesions got each call."))
        self.caveat = self.add("", Note(), _("The model that gave these calls."))
        cohort.cases.listeners.append(self._follow)

    def refresh(self) -> None:
        self.predict_button.enabled = bool(self._chooser.model) and not self.status.busy
        self.show_rows(bool(self.panel.prediction.clinical.boxes), self.sheet)
        self.open_button.enabled = self.calls is not None
        self.caveat.setVisible(self.calls is not None)

    def _open(self) -> None:
        if self.calls:
            open_file(self.calls.table)

    def _follow(self, out: Path) -> None:
        self.status.cancel()
        self._show(None)
        if self._chooser.model:
            self.attempt(lambda: self._predict(out))
        else:
            self.status.say(_("To predict these lesions, choose or train a classifier above, and press Predict all."))

    def _predict(self, out: Path) -> None:
        def start() -> Job:
            allow = self.parameters.get("AllowUnsuitable", False)
            sheet = optional_path(self.sheet, _("a clinical sheet")) if self.panel.prediction.clinical.boxes else None
            return self.logic.predict_cohort(out, self._chooser.model, allow, sheet).on_done(self._show)

        self._show(None)
        self.status.run(start)

    def _show(self, calls: "CohortCalls | None") -> None:
        self.calls = calls
        rows: list[list[Any]] = []
        if calls:
            card = calls.card
            for target, counts in calls.counts.items():
                classes = card.parameters.get("classes", {}).get(target, ())
                scored = counts.total() - counts[""]
                rows += [[f"{target}={name}", "", counts[name], scored - counts[name]] for name in classes]
                if not classes:
                    rows.append([target, f"{card.thresholds[target]:.0%}", counts["positive"], counts["negative"]])
            self.caveat.say(_("Model “{name}”. {caveat}").format(name=card.name, caveat=card.caveat))
            lines = [_("Saved {name} in the results folder.").format(name=calls.table.name)]
            lines += [f"⚠ {warning}" for warning in calls.warnings]
            if calls.reasons:
                lines += [_("⚠ Lesions with no call: {count}.").format(count=len(calls.reasons)), calls.reasons[0]]
            self.status.say("\n".join(lines))
        self.table.show([_("Target"), _("Threshold"), _("Positive"), _("Negative")], rows)
        self.refresh()
