"""Bringing the features of several sites to one scale, without their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bsgi.classifiers import combat
from bsgi.learning.scaling import FEWEST_POOLED, IQR_IN_SD, quantiles
from bsgi.learning.sites import site_key
from bsgi.models.model import Arrays

FEWEST_AT_A_NEW_SITE = 20  # patients; with fewer, their own differences would be taken for the site's
_OUTLIER_SD = 4.0


class SiteCorrection(NamedTuple):
    """It changes a row's first columns. The clinical variables after them stay as they are."""

    gain: np.ndarray
    shift: np.ndarray
    offset: float = 0.0  # to the log-odds: the part of the site's shift that was its patients', not its scanner's

    def __call__(self, x: np.ndarray) -> np.ndarray:
        measured = x[..., : len(self.gain)]
        corrected = np.where(np.isfinite(measured), measured, np.nan) * self.gain + self.shift
        return np.concatenate([corrected, x[..., len(self.gain) :]], axis=-1)


@dataclass(frozen=True, eq=False)
class Harmonisation:
    """The common scale, and the correction of each site that had enough patients, by `site_key`."""

    mean: np.ndarray
    spread: np.ndarray
    sites: Mapping[str, SiteCorrection]

    @classmethod
    def of(cls, x: np.ndarray, sites: np.ndarray, patients: np.ndarray) -> Self | None:
        """`x` has the measured features only. None if no site is named, or none has enough patients."""
        members = {site_key(name): sites == name for name in sorted(set(sites))}
        clipped = {key: _clipped(x[rows]) for key, rows in members.items() if len(set(patients[rows])) >= FEWEST_POOLED}
        if not any(clipped):
            return None
        mean, spread = combat.pooled_moments(list(clipped.values()))
        if len(clipped) == 1:
            return cls(mean, spread, dict.fromkeys(clipped, SiteCorrection(np.ones(len(mean)), np.zeros(len(mean)))))
        return cls(
            mean, spread, {k: SiteCorrection(*combat.correction(own, mean, spread)) for k, own in clipped.items()}
        )

    def for_new_site(self, x: np.ndarray, patients: Sequence[object] | np.ndarray) -> SiteCorrection | None:
        """From its own rows, if there are enough."""
        if len(set(patients)) < FEWEST_AT_A_NEW_SITE:
            return None
        return SiteCorrection(*combat.correction(_clipped(x[:, : len(self.mean)]), self.mean, self.spread))

    def apply(self, x: np.ndarray, sites: np.ndarray, patients: np.ndarray) -> np.ndarray:
        """Rows of a new site that is too small stay as they are."""
        harmonised = x.astype(float)
        for name in set(sites):
            rows = sites == name
            if correct := self.sites.get(site_key(name)) or self.for_new_site(x[rows], patients[rows]):
                harmonised[rows] = correct(x[rows])
        return harmonised

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """The sites are in the order of `sites`."""
        stacked = dict(zip(SiteCorrection._fields, map(np.array, zip(*self.sites.values(), strict=True)), strict=True))
        return {f"{prefix}.{k}": v for k, v in (stacked | {"mean": self.mean, "spread": self.spread}).items()}

    @classmethod
    def saved_in(cls, arrays: Arrays, prefix: str, sites: Sequence[str]) -> Self:
        corrections = map(SiteCorrection, *(arrays[f"{prefix}.{name}"] for name in SiteCorrection._fields))
        return cls(arrays[f"{prefix}.mean"], arrays[f"{prefix}.spread"], dict(zip(sites, corrections, strict=True)))


def _clipped(x: np.ndarray) -> np.ndarray:
    """Radiomics has outliers, and a single one would pass for its site's scale."""
    low, median, high = quantiles(x, [0.25, 0.5, 0.75])
    reach = np.where(high - low > 1e-9 * np.abs(median), _OUTLIER_SD * (high - low) / IQR_IN_SD, np.inf)
    return np.where(np.isfinite(x), x, np.nan).clip(median - reach, median + reach)
