"""Reading a column as scores: numbers, BI-RADS categories, words in a given order, or yes and no."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsgi.errors import InputError
from bsgi.statistics.birads import parse_birads
from bsgi.tables import UNLABELLED, Table, parse_label
from bsgi.tables.cells import is_missing, is_number, name_key, readings
from bsgi.tables.labels import value_key

BIRADS = ("1", "2", "3", "4a", "4b", "4c", "5", "6")
INCOMPLETE = -math.inf  # BI-RADS 0. It has no rank, but a reader who gives it has recalled the patient.
_PLAIN_BIRADS = ("1", "2", "3", "4", "5", "6")


@dataclass(frozen=True, eq=False)
class ScoreScale:
    values: np.ndarray  # NaN where there is no score
    categories: Sequence[str] = ()  # the names of the values 1, 2, 3...
    notes: Sequence[str] = ()

    @property
    def is_birads(self) -> bool:
        return self.categories in (BIRADS, _PLAIN_BIRADS)

    def category_from(self, threshold: float) -> str | None:
        """The lowest category that reaches `threshold`."""
        return self.categories[math.ceil(threshold) - 1] if 0 < threshold <= len(self.categories) else None

    def fits(self, text: str) -> bool:
        """Whether `text` is a cut-off within this scale."""
        try:
            cut = self.threshold(text)
        except InputError:
            return False
        return cut is None or bool(self.categories) or np.nanmin(self.values) < cut <= np.nanmax(self.values)

    def threshold(self, text: str | None) -> float | None:
        """The cut-off that `text` names, or else the usual one. None leaves it to Youden's index."""
        if text is None:
            if self.is_birads:
                return 4
            return 0.5 if np.nanmin(self.values) >= 0 and np.nanmax(self.values) <= 1 else None
        if text.casefold() == "youden":
            return None
        if self.categories:
            names = [value_key(category) for category in self.categories]
            wanted = (parse_birads(text) if self.is_birads else None) or value_key(text)
            if wanted in names or (self.is_birads and wanted == "4"):
                return names.index(wanted) + 1 if wanted in names else 4
        elif numbers := readings(text):
            return next(iter(numbers.values()))
        choices = ", ".join(self.categories) or "a number"
        raise InputError(f"--threshold {text} does not fit the score. Give {choices} or youden.")


def read_scale(table: Table, names: Sequence[str], order: Sequence[str] = (), nominal: bool = False) -> ScoreScale:
    """Columns on one scale, as (columns, rows). With `nominal`, other words are categories in no order."""
    texts = {text for name in names for text in table.texts(name) if not is_missing(text)}
    words = [] if _mostly_numbers(texts) else [text for text in texts if not is_number(text)]
    if order and (words or (texts and {value_key(text) for text in texts} <= set(map(value_key, order)))):
        return _ordered(table, names, order)
    if any(map(parse_birads, words)) or _is_plain_birads(names, texts):
        return read_birads(table, names)
    if words and all(parse_label(text) is not None for text in texts):
        calls = np.array([table.labels(name, both_classes=False) for name in names])
        return ScoreScale(np.where(calls == UNLABELLED, np.nan, calls))
    if words and not any(table.holds_numbers(name) for name in names):
        if nominal:
            return _ordered(table, names, sorted({value_key(text) for text in texts}))
        name, index = next((name, at) for name in names for at, text in enumerate(table.texts(name)) if text in words)
        remedy = "If the scores are words, list them from lowest to highest after --order."
        raise table.error(index, name, f"{table.texts(name)[index]!r} is not a number. {remedy}")
    return ScoreScale(np.array([table.numbers(name) for name in names]))


def read_birads(table: Table, names: Sequence[str]) -> ScoreScale:
    parsed = {}
    for name in names:
        for text in dict.fromkeys(table.texts(name)):
            parsed[text] = "" if is_missing(text) else parse_birads(text)
            if parsed[text] is None:
                problem = f"{text!r} is not a BI-RADS category. Write 0 to 6, 4a, 4b or 4c."
                raise table.error(table.texts(name).index(text), name, problem)
    found = set(parsed.values())
    categories = BIRADS if found & {"4a", "4b", "4c"} else _PLAIN_BIRADS
    places: dict[str | None, float] = {category: place for place, category in enumerate(categories, 1)}
    places.setdefault("4", BIRADS.index("4b") + 1)
    places["0"] = INCOMPLETE
    notes = {
        "BI-RADS 0 is an incomplete assessment and counts as no score.": "0" in found,
        "A plain BI-RADS 4 among 4a to 4c is ranked with 4b.": "4" in found and categories == BIRADS,
    }
    values = [[places.get(parsed[text], math.nan) for text in table.texts(name)] for name in names]
    return ScoreScale(
        np.array(values, float), categories, [f"{', '.join(names)}: {note}" for note in notes if notes[note]]
    )


def _is_plain_birads(names: Sequence[str], texts: set[str]) -> bool:
    """Whole numbers under a heading that says BI-RADS, or the `category` that `bsgi predict` writes."""
    if not texts or not all(map(parse_birads, texts)):
        return False
    found, keys = set(map(parse_birads, texts)), list(map(name_key, names))
    if keys in (["category"], ["band"]):
        return found <= {"3", "4", "5"}
    return all("birads" in key for key in keys) and not found <= {"0", "1"}


def _mostly_numbers(texts: set[str]) -> bool:
    """Whether there are too many values for categories, and they are not words. It spares parsing each."""
    return len(texts) > 100 and sum(is_number(text) for text, _ in zip(texts, range(100), strict=False)) > 50


def _ordered(table: Table, names: Sequence[str], order: Sequence[str]) -> ScoreScale:
    places = {value_key(word): place for place, word in enumerate(order, 1)}
    values = []
    for name in names:
        texts = table.texts(name)
        found = {text: places.get(value_key(text), math.nan) for text in dict.fromkeys(texts)}
        for text, place in found.items():
            if math.isnan(place) and not is_missing(text):
                raise table.error(texts.index(text), name, f"{text!r} is not in --order: {', '.join(order)}.")
        values.append([found[text] for text in texts])
    return ScoreScale(np.array(values, float), tuple(order))
