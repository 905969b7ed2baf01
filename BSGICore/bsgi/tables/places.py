"""How large a lesion is and where it lies, as a table of outlines or a pathologist's sheet gives them."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import median

from bsgi.errors import InputError
from bsgi.tables.table import Table

_LENGTH = r"(?:\d++(?:[.,]\d++)?|[.,]\d++)(?:e[+-]?\d\d?)?"
_LENGTHS = re.compile(rf"[~≈]?\s*({_LENGTH}(?:\s*(?:[mc]m)?\s*[x×*]\s*{_LENGTH})*)\s*([mc]m)?\.?", re.IGNORECASE)
_FROM_NIPPLE = re.compile(rf"({_LENGTH}\s*[mc]m)\s*(?:fn\b|(?:from|behind) (?:the )?nipple)", re.IGNORECASE)
_UNIT = re.compile(r"(?<![a-z])[mc]m(?![a-z0-9²³])", re.IGNORECASE)
_PLACE_HEADING = r"locat|locali|quadrant|clock|position|place|site|depth|third"
_OTHER_HEADING = r"node|margin|specimen|cup|needle|pixel|clip|prior|baseline|change|ratio|ci95|perpend|inj|residual"
# Without a unit, a median up to the first is in centimetres, and one from the second in millimetres.
_SIZES, _DISTANCES = (4, 7), (10, 15)
_DEPTHS = {
    r"(?:sub|retro|peri)\W?areolar": 0.0,
    r"anterior": 0.5,
    r"(?:central|middle|mid)\W+(?:third|depth)|^middle$": 1.5,
    r"posterior": 2.5,
}
_HEIGHTS = {r"upper|superior|\bu[oi]q?\b": 1, r"lower|inferior|\bl[oi]q?\b": -1}
_WIDTHS = {r"outer|lateral\b|\b[ul]oq?\b": 1, r"inner|medial|\b[ul]iq?\b": -1}
_CLOCK = re.compile(r"\b(1[0-2]|0?[1-9])(?::([0-5]\d)|\s*(?:o\W?clock|h\b|uhr))", re.IGNORECASE)
_BLUR_MM = 5  # images enlarge small lesions, so small sizes are compared more loosely


@dataclass(frozen=True)
class Descriptor:
    """Something that both tables may say of a lesion."""

    read: Callable[[Table, Sequence[str]], dict[str, list[float]]]  # from a table and its rows' sides, by column
    gap: Callable[[float, float], float]  # in standard deviations of the usual disagreement


def _size(table: Table, _sides: Sequence[str]) -> dict[str, list[float]]:
    named = table.find("diameter_mm", "longest_diameter_mm", "size_mm")
    column = named or _headed(table, r"size|diamet|gr(?:ö|oe)(?:ß|ss)e|taille|tama[nñ]o", "breast|sample|window")
    return {column: _millimetres(table, column, *_SIZES)} if column else {}


def _nipple_distance(table: Table, _sides: Sequence[str]) -> dict[str, list[float]]:
    column = table.find("nipple_distance_mm") or _headed(table, r"dist.*nipple|nipple.*dist|from.nipple|\bd?fn\b")
    if column:
        return {column: _millimetres(table, column, *_DISTANCES)}
    return _in_words(table, lambda text, _: _length(found[1], "") if (found := _FROM_NIPPLE.search(text)) else math.nan)


def _wall_distance(table: Table, _sides: Sequence[str]) -> dict[str, list[float]]:
    column = _headed(table, r"dist.*wall|wall.*dist|from.chest")
    return {column: _millimetres(table, column, *_DISTANCES)} if column else {}


def _depth(table: Table, _sides: Sequence[str]) -> dict[str, list[float]]:
    """In thirds of the breast, from the nipple."""
    return _in_words(table, lambda text, _: _named_in(text, _DEPTHS, math.nan))


def _direction(table: Table, sides: Sequence[str]) -> dict[str, list[float]]:
    """Degrees from straight up, towards the armpit."""
    found = _in_words(table, _degrees, sides)
    if not found and (column := _headed(table, "clock")):
        hours = [f"{text}:00" for text in table.cells[column]]
        return {column: list(map(_degrees, hours, sides))}
    return found


DIRECTION = Descriptor(_direction, lambda one, other: ((one - other + 180) % 360 - 180) / 35)
DESCRIPTORS = (
    Descriptor(_size, lambda one, other: math.log((one + _BLUR_MM) / (other + _BLUR_MM)) / 0.2),
    Descriptor(_nipple_distance, lambda one, other: (one - other) / 12),
    Descriptor(_wall_distance, lambda one, other: (one - other) / 12),
    Descriptor(_depth, lambda one, other: (one - other) / 0.55),
    DIRECTION,
)


def describing_columns(table: Table) -> list[str]:
    """The columns that may give a lesion's size or place, whether or not they can be read."""
    return [name for name in table.columns if re.search(f"size|diamet|nipple|{_PLACE_HEADING}", name, re.IGNORECASE)]


