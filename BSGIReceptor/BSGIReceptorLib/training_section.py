"""Training a classifier on a cohort, and how well it validated."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bsgi.classifiers import LIMITS, RECIPE_SETTINGS
from bsgi.models import read_card
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path, optional_path
from bsgi_slicer.panels.widgets import choice, count, folder_picker, number, open_file, table_picker
from BSGIReceptorLib.table_fields import add_label_fields, add_patient_field, listed, new_folder
from BSGIReceptorLib.target_figures import TargetFigures, result_rows


class ClassifierTraining(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Train a classifier"))
        tip = _(
            "A table of features, such as one from Add to a cohort. Or one with the columns image, mask and patient."
        )
        self.cases = self.add(_("Cases:"), table_picker(), tip, "Cases")
        tip = _("A second table, with each patient's labels and clinical variables. Only if the first one lacks them.")
        self.sheet = self.add(_("Label sheet:"), table_picker(), tip, "LabelSheet", "labels")
        tip = _("The columns to predict, separated by commas. A column may have two classes, or more.")
        self.targets = self.add(_("Predict:"), qt.QLineEdit(), tip, "Targets", "target")
        self.targets.placeholderText = _("label, or ER, PR, HER2")
        clinical = self.advanced(_("Sites and clinical variables"))
        tip = _("The column of scanners or centres, in either table. Write none to ignore the sites.")
        self.site = clinical.add(_("Site column:"), qt.QLineEdit(), tip, "SiteColumn", "site")
        self.site.placeholderText = _("From the headers, or a usual name")
        tip = _("Columns of either table, separated by commas. The report says whether the images add to them.")
        self.covariates = clinical.add(_("Clinical variables:"), qt.QLineEdit(), tip, "Covariates")
        self._add_settings(self.advanced())

        self.train_button = self.button(_("Train"), _("Train and validate. Slicer stays usable."), self._train)
        tip = _("Open the training report in the browser.")
        self.report_button = self.button(_("Training report"), tip, self._open_report)
        tip = _("Simulate 80 patients with invented labels, and one more to predict. It only shows the steps.")
        self.simulate_button = self.button(_("Simulated cohort"), tip, self._simulate)
        self.add("", self.simulate_button, tip)
        self.add_buttons(self.train_button, self.report_button)
        self.results = TargetFigures(self, _("How each target did on patients that its model had not seen."))

    def _add_settings(self, more: Section) -> None:
        tip = _("A new or empty folder, which becomes the model. Blank: a new folder beside the cases.")
        self.out = more.add(_("Save model in:"), folder_picker(), tip, "ModelFolder")
        recipes = {
            "default": _("Default: nested cross-validation"),
            "thesis": _("Thesis: compare its classifiers"),
            "ultrasound": _("Ultrasound BI-RADS"),
            "interlenghi": _("Ultrasound BI-RADS, as Interlenghi"),
        }
        self.recipe = more.add(_("Recipe:"), choice(recipes), _("What is trained, and how it is tested."), "Recipe")
        self.words = add_label_fields(more) | {
            name: more.add(label, qt.QLineEdit(), tip, name.title(), name)
            for name, label, tip in (
                ("unlabelled", _("Unlabelled values:"), _("Labels to leave out, such as a code for borderline.")),
                ("keep", _("Keep columns:"), _("Columns to use as features, even if they look like IDs or labels.")),
                ("drop", _("Drop columns:"), _("Columns that must not become features.")),
            )
        }
        unlisted = choice({"unknown": _("Have no label"), "negative": _("Are negative")})
        tip = _("How to count a breast that is not in the label sheet.")
        self.unlisted = more.add(_("Unlisted breasts:"), unlisted, tip, "Unlisted", "unlisted")
        self.patient = add_patient_field(more, "PatientColumn")
        tip = _("The label sheet's column of patient IDs, if it has an unusual name.")
        self.sheet_patient = more.add(
            _("ID in label sheet:"), qt.QLineEdit(), tip, "SheetPatientColumn", "labels-patient"
        )
        self.numbers = {
            name: more.add(label, count(LIMITS[name][1]), tip, name)
            for name, label, tip in (
                ("folds", _("Folds:"), _("Into how many groups the patients are split, for cross-validation.")),
                ("repeats", _("Repeats:"), _("How often the cross-validation is repeated with new folds.")),
                (
                    "permutations",
                    _("Permutations:"),
                    _("How often the labels are shuffled, for the test against chance."),
                ),
            )
        }
        self.seed = more.add(_("Seed:"), number(0, 0, 10**9), _("The same seed gives the same result."), "seed")

    def refresh(self) -> None:
        self.train_button.enabled = self.simulate_button.enabled = not self.status.busy
        self.simulate_button.setVisible(self.panel.modality != "ultrasound")
        optional = set().union(*RECIPE_SETTINGS.values())
        for name, control in (self.words | self.numbers | {"covariates": self.covariates}).items():
            control.enabled = name in RECIPE_SETTINGS[self.recipe.currentData] or name not in optional
        trained = self.parameters.get("Trained", {})
        self.report_button.enabled = bool(trained)
        self.results.show(trained.get("rows", []))

    def _simulate(self) -> None:
        def offer(cases: Path) -> None:
            for key, value in (("Cases", str(cases)), ("LabelSheet", ""), ("Targets", ""), ("ModelFolder", "")):
                self.parameters.set(key, value)
            self.status.say(_("These patients and their labels are simulated. Press Train, then Predict."))

        folder = Path(tempfile.mkdtemp(prefix="bsgi-simulated-", dir=slicer.app.temporaryPath))
        self.status.run(lambda: self.logic.simulate_cohort(folder).on_done(offer))

    def _train(self) -> None:
        cases = chosen_path(self.cases, _("a table of cases"))
        sheet = optional_path(self.sheet, _("a label sheet"))
        out = optional_path(self.out, _("a folder for the model")) or new_folder(cases, "model")
        self.status.run(
            lambda: self.logic.train(cases, out, sheet, **self._settings(cases)).on_done(partial(self._use, out))
        )

    def _settings(self, cases: Path) -> dict[str, Any]:
        """Only those that the recipe uses. A number that is the recipe's own is left unset, as older scenes have it."""
        own = RECIPE_SETTINGS[self.recipe.currentData]
        settings: dict[str, Any] = {name: listed(edit) for name, edit in self.words.items() if edit.enabled}
        settings |= {
            name: box.value for name, box in self.numbers.items() if box.value not in (0, own.get(name, box.value))
        }
        if "preset" in own and self.logic.preset and start_job("BSGIReceptorLib.work:names_images", cases).wait():
            settings["preset"] = self.logic.preset
        chosen = {"recipe": self.recipe.currentData, "patient": self.patient.text.strip(), "seed": self.seed.value}
        chosen |= {"site": self.site.text.strip(), "labels_patient": self.sheet_patient.text.strip()}
        chosen["unlisted"] = self.unlisted.currentData
        covariates = listed(self.covariates) if self.covariates.enabled else ()
        return settings | chosen | {"targets": listed(self.targets), "covariates": covariates}

    def _use(self, model: Path, metrics: dict[str, dict[str, Any]]) -> None:
        self.parameters.set("Trained", {"folder": str(model), "rows": result_rows(metrics)})
        user = self.panel.ultrasound if read_card(model).task == "ultrasound" else self.panel.prediction
        user.chooser.choose(model)
        self.parameters.set("Modality", user.modality)
        left_out = next(iter(metrics.values())).get("left_out")
        unused = _(" ⚠ Labelled rows not used: {count}. The report says why.").format(count=len(left_out or ()))
        self.status.say(
            _("The model is chosen above, and saved in {folder}.").format(folder=model) + (unused if left_out else "")
        )

    def _open_report(self) -> None:
        open_file(Path(self.parameters.get("Trained")["folder"]) / "report.html")
