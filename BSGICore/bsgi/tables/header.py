"""Finding the header among titles, group headings and legends, and naming the columns."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bsgi.tables.cells import is_missing, is_number, name_key, readings, unguarded

_HEADER_FILL = 0.7  # a row with less than this share of the fullest row's cells is a title
_FOOTERS = ("total", "totals", "grandtotal", "sum", "average", "mean", "```")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class HeaderRow:
    position: int  # among the rows given
    has_legend: bool  # the next row holds units or codes
    headings: list[str]  # as written
    names: list[str]  # distinct, and never blank


def find_header(rows: Rows, expect: Collection[str]) -> HeaderRow:
    """The header of `rows`, which are the first that are not empty, with their cells stripped."""
    position = _position(rows, {name_key(name) for name in expect})
    headings = [" ".join(unguarded(cell).split()) for cell in rows[position]]
    below = rows[position + 1 :]
    has_legend = len(below) > 1 and _is_legend(below[0], below[1:])
    legend = below[0] if has_legend else []
    groups = rows[position - 1] if position and sum(map(bool, rows[position - 1])) > 1 else []
    return HeaderRow(position, has_legend, headings, _names(headings, groups, legend))


def _position(rows: Rows, expected: set[str]) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    # A lone cell such as "Patient" may be a title, and pandas leaves the first heading blank.
    hits = [
        len(expected.intersection(map(name_key, row))) if expected and count > 1 else 0
        for row, count in zip(rows, filled, strict=True)
    ]
    widths = [count + (count > 1 and not row[0]) for row, count in zip(rows, filled, strict=True)]
    if any(hits):
        return max(range(len(rows)), key=lambda at: (hits[at], filled[at]))
    wide = [at for at, width in enumerate(widths) if width >= _HEADER_FILL * max(widths)]
    return wide[0]


def _is_legend(row: Sequence[str], below: Rows) -> bool:
    """Whether `row` has no ID and no number, and has words above several columns of numbers, or units."""
    if row[0] not in ("", "-") or not all(other[0] for other in below) or any(map(is_number, row)):
        return False
    numeric = {at for at, cell in enumerate(row) if cell and _holds_numbers(below[:5], at)}
    worded = {at for at, cell in enumerate(row) if not is_missing(cell)}
    if row[0]:  # a dash for every unit, unlike a row of negative labels
        return bool(numeric) and worded <= numeric and all(other[0] != "-" for other in below)
    return len(worded & numeric) > 1 or (worded <= numeric and bool(worded or "-" in row))


def _holds_numbers(rows: Rows, at: int) -> bool:
    filled = [row[at] for row in rows if at < len(row) and not is_missing(row[at])]
    return bool(filled) and all(map(is_number, filled))


def is_footer(columns: Sequence[Sequence[str]]) -> bool:
    """Whether a table's last row is a word such as `Total`, and then the sums, means or counts of the rows above."""
    first, *others = [column for column in columns if column[-1]]
    word = name_key(first[-1])
    if word.removesuffix(":") not in _FOOTERS or word in map(name_key, set(first[:-1])):
        return False
    return all(_sums_up(column[-1], column[:-1]) for column in others)


def _sums_up(cell: str, above: Sequence[str]) -> bool:
    for mark, stated in readings(cell).items():
        values = [value for text in above if (value := readings(text).get(mark)) is not None]
        totals = [sum(values), sum(values) / len(values)] if values else []
        if any(math.isclose(stated, total, rel_tol=0.01, abs_tol=0.005) for total in (*totals, sum(map(bool, above)))):
            return True
    return False


def _names(headings: list[str], groups: Sequence[str], legend: Sequence[str]) -> list[str]:
    legend = [*legend, *[""] * len(headings)]
    repeats = Counter(headings)
    names, group = [], ""
    for at, heading in enumerate(headings):
        group = (at < len(groups) and groups[at]) or group  # a merged cell's text is in its first column
        if not heading:
            names.append(legend[at].partition("\n")[0].strip() or f"column {at + 1}")
        else:
            names.append(f"{group}: {heading}" if repeats[heading] > 1 and group else heading)
    while len(repeats := Counter(names)) < len(names):
        names = [f"{name} (column {at + 1})" if repeats[name] > 1 else name for at, name in enumerate(names)]
    return names
