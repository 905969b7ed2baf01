"""Which outline a pathologist's row is about: by its ID, or else by size and place. A close call is a doubt."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from bsgi.tables.directions import OFFSET_COLUMN, directions_in_views
from bsgi.tables.keys import Keyed
from bsgi.tables.places import DESCRIPTORS, DIRECTION, describing_columns

EVERY_LESION = "all"
# Costs are negative logarithms of likelihoods.
_NO_OUTLINE = 7.0  # that a listed lesion is none of the outlines
_CLOSE_CALL = math.log(10)
_MOST_PAIRS = 1000  # of one breast's outlines and listed lesions


class Doubt(NamedTuple):
    """A row that may be one of these rows of the sheet, or none of them."""

    positions: list[int]
    reason: str


@dataclass
class LesionMatches:
    matches: list[list[int]]
    doubts: dict[int, Doubt] = field(default_factory=dict)
    compared: list[str] = field(default_factory=list)  # such as "diameter_mm = Size"


def lists_outlines(ours: Keyed) -> bool:
    return any(ours.keys["lesion"]) or bool(ours.table.find("rank") and ours.table.find("source"))


def rows_without_outline(ours: Keyed) -> set[int]:
    """A run's cases table has a row for each outline, and one for each image that has none."""
    masks = ours.table.texts("mask") if ours.table.find("mask") else ()
    return {row for row, mask in enumerate(masks) if not (mask or ours.keys["lesion"][row])}


def listed_lesions(sheet: Keyed) -> list[Hashable]:
    """The same for rows about one lesion, such as its biopsy and its excision."""
    columns = [sheet.table.cells[name] for name in describing_columns(sheet.table)]
    described = zip(sheet.keys["side"], *columns, strict=True)
    named = zip(sheet.keys["side"], sheet.keys["lesion"], strict=True)
    return [(side, name) if name else cells for (side, name), cells in zip(named, described, strict=True)]


