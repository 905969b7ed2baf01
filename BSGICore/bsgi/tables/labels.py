"""From the words that people use for an outcome to 1 and 0."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from bsgi.tables import markers
from bsgi.tables.cells import FULL_WIDTH, is_missing, readings

UNLABELLED = -1
Words = str | Sequence[str] | None

_POSITIVE = ("1", "+", "pos", "positive", "true", "yes", "y", "malignant", "m", "cancer")
_NEGATIVE = ("0", "-", "neg", "negative", "false", "no", "n", "benign", "b", "normal", "nonmalignant", "non-malignant")
_UNDECIDED = ("equivocal", "borderline", "indeterminate", "inconclusive", "pending", "not done", "nd")
_KNOWN = dict.fromkeys(_POSITIVE, 1) | dict.fromkeys(_NEGATIVE, 0)
_RECEPTOR = re.compile(r"^(?:er|pr|her-?2) ?(?=[+-]$|pos|neg)")

# Lesions of uncertain potential, such as LCIS, ADH and papilloma, are for the user to place.
_DIAGNOSES = {
    1: re.compile(
        r"idc|ilc|imc|dcis|(?:(?:invasive|infiltrating|ductal|lobular|mucinous|tubular|mammary|breast) )*carcinoma"
        r"(?:,? (?:nst|nos))?|ductal carcinoma in situ"
    ),
    0: re.compile(r"fibroadenoma|(?:simple )?cyst|fibrocystic changes?|fat necrosis|fibrosis|(?:sclerosing )?adenosis"),
}


class UnknownLabel(ValueError):
    """`text` is a label whose class is not known. The message gives the remedy."""

    def __init__(self, text: str, remedy: str) -> None:
        super().__init__(remedy)
        self.text = text


def parse_label(text: str) -> int | None:
    """1 or 0 for a label in the usual words, such as `pos`, `-` or `Benign`; otherwise None."""
    return _KNOWN.get(_RECEPTOR.sub("", value_key(text).removesuffix(".")))


def is_undecided(text: str) -> bool:
    """Whether a cell says that the test gave no answer."""
    return value_key(text) in _UNDECIDED


def value_key(text: str) -> str:
    """The same for `Poor` and `POOR`, and for `1`, `1.0` and `1,00`."""
    numbers = set(readings(text).values())
    return (
        f"{numbers.pop():.15g}"
        if len(numbers) == 1
        else re.sub("[−–]", "-", normalize("NFC", text).translate(FULL_WIDTH).strip().casefold())
    )


def classes(texts: Sequence[str], positive: Words = None, negative: Words = None, heading: str = "") -> dict[str, int]:
    """The class of each distinct text: 1, 0 or UNLABELLED. Raises UnknownLabel.

    `positive` may be a cut-off for percentages, such as `10%`. `heading` says which receptor they are of.
    """
    distinct, named = set(texts), _listed(positive)
    if markers.cut_off_named(named):
        positive = None
    measured: dict[str, int | None] = {}
    if cut_off := markers.cut_off_of(heading, distinct, named):
        measured = markers.percentage_classes(heading, distinct, cut_off)
    elif not positive and (percent := next(filter(markers.percentage_in, texts), None)):
        raise UnknownLabel(percent, "Say from which percentage it is positive, as in --positive 20%.")
    elif not (positive or negative):
        measured = markers.her2_classes(heading, distinct)
    found = _word_classes([text for text in texts if text not in measured], positive, negative)
    return found | {text: UNLABELLED if label is None else label for text, label in measured.items()}


def _word_classes(texts: Sequence[str], positive: Words, negative: Words) -> dict[str, int]:
    """With only `positive` given, one other value is taken to be the negative one. A third value is never taken to be
    negative for not being positive: it may be a typing error.
    """
    counts = Counter(texts)
    keys = {text: value_key(text) for text in counts}
    named = dict.fromkeys(map(value_key, _listed(negative)), 0) | dict.fromkeys(map(value_key, _listed(positive)), 1)
    keys = {text: "" if key in _UNDECIDED and key not in named else key for text, key in keys.items()}
    known = _usual_words(keys.values(), named) | named
    if not named:
        known |= {key: label for key in keys.values() for label, words in _DIAGNOSES.items() if words.fullmatch(key)}
    if "-" not in named and not any(key.endswith("+") for key in keys.values()) and _has_negative_word(keys, known):
        known.pop("-", None)  # among words, a dash is an empty cell
    others: Counter[str] = Counter()
    for text, key in keys.items():
        if key not in known and not is_missing(key):
            others[key] += counts[text]
    seen = {known[key] for key in keys.values() if key in known}
    if others and named and len(seen) == 1 and not (positive and negative):
        commonest = others.most_common(1)[0][0]
        known[commonest] = 1 - seen.pop()
        del others[commonest]
    if others:
        text = next(text for text, key in keys.items() if key in others)
        values = ", ".join(repr(text) for text, _ in counts.most_common(8) if not is_missing(text))
        which = "which values are positive and which negative" if named else "which value is positive (--positive)"
        raise UnknownLabel(text, f"The column holds {values}. Correct the cell, or say {which}.")
    return {text: known.get(key, UNLABELLED) for text, key in keys.items()}


def _usual_words(keys: Iterable[str], named: dict[str, int]) -> dict[str, int]:
    """A class that was named in other terms has no usual words: where 2 is positive, 1 is not."""
    if any(parse_label(key) == 1 - label for key, label in named.items()):
        return {}
    renamed = {label for key, label in named.items() if parse_label(key) is None}
    return {key: label for key in keys if (label := parse_label(key)) is not None and label not in renamed}


def _has_negative_word(keys: dict[str, str], known: dict[str, int]) -> bool:
    return any(key != "-" and not is_missing(key) and known.get(key) != 1 for key in keys.values())


def _listed(words: Words) -> Sequence[str]:
    return [words] if isinstance(words, str) else words or []
