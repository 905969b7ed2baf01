"""Scores and heatmaps for breast gamma and DCE-MRI studies, detector training, and cohorts."""

from typing import Any

from slicer.i18n import tr as _

from bsgi_slicer.panels.cohort_retraining import Retraining
from bsgi_slicer.panels.cohort_section import CohortSection
from bsgi_slicer.panels.panel import Module, Panel
from bsgi_slicer.scene.display import is_in_sight
from bsgi_slicer.scene.records import Node
from BSGIDetectLib.cohort_self_test import BSGIDetectCohortTest
from BSGIDetectLib.logic import BSGIDetectLogic
from BSGIDetectLib.mri_section import MRISection
from BSGIDetectLib.mri_self_test import BSGIDetectMRITest
from BSGIDetectLib.results_section import ResultsSection
from BSGIDetectLib.run_section import RunSection
from BSGIDetectLib.self_test import BSGIDetectTest
from BSGIDetectLib.study_section import StudySection
from BSGIDetectLib.training_section import DetectorTraining, ViewLabels

__all__ = [
    "BSGIDetect",
    "BSGIDetectCohortTest",
    "BSGIDetectLogic",
    "BSGIDetectMRITest",
    "BSGIDetectTest",
    "BSGIDetectWidget",
]


class BSGIDetect(Module):
    def __init__(self, parent: Any) -> None:
        help_text = _(
            "Load a breast gamma study and press Run. Each breast gets a score, and each view a heatmap. "
            "The models that come with BSGI were trained on simulated images. You can train one on your own cases."
        )
        super().__init__(parent, _("BSGI Detect"), help_text)


class BSGIDetectWidget(Panel):
    logic_class = BSGIDetectLogic

    @property
    def modality(self) -> str:
        return self.logic.modality

    def build(self) -> None:
        self.add_tabs({"gamma": _("Gamma"), "mri": _("DCE-MRI")}, self._choose_tab)
        self.study = StudySection(self)
        self.run = RunSection(self)
        self.results = ResultsSection(self.run)
        self.mri = MRISection(self)
        self.labels = ViewLabels(self)
        self.training = DetectorTraining(self)
        self.cohort = CohortSection(self, self.logic.settings)
        self.cohort.retraining = Retraining(self.cohort, self.run.chooser.choose, self.training.schedule)

    def receive(self, volume: Node, segmentation: Node | None = None) -> None:
        self.logic.add_volume(volume)
        self.logic.show(self.logic.views())

    def show_subject(self) -> None:
        if self.modality == "gamma":
            if (views := self.logic.views()) and not any(map(is_in_sight, views)):
                self.logic.show(views)
        elif (exam := self.mri.mri.volume) and not is_in_sight(exam):
            self.mri.results.show_first()

    def _choose_tab(self, modality: str) -> None:
        self.parameters.set("Modality", modality)
        self.show_subject()
