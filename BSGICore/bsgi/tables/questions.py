"""What a join asks the user, where going on could give one row another's label."""

import re
from collections import Counter

from bsgi.core.identity import BOTH_SIDES, side_in_cell, standard_spelling
from bsgi.errors import InputError
from bsgi.tables.identity import PATIENT_COLUMNS, holds_sides, loose_id, require_no_unnamed_sides
from bsgi.tables.keys import VISIT_FIELDS, Keyed
from bsgi.tables.places import describing_columns
from bsgi.tables.table import Table
from bsgi.tables.unsure import LONGEST_ILLNESS_DAYS, days_to_results, result_date

_NEARLY_ALL, _FEWEST_IDS = 0.9, 3
_OF_A_RESULT = re.compile(r"^(?!.*(?:prior|previous|contra)).*(?:biop|tumou?r|cancer|lesion|path|affect)", re.I)
_NUMBERING = re.compile(r"lesion|column|first|second|\d+(?:st|nd|rd|th)?|[\W_]", re.IGNORECASE)


def require_same_ids(ours: Keyed, theirs: Keyed) -> None:
    """IDs are text. Two that differ only by zeros or punctuation are more likely a mistake than two people."""
    own, other = (set(each.keys["patient"]) - {""} for each in (ours, theirs))

    unused = {loose_id(key): key for key in other - own}
    for index, key in enumerate(ours.keys["patient"]):
        if key and key not in other and (loose_id(key) in unused or own.isdisjoint(other)):
            problem = f"{ours.identities[index].patient!r} is not in {theirs.table.source}"
            if similar := unused.get(loose_id(key)):
                spelt = theirs.identities[theirs.keys["patient"].index(similar)].patient
                problem += f", but {spelt!r} is. IDs are compared as text: spell them alike if they are one patient."
            else:
                problem += ", nor is any other ID. Name the two ID columns with --patient and --labels-patient."
            raise ours.table.error(index, ours.columns.get("patient", "patient"), problem)


def require_no_row_numbers(each: Keyed, other: Keyed, option: str) -> None:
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


def require_no_distant_visits(ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> None:
    """A dated result holds for the exams of one illness, and not for all of a patient's years of screening."""
    for row, gaps in enumerate(days_to_results(ours, theirs, matches)):
        if ours.keys["patient"][row] in ours.revisited and min(gaps.values(), default=0) > LONGEST_ILLNESS_DAYS:
            exam, column = ours.identities[row], result_date(theirs)
            raise InputError(
                f"{theirs.table.source}: {exam.patient!r} has several visits, and that of {exam.date} is over a year "
                f"from the {column!r} of the result. Add an 'exam_date' column that says which visit each row is "
                f"about. If the labels are for all visits, remove {column!r}."
            )


def require_no_unused_sides(ours: Keyed, theirs: Keyed, matches: list[list[int]], by_lesion: bool) -> None:
    """Sides that the join could not use must not send one breast's label to the other."""
    for each, other in ((ours, theirs), (theirs, ours)):
        hidden = not any(each.keys["side"])
        if hidden and (any(other.keys["side"]) or any(holds_sides(other.table, name) for name in other.table.columns)):
            require_no_unnamed_sides(each.table)
    if not any(theirs.keys["side"]) or by_lesion:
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


def require_one_side_column(sheet: Keyed) -> None:
    """`both` may say what was imaged, while another column says which breast was biopsied."""
    table, both = sheet.table, [at for at, row in enumerate(sheet.identities) if row.side == BOTH_SIDES]
    for name in filter(_OF_A_RESULT.search, table.columns) if both else ():
        single = [at for at in both if side_in_cell(table.cells[name][at]) in ("L", "R")]
        if single and holds_sides(table, name):
            problem = (
                f"it names one breast, and {sheet.columns['side']!r} says both. Head the column that the result is "
                "about 'side', and remove the other."
            )
            raise table.error(single[0], name, problem)


def require_no_zero_ids(ours: Keyed, theirs: Keyed) -> None:
    """`000000` often stands for no ID. It is a patient only where the IDs count from it, and it is no commoner."""
    own, other = (Counter(each.keys["patient"]) for each in (ours, theirs))
    for zero in (key for key in own if key and key in other and not key.strip("0-_./ ")):
        is_counted = any(f"{zero[:-1]}{digit}" in ids for digit in "12" for ids in (own, other))
        most = max((rows for key, rows in own.items() if key not in (zero, "")), default=0)
        if not is_counted or own[zero] > 1.5 * most + 1:
            problem = f"is {zero!r} one patient, or does it stand for no ID? Give her another ID, or empty the cells."
            raise ours.table.error(ours.keys["patient"].index(zero), ours.columns.get("patient", "patient"), problem)


def require_no_unplaced_visits(ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> None:
    """A sheet that names a visit in terms that the table lacks must not label all of a patient's visits."""
    fields = [field for field in ("study", "visit", "year") if field in theirs.columns]
    if "study" in fields and _names_a_trial(theirs):
        fields.remove("study")
    if any(ours.keys["date"]) and result_date(theirs):  # then `require_no_distant_visits` can judge
        return
    revisited = set().union(*map(ours.with_several, VISIT_FIELDS))
    for field in fields:
        if field == "year" and any(ours.keys["year"]):
            continue
        for row, positions in enumerate(matches):
            if ours.keys["patient"][row] in revisited and any(theirs.keys[field][at] for at in positions):
                raise InputError(
                    f"{theirs.table.source}: {ours.identities[row].patient!r} has several visits, and "
                    f"{theirs.columns[field]!r} matches nothing in {ours.table.source}. Give both tables the same "
                    "'accession', 'visit' or 'exam_date' or, if the labels are for all visits, remove that column."
                )


def _names_a_trial(sheet: Keyed) -> bool:
    """A `study` that many patients share is no exam."""
    studies = {pair for pair in zip(sheet.keys["study"], sheet.keys["patient"], strict=True) if pair[0]}
    return 2 * len({study for study, _ in studies}) <= len(studies)


def require_one_lesion_per_row(sheet: Table, column: str) -> None:
    """Beside `Side 2` and `Histology 2`, the first lesion's histology is not the breast's."""

    def twins(name: str) -> list[str]:
        stem = _NUMBERING.sub("", name).casefold()
        alike = (other for other in sheet.columns if other != name and _NUMBERING.sub("", other).casefold() == stem)
        return [other for other in alike if any(sheet.cells[other])]

    details = (name for name in sheet.columns if name in describing_columns(sheet) or holds_sides(sheet, name))
    if (others := twins(column)) and any(map(twins, details)):
        raise InputError(
            f"{sheet.source} has several lesions in a row, as in {column!r} and {others[0]!r}. "
            "Give each lesion a row of its own."
        )
