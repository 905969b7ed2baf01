"""One click to a lesion outline and its uptake measurements.

Slicer imports this file at start-up, so whatever needs SciPy is imported when the panel or the logic is first used.
"""

from typing import Any

import slicer
from slicer.i18n import tr as _

from bsgi_slicer.panels.panel import Module, Panel
from bsgi_slicer.scene.records import Node
from BSGISegmentLib import new_effect
from BSGISegmentLib.self_test import BSGISegmentTest

__all__ = ["BSGISegment", "BSGISegmentTest", "BSGISegmentWidget"]


def __getattr__(name: str) -> Any:
    if name != "BSGISegmentLogic":
        raise AttributeError(f"module 'BSGISegment' has no attribute {name!r}")
    from BSGISegmentLib.logic import BSGISegmentLogic

    return BSGISegmentLogic


class BSGISegment(Module):
    def __init__(self, parent: Any) -> None:
        help_text = _(
            "Choose a view and press Apply, or click a lesion, for its outline. Size and uptake are measured as you "
            "edit. The effect is also in the Segment Editor, as BSGI lesion."
        )
        super().__init__(parent, _("BSGI Segment"), help_text, ("BSGICore", "Segmentations"))
        slicer.app.connect("startupCompleted()", self._register_effect)

    def _register_effect(self) -> None:
        new_effect().self().register()


class BSGISegmentWidget(Panel):
    is_open = False

    @property
    def modality(self) -> str:
        return self.logic.modality

    def setup(self) -> None:
        self.logic_class = __getattr__("BSGISegmentLogic")
        super().setup()

    def build(self) -> None:
        from bsgi.analysis import Settings
        from bsgi_slicer.panels.cohort_section import CohortSection
        from BSGISegmentLib.entry_sections import AcquisitionSection, LexiconSection
        from BSGISegmentLib.export_section import ExportSection
        from BSGISegmentLib.measure_section import MeasureSection
        from BSGISegmentLib.outline_section import OutlineSection

        self.outline = OutlineSection(self)
        self.measure = MeasureSection(self)
        self.lexicon = LexiconSection(self)
        self.acquisition = AcquisitionSection(self)
        self.export = ExportSection(self)
        self.cohort = CohortSection(self, lambda: Settings.outlined_as(self.outline.tool.options.settings()))
        for section in (self.measure, self.lexicon, self.acquisition, self.export, self.cohort):
            section.modality = "gamma"
        # In this order, for the default button.
        self.measure.listeners += [self.outline.follow_outlines, self.cohort.refresh]

    def enter(self) -> None:
        self.is_open = True
        self.logic.select(self.logic.volume or _volume_in_view())
        super().enter()
        self.outline.editor.installKeyboardShortcuts()
        self.outline.activate()

    def exit(self) -> None:
        self.is_open = False
        self.outline.editor.setActiveEffect(None)
        self.outline.editor.uninstallKeyboardShortcuts()
        self.outline.editor.removeViewObservations()
        self.measure.update()
        self.logic.leave()

    def cleanup(self) -> None:
        if self.is_open:  # on Reload
            self.exit()
        self.outline.stop()
        self.measure.stop()
        super().cleanup()

    def receive(self, volume: Node, segmentation: Node | None = None) -> None:
        self.logic.select(volume, segmentation)
        self.outline.edit(None)


def _volume_in_view() -> Node | None:
    layout = slicer.app.layoutManager()
    view = layout.sliceWidget("Red") if layout else None
    volume_id = view.mrmlSliceCompositeNode().GetBackgroundVolumeID() if view else None
    return slicer.mrmlScene.GetNodeByID(volume_id) if volume_id else None
