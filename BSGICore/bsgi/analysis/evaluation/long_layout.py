"""A reader study with a row for each reading, turned into a row for each case."""

import re
from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from bsgi.analysis.evaluation.rows import ReaderPanel, Rows, merged, units_of
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.errors import InputError
from bsgi.statistics.delong import natural_order
from bsgi.statistics.sample import pool
from bsgi.tables import Table
from bsgi.tables.identity import NO_COLUMN, identify_column, identity_columns

CASE_COLUMNS = ("case", "case_id")
_READER_COLUMNS = tuple(
    f"{name}{ending}"
    for name in ("reader", "rater", "radiologist", "observer", "reviewer")
    for ending in ("", "_id", "_no", "_name")
)
_METHOD_COLUMNS = ("method", "treatment", "modality", "modality_id", "treatment_id", "arm", "condition", "mode")
_OF_A_CASE = ("study", "visit", "side", "lesion")
_READ_AGAIN = 0.2  # of the cases, from which a table is a reader study
_MAX_READINGS = 500  # readers times methods


def by_case(rows: Rows, settings: EvaluationSettings) -> Rows:
    """`rows` as they are, unless a column names readers who read the same cases."""
    table = rows.table
    if settings.reader == NO_COLUMN or settings.rater:
        return rows
    asked = bool(settings.reader or settings.method)
    reader = table.column(settings.reader) if settings.reader else table.find(*_READER_COLUMNS)
    key = _case_key(rows, settings.case) if reader or table.find(*_METHOD_COLUMNS) else {}
    if not (reader and key):
        if asked:
            raise InputError(f"{table.source}: name the columns of readers and cases with --reader and --case.")
        if not settings.subgroup:
            _warn_of_mixed_methods(rows, key)
        return rows
    method = table.column(settings.method) if settings.method else table.find(*_METHOD_COLUMNS)
    cases, (readers, who), (methods, how) = units_of(list(key.values())), _coded(table, reader), _coded(table, method)
    kinds = len(readers) * len(methods)
    is_read_once = np.mean(np.bincount(np.unique(cases * kinds + who * len(methods) + how) // kinds) > 1) < _READ_AGAIN
    if is_read_once and not asked:  # the column only says who happened to read each case
        return rows
    is_of_the_case = len(np.unique(cases * len(methods) + how)) == cases.max() + 1
    if method and len(methods) > 1 and is_of_the_case and not settings.method and method != table.find("method", "arm"):
        rows.warnings.append(
            f"Each case has only one {method}. If that column says how the case was read, add --method {method}."
        )
        method, (methods, how) = None, _coded(table, None)
    if len(readers) * len(methods) > _MAX_READINGS:
        raise InputError(f"{table.source}: {len(readers)} readers by {len(methods)} methods is over {_MAX_READINGS}.")
    shape = (len(methods), len(readers), int(cases.max()) + 1)
    _require_one_reading(table, np.ravel_multi_index((how, who, cases), shape), reader)
    _require_one_label(rows, cases)

    def spread(values: np.ndarray) -> np.ndarray:
        grid = np.full(shape, np.nan)
        grid[how, who, cases] = values
        return grid

    of_case = {name: scale for name, scale in rows.scores.items() if _same_within(scale.values, cases)}
    if is_read_once:  # then nothing tells a rating from a model's score, but that it comes first
        of_case = dict(list(of_case.items())[1:])
    panels = {
        name: ReaderPanel(replace(scale, values=spread(scale.values)), readers, methods)
        for name, scale in rows.scores.items()
        if name not in of_case
    }
    times = {
        f"{name} {methods[index]}".strip(): values
        for name, column in rows.times.items()
        for index, values in enumerate(_mean_times(spread(column)))
    }
    note = f"Each row is a reading, by one of {len(readers)} readers (column {reader}), of one of {shape[2]:,} cases"
    note += f" with one of {len(methods)} methods (column {method})." if method else "."
    rows = replace(merged(replace(rows, scores=of_case), cases, None, note), times=times, unit="cases")
    if len(readers) > 1:
        return replace(rows, panels=panels)
    alone = {  # one reader's methods are compared as scores are
        f"{name} {method}".strip(): replace(panel.scale, values=values[0])
        for name, panel in panels.items()
        for method, values in zip(methods, panel.scale.values, strict=True)
    }
    return replace(rows, scores=alone | rows.scores)


def _mean_times(seconds: np.ndarray) -> np.ndarray:
    """(methods, cases) from (methods, readers, cases): of the readers timed by every method, if there are any."""
    timed = np.isfinite(seconds)
    timed &= timed.all(axis=0) | ~timed.all(axis=0).any()
    with np.errstate(invalid="ignore"):
        return np.where(timed, seconds, 0).sum(axis=1) / timed.sum(axis=1)


def _case_key(rows: Rows, named: str | None) -> dict[str, Sequence[str]]:
    """What tells the cases apart, by column."""
    table = rows.table
    columns = identity_columns(table, rows.patient_column or NO_COLUMN)
    if case := table.column(named) if named else table.find(*CASE_COLUMNS):
        fields = {case: "patient", rows.patient_column or case: "patient"}
    elif first := rows.patient_column or table.find("image", "id"):
        fields = {first: "patient"} | {column: field for field, column in columns.items() if field in _OF_A_CASE}
    else:
        return {}
    return {column: identify_column(table, field, column) for column, field in fields.items()}


def _coded(table: Table, column: str | None) -> tuple[list[str], np.ndarray]:
    """`Dr A` and `dr. a` are one reader."""
    texts = table.identifiers(column) if column else [""] * len(table)
    first: dict[str, str] = {}
    spelt = {text: first.setdefault(_plainly(text), text) for text in dict.fromkeys(texts)}
    texts = [spelt[text] for text in texts]
    names = sorted(set(texts), key=lambda name: (natural_order(name), name))
    places = {name: place for place, name in enumerate(names)}
    return [f"{column} {name}" if name.isdecimal() else name for name in names], np.array([places[t] for t in texts])


def _plainly(name: str) -> str:
    return re.sub(r"\s|(?<!\d)\.", "", normalize("NFKC", name).casefold())


def _warn_of_mixed_methods(rows: Rows, key: dict[str, Sequence[str]]) -> None:
    if key and (method := rows.table.find(*_METHOD_COLUMNS)):
        cases, (methods, how) = units_of(list(key.values())), _coded(rows.table, method)
        if len(np.unique(cases * len(methods) + how)) > cases.max() + 1:
            rows.warnings.append(
                f"Cases have rows for several values of {method}, and these figures mix them. To compare them, "
                f"name the readers' column with --reader, or add --subgroup {method}."
            )


def _require_one_reading(table: Table, readings: np.ndarray, reader: str) -> None:
    if "" in table.texts(reader):
        raise table.error(table.texts(reader).index(""), reader, "the reading has no reader.")
    _, first, places = np.unique(readings, return_index=True, return_inverse=True)
    if (repeats := np.flatnonzero(first[places] != np.arange(len(places)))).size:
        earlier = table.row_numbers[first[places[repeats[0]]]]
        remedy = "Say what tells the two apart with --case or --method, or give --reader none."
        raise table.error(repeats[0], reader, f"this reading of the case is repeated from row {earlier}. {remedy}")


def _require_one_label(rows: Rows, cases: np.ndarray) -> None:
    if (differing := np.flatnonzero(rows.labels < pool(rows.labels, cases, "max")[cases])).size:
        problem = "the case is negative here and positive on another reader's row."
        raise rows.table.error(differing[0], rows.label_column or "", problem)


def _same_within(values: np.ndarray, cases: np.ndarray) -> bool:
    """A column that is the same for all of a case's readings is a model's score."""
    return not (values < pool(values, cases, "max")[cases]).any()