def match_lesions(ours: Keyed, theirs: Keyed, matches: list[list[int]], used: Collection[str]) -> LesionMatches:
    """Narrow each outline's partners, which are its breast's rows, to those of its own lesion."""
    matcher = _Matcher(ours, theirs, matches)
    whole = rows_without_outline(ours)
    scope = [ours.keys[name] for name in used if name != "side"]
    if not any(ours.keys["lesion"]):  # then nothing says which outlines of two images are one lesion
        scope.append(list(ours.table.texts("source")))
    groups: dict[Hashable, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, key in enumerate(zip(*scope, strict=True)):
        if row in whole:
            matcher.found.matches[row] = matches[row]
        elif matches[row]:
            groups[key][ours.keys["side"][row], ours.keys["lesion"][row] or row].append(row)
    for lesions in groups.values():
        matcher.match(list(lesions.values()))
    return matcher.found


class _Matcher:
    """An outlined lesion is a list of the table's rows, and a listed lesion a list of the sheet's."""

    def __init__(self, ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> None:
        self.ours, self.partners, self.listed = ours, matches, listed_lesions(theirs)
        self.names = _usable_ids(ours, theirs, matches)
        self.found = LesionMatches([[] for _ in matches])
        if set(self.names) - {"", EVERY_LESION}:
            self.found.compared.append(ours.heading_beside(theirs, "lesion"))
        self.descriptors = []
        for each in DESCRIPTORS if not all(self.names) else ():
            for column, other in each.read(theirs.table, [row.side for row in theirs.identities]).items():
                measured = each.read(ours.table, [row.side for row in ours.identities])
                if each is DIRECTION and not measured and OFFSET_COLUMN in ours.table.cells:
                    own = directions_in_views(ours, other, matches)
                    measured = {OFFSET_COLUMN: own} if any(map(math.isfinite, own)) else {}
                for own_column, own in measured.items():
                    self.descriptors.append((each.gap, own, other))
                    self.found.compared.append(" = ".join(dict.fromkeys((own_column, column))))

    def match(self, outlined: list[list[int]]) -> None:
        unnamed: dict[Hashable, list[int]] = defaultdict(list)
        for at in sorted({at for rows in outlined for row in rows for at in self.partners[row]}):
            if not self.names[at]:
                unnamed[self.listed[at]].append(at)
        free = []
        for rows in outlined:
            own = self.ours.keys["lesion"][rows[0]]
            for row in rows:
                self.found.matches[row] = [
                    at for at in self.partners[row] if self.names[at] in (own or None, EVERY_LESION)
                ]
            if not any(self.names[at] == own for row in rows for at in self.found.matches[row]):
                free.append(rows)
        if free and unnamed:
            self._assign(free, list(unnamed.values()))

    def _assign(self, outlined: list[list[int]], listed: list[list[int]]) -> None:
        costs = [[self._cost(rows, positions) for rows in outlined] for positions in listed]
        choices, missed = _plausible(costs)
        for rows, choice in zip(outlined, choices, strict=True):
            # A listed lesion that fits no outline may be badly described, and so may be any that is left.
            suspects = {each for each in choice if each is not None}
            possible = {at for each in suspects or missed for at in listed[each]}
            has_rival = sum(bool(suspects & other) for other in choices) > 1
            for row in rows:
                positions = [at for at in self.partners[row] if at in possible]
                if None not in choice:
                    self.found.matches[row] += positions
                elif positions:
                    reason = "another outline fits as well" if has_rival else "its size or place does not fit the sheet"
                    self.found.doubts[row] = Doubt(positions, reason)

    def _cost(self, rows: list[int], positions: list[int]) -> float:
        if not any(at in self.partners[row] for row in rows for at in positions):
            return math.inf
        if len(rows) > 1:  # a sheet describes a lesion as it was before therapy
            first = min(map(self.ours.when, rows))
            rows = [row for row in rows if self.ours.when(row) == first]
        cost = 0.0
        for gap, own, other in self.descriptors:
            said = [other[at] for at in positions if math.isfinite(other[at])]
            measured = [own[row] for row in rows if math.isfinite(own[row])]
            if said and measured:
                cost += gap(median(measured), said[0]) ** 2 / 2
        return cost


def _usable_ids(ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> list[str]:
    """The sheet's IDs, or blank where they are not the table's: a pathologist numbers lesions too."""
    own, other = ours.keys["lesion"], theirs.keys["lesion"]
    shared = {own[row] for row, positions in enumerate(matches) for at in positions if other[at] == own[row] != ""}
    kinds = set(map(is_a_count, shared))
    return [name if name == EVERY_LESION or is_a_count(name) in kinds else "" for name in other]


def is_a_count(name: str) -> bool:
    """Whether an ID only counts a breast's lesions, as 2 or B does."""
    return name.isdecimal() or len(name) == 1


def _plausible(costs: Sequence[Sequence[float]]) -> tuple[list[set[int | None]], set[int]]:
    """For each outline, the listed lesions that it is in some nearly best assignment, with None for no lesion.

    Also the listed lesions that have no outline in the best one. `costs` is (listed, outlined).
    """
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    gains = np.maximum(_NO_OUTLINE - np.array(costs), -_NO_OUTLINE)
    listed, outlined = range(gains.shape[0]), range(gains.shape[1])
    if gains.size > _MOST_PAIRS:
        return [{None, *listed} for _ in outlined], set()

    def best(without_listed: slice | int = slice(0), without_outline: slice | int = slice(0)) -> dict[int, float]:
        left = gains.clip(min=0)
        left[without_listed], left[:, without_outline] = 0, 0
        return {int(each): left[each, at] for each, at in zip(*linear_sum_assignment(left, True), strict=True)}

    assigned = best()
    least = sum(assigned.values()) - _CLOSE_CALL
    choices: list[set[int | None]] = []
    for at in outlined:
        choices.append({each for each in listed if gains[each, at] + sum(best(each, at).values()) > least})
        if sum(best(without_outline=at).values()) > least:
            choices[-1].add(None)
    return choices, {each for each in listed if not assigned.get(each)}
