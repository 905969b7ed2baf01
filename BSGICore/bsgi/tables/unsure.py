"""Rows of a sheet that may or may not be about a patient: those of another illness, and those whose ID is left out."""

import re
from collections import defaultdict

from bsgi.core.identity import BOTH_SIDES, side_in_cell
from bsgi.tables.dates import parse_date, readings_of
from bsgi.tables.keys import Keyed
from bsgi.tables.lesions import Doubt
from bsgi.tables.places import describing_columns

LONGEST_ILLNESS_DAYS = 365  # therapy before surgery takes about half of this
_RESULT_DATES = (  # the surest first
    re.compile(r"(?=.*(?:date|datum|fecha)).*(?:biop|path|surg|diag|result)", re.IGNORECASE),
    re.compile(r"(?=.*date).*(?:report|collect|receiv|specimen|sampl)|^(?:collect|receiv|report)ed\b", re.IGNORECASE),
)
_DITTO = re.compile(r"[\"'〃″”„]*|ditto|same|(?:same )?as above|同上", re.IGNORECASE)
_MARKED_ID = re.compile(r"(.+?)(?:\s*\(.*\)|[\W_]+([a-z]+))")


def result_date(sheet: Keyed) -> str | None:
    named = (name for pattern in _RESULT_DATES for name in sheet.table.columns if pattern.search(name))
    return sheet.columns.get("date") or next(named, None)


def days_to_results(ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> list[dict[int, int]]:
    """For each row, the days between its exam and each of its partners that has a date."""
    if not ((column := result_date(theirs)) and any(ours.keys["date"])):
        return [{} for _ in matches]
    texts = theirs.table.cells[column]
    results = {text: readings_of(text) for text in set(texts)}
    exams = {text: parse_date(text) for text in {each.date for each in ours.identities}}
    return [
        {at: min(abs((day - exam).days) for day in results[texts[at]]) for at in positions if results[texts[at]]}
        if (exam := exams[identity.date])
        else {}
        for identity, positions in zip(ours.identities, matches, strict=True)
    ]


def distant_results(ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> dict[int, Doubt]:
    """The partners that are over a year from a row's exam. None if most are: the exams' dates were then shifted."""
    gaps = days_to_results(ours, theirs, matches)
    is_near = [min(own.values()) <= LONGEST_ILLNESS_DAYS for own in gaps if own]
    if 2 * sum(is_near) < len(is_near):
        return {}
    distant = ([at for at, days in own.items() if days > LONGEST_ILLNESS_DAYS] for own in gaps)
    return {row: Doubt(own, "the result is over a year from the exam") for row, own in enumerate(distant) if own}


def rows_without_id(ours: Keyed, theirs: Keyed) -> dict[int, Doubt]:
    """The rows of the sheet that may be a further lesion of a row's patient, under no ID or one such as `P7 (2)`."""
    known, sides = set(ours.keys["patient"]), list(theirs.keys["side"])
    details = [sides, theirs.keys["lesion"], *(theirs.table.cells[name] for name in describing_columns(theirs.table))]
    written = theirs.table.cells[theirs.columns["patient"]]
    by_patient, above = defaultdict[str, list[int]](list), ""
    for at, key in enumerate(theirs.keys["patient"]):
        if _DITTO.fullmatch(written[at]):
            by_patient[above] += [at] if any(cells[at] for cells in details) else []
            continue
        above = key
        if key not in known and (marked := _MARKED_ID.fullmatch(key)) and (not marked[2] or side_in_cell(marked[2])):
            by_patient[marked[1]].append(at)
    found, any_side = {}, ("", BOTH_SIDES.casefold())
    for row, (key, side) in enumerate(zip(ours.keys["patient"], ours.keys["side"], strict=True)):
        if positions := [at for at in by_patient.get(key, ()) if key and (not side or sides[at] in (side, *any_side))]:
            number = theirs.table.row_numbers[positions[0]]
            found[row] = Doubt(positions, f"row {number} of the sheet may be of this patient, but lacks her ID")
    return found
