"""A sheet with a column for each breast, such as `Left` and `Right`, as a row for each breast."""

import re
from collections import defaultdict
from dataclasses import replace

from bsgi.tables.cells import is_missing, name_key
from bsgi.tables.table import Table

_SIDE_WORD = re.compile(r"(?<![a-z])(?:(left|lt|links|l)|right|rt|rechts|r)(?![a-z])(?:[\W_]*(?:breast|side))?", re.I)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TICKS = ("x", "✓", "✔")


def side_in_heading(heading: str) -> tuple[str, str]:
    """The side that a heading names, and the rest of it: `ER (left)` gives L and `ER`."""
    spaced = _CAMEL_HUMP.sub(" ", heading)
    if len(found := list(_SIDE_WORD.finditer(spaced))) != 1:
        return "", heading
    return "L" if found[0][1] else "R", " ".join(re.sub(r"\(\)", "", _SIDE_WORD.sub("", spaced)).split()).strip("_-:. ")


def row_for_each_breast(sheet: Table) -> tuple[Table, list[str]]:
    """`Left ER` and `Right ER` become `side` and `ER`, and a bare `Left` and `Right` become `side` and `label`.

    Also returns the columns that are copied to both breasts. Any other sheet is returned as it is, with none.
    """
    by_rest: dict[str, dict[str, str]] = defaultdict(dict)
    for name in sheet.columns:
        side, rest = side_in_heading(name)
        if side:
            by_rest[name_key(rest)][side] = name
    if not (pairs := [pair for pair in by_rest.values() if len(pair) == 2]):
        return sheet, []
    side_of = {name: side for pair in pairs for side, name in pair.items()}
    breasts = [
        (row, side)
        for row in range(len(sheet))
        for side in "LR"
        if any(text == "-" or not is_missing(text) for text in (sheet.cells[pair[side]][row] for pair in pairs))
    ]
    long = sheet.take(row for row, _ in breasts)
    sides = [side for _, side in breasts]
    cells = dict(long.cells) | {sheet.find("side") or "side": sides}
    for name, own in side_of.items():
        cells[name] = [text if side == own else "" for text, side in zip(long.cells[name], sides, strict=True)]
    for pair in pairs:
        if not sheet.matches(name := side_in_heading(pair["L"])[1] or "label"):
            cells[name] = [left or right for left, right in zip(cells[pair["L"]], cells[pair["R"]], strict=True)]
    # Ticks under Left and Right only say which breast the other columns are about.
    is_ticked = all(text.casefold() in ("", *_TICKS) for name in side_of for text in cells[name])
    shared = [] if is_ticked else [name for name in sheet.columns if name not in side_of]
    return replace(long, cells=cells, headings={name: name for name in cells} | dict(sheet.headings)), shared
