"""A cohort's finished cases, a page at a time: opening one, and saving its corrected outlines."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from weakref import WeakSet

import qt
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.cohort_case import OpenCase
from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable

Row = dict[str, Any]
PAGE_ROWS = 50  # filling thousands of table cells would stall Slicer
_PAUSE_MS = 500
_ORDERS: dict[str, Callable[[Row], Any]] = {
    "given": lambda row: 0,
    "score": lambda row: -(row["score"] or 0),
    "trouble": lambda row: (row["status"] == "ok", -len(row["flags"] or ())),
}
_LISTS: "WeakSet[CaseList]" = WeakSet()


class CaseList(Section):
    """It has a status line of its own, so cases open while the cohort is still running.

    `listeners` are called with the results folder when its lesions have changed.
    """

    def __init__(self, cohort: Section, results_folder: Callable[[], Path]) -> None:
        super().__init__(cohort.panel, _("Cases"), inside=cohort)
        self._results_folder, self._out = results_folder, Path()
        self._rows: dict[tuple[str, bool], Row] = {}
        self._shown: list[Row] = []
        self._chosen: Row | None = None
        self.listeners: list[Callable[[Path], None]] = []
        orders = {"given": _("As analysed"), "score": _("Highest score first"), "trouble": _("Problems first")}
        self.order, self.page = widgets.choice(orders), widgets.number(1, 1, 1)
        self.page.prefix = _("Page ")
        self.order.connect("currentIndexChanged(int)", lambda: self._show())
        self.page.connect("valueChanged(int)", lambda: self._show())
        self.list_button = self.button(_("List"), _("List the cases that the results folder holds."), self.reload)
        self.add("", widgets.row(self.list_button, self.order, self.page), _("The order and page of the list."))
        self.table = ResultTable(self._choose)
        self.add("", self.table.widget, _("One row for each input."))
        self.caveat = self.add("", widgets.Note(), _("What the scores are not."))
        self.open_button = self.button(_("Open"), _("Show the chosen view with its heatmap and outlines."), self._open)
        self.report_button = self.button(_("Report"), _("Show the chosen view's study report."), self._open_report)
        self.add_buttons(self.open_button, self.report_button)
        self.edit_button = self.button(_("Edit outlines"), _("Go on to BSGI Segment with the open case."), self._edit)
        self.save_button = self.button(
            _("Save outlines"),
            _("Keep the open case's outlines for good, and update its rows and its report."),
            lambda: self.status.run(self._save),
        )
        self.close_button = self.button(_("Close"), _("Close the open case, dropping unsaved changes."), self._close)
        self.add_buttons(self.edit_button, self.save_button, self.close_button)
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._show)
        _LISTS.add(self)

    @property
    def can_open(self) -> bool:
        return bool(self._chosen and self._chosen["report"])

    def refresh(self) -> None:
        idle = not self.status.busy
        self.list_button.enabled = idle
        self.open_button.enabled = self.report_button.enabled = idle and self.can_open
        for button in (self.edit_button, self.save_button, self.close_button):
            button.enabled = idle and OpenCase.in_scene() is not None

    def begin(self, out: Path, rows: Iterable[Row] = ()) -> None:
        self._out, self._chosen = out, None
        self._rows.clear()
        self.take(rows)
        self._show()

    def take(self, rows: Iterable[Row]) -> None:
        """Add or update rows. They are shown after a pause, since a run sends many a second."""
        self._rows |= {(row["source"], row["status"] == "refused"): row for row in rows}  # a repeat is refused
        if not self._soon.active:
            self._soon.start(_PAUSE_MS)

    def announce(self) -> None:
        for listener in self.listeners:
            listener(self._out)

    def reload(self) -> None:
        out = self._results_folder()
        self.status.run(lambda: start_job("bsgi.analysis:list_views", out).on_done(lambda rows: self.begin(out, rows)))

    def _show(self) -> None:
        rows = sorted(self._rows.values(), key=_ORDERS[self.order.currentData])
        self.page.maximum = max(1, -(-len(rows) // PAGE_ROWS))
        self._shown = rows[(self.page.value - 1) * PAGE_ROWS :][:PAGE_ROWS]
        headings = [_("Patient"), _("View"), _("Score"), _("Lesions"), _("Notes")]
        self.table.show(headings, [_cells(row) for row in self._shown])
        self.caveat.say(next((row["caveat"] for row in self._shown if row["score"] is not None), ""))
        sources = [row["source"] for row in self._shown]
        if self._chosen and self._chosen["source"] in sources:
            self.table.select(sources.index(self._chosen["source"]))
        else:
            self._chosen = None
        self.panel.refresh()

    def _choose(self, index: int) -> None:
        self._chosen = self._shown[index]
        self.panel.refresh()

    def _open(self) -> None:
        if (case := OpenCase.in_scene()) and case.is_edited:
            raise InputError(_("The open case's outlines were changed. Save them, or close the case."))
        row, out = self._chosen or {}, self._out

        def show(found: dict[str, Any]) -> None:
            self._close()
            meaning = found.pop("heatmap_meaning")
            OpenCase.add(out, row, **found)
            self.status.say(meaning and _("Heatmap: {meaning}.").format(meaning=meaning))

        self.status.run(lambda: start_job("bsgi.analysis:open_view", out, row["source"], row["report"]).on_done(show))

    def _open_report(self) -> None:
        widgets.open_file(self._out / (self._chosen or {})["report"])

    def _edit(self) -> None:
        if case := OpenCase.in_scene():
            hand_over("BSGISegment", case.volume, case.segmentation)

    def _save(self) -> Job:
        if (case := OpenCase.in_scene()) is None:
            raise InputError(_("No case is open."))
        masks, place = case.masks(), case.place

        def saved(rows: list[Row]) -> None:
            case.mark_saved(masks)
            for each in _LISTS:  # the case may have been opened from another panel's list
                if each._out == Path(place["out"]):
                    each.take(rows)
                    each._show()
                    each.announce()
            self.status.say(_("Saved. The case's rows and its report now use these outlines."))

        job = start_job("bsgi.analysis:correct_outlines", masks=masks, outlives_scene=True, **place)
        return job.on_done(saved)

    def _close(self) -> None:
        if case := OpenCase.in_scene():
            case.remove()
        self.refresh()


def _cells(row: Row) -> list[object]:
    notes = [*(row["flags"] or ())] if row["status"] == "ok" else [f"{row['status']}: {row['reason']}"]
    return [
        row["patient"] or Path(row["source"]).name,
        f"{row['side']} {row['view']}".strip(),
        None if row["score"] is None else f"{row['score']:.2f}",
        row["lesion_count"],
        "; ".join([_("outline corrected"), *notes] if row["outline"] == "corrected" else notes),
    ]
