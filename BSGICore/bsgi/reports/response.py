"""Lesions through therapy, from the rows of `response.csv`: a patient's page, and a cohort's waterfall plot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from bsgi.reports.lesion_panes import Reader, lesion_viewers
from bsgi.reports.page import render, write_page
from bsgi.tables import Row

HIGHEST_BAR = 100  # percent; a lesion that grew more would flatten all the others
_CHANGE = "_change_percent"
_SIDES = {"R": "Right breast", "L": "Left breast", "": "Side unknown"}
_LABELS = {"size": "Longest diameter (mm)", "uptake_at_site": "Mean at its place, on the scale above"}
_UNITS = {"mm": "mm", "mm2": "mm²", "ml": "ml", "percent": "%"}
_ABBREVIATIONS = ("ftv", "ser", "tbr")


class Thresholds(NamedTuple):
    """The changes of diameter, in percent, from which a lesion is called smaller and larger."""

    smaller: float
    larger: float


def write_patient_page(
    path: Path, rows: Sequence[Row], read: Reader, thresholds: Thresholds, labels: Mapping[str, str]
) -> None:
    """`rows` are one patient's. The page lies one folder below the results. `labels` name measures by their column."""
    courses = _by_lesion(rows)
    lesions = [
        {
            "name": visits[0]["lesion_id"],
            "place": f"{_SIDES[visits[0]['side']]}, {_modality(visits[0])}",
            "visits": [row | {"heading": _heading(row), "verdict": verdict(row)} for row in visits],
            "viewer": viewer,
            "measures": _measures(visits, labels),
        }
        for visits, viewer in zip(courses, lesion_viewers(courses, _title, read), strict=True)
    ]
    write_page(
        path,
        "patient.html",
        title=f"Lesions through therapy: {rows[0]['patient']}",
        lesions=lesions,
        simulated=any(row.get("simulated_image") for row in rows),
        thresholds=thresholds,
    )


def verdict(row: Row) -> str:
    return str(row["change"] or "cannot tell")


def outcomes(rows: Iterable[Row]) -> list[Row]:
    """What a cohort's page keeps of one patient's rows: for each lesion, the last visit at which it was compared."""
    kept = []
    lesions = _by_lesion(rows)
    with_new = {visits[0]["modality"] for visits in lesions if visits[0]["change"] == "new"}
    for first, *later in lesions:
        compared = [row for row in later if row.get("size_change_percent") is not None]
        is_new, row = first["change"] == "new", (compared or later or [first])[-1]
        names = ("patient", "lesion_id", "page", "date", "size_mm", "size_exceeds_noise", "flags", "simulated_image")
        kept.append(
            {name: row.get(name) for name in names}
            | {
                "modality": _modality(row),
                "verdict": "new" if is_new else verdict(row),
                "size_baseline_mm": None if is_new else first.get("size_mm"),
                "percent": row["size_change_percent"] if compared and not is_new else None,
                "has_faded": "trace_remains" in row.get("flag_codes", ()),
                "has_new_lesion": row["modality"] in with_new,
            }
        )
    return kept


def waterfall(lesions: Sequence[Row], thresholds: Thresholds, linked: bool = False) -> Markup:
    """An SVG of `outcomes`, with a plot for each modality. It names patients only if its bars are `linked`."""
    plots = []
    for modality in dict.fromkeys(row["modality"] for row in lesions):
        own = [row for row in lesions if row["modality"] == modality]
        bars = sorted((row for row in own if row["percent"] is not None), key=lambda row: -row["percent"])
        new = sum(row["verdict"] == "new" for row in own)
        faded = sum(row["has_faded"] for row in own if row["verdict"] != "new")
        plots.append(
            {
                "modality": modality,
                "bars": bars,
                "patients": len({row["patient"] for row in bars}),
                "new": new,
                "faded": faded,
                "uncompared": len(own) - len(bars) - new - faded,
                "simulated": any(row["simulated_image"] for row in own),
            }
        )
    return render("waterfall.html", plots=plots, thresholds=thresholds, highest=HIGHEST_BAR, linked=linked)


def _by_lesion(rows: Iterable[Row]) -> list[list[Row]]:
    lesions = defaultdict(list)
    for row in rows:
        lesions[row["modality"], row["side"], row["lesion_id"]].append(row)
    return list(lesions.values())


def _modality(row: Row) -> str:
    return "MRI" if row["modality"] == "mri" else str(row["modality"])


def _heading(row: Row) -> str:
    """Without the date, which a published figure must not have."""
    days = row["days_since_baseline"]
    if row["change"] == "baseline":
        return "Baseline"
    return f"Day {days}" if days else f"Visit {row['visit_number']}"


def _title(row: Row) -> str:
    return _heading(row) if row["change"] == "baseline" else f"{_heading(row)}: {verdict(row)}"


def _measures(visits: Sequence[Row], labels: Mapping[str, str]) -> list[tuple[str, list[Row]]]:
    """The label of each measure that has a value, and its cells."""
    names = dict.fromkeys(
        ("size", *(key.removesuffix(_CHANGE) for row in visits for key in row if key.endswith(_CHANGE)))
    )
    measures = []
    for name in names:
        cells = [
            {
                "value": row.get("size_mm" if name == "size" else name),
                "percent": row.get(name + _CHANGE),
                "interval": [row.get(f"{name}{_CHANGE}_ci95_{end}") for end in ("low", "high")],
                "exceeds_noise": row.get(f"{name}_exceeds_noise"),
            }
            for row in visits
        ]
        if any(cell["value"] is not None for cell in cells):
            measures.append((_LABELS.get(name) or labels.get(name) or _label(name), cells))
    return measures


def _label(column: str) -> str:
    """`ftv_ml` becomes "FTV (ml)"."""
    words = [word.upper() if word in _ABBREVIATIONS else word for word in column.split("_")]
    if words[-1] in _UNITS:
        words[-1] = f"({_UNITS[words[-1]]})"
    label = " ".join(words)
    return label[0].upper() + label[1:]
