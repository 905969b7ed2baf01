"""A value with its counting noise, carried through ratios to first order."""

from dataclasses import dataclass
from math import exp, hypot, nan, sqrt
from typing import Any

import numpy as np

from bsgi.core.intervals import Z95
from bsgi.core.records import WithInterval, known

Row = dict[str, Any]


@dataclass(frozen=True)
class Estimate:
    """A positive quantity. `error` is its standard error as a share of it; either is NaN where it is not known."""

    value: float = nan
    error: float = nan

    @classmethod
    def mean_of(cls, pixels: np.ndarray, gain: float) -> "Estimate":
        """`gain` is a pixel's variance over its value."""
        if not pixels.size:
            return cls()
        total = float(pixels.sum())
        return cls(total / pixels.size, sqrt(gain / total) if total > 0 else nan)

    @classmethod
    def from_row(cls, row: Row, name: str) -> "Estimate":
        value, high = row.get(name), row.get(f"{name}_ci95_high")
        if not value:
            return cls()
        return cls(value, nan if high is None else float(np.log(high / value)) / Z95)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value / other.value, hypot(self.error, other.error)) if other.value > 0 else Estimate()

    def with_interval(self, offset: float = 0.0) -> WithInterval:
        """The value and its log-normal interval, with `offset` added to each."""
        factor = exp(min(Z95 * self.error, 50))
        return WithInterval(*(known(offset + each) for each in (self.value, self.value / factor, self.value * factor)))

    def columns(self, name: str) -> Row:
        return self.with_interval().columns(name)
