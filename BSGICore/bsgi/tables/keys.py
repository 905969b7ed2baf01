"""One of the two tables of a join, with a comparable key for each field and row."""

import re
from collections.abc import Sequence
from functools import cached_property

from bsgi.core.identity import Identity
from bsgi.tables.identity import YEAR_COLUMNS, identify, identify_column, identity_columns
from bsgi.tables.labels import value_key
from bsgi.tables.table import Table

VISIT_FIELDS = ("study", "visit", "date", "year")
_YEAR = re.compile(r"(?:19|20)\d\d")


class Keyed:
    def __init__(self, table: Table, patient: str | None, known: Sequence[Identity] = ()) -> None:
        self.table, self.columns = table, identity_columns(table, patient)
        self.identities = identify(table, patient)
        if known:
            self.identities = [header.corrected_by(row) for header, row in zip(known, self.identities, strict=True)]
        self.keys = {field: [getattr(each, field).casefold() for each in self.identities] for field in Identity._fields}
        self.keys["segment"] = list(map(value_key, table.texts("segment"))) if table.find("segment") else []
        years: Sequence[str] = self.keys["date"]
        if column := table.find(*YEAR_COLUMNS):
            self.columns["year"], years = column, table.cells[column]
            if self.columns.get("visit") == column:  # a year is compared with years and dates, not with visit 1 or 2
                del self.columns["visit"]
                self.keys["visit"] = [""] * len(table)
        self.keys["year"] = [found[0] if (found := _YEAR.search(text)) else "" for text in years]

    def name_studies_as(self, other: "Keyed") -> None:
        """Of a study's UID and its accession number, compare the one that the other table has."""
        if "study" in other.columns and (column := self.table.find(other.columns["study"])):
            self.columns["study"] = column
            self.keys["study"] = [text.casefold() for text in identify_column(self.table, "study", column)]

    def with_several(self, field: str) -> set[str]:
        """The patients who have more than one value of `field`."""
        first: dict[str, str] = {}
        pairs = zip(self.keys["patient"], self.keys[field], strict=True)
        return {patient for patient, value in pairs if value and first.setdefault(patient, value) != value}

    @cached_property
    def revisited(self) -> set[str]:
        return self.with_several("date")

    def when(self, row: int) -> tuple[str, int]:
        """Sorts a patient's visits, as far as the table says their order."""
        visit = self.keys["visit"][row]
        return self.keys["date"][row], int(visit) if visit.isdecimal() else 0

    def heading_beside(self, other: "Keyed", field: str) -> str:
        """Such as `patient = MRN`."""
        return " = ".join(dict.fromkeys(each.columns.get(field, field) for each in (self, other)))
