"""A BI-RADS category for an outlined mass, its reasons, and help with the outline."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from slicer.i18n import tr as _

from bsgi_slicer.panels.models import ModelChooser
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Note, row
from BSGIReceptorLib import ultrasound_logic
from BSGIReceptorLib.point_picker import PointPicker

if TYPE_CHECKING:
    from bsgi.ultrasound import Assessment

_SLIGHT, _STRONG = 0.15, 0.7  # log-odds


class UltrasoundSection(Section):
    modality = "ultrasound"

    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Ultrasound BI-RADS"))
        self.assessments: dict[str, Assessment] = {}
        self._assessed_for: tuple[Any, ...] = ()
        self.picker = PointPicker(lambda points: self.attempt(lambda: self._propose(points)))
        self.chooser = ModelChooser(self, ["ultrasound"], "UltrasoundModel")
        self.click_button = self.button(
            _("Click a mass"), _("Propose an outline around a click."), lambda: self._pick(1)
        )
        self.box_button = self.button(
            _("Box a mass"), _("Propose an outline in a box. It is the more accurate."), lambda: self._pick(2)
        )
        self.edit_button = self.button(
            _("Correct…"), _("Edit the outline with the Segment Editor's tools."), panel.edit_outlines
        )
        self.assess_button = self.button(_("Assess"), _("Score the chosen segments."), self._assess)
        self.add("", row(self.click_button, self.box_button, self.edit_button), "")
        self.add_buttons(self.assess_button)
        self.table = ResultTable(self._show_reasons)
        self.add("", self.table.widget, _("Choose a row to see its reasons."))
        self.steadiness = self.add("", Note(), _("The outline is moved by about a tenth of the mass's radius."))
        self.reasons = ResultTable()
        self.add("", self.reasons.widget, _("What was measured, in the words of the BI-RADS lexicon."))

    def refresh(self) -> None:
        if self.assessments and self._assessed_for != self._state():
            self._show({})
        has_image, has_outline = bool(self.logic.volume), bool(self.logic.volume and self.logic.segmentation)
        self.click_button.enabled = self.box_button.enabled = has_image and not self.status.busy
        self.edit_button.enabled = has_outline
        self.assess_button.enabled = has_outline and not self.status.busy
        self.steadiness.setVisible(bool(self.assessments))
        self.suggest(self.assess_button if self.logic.segment_names() else self.box_button)

    def _state(self) -> tuple[Any, ...]:
        return self.logic.inputs_state(), self.chooser.model

    def _pick(self, count: int) -> None:
        self.picker.start(count)
        self.status.say(_("Click inside the mass.") if count == 1 else _("Click two opposite corners of a tight box."))

    def _propose(self, points: list[list[float]]) -> None:
        ultrasound_logic.propose_outline(self.logic, points)
        self.status.say(_("Correct the outline first: a proposal misses spikes and corners, which lowers the score."))

    def _assess(self) -> None:
        def show(found: "dict[str, Assessment | str]") -> None:
            self._assessed_for = state
            self._show(found)

        self.picker.stop()
        self.status.run(lambda: ultrasound_logic.assess(self.logic, self.chooser.model).on_done(show))
        state = self._state()  # once the outlines have been read, which can touch them

    def _show(self, found: "dict[str, Assessment | str]") -> None:
        self.assessments = {name: each for name, each in found.items() if not isinstance(each, str)}
        meanings = {"3": _("probably benign"), "4": _("suspicious"), "5": _("highly suggestive")}
        rows = [
            [name, f"{each.score:.2f}", f"{each.category}, {meanings[each.category]}"]
            for name, each in self.assessments.items()
        ]
        self.table.show([_("Segment"), _("Score"), _("BI-RADS")], rows)
        notes = [each for each in found.values() if isinstance(each, str)]
        notes += [f"{name}: {flag}" for name, each in self.assessments.items() for flag in each.flags]
        self.status.say("\n".join(f"⚠ {text}" for text in notes))
        self.steadiness.setVisible(bool(rows))
        self.reasons.show([], [])
        if rows:
            self.table.select(0)
            self._show_reasons(0)

    def _show_reasons(self, index: int) -> None:
        from bsgi.ultrasound import HEADINGS

        found = list(self.assessments.values())[index]
        rows = [
            [title, found.findings.get(heading, ""), _contribution_text(found.contributions.get(heading))]
            for heading, title in HEADINGS.items()
            if heading in found.findings or heading in found.contributions
        ]
        tips = ["", "", _("How this heading's measurements move the score from that of a typical mass.")]
        self.reasons.show([_("Lexicon"), _("Finding"), _("Weighs")], rows, tips)
        self.steadiness.say(_steadiness_text(found))


def _contribution_text(contribution: float | None) -> str:
    if contribution is None:
        return ""
    if abs(contribution) < _SLIGHT:
        return _("little")
    if contribution > 0:
        return _("▲▲ strongly suspicious") if contribution > _STRONG else _("▲ suspicious")
    return _("▼▼ strongly benign") if contribution < -_STRONG else _("▼ benign")


def _steadiness_text(found: "Assessment") -> str:
    others = Counter(category for category in found.other_categories if category != found.category)
    values = {"total": len(found.other_scores), "low": min(found.other_scores), "high": max(found.other_scores)}
    if not others:
        text = _("The category holds for {total} slightly different outlines (scores {low:.2f} to {high:.2f}).")
    else:
        text = _(
            "⚠ {count} of {total} slightly different outlines give BI-RADS {other} (scores {low:.2f} to {high:.2f})."
        )
    return text.format(count=others.total(), other=" or ".join(sorted(others)), **values)
