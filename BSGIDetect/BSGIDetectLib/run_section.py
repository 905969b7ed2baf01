"""Choosing a model, and the button that runs it."""

import qt
from slicer.i18n import tr as _

from bsgi.models import Occlusion
from bsgi_slicer.jobs import packages
from bsgi_slicer.jobs.runner import warm_up
from bsgi_slicer.panels.models import ModelChooser
from bsgi_slicer.panels.panel import Panel
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.widgets import choice, folder_picker, number
from BSGIDetectLib.logic import torch_need
from BSGIDetectLib.results import result_of


class RunSection(Section):
    modality = "gamma"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _("Detection"))
        self.chooser = ModelChooser(self, ["detector"])

        more, usual = self.advanced(), Occlusion()
        kinds = choice({"own": _("The model's own"), "occlusion": _("Occlusion")})
        tip = _("The default model marks lesions itself. Occlusion hides each part in turn, and is slower.")
        self.heatmap = more.add(_("Heatmap:"), kinds, tip, "Heatmap")
        self.occlusion = [
            more.add(label, control, tip, f"Occlusion{key}")
            for key, label, control, tip in (
                ("Window", _("Window:"), number(usual.window, 1, 32), _("The size of the hidden square, in pixels.")),
                ("Stride", _("Stride:"), number(usual.stride, 1, 32), _("How far it moves, at most its size.")),
                ("Fill", _("Fill:"), number(usual.fill, 0, 5, 0.1), _("Its value, as a share of the mean.")),
            )
        ]
        tip = _("Images that are unlike those in training then get a score, with a warning.")
        self.unsuitable = more.add("", qt.QCheckBox(_("Score unsuitable images too")), tip, "AllowUnsuitable")
        devices = choice({"auto": _("Automatic"), "cpu": "CPU", "cuda": "CUDA", "mps": "Apple MPS"})
        more.add(_("Device:"), devices, _("Automatic uses an NVIDIA card if PyTorch finds one."), "Device")
        tip = _("Each report gets a new folder in here, with its tables and NRRD files. Blank: a temporary folder.")
        self.reports = more.add(_("Keep reports in:"), folder_picker(), tip, "Reports")

        tip = _("Score each view and breast, then draw the heatmaps.")
        self.run_button = self.button(_("Run"), tip, self._run)
        self.add_buttons(self.run_button)
        self._warmed = False

    def _run(self) -> None:
        packages.offer_for_speed(torch_need(self.logic.settings()))
        self.status.run(self.logic.start_run)

    def refresh(self) -> None:
        views = self.logic.views()
        self.run_button.enabled = bool(views) and not self.status.busy
        for control in self.occlusion:
            control.enabled = self.heatmap.currentData == "occlusion"
        if views and not all(map(result_of, views)):
            self.suggest(self.run_button)
            if not self._warmed:  # the network loads while the user checks the views
                self._warmed = True
                warm_up("bsgi.analysis:score_study", [])
