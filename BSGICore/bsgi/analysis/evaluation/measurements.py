"""The results for columns that are not scores: features, reading times and outlines."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bsgi.analysis.evaluation.rows import Rows, complete
from bsgi.errors import InputError
from bsgi.statistics.comparisons import compare_features, dice, dice_summary, paired_times
from bsgi.statistics.sample import Figures
from bsgi.tables import Table
from bsgi.tables.cases import Case, cases_of
from bsgi.tables.identity import identify_column


def evaluate_features(rows: Rows) -> Figures:
    usable = rows.usable()
    features = {name: values[usable] for name, values in rows.features.items()}
    tests = compare_features(rows.labels[usable], features, rows.patients[usable])
    return {"rows": int(usable.sum()), "left_out": {"no_label": int((~usable).sum())}, "tests": tests}


def evaluate_times(rows: Rows) -> Figures:
    if len(rows.times) < 2:
        raise InputError("--time takes two or more columns, or one column of a reader study that has two methods.")
    pairs = []
    for (first, one), (second, other) in combinations(rows.times.items(), 2):
        both = complete(np.stack([one, other]))
        counts = {"first": first, "second": second, "rows": int(both.sum()), "left_out": int((~both).sum())}
        pairs.append(counts | paired_times(one[both], other[both], rows.patients[both]))
    return {"pairs": pairs}


def evaluate_outlines(table: Table, names: Sequence[str], patient: str | None) -> tuple[Figures, list[Figures]]:
    """A summary for each pair of columns of mask files, and the Dice of each row."""
    columns = [table.column(name) for name in names]
    patients = np.array(identify_column(table, "patient", patient) if patient else [""] * len(table), dtype=object)
    cases = cases_of(table, target=None)
    overlaps = np.array([_overlaps(case, columns) for case in cases]).T
    summaries, each = [], []
    for (first, second), values in zip(combinations(columns, 2), overlaps, strict=True):
        if not (known := np.isfinite(values)).any():
            raise InputError(f"{table.source}: no row has an outline in {first!r} or {second!r}.")
        pair = {"first": first, "second": second}
        summaries.append(pair | dice_summary(values[known], patients[known]) | {"left_out": int((~known).sum())})
        each += [pair | {"row": case.row, "dice": value} for case, value in zip(cases, values, strict=True)]
    return {"pairs": summaries}, each


def _overlaps(case: Case, columns: Sequence[str]) -> list[float]:
    """Masks are placed on the row's image or, without one, on the grid of the first mask."""
    from bsgi.reading import read_case_image, read_image, read_mask

    paths = {column: path for column in columns if (path := case.path(column))}
    masks = {}
    if paths:
        try:
            image = read_case_image(case) if case.image else read_image(next(iter(paths.values())))
            masks = {column: read_mask(path, image) for column, path in paths.items()}
        except (InputError, OSError) as error:
            raise InputError(f"{case.where}: {error}") from error
    nothing = np.zeros_like(next(iter(masks.values()), False))  # a blank cell is a miss
    return [dice(masks.get(a, nothing), masks.get(b, nothing)) for a, b in combinations(columns, 2)]
