"""From a sonogram to its masses, each with a BI-RADS category and the reasons."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _

from bsgi_slicer.jobs.job import Job
from bsgi_slicer.panels.models import ModelChooser
from bsgi_slicer.panels.point_picker import PointPicker
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Note, node_selector, row
from bsgi_slicer.scene.records import Node, scene_is_changing
from BSGIReceptorLib import ultrasound_logic

if TYPE_CHECKING:
    from bsgi.ultrasound import Assessment

_SLIGHT, _STRONG = 0.15, 0.7  # log-odds


class SonogramSection(Section):
    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Sonogram"))
        volumes = node_selector("vtkMRMLScalarVolumeNode")
        volumes.connect("currentNodeChanged(vtkMRMLNode*)", self._on_volume)  # before the choice is stored
        self.volume = self.add(_("Image:"), volumes, _("A B-mode picture or clip, with the skin at the top."), "Volume")
        self.open_button = self.button(_("Open…"), _("Open a picture or a DICOM file."), self._ask)
        self.add_buttons(self.open_button)

    def refresh(self) -> None:
        self.suggest(self.open_button)

    def _ask(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), _("Open a sonogram")):
            self.status.run(lambda: ultrasound_logic.open_sonogram(self.logic, path))

    def _on_volume(self, volume: Node | None) -> None:
        if volume not in (None, self.logic.volume) and volume.GetImageData() and not scene_is_changing():
            ultrasound_logic.show_sonogram(self.logic, volume)


class UltrasoundSection(Section):
    modality = "ultrasound"

    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Ultrasound BI-RADS"))
        self.assessments: dict[str, Assessment] = {}
        self._assessed_for: tuple[Any, ...] = ()
        self.picker = PointPicker(self, self._propose)
        self.chooser = ModelChooser(self, ["ultrasound"], "UltrasoundModel")
        self.find_button = self.button(_("Find masses"), _("Outline and assess every mass."), self._find)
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
        self.add("", self.find_button, _("Outline and assess every mass."))
        self.add("", row(self.box_button, self.click_button), "")
        self.add_buttons(self.edit_button, self.assess_button)
        self.table = ResultTable(self._show_reasons)
        self.add("", self.table.widget, _("Choose a row to see its reasons."))
        self.steadiness = self.add("", Note(), _("The outline is moved by about a tenth of the mass's radius."))
        self.reasons = ResultTable()
        self.add("", self.reasons.widget, _("What was measured, in the words of the BI-RADS lexicon."))

    def refresh(self) -> None:
        if self.assessments and self._assessed_for != self._state():
            self._show({})
        has_image, has_outline = bool(self.logic.volume), bool(self.logic.volume and self.logic.segmentation)
        for button in (self.find_button, self.box_button, self.click_button):
            button.enabled = has_image and not self.status.busy
        self.edit_button.enabled = has_outline
        self.assess_button.enabled = has_outline and not self.status.busy
        self.steadiness.setVisible(bool(self.assessments))
        if has_image:
            self.suggest(self.assess_button if self.logic.segment_names() else self.find_button)

    def _state(self) -> tuple[Any, ...]:
        return self.logic.inputs_state(), self.chooser.model

    def _pick(self, count: int) -> None:
        request = (
            _("Click inside the mass.") if count == 1 else _("Click two opposite corners of a box round the mass.")
        )
        self.picker.start(count, request)

    def _find(self) -> None:
        self._outline_and_assess(lambda: ultrasound_logic.find_masses(self.logic, self.chooser.model))

    def _propose(self, points: list[list[float]]) -> None:
        self._outline_and_assess(lambda: ultrasound_logic.propose_outline(self.logic, points, self.chooser.model))

    def _outline_and_assess(self, start: Callable[[], Job]) -> None:
        def go_on() -> None:
            if not job or job.error or self.logic.volume is not volume:
                return
            if (proposed := job.wait()).masks:
                self.attempt(self._assess)
            else:
                self.status.say(
                    "\n".join([*(f"⚠ {flag}" for flag in proposed.flags), _("Box or click any that you see.")])
                )

        volume = self.logic.volume
        self.picker.stop()
        self.status.run(start)
        if job := self.status.job:
            job.on_finished(go_on)

    def _assess(self) -> None:
        def show(found: "dict[str, Assessment | str]") -> None:
            self._assessed_for = state
            self._show(found if state == self._state() else {})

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
        owners = defaultdict(list)
        for name, each in self.assessments.items():
            for flag in each.flags:
                owners[flag].append(name)
        notes += [flag if len(names) == len(found) else f"{', '.join(names)}: {flag}" for flag, names in owners.items()]
        self.status.say("\n".join(f"⚠ {text}" for text in notes))
        self.steadiness.setVisible(bool(rows))
        self.reasons.show([], [])
        if rows:
            self._show_colours()
            self.table.select(0)
            self._show_reasons(0)

    def _show_colours(self) -> None:
        """By which a row's outline is known in the picture."""
        ids = {name: each for each, name in self.logic.segment_names().items()}
        for index, name in enumerate(self.assessments):
            if name in ids:
                colour = self.logic.segmentation.GetSegmentation().GetSegment(ids[name]).GetColor()
                self.table.widget.item(index, 0).setData(qt.Qt.DecorationRole, qt.QColor.fromRgbF(*colour))
        self.table.widget.resizeColumnToContents(0)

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
        return _("▲▲ suspicious") if contribution > _STRONG else _("▲ suspicious")
    return _("▼▼ benign") if contribution < -_STRONG else _("▼ benign")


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
