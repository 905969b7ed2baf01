"""The parts of the report about finding lesions, with the gallery of misses."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from bsgi.analysis.evaluation.lesions.overlaps import LEAST_OVERLAP, Judged, TrueLesion, true_image
from bsgi.analysis.evaluation.lesions.results import LesionResults
from bsgi.analysis.evaluation.report.parts import ReportPart
from bsgi.core.boxes import bounds, widened
from bsgi.errors import InputError
from bsgi.reading.scan_area import scan_area
from bsgi.reports.figures import Chart, chart
from bsgi.reports.flow import Stage, flow_chart
from bsgi.reports.layers import outline_path
from bsgi.reports.page import interval, number, p_value, percent, picture_uri, render
from bsgi.reports.score_charts import line_style, shortened
from bsgi.reports.sections import Listing
from bsgi.reports.validation import estimate
from bsgi.reports.view_pictures import grey_picture
from bsgi.statistics.froc import FALSE_MARK_RATES
from bsgi.statistics.sample import Figures

_PICTURES, _PICTURES_OF_EXAMS = 24, 6
_FIGURES = {
    "sensitivity": "Sensitivity",
    "false_marks_per_view": "False marks a view",
    "dice": "Mean Dice, a miss counted as 0",
    "dice_of_found": "Mean Dice of those found",
    "froc_mean_sensitivity": "Mean sensitivity along the FROC curve",
}
_METHODS = (
    f"A mark finds a true lesion if their intersection over union is at least {LEAST_OVERLAP:g}, or if half of the "
    "mark lies inside it. Any other mark is false. A lesion counts once in each view that shows it, with the Dice of "
    "its best mark. Its size is the long axis of the ellipse with the same second moments. Sensitivity has a "
    "Clopper-Pearson interval and false marks a Poisson one, both at the effective size that the patients give. "
    "Intervals on the FROC curve, and its mean, are from resamples of patients."
)


def lesion_parts(results: LesionResults) -> Iterator[ReportPart]:
    runs, first = results.figures, results.figures[0]
    names = [each["results"] for each in runs]
    rows = [[label, *(_shown(each, name) for each in runs)] for name, label in _FIGURES.items()]
    tables = [Listing(["Value (95% interval)", *names], rows)]
    tables += [_differences(names[0], each) for each in runs[1:]]
    tables += [_groups(runs, "by_size", "size"), _rates(runs)]
    if len(first["by_label"]) > 1:
        tables.append(_groups(runs, "by_label", "label"))
    counted = f"{first['lesions']:,} true lesions in {first['views']:,} views of {first['patients']:,} patients."
    tiles = [
        (_FIGURES[name], _shown(first, name).partition(" ")[0], f"95% interval {_bounds(first, name)}")
        for name in ("sensitivity", "false_marks_per_view", "dice")
    ]
    warnings = [
        text if all(text in other["caveats"] for other in runs) else f"{each['results']}: {text}"
        for each in runs
        for text in each["caveats"]
    ]
    charts = {"froc": _froc_chart(runs), "lesion_flow": _flow(results)}
    which = f"The three above are of {names[0]}." if len(runs) > 1 else ""
    yield ReportPart("Finding lesions", [f"{counted} {which}"], tables, charts, [_METHODS], tiles, warnings)


def _shown(figures: Figures, name: str) -> str:
    is_share = "sensitivity" in name
    return estimate(figures, name, 1 if is_share else 2, as_percent=is_share)


def _bounds(figures: Figures, name: str) -> str:
    return interval(figures[f"{name}_ci95"], *((1, True) if name == "sensitivity" else (2, False)))


def _differences(first: str, figures: Figures) -> Listing:
    rows = [
        [_FIGURES[name], estimate(test, "difference", *((1, True) if "sens" in name else (3,))), p_value(test["p"])]
        for name, test in figures["difference"].items()
    ]
    return Listing(["Figure", f"{first} − {figures['results']}", "p"], rows, "Compared in the same patients")


def _groups(runs: list[Figures], key: str, name: str) -> Listing:
    headings = [name.capitalize(), "Lesions"]
    for each in runs:
        headings += [f"{figure}, {each['results']}" if len(runs) > 1 else figure for figure in ("Sensitivity", "Dice")]
    rows = [
        [
            groups[0][name],
            groups[0]["lesions"],
            *(_shown(row, kind) for row in groups for kind in ("sensitivity", "dice")),
        ]
        for groups in zip(*(each[key] for each in runs), strict=True)
    ]
    return Listing(headings, rows, f"By the true lesion's {name}")


def _rates(runs: list[Figures]) -> Listing:
    rows = [
        [f"{rate:g}", *(_shown(each["froc_at"][place], "sensitivity") for each in runs)]
        for place, rate in enumerate(FALSE_MARK_RATES)
    ]
    return Listing(["False marks a view, at most", *(each["results"] for each in runs)], rows, "Sensitivity")


def _froc_chart(runs: list[Figures]) -> Chart:
    right = max(0.25, *(1.1 * (each["false_marks_per_view"] or 0) for each in runs))
    caption = "FROC curve. Bars are 95% intervals, and a diamond is all of the outlines."
    with chart(caption, xlabel="False marks a view", ylabel="Sensitivity", xlim=(-right / 50, right)) as drawn:
        for index, each in enumerate(runs):
            style = line_style(index)
            points = [(0, 0), *((row["false_marks_per_view"], row["sensitivity"]) for row in each["froc"])]
            rates, found = np.array(points, float).T
            drawn.axes.plot(rates, found, label=shortened(each["results"]), drawstyle="steps-post", **style)
            drawn.axes.plot(rates[-1], found[-1], "D", color=style["color"])
            for row in (row for row in each["froc_at"] if row["false_marks_per_view"] <= rates[-1]):
                place = row["false_marks_per_view"] + index * right / 100
                drawn.axes.vlines(place, *np.array(row["sensitivity_ci95"], float), style["color"], linewidth=0.8)
        drawn.axes.set_ylim(0, 1.02)
        if len(runs) > 1:
            drawn.axes.legend(loc="lower right")
    return drawn


def _flow(results: LesionResults) -> Chart:
    first = results.figures[0]
    left_out = {
        "not in the results": first["left_out"]["not_in_results"],
        "with a lesion that has no true outline": first["left_out"]["no_true_outline"],
    }
    listed = f"{first['views'] + sum(left_out.values()):,} images in {results.truth.path.name}"
    judged = f"{first['views']:,} images of {first['patients']:,} patients\n{first['lesions']:,} true lesions"
    return flow_chart([Stage(listed, left_out), Stage(judged)])


def gallery_of_misses(results: LesionResults, index: int) -> Markup:
    run = results.runs[index]
    misses = [
        (each, lesion)
        for each in results.judged
        for lesion, found in zip(each.lesions, each.findings[index], strict=True)
        if found.score == -np.inf
    ]
    # An image that was not analysed may hold anything, and is never shown.
    shown = [miss for miss in misses if run.was_searched(miss[0].view.rows[index])]
    shown.sort(key=lambda miss: (-np.nan_to_num(miss[1].size_mm), -len(miss[1].pixels)))
    pictures = []
    for each, lesion in shown[: _PICTURES_OF_EXAMS if any(len(each.shape) > 2 for each, _ in shown) else _PICTURES]:
        who = run.identities[each.view.rows[index]]
        name = " ".join(filter(None, (who.patient, who.side, who.view))) or Path(each.view.image).name
        size = f"{number(lesion.size_mm, 0)} mm" if np.isfinite(lesion.size_mm) else ""
        pictures.append({"name": name, "size": size} | _picture(each, lesion))
    heading = f"Missed by {run.name}" if len(results.runs) > 1 else "Missed lesions"
    share = percent(len(misses) / (results.figures[index]["lesions"] or np.nan), 0)
    return render(
        "analysis/evaluation/report/misses.html", heading=heading, count=len(misses), share=share, pictures=pictures
    )


def _picture(judged: Judged, lesion: TrueLesion) -> dict[str, Any]:
    """The lesion with its surroundings; of an exam, its widest slice. Blank if the image has moved since."""
    try:
        image = true_image(judged.view)
    except InputError:
        return {}
    if image.pixels.shape != judged.shape:
        return {}
    pixels, mask = image.pixels.astype(np.float32), np.zeros(judged.shape, bool)
    mask.flat[lesion.pixels] = True
    if mask.ndim == 3:
        widest = mask.sum(axis=(1, 2)).argmax()
        pixels, mask = pixels[widest], mask[widest]
    elif image.modality != "NM":  # a banner may hold a name
        pixels = pixels * (scan_area(pixels) | mask)
    box = bounds(mask)
    reach = max(min(mask.shape) // 5, *(side.stop - side.start for side in box))
    box = widened(box, (reach, reach), mask.shape)
    return {"shape": mask[box].shape, "uri": picture_uri(grey_picture(pixels[box])), "outline": outline_path(mask[box])}
