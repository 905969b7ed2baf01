"""Decision curves: what acting on a risk gains, against a biopsy for everyone or for nobody."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.bootstrap import RESAMPLES, percentiles, resampled
from bsgi.statistics.probabilities import require_probabilities
from bsgi.statistics.sample import Sample

THRESHOLDS = np.arange(1, 100) / 100
_BANDED = ("net_benefit", "opt_in", "opt_out", "net_avoided_per_1000")


def decision_curve(
    labels: ArrayLike,
    risks: ArrayLike,
    patients: ArrayLike | None = None,
    thresholds: ArrayLike = THRESHOLDS,
    *,
    harm: float = 0.0,
    prevalence: float | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> dict[str, np.ndarray]:
    """Columns with a value for each threshold, when rows whose risk is at least the threshold get a biopsy.

    `net_benefit` is Vickers and Elkin's, less the test's `harm`. `opt_in` is that over the prevalence. `opt_out` is
    the net share of negatives spared, and `net_avoided_per_1000` the same for 1,000 rows. Each has a pointwise
    bootstrap band in NAME_ci95_low and NAME_ci95_high. `prevalence` replaces that of the sample.
    """
    sample = Sample.of(labels, risks, patients)
    require_probabilities(sample.scores)
    cuts = np.unique(np.asarray(thresholds, dtype=float))
    if not (cuts.size and cuts[0] > 0 and cuts[-1] < 1 and (prevalence is None or 0 < prevalence < 1) and harm >= 0):
        raise InputError("Thresholds and prevalence must lie between 0 and 1, and harm cannot be negative.")
    levels, size = np.searchsorted(cuts, sample.scores, "right"), len(cuts) + 1
    benefits = partial(_benefits, odds=cuts / (1 - cuts), harm=harm, prevalence=prevalence)
    found = benefits(*(np.bincount(levels[rows], minlength=size) for rows in (sample.labels, ~sample.labels)))

    def banded(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
        columns = benefits(positives, negatives)
        return np.stack([columns[name] for name in _BANDED], axis=1)

    low, high = percentiles(resampled(sample, levels, size, {"": banded}, resamples, seed)[""])
    for index, name in enumerate(_BANDED):
        found |= {f"{name}_ci95_low": low[index], f"{name}_ci95_high": high[index]}
    return {"threshold": cuts} | found


def _benefits(
    positives: np.ndarray, negatives: np.ndarray, odds: np.ndarray, harm: float, prevalence: float | None
) -> dict[str, np.ndarray]:
    """The counts are of rows that reach none of the thresholds, one of them, two, and so on."""
    sick, well = (counts.sum(axis=-1, keepdims=True) for counts in (positives, negatives))
    share = sick / (sick + well) if prevalence is None else prevalence
    sensitivity = 1 - np.cumsum(positives, axis=-1)[..., :-1] / sick
    specificity = np.cumsum(negatives, axis=-1)[..., :-1] / well
    benefit = share * sensitivity - (1 - share) * (1 - specificity) * odds - harm
    everyone = share - (1 - share) * odds
    avoided = (benefit - everyone) / odds
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "net_benefit": benefit,
        "net_benefit_all": everyone,
        "opt_in": benefit / share,
        "opt_in_all": everyone / share,
        "opt_out": avoided / (1 - share),
        "opt_out_none": -everyone / odds / (1 - share),
        "net_avoided_per_1000": 1000 * avoided,
    }
