"""Reading the columns that the settings name."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bsgi.analysis.evaluation.long_layout import CASE_COLUMNS, by_case
from bsgi.analysis.evaluation.rows import RATERS, Panel, Rows, merged, units_of
from bsgi.analysis.evaluation.scales import Scale, read_birads, read_scale
from bsgi.analysis.evaluation.settings import MAX_SCORES, NO_COLUMN, Settings
from bsgi.classifiers.experience import SEEN_IN_TRAINING
from bsgi.classifiers.labels import columns_matching, label_words
from bsgi.errors import InputError, say_ignored
from bsgi.statistics.delong import MAX_SUBGROUPS
from bsgi.tables import UNLABELLED, Table, parse_label, read_table
from bsgi.tables.cells import is_missing
from bsgi.tables.joining import matching_rows
from bsgi.tables.table import PATIENT_COLUMNS

_MOST_NUMERIC_GROUPS = 10


def read_rows(table: Table, settings: Settings) -> Rows:
    if not len(table):
        raise InputError(f"{table.source} has a header and no rows of data.")
    patient = _patient_column(table, settings)
    sheet = _label_sheet(table, settings, patient) if settings.labels else table

    def holder(name: str) -> Table:
        return sheet if sheet.find(name) and not table.find(name) else table

    others = settings.rater or settings.feature or settings.time or settings.outline
    scores = _listed(table, settings.score or ([] if others else ["score"]))
    needs_label = settings.label or scores or settings.feature or settings.positive or settings.negative
    label = sheet.column(settings.label or "label") if needs_label else sheet.find("label")
    birads = settings.birads and read_birads(holder(settings.birads), [holder(settings.birads).column(settings.birads)])
    rows = Rows(
        table=table,
        labels=_labels(sheet, label, settings),
        patients=units_of(table, [patient]) if patient else np.arange(len(table)),
        label_column=label,
        patient_column=patient,
        scores={holder(name).column(name): _score(holder(name), name, settings) for name in scores},
        panels={RATERS: _raters(table, settings, labelled=bool(label))} if settings.rater else {},
        birads=replace(birads, values=birads.values[0]) if birads else None,
        subgroups={holder(name).column(name): _groups(holder(name), name) for name in settings.subgroup},
        features={name: table.numbers(name) for name in _features(table, settings.feature, [label, patient])},
        times={table.column(name): _seconds(table, name) for name in settings.time},
        learnt=np.array([SEEN_IN_TRAINING in flags for flags in table.cells.get("flags", [""] * len(table))]),
        warnings=_caveats(table),
    )
    if patient and (blank := table.texts(patient).count("")):
        rows.notes.append(f"{blank:,} rows have no {patient}, and each counts as a patient of its own.")
    cases = by_case(rows, settings)
    _say_unused_options(cases, settings, is_long=cases is not rows)
    return _pooled(cases, settings) if settings.pool else cases


def _say_unused_options(rows: Rows, settings: Settings, is_long: bool) -> None:
    scales = [*rows.scores.values(), *(panel.scale for panel in rows.panels.values())]
    a_score = (rows.scores, "a --score that is not the rating of a reader study")
    a_reading = "a reader study with a row for each reading, and no --rater"
    needs = {
        **dict.fromkeys(("threshold", "partial_above", "harm", "prevalence", "birads"), a_score),
        **dict.fromkeys(("reader", "method"), (is_long or settings.reader == NO_COLUMN, a_reading)),
        "case": (is_long or rows.table.find(settings.case or "") == rows.patient_column, a_reading),
        "sheet": (rows.table.sheet, "a workbook as the table"),
        "bands": (rows.birads, "--birads"),
        "order": (any(scale.categories == settings.order for scale in scales), "scores that are those words"),
        "subgroup": (scales and rows.label_column, "labels, and a --score or --rater"),
        "pool": (scales or rows.features or rows.times, "scores, features or times: outlines are not pooled"),
    }
    for name, (met, what) in needs.items():
        if not met and getattr(settings, name) != getattr(Settings, name):
            say_ignored(name, f"it needs {what}")


def _patient_column(table: Table, settings: Settings) -> str | None:
    if settings.patient == NO_COLUMN:
        return None
    if named := settings.patient or (not table.find(*PATIENT_COLUMNS) and settings.case):
        return table.column(named)
    return table.find(*PATIENT_COLUMNS, *CASE_COLUMNS)


def _label_sheet(table: Table, settings: Settings, patient: str | None) -> Table:
    """The sheet of labels, with a row for each of the table's: a blank one where the sheet has none."""
    own = patient or table.column(*PATIENT_COLUMNS)
    sheet = read_table(settings.labels or "", expect=[own, *PATIENT_COLUMNS, settings.label or "label"])
    theirs = sheet.column(own, *PATIENT_COLUMNS)
    found = matching_rows(table, own, sheet, theirs, ["side"])
    if table.find("side") and sheet.find("side"):  # one breast's label is not for a row whose side is unknown
        sided, sides = sheet.texts("side"), table.texts("side")
        found = [[at for at in rows if side or not sided[at]] for rows, side in zip(found, sides, strict=True)]
    if repeated := next((positions for positions in found if len(positions) > 1), None):
        problem = f"the ID {sheet.cells[theirs][repeated[1]]!r} is repeated from row {sheet.row_numbers[repeated[0]]}."
        raise sheet.error(repeated[1], theirs, f"{problem} Keep one row, or give both tables a 'side'.")
    cells = {name: [*column, ""] for name, column in sheet.cells.items()}
    padded = replace(sheet, cells=cells, row_numbers=[*sheet.row_numbers, sheet.row_numbers[-1]])
    return padded.take(positions[0] if positions else len(sheet) for positions in found)


