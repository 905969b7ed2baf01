"""All that an evaluation found, as metrics and as tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsgi.analysis.evaluation.cuts import chosen_cuts
from bsgi.analysis.evaluation.measurements import evaluate_features, evaluate_outlines, evaluate_times
from bsgi.analysis.evaluation.panels import AT_THE_CUT, evaluate_panel
from bsgi.analysis.evaluation.rows import Rows
from bsgi.analysis.evaluation.scoring import Scored, evaluate_scores
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.core.files import plain
from bsgi.statistics.curves import points_of
from bsgi.statistics.readers import FIXED_CASES, FIXED_READERS, RANDOM
from bsgi.statistics.sample import Figures
from bsgi.tables import Table

FEATURES, TIMES, OUTLINES, JOIN, LESIONS = "_features", "_times", "_outlines", "_join", "_lesions"
DESIGNS = {
    RANDOM: "New readers, new cases",
    FIXED_READERS: "These readers, new cases",
    FIXED_CASES: "New readers, these cases",
}
_CURVE_POINTS = 10_000


@dataclass(frozen=True, eq=False)
class Results:
    source: Table
    rows: Rows
    scores: dict[str, Scored]
    dice: list[Figures]
    metrics: dict[str, Figures]  # ready for JSON

    @classmethod
    def of(cls, table: Table, rows: Rows, settings: EvaluationSettings) -> "Results":
        cuts = chosen_cuts(rows, settings)
        scores, dice = evaluate_scores(rows, cuts, settings), list[Figures]()
        metrics = {name: scored.validation.metrics for name, scored in scores.items()}
        cuts |= {name: found["threshold"] for name, found in metrics.items()}
        metrics |= {name: evaluate_panel(rows, name, cuts, settings.margins) for name in rows.panels}
        if rows.features:
            metrics[FEATURES] = evaluate_features(rows)
        if rows.times:
            metrics[TIMES] = evaluate_times(rows)
        if settings.outline:
            metrics[OUTLINES], dice = evaluate_outlines(table, settings.outline, rows.patient_column)
        if joined := rows.joined:
            metrics[JOIN] = {"summary": joined.summary, "joined_on": joined.joined_on, "in_doubt": rows.in_doubt}
        return cls(table, rows, scores, dice, plain(metrics))

    def tables(self) -> dict[str, list[Figures]]:
        """The rows of each CSV file, by its name."""
        found: dict[str, list[Figures]] = {}
        for name, keys, rows in (*self._score_tables(), *self._panel_tables(), *self._other_tables()):
            found.setdefault(name, []).extend(keys | flat(row) for row in rows)
        return {name: rows for name, rows in found.items() if rows}

    def _score_tables(self) -> Iterator[tuple[str, Figures, list[Figures]]]:
        for name, scored in self.scores.items():
            keys, metrics = {"score": name}, self.metrics[name]
            yield "summary", keys, [metrics | metrics["left_out"]]
            yield "curves", keys, rows_of_columns(points_of(scored.validation.sample))
            yield "calibration", keys, metrics.get("calibration_curve", [])
            yield "comparisons", keys, [{"minus": other} | test for other, test in metrics["comparisons"].items()]
            yield "decision_curves", keys, rows_of_columns(scored.decisions)
            yield "downgrades", keys, scored.downgrades
            yield "birads_bands", keys, metrics.get("birads_bands", {}).get("bands", [])
            for column, groups in metrics["subgroups"].items():
                yield "subgroups", keys | {"column": column}, groups

    def _panel_tables(self) -> Iterator[tuple[str, Figures, list[Figures]]]:
        for name, panel in self.rows.panels.items():
            for figure, found in by_figure(self.metrics[name].get("comparison", {})).items():
                tests = [
                    {"design": design} | row
                    for design in DESIGNS
                    for row in found.get(design, {}).get("differences", [])
                ]
                for table, rows in (
                    ("method_comparisons", tests),
                    ("method_comparisons_by_reader", found["by_reader"]),
                ):
                    named = [row | {side: panel.methods[row[side]] for side in ("first", "second")} for row in rows]
                    yield table, {"score": name, "figure": figure}, named
            for method in self.metrics[name]["methods"]:
                keys, agreement = {"score": name, "method": method["method"]}, method["agreement"]
                yield "icc", keys, agreement.get("icc", [])
                yield "kappas", keys, [agreement, *agreement["pairs"]] if "pairs" in agreement else []
                for pair in agreement.get("pairs", []):
                    yield (
                        "category_kappas",
                        keys | {"first": pair["first"], "second": pair["second"]},
                        pair["by_category"],
                    )
                if "auroc" in method:
                    yield from _accuracy_tables(keys, method, list(panel.readers))

    def _other_tables(self) -> Iterator[tuple[str, Figures, list[Figures]]]:
        yield "features", {}, self.metrics.get(FEATURES, {}).get("tests", [])
        yield "reading_times", {}, self.metrics.get(TIMES, {}).get("pairs", [])
        yield "dice", {}, self.dice
        yield (
            "in_doubt",
            {},
            [row | {"sheet_rows": " ".join(map(str, row["sheet_rows"]))} for row in self.rows.in_doubt],
        )


def by_figure(comparison: Figures) -> dict[str, Figures]:
    """A comparison holds the AUROC's tests itself, and those of the other figures under their names."""
    return {"auroc": comparison} | {figure: comparison[figure] for figure in AT_THE_CUT} if comparison else {}


def _accuracy_tables(
    keys: Figures, method: Figures, readers: list[str]
) -> Iterator[tuple[str, Figures, list[Figures]]]:
    yield "readers", keys, [*method["by_reader"], {"reader": "mean"} | method]
    for column, groups in method["subgroups"].items():
        yield "subgroups", keys | {"column": column}, groups
    for model, found in method["models"].items():
        for figure, tests in by_figure(found).items():
            designs = [{"design": design} | tests[design] for design in DESIGNS if design in tests]
            yield "model_against_readers", keys | {"model": model, "figure": figure}, designs
            yield "model_against_each_reader", keys | {"model": model, "figure": figure}, tests["by_reader"]
        mixed = found["hybrids"]
        for weight, aurocs, auprcs in zip(mixed["weights"], mixed["auroc"], mixed["auprc"], strict=True):
            each = {"reader": readers, "auroc": aurocs, "auprc": auprcs}
            yield "hybrids", keys | {"model": model, "model_weight": weight}, rows_of_columns(each)


def rows_of_columns(columns: Mapping[str, Any], most: int = _CURVE_POINTS) -> list[Figures]:
    """A row for each position, or for evenly spaced ones in a very long curve."""
    size = len(next(iter(columns.values())))
    kept = np.linspace(0, size - 1, min(size, most)).round().astype(int)
    values = (np.asarray(column)[kept].tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def flat(figures: Figures) -> Figures:
    """Intervals become two columns. What is nested more deeply has a table of its own."""
    cells: Figures = {}
    for name, value in figures.items():
        if not isinstance(value, list | tuple | dict):
            cells[name] = value
        elif name.endswith("_ci95") and name != "reader_aurocs_ci95":
            cells[f"{name}_low"], cells[f"{name}_high"] = value
    return cells
