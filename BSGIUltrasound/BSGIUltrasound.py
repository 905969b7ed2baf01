"""From a sonogram to outlines and BI-RADS categories. It shares its choices with BSGI Receptor's Ultrasound tab."""

from typing import Any

from slicer.i18n import tr as _

from bsgi.analysis import Settings
from bsgi_slicer.jobs.runner import warm_up
from bsgi_slicer.panels.cohort_section import CohortSection
from bsgi_slicer.panels.panel import Module, Panel, hand_over
from bsgi_slicer.scene.records import Node, write_record
from BSGIReceptorLib.logic import BSGIReceptorLogic
from BSGIReceptorLib.ultrasound_section import SonogramSection, UltrasoundSection
from BSGIUltrasoundLib.self_test import BSGIUltrasoundTest

__all__ = ["BSGIUltrasound", "BSGIUltrasoundTest", "BSGIUltrasoundWidget"]


class BSGIUltrasound(Module):
    def __init__(self, parent: Any) -> None:
        help_text = _(
            "Open a breast sonogram and press Find masses. Each mass gets an outline, a score and a BI-RADS category. "
            "Box or click one that was missed. Radiomic features and training are in BSGI Receptor."
        )
        super().__init__(parent, _("BSGI Ultrasound"), help_text, ("BSGICore", "BSGISegment", "BSGIReceptor"))


class BSGIUltrasoundWidget(Panel):
    logic_class = BSGIReceptorLogic

    @property
    def modality(self) -> str:
        return "ultrasound"

    def build(self) -> None:
        self.sonogram = SonogramSection(self)
        self.ultrasound = UltrasoundSection(self)
        self.cohort = CohortSection(self, lambda: Settings(model=self.ultrasound.chooser.model, modality="ultrasound"))

    def enter(self) -> None:
        super().enter()
        warm_up("BSGIReceptorLib.ultrasound_work:warm_up", self.ultrasound.chooser.model)

    def receive(self, volume: Node, segmentation: Node | None = None) -> None:
        self.logic.choose(volume, segmentation)

    def show_subject(self) -> None:
        self.logic.show()

    def edit_outlines(self) -> None:
        write_record(self.logic.volume, "ReturnTo", "BSGIUltrasound")
        hand_over("BSGISegment", self.logic.volume, self.logic.segmentation)
