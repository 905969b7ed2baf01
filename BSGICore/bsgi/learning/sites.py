"""Each example's site: the centre and the scanner, from a column of the table or of the label sheet."""

import re
from dataclasses import replace
from functools import lru_cache

from bsgi.errors import InputError
from bsgi.learning.examples import TrainingSet
from bsgi.tables import Table
from bsgi.tables.cells import is_missing, name_key, readings
from bsgi.tables.identity import NO_COLUMN, holds_sides
from bsgi.tables.labels import value_key

MAX_SITES = 200
FROM_HEADERS = "scanner"  # the column that measuring the images adds
_CENTRES = ("site", "centre", "center", "hospital", "institution", "institute", "clinic", "facility", "klinik")
_SCANNERS = ("scanner", "camera", "manufacturer", "vendor", "device", "machine", "batch")
_MODELS = ("manufacturer_model", "scanner_model", "camera_model", "device_model", "station")
_IN_THE_BREAST = re.compile(
    r"\b(?:[ul][oi]q|quadrant|o.?clock|(?:upper|lower).(?:inner|outer)|\w*areolar|axilla\w*|lymph node)\b|^breast$"
)
_STARTS = "study|trial|clinical|medical|imaging|scan|acquisition|mri?|us|ultrasound|gamma|scanner|camera|equipment"
_ENDINGS = "id|name|code|no|number|type|label"


def with_sites(rows: TrainingSet, named: str) -> TrainingSet:
    """`named` is a column, or `none`. Without it, a centre's and a scanner's columns together make the site."""
    if named == NO_COLUMN:
        return replace(rows, examples=[replace(example, site="") for example in rows.examples])
    if not (columns := [rows.column(named)] if named else _usual_columns(rows)):
        return rows
    spelt: dict[str, str] = {}
    names = [site_name(list(cells)) for cells in zip(*(each.cells[each.columns[0]] for each in columns), strict=True)]
    sites = [spelt.setdefault(site_key(name), name) for name in names]
    headings = [each.columns[0] for each in columns]
    if len(spelt) > MAX_SITES:
        raise InputError(
            f"{' and '.join(headings)} give {len(spelt):,} sites, and the limit is {MAX_SITES}. "
            f"Name another column with --site, or give --site {NO_COLUMN}."
        )
    examples = [replace(example, site=site) for example, site in zip(rows.examples, sites, strict=True)]
    return replace(rows, examples=examples, site_columns=headings)


def sites_note(rows: TrainingSet) -> str:
    if (count := len({example.site for example in rows.examples})) < 2:
        return ""
    source = f", by {' and '.join(rows.site_columns)}" if rows.site_columns else ""
    return f"There are {count} sites{source}. The model is judged by its AUROC within sites."


def site_name(cells: list[str]) -> str:
    """Blank if no cell says."""
    return " / ".join(cell for cell in cells if not is_missing(cell))


def site_key(name: str) -> str:
    """The same for `GE` and `ge`, and for `2` and `2.0`."""
    return " / ".join(value_key(" ".join(part.split())) for part in name.split(" / "))


@lru_cache(maxsize=256)  # scoring asks for each row
def site_headings(headings: tuple[str, ...]) -> list[list[str]]:
    """Those with the usual names of a centre, of a scanner, and of its model."""

    def named(*names: str) -> list[str]:
        pattern = f"({_STARTS})?({'|'.join(map(name_key, names))})({_ENDINGS})?"
        return [heading for heading in headings if re.fullmatch(pattern, name_key(heading))]

    return [named(*_CENTRES), named(*_SCANNERS), named(*_MODELS)]


def _usual_columns(rows: TrainingSet) -> list[Table]:
    """Of several columns for a centre, a scanner or its model, the one that tells the most apart."""
    headings = [*rows.table.columns, *(rows.joined.sheet.columns if rows.joined else ())]
    headings = [name for name in dict.fromkeys(headings) if name not in rows.outcomes]
    chosen, patients = list[Table](), len(set(rows.patients))
    for kind in site_headings(tuple(headings)):
        counted = [(site_count(column, column.columns[0], patients), column) for column in map(rows.column, kind)]
        count, column = max(counted, key=lambda pair: pair[0], default=(0, rows.table))
        if count and _kinds([*chosen, column]) > _kinds(chosen):
            chosen.append(column)
    return chosen


def _kinds(columns: list[Table]) -> int:
    return len(set(zip(*(map(site_key, each.cells[each.columns[0]]) for each in columns), strict=True)))


def site_count(table: Table, name: str, patients: int) -> int:
    """0 for a column that holds something else: a tumour's site in the breast, or the coordinate of a centre."""
    values = {site_key(text) for text in set(table.cells[name]) if not is_missing(text)}
    is_measured = any(number % 1 for text in values for number in readings(text).values())
    is_anatomy = holds_sides(table, name) or any(map(_IN_THE_BREAST.search, values))
    return 0 if is_measured or is_anatomy or 2 * len(values) > patients else len(values)
