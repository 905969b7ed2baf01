"""The one join: finding each row's partners in a second table, such as a sheet of labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from bsgi.core.identity import BOTH_SIDES, Identity, standard_spelling
from bsgi.errors import InputError
from bsgi.tables.dates import dates, parse_date, readings_of
from bsgi.tables.identity import (
    PATIENT_COLUMNS,
    holds_sides,
    identify,
    identity_columns,
    patient_column,
    require_no_unnamed_sides,
    side_error,
)
from bsgi.tables.labels import UNLABELLED, Words, value_key
from bsgi.tables.table import Table

if TYPE_CHECKING:
    import numpy as np

Value = TypeVar("Value")
DETAILS = ("side", "study", "visit", "date", "phase", "lesion", "segment", "view")
_NEARLY_ALL, _FEWEST_IDS = 0.9, 3
_RESULT_DATE = re.compile(r"(?=.*(?:date|datum|fecha)).*(?:biop|path|surg|diag|result)", re.IGNORECASE)
_LONGEST_ILLNESS_DAYS = 365  # therapy before surgery takes about half of this


@dataclass(frozen=True, eq=False)
class Join:
    """For each row of `table`, `matches` has the positions of its partners in `sheet`."""

    table: Table
    sheet: Table
    matches: list[list[int]]
    joined_on: list[str]  # such as "patient = MRN", then "side"

    @property
    def unmatched_rows(self) -> int:
        return sum(not positions for positions in self.matches)

    @property
    def matched_sheet_rows(self) -> list[int]:
        return sorted({position for positions in self.matches for position in positions})

    @property
    def summary(self) -> str:
        """What every command and report says of a join."""
        unused = len(self.sheet) - len(self.matched_sheet_rows)
        return (
            f"Joined on {', '.join(self.joined_on)}. Rows with no partner: {self.unmatched_rows:,} of "
            f"{len(self.table):,} in {self.table.path.name}, and {unused:,} of {len(self.sheet):,} in "
            f"{self.sheet.path.name}."
        )

    def labels(self, column: str, positive: Words = None, negative: Words = None) -> "np.ndarray":
        """1, 0 or UNLABELLED for each row of the table. Rows of the sheet with no partner are not read."""
        import numpy as np

        used = self.matched_sheet_rows
        labels = self.sheet.take(used).labels(column, positive, negative, both_classes=False).tolist()
        label_at = dict(zip(used, labels, strict=True))
        agreed = self._agreed(column, label_at.__getitem__, UNLABELLED)
        return np.array([UNLABELLED if at is None else label_at[at] for at in agreed], dtype=np.int8)

    def column(self, name: str) -> Table:
        """One column of the sheet, with a row for each of the table's. A row with no partner is blank."""
        column = self.sheet.column(name)
        texts, numbers = self.sheet.cells[column], self.sheet.row_numbers
        agreed = self._agreed(column, lambda at: value_key(texts[at]), "")
        return replace(
            self.sheet,
            cells={column: ["" if at is None else texts[at] for at in agreed]},
            row_numbers=[numbers[at or 0] for at in agreed],
            headings={column: self.sheet.headings[column]},
        )

    def _agreed(self, column: str, value_at: Callable[[int], Value], blank: Value) -> list[int | None]:
        """For each row of the table, a partner with the value on which all of its partners agree."""
        agreed = []
        for positions in self.matches:
            known = {value: at for at in positions if (value := value_at(at)) != blank}
            if len(known) > 1:
                first, second, *_ = sorted(known.values())
                problem = (
                    f"it contradicts row {self.sheet.row_numbers[first]}, whose ID is repeated here. If they are "
                    "different breasts, visits or lesions, give both tables a 'side', 'visit' or 'lesion' column."
                )
                raise self.sheet.error(second, self.sheet.column(column), problem)
            agreed.append(next(iter(known.values()), None))
        return agreed


