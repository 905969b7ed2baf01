"""How well a model did on each target: a table of figures, and under it the verdicts in words."""

from collections.abc import Sequence
from typing import Any

from slicer.i18n import tr as _

from bsgi_slicer.panels.section import Section
from bsgi_slicer.panels.table import ResultTable
from bsgi_slicer.panels.widgets import Note

_MOST_ROWS = 30
_DETAIL = "  "  # begins the name of a row that belongs to the target above it


class TargetFigures:
    """The verdicts are not a column, because a narrow panel would cut that off."""

    def __init__(self, section: Section, tip: str) -> None:
        self.table = ResultTable(most_rows=_MOST_ROWS)
        section.add("", self.table.widget, tip)
        self.verdicts = section.add("", Note(), _("The report explains each verdict."))

    def show(self, rows: Sequence[Sequence[str]]) -> None:
        """`rows` are those of `result_rows`."""
        by_target: dict[str, list[str]] = {}
        for name, _value, verdict in rows:
            if not name.startswith(_DETAIL):
                verdicts = by_target.setdefault(name, [])
            if verdict:
                verdicts.append(f"{verdict.rstrip('.')}.")
        figures = [
            (name if name.startswith(_DETAIL) else f"{name} AUROC", estimate)
            for name, estimate, _verdict in rows
            if estimate
        ]
        self.table.show([_("Figure"), _("Value (95% CI)")], figures)
        self.verdicts.say("\n".join(f"{target}: {' '.join(words)}" for target, words in by_target.items()))
        self.verdicts.setVisible(bool(rows))


def result_rows(metrics: dict[str, dict[str, Any]]) -> list[list[str]]:
    """Each target's name, AUROC and verdict, and under it whatever its sites, classes and clinical variables add."""
    rows = []
    for target, figures in metrics.items():
        if figures.get("auroc") is None:
            rows.append([target, "", figures.get("reason", "")])
            continue
        verdict = _("Better than chance") if figures["better_than_chance"] else _("No better than chance")
        if "sites" in figures:
            verdict = _("{verdict} within sites").format(verdict=verdict)
        rows.append([target, _estimate(figures), verdict])
        rows += [[_DETAIL + name, estimate, words] for name, estimate, words in _details(figures)]
    return rows


def _details(figures: dict[str, Any]) -> list[tuple[str, str, str]]:
    details = [(_("within sites"), _estimate(figures, "auroc_within_site"), "")] if "sites" in figures else []
    details += [(name, _estimate(own), "") for name, own in figures.get("classes", {}).items()]
    if clinical := figures.get("clinical_only"):
        gain = _("The images add to the clinical variables")
        no_gain = _("It is not clear that the images add to the clinical variables")
        details += [(_("clinical alone"), _estimate(clinical), gain if clinical["outdone"] else no_gain)]
        details += [(_("images alone"), _estimate(figures["imaging_only"]), "")]
    if "site_only" in figures:
        details.append((_("site alone"), _estimate(figures["site_only"]), ""))
    if "auroc_site_left_out" in figures:
        details.append((_("site left out"), _estimate(figures, "auroc_site_left_out"), ""))
    # A model that cannot rank the cases has no calibration worth correcting.
    if "miscalibrated" in figures and "calibration_slope" in figures and figures["better_than_chance"]:
        answer = _("Its probabilities are too high or too low here") if figures["miscalibrated"] else ""
        details += [(_("calibration slope"), _estimate(figures, "calibration_slope"), answer)]
        details += [(_("calibration intercept"), _estimate(figures, "calibration_intercept"), "")]
    return details


def _estimate(figures: dict[str, Any], name: str = "auroc") -> str:
    if figures[name] is None:
        return ""
    low, high = figures[f"{name}_ci95"]
    bounds = "" if low is None else f" ({low:.2f}{' to ' if low < 0 else '–'}{high:.2f})"
    return f"{figures[name]:.2f}{bounds}"
