"""The one join: finding each row's partners in a second table, such as a sheet of labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bsgi.core.identity import BOTH_SIDES, Identity
from bsgi.errors import InputError
from bsgi.tables import questions
from bsgi.tables.dates import dates
from bsgi.tables.identity import patient_column, side_error
from bsgi.tables.keys import VISIT_FIELDS, Keyed
from bsgi.tables.labels import UNLABELLED, Words, value_key
from bsgi.tables.lesions import Doubt, is_a_count, listed_lesions, lists_outlines, match_lesions, rows_without_outline
from bsgi.tables.markers import names_a_marker, says_cancer_or_not
from bsgi.tables.nodes import is_about_nodes, node_rows
from bsgi.tables.places import describing_columns
from bsgi.tables.table import Table
from bsgi.tables.unsure import distant_results, rows_without_id
from bsgi.tables.wide import row_for_each_breast

if TYPE_CHECKING:
    import numpy as np

DETAILS = ("side", "study", "visit", "date", "year", "phase", "segment", "view", "lesion")
UNLISTED = ("unknown", "negative")
_OF_THE_PATIENT = re.compile(r"pcr|rcb|respon|recurr|relapse|surviv", re.IGNORECASE)
_NAMED_DOUBTS = 5


@dataclass(frozen=True, eq=False)
class Join:
    """For each row of `table`, `matches` has the positions of its partners in `sheet`. Rows count from 0."""

    table: Table
    sheet: Table
    matches: list[list[int]]
    joined_on: list[str]  # such as "patient = MRN", then "side"
    doubts: dict[int, Doubt] = field(default_factory=dict)  # outlines that may or may not be a listed lesion
    distant: dict[int, Doubt] = field(default_factory=dict)  # results of a row's breast, but of another illness
    unnamed: dict[int, Doubt] = field(default_factory=dict)  # results that may be of a row's patient, without her ID
    other_tissue: dict[int, Doubt] = field(default_factory=dict)  # a lymph node's results, where the row is a breast's
    sharing_patients: int = 0  # whose two breasts get one label, as the sheet has no sides
    one_of_several: Collection[int] = ()  # rows that show one of their partners' lesions
    all_of_several: Collection[int] = ()  # rows that show a breast with all of them
    side_not_given: Collection[int] = ()  # breasts whose partner may be about the other breast
    only_a_node: Collection[int] = ()  # breasts whose one row in the sheet is of the axilla
    unlisted: Collection[int] = ()  # breasts and outlines of which the sheet says nothing
    not_outlined: Collection[int] = ()  # of the sheet's rows, the lesions that a table of outlines lacks
    lists_breasts: bool = False  # the sheet says nothing that tells a breast's outlines apart
    sideless_columns: Collection[str] = ()  # of a sheet whose other columns are for left and right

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
        shared = f" The sheet gives no side, so both breasts of {self.sharing_patients:,} patients get the same label."
        nodes = {at for doubt in self.other_tissue.values() for at in doubt.positions}
        apart = f" Lymph nodes and breasts are kept apart, which affects {len(nodes):,} rows of the sheet."
        return (
            f"Joined on {', '.join(self.joined_on)}. Rows with no partner: {self.unmatched_rows:,} of "
            f"{len(self.table):,} in {self.table.path.name}, and {unused:,} of {len(self.sheet):,} in "
            f"{self.sheet.path.name}.{shared if self.sharing_patients else ''}{apart if nodes else ''}"
        )

    @property
    def unlisted_note(self) -> str:
        """What `--unlisted negative` takes on trust."""
        doubts = (*self.doubts.values(), *self.other_tissue.values())
        listed = {*self.matched_sheet_rows, *(at for doubt in doubts for at in doubt.positions)}
        unmatched = [number for at, number in enumerate(self.sheet.row_numbers) if at not in listed]
        note = (
            f"{len(self.unlisted):,} rows that {self.sheet.path.name} does not list count as negative, without proof."
        )
        check = (
            " Check the rows of the sheet that have no partner, from row {}: a wrong ID or side would hide a cancer."
        )
        return note + (check.format(unmatched[0]) if unmatched else "")

    def labels(
        self, column: str, positive: Words = None, negative: Words = None, unlisted: str = "unknown"
    ) -> "np.ndarray":
        """1, 0 or UNLABELLED for each row of the table. Rows of the sheet that match nothing are not read.

        With `unlisted="negative"`, a breast or an outline of which the sheet says nothing is 0.
        """
        import numpy as np

        column = self.sheet.column(column)
        self._require_fit(column, unlisted)
        any_decides = not _needs_a_tumour(column)
        partners, doubts = self._partners(column, any_decides), (*self.doubts.values(), *self.unnamed.values())
        used = sorted(set().union(*partners, *(doubt.positions for doubt in doubts)))
        read = self.sheet.take(used).labels(column, positive, negative, both_classes=False).tolist()
        label_at = dict(zip(used, read, strict=True))
        labels = np.full(len(self.table), UNLABELLED, dtype=np.int8)
        for row, positions in enumerate(partners):
            found = {label_at[at] for at in positions}
            if row in self.all_of_several and any_decides:
                labels[row] = 1 if 1 in found else min(found)
            elif row in self.side_not_given and (found != {0} if any_decides else not _OF_THE_PATIENT.search(column)):
                continue
            elif (at := self._agreed(row, column, {label_at[at]: at for at in positions}, UNLABELLED)) is not None:
                labels[row] = label_at[at]
        if unlisted == "negative":
            labels[[*self.unlisted, *self._with_only_benign_nodes(column, positive, negative)]] = 0
        if unlisted == "negative" or (self.lists_breasts and says_cancer_or_not(column, set(self.sheet.cells[column]))):
            for row, doubt in self.doubts.items():  # no outline is a cancer in a breast that has none
                if not (self.matches[row] or any(map(label_at.get, doubt.positions))):
                    labels[row] = 0
        for row, doubt in self.unnamed.items():
            is_settled = any_decides and labels[row] == 1
            if not is_settled and {label_at[at] for at in doubt.positions} - {labels[row], UNLABELLED}:
                labels[row] = UNLABELLED
        return labels

    def column(self, name: str, is_diagnosis: bool = False) -> Table:
        """One column of the sheet, with a row for each of the table's. A row with no sure partner is blank."""
        column = self.sheet.column(name)
        texts, numbers = self.sheet.cells[column], self.sheet.row_numbers
        agreed = [
            self._agreed(row, column, {value_key(texts[at]): at for at in positions}, "")
            for row, positions in enumerate(self._partners(column, is_diagnosis))
        ]
        return replace(
            self.sheet,
            cells={column: ["" if at is None else texts[at] for at in agreed]},
            row_numbers=[numbers[at or 0] for at in agreed],
            headings={column: self.sheet.headings[column]},
        )

    def classes(self, name: str) -> list[str]:
        """As `column`, for a label with several classes. It is blank where it may be of another breast or lesion."""
        column = self.sheet.column(name)
        self._require_fit(column, "unknown")
        texts, cells = list(self.column(column, not _needs_a_tumour(column)).cells[column]), self.sheet.cells[column]
        for row in () if _OF_THE_PATIENT.search(column) else self.side_not_given:
            texts[row] = ""
        for row, doubt in self.unnamed.items():
            if {value_key(cells[at]) for at in doubt.positions} - {value_key(texts[row]), ""}:
                texts[row] = ""
        return texts

    def left_in_doubt(self, labels: Sequence[int]) -> list[dict[str, object]]:
        """The rows that got no label because their match is in doubt, each with the reason."""
        patient = patient_column(self.table)
        names = [name for name in (patient, *map(self.table.find, ("side", "view", "lesion_id", "rank"))) if name]
        return [
            {"row": self.table.row_numbers[row]}
            | {name: self.table.cells[name][row] for name in names}
            | {"sheet_rows": [self.sheet.row_numbers[at] for at in doubt.positions], "reason": doubt.reason}
            for row, doubt in sorted(self._every_doubt())
            if labels[row] == UNLABELLED
        ]

    def doubt_note(self, labels: Sequence[int]) -> str:
        """Names the first of those rows; blank if there is none."""
        if not (found := self.left_in_doubt(labels)):
            return ""
        named = [
            f"row {each['row']} ({' '.join(str(each[name]) for name in list(each)[1:3] if name in self.table.cells)}: "
            f"{each['reason']})"
            for each in found[:_NAMED_DOUBTS]
        ]
        more = f" and {len(found) - len(named):,} more" if len(found) > len(named) else ""
        return (
            f"{len(found):,} rows of {self.table.path.name} are left out, as their match is in doubt: "
            f"{'; '.join(named)}{more}. To use them, give each row of the sheet its patient, side and lesion_id, "
            "or its size and place."
        )

    def _every_doubt(self) -> Iterator[tuple[int, Doubt]]:
        reasons = dict.fromkeys((*self.one_of_several, *self.all_of_several), "the sheet has several lesions that fit")
        reasons |= dict.fromkeys(self.side_not_given, "the sheet gives no side")
        found = {row: Doubt(self.matches[row], reason) for row, reason in reasons.items()}
        yield from (self.other_tissue | self.distant | found | self.doubts | self.unnamed).items()

    def _partners(self, column: str, is_diagnosis: bool) -> list[list[int]]:
        """An outcome such as pCR is the patient's, whichever lesion an outline is. Node status is the breast's.

        A cancer that was sampled only in the axilla has its receptors, and the patient's details, on that row.
        """
        none = Doubt([], "")
        if is_about_nodes(column):
            return [own + self.other_tissue.get(row, none).positions for row, own in enumerate(self.matches)]
        others = {} if is_diagnosis else {row: self.other_tissue[row] for row in self.only_a_node}
        if _OF_THE_PATIENT.search(column):
            others |= self.doubts
        return (
            [own or others.get(row, none).positions for row, own in enumerate(self.matches)] if others else self.matches
        )

    def _with_only_benign_nodes(self, column: str, positive: Words, negative: Words) -> Iterator[int]:
        """The breasts that were never biopsied. Beside a malignant node, such a breast may still hold a cancer."""
        elsewhere = self.doubts | self.distant
        for row, doubt in self.other_tissue.items():
            with suppress(InputError):  # a node's result may be in words that no breast has
                if not (self.matches[row] or row in elsewhere):
                    labels = self.sheet.take(doubt.positions).labels(column, positive, negative, both_classes=False)
                    yield from () if labels.any() else (row,)

    def _agreed(self, row: int, column: str, partners: dict[int, int] | dict[str, int], blank: object) -> int | None:
        """Of a partner for each value, the one whose value is the row's."""
        known = sorted(at for value, at in partners.items() if value != blank)
        if row in self.one_of_several or row in self.doubts:
            return known[0] if len(known) == len(partners) == 1 else None
        if row in self.all_of_several:
            return known[0] if len(known) == 1 else None
        if len(known) > 1:
            problem = (
                f"it contradicts row {self.sheet.row_numbers[known[0]]}, whose ID is repeated here. If they are "
                "different breasts, visits or lesions, give both tables a 'side', 'visit' or 'lesion' column."
            )
            raise self.sheet.error(known[1], column, problem)
        return known[0] if known else None

    def _require_fit(self, column: str, unlisted: str) -> None:
        if unlisted not in UNLISTED:
            raise InputError(f"--unlisted is {' or '.join(UNLISTED)}, not {unlisted!r}.")
        if not _needs_a_tumour(column):
            questions.require_one_lesion_per_row(self.sheet, column)
        elif unlisted == "negative":
            raise InputError(
                f"--unlisted negative is only for a label of cancer or no cancer. Leave it out for {column}."
            )
        if column in self.sideless_columns and not _OF_THE_PATIENT.search(column):
            raise InputError(
                f"{self.sheet.source} has columns for left and right. Which breast is {column!r} about? Give the sheet "
                "a row for each breast and a 'side' column or, if the label is for both, remove those columns."
            )


