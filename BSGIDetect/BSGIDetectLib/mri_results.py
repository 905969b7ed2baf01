"""What the panel shows of a mapped exam: its breasts, its regions and their curves."""

from typing import Any

from slicer.i18n import tr as _

from bsgi_slicer.panels.panel import hand_over
from bsgi_slicer.panels.picture import WIDTH, Picture
from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Note, choice, signals_blocked
from BSGIDetectLib.mri_logic import MRILogic

_HEIGHT = 120
_MARGIN = 20


class MRIResults:
    """Adds its rows to `section`. They are hidden while there is no result."""

    def __init__(self, section: Section, mri: MRILogic) -> None:
        self._section, self._mri, self._region = section, mri, 0
        self._drawn: object = None
        self.summary = section.add("", Note(), _("FTV, functional tumour volume: what enhances by 70% or more."))
        self.table = ResultTable(self._select, most_rows=5)
        section.add("", self.table.widget, _("Enhancing regions, strongest first. Click one to go to it."))
        maps = {
            "kinetics": _("Kinetics: washout red, plateau yellow, persistent blue"),
            "percent_enhancement": _("Percent enhancement"),
            "signal_enhancement_ratio": _("Signal enhancement ratio"),
            "subtraction1": _("First subtraction"),
            "subtraction2": _("Second subtraction"),
            "projection": _("Projection"),
            "heatmap": _("The model's heatmap, if there is one"),
        }
        self.shown = section.add(_("Show:"), choice(maps), _("What the slice views show."))
        self.shown.connect("currentIndexChanged(int)", lambda: self._select(self._region))
        tip = _("Take the regions, as they are now, to BSGI Receptor.")
        self.measure_button = section.button(_("Measure regions"), tip, self._measure)
        section.add("", self.measure_button, tip)
        self.plot = Picture()
        section.add("", self.plot.widget, _("Mean enhancement of each region, with the chosen one marked."))

    def refresh(self) -> None:
        record = self._mri.record
        regions = record.get("regions", [])
        self.summary.say("\n".join(_summary_lines(record)) if record else "")
        headings = [_("Rank"), _("Side"), _("mm"), _("FTV ml"), _("Rise %"), _("Curve")]
        self.table.show(headings, [_cells(row) for row in regions])
        self._section.show_rows(bool(record), self.summary, self.shown)
        self.measure_button.setVisible(bool(regions) and self._mri.node("regions") is not None)
        self.plot.widget.setVisible(bool(regions))
        self._draw(regions)

    def show_first(self) -> None:
        self.refresh()
        with signals_blocked(self.table.widget):
            self.table.select(0)
        self._select(0)

    def _select(self, region: int) -> None:
        self._region, regions = region, self._mri.record.get("regions", [])
        self._mri.show(self.shown.currentData)
        if region < len(regions) and self.shown.currentData != "projection":
            self._mri.go_to(region)
        self._draw(regions)

    def _measure(self) -> None:
        hand_over("BSGIReceptor", self._mri.volume, self._mri.node("regions"))

    def _draw(self, regions: list[dict[str, Any]]) -> None:
        curves = [(0, row["enhancement_post1_percent"] or 0, row["enhancement_post2_percent"] or 0) for row in regions]
        if not curves or self._drawn == (curves, self._region):
            return
        self._drawn = (curves, self._region)
        top, columns = max(1, *map(max, curves)), (2 * _MARGIN, WIDTH // 2, WIDTH - 3 * _MARGIN)
        with self.plot.drawing(_HEIGHT) as painter:
            for column, name in zip(columns, (_("pre"), _("post 1"), _("post 2")), strict=True):
                painter.drawText(column - 14, _HEIGHT - 4, name)
            for index, curve in sorted(enumerate(curves), key=lambda pair: pair[0] == self._region):
                rows = [round(_HEIGHT - _MARGIN - (_HEIGHT - 2 * _MARGIN) * max(value, 0) / top) for value in curve]
                self.plot.draw_line(painter, list(zip(columns, rows, strict=True)), index == self._region)
                if index == self._region:
                    for column, row, value in zip(columns[1:], rows[1:], curve[1:], strict=True):
                        painter.drawText(column - 12, row - 5, f"{value:.0f}%")


def _cells(row: dict[str, Any]) -> list[Any]:
    size, rise = round(row["longest_diameter_mm"]), round(row["enhancement_post1_percent"] or 0)
    return [row["rank"], row["side"], size, f"{row['ftv_ml']:.2f}", rise, row["curve"]]


def _summary_lines(record: dict[str, Any]) -> list[str]:
    names = {"L": _("Left"), "R": _("Right"), "": _("Side unknown")}
    lines = []
    for breast in record["breasts"]:
        line = _("{name}: FTV {ftv_ml:.1f} ml").format(name=names[breast["side"]], **breast)
        lines.append(line if breast["score"] is None else _("{line}, score {score:.2f}").format(line=line, **breast))
    caveat = record["caveat"] or _("No score. The ranking is of enhancement, not of malignancy.")
    return [*lines, caveat, *(f"⚠ {text}" for text in record["notes"])]
