"""All that an evaluation found, as metrics and as tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsgi.analysis.evaluation.measurements import evaluate_features, evaluate_outlines, evaluate_times
from bsgi.analysis.evaluation.panels import evaluate_panel
from bsgi.analysis.evaluation.rows import Rows
from bsgi.analysis.evaluation.scoring import Scored, evaluate_scores
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.core.files import plain
from bsgi.statistics.curves import points_of
from bsgi.statistics.sample import Figures
from bsgi.tables import Table

FEATURES, TIMES, OUTLINES, JOIN, LESIONS = "_features", "_times", "_outlines", "_join", "_lesions"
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
        scores, dice = evaluate_scores(rows, settings), list[Figures]()
        metrics = {name: scored.validation.metrics for name, scored in scores.items()}
        metrics |= {name: evaluate_panel(rows, name, panel) for name, panel in rows.panels.items()}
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
            for design, test in self.metrics[name].get("comparison", {}).items():
                named = [
                    row | {k: panel.methods[row[k]] for k in ("first", "second")} for row in test.get("differences", [])
                ]
                yield "method_comparisons", {"score": name, "design": design}, named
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


def _accuracy_tables(
    keys: Figures, method: Figures, readers: list[str]
) -> Iterator[tuple[str, Figures, list[Figures]]]:
    each = {"reader": readers, "auroc": method["reader_aurocs"], "auroc_ci95": method["reader_aurocs_ci95"]}
    yield "readers", keys, [*rows_of_columns(each), {"reader": "mean"} | method]
    for column, groups in method["subgroups"].items():
        yield "subgroups", keys | {"column": column}, groups
    for model, found in method["models"].items():
        designs = [{"design": design} | test for design, test in found.items() if design.endswith("cases")]
        yield "model_against_readers", keys | {"model": model}, designs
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
