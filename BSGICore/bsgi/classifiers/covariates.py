"""Clinical variables, in numbers or in words, as further columns of the features."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from bsgi.errors import InputError
from bsgi.learning.scaling import FEWEST_POOLED
from bsgi.tables import Table, parse_label
from bsgi.tables.cells import is_missing, is_number
from bsgi.tables.labels import value_key

MOST_LEVELS = 30
MOST_CODES = 10


@dataclass(frozen=True)
class Covariate:
    """Each of `levels` is a column of 0 and 1. A few whole numbers may be codes or amounts, and are given as both."""

    column: str
    kind: Literal["number", "yes or no", "words"]
    levels: Sequence[str] = ()  # only those that several patients have, since a model is shared
    has_others: bool = False  # training had rarer words too

    @classmethod
    def of(cls, column: Table, patients: Sequence[str]) -> Self:
        """From a table of one column, with a row for each of `patients`."""
        (name,) = column.columns
        members = defaultdict(set)
        for key, patient in zip(map(level_key, column.cells[name]), patients, strict=True):
            members[key].add(patient)
        members.pop("", None)
        common = sorted(key for key in members if len(members[key]) >= FEWEST_POOLED)
        if len(members) < 2:
            raise InputError(f"{column.source}: the covariate {name!r} is empty, or the same for all labelled rows.")
        if None not in map(parse_label, members):
            return cls(name, "yes or no")
        if len(members) <= MOST_CODES and all(map(is_number, members)):
            is_coded = len(members) > 2 and all(key.lstrip("-").isdecimal() for key in members)
            return cls(name, "number", common if is_coded else ())
        if len(members) > MOST_CODES and column.holds_numbers(name):
            return cls(name, "number")
        if not 0 < len(common) <= MOST_LEVELS:
            raise InputError(
                f"{column.source}: the covariate {name!r} has {len(members):,} different values. One in words needs "
                f"from 1 to {MOST_LEVELS} values that {FEWEST_POOLED} patients share. Group them."
            )
        return cls(name, "words", common, len(common) < len(members))

    @property
    def names(self) -> list[str]:
        return [*([] if self.kind == "words" else [self.column]), *(f"{self.column} = {key}" for key in self.levels)]

    def encode(self, text: str, number: float = np.nan) -> list[float]:
        """`number` is what `text` spells, if this is a number. What is missing is NaN."""
        key = level_key(text)
        if not key or (self.kind == "number" and np.isnan(number)):
            return [np.nan] * len(self.names)
        if self.kind == "yes or no":
            return [np.nan if (label := parse_label(key)) is None else label]
        return [*([number] if self.kind == "number" else []), *(float(key == level) for level in self.levels)]

    def knows(self, text: str) -> bool:
        key = level_key(text)
        if not key or self.kind == "number":
            return True
        return key in self.levels if self.kind == "words" else parse_label(key) is not None


def level_key(text: str) -> str:
    """Blank for a missing value. `None` is not one here: it is a treatment, or a finding."""
    return "" if is_missing(text) and text.casefold() != "none" else value_key(" ".join(text.split()))


def encoded(covariate: Covariate, column: Table) -> np.ndarray:
    """(rows, names) from a table of one column."""
    texts = column.cells[covariate.column]
    numbers = column.numbers(covariate.column) if covariate.kind == "number" else np.zeros(len(texts))
    return np.array([covariate.encode(text, number) for text, number in zip(texts, numbers, strict=True)])
