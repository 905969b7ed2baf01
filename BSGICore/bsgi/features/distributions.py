"""Many small histograms laid end to end, so that one array operation serves them all.

Each sum runs over one histogram's own entries, so a result does not depend on what else is in the batch.
"""

from functools import cached_property

import numpy as np

Columns = dict[str, np.ndarray]  # for each feature, a value for each lesion or matrix


def tally(codes: np.ndarray, size: int, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `codes`, all below `size`, in order, and how often each occurs."""
    if size <= 12 * codes.size + 2000:
        counts = np.bincount(codes, weights)
        found = (counts > 0).nonzero()[0]
        return found, counts.take(found)
    if weights is None:
        found, _, counts = stretches(np.sort(codes))
        return found.astype(np.intp), counts
    order = codes.argsort()
    found, starts, _ = stretches(codes[order])
    return found, np.add.reduceat(weights[order], starts)


def stretches(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The value, start and length of each stretch of equal entries."""
    change = np.empty(ordered.size + 1, bool)
    change[0] = change[-1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=change[1:-1])
    edges = change.nonzero()[0]
    starts = edges[:-1]
    return ordered.take(starts), starts, edges[1:] - starts


def unpack(codes: np.ndarray, base: int) -> tuple[np.ndarray, np.ndarray]:
    """As `divmod`, which NumPy does several times more slowly."""
    high = codes // base
    return high, codes - high * base


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    if np.count_nonzero(bottom) == bottom.size:
        return top / bottom
    return np.divide(top, bottom, out=np.full(bottom.shape, otherwise, float), where=bottom != 0)


class Groups:
    """The stretches of an array that belong to one owner each. `ids` are the owners that have any entry."""

    def __init__(self, owner: np.ndarray) -> None:
        self.owner = owner
        self.ids, self.starts, self.sizes = stretches(owner)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, axis=-1)

    def max(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.starts, axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Each group's value at each of its entries, or what broadcasts to that."""
        return values if self.ids.size == 1 else values.repeat(self.sizes, axis=-1)


class Distributions(Groups):
    """The non-zero bins of histograms, in order of owner and then of value."""

    def __init__(self, owner: np.ndarray, value: np.ndarray, count: np.ndarray) -> None:
        super().__init__(owner)
        self.value, self.count = value, count.astype(float, copy=False)
        self.total = self.sum(self.count)
        self.p = self.count / self.spread(self.total)

    @classmethod
    def of(cls, owner: np.ndarray, values: np.ndarray, weights: np.ndarray) -> "Distributions":
        """Histograms of whole `values`, given in any order."""
        base = int(values.max(initial=0)) + 1
        codes, counts = tally(owner * base + values, (int(owner.max(initial=0)) + 1) * base, weights)
        return cls(*unpack(codes, base), counts)

    @classmethod
    def of_rows(cls, counts: np.ndarray) -> "Distributions":
        """From (histograms, values from 0)."""
        codes = (counts.ravel() != 0).nonzero()[0]
        return cls(*unpack(codes, counts.shape[-1]), counts.take(codes))

    def mean(self, terms: np.ndarray) -> np.ndarray:
        return self.sum(terms * self.p)

    @cached_property
    def average(self) -> np.ndarray:
        return self.mean(self.value)

    @cached_property
    def centred(self) -> np.ndarray:
        return self.value - self.spread(self.average)

    def variance(self) -> np.ndarray:
        return self.mean(self.centred * self.centred)

    def moments(self) -> np.ndarray:
        """The second, third and fourth central moments."""
        term = self.p * self.centred
        return np.array([self.sum(np.multiply(term, self.centred, out=term)) for _ in range(3)])

    def entropy(self) -> np.ndarray:
        return 0.0 - self.mean(np.log2(self.p))

    def energy(self) -> np.ndarray:
        return self.mean(self.p)

    def percentiles(self, shares: np.ndarray) -> np.ndarray:
        """(shares, histograms), interpolated linearly between ranks."""
        reached = self.count.cumsum()
        rank = shares[:, None] * (self.total - 1)
        whole = np.floor(rank)
        first = reached[self.starts] - self.count[self.starts]
        below, above = self.value[reached.searchsorted(first + np.array([whole, np.ceil(rank)]), "right")]
        return below + (above - below) * (rank - whole)