def join(
    table: Table,
    sheet: Table,
    patient: str | None = None,
    sheet_patient: str | None = None,
    *,
    known: Sequence[Identity] = (),
    details: Collection[str] = DETAILS,
) -> Join:
    """Match rows by patient, and by those of `details` that both tables give. Whatever is in doubt is refused.

    `patient` and `sheet_patient` name the ID columns. `known` is what the images' headers say of the table's rows.
    """
    own_id, their_id = _id_columns(table, sheet, patient, sheet_patient, needs_own=not known)
    ours, theirs = _Keyed(table, own_id, known), _Keyed(sheet, their_id)
    by_patient = defaultdict(list)
    for position, key in enumerate(theirs.keys["patient"]):
        if key:
            by_patient[key].append(position)
    _require_same_ids(ours, theirs)
    if not (patient or sheet_patient):
        _require_no_row_numbers(ours, theirs, "--patient")
        _require_no_row_numbers(theirs, ours, "--labels-patient")
    matches = [by_patient.get(key, []) for key in ours.keys["patient"]]
    used = ["patient"]
    for field in DETAILS:
        if field in details and _is_shared(field, ours, theirs, matches):
            matches = [_fitting(field, ours, theirs, row, positions) for row, positions in enumerate(matches)]
            used.append(field)
    if "side" in details and "side" not in used:
        _require_no_unused_sides(ours, theirs, matches, used)
    if "date" in details and "date" not in used and ours.revisited:
        _require_no_distant_visits(ours, theirs, matches)
    names = [dict.fromkeys(each.columns.get(field, field) for each in (ours, theirs)) for field in used]
    return Join(table, sheet, matches, [" = ".join(pair) for pair in names])


class _Keyed:
    """One of the two tables, with a comparable key for each field and row."""

    def __init__(self, table: Table, patient: str | None, known: Sequence[Identity] = ()) -> None:
        self.table, self.columns = table, identity_columns(table, patient)
        self.identities = identify(table, patient)
        if known:
            self.identities = [header.corrected_by(row) for header, row in zip(known, self.identities, strict=True)]
        self.keys = {field: [getattr(each, field).casefold() for each in self.identities] for field in Identity._fields}
        self.keys["segment"] = list(map(value_key, table.texts("segment"))) if table.find("segment") else []

    @cached_property
    def revisited(self) -> set[str]:
        """The patients who have more than one date."""
        first: dict[str, str] = {}
        pairs = zip(self.keys["patient"], self.keys["date"], strict=True)
        return {patient for patient, value in pairs if value and first.setdefault(patient, value) != value}


def _id_columns(
    table: Table, sheet: Table, patient: str | None, sheet_patient: str | None, needs_own: bool
) -> tuple[str | None, str | None]:
    own = patient_column(table, patient)
    theirs = patient_column(sheet, sheet_patient or (own and sheet.find(table.headings[own])))
    if not patient and theirs and table.find(sheet.headings[theirs]):  # both have an MRN, and one has more IDs
        own = table.find(sheet.headings[theirs])
    for found, each, option in ((own or not needs_own, table, "--patient"), (theirs, sheet, "--labels-patient")):
        if not found:
            raise InputError(
                f"{each.source} has no column of patient IDs to join on. Head it 'patient', or name it with {option}. "
                f"The columns begin {', '.join(each.columns[:6])}."
            )
    return own, theirs


def _require_same_ids(ours: _Keyed, theirs: _Keyed) -> None:
    """IDs are text. Some that differ only as a spreadsheet would change them are more likely a slip than two people."""
    own, other = (set(each.keys["patient"]) - {""} for each in (ours, theirs))

    def loosely(key: str) -> str:
        return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", key)

    unused = {loosely(key): key for key in other - own}
    for index, key in enumerate(ours.keys["patient"]):
        if key and key not in other and (loosely(key) in unused or own.isdisjoint(other)):
            problem = f"{ours.identities[index].patient!r} is not in {theirs.table.source}"
            if similar := unused.get(loosely(key)):
                spelt = theirs.identities[theirs.keys["patient"].index(similar)].patient
                problem += f", but {spelt!r} is. IDs are compared as text: spell them alike if they are one patient."
            else:
                problem += ", nor is any other ID. Name the two ID columns with --patient and --labels-patient."
            raise ours.table.error(index, ours.columns.get("patient", "patient"), problem)


def _require_no_row_numbers(each: _Keyed, other: _Keyed, option: str) -> None:
    """A column `id` that counts the rows matches patients 1, 2, 3 as well as the column of their true IDs does."""
    table, keys = each.table, each.keys["patient"]
    column = each.columns.get("patient")
    if column is None or column == table.find(*PATIENT_COLUMNS):
        return
    if not any(keys == list(map(str, range(first, first + len(keys)))) for first in (0, 1)):
        return
    wanted = set(other.keys["patient"]) - {""}
    least = max(_NEARLY_ALL * len(wanted.intersection(keys)), _FEWEST_IDS)
    for name in table.columns:
        cells = [standard_spelling("patient", text).casefold() for text in table.cells[name]]
        if cells != keys and len(wanted.intersection(cells)) >= least:
            raise InputError(
                f"{table.source}: column {column!r} counts the rows, and {name!r} also holds the IDs of "
                f"{other.table.source}. Which of them is the patient? Name it with {option}."
            )


