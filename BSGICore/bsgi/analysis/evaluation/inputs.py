"""Reading the columns that the settings name."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bsgi.analysis.evaluation.characteristics import characteristics
from bsgi.analysis.evaluation.cuts import model_cut
from bsgi.analysis.evaluation.long_layout import by_case
from bsgi.analysis.evaluation.rows import RATERS, ReaderPanel, Rows, merged, units_of
from bsgi.analysis.evaluation.scales import ScoreScale, read_birads, read_scale
from bsgi.analysis.evaluation.settings import MAX_SCORES, EvaluationSettings
from bsgi.core.identity import Identity
from bsgi.errors import InputError, say_ignored
from bsgi.learning.labels import columns_matching, label_words
from bsgi.statistics.delong import MAX_SUBGROUPS
from bsgi.tables import UNLABELLED, Table, parse_label, read_table
from bsgi.tables.cases import SIMULATED_COLUMNS
from bsgi.tables.cells import is_missing
from bsgi.tables.identity import (
    NO_COLUMN,
    PATIENT_COLUMNS,
    identify,
    identify_column,
    identity_columns,
    patient_column,
    require_no_unnamed_sides,
)
from bsgi.tables.joining import Join, join
from bsgi.tables.markers import names_a_marker, rule_note, says_cancer_or_not
from bsgi.tables.wide import side_in_heading

_MOST_NUMERIC_GROUPS = 10
_SEEN_IN_FORMAT_1 = "the model was trained on this lesion"  # tables from before flags had codes


def read_rows(table: Table, settings: EvaluationSettings) -> Rows:
    if not len(table):
        raise InputError(f"{table.source} has a header and no rows of data.")
    patient = patient_column(table, settings.patient or (None if table.find(*PATIENT_COLUMNS) else settings.case))
    sheet, joined = table, None
    if settings.labels is not None:
        expected = [settings.labels_patient or patient or "", *PATIENT_COLUMNS, settings.label or "label"]
        sheet = read_table(settings.labels, expected)
        named = None if settings.patient == NO_COLUMN else settings.patient
        joined = join(
            table, sheet, named, settings.labels_patient, whole_breasts=settings.pool in ("breast", "patient")
        )
        sheet = joined.sheet

    def holder(name: str) -> Table:
        return joined.column(name) if joined and sheet.find(name) and not table.find(name) else table

    others = settings.rater or settings.feature or settings.time or settings.outline
    scores = _listed(table, settings.score or ([] if others else ["score"]))
    needs_label = settings.label or scores or settings.feature or settings.positive or settings.negative
    label = sheet.column(settings.label or "label") if needs_label else sheet.find("label")
    birads = settings.birads and read_birads(holder(settings.birads), [holder(settings.birads).column(settings.birads)])
    ids = identify_column(table, "patient", patient) if patient else [""] * len(table)
    rows = Rows(
        table=table,
        labels=_labels(sheet, joined, label, settings),
        patients=units_of([ids]),
        label_column=label,
        patient_column=patient,
        scores={holder(name).column(name): _score(holder(name), name, settings) for name in scores},
        panels={RATERS: _raters(table, holder, settings, labelled=bool(label))} if settings.rater else {},
        birads=replace(birads, values=birads.values[0]) if birads else None,
        subgroups={holder(name).column(name): _groups(holder(name), name) for name in settings.subgroup},
        features={name: table.numbers(name) for name in _features(table, settings.feature, [label, patient])},
        times={table.column(name): _seconds(table, name) for name in settings.time},
        seen_in_training=_seen_in_training(table),
        warnings=caveats_of(table),
        joined=joined,
        characteristics=characteristics([table, sheet], holder, settings.subgroup, label),
        is_about_cancer=bool(label) and _is_about_cancer(sheet, label or "", table),
    )
    for name, scale in rows.scores.items():
        if name in table.cells and not scale.categories and (cut := model_cut(table, name, scale.values)) is not None:
            rows.model_cuts[name] = cut
    if joined:
        _require_no_score_of_one_side(joined, scores)
        read = np.nan_to_num(rows.labels, nan=UNLABELLED).tolist() if label else [0] * len(table)
        rows.notes.append(joined.summary)
        rows.in_doubt.extend(joined.left_in_doubt(read))
        rows.warnings.extend(filter(None, [joined.doubt_note(read), *_join_notes(joined, settings)]))
    if label and (rule := rule_note(label, sheet.cells[label], settings.positive)):
        rows.warnings.append(rule)
    if patient and (blank := ids.count("")):
        rows.notes.append(f"{blank:,} rows have no {patient}, and each counts as a patient of its own.")
    cases = by_case(rows, settings)
    _say_unused_options(cases, settings, is_long=cases is not rows)
    return _pooled(cases, settings) if settings.pool else cases


def _is_about_cancer(sheet: Table, label: str, table: Table) -> bool:
    """A classifier's table names its target, or has a score for it, even where the labels are headed `label`."""
    targets = [*set(table.cells.get("target", ())), *(name for name in table.columns if name.startswith("score_"))]
    return says_cancer_or_not(label, set(sheet.cells[label])) and not any(map(names_a_marker, targets))


