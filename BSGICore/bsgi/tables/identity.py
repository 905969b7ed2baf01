"""Whose row this is: the headings that people give to IDs, visits and sides."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

from bsgi.core.identity import Identity, side_in_cell, standard_spelling
from bsgi.core.wording import only, sides_in
from bsgi.errors import InputError
from bsgi.tables.cells import is_missing
from bsgi.tables.dates import dates
from bsgi.tables.table import Table

NO_COLUMN = "none"
PATIENT_COLUMNS = (
    *("patient", "patient_id", "subject", "subject_id", "patient_no", "patient_number", "patient_code", "pat_id"),
    *("subject_no", "subject_number", "participant", "participant_id", "pid"),
)
# These may number the rows, or be too private to copy, so they never overrule the ID in an image's header.
OTHER_ID_COLUMNS = ("mrn", "medical_record_number", "hospital_number", "case_id", "case", "id")
YEAR_COLUMNS = ("year", "exam_year", "study_year", "scan_year", "imaging_year", "year_of_exam", "year_of_scan")
_HEADINGS = {
    "study": ("study", "study_uid", "study_instance_uid", "accession", "accession_number", "accession_no", "exam_id"),
    "visit": ("visit", "visit_id", "visit_no", "visit_number", "timepoint", "session"),
    "date": ("study_date", "exam_date", "scan_date", "visit_date", "acquisition_date", "imaging_date", "date"),
    "phase": ("phase",),
    "side": ("side", "laterality", "breast_side", "image_laterality"),
    "view": ("view", "view_position"),
    "lesion": ("lesion", "lesion_id", "lesion_no", "lesion_number", "lesion #"),
}
# Failing those, the one heading that has a word of the first pattern and none of the second.
_HINTS = {
    "study": (r"accession|^acc[\W_]*(no|nr|num\w*|#)\W*$", r"date|biop|path|surg|lab"),
    "side": (r"side|lat|breast|l\W?r|r\W?l|left|locat|site|seite|c[oô]t[eé]|lado|侧", r"arm\b|hand|inj|contra|node"),
    "visit": (r"visit|time\W?point|session|^round|^follow\W?up$|^exam\w*\W*(no|number|#)?$|^tp$", r"date|score|time$"),
    "date": (r"(?<![a-z])date|datum|fecha|日期", r"birth|geburt|nac|生|biop|path|surg|diag|inj|report|read|death"),
}
# Beside an image, a guess would overrule its header. There, `Tumour side` and `Consent date` are about something else.
_OF_THE_IMAGE = re.compile(
    r"(?:[\W_]|side|lat\w*|breast|left|right|or|[lr]|seite|c[oô]t[eé]|lado|侧别?|date|time|datum|fecha|(?:检查)?日期"
    r"|of|imag(?:ed?|ing)|scan|exam(?:ination)?|study|series|visit|acquisition|view|mri?|mbi|bsgi|us|untersuchungs)+",
    re.IGNORECASE,
)
_SIDE_HEADING = re.compile(
    r"(?<![a-z])(?:side(?![\W_]*effect)|seite|c[oô]t[eé]|lado|lato|sida|zijde|l\W?r|r\W?l)(?![a-z])"
    r"|(?<![a-z])laterali|侧别|\d\W+(?:l|left)\b",
    re.IGNORECASE,
)
_ENDS_AS_AN_ID = re.compile(r"(?:patient|subject|participant)[\W_]*id$", re.IGNORECASE)
_MAY_BE_THE_PATIENT = re.compile(
    r"(?:pt|pat|patient(?:in|e)?|subj(?:ect)?|participant|person|woman|nhs|chart|record)[\W_]*"
    r"(?:id|no|nr|num|number|code|key|name|identifier)?\W*|(?:full\W?_?)?name",
    re.IGNORECASE,
)
_ROUNDED_ID = re.compile(r"\d[.,](\d+)E\+(\d+)", re.IGNORECASE)
_OF_THE_PAST = "prior|previous|history|other|last|next"
_TIME_OF_DAY = re.compile(r"[ T]\d\d?:\d\d.*")
_FILE_NAME = re.compile(r"\w\.\w{2,4}$")
_MOST_SIDE_CODES, _FEWEST_PATIENTS = 3, 10
_SAMPLE = 50


def identify(table: Table, patient: str | None = None) -> list[Identity]:
    """The identity of each row. `patient` names the column of IDs if it has an unusual heading, or is `none`.

    A side is a number only where the table codes its sides so.
    """
    columns = identity_columns(table, patient)
    cells = {field: identify_column(table, field, column) for field, column in columns.items()}
    blank: Sequence[str] = [""] * len(table)
    if "view" in columns:  # cameras show a view with its side, as in LCC
        in_view = {text: only(sides_in(text)) for text in set(table.cells[columns["view"]])}
        pairs = zip(cells.get("side", blank), table.cells[columns["view"]], strict=True)
        cells["side"] = [side or in_view[view] for side, view in pairs]
    return list(map(Identity._make, zip(*(cells.get(field, blank) for field in Identity._fields), strict=True)))


def identity_columns(table: Table, patient: str | None = None) -> dict[str, str]:
    """The column behind each field of `Identity` that the table has."""
    found = {"patient": patient_column(table, patient)}
    for field, headings in _HEADINGS.items():
        named = [column for heading in headings if (column := table.find(heading))]
        filled = [column for column in named if not all(map(is_missing, table.cells[column]))]
        found[field] = filled[0] if filled else _hinted(table, field)
    if not (found["visit"] or found["date"]):
        found["visit"] = table.find(*YEAR_COLUMNS)
    return {field: column for field, column in found.items() if column}


def _hinted(table: Table, field: str) -> str | None:
    if field not in _HINTS:
        return None
    hint, doubt = _HINTS[field]
    columns = [name for name in table.columns if re.search(hint, name, re.IGNORECASE)]
    columns = [name for name in columns if not re.search(f"{doubt}|{_OF_THE_PAST}", name, re.IGNORECASE)]
    columns = [name for name in columns if field != "side" or holds_sides(table, name)]
    view = table.find(*_HEADINGS["view"])
    if field != "visit" and (table.find("image", "pre") or (field == "side" and view and holds_sides(table, view))):
        columns = [name for name in columns if _OF_THE_IMAGE.fullmatch(name)]
    return columns[0] if len(columns) == 1 else None


def patient_column(table: Table, named: str | None = None) -> str | None:
    """The column that the user named, or else one with a usual heading. None if there is none."""
    if named:
        return None if named == NO_COLUMN else table.column(named)
    ending = [name for name in table.columns if _ENDS_AS_AN_ID.search(name)]
    return table.find(*PATIENT_COLUMNS, *OTHER_ID_COLUMNS) or (ending[0] if len(ending) == 1 else None)


def loose_id(patient: str) -> str:
    """The same for IDs that a spreadsheet or a typist could have made of one another, as `P-007` and `p7`."""
    return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", patient.casefold())


def require_no_other_patients(table: Table, column: str) -> None:
    """A column `id` or `case` may number the lesions, while another says whose they are."""
    if column == table.find(*PATIENT_COLUMNS):
        return
    for name in filter(_MAY_BE_THE_PATIENT.fullmatch, table.columns):
        pairs = {pair for pair in zip(table.cells[name], table.cells[column], strict=True) if not is_missing(pair[0])}
        if _FEWEST_PATIENTS <= len({patient for patient, _ in pairs}) < len(pairs):
            raise InputError(
                f"{table.source}: rows with a different {column!r} have the same {name!r}. Which of the two is the "
                "patient? Name it with --patient."
            )


def require_no_unnamed_sides(table: Table) -> None:
    """For a table without sides, where it matters which breast a row is about."""
    for column in table.columns:
        if holds_sides(table, column):
            raise InputError(
                f"{table.source}: column {column!r} holds sides. Does it say which breast the row is about? "
                "If so, head it 'side'. If not, add a 'side' column, or remove this one."
            )
        if codes := _side_codes(table, column):
            raise InputError(
                f"{table.source}: column {column!r} seems to give sides, as {' and '.join(map(repr, codes))}. If it "
                "says which breast the row is about, head it 'side' and write L or R. If not, remove it."
            )


def _side_codes(table: Table, column: str) -> list[str]:
    """The few values of a column that is headed like sides, such as 1 and 2, or G and D."""
    if not _SIDE_HEADING.search(column) or re.search(f"{_HINTS['side'][1]}|{_OF_THE_PAST}", column, re.IGNORECASE):
        return []
    codes = sorted({text.casefold(): text for text in table.cells[column] if not is_missing(text)}.values())
    return codes if len(codes) <= _MOST_SIDE_CODES else []


def holds_sides(table: Table, column: str) -> bool:
    """Whether most filled cells name a side. `B` alone is no evidence, as it may stand for benign."""
    sample = list(islice((text for text in table.cells[column] if not is_missing(text)), _SAMPLE))
    sides = ["" if _FILE_NAME.search(text) else side_in_cell(text) for text in sample]
    return 2 * sum(map(bool, sides)) > len(sides) and not {"L", "R"}.isdisjoint(sides)


def identify_column(table: Table, field: str, column: str) -> Sequence[str]:
    """One field of `Identity` for each row."""
    texts = table.cells[column]
    if field == "date":
        with suppress(InputError):  # dates whose order is unclear still tell one table's visits apart
            return [day.isoformat() if day else "" for day in dates(table, column)]
        texts = ["-".join(part.lstrip("0") for part in re.findall(r"\w+", _TIME_OF_DAY.sub("", t))) for t in texts]
    first_spelling: dict[str, str] = {}  # so that p1 and P1 are one patient
    spelt = {text: standard_spelling(field, text) for text in dict.fromkeys(texts)}
    spelt = {text: first_spelling.setdefault(each.casefold(), each) for text, each in spelt.items()}
    if field == "side":
        _require_sides(table, column, spelt)
    if field == "patient":
        _require_whole_ids(table, column, spelt)
    return [spelt[text] for text in texts]


def _require_whole_ids(table: Table, column: str, texts: Iterable[str]) -> None:
    for text in texts:
        if (rounded := _ROUNDED_ID.fullmatch(text)) and len(rounded[1]) < int(rounded[2]):
            problem = f"a spreadsheet has rounded this ID to {text}, so patients may share it. Save the IDs as text."
            raise table.error(table.cells[column].index(text), column, problem)


def _require_sides(table: Table, column: str, spelt: dict[str, str]) -> None:
    sides = set(spelt.values()) - {""}
    if len(sides) <= _MOST_SIDE_CODES and all(side.isdecimal() for side in sides):
        return
    for text, side in spelt.items():
        if side and not side_in_cell(side):
            raise side_error(table, table.cells[column].index(text), column)


def side_error(table: Table, index: int, column: str) -> InputError:
    return table.error(index, column, f"{table.cells[column][index]!r} is not a side. Write L or R, or leave it empty.")
