"""The measurements, which follow every edit, and the background and nipple that they rest on."""

from collections.abc import Callable, Sequence
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from bsgi.errors import BSGIError
from bsgi.features import centre
from bsgi.segmentation import COLUMN_HELP
from bsgi.tables import Row
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable, cell_text
from bsgi_slicer.scene.hierarchy import remove_node
from bsgi_slicer.scene.records import Node, scene_is_changing
from BSGISegmentLib import aids
from BSGISegmentLib.results import ViewResults

_LESION = (
    *("diameter_mm", "area_mm2", "area_pixels", "tbr_mean", "tbr_max", "tbr_high", "tbr_three_region", "cov"),
    *("perpendicular_diameter_mm", "sphericity", "nipple_distance_mm", "chest_wall_distance_mm"),
    *("uptake", "depth_mm", "depth_clipped", "corrected_counts", "tissue_ratio", "hot_pixels", "dead_pixels"),
    *("paired_source", "paired_rank", "change", "days_since_prior", "area_ratio_to_prior", "tbr_mean_ratio_to_prior"),
)
_VIEW = ("background_mean", "hot_pixels", "dead_pixels")
_BREAST = ("background_uptake", "gland_to_fat", "left_right_ratio", "lesions_gone")
_ONLY_IF_ANY = ("depth_clipped", "hot_pixels", "dead_pixels")
_SEGMENT_EVENTS = (
    "SourceRepresentationModified",
    "SegmentAdded",
    "SegmentRemoved",
    "SegmentModified",
    "SegmentsOrderModified",
)


class MeasureSection(Section):
    """`listeners` are called after each update, when `results` is new."""

    def __init__(self, panel: Any) -> None:
        super().__init__(panel, _("Measurements"))
        self.results: ViewResults | None = None
        self.listeners: list[Callable[[], None]] = []
        self.lesions, self.breast = ResultTable(most_rows=len(_LESION)), ResultTable()
        self.add(
            "", self.lesions.widget, _("Measured on raw counts. Brackets give the 95% interval from counting noise.")
        )
        self.add("", self.breast.widget, _("The background of this view, and of this breast over its outlined views."))
        self.show_background = qt.QCheckBox(_("Show the background region"))
        self.show_background.checked = True
        self.add(
            "",
            self.show_background,
            _("The normal tissue in the tumour-to-background ratios (TBR)."),
            key="ShowBackground",
        )
        self.edit_background = self.button(
            "", _("Paint and erase the background region yourself."), self._edit_background
        )
        self.reset_background = self.button(
            _("Automatic background"), _("Remove the background region that you painted."), self._reset_background
        )
        self.move_nipple = self.button(
            "", _("BSGI takes the breast's tip as the nipple. You can place it yourself."), self._toggle_nipple
        )
        self.add_buttons(self.edit_background, self.reset_background)
        self.add_buttons(self.move_nipple)

        self._observed: dict[Node, list[int]] = {}
        self._problem = ""
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.update)

    def refresh(self) -> None:
        volume = self.logic.volume
        background, nipple = (aids.background_of(volume), aids.nipple_of(volume)) if volume else (None, None)
        self.edit_background.text = _("Back to lesions") if self.panel.outline.edited else _("Edit background")
        self.move_nipple.text = _("Automatic nipple") if nipple else _("Move nipple")
        self.edit_background.enabled = self.move_nipple.enabled = volume is not None
        self.reset_background.enabled = aids.is_users(background)
        self.watch([volume, self.logic.segmentation, background, nipple])
        self._soon()

    def watch(self, nodes: list[Node | None]) -> None:
        for node in set(self._observed) - set(nodes):
            for tag in self._observed.pop(node):
                node.RemoveObserver(tag)
        for node in set(filter(None, nodes)) - set(self._observed):
            self._observed[node] = [node.AddObserver(event, self._soon) for event in _events_of(node)]

    def stop(self) -> None:
        self.watch([])
        self._timer.stop()

    def _soon(self, *_event: object) -> None:
        if not self._timer.isActive():  # one edit raises many events
            self._timer.start(0)

    def update(self) -> None:
        if scene_is_changing():
            return
        volume, problem = self.logic.volume, ""
        try:
            self.results = self.logic.results(volume) if volume and self.is_shown else None
        except BSGIError as error:
            self.results, problem = None, str(error)
        if self.results and self.panel.is_open:
            aids.draw_background(self.results.measured.plane, self.results.measured.measurements.background)
        shown = volume if self.results and self.panel.is_open else None
        aids.show_aids(shown, self.show_background.checked or self.panel.outline.edited is not None)
        if problem != self._problem:
            self._problem = problem
            self.status.say(problem)
        self._fill_tables()
        for listener in self.listeners:
            listener()

    def _fill_tables(self) -> None:
        rows = list(self.results.lesions.values()) if self.results else []
        names = [name for name in _LESION if name != "area_pixels" or (rows and rows[0]["area_mm2"] is None)]
        _fill(self.lesions, [row["segment"] for row in rows], names, rows)
        background = [_background_row(self.results)] if self.results else []
        _fill(self.breast, [_("Background")], (*_VIEW, *_BREAST), background)

    def _measured(self) -> Any:
        return self.logic.results(self.logic.volume).measured

    def _edit_background(self) -> None:
        background = None
        if not self.panel.outline.edited:
            background = aids.draw_background(self._measured().plane, self._measured().measurements.background)
            aids.set_users(background, True)
            background.SetDisplayVisibility(True)
        self.panel.outline.edit(background)

    def _reset_background(self) -> None:
        aids.set_users(aids.background_of(self.logic.volume), False)
        self.panel.outline.edit(None)

    def _toggle_nipple(self) -> None:
        if nipple := aids.nipple_of(self.logic.volume):
            remove_node(nipple)
        else:
            breast = self._measured().breast
            aids.add_nipple(self._measured().plane, breast.nipple or centre(breast.region))
            self.status.say(_("Drag the point onto the nipple."))
            self.panel.outline.editor.setActiveEffect(None)  # an effect would take the drag for a click
        self.panel.refresh()


