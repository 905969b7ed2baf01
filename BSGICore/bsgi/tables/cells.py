"""What the text of one cell means: nothing, a number, or a name."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

_MISSING_SIGNS = ("", ".", "?", "-", "--", "–", "—", "na", "n/a", "n.a.", "<na>", "nan", "null")
_MISSING_WORDS = ("none", "missing", "unknown", "not available", "not applicable")
_ERROR_CELLS = ("#n/a", "#div/0!", "#num!", "#value!", "#ref!", "#name?", "#null!")  # as a spreadsheet saves them
_MISSING = frozenset([*_MISSING_SIGNS, *_MISSING_WORDS, *_ERROR_CELLS])
_NUMBER = {
    ".": re.compile(
        r"[+-]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:[, '’][0-9]{3})+)(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?"
    ),
    ",": re.compile(r"[+-]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:[. '’][0-9]{3})+)(?:,[0-9]*)?|,[0-9]+)(?:e[+-]?[0-9]{1,3})?"),
}
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # as East Asian keyboards type ASCII
_TYPOGRAPHY = FULL_WIDTH | str.maketrans({"−": "-", "–": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "E": "e"})
_SEPARATORS = re.compile(r"[\s_.()\[\]]+|-(?=\w)")
FORMULA = re.compile(r"'*[=+\-@].", re.DOTALL)  # what a spreadsheet would run, and what guarding it looks like


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """The same for `Patient ID`, `patient_id` and `PatientID`, but not for `ER+` and `ER-`."""
    return _SEPARATORS.sub("", name).casefold()


def readings(text: str) -> dict[str, float]:
    """The number that `text` spells under each decimal mark that fits it: `1,234` has two readings, `1,23` one."""
    digits = text.translate(_TYPOGRAPHY)
    percent = digits.endswith("%")
    digits = digits.removesuffix("%").rstrip()
    found = {}
    for mark, pattern in _NUMBER.items():
        if pattern.fullmatch(digits):
            number = re.sub(rf"[^0-9e+\-{mark}]", "", digits).replace(mark, ".")
            found[mark] = float(Decimal(number) / 100) if percent else float(number)
    return found


def is_number(text: str) -> bool:
    return bool(readings(text))


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The marks that some of `texts` use beyond doubt."""
    each = (readings(text) for text in texts if "," in text or "." in text)
    return {mark for found in each if len(found) == 1 for mark in found}


def unguarded(text: str) -> str:
    """`text` without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text
