"""The columns that describe the cohort: those with a usual heading, and those asked for as subgroups."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from bsgi.errors import InputError
from bsgi.tables import Table
from bsgi.tables.cells import is_missing

_USUAL = re.compile(
    r"age(?:[\W_].*)?|bmi|menopaus\w*(?: status)?|(?:breast\W?_?)?density|race|ethnicity|camera|scanner"
    r"|cent(?:re|er)|hospital|(?:tumou?r\W?_?|lesion\W?_?)?size(?:[\W_]+[mc]m\)?)?|(?:longest_)?diameter_mm|grade|stage"
    r"|subtype|histology|manufacturer|device",
    re.IGNORECASE,
)
_MOST_CODES = 6


def characteristics(
    tables: Sequence[Table], holder: Callable[[str], Table], asked: Sequence[str], label: str | None
) -> dict[str, np.ndarray]:
    """Floats, or words with blanks. A column that cannot be read describes nothing, and stops nothing."""
    usual = [name for table in tables for name in table.columns if _USUAL.fullmatch(name) and name != label]
    found = {}
    for name in (*usual, *asked):
        with suppress(InputError):
            table = holder(name)
            texts = ["" if is_missing(text) and text != "-" else text for text in table.identifiers(name)]
            if len(set(texts)) > _MOST_CODES and table.holds_numbers(name):
                found[table.column(name)] = table.numbers(name)
            elif any(texts):
                found[table.column(name)] = np.array(texts)
    return found
