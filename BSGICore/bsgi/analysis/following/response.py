"""The rows of `response.csv`: each lesion at each visit, against the visit at which it was first seen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import dist, exp, hypot, inf, isnan, log, nan
from statistics import fmean

from bsgi.analysis.following.breasts import MATCH_IN_DOUBT, FollowedBreast, StoredScan
from bsgi.analysis.following.sites import Site, Sites
from bsgi.core.flags import Flag, flag_cells
from bsgi.core.intervals import Z95
from bsgi.core.records import WithInterval
from bsgi.features.uptake.estimates import Estimate
from bsgi.tables import Row
from bsgi.visits.matching import Outline, Scan, Track

RESPONSE_COLUMNS = (
    *("patient", "side", "lesion_id", "date", "change", "size_mm", "size_baseline_mm", "size_change_percent"),
    *("size_exceeds_noise", "uptake_at_site", "uptake_at_site_change_percent", "flags", "flag_codes"),
    *("modality", "study", "visit", "visit_number", "days_since_baseline", "views"),
)
SMALLER, LARGER = -30, 20  # percent of the longest diameter, as in RECIST
_NOISE_MM, _NOISE_PIXELS = 2.0, 2.0  # by which two outlines of an unchanged lesion may differ
_SMALL_MM = 15.0  # in a gamma image, such a lesion can vanish by merely shrinking
_TRACE = 0.25  # of its contrast; a lesion keeps about that much at 60% of its diameter
_VIEWS_AGREE = 1.5  # the factor within which two views' changes of size lie
_WEAK_SCORE = 0.5
_LEAST_EXCESS = 0.25  # of the smaller outline's uptake over normal tissue
_EXTENTS = ("_mm", "_mm2", "_ml")  # the endings of the measures that are 0 once a lesion has gone
_OF_THE_VISIT = ("report", "model", "caveat")
_OF_THE_OUTLINE = ("scanner", "simulated_image")
_CANNOT_TELL = "cannot tell"
_OF_A_POOR_IMAGE = frozenset(("low_counts", "motion", "too_noisy", "little_enhancement"))

_NO_IMAGE = Flag("no_image", "no image of this visit shows its place")
_NO_PLACE = Flag("no_place", "it was not outlined, and these images give no place at which to look for it")
_SEARCH_IN_DOUBT = Flag("search_in_doubt", "it was not outlined, but the search of this breast is in doubt")
_UPTAKE_REMAINS = Flag("uptake_remains", "it was not outlined, but uptake remains at its place")
_TRACE_REMAINS = Flag("trace_remains", "it has shrunk or gone: it was not outlined, but a little uptake is left")
_EARLIER_UPTAKE = Flag("earlier_uptake", "an earlier visit had uptake at its place, which was not outlined")
_NOT_COMPARED = Flag("not_compared", "no earlier visit shows its place, so it may not be new")
_NO_SIZE = Flag("no_size", "its size is not known in millimetres")
_OTHER_VIEW = Flag("other_view", "it is seen in a different view than at baseline")
_MERGED = Flag("merged", "another outline covers its place, so the two may have grown together")
_MAY_HAVE_MOVED = Flag(
    "may_have_moved",
    "one lesion has gone and another is new. They may be the same, if an image is mirrored or mislabelled",
)
_POOR_IMAGE = Flag("poor_image", "its size is uncertain, because this visit or the first has a poor or unusual image")
_AT_THE_EDGE = Flag("at_the_edge", "it reaches the edge of the image, so a part of it may be unseen")
_VIEWS_DIFFER = Flag("views_differ", "its views show very different changes, so check the outlines")
_MAY_REMAIN = Flag("may_remain", "it was small at first, so a remnant could be hidden")
_ORDER_UNKNOWN = Flag(
    "order_unknown", "some visits are not compared, as their order is unknown. Give each a date, such as 2024-01-31"
)
_MOSTLY_TISSUE = Flag("mostly_tissue", "the larger of its outlines is faint and may hold normal tissue, so check it")
_WEAK_OUTLINE = Flag("weak_outline", "its outlines have low scores, so it may be normal tissue")
_REGROWN = Flag("regrown", "it has grown since its smallest size")


@dataclass(frozen=True)
class LesionCourse:
    """One lesion through the visits of its breast."""

    breast: FollowedBreast
    outlines: Track
    sites: Sites

    def rows(self) -> Iterator[Row]:
        """From its first visit to the patient's last. `sightings` tells the patient's page what to show."""
        first, smallest = self.outlines[0].scan.visit, None
        for visit in range(first, len(self.breast.visits)):
            seen = self._seen(visit)
            cells, flags = self._compared(seen) if seen else self._unseen(visit)
            if visit == first:
                cells["change"], flags = self._appearance(visit)
            if (size := cells.get("size_mm")) is not None:
                if smallest is not None and size > 0 and self._verdict(size, smallest) == "larger" != cells["change"]:
                    flags.append(_REGROWN)
                smallest = size if smallest is None else min(size, smallest)
            if any(outline.is_in_doubt for outline in seen.values()):
                flags.append(MATCH_IN_DOUBT)
            if cells["change"] in ("new", "gone") and all(map(_is_weak, self.outlines)):
                flags.append(_WEAK_OUTLINE)
            yield self._identity(visit, seen) | cells | flag_cells(flags)

    def _seen(self, visit: int) -> dict[str, Outline]:
        """By view. Early images come before delayed ones, a repeat before the first try, and then the largest part."""

        def preference(outline: Outline) -> tuple[bool, str, float]:
            return _is_early(outline.scan.row), outline.scan.row.get("acquired") or "", outline.size_mm

        outlines = sorted((each for each in self.outlines if each.scan.visit == visit), key=preference)
        if not any(each.place for each in outlines):  # of several sonograms of a mass, the widest cut counts
            outlines.sort(key=lambda each: each.size_mm)
        return dict(sorted({outline.scan.view: outline for outline in outlines}.items()))

    @cached_property
    def _baseline(self) -> dict[str, Outline]:
        return self._seen(self.outlines[0].scan.visit)

    def _identity(self, visit: int, seen: dict[str, Outline]) -> Row:
        scans = [outline.scan for outline in seen.values()] or self._scans(visit)
        view, outline = scans[0].row if scans else self.breast.visits[visit].views[0], self.outlines[0].row
        then, now = (self.breast.visits[at].day for at in (self.outlines[0].scan.visit, visit))
        return {
            **{name: outline[name] for name in ("patient", "side", "lesion_id")},
            **{name: view.get(name) for name in ("study", "visit", *_OF_THE_VISIT)},
            **{name: outline[name] for name in _OF_THE_OUTLINE if name in outline},
            "date": now.isoformat() if now else view.get("date"),
            "modality": self.breast.modality_name,
            "visit_number": visit + 1,
            "days_since_baseline": (now - then).days if now and then else None,
        }

    def _scans(self, visit: int) -> list[StoredScan]:
        return [scan for scan in self.breast.scans if scan.visit == visit]

    def _compared(self, seen: dict[str, Outline]) -> tuple[Row, list[Flag]]:
        baseline, modality = self._baseline, self.breast.modality
        views = [view for view in seen if view in baseline]
        now, then = ([each[view] for view in views or each] for each in (seen, baseline))
        flags = [] if views else [_OTHER_VIEW]
        cells: Row = {"change": None, "views": [outline.scan.row["view"] for outline in now]}
        size, before = (max(outline.size_mm for outline in each) or None for each in (now, then))
        cells |= self._sizes(size, before)
        if size and before:
            cells["change"] = self._verdict(size, before)
            if cells["change"] != "stable":
                flags += _doubts_of_size([*now, *then])
                if views and _views_differ(now, then):
                    flags.append(_VIEWS_DIFFER)
        else:
            flags.append(_NO_SIZE)
        for name in modality.followed_measures[1:]:
            cells |= _measure_cells(name, _mean(now, name), _mean(then, name), modality.repeatability.get(name))
        if now == then:  # a baseline has not changed from itself
            cells = {name: cell for name, cell in cells.items() if "_change_" not in name and "_exceeds_" not in name}
        if cells["change"] in ("larger", "smaller") and (doubt := self._doubt_of(cells["change"], now, then, flags)):
            cells, flags = {"change": _CANNOT_TELL, "views": cells["views"]}, [doubt]
        if len(self.breast.visits) > 1:
            cells |= self._uptake([self._site(each) for each in now], None if now == then else then)
            cells["sightings"] = [
                sighting for each in seen.values() for sighting in self._sighting(each.scan, self._site(each), each)
            ]
        return cells, flags

    def _doubt_of(self, change: str, now: Sequence[Outline], then: Sequence[Outline], flags: list[Flag]) -> Flag | None:
        """Why the wider of two automatic outlines may have run out into the breast, and so have made the change."""
        wide, narrow = (now, then) if change == "larger" else (then, now)
        widest = max(wide, key=lambda outline: outline.size_mm)
        if _is_the_users(widest.scan):
            return None
        sizes, before = ([outline.size_mm for outline in each] for each in (now, then))
        if _VIEWS_DIFFER in flags and set(map(self._verdict, sizes, before)) != {change}:
            return _VIEWS_DIFFER
        excess, of_narrow = ([site.excess for site in map(self._site, each) if site] for each in (wide, narrow))
        is_faint = excess and of_narrow and fmean(excess) < _LEAST_EXCESS * fmean(of_narrow)
        is_weak_uptake = widest.place and not widest.scan.is_volume and _is_weak(widest)
        return _MOSTLY_TISSUE if is_faint or is_weak_uptake else None

    def _sizes(self, size: float | None, before: float | None) -> Row:
        cells: Row = {"size_mm": size, "size_baseline_mm": before}
        if size is not None and before:
            cells["size_change_percent"] = 100 * (size / before - 1)
            cells["size_exceeds_noise"] = size == 0 or abs(size - before) > self._noise_mm
        return cells

    @cached_property
    def _noise_mm(self) -> float:
        frames = [scan.frame for scan in self.breast.scans if scan.frame]
        return max([_NOISE_MM, *(_NOISE_PIXELS * frame.pixel_mm for frame in frames)])

    def _verdict(self, size: float, before: float) -> str:
        if abs(size - before) <= self._noise_mm and before:
            return "stable"
        if 100 * size >= (100 + LARGER) * before:
            return "larger"
        return "smaller" if 100 * size <= (100 + SMALLER) * before else "stable"

    def _appearance(self, visit: int) -> tuple[str, list[Flag]]:
        """A lesion is new only if the last visit that showed its place had nothing there."""
        for earlier in reversed(range(visit)):
            if looks := self._looks(earlier):
                if self._has_uptake(looks):
                    return "baseline", [_EARLIER_UPTAKE]
                if not any(_is_in_doubt(scan) for scan, _, _ in looks):
                    return "new", []
        return "baseline", [_NOT_COMPARED] if visit else []

    def _unseen(self, visit: int) -> tuple[Row, list[Flag]]:
        """That it has gone is a claim: its place was searched, and nothing there contradicts the search."""
        if not (looks := self._looks(visit)):
            has_place = any(outline.place for outline in self.outlines)
            return {"change": "not imaged"}, [_NO_IMAGE if has_place or not self._scans(visit) else _NO_PLACE]
        then = [outline for _, outline, _ in looks]
        cells = self._uptake([site for _, _, site in looks], then)
        cells["views"] = [scan.row["view"] for scan, _, _ in looks]
        cells["sightings"] = [sighting for scan, _, site in looks for sighting in self._sighting(scan, site)]
        flags = [_UPTAKE_REMAINS] if self._has_uptake(looks) else []
        if flags and any(_is_covered(outline, scan) for scan, outline, _ in looks):
            return cells | {"change": _CANNOT_TELL}, [_MERGED]
        if not flags and any(_is_in_doubt(scan) for scan, _, _ in looks):
            flags.append(_SEARCH_IN_DOUBT)
        before = max(each.size_mm for each in self._baseline.values())
        if not all(_is_the_users(scan) for scan, _, _ in looks):
            if flags or self._has_uptake(looks, _TRACE):
                return cells | {"change": _CANNOT_TELL}, flags or [_TRACE_REMAINS]
            if before < _SMALL_MM and not looks[0][0].is_volume:
                flags.append(_MAY_REMAIN)
        cells |= {"change": "gone"} | self._sizes(0.0, before or None)
        for name in self.breast.modality.followed_measures[1:]:
            if name.endswith(_EXTENTS):
                cells |= {name: 0.0, f"{name}_change_percent": -100.0}
        return cells, flags

    def _looks(self, visit: int) -> list[tuple[StoredScan, Outline, Site]]:
        """For each view of a visit that shows the lesion's place: the lesion's first outline there, and the site."""
        firsts = {view: each for at in range(len(self.breast.visits))[::-1] for view, each in self._seen(at).items()}
        latest = sorted(self._scans(visit), key=lambda scan: scan.row.get("acquired") or "")
        # A lesion may wash out of delayed images without having gone.
        scans = {scan.view: scan for scan in latest if _is_early(scan.row) and scan.view in firsts}
        looks = [(scan, firsts[view], self.sites.at(firsts[view], scan)) for view, scan in sorted(scans.items())]
        return [(scan, outline, site) for scan, outline, site in looks if site]

    def _has_uptake(self, looks: Sequence[tuple[StoredScan, Outline, Site]], share: float = 0.5) -> bool:
        if not (pairs := [(site, seen) for _, outline, site in looks if (seen := self._site(outline, True))]):
            return False
        now, then = map(_mean_site, zip(*pairs, strict=True))
        return now.keeps_uptake_of(then, share)

    def _site(self, outline: Outline, with_contrast: bool = False) -> Site | None:
        assert isinstance(outline.scan, StoredScan)
        return self.sites.at(outline, outline.scan, with_contrast)

    def _uptake(self, sites: Sequence[Site | None], then: Sequence[Outline] | None) -> Row:
        now, before = ([site.value for site in each if site] for each in (sites, map(self._site, then or ())))
        change = _percent(fmean(now), fmean(before)) if now and before else None
        return {"uptake_at_site": fmean(now) if now else None, "uptake_at_site_change_percent": change}

    def _sighting(self, scan: object, site: Site | None, outline: Outline | None = None) -> Iterator[Row]:
        if site and isinstance(scan, StoredScan):
            yield {
                **{name: scan.row.get(name) for name in ("view", "chest_wall", "report")},
                "pixels": scan.image["file"],
                "tissue": scan.image["unit"],
                "meaning": self.breast.modality.image_meaning,
                "mask": outline.row["mask"] if outline else None,
                "centre": site.centre,
            }


def response_rows(breasts: Sequence[FollowedBreast], sites: Sites) -> list[Row]:
    """Of one patient."""
    rows = []
    for breast in breasts:
        rows += (own := _rows_of(breast, sites))
        if any(other.modality is breast.modality and other.visits is not breast.visits for other in breasts):
            _add_flag(own, _ORDER_UNKNOWN)
    at_visit = defaultdict(list)
    for before, row in pairwise([{"change": None}, *rows]):
        is_event = row["change"] == "new" or row["change"] == "gone" != before["change"]
        if is_event and _WEAK_OUTLINE.code not in row["flag_codes"]:
            at_visit[row["modality"], row["visit_number"]].append(row)
    for own in at_visit.values():
        if len({row["change"] for row in own}) == 2:
            _add_flag(own, _MAY_HAVE_MOVED)
    return rows


def _add_flag(rows: Sequence[Row], flag: Flag) -> None:
    for row in rows:
        row["flags"], row["flag_codes"] = [*row["flags"], flag], [*row["flag_codes"], flag.code]


def _rows_of(breast: FollowedBreast, sites: Sites) -> list[Row]:
    if not breast.modality.followed_measures:
        return []
    rows = []
    for lesion in breast.lesions:
        if not any(breast.modality.is_followed(outline.row) for outline in lesion):
            continue
        rows += (own := list(LesionCourse(breast, lesion, sites).rows()))
        for outline in lesion:  # a lesion that was merely missed before is not new in `lesions.csv` either
            if outline.row.get("change") == "new" and _EARLIER_UPTAKE.code in own[0]["flag_codes"]:
                outline.row["change"] = None
    return rows


def _views_differ(now: Sequence[Outline], then: Sequence[Outline]) -> bool:
    ratios = [later.size_mm / first.size_mm for later, first in zip(now, then, strict=True) if first.size_mm]
    return bool(ratios) and max(ratios) > _VIEWS_AGREE * min(ratios)


def _doubts_of_size(outlines: Sequence[Outline]) -> Iterator[Flag]:
    views = [each.scan.row for each in outlines]
    if any(view["status"] != "ok" or _OF_A_POOR_IMAGE.intersection(view.get("flag_codes") or ()) for view in views):
        yield _POOR_IMAGE
    if any(map(_reaches_the_edge, outlines)):
        yield _AT_THE_EDGE


def _reaches_the_edge(outline: Outline) -> bool:
    is_at_the_wall = (
        not outline.scan.is_volume and 2 * (outline.row.get("chest_wall_distance_mm") or inf) < outline.size_mm
    )
    return is_at_the_wall or "lesion_at_edge" in (outline.row.get("flag_codes") or ())


def _is_covered(outline: Outline, later: StoredScan) -> bool:
    """Whether a lesion that was its neighbour now lies over its place."""
    neighbours = {each.row["lesion_id"] for each in outline.scan.outlines}
    grown = (each for each in later.outlines if each.row["lesion_id"] in neighbours and each.place)
    return any(2 * dist(each.place, outline.place) < each.size_mm for each in grown)


def _is_weak(outline: Outline) -> bool:
    return outline.score < _WEAK_SCORE and not _is_the_users(outline.scan)


def _is_the_users(scan: Scan) -> bool:
    return scan.row.get("outline") in ("given", "corrected")


def _is_early(view: Row) -> bool:
    return not (view.get("phase") or "").startswith("delayed")


def _is_in_doubt(scan: StoredScan) -> bool:
    """Whether the search may have missed a lesion: it says so, or it scored high and outlined nothing."""
    is_unexplained = scan.row["band"] == "high" and not scan.outlines and not scan.is_volume
    is_doubtful = _CANNOT_TELL in (scan.row["band"], scan.band) or scan.row["status"] != "ok" or is_unexplained
    return is_doubtful and not _is_the_users(scan)


def _mean_site(sites: Sequence[Site]) -> Site:
    return Site(*(fmean(site[at] for site in sites) for at in range(3)), centre=[])  # type: ignore[arg-type,misc]


def _mean(outlines: Sequence[Outline], name: str) -> Estimate:
    """Over the views, with its counting noise if it has any."""
    values = [outline.row.get(name) for outline in outlines]
    if None in values:
        return Estimate()
    errors = [Estimate.from_row(outline.row, name).error for outline in outlines]
    return Estimate(fmean(values), hypot(*errors) / len(errors))  # type: ignore[arg-type]


def _percent(now: float, before: float) -> float | None:
    return 100 * (now / before - 1) if before > 0 and not isnan(now) else None


def _measure_cells(name: str, now: Estimate, before: Estimate, repeatability: float | None) -> Row:
    cells: Row = {name: None if isnan(now.value) else now.value}
    change = _percent(now.value, before.value)
    if repeatability is None:
        return cells | {f"{name}_change_percent": change}
    counting = hypot(now.error, before.error)
    margin = Z95 * hypot(0 if isnan(counting) else counting, repeatability)
    shift = log(now.value / before.value) if change is not None and now.value > 0 else nan
    low, high = (None if isnan(shift) else 100 * (exp(shift + each) - 1) for each in (-margin, margin))
    cells |= WithInterval(change, low, high).columns(f"{name}_change_percent")
    return cells | {f"{name}_exceeds_noise": None if isnan(shift) else abs(shift) > margin}
