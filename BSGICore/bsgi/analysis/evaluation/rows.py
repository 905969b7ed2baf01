"""The rows under evaluation, and merging them into cases, images, breasts or patients."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bsgi.analysis.evaluation.scales import ScoreScale
from bsgi.statistics.sample import Figures, patient_numbers, pool
from bsgi.tables import Table
from bsgi.tables.joining import Join

RATERS = "_readers"  # the name in metrics.json of readers who have a column each


@dataclass(frozen=True, eq=False)
class ReaderPanel:
    """Several readers' ratings of every row. The scale's values are (methods, readers, rows)."""

    scale: ScoreScale
    readers: Sequence[str]
    methods: Sequence[str] = ("",)
    ordered: bool = True


@dataclass(frozen=True, eq=False)
class Rows:
    table: Table  # of merged rows, the first
    labels: np.ndarray  # 1, 0 or NaN
    patients: np.ndarray
    label_column: str | None
    patient_column: str | None
    scores: dict[str, ScoreScale]
    panels: dict[str, ReaderPanel]
    birads: ScoreScale | None
    subgroups: dict[str, np.ndarray]
    features: dict[str, np.ndarray]
    times: dict[str, np.ndarray]
    seen_in_training: np.ndarray
    joined: Join | None = None  # with the sheet of labels
    characteristics: dict[str, np.ndarray] = field(default_factory=dict)  # for the table of the cohort
    unit: str = "rows"  # what they are, once merged
    is_about_cancer: bool = False  # and not about a receptor, a response or another outcome
    model_cuts: dict[str, float] = field(default_factory=dict)  # of the scores that name their model
    in_doubt: list[Figures] = field(default_factory=list)  # the rows that the join left out
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def usable(self, *values: np.ndarray) -> np.ndarray:
        """Which rows have a label, and all of `values`."""
        return np.logical_and.reduce([complete(part) for part in (self.labels, *values)])


def complete(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values).reshape(-1, values.shape[-1]).all(axis=0)


def units_of(columns: Sequence[Sequence[Hashable]]) -> np.ndarray:
    """A number for each row, the same where all `columns` are. A row with the first of them blank stands alone."""
    keys = [repr(key) if key[0] else "" for key in zip(*columns, strict=True)] if len(columns) > 1 else columns[0]
    return patient_numbers(np.array(keys, dtype=object), len(keys))


def merged(rows: Rows, units: np.ndarray, by: str | None, note: str) -> Rows:
    """One row a unit, which is positive if any of its rows is. Unless `by` says, numbers take the mean and categories
    the highest."""
    first = np.unique(units, return_index=True)[1]

    def pooled(scale: ScoreScale) -> ScoreScale:
        how = by or ("max" if scale.categories else "mean")
        known = scale.values if how == "max" else np.where(np.isinf(scale.values), np.nan, scale.values)
        values = np.apply_along_axis(pool, -1, known, units, how)
        return replace(scale, values=values)

    def shared(names: np.ndarray) -> np.ndarray:
        differs = np.bincount(units, names != names[first][units]) > 0
        return np.where(differs, "mixed", names[first])

    return replace(
        rows,
        table=rows.table.take(first.tolist()),
        labels=pool(rows.labels, units, "max"),
        patients=patient_numbers(rows.patients[first], len(first)),
        scores={name: pooled(scale) for name, scale in rows.scores.items()},
        panels={name: replace(panel, scale=pooled(panel.scale)) for name, panel in rows.panels.items()},
        birads=rows.birads and replace(rows.birads, values=pool(rows.birads.values, units, "max")),
        subgroups={name: shared(names) for name, names in rows.subgroups.items()},
        characteristics={name: values[first] for name, values in rows.characteristics.items()},
        features={name: pool(values, units) for name, values in rows.features.items()},
        times={name: pool(values, units) for name, values in rows.times.items()},
        seen_in_training=np.bincount(units, rows.seen_in_training) > 0,
        notes=[*rows.notes, note],
    )
