"""A table of text that knows where each cell came from, so that every complaint can name file, row and column."""

import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bsgi.core.files import file_checksum, value_checksum
from bsgi.errors import InputError
from bsgi.tables.cells import decimal_marks, is_missing, is_number, name_key, readings
from bsgi.tables.labels import UnknownLabel, Words, classes

if TYPE_CHECKING:
    import numpy as np

DATA_FRAME = Path("the data frame")  # in place of a file's name, so that paths in it are from the working folder


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are asked for by name, whatever its letter case, spaces and underscores."""

    path: Path
    cells: Mapping[str, Sequence[str]]  # by column
    row_numbers: Sequence[int]  # as a spreadsheet shows them
    headings: Mapping[str, str]  # what the file calls each column; blank and repeated headings get other names
    delimiter: str = ""  # blank for a workbook
    sheet: str = ""

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def columns(self) -> list[str]:
        return list(self.cells)

    @property
    def source(self) -> str:
        return f"{self.path}, sheet {self.sheet!r}" if self.sheet else str(self.path)

    @property
    def checksum(self) -> str:
        return file_checksum(self.path) if self.path != DATA_FRAME else value_checksum(list(self.cells.items()))

    def rows(self) -> list[dict[str, str]]:
        return [dict(zip(self.cells, row, strict=True)) for row in zip(*self.cells.values(), strict=True)]

    def take(self, indices: Iterable[int]) -> "Table":
        chosen = list(indices)
        cells = {name: [column[index] for index in chosen] for name, column in self.cells.items()}
        return replace(self, cells=cells, row_numbers=[self.row_numbers[index] for index in chosen])

    def with_columns(self, cells: Mapping[str, Sequence[str]]) -> "Table":
        """With further columns, or with new cells in those that it has."""
        return replace(
            self, cells={**self.cells, **cells}, headings={name: name for name in cells} | dict(self.headings)
        )

    def error(self, index: int, column: str, problem: str) -> InputError:
        """An error about the cell in the `index`th row of data."""
        return InputError(f"{self.source}, row {self.row_numbers[index]}, column {column!r}: {problem}")

    def matches(self, name: str) -> list[str]:
        return [name] if name in self.cells else self._by_key.get(name_key(name), [])

    def find(self, *names: str) -> str | None:
        """The table's own spelling of the first of `names` that it has."""
        for name in names:
            if len(found := self.matches(name)) > 1:
                raise InputError(f"{self.source}: column {name!r} could be {' or '.join(map(repr, found))}.")
            if found:
                return found[0]
        return None

    def column(self, name: str, *other_names: str) -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name, *other_names)) is not None:
            return found
        close = difflib.get_close_matches(name_key(name), self._by_key, n=1)
        hint = f" Did you mean {self._by_key[close[0]][0]!r}?" if close else ""
        listed = ", ".join(column[:40] for column in self.columns[:20])
        if len(self.cells) > 20:
            listed += ", ..."
        raise InputError(f"{self.source}: the header row has no column {name!r}.{hint} Its columns are {listed}.")

    def texts(self, name: str) -> Sequence[str]:
        """A column as text, so that an ID such as `007` stays as it is."""
        return self.cells[self.column(name)]

    def identifiers(self, name: str) -> list[str]:
        """A column of names, each spelt as on its first row, so that `a` and `A` are one group."""
        first: dict[str, str] = {}
        return [first.setdefault(text.casefold(), text) for text in self.texts(name)]

    def holds_numbers(self, name: str) -> bool:
        """Whether most of a column's filled cells are numbers. A typing error among them is for `numbers` to report."""
        filled = [text for text in self.texts(name)[:: 1 + len(self) // 40] if not is_missing(text)]
        filled = filled or [text for text in self.texts(name) if not is_missing(text)]
        return 2 * sum(map(is_number, filled)) > len(filled)

    def numbers(self, name: str) -> "np.ndarray":
        """A column as floats, with NaN for empty cells and for words such as `NA`."""
        import numpy as np

        column = self.column(name)
        texts = self.cells[column]
        joined = "".join(texts)
        # Python would read 1_000 and inf, and 1.234 may be a whole number where commas are decimal marks.
        if "_" not in joined and not ("." in joined and "," in self._marks):
            with suppress(ValueError):
                values = np.fromiter(
                    map(float, texts if all(texts) else (t or "nan" for t in texts)), float, len(texts)
                )
                if not np.isinf(values).any():
                    return values
        distinct = dict.fromkeys(texts)
        marks = decimal_marks(distinct) or self._marks or {"," if self.delimiter == ";" and "," in joined else ""}
        parsed = {text: self._number(column, text, marks) for text in distinct}
        if (percent := next((text for text in distinct if "%" in text), None)) is not None:
            for text, value in parsed.items():
                if "%" not in text and abs(value) >= 1:
                    problem = f"is {text!r} a percentage, as {percent!r} is? Write % in every cell or in none."
                    raise self.error(texts.index(text), column, problem)
        return np.array([parsed[text] for text in texts], dtype=float)

    def labels(
        self, name: str, positive: Words = None, negative: Words = None, *, both_classes: bool = True
    ) -> "np.ndarray":
        """A column as 1, 0 and UNLABELLED (-1). `positive` and `negative` are for words that are not the usual ones."""
        import numpy as np

        column = self.column(name)
        texts = self.cells[column]
        try:
            class_of = classes(texts, positive, negative, column)
        except UnknownLabel as error:
            raise self.error(texts.index(error.text), column, f"unknown label {error.text!r}. {error}") from None
        labels = np.array([class_of[text] for text in texts], dtype=np.int8)
        if both_classes:
            self.require_both_classes(column, labels)
        return labels

    def require_both_classes(self, column: str, labels: "np.ndarray") -> None:
        if not len(self):
            raise InputError(f"{self.source} has no rows of data to use.")
        for label, kind in ((1, "positive"), (0, "negative")):
            if label not in labels:
                raise InputError(
                    f"{self.source}, rows {self.row_numbers[0]} to {self.row_numbers[-1]}, column {column!r}: "
                    f"no usable row is {kind}. Both classes are needed, and a single class is not enough."
                )

    def index(self, *names: str) -> dict[tuple[str, ...], int]:
        """Each row's position by its ID in lower case. Blank IDs are not listed, and a repeated one is refused."""
        columns = [self.column(name) for name in names]
        positions: dict[tuple[str, ...], int] = {}
        for position, texts in enumerate(zip(*(self.cells[column] for column in columns), strict=True)):
            if any(texts) and (first := positions.setdefault(tuple(map(str.casefold, texts)), position)) != position:
                problem = f"the ID {' / '.join(texts)!r} is repeated from row {self.row_numbers[first]}."
                raise self.error(position, ", ".join(columns), f"{problem} Keep one row for each ID.")
        return positions

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, heading in self.headings.items():
            for key in {name_key(name), name_key(heading or name)}:
                found.setdefault(key, []).append(name)
        return found

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks in use. Comma-separated files, and a workbook's true numbers, have points."""
        sample = [text for column in self.cells.values() for text in column[:50]]
        if self.delimiter == "," or "," not in "".join(sample):
            return set()
        marks = decimal_marks(sample)
        return marks | {"."} if marks and not self.delimiter else marks

    def _number(self, column: str, text: str, marks: set[str]) -> float:
        if is_missing(text):
            return math.nan
        found = readings(text)
        if len(set(found.values())) > 1:
            usual = {"."} if marks == {""} and "." in text else marks
            found = {mark: found[mark] for mark in found.keys() & usual} or found
        values = sorted(set(found.values()))
        if len(values) == 1 and math.isfinite(values[0]):
            return values[0]
        problem = "is not a number. Correct it or leave the cell empty."
        if len(values) > 1:
            problem = f"could be {values[0]:g} or {values[1]:g}. Write it with a decimal point and no thousands mark."
        raise self.error(self.cells[column].index(text), column, f"{text!r} {problem}")
