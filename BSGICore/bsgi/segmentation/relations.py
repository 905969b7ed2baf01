"""What takes more than one view: CC and MLO pairs, change between studies, and each breast's background."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise, permutations
from math import hypot

import numpy as np

from bsgi.core.records import known
from bsgi.features.uptake.estimates import Estimate, Row
from bsgi.features.uptake.ratios import DECAY_PER_S
from bsgi.segmentation import lexicon
from bsgi.segmentation.washout import WASHOUT_COLUMNS
from bsgi.visits.matching import Outline, Scan, Track, match_lesions
from bsgi.visits.timeline import Timeline, timelines

BreastKey = tuple[str, str, str, str]  # patient, study, phase, side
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
    same_lesion: list[list[Row]]  # the rows of each lesion


def relate(views: Iterable[Row], lesions: Iterable[Row]) -> Related:
    """Add what other views say to each lesion's row, and make a row for each breast.

    A view's row is `Measurements.view` with `source, patient, study, phase, side, view`; a lesion's row is one of
    `Measurements.lesions` with `source, rank` and, to overrule the matching, a `lesion_id`. Views without a side, or
    with neither patient nor study, stay alone.
    """
    rows, rows_of = (
        [row | _UNRELATED | {name: row.get(name) for name in WASHOUT_COLUMNS} for row in lesions],
        defaultdict(list),
    )
    for row in rows:
        rows_of[row["source"]].append(row)
    breasts: dict[BreastKey, list[Scan]] = defaultdict(list)
    tracks: list[Track] = []
    gone: dict[Scan, int] = {}
    for visits in timelines(row for row in views if row.get("lesion_count") is not None):
        for side in "RL":
            scans = [
                _scan(row, number, rows_of[row["source"]])
                for number, visit in enumerate(visits)
                for row in visit.views
                if row["side"] == side and (row.get("patient") or row.get("study"))
            ]
            for scan in scans:
                breasts[breast_key(scan.row)].append(scan)
            tracks += (found := match_lesions(scans))
            gone |= _compare_visits(visits, scans, found)
    track_of = {outline: track for track in tracks for outline in track}
    for breast in breasts.values():
        _pair_views(_by_view(breast), track_of)
    same_lesion = [[outline.row for outline in track] for track in tracks]
    return Related(rows, {key: _breast_row(key, breasts, track_of, gone) for key in breasts}, same_lesion)


def breast_key(row: Row) -> BreastKey:
    return row.get("patient") or "", row.get("study") or "", row.get("phase") or "", row.get("side") or ""


def _scan(view: Row, visit: int, lesions: list[Row]) -> Scan:
    scan = Scan(view, visit)
    for row in lesions:
        depth = row.get("behind_nipple_mm")
        scan.add(row, None if depth is None else (depth, row["beside_midline_mm"]), row["diameter_mm"])
    return scan


def _acquired(scan: Scan) -> datetime | None:
    return datetime.fromisoformat(scan.row["acquired"]) if scan.row["acquired"] else None


def _by_view(scans: list[Scan]) -> dict[str, Scan]:
    """Of a view that was repeated, the last acquisition."""
    return {scan.view: scan for scan in sorted(scans, key=lambda scan: scan.row["acquired"] or "") if scan.view}


def _pair_views(views: dict[str, Scan], track_of: dict[Outline, Track]) -> None:
    for one, other in permutations(("CC", "MLO")) if {"CC", "MLO"} <= views.keys() else ():
        for outline in views[one].outlines:
            if partner := next((each.row for each in track_of[outline] if each.scan is views[other]), None):
                outline.row |= {"paired_source": partner["source"], "paired_rank": partner["rank"]}
                if outline.row["conners_type"] is None and lexicon.is_mass(outline.row, partner):
                    outline.row["conners_type"] = "mass"


def _compare_visits(visits: Timeline, scans: list[Scan], tracks: list[Track]) -> dict[Scan, int]:
    """Compare each view with the visit before. Return how many lesions of that visit each has lost."""
    series: dict[tuple[str, str], dict[int, Scan]] = defaultdict(dict)
    for scan in sorted(scans, key=lambda scan: (scan.visit, scan.row["acquired"] or "")):
        # Without a place for every lesion, none can be called new or gone.
        if scan.view and all(outline.place for outline in scan.outlines):
            series[scan.row.get("phase") or "early", scan.view][scan.visit] = scan
    gone = {}
    for earlier, later in (pair for by_visit in series.values() for pair in pairwise(by_visit.values())):
        then, now = visits[earlier.visit].day, visits[later.visit].day
        gone[later] = 0
        for track in tracks:
            priors, outlines = ([each.row for each in track if each.scan is scan] for scan in (earlier, later))
            gone[later] += bool(priors and not outlines)
            for row in outlines:
                row |= {"change": "new", "prior_source": earlier.row["source"]}
                row["days_since_prior"] = (now - then).days if now and then else None
                row |= _against_prior(row, priors[0]) if priors else {}
    return gone


def _against_prior(row: Row, prior: Row) -> Row:
    cells = {"change": "seen before", "prior_rank": prior["rank"]}
    cells["area_ratio_to_prior"] = row["area_mm2"] / prior["area_mm2"]
    cells["diameter_change_mm"] = row["diameter_mm"] - prior["diameter_mm"]
    for name in _CHANGING:
        cells |= (Estimate.from_row(row, name) / Estimate.from_row(prior, name)).columns(f"{name}_ratio_to_prior")
    return cells


def _average(estimates: Sequence[Estimate]) -> Estimate:
    """The geometric mean of those that are known."""
    usable = [estimate for estimate in estimates if estimate.value > 0]
    if not usable:
        return Estimate()
    logs, errors = np.log([each.value for each in usable]), [each.error for each in usable]
    return Estimate(float(np.exp(logs.mean())), hypot(*errors) / len(usable))


def _left_over_right(left: Scan, right: Scan) -> Estimate:
    """Count rates, corrected for the decay between them; or the counts, where neither view says how long it took."""
    left_rate, right_rate = (Estimate.from_row(scan.row, "background_rate") for scan in (left, right))
    if not (left_rate.value > 0 or right_rate.value > 0):
        # Only counts have an interval. Pictures are each scaled to their own maximum, and cannot be compared.
        ratio = Estimate.from_row(left.row, "background_mean") / Estimate.from_row(right.row, "background_mean")
        return ratio if ratio.error > 0 else Estimate()
    left_start, right_start = _acquired(left), _acquired(right)
    later_s = (left_start - right_start).total_seconds() if left_start and right_start else 0
    return left_rate / right_rate / Estimate(float(np.exp(-DECAY_PER_S * later_s)), 0)


def _breast_row(
    key: BreastKey, breasts: dict[BreastKey, list[Scan]], track_of: dict[Outline, Track], gone: dict[Scan, int]
) -> Row:
    scans = breasts[key]
    row: Row = {}
    for name in ("background_mean", "background_uptake", "gland_to_fat"):
        row |= _average([Estimate.from_row(scan.row, name) for scan in scans]).columns(name)
    left, right = (_by_view(breasts.get((*key[:3], side), [])) for side in "LR")
    asymmetry = _average([_left_over_right(left[view], right[view]) for view in left if view in right])
    lesions = {id(track_of[each]) for scan in _by_view(scans).values() or scans[-1:] for each in scan.outlines}
    return {
        **row,
        "conners_background": lexicon.background_grade(row["gland_to_fat"]),
        **asymmetry.columns("left_right_ratio"),
        "asymmetry_percent": known(200 * (asymmetry.value - 1) / (asymmetry.value + 1)),
        "lesion_count": len(lesions),
        "lesions_gone": max((gone[scan] for scan in scans if scan in gone), default=None),
    }