def _listed(table: Table, names: Sequence[str]) -> list[str]:
    """`a,b` is two columns unless the table has one of that name."""
    listed = [part.strip() for name in names for part in ([name] if table.find(name) else name.split(","))]
    if len(listed) > MAX_SCORES:
        raise InputError(f"{len(listed)} columns were named, and the limit is {MAX_SCORES}. For more, use --feature.")
    return listed


def _labels(table: Table, column: str | None, settings: Settings) -> np.ndarray:
    if column is None:
        return np.full(len(table), np.nan)
    label_words(table, [column], settings.positive, settings.negative)
    labels = table.labels(column, settings.positive, settings.negative)
    return np.where(labels == UNLABELLED, np.nan, labels)


def _score(table: Table, name: str, settings: Settings) -> Scale:
    scale = read_scale(table, [table.column(name)], settings.order)
    return replace(scale, values=scale.values[0])


def _raters(table: Table, settings: Settings, labelled: bool) -> Panel:
    names = list(dict.fromkeys(map(table.column, _listed(table, settings.rater))))
    if len(names) < 2:
        raise InputError("--rater takes two or more columns. Give a single reader's column to --score.")
    scale = read_scale(table, names, settings.order, nominal=not labelled)
    ordered = bool(not scale.categories or scale.is_birads or settings.order)
    return Panel(replace(scale, values=scale.values[None]), names, ordered=ordered)


def _groups(table: Table, name: str) -> np.ndarray:
    """A name for each row's group. Many different numbers, such as ages, are cut into thirds."""
    texts = table.identifiers(name)
    distinct = {text for text in set(texts) if not is_missing(text)}
    if len(distinct) > _MOST_NUMERIC_GROUPS and table.holds_numbers(name):
        values = table.numbers(name)
        edges = np.unique(np.nanquantile(values, [1 / 3, 2 / 3], method="lower"))
        names = [f"{np.nanmin(values):g} to {edges[0]:g}"]
        names += [f"{values[values > a].min(initial=b):g} to {b:g}" for a, b in pairwise([*edges, np.nanmax(values)])]
        return np.where(np.isnan(values), "not recorded", np.array(names)[np.searchsorted(edges, values)])
    if len(distinct) >= MAX_SUBGROUPS:
        raise InputError(f"{table.source}: column {name!r} has {len(distinct):,} values, too many for subgroups.")
    dash_is_group = "+" in distinct
    blank = {
        text for text in set(texts) - distinct if text.casefold() != "none" and not (dash_is_group and text == "-")
    }
    return np.array(["not recorded" if text in blank else text for text in texts])


def _features(table: Table, patterns: Sequence[str], reserved: Sequence[str | None]) -> list[str]:
    names = []
    for pattern in patterns:
        matching = columns_matching(table, pattern)
        if not table.find(pattern):
            matching = [name for name in matching if name not in reserved and table.holds_numbers(name)]
        if not matching:
            raise InputError(f"{table.source}: no column of numbers matches {pattern!r}.")
        names += matching
    return names


def _seconds(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name)
    if (negative := np.flatnonzero(values < 0)).size:
        raise table.error(negative[0], table.column(name), "a reading time cannot be negative.")
    return values


def _caveats(table: Table) -> list[str]:
    """What `bsgi predict` and `bsgi analyze` say beside their scores stays beside the statistics."""
    caveats = (text.removesuffix("For research use.").strip() for text in dict.fromkeys(table.cells.get("caveat", ())))
    found = list(filter(None, caveats))[:3]
    if any(parse_label(text) == 1 for text in set(table.cells.get("simulated", ()))):
        found.append("The table marks rows as simulated.")
    return found


def _pooled(rows: Rows, settings: Settings) -> Rows:
    table = rows.table
    patient = [rows.patient_column] if rows.patient_column else []
    if settings.pool == "image":
        key = [table.column("image", "source"), *patient]
    else:
        key = patient or [table.column(*PATIENT_COLUMNS)]
    if settings.pool == "breast":
        side = table.column("side", "laterality", "breast")
        sides = [text[:1].upper() if text.casefold() in ("left", "right") else text for text in table.texts(side)]
        if blank := [index for index in np.flatnonzero(rows.usable()).tolist() if is_missing(sides[index])]:
            raise table.error(blank[0], side, "the side is not known, so the row belongs to no breast.")
        table = replace(table, cells={**table.cells, side: sides})
        key += [side, *filter(None, [table.find("study")])]
    units = units_of(table, key)
    how = {None: "the mean of scores and the highest of categories", "mean": "the mean", "max": "the highest score"}
    note = (
        f"{len(table):,} rows were pooled by {settings.pool} into {units.max() + 1:,}, taking {how[settings.pool_by]}. "
        f"The {settings.pool} is positive if any of its rows is."
    )
    return merged(rows, units, settings.pool_by, note)
