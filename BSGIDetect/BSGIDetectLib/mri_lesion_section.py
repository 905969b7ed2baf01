"""The controls with which the user gives a lesion, and the thresholds of its functional volume."""

import qt
import slicer
from slicer.i18n import tr as _

from bsgi_slicer.panels.point_picker import PointPicker
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.widgets import Widget, node_selector, number, row, signals_blocked
from bsgi_slicer.scene.records import Node, scene_is_changing
from BSGIDetectLib.mri_lesions import MRILesions
from BSGIDetectLib.mri_logic import MRILogic
from BSGIDetectLib.mri_results import MRIResults

_SEGMENT_EVENTS = ("SourceRepresentationModified", "SegmentAdded", "SegmentRemoved", "SegmentsOrderModified")


class MRILesionControls:
    """Adds its rows to `section`, and keeps `results` up to date with every edit, in whichever module it is made."""

    def __init__(self, section: Section, mri: MRILogic, results: MRIResults) -> None:
        self._section, self._mri, self._results, self.lesions = section, mri, results, MRILesions(mri)
        self.picker = PointPicker(section, self.use_points)
        self._observed: dict[Node, list[int]] = {}
        self._timer = qt.QTimer(section.box)
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", lambda: section.attempt(self.update))
        actions = {
            _("Click"): (_("Then click on a lesion in a slice view."), lambda: self._pick(1)),
            _("Box"): (_("Then click two opposite corners. The box can be dragged afterwards."), lambda: self._pick(2)),
            _("Edit"): (_("Paint or erase in the Segment Editor. The status bar shows the FTV."), self._edit),
        }
        buttons = [section.button(text, *action) for text, action in actions.items()]
        self.buttons = section.add(_("Give a lesion:"), row(*buttons), _("It becomes its breast's index lesion."))
        self.more = more = Section(section.panel, _("Lesions and FTV"), collapsed=True, inside=section)
        more.status = section.status
        tip = _("Each of its segments is measured as a lesion.")
        self.segments = more.add(_("Segments:"), node_selector("vtkMRMLSegmentationNode"), tip)
        self.segments.connect("currentNodeChanged(vtkMRMLNode*)", self._use_segments)
        tip = _("The lesion is outlined in this ROI, and its FTV is counted in all of it, as in I-SPY.")
        self.box = more.add(_("Box:"), node_selector("vtkMRMLMarkupsROINode"), tip)
        self.box.connect("currentNodeChanged(vtkMRMLNode*)", self._use_box)
        self._thresholds = self._add_thresholds(more)

    def _add_thresholds(self, more: Section) -> dict[str, Widget]:
        controls = {
            "enhancement": (_("Enhancement:"), number(70, 0, 1000, 5, "%"), _("The least early rise.")),
            "ratio": (_("SER:"), number(0.0, 0, 5, 0.1), _("The least signal enhancement ratio.")),
            "background": (_("Background:"), number(60, 0, 100, 5, "%"), _("The least signal before contrast.")),
            "neighbours": (_("Neighbours:"), number(4, 0, 26), _("The fewest neighbours that enhance too.")),
        }
        return {name: more.add(*control, f"MRIFTV{name.title()}") for name, control in controls.items()}

    @property
    def thresholds(self) -> dict[str, float]:
        return {name: control.value for name, control in self._thresholds.items()}

    def refresh(self) -> None:
        is_live = self.lesions.can_measure
        self._section.show_rows(is_live, self.buttons)
        self.more.is_empty = not is_live
        with signals_blocked(self.segments, self.box):
            self.segments.setCurrentNode(self._mri.node("regions"))
            self.box.setCurrentNode(self._mri.node("box"))
        self._watch([self._mri.node("regions"), self._mri.node("box")] if is_live else [])
        if is_live and self.thresholds != self._mri.record["ftv"]:
            self._soon()

    def use_points(self, points: list[list[float]]) -> None:
        """One point in RAS is a click, and two are a box."""
        if len(points) == 1:
            self.lesions.outline_at(points[0])
        else:
            self._mri.use_box(self.lesions.add_box(points))
        self.update()
        self._section.panel.refresh()
        self._results.choose_first()

    def update(self) -> None:
        if scene_is_changing() or not self.lesions.can_measure:
            return
        try:
            if (box := self._mri.node("box")) and box.GetNumberOfDefinedControlPoints():
                self.lesions.outline_in(box)
        finally:
            if self.lesions.measure(self.thresholds):
                self._results.refresh()
                slicer.util.showStatusMessage("; ".join(self._results.headlines()), 10_000)
            self._timer.stop()  # its own changes need no second look

    def _pick(self, count: int) -> None:
        self.picker.start(count, _("Click on the lesion.") if count == 1 else _("Click two opposite corners."))

    def _edit(self) -> None:
        if box := self._mri.node("box"):  # its handles would cover a small lesion
            box.GetDisplayNode().SetHandlesInteractive(False)
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(self._mri.node("regions"))
        editor.setSourceVolumeNode(self._mri.volume)

    def _use_segments(self, node: Node | None) -> None:
        if self._mri.volume and not scene_is_changing():
            self._section.status.say("")
            self._section.attempt(lambda: self._mri.use_regions(node))
            self.refresh()
            self._soon()

    def _use_box(self, node: Node | None) -> None:
        if self._mri.volume and not scene_is_changing():
            self._mri.use_box(node)
            self.refresh()
            self._soon()

    def _watch(self, nodes: list[Node | None]) -> None:
        for node in set(self._observed) - set(nodes):
            for tag in self._observed.pop(node):
                node.RemoveObserver(tag)
        for node in set(filter(None, nodes)) - set(self._observed):
            is_box = node.IsA("vtkMRMLMarkupsROINode")
            events = (
                ["ModifiedEvent"] if is_box else [getattr(slicer.vtkSegmentation, name) for name in _SEGMENT_EVENTS]
            )
            self._observed[node] = [node.AddObserver(event, self._soon) for event in events]

    def _soon(self, *_event: object) -> None:
        if not self._timer.isActive():  # one edit raises many events
            self._timer.start(0)
