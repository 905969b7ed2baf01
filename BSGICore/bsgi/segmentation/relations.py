"""What takes more than one view: CC and MLO pairs, change between studies, and each breast's background."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from math import hypot, inf, log

import numpy as np

from bsgi.core.records import known
from bsgi.features.uptake.estimates import Estimate, Row
from bsgi.features.uptake.ratios import DECAY_PER_S
from bsgi.segmentation import lexicon

BreastKey = tuple[str, str, str, str]  # patient, study, phase, side
PAIR_MM = 20.0  # by which a lesion's distance from the nipple may differ between CC and MLO
SAME_PLACE_MM = 25.0  # by which positioning may move a lesion between studies
_CHANGING = ("tbr_mean", "tbr_max")
_UNRELATED: Row = {
    **dict.fromkeys(("paired_source", "paired_rank", "change", "prior_source", "prior_rank", "days_since_prior")),
    **dict.fromkeys(("area_ratio_to_prior", "diameter_change_mm")),
    **{key: None for name in _CHANGING for key in Estimate().columns(f"{name}_ratio_to_prior")},
}


@dataclass(frozen=True)
class Related:
    lesions: list[Row]
    breasts: dict[BreastKey, Row]


@dataclass
class _Scan:
    row: Row
    lesions: list[Row] = field(default_factory=list)
    gone: int | None = None  # lesions of the previous study that have no match here

    @property
    def acquired(self) -> datetime | None:
        return datetime.fromisoformat(self.row["acquired"]) if self.row["acquired"] else None


def relate(views: Iterable[Row], lesions: Iterable[Row]) -> Related:
    """Add what other views say to each lesion's row, and make a row for each breast.

    A view's row is `Measurements.view` with `source, patient, study, phase, side, view`; a lesion's row is one of
    `Measurements.lesions` with `source, rank`. Views without a side, or with neither patient nor study, stay alone.
    """
    scans = {row["source"]: _Scan(row) for row in views if row.get("lesion_count") is not None}
    rows = [row | _UNRELATED for row in lesions]
    for row in rows:
        scans[row["source"]].lesions.append(row)
    breasts: dict[BreastKey, list[_Scan]] = defaultdict(list)
    for scan in scans.values():
        patient, study, _, side = key = breast_key(scan.row)
        if side and (patient or study):
            breasts[key].append(scan)
    for breast in breasts.values():
        _pair_views(breast)
    _follow_patients(breasts)
    return Related(rows, {key: _breast_row(key, breasts) for key in breasts})


def breast_key(row: Row) -> BreastKey:
    return row.get("patient") or "", row.get("study") or "", row.get("phase") or "", row.get("side") or ""


def _by_view(scans: list[_Scan]) -> dict[str, _Scan]:
    """Of a view that was repeated, the last acquisition."""
    return {
        scan.row["view"]: scan
        for scan in sorted(scans, key=lambda scan: scan.row["acquired"] or "")
        if scan.row["view"]
    }


def _match(first: list[Row], second: list[Row], cost: Callable[[Row, Row], float]) -> list[tuple[Row, Row]]:
    """Pairs, the cheapest first, each lesion in one at most."""
    options = sorted((cost(one, other), i, j) for i, one in enumerate(first) for j, other in enumerate(second))
    chosen: dict[int, int] = {}
    for price, i, j in options:
        if price < inf and i not in chosen and j not in chosen.values():
            chosen[i] = j
    return [(first[i], second[j]) for i, j in chosen.items()]


def _behind_nipple_mm(row: Row) -> float:
    return float(row["chest_wall_distance_mm"] * (1 / row["wall_to_nipple_share"] - 1))


def _depth_gap_mm(one: Row, other: Row) -> float:
    """How far two outlines differ along the line from chest wall to nipple, which turning the camera leaves alone."""
    if one["chest_wall_distance_mm"] is None or other["chest_wall_distance_mm"] is None:
        return inf
    if one["wall_to_nipple_share"] and other["wall_to_nipple_share"]:
        return abs(_behind_nipple_mm(one) - _behind_nipple_mm(other))
    return float(abs(one["chest_wall_distance_mm"] - other["chest_wall_distance_mm"]))


def _pair_cost(one: Row, other: Row) -> float:
    gap = _depth_gap_mm(one, other) / PAIR_MM
    return hypot(gap, log(one["diameter_mm"] / other["diameter_mm"])) if gap <= 1 else inf


def _pair_views(breast: list[_Scan]) -> None:
    views = _by_view(breast)
    if "CC" not in views or "MLO" not in views:
        return
    for pair in _match(views["CC"].lesions, views["MLO"].lesions, _pair_cost):
        for row, partner in (pair, pair[::-1]):
            row |= {"paired_source": partner["source"], "paired_rank": partner["rank"]}
            if row["conners_type"] is None and lexicon.is_mass(*pair):
                row["conners_type"] = "mass"


def _follow_cost(one: Row, other: Row) -> float:
    offsets = one["nipple_line_offset_mm"], other["nipple_line_offset_mm"]
    moved = hypot(_depth_gap_mm(one, other), 0 if None in offsets else offsets[0] - offsets[1])
    return moved if moved <= SAME_PLACE_MM else inf


def _follow_patients(breasts: dict[BreastKey, list[_Scan]]) -> None:
    series = defaultdict(list)
    for (patient, _, phase, side), scans in breasts.items():
        for view, scan in _by_view(scans).items():
            if patient and scan.acquired:
                series[patient, phase or "early", side, view].append((scan.acquired, scan))
    for visits in series.values():
        for (then, earlier), (now, later) in pairwise(sorted(visits, key=lambda visit: visit[0])):
            # Without a place for every lesion, none can be called new or gone.
            if then < now and all(row["chest_wall_distance_mm"] is not None for row in earlier.lesions + later.lesions):
                _compare(earlier, later, (now.date() - then.date()).days)


def _compare(earlier: _Scan, later: _Scan, days: int) -> None:
    for row in later.lesions:
        row |= {"change": "new", "prior_source": earlier.row["source"], "days_since_prior": days}
    pairs = _match(later.lesions, earlier.lesions, _follow_cost)
    later.gone = len(earlier.lesions) - len(pairs)
    for row, prior in pairs:
        row |= {"change": "seen before", "prior_rank": prior["rank"]}
        row["area_ratio_to_prior"] = row["area_mm2"] / prior["area_mm2"]
        row["diameter_change_mm"] = row["diameter_mm"] - prior["diameter_mm"]
        for name in _CHANGING:
            row |= (Estimate.from_row(row, name) / Estimate.from_row(prior, name)).columns(f"{name}_ratio_to_prior")


def _average(estimates: Sequence[Estimate]) -> Estimate:
    """The geometric mean of those that are known."""
    usable = [estimate for estimate in estimates if estimate.value > 0]
    if not usable:
        return Estimate()
    logs, errors = np.log([each.value for each in usable]), [each.error for each in usable]
    return Estimate(float(np.exp(logs.mean())), hypot(*errors) / len(usable))


def _left_over_right(left: _Scan, right: _Scan) -> Estimate:
    """Count rates, corrected for the decay between them; or the counts, where neither view says how long it took."""
    left_rate, right_rate = (Estimate.from_row(scan.row, "background_rate") for scan in (left, right))
    if not (left_rate.value > 0 or right_rate.value > 0):
        # Only counts have an interval. Pictures are each scaled to their own maximum, and cannot be compared.
        ratio = Estimate.from_row(left.row, "background_mean") / Estimate.from_row(right.row, "background_mean")
        return ratio if ratio.error > 0 else Estimate()
    later_s = (left.acquired - right.acquired).total_seconds() if left.acquired and right.acquired else 0
    return left_rate / right_rate / Estimate(float(np.exp(-DECAY_PER_S * later_s)), 0)


def _breast_row(key: BreastKey, breasts: dict[BreastKey, list[_Scan]]) -> Row:
    scans = breasts[key]
    row: Row = {}
    for name in ("background_mean", "background_uptake", "gland_to_fat"):
        row |= _average([Estimate.from_row(scan.row, name) for scan in scans]).columns(name)
    left, right = (_by_view(breasts.get((*key[:3], side), [])) for side in "LR")
    asymmetry = _average([_left_over_right(left[view], right[view]) for view in left if view in right])
    lesions = [lesion for scan in _by_view(scans).values() or scans[-1:] for lesion in scan.lesions]
    return {
        **row,
        "conners_background": lexicon.background_grade(row["gland_to_fat"]),
        **asymmetry.columns("left_right_ratio"),
        "asymmetry_percent": known(200 * (asymmetry.value - 1) / (asymmetry.value + 1)),
        "lesion_count": len(lesions) - sum(lesion["paired_source"] is not None for lesion in lesions) // 2,
        "lesions_gone": max((scan.gone for scan in scans if scan.gone is not None), default=None),
    }
