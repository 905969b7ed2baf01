"""Training an MRI model from the panel."""

from pathlib import Path
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from bsgi.models import ModelCard
from bsgi_slicer.panels.section import Section, chosen_path, optional_path
from bsgi_slicer.panels.widgets import choice, count, file_picker, folder_picker, open_file, table_picker
from BSGIDetectLib.loss_plot import LossPlot

if TYPE_CHECKING:
    from BSGIDetectLib.mri_section import MRISection


class MRITraining(Section):
    def __init__(self, section: "MRISection") -> None:
        super().__init__(section.panel, _("Train an MRI model"), collapsed=True, inside=section)
        self._section = section
        tip = _("A table with the columns image (an exam's folder), patient, side and label.")
        self.cases = self.add(_("Cases:"), table_picker(), tip, "MRICases")
        tip = _("Optional: dated pathology results, or boxes drawn on tumours, to take the labels from.")
        self.labels = self.add(_("Labels:"), table_picker(), tip, "MRILabels")
        tip = _("A new or empty folder, which becomes the model. Choosing it again resumes a run that was stopped.")
        self.out = self.add(_("Save model in:"), folder_picker(), tip, "MRIModelFolder")
        more = self.advanced()
        recipes = choice({"reduced": _("Reduced: for a CPU"), "witowski": _("Witowski: needs a GPU")})
        self.recipe = more.add(_("Recipe:"), recipes, _("Which network is trained."), "MRIRecipe")
        tip = _("Optional, for the Witowski recipe: a ResNet-18 checkpoint from Kinetics-400 or ImageNet.")
        self.start = more.add(_("Start from:"), file_picker(), tip, "MRIStart")
        self.epochs = more.add(_("Epochs:"), count(1000), _("Passes through the cases."), "MRIEpochs")
        self.train_button = self.button(_("Train"), _("Train and validate. Slicer stays usable."), self._train)
        tip = _("Open the training report in the browser.")
        self.report_button = self.button(
            _("Training report"), tip, lambda: open_file(Path(self.parameters.get("MRITrained"), "report.html"))
        )
        self.add_buttons(self.train_button, self.report_button)
        self.plot = LossPlot()
        self.add("", self.plot.widget, _("The training loss, with a line for each run."))

    def refresh(self) -> None:
        self.train_button.enabled = not self.status.busy
        self.report_button.enabled = bool(self.parameters.get("MRITrained"))

    def _train(self) -> None:
        cases, out = chosen_path(self.cases, _("a cases table")), chosen_path(self.out, _("a folder for the model"))
        labels = optional_path(self.labels, _("a table of labels"))
        start = str(optional_path(self.start, _("a checkpoint")) or "")
        settings = {"recipe": self.recipe.currentData, "epochs": self.epochs.value or None}
        self.plot.clear()
        self.status.run(
            lambda: (
                self._section.mri.start_training(cases, out, labels, start, **settings)
                .on_progress(self.plot.take)
                .on_done(lambda trained: self._use(out, *trained))
            )
        )

    def _use(self, model: Path, card: ModelCard, left_out: list[str]) -> None:
        self.parameters.set("MRITrained", str(model))
        self._section.use_model(str(model))
        message = _(
            "AUROC {auroc:.2f} for the breasts of unseen patients; exams left out: {count}. This model is now chosen."
        )
        self.status.say(message.format(auroc=card.performance["auroc"], count=len(left_out)))
