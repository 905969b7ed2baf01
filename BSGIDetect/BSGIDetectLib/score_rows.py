"""A study's results as the rows of the score table: breasts, their views, and each view's projections."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from slicer.i18n import tr as _

from bsgi_slicer.scene.records import Node
from BSGIDetectLib.results import projection_name, result_of


@dataclass(frozen=True)
class ScoreRow:
    """Selecting it shows `projection` of `nodes`; a blank projection is the main one."""

    name: str
    score: float | None
    nodes: Sequence[Node]
    projection: str = ""
    band: str = ""
    notes: Sequence[str] = ()
    children: Sequence["ScoreRow"] = field(default=(), repr=False)

    @property
    def cells(self) -> list[str]:
        score = "" if self.score is None else f"{self.score:.2f}"
        bands = {"low": _("low"), "intermediate": _("intermediate"), "high": _("high")}
        name = f"⚠ {self.name}" if self.notes else self.name
        return [name, score, bands.get(self.band, self.band)]


def headings() -> dict[str, str]:
    """Each heading with its explanation."""
    return {
        _("Image"): _("Click a row to show it. Unfold a view to see each detector head. ⚠ marks a warning."),
        _("Score"): _("From 0 to 1. The text under Model says what it means."),
        _("Band"): _("Low, intermediate or high. A view with unusual uptake is never low, whatever its score."),
    }


def score_rows(nodes: Sequence[Node]) -> list[ScoreRow]:
    results = [(node, result) for node in nodes if (result := result_of(node))]
    breasts = defaultdict(list)
    for node, result in results:
        if breast := result["breast"]:
            breasts[breast["side"] == "L", breast.get("date", ""), breast.get("phase", "")].append((node, result))
    rows = []
    has_several_dates = len({date for _is_left, date, _phase in breasts}) > 1
    for (is_left, date, phase), own in sorted(breasts.items(), key=lambda item: item[0][:2]):
        parts = (_("Left breast") if is_left else _("Right breast"), date if has_several_dates else "", phase)
        breast, views = own[0][1]["breast"], [_view_row(*pair) for pair in own]
        notes = list(breast["flags"])
        if sum(view.score is not None for view in views) != breast["views"]:
            notes.append(_("includes a view that has been deleted; run again"))
        name, shown = ", ".join(filter(None, parts)), [node for node, _result in own]
        rows.append(ScoreRow(name, breast["score"], shown, band=breast["band"], notes=notes, children=views))
    return rows + [_view_row(node, result) for node, result in results if not result["breast"]]


def _view_row(node: Node, result: dict[str, Any]) -> ScoreRow:
    scores = result["projection_scores"] or {}
    projections = [
        ScoreRow(projection_name(name), score, [node], name) for name, score in scores.items() if name != "single"
    ]
    notes = [*([result["reason"]] if result["score"] is None else []), *result["flags"]]
    return ScoreRow(node.GetName(), result["score"], [node], "", result["band"], notes, projections)
