"""Training a classifier on a cohort, and how well it validated."""

import tempfile
from itertools import count
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from bsgi.classifiers.settings import LIMITS, ClassifierSettings
from bsgi.models.card import read_card
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Widget, choice, folder_picker, number, open_file, table_picker


class TrainingSection(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Train a classifier"))
        tip = _("A cohort gathered above, any feature table, or a table with the columns image, mask and patient.")
        self.cases = self.add(_("Cases:"), table_picker(), tip, "Cases")
        tip = _("A table of labels by patient, if they are not among the cases' own columns.")
        self.sheet = self.add(_("Label sheet:"), table_picker(), tip, "LabelSheet")
        tip = _("The two-class columns to predict, separated by commas.")
        self.targets = self.add(_("Predict:"), qt.QLineEdit(), tip, "Targets")
        self.targets.placeholderText = _("label, or ER, PR, HER2")
        self._add_settings(self.advanced())

        self.train_button = self.button(_("Train"), _("Train and validate. Slicer stays usable."), self._train)
        tip = _("Open the training report in the browser.")
        self.report_button = self.button(_("Report"), tip, self._open_report)
        tip = _("Simulate 80 patients with invented labels, and one more to predict. It says nothing of real tumours.")
        self.simulate_button = self.button(_("Simulated cohort"), tip, self._simulate)
        self.add_buttons(self.train_button, self.report_button, self.simulate_button)
        self.results = ResultTable()
        self.add("", self.results.widget, _("How each target did on patients that its model had not seen."))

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
        self.words = {
            name: more.add(label, qt.QLineEdit(), tip, name.title())
            for name, label, tip in (
                ("positive", _("Positive values:"), _("Labels that mean positive, if not the usual words.")),
                ("unlabelled", _("Unlabelled values:"), _("Labels of neither class, such as a code for borderline.")),
                ("keep", _("Keep columns:"), _("Columns to use though they look like identifiers or labels.")),
                ("drop", _("Drop columns:"), _("Columns that must not become features.")),
            )
        }
        tip = _("The column of patient IDs, if it has an unusual name.")
        self.patient = more.add(_("Patient column:"), qt.QLineEdit(), tip, "PatientColumn")
        tip = _("Outer folds of cross-validation by patient.")
        self.folds = more.add(_("Folds:"), number(0, 0, LIMITS["folds"][1]), tip, "folds")
        self.folds.specialValueText = _("Automatic")
        usual = ClassifierSettings()
        self.numbers = {
            name: more.add(label, number(getattr(usual, name), LIMITS[name][0], min(LIMITS[name][1], 10**9)), tip, name)
            for name, label, tip in (
                ("repeats", _("Repeats:"), _("How often the cross-validation is repeated with new folds.")),
                ("permutations", _("Permutations:"), _("Shuffles of the labels for the test against chance.")),
                ("seed", _("Seed:"), _("Seed of the random choices.")),
            )
        }

    def refresh(self) -> None:
        self.train_button.enabled = self.simulate_button.enabled = not self.status.busy
        trained = self.parameters.get("Trained", {})
        self.report_button.enabled = bool(trained)
        self.results.show([_("Target"), _("AUROC (95% CI)"), _("Verdict")], trained.get("rows", []))

    def _simulate(self) -> None:
        def offer(cases: Path) -> None:
            for key, value in (("Cases", str(cases)), ("LabelSheet", ""), ("Targets", ""), ("ModelFolder", "")):
                self.parameters.set(key, value)
            self.status.say(_("These patients and their labels are simulated. Press Train, then Predict."))

        folder = Path(tempfile.mkdtemp(prefix="bsgi-simulated-", dir=slicer.app.temporaryPath))
        self.status.run(lambda: self.logic.simulate_cohort(folder).on_done(offer))

    def _train(self) -> None:
        cases = chosen_path(self.cases, _("a table of cases"))
        sheet = chosen_path(self.sheet, _("a label sheet")) if self.sheet.currentPath.strip() else None
        out = chosen_path(self.out, _("a folder for the model")) if self.out.currentPath.strip() else _new_folder(cases)
        get = self.parameters.get
        settings = {
            "targets": _listed(self.targets),
            "recipe": self.recipe.currentData,
            "preset": get("ParameterFile", "") if get("Preset") == "file" else get("Preset", ""),
            "patient": self.patient.text.strip(),
            "folds": self.folds.value or None,
            **{name: _listed(edit) for name, edit in self.words.items()},
            **{name: box.value for name, box in self.numbers.items()},
        }
        self.status.run(lambda: self.logic.train(cases, out, sheet, **settings).on_done(lambda m: self._use(out, m)))

    def _use(self, model: Path, metrics: dict[str, dict[str, Any]]) -> None:
        rows = [[target, *_summary(figures)] for target, figures in metrics.items()]
        self.parameters.set("Trained", {"folder": str(model), "rows": rows})
        user = self.panel.ultrasound if read_card(model).task == "ultrasound" else self.panel.prediction
        user.chooser.choose(model)
        left_out = next(iter(metrics.values())).get("left_out")
        unused = _(" {count} labelled rows could not be used: see the report.").format(count=len(left_out or ()))
        self.status.say(_("Saved in {folder}.").format(folder=model) + (unused if left_out else ""))

    def _open_report(self) -> None:
        open_file(Path(self.parameters.get("Trained")["folder"]) / "report.html")


def _listed(edit: Widget) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, edit.text.split(","))))


def _new_folder(cases: Path) -> Path:
    folders = (cases.with_name(f"{cases.stem}-model-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def _summary(figures: dict[str, Any]) -> tuple[str, str]:
    if figures.get("auroc") is None:
        return "", figures.get("reason", "")
    low, high = figures["auroc_ci95"]
    verdicts = {True: _("Better than chance"), False: _("No better than chance"), None: ""}
    return f"{figures['auroc']:.2f} ({low:.2f} to {high:.2f})", verdicts[figures.get("better_than_chance")]
