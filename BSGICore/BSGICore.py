"""The hidden module that the others depend on. Its folder puts `bsgi` and `bsgi_slicer` on Slicer's path.

Slicer imports modules in alphabetical order, whatever their dependencies, so this one's name must sort first.
"""

from typing import Any

import slicer
from slicer.i18n import tr as _

from bsgi_slicer.dicom_plugin import BSGIPlugin
from bsgi_slicer.panels.panel import Module
from bsgi_slicer.scene.loading import load_demo
from bsgi_slicer.scene.observers import SceneObserver


class BSGICore(Module):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent, _("BSGI Core"), _("Loads planar gamma images, and the demo study."), ())
        parent.hidden = True
        if not hasattr(slicer.modules, "dicomPlugins"):  # the DICOM module may come later
            slicer.modules.dicomPlugins = {}
        slicer.modules.dicomPlugins["BSGIPlugin"] = BSGIPlugin
        slicer.app.connect("startupCompleted()", self._on_startup)

    def _on_startup(self) -> None:
        import SampleData

        self.observer = SceneObserver()
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="BSGI",
            sampleName="BSGI study (simulated)",
            uris="",  # nothing is downloaded, but Slicer wants one of each
            fileNames="",
            nodeNames="",
            customDownloader=_simulate_demo,
            thumbnailFileName=self.resourcePath("Icons/BSGIDemo.png"),
        )


def _simulate_demo(_source: object) -> None:
    with slicer.util.tryWithErrorDisplay(_("The demo study could not be made."), waitCursor=True):
        load_demo().wait()
