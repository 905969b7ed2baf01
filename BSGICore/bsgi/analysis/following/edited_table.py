"""Lesion IDs that the user has changed in `lesions.csv`."""

from contextlib import suppress
from pathlib import Path

from bsgi.analysis.following.breasts import followed_breasts
from bsgi.analysis.following.given_ids import apply_ids, pin_ids
from bsgi.analysis.store import INDEX_FILE, StudyIndex
from bsgi.cohorts import Journal, input_checksum
from bsgi.errors import BSGIError
from bsgi.tables import read_table


def adopt_edited_ids(out: Path, journal: Journal) -> None:
    """Keep all IDs of each breast in which one was changed: made IDs could otherwise be numbered anew around it.

    Call it while the studies are still those from which the table was written.
    """
    path = out / "lesions.csv"
    if not (path.exists() and (out / INDEX_FILE).exists()):
        return
    if journal.get(["wrote", checksum := input_checksum(path)]) or journal.get(["adopted", checksum]):
        return
    with suppress(BSGIError):  # a table that cannot be used is set aside, with a note, when the new one is written
        table = read_table(path, expect=("mask", "lesion_id"))
        edited = dict(zip(table.texts("mask"), table.texts("lesion_id"), strict=True))
        for records in StudyIndex.load(out).patients(out):
            for record in records:
                apply_ids(out, record)
            for breast in followed_breasts(records):
                written = breast.id_of_mask()
                if (ids := {mask: edited.get(mask, name) for mask, name in written.items()}) != written:
                    for record in records:
                        pin_ids(out, record, ids)
    journal.put(["adopted", checksum], True)