def _join_notes(joined: Join, settings: EvaluationSettings) -> Iterator[str]:
    name = joined.sheet.path.name
    if joined.not_outlined:
        yield f"{len(joined.not_outlined):,} rows of {name} have no outline, and are not in these figures."
    if settings.unlisted == "negative":
        yield joined.unlisted_note


def _require_no_score_of_one_side(joined: Join, scores: Sequence[str]) -> None:
    """As in `score_left`, beside a sheet whose one row for the patient may be about the right breast."""
    sided = [name for name in scores if side_in_heading(name)[0]]
    if sided and "side" in identity_columns(joined.sheet) and "side" not in identity_columns(joined.table):
        raise InputError(
            f"{joined.table.source}: {sided[0]!r} is of one breast, and {joined.sheet.source} is about both. "
            "Give the table a row for each breast, and a 'side' column."
        )


def _seen_in_training(table: Table) -> np.ndarray:
    """Which rows `bsgi predict` flagged as its model's own training images."""
    if "flag_codes" in table.cells:
        return np.array(["seen_in_training" in codes for codes in table.cells["flag_codes"]])
    return np.array([_SEEN_IN_FORMAT_1 in flags for flags in table.cells.get("flags", [""] * len(table))])


def _say_unused_options(rows: Rows, settings: EvaluationSettings, is_long: bool) -> None:
    scales = [*rows.scores.values(), *(panel.scale for panel in rows.panels.values())]
    a_score = (rows.scores, "a --score that is not the rating of a reader study")
    a_reading = "a reader study with a row for each reading, and no --rater"
    a_comparison = "a reader study with two methods, or with a model"
    needs = {
        "threshold": (scales and rows.label_column, "labels, and a --score or --rater"),
        "margin": (any(len(each.methods) > 1 or rows.scores for each in rows.panels.values()), a_comparison),
        **dict.fromkeys(("partial_above", "harm", "prevalence", "birads"), a_score),
        **dict.fromkeys(("reader", "method"), (is_long or settings.reader == NO_COLUMN, a_reading)),
        "case": (is_long or rows.table.find(settings.case or "") == rows.patient_column, a_reading),
        **dict.fromkeys(("labels_patient", "unlisted"), (rows.joined, "--labels")),
        "sheet": (rows.table.sheet, "a workbook as the table"),
        "bands": (rows.birads, "--birads"),
        "order": (any(scale.categories == settings.order for scale in scales), "scores that are those words"),
        "subgroup": (scales and rows.label_column, "labels, and a --score or --rater"),
        "pool": (scales or rows.features or rows.times, "scores, features or times: outlines are not pooled"),
    }
    for name, (met, what) in needs.items():
        if not met and name in settings.changed:
            say_ignored(name, f"it needs {what}")


def _listed(table: Table, names: Sequence[str]) -> list[str]:
    """`a,b` is two columns unless the table has one of that name."""
    listed = [part.strip() for name in names for part in ([name] if table.find(name) else name.split(","))]
    if len(listed) > MAX_SCORES:
        raise InputError(f"{len(listed)} columns were named, and the limit is {MAX_SCORES}. For more, use --feature.")
    return listed


def _labels(sheet: Table, joined: Join | None, column: str | None, settings: EvaluationSettings) -> np.ndarray:
    if column is None:
        return np.full(len(joined.table if joined else sheet), np.nan)
    label_words(sheet, [column], settings.positive, settings.negative)
    named = (column, settings.positive, settings.negative)
    labels = joined.labels(*named, settings.unlisted) if joined else sheet.labels(*named)
    if joined and len(set(labels.tolist()) - {UNLABELLED}) < 2:
        why = joined.doubt_note(labels.tolist())
        if joined.unlisted and 0 not in labels and settings.unlisted != "negative":
            why += " If the breasts that it does not list have no cancer, add --unlisted negative."
        if why:
            raise InputError(f"{sheet.source} gives a single class or none, and both are needed. {why.strip()}")
    sheet.require_both_classes(column, labels)
    return np.where(labels == UNLABELLED, np.nan, labels)


