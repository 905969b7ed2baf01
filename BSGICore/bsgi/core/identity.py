"""Whose image or row this is: patient, visit, breast and lesion. Headers and table cells both become an `Identity`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self

from bsgi.core.wording import only, phase_in, sides_in, views_in, words

BOTH_SIDES = "B"
_PHASE_GAP = timedelta(minutes=45)  # a view takes ten minutes, and delayed images come an hour or two later
_NO_ID = re.compile(
    r"[\W_]*(?:(?:anon(?:ym(?:ous|i[sz]ed|e)?)?|de\W?identified|redacted|removed|unknown|unk|none|null|nan|n\W?a|missing"
    r"|blank|empty|tbd|xx++|no|not|id|name|patient|available|applicable|known|recorded|specified)[\W_]*)*",
    re.IGNORECASE,
)
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_NUMBERED = re.compile(r"(?:v|visit|lesion)?[\W_]*0*(\d+)", re.IGNORECASE)
_SIDE_CELLS = {
    **dict.fromkeys(("L", "LI", "LE", "LB", "SIN", "SX", "左", "左侧", "左乳"), "L"),
    **dict.fromkeys(("R", "RE", "RI", "RB", "DEX", "DX", "右", "右侧", "右乳"), "R"),
    **dict.fromkeys(("B", "BOTH", "BIL", "BILAT", "BILATERAL", "L R", "R L", "双侧"), BOTH_SIDES),
}


class Identity(NamedTuple):
    """What is not known is blank. `study`, `visit` and `date` each tell a patient's visits apart."""

    patient: str = ""
    study: str = ""
    visit: str = ""
    date: str = ""  # such as 2026-03-01
    phase: str = ""  # of a visit: early or delayed
    side: str = ""  # L, R or BOTH_SIDES
    view: str = ""
    lesion: str = ""

    @classmethod
    def of(cls, **texts: str) -> Self:
        """From fields as a header or a person wrote them."""
        return cls(**{field: standard_spelling(field, text) for field, text in texts.items()})

    def corrected_by(self, other: "Identity") -> "Identity":
        return Identity(*(new or old for old, new in zip(self, other, strict=True)))

    @property
    def is_known(self) -> bool:
        """Without a patient or a study, an image or a row stands alone."""
        return bool(self.patient or self.study)


def standard_spelling(field: str, text: str) -> str:
    """One spelling of each ID, side, view and phase. Blank for `NA`, `ANONYMOUS` and their like."""
    if _NO_ID.fullmatch(text):
        return ""
    if whole := _WHOLE_NUMBER.fullmatch(text):  # as pandas writes a column of whole numbers that has a gap
        text = whole[1]
    if field == "side":
        return side_in_cell(text) or text
    if field == "view":
        return only(views_in(text)) or text.upper()
    if field == "phase":
        return phase_in(text) or text.casefold()
    if field in ("visit", "lesion") and (numbered := _NUMBERED.fullmatch(text)):
        return numbered[1]
    return text


@lru_cache(maxsize=1024)
def side_in_cell(text: str) -> str:
    """L, R or BOTH_SIDES for a cell such as `Lt`, `right breast` or `LCC`; otherwise blank."""
    if side := _SIDE_CELLS.get(words(text) or text):
        return side
    sides = sides_in(text)
    return BOTH_SIDES if len(sides) > 1 else only(sides)


def separate_visits(identities: Sequence[Identity], times: Sequence[datetime | None]) -> list[Identity]:
    """The images' identities, with a `study` of its own for each visit and a `phase` where a visit has several.

    `times` are when the images were acquired.
    """
    found = list(identities)
    for field in ("visit", "date"):
        for positions in _positions_by_study(found):
            if len({getattr(found[at], field) for at in positions} - {""}) > 1:
                for at in positions:
                    found[at] = found[at]._replace(study=f"{found[at].study} {getattr(found[at], field)}".strip())
    for positions in _positions_by_study(found):
        timed = sorted((time, at) for at in positions if (time := times[at]))
        if len(timed) == len(positions) and not any(found[at].phase for at in positions):
            for at, phase in _phases_by_time(timed, found).items():
                found[at] = found[at]._replace(phase=phase)
    return found


def _positions_by_study(identities: Sequence[Identity]) -> list[list[int]]:
    studies = defaultdict(list)
    for position, identity in enumerate(identities):
        if identity.is_known:
            studies[identity.patient, identity.study].append(position)
    return list(studies.values())


def _phases_by_time(timed: Sequence[tuple[datetime, int]], identities: Sequence[Identity]) -> dict[int, str]:
    """A long pause starts a new phase, if a view is then taken again. Otherwise it was only a pause."""
    rounds = {timed[0][1]: 0}
    for (before, previous), (time, at) in pairwise(timed):
        rounds[at] = rounds[previous] + (time - before >= _PHASE_GAP)
    views = {(identities[at].side, identities[at].view, number) for at, number in rounds.items()}
    if len(views) == len({(side, view) for side, view, _ in views}):
        return {}
    return {at: {0: "early", 1: "delayed"}.get(number, f"delayed {number}") for at, number in rounds.items()}
