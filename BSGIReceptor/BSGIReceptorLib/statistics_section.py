"""The statistics of a table of readers' ratings or models' scores, as `bsgi evaluate` gives them."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section, chosen_path, optional_path
from bsgi_slicer.panels.widgets import Note, Widget, open_file, table_picker
from BSGIReceptorLib.table_fields import add_label_fields, add_patient_field, listed, new_folder

_LISTS = ("score", "rater", "threshold", "margin", "time", "positive", "negative")


class ReaderStudy(Section):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Compare readers and models"), collapsed=True)
        tip = _("A row for each reading, with the columns reader, case and perhaps method. Or a row for each case.")
        self.table = self.add(_("Table:"), table_picker(), tip, "Readings")
        self.options: dict[str, Widget] = {}
        self._field(self, "label", _("Truth column:"), _("What pathology or follow-up found."), "label")
        tip = _("The column of ratings, then any model's scores, separated by commas. Higher means positive.")
        self._field(self, "score", _("Score columns:"), tip, "score")
        tip = _("If each reader has a column of their own: those columns, separated by commas.")
        self._field(self, "rater", _("Reader columns:"), tip)

        more = self.advanced()
        tip = _("A table by patient with the truth, if the first table lacks it.")
        self.sheet = more.add(_("Label sheet:"), table_picker(), tip, "ReadingsSheet", "labels")
        for name, label, tip in (
            ("threshold", _("Positive from:"), _("A number, a BI-RADS category or youden. Blank: 0.5 or BI-RADS 4.")),
            ("margin", _("Margin:"), _("For a test of non-inferiority: how much worse is acceptable, such as 0.05.")),
            ("time", _("Time columns:"), _("Reading times to compare.")),
            ("reader", _("Who read it:"), _("That column, if it is not called reader.")),
            ("method", _("How it was read:"), _("That column, if it is not called method.")),
            ("case", _("What was read:"), _("That column, if it is not called case.")),
        ):
            self._field(more, name, label, tip)
        self.options |= add_label_fields(more, "Readings") | {"patient": add_patient_field(more, "ReadingsPatient")}

        tip = _("Compute AUROC, sensitivity and specificity, and compare the methods with each other and the models.")
        self.compare_button = self.button(_("Compare"), tip, self._compare)
        tip = _("Open the report in the browser. It has each reader's figures.")
        self.report_button = self.button(_("Statistics report"), tip, self._open_report)
        self.add_buttons(self.compare_button, self.report_button)
        self.summary = self.add("", Note(), _("Brackets hold 95% confidence intervals."))

    def _field(self, section: Section, name: str, label: str, tip: str, usual: str = "") -> None:
        self.options[name] = section.add(label, qt.QLineEdit(), tip, f"Readings{name.title()}", name)
        self.options[name].placeholderText = usual

    def refresh(self) -> None:
        done = self._done()
        self.compare_button.enabled = not self.status.busy
        self.report_button.enabled = bool(done)
        self.summary.say("\n".join(map(_as_paragraph, done.get("lines", ()))).strip())

    def _inputs(self) -> list[str]:
        return [self.table.currentPath, self.sheet.currentPath, *(edit.text for edit in self.options.values())]

    def _done(self) -> dict[str, Any]:
        """The last result, while the fields still say what it was made from."""
        done = self.parameters.get("Compared", {})
        return done if done.get("inputs") == self._inputs() else {}

    def _compare(self) -> None:
        self.parameters.set("Compared", {})
        table = chosen_path(self.table, _("a table of ratings or scores"))
        given = {name: listed(edit) if name in _LISTS else edit.text.strip() for name, edit in self.options.items()}
        options: dict[str, Any] = {name: value for name, value in given.items() if value}
        options["labels"] = optional_path(self.sheet, _("a label sheet"))
        out = new_folder(table, "statistics")
        show = partial(self._show, out, self._inputs())
        self.status.run(lambda: self.logic.evaluate(table, out, **options).on_done(show))

    def _show(self, out: Path, inputs: list[str], lines: list[str]) -> None:
        lines = [self.status.in_panel_words(line) for line in lines]
        self.parameters.set("Compared", {"folder": str(out), "inputs": inputs, "lines": lines})
        self.status.say(_("Saved in {folder}.").format(folder=out))

    def _open_report(self) -> None:
        open_file(Path(self._done()["folder"]) / "report.html")


def _as_paragraph(line: str) -> str:
    """The command's indents are lost where a line wraps, so they become gaps and bullets."""
    return f"• {line.strip()}" if line.startswith("    ") else f"\n{line.strip()}"