def _needs_a_tumour(column: str) -> bool:
    """As ER and pCR do. Any other label is taken to say whether there is one."""
    return bool(names_a_marker(column) or _OF_THE_PATIENT.search(column))


def join(
    table: Table,
    sheet: Table,
    patient: str | None = None,
    sheet_patient: str | None = None,
    *,
    known: Sequence[Identity] = (),
    details: Collection[str] = DETAILS,
    whole_breasts: bool = False,
) -> Join:
    """Match rows by patient, and by those of `details` that both tables give.

    `patient` and `sheet_patient` name the ID columns. `known` is what the images' headers say of the table's rows.
    With `whole_breasts`, each row gets its breast's label, even if it shows only one lesion.
    What is in doubt for the whole sheet is refused, and what is in doubt for one lesion is left unmatched.
    """
    if not len(sheet):
        raise InputError(f"{sheet.source} has a header and no rows of data.")
    own_id, their_id = _id_columns(table, sheet, patient, sheet_patient, needs_own=not known)
    ours, theirs = Keyed(table, own_id, known), Keyed(sheet, their_id)
    sideless: Collection[str] = ()
    if "side" in details and any(ours.keys["side"]) and not any(theirs.keys["side"]):
        sheet, sideless = row_for_each_breast(sheet)
        theirs = Keyed(sheet, their_id)
    ours.name_studies_as(theirs)
    questions.require_same_ids(ours, theirs)
    questions.require_no_zero_ids(ours, theirs)
    if not (patient or sheet_patient):
        questions.require_no_row_numbers(ours, theirs, "--patient")
        questions.require_no_row_numbers(theirs, ours, "--labels-patient")
    matches, used, unlisted = _by_identity(ours, theirs, details)
    other_tissue = _other_tissue(ours, theirs, matches)
    matches = _without(matches, other_tissue)
    by_lesion = "lesion" in details and "segment" not in used and lists_outlines(ours) and not whole_breasts
    if "side" in used:
        questions.require_one_side_column(theirs)
    if "side" in details and "side" not in used:
        questions.require_no_unused_sides(ours, theirs, matches, by_lesion)
    if "date" in details and "date" not in used and ours.revisited:
        questions.require_no_distant_visits(ours, theirs, matches)
    if "visit" in details and set(used).isdisjoint(VISIT_FIELDS):
        questions.require_no_unplaced_visits(ours, theirs, matches)
    joined_on = [ours.heading_beside(theirs, name) for name in used]
    distant = distant_results(ours, theirs, matches) if "date" in details else {}
    joined = Join(table, sheet, _without(matches, distant), joined_on, unlisted=unlisted, sideless_columns=sideless)
    joined = replace(joined, distant=distant, unnamed=rows_without_id(ours, theirs), other_tissue=other_tissue)
    if by_lesion:
        return _by_lesion(joined, ours, theirs, used)
    return _by_breast(joined, ours, theirs, whole_breasts) if "lesion" in details else joined