def _score(table: Table, name: str, settings: EvaluationSettings) -> ScoreScale:
    scale = read_scale(table, [table.column(name)], settings.order)
    values, notes = scale.values[0], list(scale.notes)
    no_mass = np.isnan(values) & ["no_mass_found" in codes for codes in table.cells.get("flag_codes", [""])]
    if scale.is_birads and table.column(name) in ("category", "band") and no_mass.any():
        values = np.where(no_mass, scale.categories.index("3") + 1, values)  # or missed cancers would be left out
        notes.append(f"{name}: {no_mass.sum():,} rows in which no mass was found are ranked with BI-RADS 3.")
    return replace(scale, values=values, notes=notes)


def _raters(table: Table, holder: Callable[[str], Table], settings: EvaluationSettings, labelled: bool) -> ReaderPanel:
    """Each reader's column may be in the table or in the sheet of labels."""
    holders = {(found := holder(name)).column(name): found for name in _listed(table, settings.rater)}
    if len(names := list(holders)) < 2:
        raise InputError("--rater takes two or more columns. Give a single reader's column to --score.")
    for name, found in holders.items() if any(found is not table for found in holders.values()) else ():
        read_scale(found, [name], settings.order, nominal=True)  # so that a bad cell is named in its own file
    together = table.with_columns({name: found.cells[name] for name, found in holders.items()})
    scale = read_scale(together, names, settings.order, nominal=not labelled)
    ordered = bool(not scale.categories or scale.is_birads or settings.order)
    return ReaderPanel(replace(scale, values=scale.values[None]), names, ordered=ordered)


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


def caveats_of(table: Table) -> list[str]:
    """What `bsgi predict` and `bsgi analyze` say beside their scores stays beside the statistics."""
    caveats = (text.removesuffix("For research use.").strip() for text in dict.fromkeys(table.cells.get("caveat", ())))
    found = list(filter(None, caveats))[:3]
    if any(parse_label(text) == 1 for name in SIMULATED_COLUMNS for text in set(table.cells.get(name, ()))):
        found.append("The table marks rows as simulated.")
    return found


def _warn_of_repeated_views(rows: Rows, identities: Sequence[Identity]) -> None:
    """A view that is there twice may be of another visit, under a heading that was not recognised."""
    images = rows.table.texts(column) if (column := rows.table.find("image", "source")) else range(len(identities))
    views = Counter(each for each, _ in set(zip(identities, images, strict=True)) if each.patient and each.view)
    if repeated := sum(count > 1 for count in views.values()):
        rows.warnings.append(
            f"{repeated:,} views are there more than once, and were pooled. If they are of different visits, "
            "head the column that tells them apart 'visit'."
        )


def _pooled(rows: Rows, settings: EvaluationSettings) -> Rows:
    table, patient = rows.table, rows.patient_column or NO_COLUMN
    if settings.pool == "image":
        keys: list[Sequence[Hashable]] = [
            table.texts(table.column("image", "source")),
            [each.patient for each in identify(table, patient)],
        ]
    else:
        keys = [identify_column(table, "patient", rows.patient_column or table.column("patient"))]
    if settings.pool == "breast":
        identities = identify(table, patient)
        if not any(identity.side for identity in identities):
            require_no_unnamed_sides(table)
        for index in np.flatnonzero(rows.usable()).tolist():
            if not identities[index].side:
                column = identity_columns(table).get("side") or table.column("side")
                raise table.error(index, column, "the side is not known, so the row belongs to no breast.")
        keys.append([identity._replace(view="", lesion="") for identity in identities])
        _warn_of_repeated_views(rows, identities)
    units = units_of(keys)
    how = {None: "the mean of scores and the highest of categories", "mean": "the mean", "max": "the highest score"}
    note = (
        f"{len(table):,} rows were pooled by {settings.pool} into {units.max() + 1:,}, taking {how[settings.pool_by]}. "
        f"The {settings.pool} is positive if any of its rows is."
    )
    return replace(merged(rows, units, settings.pool_by, note), unit=f"{settings.pool}s")
