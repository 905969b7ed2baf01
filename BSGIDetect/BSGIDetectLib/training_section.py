"""Labelling views, gathering them in a cases table, and training a detector on it."""

from pathlib import Path
from typing import TYPE_CHECKING

import ctk
import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.models import training_summary
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path
from bsgi_slicer.panels.widgets import choice, count, file_picker, folder_picker, number, open_file, table_picker
from bsgi_slicer.scene.records import Node, read_record
from bsgi_slicer.scene.segments import outlines_of
from bsgi_slicer.scene.views import view_record
from BSGIDetectLib.loss_plot import LossPlot
from BSGIDetectLib.view_table import Column, ViewTable

if TYPE_CHECKING:
    from bsgi.learning import TrainingResult


class ViewLabels(Section):
    modality = "gamma"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Label cases"), collapsed=True)
        self.table = ViewTable(
            [
                Column(
                    _("Label"),
                    _("What pathology or follow-up found. Views without a label are not added."),
                    lambda node: str(read_record(node, "Label", "")),
                    {"": "–", "1": _("Positive"), "0": _("Negative")},
                    lambda node, label: self.logic.set_label(node, int(label) if label else None),
                ),
                Column(_("Mask"), _("A positive view's outlines, as they are now, become its mask."), _outline_name),
            ]
        )
        self.add("", self.table.widget, _("The study's views."))
        tip = _("The ID to write in the table. Blank: the one in the files.")
        self.patient = self.add(_("Patient ID:"), qt.QLineEdit(), tip)
        tip = _("A new or existing CSV file. A view that is already in it is updated.")
        picker = file_picker([_("Cases tables (*.csv)")], may_be_new=True)
        picker.options = ctk.ctkPathLineEdit.DontConfirmOverwrite
        self.cases = self.add(_("Add to:"), picker, tip, "GatheredCases")
        self.add_button = self.button(_("Add to table"), _("Add a row for each labelled view."), self._add)
        self.add_buttons(self.add_button)
        self._study: list[Node] = []

    def refresh(self) -> None:
        study = self.logic.study()
        if set(study) != set(self._study):  # one patient's ID must not stay for the next
            self._study, self.patient.text = study, ""
            self.patient.placeholderText = view_record(study[0]).get("patient", "") if study else ""
        self.table.show_views(self.logic.views())
        self.add_button.enabled = bool(study) and not self.status.busy

    def _add(self) -> None:
        table = chosen_path(self.cases, _("a cases table to add to"))

        def added(rows: int) -> None:
            self.status.say(_("{table} now has {rows} rows.").format(table=table.name, rows=rows))
            if not self.parameters.get("Cases"):
                self.parameters.set("Cases", str(table))

        self.status.run(lambda: self.logic.start_adding(table, self.patient.text).on_done(added))


def _outline_name(node: Node) -> str:
    outlines = outlines_of(node)
    return outlines.GetName() if outlines and outlines.GetSegmentation().GetNumberOfSegments() else _("none")


class DetectorTraining(Section):
    modality = "gamma"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Train a detector"), collapsed=True)
        tip = _("A table with the columns image, patient and label, and perhaps mask, side, view and pixel_mm.")
        self.cases = self.add(_("Cases:"), table_picker(), tip, "Cases")
        tip = _("A new or empty folder, which becomes the model. Choosing it again resumes a run that was stopped.")
        self.out = self.add(_("Save model in:"), folder_picker(), tip, "ModelFolder")

        more = self.advanced()
        recipes = choice({"default": _("Default: adapt the default model"), "thesis": _("Thesis: train a new network")})
        self.recipe = more.add(_("Recipe:"), recipes, _("Which network is trained, and from what."), "Recipe")
        self.epochs = more.add(_("Epochs:"), count(1000), _("How often training goes through all cases."), "Epochs")
        tip = _("Into how many groups the patients are split, for cross-validation. 1 keeps one group for testing.")
        self.folds = more.add(_("Folds:"), count(20), tip, "Folds")
        self.seed = more.add(_("Seed:"), number(0, 0, 999_999), _("The same seed gives the same result."), "Seed")

        self.train_button = self.button(_("Train"), _("Train and validate. Slicer stays usable."), self._train)
        tip = _("Open the training report in the browser.")
        self.report_button = self.button(_("Training report"), tip, lambda: open_file(self._report()))
        self.add_buttons(self.train_button, self.report_button)
        self.plot = LossPlot()
        self.add("", self.plot.widget, _("The training loss, with a line for each fold."))

    def refresh(self) -> None:
        self.train_button.enabled = not self.status.busy
        self.report_button.enabled = bool(self.parameters.get("Trained"))
        if self.cases.currentPath and not self.report_button.enabled:
            self.suggest(self.train_button)

    def schedule(self) -> dict[str, int | None]:
        return {"epochs": self.epochs.value or None, "folds": self.folds.value or None, "seed": self.seed.value}

    def _report(self) -> Path:
        return Path(self.parameters.get("Trained")) / "report.html"

    def _train(self) -> None:
        cases, out = chosen_path(self.cases, _("a cases table")), chosen_path(self.out, _("a folder for the model"))
        settings = {"recipe": self.recipe.currentData, **self.schedule()}
        self.plot.clear()
        self.status.run(
            lambda: (
                self.logic.start_training(cases, out, **settings)
                .on_progress(self.plot.take)
                .on_done(lambda trained: self._use(out, trained))
            )
        )

    def _use(self, model: Path, trained: "TrainingResult") -> None:
        self.parameters.set("Trained", str(model))
        self.panel.run.chooser.choose(model)
        self.status.say(training_summary(trained))
