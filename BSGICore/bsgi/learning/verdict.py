"""Whether held-out scores beat chance, the site alone, and simpler models.

Each function takes one target's results, or those of each of its classes, whose areas are then averaged.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bsgi.core.intervals import Z95
from bsgi.learning.examples import Dataset
from bsgi.learning.folds import Split
from bsgi.statistics.delong import AreaInfluence, auroc_from, natural_order
from bsgi.statistics.strata import aurocs_within, influence_within, mean_influence

if TYPE_CHECKING:
    from bsgi.learning.validation import HeldOut

ALPHA = 0.05
OWN, SITE_ONLY = "in_folds", "site_only"  # as keys of metrics.json, beside those of the baselines
Figures = dict[str, Any]


class Areas(NamedTuple):
    """Of one score. With a single site they are the same. None where no pair of rows can be compared."""

    pooled: AreaInfluence | None
    within_sites: AreaInfluence | None


def judge(held: Sequence["HeldOut"]) -> tuple[Figures, np.ndarray]:
    """The figures, and the AUROC under each permutation. With several sites, only pairs within a site decide."""
    data, scores = held[0].data, [each.scores for each in held]
    figures: Figures = {}
    chance_aurocs = np.empty(0)
    if data.permuted is not None:
        chance_aurocs, p, factor = _permutation_test(held)
        figures = {"permutation_p": p, "permutations": len(chance_aurocs), "interval_widening": factor}
    widening = figures.get("interval_widening", 1.0)
    areas = Areas(_area(held, scores, np.zeros(len(data))), _area(held, scores, data.strata))
    figures |= _estimates(areas, data.has_sites, widening)
    low, _ = figures["auroc_within_site_ci95" if data.has_sites else "auroc_ci95"] or (0, 0)
    figures["better_than_chance"] = bool(figures.get("permutation_p", 0) <= ALPHA and low > 0.5)
    in_folds = {name: _mean([each.in_folds[name] for each in held]) for name in held[0].in_folds}
    for name, theirs in in_folds.items():
        figures[name] = (
            _estimate("auroc", theirs.pooled, 1) if name == SITE_ONLY else _estimates(theirs, data.has_sites, widening)
        )
        if name not in (OWN, SITE_ONLY):
            figures[name] |= _gain(in_folds[OWN].within_sites, theirs.within_sites, widening)
            figures[name]["outdone"] &= figures["better_than_chance"]  # a baseline may fall below 0.5 by bad luck
    if data.has_sites:
        figures["sites"] = [_site(held, name, widening) for name in sorted(set(data.sites), key=natural_order)]
    if held[0].site_left_out is not None:
        area = _area(held, [each.site_left_out for each in held], data.strata)
        figures |= _estimate("auroc_site_left_out", area, 1)
    return figures, chance_aurocs


def areas_in_folds(data: Dataset, splits: Sequence[Split], scores: Sequence[np.ndarray]) -> Areas:
    """From the scores of each split's test rows. Only rows that the same fit has scored are compared.

    A few clinical variables give many tied scores. Across folds those ties go the wrong way: a fit without a positive
    patient scores similar patients a little lower. The images would then seem to add something.
    """
    rows = np.concatenate([split.test for split in splits])
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    area = partial(influence_within, data.labels[rows], np.concatenate(scores), patients=data.groups[rows])
    pooled = area(folds)
    return Areas(pooled, area(folds * len(data) + data.strata[rows]) if data.has_sites else pooled)


def site_shares(data: Dataset, split: Split) -> np.ndarray:
    """For each test row, its site's share of positives in training, drawn a little towards the overall share."""
    sites, labels, count = data.strata[split.train], data.labels[split.train], data.strata.max() + 1
    shares = (np.bincount(sites, labels, count) + labels.mean()) / (np.bincount(sites, minlength=count) + 1)
    return shares[data.strata[split.test]]


def widened(value: float, bounds: Sequence[float], factor: float) -> tuple[float, ...]:
    """Stretch the interval of a share about its value, on the logit scale so that it stays within 0 and 1."""
    from scipy.special import expit, logit

    if factor == 1 or not 0 < value < 1:
        return tuple(bounds)
    return tuple(expit(logit(value) + factor * (logit(bounds) - logit(value))).tolist())


def _area(held: Sequence["HeldOut"], scores: Iterable[Any], strata: np.ndarray) -> AreaInfluence | None:
    pairs = zip((each.data for each in held), scores, strict=True)
    return mean_influence([influence_within(data.labels, own, strata, data.groups) for data, own in pairs])


def _estimate(name: str, area: AreaInfluence | None, widening: float) -> Figures:
    return {name: area and area.value, f"{name}_ci95": area and widened(area.value, auroc_from(area).ci95, widening)}


def _mean(areas: Sequence[Areas]) -> Areas:
    return Areas(*map(mean_influence, zip(*areas, strict=True)))


def _estimates(areas: Areas, has_sites: bool, widening: float) -> Figures:
    within = _estimate("auroc_within_site", areas.within_sites, widening) if has_sites else {}
    return _estimate("auroc", areas.pooled, widening) | within


def _gain(first: AreaInfluence | None, second: AreaInfluence | None, widening: float) -> Figures:
    """DeLong's paired difference."""
    if not (first and second):
        return {"gain": None, "gain_ci95": None, "outdone": False}
    gain, margin = first.value - second.value, widening * Z95 * np.linalg.norm(first.influences - second.influences)
    return {"gain": gain, "gain_ci95": (gain - margin, gain + margin), "outdone": bool(gain > margin)}


def _site(held: Sequence["HeldOut"], name: str, widening: float) -> Figures:
    data = held[0].data
    rows = data.sites == name

    def area(scores: Iterable[Any]) -> AreaInfluence | None:
        return _area(held, [np.where(rows, each, np.nan) for each in scores], rows)

    figures = {"site": name, "patients": len(set(np.array(data.patients)[rows]))}
    if len(held) == 1:
        figures["positive_share"] = data.labels[rows].mean()
    figures |= _estimate("auroc", area(each.scores for each in held), widening)
    if held[0].site_left_out is not None:
        figures |= _estimate("auroc_left_out", area(each.site_left_out for each in held), 1)
    return figures


def _permutation_test(held: Sequence["HeldOut"]) -> tuple[np.ndarray, float, float]:
    """The AUROC under each permutation, the p-value, and the factor by which intervals must be widened.

    The usual intervals take scores as fixed, but each patient's label helped to score the others, so a cross-validated
    AUROC varies more than they allow. How much more is seen under the permutations: with and without fitting again.
    """

    def areas(each: "HeldOut") -> Sequence[np.ndarray]:
        permuted, strata = np.asarray(each.data.permuted), each.data.strata
        fixed = aurocs_within(permuted, each.raw[:, :1], strata)
        refitted = aurocs_within(permuted, each.raw[:, 1:], strata) if each.raw.shape[1] > 1 else fixed
        return np.broadcast_arrays(aurocs_within(each.data.labels[:, None], each.raw[:, :1], strata), fixed, refitted)

    true, fixed, refitted = np.mean([areas(each) for each in held], axis=0)
    p = (1 + np.sum(refitted >= true - 1e-12)) / (1 + len(refitted))
    return refitted, float(p), max(float(refitted.std() / fixed.std()), 1.0) if fixed.std() > 1e-12 else 1.0
