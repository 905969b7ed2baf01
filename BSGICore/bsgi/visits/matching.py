"""Which outlines of one breast show the same lesion, over its views and visits.

Outlines are first followed through time within each view, by their place. These tracks are then joined across views by
their depth behind the nipple, so that every visit adds evidence. An ID that the user gave overrules both.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import dist, inf, log
from statistics import fmean, median

from bsgi.tables import Row

SAME_PLACE_MM = 25.0  # by which positioning may move a lesion between visits
SAME_DEPTH_MM = 20.0  # by which its depth behind the nipple may differ between views
_SIZE_WEIGHT = 0.05  # therapy changes sizes, so between visits they only break ties
_SCORE_WEIGHT = 0.25  # so that a weak false mark does not take the place of a lesion
_NEVER_TOGETHER = 0.4  # the cost of joining tracks that no visit shows in both views
_CLOSE_CALL = 0.1  # a rival that costs less than this more leaves a match in doubt
_FAR = 0.6  # so does a cost above this
_HIGHEST = 1.1  # cost of a match that is possible
_UNMATCHED = 10.0  # above every cost that is possible


@dataclass(eq=False)
class Scan:
    """One breast in one image or exam. `row` is its row of `views.csv`."""

    row: Row
    visit: int  # from 0
    outlines: list["Outline"] = field(default_factory=list)
    is_volume: bool = False  # its places are then comparable, whatever the plane of its slices

    @property
    def view(self) -> str:
        return "" if self.is_volume else self.row["view"]

    def add(self, row: Row, place: Sequence[float] | None, size_mm: float | None) -> None:
        """Add an outline. Its place is of use only if it is known of which breast and view it is."""
        is_usable = place and row.get("side", self.row["side"]) and (self.view or self.is_volume)
        self.outlines.append(Outline(row, self, tuple(place) if place and is_usable else (), size_mm or 0))


@dataclass(eq=False)
class Outline:
    row: Row  # of `lesions.csv`
    scan: Scan
    place: tuple[float, ...]  # in a `BreastFrame`; empty if unknown
    size_mm: float  # 0 if unknown
    is_in_doubt: bool = False  # whether it may be another lesion than the one that it was matched to

    @property
    def score(self) -> float:
        """1 if no model has scored it."""
        return 1 if (score := self.row.get("score")) is None else score

    @property
    def given_id(self) -> str:
        return self.row.get("lesion_id") or ""


Track = list[Outline]


def match_lesions(scans: Sequence[Scan]) -> list[Track]:
    """The outlines of each lesion, in order of first appearance."""
    in_order = sorted(scans, key=lambda scan: (scan.visit, scan.row.get("acquired") or ""))
    views: dict[str, list[Scan]] = defaultdict(list)
    for scan in in_order:
        views[scan.view].append(scan)
    lesions: list[Track] = []
    for view in sorted(views):
        tracks = _through_time(views[view])
        free = _join_by_id(lesions, tracks)
        unseen = [lesion for lesion in lesions if all(outline.scan.view != view for outline in lesion)]
        _join(lesions, unseen, free, [[_across_views(lesion, track) for track in free] for lesion in unseen])
    for lesion in (lesions := _mended(lesions)):
        lesion.sort(key=lambda outline: (outline.scan.visit, outline.scan.view))
    return sorted(lesions, key=lambda lesion: min((each.scan.visit, each.row["rank"]) for each in lesion))


def given_id(track: Track) -> str:
    return next((outline.given_id for outline in track if outline.given_id), "")


def _best_score(track: Track) -> float:
    return max(outline.score for outline in track)


def is_turned(one: Scan, other: Scan) -> bool:
    """With the chest wall on another edge, the image may be mirrored or rotated, so its two sides are unknown."""
    return one.row.get("chest_wall") != other.row.get("chest_wall")


def _through_time(scans: Sequence[Scan]) -> list[Track]:
    tracks: list[Track] = []
    for scan in scans:
        free = _join_by_id(tracks, [[outline] for outline in scan.outlines])
        unseen = [track for track in tracks if track[-1].scan is not scan]
        _join(tracks, unseen, free, [[_between_scans(track, new[0], scans) for new in free] for track in unseen])
    return tracks


def _mended(lesions: list[Track]) -> list[Track]:
    """Poor positioning can break a track in one view. The pieces are one lesion if another view says so."""
    costs = [(_mending_cost(lesions[i], lesions[j]), i, j) for i, j in combinations(range(len(lesions)), 2)]
    for _, i, j in sorted(each for each in costs if each[0] < inf):
        if _mending_cost(lesions[i], lesions[j]) < inf:  # an earlier repair may rule it out
            for outline in min(lesions[i], lesions[j], key=len):
                outline.is_in_doubt = True
            lesions[i], lesions[j] = lesions[i] + lesions[j], []
    return list(filter(None, lesions))


def _mending_cost(one: Track, other: Track) -> float:
    if (given_id(one) and given_id(other)) or not {each.scan for each in one}.isdisjoint(each.scan for each in other):
        return inf
    pairs = [(a, b) for a in one for b in other if a.place and b.place]
    moved = min((_moved_mm(a, b) for a, b in pairs if a.scan.view == b.scan.view), default=inf)
    is_bridged = any(a.scan.visit == b.scan.visit and a.scan.view != b.scan.view for a, b in pairs)
    return _across_views(one, other) if is_bridged and moved <= 2 * SAME_PLACE_MM else inf


def _join_by_id(tracks: list[Track], parts: Sequence[Track]) -> list[Track]:
    """Add each part to the track or the earlier part that has its ID, and return the other parts."""
    named, free = {given_id(track): track for track in tracks}, []
    for part in parts:
        if (name := given_id(part)) and name in named:
            named[name] += part
        else:
            free.append(named.setdefault(name, part) if name else part)
    return free


def _join(tracks: list[Track], open_tracks: list[Track], parts: list[Track], costs: list[list[float]]) -> None:
    """Add each part to the open track that fits, or else to `tracks` as one of its own."""
    possible = {
        (i, j): cost
        for i, row in enumerate(costs)
        for j, cost in enumerate(row)
        if cost < inf and not (given_id(open_tracks[i]) and given_id(parts[j]))
    }
    chosen = _cheapest(possible, len(open_tracks), len(parts))
    for i, j in chosen:
        rivals = [cost for (k, n), cost in possible.items() if (k == i) != (n == j)]
        if possible[i, j] > _FAR or min(rivals, default=inf) < possible[i, j] + _CLOSE_CALL:
            for outline in parts[j]:
                outline.is_in_doubt = True
        open_tracks[i] += parts[j]
    joined = {j for _, j in chosen}
    tracks += [part for j, part in enumerate(parts) if j not in joined]


def _cheapest(costs: dict[tuple[int, int], float], rows: int, columns: int) -> list[tuple[int, int]]:
    if len({i for i, _ in costs}) == len({j for _, j in costs}) == len(costs):
        return list(costs)  # no two compete, and importing the solver would take longer than all the matching
    from scipy.optimize import linear_sum_assignment

    # Leaving both unmatched costs a little more than a far match, so that two far matches do not beat one near.
    matrix = [[min(costs.get((i, j), _UNMATCHED) - 1.2, 0) for j in range(columns)] for i in range(rows)]
    return [(i, j) for i, j in zip(*linear_sum_assignment(matrix), strict=True) if (i, j) in costs]


def _between_scans(track: Track, new: Outline, scans: Sequence[Scan]) -> float:
    """From 0 for the same place to about 1 at the limit of what repositioning explains."""
    if not (placed := [outline for outline in track if outline.place]) or not new.place:
        # With nothing to go by, a lone lesion is taken to be the lone lesion of the visit before, and flagged.
        rounds = [_round(outline.scan) for outline in (track[-1], new)]
        counts = [sum(len(scan.outlines) for scan in scans if _round(scan) == each) for each in rounds]
        return 1.0 if rounds[0] != rounds[1] and counts == [1, 1] else inf
    # A large mass may shrink towards one of its ends.
    limit = max(SAME_PLACE_MM, 10 + max(outline.size_mm for outline in (*track, new)) / 2)
    moves = [_moved_mm(outline, new) / limit for outline in placed]
    if min(moves) > 1:
        return inf
    sizes, scores = min(_size_gap(placed[-1], new) ** 2, 2), abs(_best_score(track) - new.score)
    return min(min(fmean(moves), 1) ** 2 + _SIZE_WEIGHT * sizes + _SCORE_WEIGHT * scores, _HIGHEST)


def _round(scan: Scan) -> tuple[int, str]:
    return scan.visit, scan.row.get("phase") or ""


def _moved_mm(one: Outline, other: Outline) -> float:
    mirrored = (other.place[0], -other.place[1]) if is_turned(one.scan, other.scan) else other.place
    return min(dist(one.place, other.place), dist(one.place, mirrored))


def _size_gap(one: Outline, other: Outline) -> float:
    return log(one.size_mm / other.size_mm) if one.size_mm and other.size_mm else 0


def _across_views(lesion: Track, track: Track) -> float:
    pairs = [(one, other) for one in lesion for other in track if len(one.place) == len(other.place) == 2]
    together = [(one, other) for one, other in pairs if one.scan.visit == other.scan.visit]
    if not pairs:
        return inf
    limit = max(SAME_DEPTH_MM, max(min(one.size_mm, other.size_mm) for one, other in pairs) / 2)
    gap = median(one.place[0] - other.place[0] for one, other in together or pairs) / limit
    if abs(gap) > 1:
        return inf
    # One visit's outline may have run into normal tissue, so the visit at which the sizes agree best counts.
    sizes = min(1, *(_size_gap(*pair) ** 2 for pair in together)) if together else _NEVER_TOGETHER
    return min(gap**2 + sizes + _SCORE_WEIGHT * (1 - min(_best_score(lesion), _best_score(track))), _HIGHEST)
