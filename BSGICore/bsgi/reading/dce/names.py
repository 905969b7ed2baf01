"""Read what the name of a series or file says, in words of the trade, never one site's protocol names."""

import re
from dataclasses import dataclass
from functools import cache


def _words(pattern: str) -> re.Pattern[str]:
    """Digits and punctuation end a word, since names run together as in `t1pre` and `post2`."""
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")


_NOT_A_PHASE = {
    "localiser": _words(r"loc|locali[sz]\w*|scout|survey|(?:3|three|tri) ?(?:pl|plane|pilot)|cal|calib\w*|ref ?scan"),
    "subtraction": re.compile(r"(?<![a-z])(?:subs?|sdyn)(?![a-z])|subs?tra|\(\d+/[\d/]+\) ?\("),
    "projection or reformat": _words(r"mips?|mpr|reformat\w*|projection|screen ?save"),
    "computed map": _words(r"cad|dynacad|ser|pe ?\d|ttp|wash ?(?:in|out)|k ?trans|maps?|seg|segmentation|roi|box"),
    "not T1-weighted": re.compile(
        r"(?<![a-z])(?:t2(?!\d)|(?:stir|tirm|dwi|dti|adc|diff|diffusion|b ?= ?\d+)(?![a-z]))"
    ),
    "fat or opposed-phase image": re.compile(r"^(?:fat|out ?phase) ?:| (?:f|fat|opp)$"),
}
_BIDS = re.compile(r"sub-[A-Za-z0-9]+_")  # here `sub` is the subject
_SPIN_ECHO = _words(r"se|[tf]se|frfse")
_UNSUPPRESSED = re.compile(r"(?<![a-z])(?:(?:no|non|without|wo|w/o|ohne|sans|sin) ?(?:fs|fat)|nfs)|^in ?phase ?:| in$")

_AGENT = r"c|ce|km|mdc|gd|gad\w*|contr\w*|kontrast\w*|inj\w*"
_PRE = _words(rf"pr[eé](?: ?(?:{_AGENT}))?|nati[vf]\w*|unenhanced|(?:no|non|without|ohne|vor|sans|sin) ?(?:{_AGENT})")
_POST_WORD = rf"p[oó]st(?: ?(?:{_AGENT}))?|(?:nach|after) (?:{_AGENT})"
_POST = _words(rf"{_POST_WORD}|delay\w*|late|early|peak")
_ENHANCED = re.compile(rf"\+ ?(?:{_AGENT})(?![a-z])|(?<![a-z])(?:c ?\+|(?:km|mdc|gd|gad\w*|contrast\w*)(?![a-z]))")
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
# A count, and not a time, a size or the 3 of 3D.
_COUNT = r"(\d{1,2})(?![\d.:/]| ?(?:d|s|sec\w*|m|mm|min\w*|cc|ml)(?![a-z]))"
_POST_NUMBERS = (
    re.compile(r"(?<![a-z])ph ?(\d{1,2}) ?/"),  # GE's prefix; its pre-contrast series has none
    _words(r"(\d{1,2}) ?(?:st|nd|rd|th)(?: ?pass?)?"),
    _words(rf"({'|'.join(_ORDINALS)})(?: ?pass?)?"),
    re.compile(rf"(?<![a-z])(?:{_POST_WORD}|pass|(?<=t1)c) ?#?{_COUNT}"),
)
# Some sites count these from the pre-contrast volume and some from the injection, so they give only an order.
_POSITION = re.compile(rf"(?<![a-z])(?P<word>ph|phase|dyn|dynamic|dce|tp|time ?point|frame) ?#?{_COUNT}| 000(\d)$")


@dataclass(frozen=True)
class Name:
    """`timing` is `pre`, `post`, `enhanced` (contrast was given, perhaps part of the way through) or blank."""

    excluded: str = ""  # why it cannot be a phase
    timing: str = ""
    post_number: int | None = None  # 1 for the first volume after the injection
    position: int | None = None
    spin_echo: bool = False
    unsuppressed: bool = False
    stem: tuple[str, ...] = ()  # the words that are left, which the phases of one run tend to share


@cache
def read_name(name: str) -> Name:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name.replace("sub-", "subject-", 1) if _BIDS.match(name) else name)
    text = " ".join(re.sub(r"[_\-\[\],~]", " ", spaced.casefold()).split())
    number = _first_number(text, _POST_NUMBERS)
    stem = text
    for pattern in (*_POST_NUMBERS, _PRE, _POST):
        stem = pattern.sub(" ", stem)
    stem = _POSITION.sub(r"\g<word> ", stem)
    timing = _timing(text, number)
    return Name(
        excluded=next((reason for reason, pattern in _NOT_A_PHASE.items() if pattern.search(text)), ""),
        timing=timing,
        post_number=number if timing == "post" else None,
        position=_first_number(text, (_POSITION,)),
        spin_echo=bool(_SPIN_ECHO.search(text)),
        unsuppressed=bool(_UNSUPPRESSED.search(text)),
        stem=tuple(re.findall(r"\w+", stem)),
    )


def _timing(text: str, number: int | None) -> str:
    pre, post = _PRE.search(text), _POST.search(text)
    if pre and post:  # a protocol called "pre and post", whose series may still be numbered
        return "post" if number else ""
    if number == 0 or (pre and not _POST_NUMBERS[0].search(text)):
        return "pre"
    if number or post:
        return "post"
    return "enhanced" if _ENHANCED.search(text) else ""


def _first_number(text: str, patterns: tuple[re.Pattern[str], ...]) -> int | None:
    for pattern in patterns:
        if match := pattern.search(text):
            found = match[match.lastindex or 0]
            return _ORDINALS.index(found) + 1 if found in _ORDINALS else int(found)
    return None