def _other_tissue(ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> dict[int, Doubt]:
    """A node's result is only for a row that shows a node, or that it names by `lesion_id`."""
    if not (their_nodes := node_rows(theirs.table)):
        return {}
    our_nodes, found = node_rows(ours.table), {}
    for row, (own, positions) in enumerate(zip(ours.keys["lesion"], matches, strict=True)):
        unnamed = (at for at in positions if is_a_count(own) or own != theirs.keys["lesion"][at] or not own)
        if other := [at for at in unnamed if (at in their_nodes) != (row in our_nodes)]:
            found[row] = Doubt(other, f"the sheet's row is of {'the breast' if row in our_nodes else 'a lymph node'}")
    return found


def _without(matches: list[list[int]], doubts: dict[int, Doubt]) -> list[list[int]]:
    return [
        [at for at in positions if at not in doubts[row].positions] if row in doubts else positions
        for row, positions in enumerate(matches)
    ]


def _by_identity(ours: Keyed, theirs: Keyed, details: Collection[str]) -> tuple[list[list[int]], list[str], set[int]]:
    """Each row's partners, the fields that were compared, and the rows whose breast is in no row of the sheet."""
    by_patient = defaultdict(list)
    for position, key in enumerate(theirs.keys["patient"]):
        if key:
            by_patient[key].append(position)
    matches = [by_patient.get(key, []) for key in ours.keys["patient"]]
    unlisted = {row for row, key in enumerate(ours.keys["patient"]) if key and key not in by_patient}
    used = ["patient"]
    for name in DETAILS:
        if name in details and name != "lesion" and _is_shared(name, ours, theirs, matches):
            revisited = ours.with_several(name)
            matches = [_fitting(name, ours, theirs, row, each, revisited) for row, each in enumerate(matches)]
            used.append(name)
            if name == "side":
                told = zip(ours.keys["patient"], ours.keys["side"], matches, strict=True)
                unlisted |= {row for row, (key, side, positions) in enumerate(told) if key and side and not positions}
    return matches, used, unlisted


def _by_lesion(joined: Join, ours: Keyed, theirs: Keyed, used: list[str]) -> Join:
    found = match_lesions(ours, theirs, joined.matches, used)
    several = {row for row, positions in enumerate(found.matches) if _are_several(positions, theirs)}
    whole = rows_without_outline(ours)
    matched = {at for row, positions in enumerate(found.matches) if row not in whole for at in positions}
    # An outline is no listed lesion only if all that its breast lists are found elsewhere, or are in doubt without it.
    matched |= {at for doubt in found.doubts.values() for at in doubt.positions}
    spare = {
        row
        for row, (before, after) in enumerate(zip(joined.matches, found.matches, strict=True))
        if before and not after and row not in found.doubts and matched.issuperset(before)
    }
    return replace(
        joined,
        matches=found.matches,
        joined_on=[*joined.joined_on, *found.compared],
        doubts=found.doubts,
        one_of_several=several - whole,
        all_of_several=several & whole,
        lists_breasts=not (any(theirs.keys["lesion"]) or describing_columns(theirs.table)),
        unlisted={*joined.unlisted, *spare},
        not_outlined=set(range(len(joined.sheet))).difference(
            matched, *(doubt.positions for doubt in joined.other_tissue.values())
        ),
    )


def _are_several(positions: list[int], sheet: Keyed) -> bool:
    """Rows that share a lesion's ID must agree. Any others may be of different lesions."""
    names = {sheet.keys["lesion"][at] or at for at in positions}
    return len(names) > 1


def _by_breast(joined: Join, ours: Keyed, theirs: Keyed, whole_breasts: bool) -> Join:
    """For rows that are views or breasts, where the sheet may list several lesions or leave out a side."""
    listed, sides = listed_lesions(theirs), theirs.keys["side"]
    any_side = any(sides)
    visits = list(zip(theirs.keys["visit"], theirs.keys["year"], strict=True))
    of_one_visit = (row for row, positions in enumerate(joined.matches) if len({visits[at] for at in positions}) == 1)
    several = {
        row for row in of_one_visit if len({listed[at] for at in joined.matches[row] if sides[at] or not any_side}) > 1
    }
    # Rows that nothing tells apart, such as a breast's sonograms, may each show another lesion. So may an outline.
    alike, is_outline = Counter(ours.identities), bool(ours.table.find("mask", "box"))
    parts = {row for row in several if not ours.keys["view"][row] and (is_outline or alike[ours.identities[row]] > 1)}
    parts = set() if whole_breasts else parts
    both_breasts = ours.with_several("side")
    side_not_given = {
        row
        for row, positions in enumerate(joined.matches)
        if ours.keys["patient"][row] in both_breasts and positions and not any(sides[at] for at in positions)
    }
    only_a_node = {
        row
        for row, (positions, _) in joined.other_tissue.items()
        if len(positions) == 1
        and not joined.matches[row]
        and (sides[positions[0]] or ours.keys["patient"][row] not in both_breasts)
    }
    joined = replace(joined, only_a_node=only_a_node)
    if not any_side:  # the label is then the patient's
        joined = replace(joined, sharing_patients=len({ours.keys["patient"][row] for row in side_not_given}))
        side_not_given = set()
    return replace(
        joined, one_of_several=parts, all_of_several=several - parts - side_not_given, side_not_given=side_not_given
    )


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


def _is_shared(field: str, ours: Keyed, theirs: Keyed, matches: list[list[int]]) -> bool:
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
    if field == "year":
        return any("year" in each.columns for each in (ours, theirs)) and any(
            each.with_several("year") for each in (ours, theirs)
        )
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


def _fitting(field: str, ours: Keyed, theirs: Keyed, row: int, positions: list[int], revisited: set[str]) -> list[int]:
    """Those of a row's partners that `field` does not rule out."""
    own, other, both = ours.keys[field][row], theirs.keys[field], BOTH_SIDES.casefold()
    if field == "side" and own == both:
        return positions
    if (
        field in ("date", "year")
        and ours.keys["patient"][row] not in revisited
        and len({other[at] for at in positions}) < 2
    ):
        return positions  # one exam and one result, which may be of a biopsy on another day
    if not own and field in ("view", "phase", "segment"):
        return positions
    # What is said of one breast, visit or lesion is not for a row that might be another.
    return [at for at in positions if other[at] in (own, "") or (field == "side" and other[at] == both)]
