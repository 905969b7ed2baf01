"""Receptor results that are no plain word: percentages of stained cells, such as `90%` or `<1%`, and HER2's scores."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from bsgi.tables.cells import FULL_WIDTH, readings

_HORMONE = re.compile(r"(?<![a-z])(?:er|pg?r|o?estrogen|progesteron)(?:e|status|percent|pct)?(?![a-z])", re.IGNORECASE)
_HER2 = re.compile(r"her\W?2|erb\W?b\W?2", re.IGNORECASE)
_OTHER_MARKER = re.compile(r"ki\W?67|mib\W?1|receptor|grade|subtype|(?<![a-z])[ah]r(?![a-z])", re.IGNORECASE)
_STAINS = {
    "ER": r"(?<![a-z])(?:er(?![a-z])|o?estrogen)",
    "PR": r"(?<![a-z])(?:pg?r(?![a-z])|progesteron)",
    "AR": r"(?<![a-z])ar(?![a-z])",
    "HER2": _HER2.pattern,
    "Ki-67": r"ki\W?67|mib\W?1",
}
_OF_CANCER = re.compile(r"malig|benign|cancer|carcinom|biops|histol|patholog(?!.*(?:resp|cr))|diagnos", re.IGNORECASE)
_PLAIN_TRUTH = re.compile(r"(?:ground\W?_?)?truth|label|class|result|reference|y", re.IGNORECASE)
_PERCENT_HEADING = re.compile(r"%|percent|pct", re.IGNORECASE)
_NUMBER = r"\d+(?:[.,]\d+)?"
_PERCENTAGE = re.compile(rf"(?<![\d.,])(<=|>=|[<>≤≥])?\s*(?:({_NUMBER})\s*%?\s*(?:[-–]|to)\s*)?({_NUMBER})\s*%")
_BOUND = re.compile(rf"(?:<=|>=|[<>≤≥])\s*{_NUMBER}")
_HER2_SCORE = re.compile(r"(?:her\W?2|ihc|score|\s)*([0-3])\s*\+?", re.IGNORECASE)
_HER2_CLASSES = {"0": 0, "1": 0, "2": None, "3": 1}
_JUST = 1e-6


class Percentage(NamedTuple):
    """The lowest and the highest value that a cell allows."""

    low: float
    high: float

    def reaches(self, cut_off: float) -> int | None:
        """None if the range lies on both sides."""
        return 1 if self.low >= cut_off else 0 if self.high < cut_off else None


def names_a_marker(heading: str) -> bool:
    """Whether a column describes a tumour, as ER does, and does not say whether there is one."""
    return any(pattern.search(heading) for pattern in (_HORMONE, _HER2, _OTHER_MARKER))


def says_cancer_or_not(heading: str, words: Collection[str]) -> bool:
    """Whether labels tell cancer from none, and are not of a receptor, a response or another outcome."""
    is_about_cancer = any(map(_OF_CANCER.search, [heading, *words])) or _PLAIN_TRUTH.fullmatch(heading)
    return bool(is_about_cancer) and not any(map(names_a_marker, [heading, *words]))


def percentage_in(text: str) -> Percentage | None:
    """For a cell with one percentage, bound or range, such as `pos (90%)`, `<1%` or `1-10%`."""
    if len(found := _PERCENTAGE.findall(text.translate(FULL_WIDTH))) != 1:
        return None
    sign, start, end = found[0]
    low, high = (float(number.replace(",", ".")) for number in (start or end, end))
    if not low <= high <= 100:
        return None
    if sign.startswith(("<", "≤")):
        return Percentage(0, high - _JUST * (sign == "<"))
    return Percentage(low + _JUST * (sign == ">"), 100 if sign else high)


def cut_off_named(positive: Sequence[str]) -> float | None:
    """`--positive 10%` means from 10% up, and `>10%` above it."""
    found = percentage_in(positive[0]) if len(positive) == 1 else None
    return found.low if found and found.low > 0 else None


def cut_off_of(heading: str, texts: Collection[str], positive: Sequence[str]) -> float | None:
    """None unless the column holds percentages and has a cut-off. That of ER and PR is ASCO and CAP's, 1%."""
    named, is_hormone = cut_off_named(positive), bool(_HORMONE.search(heading))
    if not (named or is_hormone):
        return None
    texts = set(texts)
    numbers = {value for text in texts for value in readings(text).values()}
    is_marked = any(map(percentage_in, texts)) or _PERCENT_HEADING.search(heading)
    is_implied = (named or (is_hormone and max(numbers, default=0) <= 1)) and not numbers <= {0, 1}
    if (positive and not named) or not (is_marked or (is_implied and not _HER2.search(heading))):
        return None
    return named or 1.0


def _markers_in(text: str) -> set[str]:
    return {name for name, pattern in _STAINS.items() if re.search(pattern, text, re.IGNORECASE)}


def percentage_classes(heading: str, texts: Collection[str], cut_off: float) -> dict[str, int | None]:
    """The class of each text that is a percentage, with or without its sign. None where it could be either."""
    own = _markers_in(heading)  # under ER, the percentage in `neg, Ki-67 40%` is not its own
    texts = [text for text in texts if not (own and _markers_in(text) - own)]
    ranges = {text: percentage_in(f"{text}%" if _BOUND.fullmatch(text) else text) for text in texts}
    found = {text: each.reaches(cut_off) for text, each in ranges.items() if each}
    bare = {text: min(values) for text in texts if "%" not in text and (values := readings(text).values())}
    bare = {text: value for text, value in bare.items() if 0 <= value <= 100}
    # A workbook holds a cell that shows 90% as 0.9, and only `<1%` as text.
    scales = [1] if max(bare.values(), default=0) > 1 else [1, 100]
    if len(scales) > 1 and sum(0 < value < 1 for value in bare.values()) > sum(map(bool, map(readings, found))):
        scales = [100]
    for text, value in bare.items():
        either = {int(round(value * scale, 9) >= cut_off) for scale in scales}
        found[text] = either.pop() if len(either) == 1 else None
    return found


def her2_classes(heading: str, texts: Collection[str]) -> dict[str, int | None]:
    """Immunohistochemistry's 0 and 1+ are negative and 3+ is positive. 2+ needs another test."""
    scores = {text: match[1] for text in texts if (match := _HER2_SCORE.fullmatch(text))}
    if not (_HER2.search(heading) and any(text.endswith("+") for text in scores)):
        return {}
    # Beside 1+ and 3+, a bare 1 may as well be a code for positive.
    return {text: _HER2_CLASSES[score] for text, score in scores.items() if score != "1" or text.endswith("+")} | {
        text: None for text, score in scores.items() if score == "1" and not text.endswith("+")
    }


def rule_note(heading: str, texts: Collection[str], positive: Sequence[str]) -> str:
    """How a column's percentages or scores became labels; blank if it has none."""
    if cut_off := cut_off_of(heading, texts, positive):
        start = "above" if math.isclose(cut_off - _JUST, round(cut_off, 3), abs_tol=_JUST / 10) else "from"
        return (
            f"{heading} is positive {start} {round(cut_off, 3):g}%. A value that could be on either side has no label."
        )
    if _HER2.search(heading) and her2_classes(heading, set(texts)) and (not positive or cut_off_named(positive)):
        return f"{heading} is positive at 3+ and negative at 0 and 1+. 2+ has no label."
    return ""
