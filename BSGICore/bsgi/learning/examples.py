"""What training learns from: one labelled example, the examples of a table, and those of one target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bsgi.learning.folds import patient_codes, patient_weights
from bsgi.models.card import outcomes_of
from bsgi.models.model import digest
from bsgi.tables import UNLABELLED, Table
from bsgi.tables.cases import Case
from bsgi.tables.joining import Join


@dataclass(frozen=True, eq=False)
class Example:
    """One thing that gets a score: a view, a lesion or a breast. A recipe's `load` fills in all after `labels`."""

    case: Case
    labels: Mapping[str, int] = field(default_factory=dict)  # by target: 1, 0 or UNLABELLED
    data: Any = None  # whatever the recipe fits on; before loading, what `Recipe.inputs` gave
    values: np.ndarray | None = None  # its features, if it has any
    image: int = 0  # a digest of its image; 0 for a row of features alone
    part: str = ""  # which part of the image it is, such as a side
    simulated: bool = False
    site: str = ""  # its centre or scanner; blank if not known

    @property
    def digest(self) -> int:
        """By which the model will know this example again."""
        return self.image or (0 if self.values is None else values_digest(self.values))

    @property
    def is_labelled(self) -> bool:
        return any(label != UNLABELLED for label in self.labels.values())


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The examples of a table, and where their labels came from."""

    table: Table
    sheet: Table | None
    examples: Sequence[Example]
    targets: Sequence[str] = ()
    joined: Join | None = None
    label_words: frozenset[str] = frozenset()  # what the targets' cells hold, as `value_key` spells it
    label_notes: Sequence[str] = ()  # cut-offs, and the rows whose match is in doubt
    unlabelled: int = 0  # rows
    feature_names: Sequence[str] = ()
    facts: Any = None  # what the recipe found out about them all while loading
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of a column with several; each is a target
    site_columns: Sequence[str] = ()
    clinical_count: int = 0  # so many of the last features are clinical variables
    described: Sequence[str] = ()  # columns for the table of the cohort

    @property
    def outcomes(self) -> dict[str, list[str]]:
        return outcomes_of(self.targets, self.classes)

    def column(self, name: str) -> Table:
        """One column of the table, or else of the label sheet, with a row for each example."""
        table = self.table
        if self.joined and not any(table.texts(name) if table.find(name) else ()) and self.joined.sheet.find(name):
            table, source = self.joined.table, self.joined.column(name)
        else:
            source = replace(table, cells={(own := table.column(name)): table.cells[own]}, headings={own: own})
        places = {number: place for place, number in enumerate(table.row_numbers)}
        return source.take(places[example.case.row] for example in self.examples)

    def labels(self, target: str) -> np.ndarray:
        return np.array([example.labels[target] for example in self.examples], dtype=int)

    @property
    def x(self) -> np.ndarray:
        return np.array([example.values for example in self.examples])

    @property
    def patients(self) -> list[str]:
        return [example.case.patient for example in self.examples]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The examples that have a label for one target."""

    target: str
    examples: Sequence[Example]
    labels: np.ndarray
    groups: np.ndarray  # a number for each patient; patients who share a copy have the same
    feature_names: Sequence[str] = ()
    permuted: np.ndarray | None = None  # (examples, permutations) shuffled labels, for the test of chance
    classes: np.ndarray | None = None  # each example's class from 0, where the target is one of several
    clinical_count: int = 0

    def __len__(self) -> int:
        return len(self.examples)

    @cached_property
    def x(self) -> np.ndarray:
        """(examples, features), NaN where missing."""
        return np.array([example.values for example in self.examples]).reshape(len(self), len(self.feature_names))

    @cached_property
    def sites(self) -> np.ndarray:
        return np.array([example.site for example in self.examples], dtype=object)

    @cached_property
    def strata(self) -> np.ndarray:
        """Each example's site as a number from 0."""
        return patient_codes(self.sites.astype(str))

    @property
    def has_sites(self) -> bool:
        return bool(self.strata.any())

    @property
    def weights(self) -> np.ndarray:
        return patient_weights(self.groups)

    @property
    def patients(self) -> list[str]:
        return [example.case.patient for example in self.examples]

    def with_values(self, x: np.ndarray) -> Self:
        return replace(self, examples=[replace(each, values=row) for each, row in zip(self.examples, x, strict=True)])

    def take(self, rows: np.ndarray) -> Self:
        arrays = {name: getattr(self, name) for name in ("labels", "groups", "permuted", "classes")}
        taken = {name: array[rows] for name, array in arrays.items() if array is not None}
        return replace(self, examples=[self.examples[row] for row in rows], **taken)


def values_digest(values: np.ndarray) -> int:
    """Tells one lesion's features from another's. Six digits hide the rounding of a spreadsheet."""
    known = np.where(np.isfinite(values), values + 0.0, np.nan).tolist()
    return digest(" ".join(["%.6g"] * len(known)).encode() % tuple(known))
