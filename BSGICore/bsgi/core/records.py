"""Results that have typed fields, and that can also be read as a row of a table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple


def known(value: float) -> float | None:
    """A table's cell: None where the value is not known."""
    return float(value) if math.isfinite(value) else None


class WithInterval(NamedTuple):
    """A value and its 95% interval. Each is None where it is not known."""

    value: float | None
    low: float | None
    high: float | None

    def columns(self, name: str) -> dict[str, float | None]:
        return {name: self.value, f"{name}_ci95_low": self.low, f"{name}_ci95_high": self.high}


@dataclass(frozen=True, eq=False)
class Record(Mapping[str, Any]):
    """`record.area_mm2` is also `record["area_mm2"]`, and `dict(record)` is its row. An interval takes three cells."""

    @cached_property
    def _row(self) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            row |= value.columns(field.name) if isinstance(value, WithInterval) else {field.name: value}
        return row

    def __getitem__(self, column: str) -> Any:
        return self._row[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._row)

    def __len__(self) -> int:
        return len(self._row)
