"""Putting a patient's visits in order, by their dates or else by their names."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from bsgi.tables import Row

_STAGES = (
    re.compile(r"base(line)?|bl|pre.*|before.*|initial|screening|staging"),
    re.compile(r"(mid|inter|during|early).*"),
    re.compile(r"(post|after|end|final).*|eot|pre\W?(op|surg).*"),
    re.compile(r".*follow.*|f\W?u(?![a-z]).*"),
)
_NUMBERED = re.compile(r"(\D*?)[\W_]*(\d+)(\D*)")


class DatedVisit(NamedTuple):
    day: date | None
    views: list[Row]


Timeline = list[DatedVisit]  # the earliest first


def timelines(views: Iterable[Row]) -> list[Timeline]:
    """Rows of `views.csv`, by patient and visit. A visit that cannot be placed among the others stands alone."""
    patients = defaultdict(list)
    for row in views:
        patients[row.get("patient") or ("no patient", row.get("study") or id(row))].append(row)
    return [timeline for rows in patients.values() for timeline in _ordered(_visits(rows))]


def _visits(views: list[Row]) -> Timeline:
    """A day's studies are one visit: each breast, or the delayed images, may have a study of its own."""
    stated, acquired = ([_day(row.get(column)) for row in views] for column in ("date", "acquired"))
    is_dummy = len({row.get("study") for row in views}) >= len(set(acquired) - {None}) > len(set(stated) - {None})
    days = acquired if is_dummy else [one or other for one, other in zip(stated, acquired, strict=True)]
    visits: dict[Hashable, DatedVisit] = {}
    for day, row in sorted(zip(days, views, strict=True), key=lambda pair: pair[0] or date.max):
        visits.setdefault(row.get("visit") or day or ("study", row.get("study")), DatedVisit(day, [])).views.append(row)
    return list(visits.values())


def _day(text: str | None) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat((text or "")[:10])
    return None


def _ordered(visits: Timeline) -> list[Timeline]:
    if len(visits) == 1:
        return [visits]
    days, ranks = [visit.day for visit in visits], _ranks([visit.views[0].get("visit") or "" for visit in visits])
    # De-identification may give all visits one date, and then only their names can tell.
    if ranks and len(set(days) - {None}) < len(visits):
        return [[visits[at] for at in sorted(range(len(visits)), key=ranks.__getitem__)]]
    placed = [visit for visit in visits if visit.day and days.count(visit.day) == 1]
    alone = [[visit] for visit in visits if visit not in placed]
    return [placed, *alone] if placed else alone


def _ranks(names: Sequence[str]) -> list[tuple[int, int]]:
    """For names such as `T0`, `cycle 2` or `pre` and `post`. Empty unless they leave no doubt of the order."""
    ranks, units = [], set()
    for name in map(str.casefold, names):
        stages = [stage for stage, pattern in enumerate(_STAGES) if pattern.fullmatch(name)]
        if numbered := _NUMBERED.fullmatch(name):
            units.add(numbered[1] + numbered[3].strip().removesuffix("s"))  # week 6 comes before month 3
            ranks.append((3 if 3 in stages else 1, int(numbered[2])))
        elif stages:
            ranks.append((stages[-1], 0))
    return ranks if len(set(ranks)) == len(names) and len(units) <= 1 else []