def _events_of(node: Node) -> list[int]:
    if node.IsA("vtkMRMLSegmentationNode"):
        return [vtk.vtkCommand.ModifiedEvent, *(getattr(slicer.vtkSegmentation, name) for name in _SEGMENT_EVENTS)]
    if node.IsA("vtkMRMLMarkupsNode"):
        return [node.PointModifiedEvent, node.PointRemovedEvent]
    return [vtk.vtkCommand.ModifiedEvent, node.ImageDataModifiedEvent]


def _background_row(results: ViewResults) -> Row:
    """The breast's figures, but the view's own counts and faulty pixels."""
    return results.view | {name: value for name, value in results.breast.items() if not name.startswith(_VIEW)}


def _fill(table: ResultTable, headings: Sequence[str], names: Sequence[str], rows: list[Row]) -> None:
    """A line for each measurement that any of the rows has, with its definition as a tooltip."""
    known = [
        name
        for name in names
        if any(row.get(name) if name in _ONLY_IF_ANY else row.get(name) is not None for row in rows)
    ]
    if table.show(("", *headings), [[COLUMN_HELP[name][0], *(_cell(row, name) for row in rows)] for name in known]):
        table.explain_rows([COLUMN_HELP[name][1] for name in known])


def _cell(row: Row, name: str) -> str:
    value, low, high = (row.get(name + ending) for ending in ("", "_ci95_low", "_ci95_high"))
    if isinstance(value, bool):
        return _("yes") if value else _("no")
    if not isinstance(value, float):
        return cell_text(value)
    digits = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.2 else 3
    return f"{value:.{digits}f}" + ("" if low is None else f" ({low:.{digits}f}–{high:.{digits}f})")
