"""The first table of a paper: the patients' characteristics, by outcome."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from bsgi.reports.page import UNKNOWN, number, p_value
from bsgi.reports.sections import Listing
from bsgi.statistics.delong import natural_order

MOST_LEVELS = 15
METHODS = (
    "Numbers are medians with quartiles, compared by the Kruskal-Wallis test. Categories are counts of patients, "
    "compared by the chi-squared test, or by Fisher's for two by two. A patient counts once under each outcome that "
    "she has, by her first row. There is no p where a patient has two outcomes, or counts are too small for the test."
)

Characteristic = np.ndarray | Sequence[str]  # floats with NaN for missing, or words with blanks


def cohort_table(
    outcomes: Sequence[str],
    patients: Sequence[Hashable],
    characteristics: Mapping[str, Characteristic],
    caption: str = "The cohort",
) -> Listing:
    """Every argument has a value for each row. `outcomes` are the headings of the columns, such as `ER positive`."""
    first: dict[tuple[Hashable, str], int] = {}
    for row, key in enumerate(zip(patients, outcomes, strict=True)):
        first.setdefault(key, row)
    names = sorted(set(outcomes), key=natural_order)
    groups = [[row for (_, outcome), row in first.items() if outcome == name] for name in names]
    everyone = list({patient: row for (patient, _), row in reversed(first.items())}.values())
    independent = len(everyone) == len(first) and len(groups) > 1
    rows = [["Patients", *(f"{len(group):,}" for group in (everyone, *groups)), ""]]
    for name, values in characteristics.items():
        columns = [np.asarray(values)[group] for group in (everyone, *groups)]
        rows += (_numbers if columns[0].dtype.kind == "f" else _categories)(name, columns, independent)
    return Listing(["Characteristic", "All", *names, "p"], rows, caption)


def _numbers(name: str, columns: list[np.ndarray], independent: bool) -> Iterator[list[str]]:
    from scipy.stats import kruskal

    known = [column[np.isfinite(column)] for column in columns]
    quartiles = (map(number, np.quantile(each, [0.5, 0.25, 0.75])) if len(each) else None for each in known)
    testable = independent and all(map(len, known)) and np.ptp(known[0]) > 0
    cells = ["{} ({} to {})".format(*each) if each else UNKNOWN for each in quartiles]
    yield [name, *cells, p_value(kruskal(*known[1:]).pvalue if testable else None)]
    if len(known[0]) < len(columns[0]):
        yield [f"{name}: missing", *(_count(~np.isfinite(column)) for column in columns), ""]


def _categories(name: str, columns: list[np.ndarray], independent: bool) -> Iterator[list[str]]:
    counts = Counter(filter(None, columns[0].tolist()))
    levels = sorted((level for level, _ in counts.most_common(MOST_LEVELS)), key=natural_order)
    members = {level: [column == level for column in columns] for level in levels}
    if len(counts) > len(levels):
        members["all others"] = [~np.isin(column, [*levels, ""]) for column in columns]
    table = np.array([[each.sum() for each in marks[1:]] for marks in members.values()])
    p = p_value(_association(table) if independent and len(table) > 1 else None)
    if "" in columns[0]:
        members["missing"] = [column == "" for column in columns]
    for at, (level, marks) in enumerate(members.items()):
        yield [f"{name}: {level}", *map(_count, marks), "" if at else p]


def _association(table: np.ndarray) -> float | None:
    """Cochran's rule says when the chi-squared test holds."""
    from scipy.stats import contingency, fisher_exact

    if table.shape == (2, 2):
        return float(fisher_exact(table).pvalue)
    expected = contingency.expected_freq(table)
    holds = expected.min() >= 1 and np.mean(expected < 5) <= 0.2
    return float(contingency.chi2_contingency(table).pvalue) if holds else None


def _count(marked: np.ndarray) -> str:
    return f"{marked.sum():,} ({marked.mean():.0%})"
