"""A cohort's finished cases, a page at a time: opening, accepting and correcting them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from weakref import WeakSet

import qt
import slicer
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.panels import widgets
from bsgi_slicer.panels.cohort_case import OpenCase
from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.scene.display import is_in_sight, show_volume
from bsgi_slicer.scene.views import heatmap_of

Row = dict[str, Any]
PAGE_ROWS = 50  # filling thousands of table cells would stall Slicer
_PAUSE_MS = 500
_LAYOUT_MS = 100  # until the sections above the list have their new heights
_ORDERS: dict[str, Callable[[Row], Any]] = {
    "given": lambda row: 0,
    "doubt": lambda row: -row["doubt"],
    "score": lambda row: -(row["score"] or 0),
    "trouble": lambda row: (row["status"] == "ok", -len(row["flags"] or ())),
}
_LISTS: "WeakSet[CaseList]" = WeakSet()


class CaseList(Section):
    """It has a status line of its own, so cases open while the cohort is still running.

    `listeners` are called with the results folder when its lesions have changed.
    """

    reviewing: "CaseList | None" = None  # the list from which the open case came

    def __init__(self, cohort: Section, results_folder: Callable[[], Path]) -> None:
        super().__init__(cohort.panel, _("Cases"), inside=cohort)
        self._results_folder, self.out = results_folder, Path()
        self._rows: dict[tuple[str, bool], Row] = {}
        self._shown: list[Row] = []
        self._chosen: Row | None = None
        self._keys: dict[str, widgets.Widget] = {}
        self.listeners: list[Callable[[Path], None]] = []
        orders = {"given": _("As analysed"), "doubt": _("Most doubt first"), "score": _("Highest score first")}
        orders["trouble"] = _("Problems first")
        self.order, self.page = widgets.choice(orders), widgets.number(1, 1, 1)
        self.page.prefix = _("Page ")
        self.order.connect("currentIndexChanged(int)", lambda: self._show())
        self.page.connect("valueChanged(int)", lambda: self._show())
        self.list_button = self.button(_("List"), _("List the cases that are in the results folder."), self.reload)
        self.add("", widgets.row(self.list_button, self.order, self.page), _("The order and page of the list."))
        self.table = ResultTable(self._choose, most_rows=8)
        self.add("", self.table.widget, _("Double-click a row to open it. ✓ is reviewed, and ⚠ has a note."))
        self.open_button = self.button(_("Open"), _("Show the chosen view with its heatmap and outlines."), self._open)
        self.table.widget.connect("cellDoubleClicked(int,int)", lambda: self.open_button.click())
        self.report_button = self.button(_("Report"), _("Show the chosen view's study report."), self._open_report)
        tip = _("Save the open case's outlines as correct, and open the next case.")
        self.accept_button = self._keyed_button(_("Accept (A)"), tip, "A", CaseList._accept)
        tip = _("Edit the outlines in BSGI Segment. To correct a lesion's ID, rename its segment there.")
        self.edit_button = self._keyed_button(_("Correct (C)"), tip, "C", CaseList._edit)
        tip = _("Open the next case, and save nothing.")
        self.next_button = self._keyed_button(_("Next (N)"), tip, "N", CaseList._next)
        self.add_buttons(self.accept_button, self.edit_button, self.next_button)
        self.save_button = self.button(
            _("Save outlines"),
            _("Save the open case's outlines as correct, and stay on this case."),
            lambda: self.status.run(self._save),
        )
        self.close_button = self.button(_("Close"), _("Close the open case. Unsaved changes are lost."), self._close)
        self.add_buttons(self.open_button, self.report_button)
        self.add_buttons(self.save_button, self.close_button)
        tip = _("Open a case beside the same view of the patient's first visit, on one scale and without its heatmap.")
        self.compare = self.add("", qt.QCheckBox(_("Open beside another visit")), tip, "CohortCompare")
        self.caveat = self.add("", widgets.Note(), _("The limits of the model that gave these scores."))
        self._soon = qt.QTimer()
        self._soon.setSingleShot(True)
        self._soon.connect("timeout()", self._show)
        self._scroll = qt.QTimer(self.box)
        self._scroll.setSingleShot(True)
        self._scroll.connect("timeout()", lambda: self.panel.scroll_to(self.box))
        _LISTS.add(self)

    @property
    def can_open(self) -> bool:
        return bool(self._chosen and self._chosen["report"])

    def refresh(self) -> None:
        idle = not self.status.busy
        self.list_button.enabled = idle
        self.open_button.enabled = self.report_button.enabled = idle and self.can_open
        is_open = OpenCase.in_scene() is not None
        for button in (self.accept_button, self.edit_button, self.save_button, self.close_button):
            button.enabled = idle and is_open
        self.next_button.enabled = idle and (is_open or bool(self._rows))
        for key, shortcut in self._keys.items():
            shortcut.enabled = is_open or (key == "N" and self.is_open and bool(self._rows))

    def begin(self, out: Path, rows: Iterable[Row] = ()) -> None:
        if (case := OpenCase.in_scene()) and Path(case.place["out"]) != out and not case.is_edited:
            case.remove()  # or it would be accepted into another run than the one that is listed
        self.out, self._chosen = out, None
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
            listener(self.out)

    def reload(self) -> None:
        out = self._results_folder()
        self.status.run(lambda: start_job("bsgi.analysis:list_views", out).on_done(lambda rows: self.begin(out, rows)))

    def _keyed_button(self, text: str, tip: str, key: str, action: Callable[["CaseList"], None]) -> widgets.Widget:
        """It acts on the list from which the open case came, which may be another panel's."""

        def act() -> None:
            cases = CaseList.reviewing if CaseList.reviewing and OpenCase.in_scene() else self
            if not cases.status.busy:
                cases.attempt(lambda: action(cases))

        # It works while its parent is visible, so in the slice views too, and only in this module.
        self._keys[key] = shortcut = qt.QShortcut(qt.QKeySequence(key), self.panel.parent)
        shortcut.autoRepeat = False
        shortcut.connect("activated()", act)
        return self.button(text, tip, act)

    def _in_order(self) -> list[Row]:
        return sorted(self._rows.values(), key=_ORDERS[self.order.currentData])

    def _show(self) -> None:
        rows = self._in_order()
        self.page.maximum = max(1, -(-len(rows) // PAGE_ROWS))
        self._shown = rows[(self.page.value - 1) * PAGE_ROWS :][:PAGE_ROWS]
        headings = [_("Patient"), _("View"), _("Score"), _("Lesions"), _("Notes")]
        visits = {(row["patient"], row["date"]) for row in rows if row["status"] == "ok"}
        needs_dates = len(visits) > len({patient for patient, _date in visits})
        self.table.show(headings, [_cells(row, needs_dates) for row in self._shown])
        reviewed = sum(row["outline"] == "corrected" for row in rows)
        self.box.text = (
            _("Cases: {done} of {count} reviewed").format(done=reviewed, count=len(rows)) if rows else _("Cases")
        )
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
            raise InputError(_("You changed the open case. Press Accept to save it, or Close to drop the changes."))
        row, out = self._chosen or {}, self.out

        def show(found: dict[str, Any]) -> None:
            self._close()
            OpenCase.add(out, row, found)
            CaseList.reviewing = self
            self.status.say(_description(found, row))
            self.table.widget.setFocus()  # or A, C and N would be typed into the last text box that was used
            self._scroll.start(_LAYOUT_MS)

        where = (out, row["source"], row["report"], self.compare.checked)
        self.status.run(lambda: start_job("bsgi.analysis:open_view", *where).on_done(show))

    def _following(self) -> Row | None:
        """The first case after the open one that can be opened."""
        case, rows = OpenCase.in_scene(), [row for row in self._in_order() if row["report"] and row["status"] == "ok"]
        sources = [row["source"] for row in rows]
        after = sources.index(case.place["source"]) + 1 if case and case.place["source"] in sources else 0
        return next(iter(rows[after:]), None)

    def _next(self) -> None:
        self._go_to(self._following())

    def _accept(self) -> None:
        if (case := OpenCase.in_scene()) and slicer.util.mainWindow() and not is_in_sight(case.volume):
            show_volume(case.volume, heatmap_of(case.volume))
            self._come_back()
            message = _("{name} was not in sight, so it was not accepted. Check it now, and press Accept again.")
            raise InputError(message.format(name=case.volume.GetName()))
        following = self._following()  # now, since a reviewed case moves to the end of the doubtful ones

        def go_on() -> None:
            if job and not job.error:
                self.attempt(lambda: self._go_to(following))

        self._come_back()
        self.status.run(self._save)
        if job := self.status.job:
            job.on_finished(go_on)

    def _go_to(self, row: Row | None) -> None:
        self._come_back()
        if row is None:
            self.status.say(_("That was the last case."))
            return
        sources = [each["source"] for each in self._in_order()]
        self._chosen = row
        with widgets.signals_blocked(self.page):
            self.page.value = sources.index(row["source"]) // PAGE_ROWS + 1
        self._show()
        self._open()

    def _come_back(self) -> None:
        """From BSGI Segment, if the case was being corrected there."""
        if self.panel.is_left:
            slicer.util.selectModule(self.panel.moduleName)
            self._scroll.start(_LAYOUT_MS)

    def _open_report(self) -> None:
        widgets.open_file(self.out / (self._chosen or {})["report"])

    def _edit(self) -> None:
        if case := OpenCase.in_scene():
            hand_over("BSGISegment", case.volume, case.segmentation)

    def _save(self) -> Job:
        if (case := OpenCase.in_scene()) is None:
            raise InputError(_("No case is open."))
        masks, ids, place, state = case.masks(), case.corrected_ids(), case.place, case.state()

        def saved(rows: list[Row]) -> None:
            case.mark_saved(state)
            for each in _LISTS:  # the case may have been opened from another panel's list
                if each.out == Path(place["out"]):
                    each.take(rows)
                    each._show()
                    each.announce()
            self.status.say(_("Saved. The tables and the report now use these outlines."))

        job = start_job("bsgi.analysis:correct_outlines", masks=masks, lesion_ids=ids, outlives_scene=True, **place)
        return job.on_done(saved)

    def _close(self) -> None:
        if case := OpenCase.in_scene():
            case.remove()
        self.refresh()


def _description(found: dict[str, Any], row: Row) -> str:
    shown = sorted(filter(None, (found, found["other_visit"])), key=lambda each: each["visit"])
    lines = [f"{each['name']}: {', '.join(each['lesion_ids']) or _('no outline')}" for each in shown]
    if row["score"] is not None:
        lines.append(", ".join(filter(None, (_("Score {score:.2f}").format(score=row["score"]), row["band"]))))
    lines += [f"⚠ {flag}" for flag in row["flags"] or ()]
    if (meaning := found["heatmap_meaning"]) and len(shown) == 1:
        lines.append(_("Heatmap: {meaning}.").format(meaning=meaning[:1].lower() + meaning[1:]))
    return "\n".join(lines)


def _cells(row: Row, with_date: bool) -> list[object]:
    notes = [*(row["flags"] or ())] if row["status"] == "ok" else [f"{row['status']}: {row['reason']}"]
    is_reviewed = row["outline"] == "corrected"
    mark = "✓" if is_reviewed else "⚠" if notes else ""
    return [
        row["patient"] or Path(row["source"]).name,
        " ".join(filter(None, (row["side"], row["view"], row["date"] if with_date else "", mark))),
        None if row["score"] is None else f"{row['score']:.2f}",
        row["lesion_count"],
        "; ".join([_("reviewed"), *notes] if is_reviewed else notes),
    ]
