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
        self.summary = section.add("", Note(), _("FTV is the functional tumour volume of the breast's first lesion."))
        self.table = ResultTable(self._select, most_rows=5)
        section.add("", self.table.widget, _("Enhancing regions, strongest first. Click one to go to it."))
        maps = {
            "kinetics": _("Kinetics: washout red, plateau yellow, persistent blue"),
            "percent_enhancement": _("Percent enhancement"),
            "signal_enhancement_ratio": _("Signal enhancement ratio"),
            "subtraction1": _("First subtraction"),
            "subtraction2": _("Second subtraction"),
            "projection": _("Projection"),
            "breasts": _("The breasts"),
            "gland": _("Fibroglandular tissue"),
            "searched": _("What was searched"),
            "heatmap": _("The model's heatmap, if there is one"),
        }
        self.shown = section.add(_("Show:"), choice(maps), _("What the slice views show."))
        self.shown.connect("currentIndexChanged(int)", lambda: self._select(self._region))

    def add_plot(self) -> None:
        """And the button that leads on."""
        section = self._section
        tip = _("Take the regions, as they are now, to BSGI Receptor.")
        self.measure_button = section.button(_("Measure regions"), tip, self._measure)
        section.add("", self.measure_button, tip)
        self.plot = Picture()
        section.add("", self.plot.widget, _("Mean enhancement of each region, with the chosen one marked."))

    def refresh(self) -> None:
        record = self._mri.record
        regions = record.get("regions", [])
        volume = self._mri.volume  # named, because another exam may be chosen above by now
        self.summary.say("\n".join([volume.GetName(), *_summary_lines(record)]) if volume and record else "")
        headings = [_("Rank"), _("Side"), _("mm"), _("FTV ml"), _("Rise %"), _("Curve")]
        self.table.show(headings, [_cells(row) for row in regions])
        self._section.show_rows(bool(record), self.summary, self.shown)
        self.measure_button.setVisible(bool(regions) and self._mri.node("regions") is not None)
        self.plot.widget.setVisible(bool(regions))
        self._draw(regions)

    def headlines(self) -> list[str]:
        return [_headline(breast) for breast in self._mri.record["breasts"]]

    def choose_first(self) -> None:
        """Without moving the views."""
        self._region = 0
        self.refresh()
        with signals_blocked(self.table.widget):
            self.table.select(0)

    def show_first(self) -> None:
        self.choose_first()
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
        if not regions:
            return
        from bsgi.mri import enhancement_curve

        curves = [enhancement_curve(row) for row in regions]
        if self._drawn == (curves, self._region):
            return
        self._drawn = (curves, self._region)
        times = [0, *(self._mri.record.get("seconds") or range(1, len(curves[0])))]
        top = max(1, *map(max, curves))
        columns = [round(2 * _MARGIN + (WIDTH - 5 * _MARGIN) * time / times[-1]) for time in times]
        named = (0, 1, regions[0].get("late_phase", 2))
        with self.plot.drawing(_HEIGHT) as painter:
            for phase, name in zip(named, (_("pre"), _("early"), _("late")), strict=True):
                painter.drawText(columns[phase] - 14, _HEIGHT - 4, name)
            for index, curve in sorted(enumerate(curves), key=lambda pair: pair[0] == self._region):
                rows = [round(_HEIGHT - _MARGIN - (_HEIGHT - 2 * _MARGIN) * max(value, 0) / top) for value in curve]
                self.plot.draw_line(painter, list(zip(columns, rows, strict=True)), index == self._region)
                if index == self._region:
                    for phase in named[1:]:
                        painter.drawText(columns[phase] - 12, rows[phase] - 5, f"{curve[phase]:.0f}%")


def _cells(row: dict[str, Any]) -> list[Any]:
    size, rise = round(row["longest_diameter_mm"]), round(row["enhancement_post1_percent"] or 0)
    return [row["rank"], row["side"], size, f"{row['ftv_ml']:.2f}", rise, row["curve"]]


def _headline(breast: dict[str, Any]) -> str:
    name = {"L": _("Left"), "R": _("Right"), "": _("Side unknown")}[breast["side"]]
    parts = [_("cannot tell")] if breast["category"] == "cannot tell" else []
    if breast["ftv_ml"] is not None:
        parts.append(_("FTV {ftv_ml:.1f} ml").format(**breast))
    if breast["score"] is not None:
        parts.append(_("score {score:.2f}").format(**breast))
    return f"{name}: {', '.join(parts) or _('no lesion is listed')}"


def _summary_lines(record: dict[str, Any]) -> list[str]:
    lines = []
    for breast in record["breasts"]:
        lines.append(_headline(breast))
        if breast.get("bpe_percent") is not None:
            volumes = _("    breast {breast_ml:.0f} ml, gland {fgt_ml:.0f} ml, BPE {bpe_percent:.0f}%")
            lines.append(volumes.format(**breast))
    caveat = record["caveat"] or _("No score. The ranking is of enhancement, not of malignancy.")
    return [*lines, caveat, *(f"⚠ {text}" for text in record["notes"])]
