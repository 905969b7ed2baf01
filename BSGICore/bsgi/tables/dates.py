"""A column of dates, in whichever order of day, month and year the column as a whole allows."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache, partial

from bsgi.tables.cells import is_missing
from bsgi.tables.table import Table

_UNMISTAKABLE = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_SERIAL = re.compile(r"[345]\d{4}(?:[.,]\d+)?")  # a spreadsheet's number for a day from 1982 on
_ORDERS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))


def dates(table: Table, column: str) -> list[date | None]:
    """None for an empty cell. 03/04/2020 is refused unless another cell, such as 25/04/2020, shows the order."""
    texts = table.texts(column)
    readings = [list(map(cache(partial(parse_date, order=order)), texts)) for order in _ORDERS]
    for index, text in enumerate(texts):
        readings = [days for days in readings if days[index] or is_missing(text)]
        if not readings:
            raise table.error(index, column, f"{text!r} is not a date, or not in the same order as those above it.")
    for index, days in enumerate(zip(*readings, strict=True)):
        if len(set(days)) > 1:
            meanings = " or ".join(map(str, dict.fromkeys(days)))
            raise table.error(index, column, f"{texts[index]!r} could be {meanings}. Write the year first.")
    return readings[0]


def readings_of(text: str) -> list[date]:
    """Each day that one cell could mean, whatever its order."""
    return [day for order in _ORDERS if (day := parse_date(text, order))]


def parse_date(text: str, order: tuple[str, ...] = ()) -> date | None:
    """None unless the text is unmistakable, or has one of the spellings in `order`."""
    if _SERIAL.fullmatch(text):
        return date(1899, 12, 30) + timedelta(int(text[:5]))
    spaced = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text)
    without_time = " ".join(re.findall(r"\d+|[A-Za-z]{3,}", spaced)[:3])
    for spelling in (*_UNMISTAKABLE, *order):
        with suppress(ValueError):
            return datetime.strptime(without_time, spelling).date()
    return None
