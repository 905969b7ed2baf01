"""Visits of a plain breast, with lesions wherever a test wants them."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from bsgi.reading import write_nrrd
from builders.breasts import breast_view, disc
from builders.cohort_studies import write_rows

FIRST = datetime(2026, 1, 1, 9)


def visit(number, spots, views=("CC",), patient="P", shift=0, **facts):
    """The views of the left breast on day 60 × `number`, moved by `shift` pixels along the chest wall."""
    facts = {"side": "L", "study": f"S{number}", "acquired": FIRST + timedelta(60 * number), "contrast": 1.5} | facts
    found = []
    for name in views:
        source = " ".join((patient, facts["study"], facts["side"], name, facts.get("phase", "")))
        view = breast_view(spots, list(source.encode()), source=source, patient=patient, view=name, **facts)
        found.append(replace(view, heads=(np.roll(view.heads[0], shift, axis=0),)))
    return found


def write_series(folder, views, outlines=None, **columns):
    """The views as files, and their cases table. `outlines` has the spots to give as each view's mask."""
    rows = []
    for at, view in enumerate(views):
        write_nrrd(folder / f"{at}.nrrd", view.heads[0], view.geometry)
        row = {"image": f"{at}.nrrd", "patient": view.patient, "side": view.side, "view": view.view}
        row |= {"date": view.acquired.date(), "modality": "gamma"}
        if outlines:
            labels = sum((number * disc(*spot) for number, spot in enumerate(outlines[at], 1)), disc(0, 0, 0) * 0)
            write_nrrd(folder / f"{at}-mask.nrrd", labels.astype(np.uint8), view.geometry)
            row["mask"] = f"{at}-mask.nrrd"
        rows.append(row | {name: cells[at] for name, cells in columns.items()})
    return write_rows(folder / "cases.csv", rows)
