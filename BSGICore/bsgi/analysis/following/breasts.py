"""One breast through a patient's visits of one modality, with the outlines of each of its lesions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from bsgi.analysis.store import StudyRecord
from bsgi.core.flags import Flag
from bsgi.core.registry import MODALITIES
from bsgi.tables import Row
from bsgi.visits.frame import BreastFrame
from bsgi.visits.matching import Scan, Track, given_id, match_lesions
from bsgi.visits.modality import Modality
from bsgi.visits.timeline import Timeline, timelines

MATCH_IN_DOUBT = Flag("match_in_doubt", "it may not be the same lesion as the others with its ID")


@dataclass(eq=False, kw_only=True)
class StoredScan(Scan):
    record: StudyRecord
    image: Row  # a stored `BreastImage`; empty if the modality gave none
    band: str  # of the breast

    @cached_property
    def frame(self) -> BreastFrame | None:
        return BreastFrame(self.image["landmark"], self.image["steps_mm"]) if self.image.get("landmark") else None


@dataclass(frozen=True)
class FollowedBreast:
    modality_name: str
    side: str
    visits: Timeline  # of the patient, with the views of both breasts
    scans: list[StoredScan]
    lesions: list[Track]

    @property
    def modality(self) -> Modality:
        return MODALITIES[self.modality_name]

    def id_of_mask(self) -> dict[str, str]:
        return {outline.row["mask"]: outline.row["lesion_id"] for lesion in self.lesions for outline in lesion}


def followed_breasts(records: Sequence[StudyRecord]) -> list[FollowedBreast]:
    """Match the outlines in one patient's studies, and write each lesion's ID into its rows."""
    by_modality = defaultdict(list)
    for record in records:
        by_modality[record.modality].append(record)
    breasts = [breast for name, studies in by_modality.items() for breast in _breasts(name, studies)]
    has_given_ids = any(given_id(lesion) for breast in breasts for lesion in breast.lesions)
    _name_lesions(breasts)
    for name, studies in by_modality.items():
        if len(studies) > 1 or has_given_ids:
            tables = ("views", "lesions", "breasts")
            MODALITIES[name].follow(*([row for each in studies for row in getattr(each, table)] for table in tables))
    return breasts


def _breasts(modality_name: str, records: Sequence[StudyRecord]) -> Iterator[FollowedBreast]:
    record_of = {id(row): record for record in records for row in record.views}
    size = next(iter(MODALITIES[modality_name].followed_measures), "")
    for visits in timelines(row for record in records for row in record.views):
        sides = defaultdict(list)
        for number, (_, views) in enumerate(visits):
            for view in (view for view in views if view["status"] != "refused"):
                for side, scan in _scans(view, record_of[id(view)], number, size).items():
                    sides[side].append(scan)
        for side, scans in sorted(sides.items()):
            yield FollowedBreast(modality_name, side, visits, scans, match_lesions(scans))


def _scans(view: Row, record: StudyRecord, visit: int, size: str) -> dict[str, StoredScan]:
    """One for each breast in which the input was searched or outlined."""
    images = {each["side"]: each for each in record.images if each["source"] == view["source"]}
    rows = [row for row in record.lesions if row["source"] == view["source"]]
    bands = {row["side"]: row["band"] for row in record.breasts if row.get("phase") == view.get("phase")}
    scans = {}
    for side in dict.fromkeys((*images, *(row["side"] for row in rows))):
        image = images.get(side, {})
        is_volume = len(image.get("landmark", ())) == 3
        scans[side] = StoredScan(view, visit, [], is_volume, record=record, image=image, band=bands.get(side, ""))
    for row in rows:
        scans[row["side"]].add(row, record.places.get(row["mask"]), row.get(size))
    return scans


def _name_lesions(breasts: Sequence[FollowedBreast]) -> None:
    """Made IDs are numbered by first appearance, so a later visit changes none."""
    lesions = [(breast, lesion) for breast in breasts for lesion in breast.lesions]
    taken, numbers = {given_id(lesion) for _, lesion in lesions}, defaultdict[str, Iterator[int]](lambda: count(1))
    for breast, lesion in sorted(lesions, key=lambda pair: pair[1][0].row.get("date") or "9"):
        owner = lesion[0].row["patient"] or breast.scans[0].record.folder
        made = (f"{owner}-{breast.side or 'X'}{number}" for number in numbers[breast.side])
        name = given_id(lesion) or next(each for each in made if each not in taken)
        for outline in lesion:
            outline.row["lesion_id"] = name
            if outline.is_in_doubt:
                outline.row["flags"] = [*outline.row.get("flags", ()), MATCH_IN_DOUBT]
                outline.row["flag_codes"] = [*outline.row.get("flag_codes", ()), MATCH_IN_DOUBT.code]
