"""What a model needs of a row besides its image or features, where that is in a second table."""

from bsgi.learning.sites import site_headings
from bsgi.models.card import ModelCard
from bsgi.tables import Table, TableSource, read_table
from bsgi.tables.cases import CASE_COLUMNS
from bsgi.tables.joining import Join, join


def with_sheet_columns(
    table: Table, labels: TableSource | None, card: ModelCard, patient: str = "", labels_patient: str = ""
) -> tuple[Table, Join | None]:
    """`table` with the sites and clinical variables that only the sheet has, and the join if there are any."""
    if labels is None or "covariates" not in card.input:
        return table, None
    needed = [*card.input["site_columns"], *(each["column"] for each in card.input["covariates"])]
    sheet = read_table(labels, expect=(*CASE_COLUMNS, *needed))
    if not any(table.find(name) or sheet.find(name) for name in card.input["site_columns"]):
        needed += [kind[0] for kind in site_headings(tuple(sheet.columns)) if kind]
    if not (lacking := [name for name in needed if not table.find(name) and sheet.find(name)]):
        return table, None
    as_trained = (card.training["settings"][key] for key in ("patient", "labels_patient"))
    own, theirs = (each.find(name) if name else None for each, name in zip((table, sheet), as_trained, strict=True))
    joined = join(table, sheet, patient or own, labels_patient or theirs)
    return table.with_columns({name: joined.column(name).texts(name) for name in lacking}), joined