def _require_no_distant_visits(ours: _Keyed, theirs: _Keyed, matches: list[list[int]]) -> None:
    """A dated result speaks for the exams of one illness, and not for all of a patient's years of screening."""
    sheet = theirs.table
    sampled = (name for name in sheet.columns if _RESULT_DATE.search(name))
    if not (column := theirs.columns.get("date") or next(sampled, None)):
        return
    results = [set(readings_of(text)) for text in sheet.cells[column]]
    for row, positions in enumerate(matches):
        identity = ours.identities[row]
        if ours.keys["patient"][row] not in ours.revisited or not (examined := parse_date(identity.date)):
            continue
        gaps = [abs((day - examined).days) for at in positions for day in results[at]]
        if min(gaps, default=0) > _LONGEST_ILLNESS_DAYS:
            raise InputError(
                f"{sheet.source}: {identity.patient!r} has several visits, and that of {examined} is over a year from "
                f"the {column!r} of the result. Give the sheet an 'exam_date' column that says which visit each row "
                f"is about or, if the labels are for all visits, remove {column!r}."
            )


def _is_shared(field: str, ours: _Keyed, theirs: _Keyed, matches: list[list[int]]) -> bool:
    """Whether both tables give `field`, and mean the same by it."""
    own, other = ours.keys[field], theirs.keys[field]
    if not (any(own) and any(other)):
        return False
    if field == "side":
        coded = [each for each in (ours, theirs) if any(map(str.isdecimal, each.keys["side"]))]
        if len(coded) == 1:
            index = next(at for at, side in enumerate(coded[0].keys["side"]) if side.isdecimal())
            raise side_error(coded[0].table, index, coded[0].columns["side"])
        return True
    if field == "date" and (ours.revisited or theirs.revisited):
        for each in (ours, theirs):
            if "date" in each.columns:
                dates(each.table, each.columns["date"])  # refuses dates that could be read in two ways
    pairs = [(own[row], other[at]) for row, positions in enumerate(matches) for at in positions]
    if field in ("view", "phase"):  # a label is a breast's, unless the sheet itself tells views or phases apart
        return any(len({other[at] for at in positions} - {""}) > 1 for positions in matches)
    if any(one == another != "" for one, another in pairs):
        return True
    if field in ("study", "date") or not any(one and another for one, another in pairs):
        return False  # the sheet may name the trial, or date the biopsy
    raise InputError(
        f"{ours.table.source} and {theirs.table.source} both give the {field}, but never the same one for a patient, "
        f"as in {next(pair for pair in pairs if all(pair))}. Spell them alike, or remove one of the two columns."
    )


def _fitting(field: str, ours: _Keyed, theirs: _Keyed, row: int, positions: list[int]) -> list[int]:
    """Those of a row's partners that `field` does not rule out."""
    own, other, both = ours.keys[field][row], theirs.keys[field], BOTH_SIDES.casefold()
    if field == "side" and own == both:
        return positions
    if field == "date" and ours.keys["patient"][row] not in ours.revisited and len({other[at] for at in positions}) < 2:
        return positions  # one exam and one result, which may be of a biopsy on another day
    if not own and field in ("view", "phase", "segment"):
        return positions
    # What is said of one breast, visit or lesion is not for a row that might be another.
    return [at for at in positions if other[at] in (own, "") or (field == "side" and other[at] == both)]


def _require_no_unused_sides(ours: _Keyed, theirs: _Keyed, matches: list[list[int]], used: list[str]) -> None:
    """Sides that the join could not use must not send one breast's label to the other."""
    for each, other in ((ours, theirs), (theirs, ours)):
        hidden = not any(each.keys["side"])
        if hidden and (any(other.keys["side"]) or any(holds_sides(other.table, name) for name in other.table.columns)):
            require_no_unnamed_sides(each.table)
    if not any(theirs.keys["side"]) or "lesion" in used:
        return
    first_row: dict[int, int] = {}
    for row, positions in enumerate(matches):
        sides = {theirs.identities[at].side for at in positions}
        if len(sides) == 1 and sides.isdisjoint(("", BOTH_SIDES)) and first_row.setdefault(positions[0], row) != row:
            raise InputError(
                f"{theirs.table.source} says which breast each row is about, but {ours.table.source} does not, and has "
                f"several rows for {ours.identities[row].patient!r}. Give it a 'side' column or, if the labels are "
                f"for all of a patient's rows, remove {theirs.columns.get('side', 'view')!r} from the sheet."
            )
