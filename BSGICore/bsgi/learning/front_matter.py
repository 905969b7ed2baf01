"""What a paper shows first: how the inputs became the cohort, and who is in it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bsgi.errors import InputError
from bsgi.learning.examples import TrainingSet
from bsgi.learning.folds import patients_per_class
from bsgi.learning.targets import TrainedTarget
from bsgi.reports.cohort import Characteristic, cohort_table
from bsgi.reports.figures import Chart
from bsgi.reports.flow import Stage, flow_chart
from bsgi.reports.sections import Listing
from bsgi.tables import UNLABELLED, Table, write_table
from bsgi.tables.cells import is_missing, name_key

_AGES = ("age", "patientage", "ageatscreening", "ageatdiagnosis", "ageyears", "ageatexam")
_MOST_CODES = 10


class FrontMatter(NamedTuple):
    flow: Chart
    cohorts: dict[str, Listing]  # by target

    def save(self, folder: Path) -> None:
        """As `flow.svg` and `cohort.csv`, for a manuscript."""
        self.flow.save(folder / "flow.svg")
        tables = self.cohorts.items()
        rows = [{"Target": name} | dict(zip(t.headings, row, strict=True)) for name, t in tables for row in t.rows]
        write_table(folder / "cohort.csv", rows)


def front_matter(
    loaded: TrainingSet,
    used: TrainingSet,
    unit: str,
    trained: Sequence[TrainedTarget],
    unused: str = "repeats, or with both labels",
) -> FrontMatter:
    """`loaded` are the examples that could be read. `unused` says what those of them are that are not `used`."""
    characteristics = dict(_characteristics(used))
    cohorts = {}
    for target in trained:
        outcomes = _outcomes(used, target.name)
        others = {name: _outcomes(used, name) for name in used.outcomes if name != target.name}
        rows = np.flatnonzero(outcomes != "")
        shown = {name: np.asarray(values)[rows] for name, values in (characteristics | others).items()}
        patients = np.array(used.patients)[rows].tolist()
        cohorts[target.name] = cohort_table(outcomes[rows].tolist(), patients, shown, f"Patients by {target.name}")
    return FrontMatter(flow_chart(list(_stages(loaded, used, unit, trained, unused))), cohorts)


def _stages(
    loaded: TrainingSet, used: TrainingSet, unit: str, trained: Sequence[TrainedTarget], unused: str
) -> Iterator[Stage]:
    total, read = len(loaded.table), len({example.case.row for example in loaded.examples})
    unlabelled = min(loaded.unlabelled, total - read)
    unmatched = min(loaded.joined.unmatched_rows, unlabelled) if loaded.joined else 0
    reasons = {"not in the label sheet": unmatched, "with no usable label": unlabelled - unmatched}
    yield Stage(f"{total:,} rows in the table", reasons | {"could not be read or measured": total - read - unlabelled})
    if repeats := len(loaded.examples) - len(used.examples):
        yield Stage(f"{len(loaded.examples):,} labelled {unit}", {unused: repeats})
    sites = len({example.site for example in used.examples})
    cohort = f"{len(used.examples):,} {unit} of {len(set(used.patients)):,} patients"
    lacking = {f"with no label for {each.name}": len(used.examples) - len(each.parts[0].data) for each in trained}
    yield Stage(cohort + (f", from {sites} sites" if sites > 1 else ""), lacking)
    yield Stage("\n".join(["Patients analysed", *map(_analysed, trained)]))


def _analysed(target: TrainedTarget) -> str:
    counts = [patients_per_class(part.data.labels, part.data.patients) for part in target.parts]
    classes = f"{counts[0][1]:,} positive, {counts[0][0]:,} negative"
    if target.classes:
        classes = ", ".join(f"{own:,} of {name}" for name, (_, own) in zip(target.classes, counts, strict=True))
    tested, everyone = target.metrics["patients"], len(set(target.parts[0].data.patients))
    return f"{target.name}: {classes}" + (f"; {tested:,} held out for the test" if tested < everyone else "")


def _outcomes(rows: TrainingSet, name: str) -> np.ndarray:
    """Each example's class in words; blank if it has none."""
    labels = np.array([rows.labels(target) for target in rows.outcomes[name]])
    words, codes = (
        (rows.classes[name], labels.argmax(axis=0)) if name in rows.classes else (("negative", "positive"), labels[0])
    )
    return np.where(labels[0] == UNLABELLED, "", np.array(words)[codes])


def _characteristics(rows: TrainingSet) -> Iterator[tuple[str, Characteristic]]:
    """The age if a table has it, the site, and what the recipe knows of."""
    headings = [*rows.table.columns, *(rows.joined.sheet.columns if rows.joined else ())]
    ages = [name for name in headings if name_key(name) in _AGES][:1]
    for name in dict.fromkeys([*ages, *rows.described]):
        try:
            yield name, _values(rows.column(name))
        except InputError:  # a mistake in a column that is only described must not cost the model
            continue
    if any(sites := [example.site for example in rows.examples]):
        yield " / ".join(rows.site_columns) or "Site", sites


def _values(column: Table) -> Characteristic:
    (name,) = column.columns
    texts = ["" if is_missing(text) and text.casefold() != "none" else text for text in column.cells[name]]
    if column.holds_numbers(name) and len(set(texts)) > _MOST_CODES:
        return column.numbers(name)
    spelt: dict[str, str] = {}
    return [spelt.setdefault(text.casefold().removesuffix(".0"), text) for text in texts]
