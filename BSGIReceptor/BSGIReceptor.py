"""Radiomic features of outlined lesions, and classifiers of receptor status trained on them."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from bsgi.analysis import Settings
from bsgi_slicer.jobs.runner import warm_up
from bsgi_slicer.panels.cohort_section import CohortSection
from bsgi_slicer.panels.panel import Module, Panel, hand_over
from bsgi_slicer.scene.records import Node, write_record
from BSGIReceptorLib.cohort_prediction import CohortPrediction
from BSGIReceptorLib.label_section import LesionLabels
from BSGIReceptorLib.lesion_section import LesionSection
from BSGIReceptorLib.logic import BSGIReceptorLogic
from BSGIReceptorLib.prediction_section import PredictionSection
from BSGIReceptorLib.self_test import BSGIReceptorTest
from BSGIReceptorLib.statistics_section import ReaderStudy
from BSGIReceptorLib.training_section import ClassifierTraining
from BSGIReceptorLib.ultrasound_section import UltrasoundSection
from BSGIReceptorLib.validation_section import OutsideValidation

__all__ = ["BSGIReceptor", "BSGIReceptorLogic", "BSGIReceptorTest", "BSGIReceptorWidget"]


class BSGIReceptor(Module):
    def __init__(self, parent: Any) -> None:
        help_text = _(
            "Choose an image and its outlines to see their radiomic features. Gather labelled cases, train a "
            "classifier on them, and predict ER, PR and HER2. No receptor model comes with BSGI, because no real gamma "
            "images are public. To try the steps, press Simulated cohort."
        )
        super().__init__(parent, _("BSGI Receptor"), help_text, ("BSGICore", "BSGISegment"))


class BSGIReceptorWidget(Panel):
    logic_class = BSGIReceptorLogic

    def build(self) -> None:
        tabs = {"gamma": _("Gamma or MRI"), "ultrasound": _("Ultrasound")}
        self.add_tabs(tabs, partial(self.parameters.set, "Modality"))
        self.lesions = LesionSection(self)
        self.prediction = PredictionSection(self)
        self.ultrasound = UltrasoundSection(self)
        self.training = ClassifierTraining(self)
        self.validation = OutsideValidation(self)
        self.readers = ReaderStudy(self)
        self.labels = LesionLabels(self)
        self.cohort = CohortSection(self, self._cohort_settings)
        self.cohort_prediction = CohortPrediction(self.cohort, self.prediction.chooser)

    def enter(self) -> None:
        super().enter()
        warm_up("BSGIReceptorLib.work")

    def receive(self, volume: Node, segmentation: Node | None = None) -> None:
        self.logic.choose(volume, segmentation)

    def show_subject(self) -> None:
        self.logic.show()

    def edit_outlines(self) -> None:
        if self.modality == "ultrasound":  # a picture does not say so itself
            write_record(self.logic.volume, "Modality", "US")
        write_record(self.logic.volume, "ReturnTo", "BSGIReceptor")
        hand_over("BSGISegment", self.logic.volume, self.logic.segmentation)

    def _cohort_settings(self) -> Settings:
        return Settings(preset=self.logic.preset or Settings.preset)
