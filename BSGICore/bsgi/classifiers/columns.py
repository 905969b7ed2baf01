"""The columns that a classifier learns from: the features, and then the clinical variables."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import numpy as np

from bsgi.classifiers import screening
from bsgi.classifiers.covariates import Covariate, encoded
from bsgi.errors import InputError
from bsgi.learning.examples import Dataset, TrainingSet
from bsgi.tables.identity import patient_column

if TYPE_CHECKING:
    from bsgi.learning.validation import Validated


def covariate_columns(rows: TrainingSet, named: Sequence[str], patient: str) -> list[str]:
    """As their table spells them."""
    columns = list(dict.fromkeys(rows.column(name).columns[0] for name in named))
    if barred := {*rows.outcomes, patient_column(rows.table, patient)}.intersection(columns):
        raise InputError(f"The column {barred.pop()!r} is a target or the patient, and cannot be a covariate.")
    return columns


def with_covariates(rows: TrainingSet, columns: Sequence[str]) -> TrainingSet:
    """A column that is a target, a site or a covariate is no feature, whatever it holds."""
    roles = dict.fromkeys(rows.classes, "a target") | dict.fromkeys(rows.site_columns, "the site")
    roles |= dict.fromkeys(columns, "a covariate")
    kept = [place for place, name in enumerate(rows.feature_names) if name not in roles]
    if not kept:
        raise InputError(f"{rows.table.source} has no features besides {', '.join(rows.feature_names)}.")
    tables = [rows.column(name) for name in columns]
    covariates = [Covariate.of(table, rows.patients) for table in tables]
    x = np.hstack([rows.x[:, kept], *map(encoded, covariates, tables)])
    measured, clinical = [rows.feature_names[at] for at in kept], [name for each in covariates for name in each.names]
    set_aside = rows.facts.set_aside | {name: role for name, role in roles.items() if name in rows.table.cells}
    card_input = rows.facts.card_input | {
        "site_columns": rows.site_columns,
        "covariates": list(map(asdict, covariates)),
    }
    return replace(
        rows,
        examples=[replace(example, values=values) for example, values in zip(rows.examples, x, strict=True)],
        feature_names=measured + clinical,
        clinical_count=len(clinical),
        described=[*columns, *filter(None, [screening.size_column(measured)])],
        facts=replace(
            rows.facts, set_aside={k: why for k, why in set_aside.items() if k not in columns}, card_input=card_input
        ),
    )


def leaking_covariate_warnings(rows: TrainingSet) -> list[str]:
    """A warning for each clinical variable that is recorded mostly in one class, as a cancer's grade is."""
    first, found = len(rows.feature_names) - rows.clinical_count, {}
    for target in rows.targets if rows.clinical_count else ():
        for at in screening.label_copies(rows.x[:, first:], rows.labels(target), target, measured=True):
            found[rows.feature_names[first + at].partition(" = ")[0]] = target
    return [
        f"Whether {name} is blank gives {target} away, so the figures are too good. Train without that covariate."
        for name, target in found.items()
    ]


def only_columns(data: Dataset, places: Sequence[int]) -> Dataset:
    first_clinical = len(data.feature_names) - data.clinical_count
    names, clinical = [data.feature_names[at] for at in places], sum(at >= first_clinical for at in places)
    return replace(data.with_values(data.x[:, places]), feature_names=names, clinical_count=clinical)


def harmonised_columns(result: "Validated") -> dict[str, np.ndarray]:
    """The features by name, on the sites' common scale."""
    data, harmonisation = result.data, result.fit.harmonisation
    x = harmonisation.apply(data.x, data.sites, data.groups) if harmonisation else data.x
    return dict(zip(data.feature_names, x.T, strict=True))