def _all_headed(table: Table, pattern: str, other: str = "") -> list[str]:
    barred = "|".join(filter(None, (_OTHER_HEADING, other)))
    named = [name for name in table.columns if re.search(pattern, name, re.IGNORECASE)]
    return [name for name in named if not re.search(barred, name, re.IGNORECASE)]


def _headed(table: Table, pattern: str, other: str = "") -> str | None:
    return next((name for name in _all_headed(table, pattern, other) if any(table.cells[name])), None)


def _in_words(table: Table, read: Callable[[str, str], float], sides: Sequence[str] = ()) -> dict[str, list[float]]:
    """The column about places that says most."""
    read, sides = cache(read), sides or [""] * len(table)
    columns = [name for name in _all_headed(table, _PLACE_HEADING) if not table.holds_numbers(name)]
    found = {name: list(map(read, table.cells[name], sides)) for name in columns}
    known = {name: sum(map(math.isfinite, values)) for name, values in found.items()}
    best = max(known, key=known.__getitem__, default="")
    return {best: found[best]} if known.get(best) else {}


def _named_in(text: str, values: dict[str, float] | dict[str, int], otherwise: float) -> float:
    named = [value for pattern, value in values.items() if re.search(pattern, text, re.IGNORECASE)]
    return named[0] if len(named) == 1 else otherwise


def _degrees(text: str, side: str) -> float:
    """The clock is seen from the front, so 3 is outer on the left and inner on the right."""
    if (clock := _CLOCK.search(text)) and side in ("L", "R"):
        return (30 * int(clock[1]) + int(clock[2] or 0) / 2) * (1 if side == "L" else -1)
    up, out = _named_in(text, _HEIGHTS, 0), _named_in(text, _WIDTHS, 0)
    return math.degrees(math.atan2(out, up)) if up or out else math.nan


def _length(text: str, unit: str) -> float:
    """The longest of `15`, `1,5 cm` or `15 x 10 mm`, in millimetres. NaN for other text, and for 0."""
    if not (found := _LENGTHS.fullmatch(text.strip())):
        return math.nan
    longest = max(float(number.replace(",", ".")) for number in re.findall(_LENGTH, found[1].lower()))
    return longest * (10 if (found[2] or unit).casefold() == "cm" else 1) or math.nan


def _millimetres(table: Table, column: str, most_cm: float, fewest_mm: float) -> list[float]:
    texts = table.cells[column]
    unit = found[0] if (found := _UNIT.search(column)) else ""
    bare = [size for text in texts if not _UNIT.search(text) and (size := _length(text, "")) > 0] if not unit else []
    if bare and most_cm < median(bare) < fewest_mm:
        raise InputError(f"{table.source}: is column {column!r} in mm or in cm? Add the unit to its heading.")
    if bare and median(bare) <= most_cm:
        unit = "cm"
    return [_length(text, unit) for text in texts]
