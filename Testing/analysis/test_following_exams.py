"""Following and correcting the lesions of DCE exams."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import bsgi
from bsgi.analysis import correct_outlines, list_views, open_view
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import write_nrrd
from builders.cohort_studies import rows_of, write_rows


def write_visits(folder):
    """A mass, then its core alone, then nothing. Each time the patient lies elsewhere in the scanner and the image."""
    exam, rows = simulate_exam(0, findings={"L": "malignant", "R": ""}), []
    mass, pre = exam.lesions["L"], exam.phases.pre
    depth = ndimage.distance_transform_edt(mass, exam.phases.geometry.spacing_mm)
    for number, left in enumerate((mass, depth > depth.max() / 2, ~mass & mass)):
        cured = ndimage.binary_dilation(mass, iterations=2) & ~left
        geometry = replace(
            exam.phases.geometry,
            origin_mm=tuple(np.add(exam.phases.geometry.origin_mm, (0, 30 * number, -40 * number))),
        )
        for role, volume in zip(("pre", "post1", "post2"), exam.phases.volumes, strict=True):
            voxels = np.where(cured, pre, volume) if number else volume
            write_nrrd(folder / f"{number}/{role}.nrrd", np.roll(voxels, 2 * number, axis=2), geometry)
        rows.append(
            {"image": number, "patient": "P", "date": f"2026-0{number + 1}-01", "label": 1, "left_malignant": 1}
        )
    return write_rows(folder / "cases.csv", rows)


def test_a_mass_reads_baseline_smaller_gone_and_its_outline_can_be_corrected(tmp_path):
    out = bsgi.analyze(write_visits(tmp_path / "in"), tmp_path / "out", steps="segment").out
    rows = [row for row in rows_of(out / "response.csv") if row["lesion_id"] == "P-L1"]
    assert [row["change"] for row in rows] == ["baseline", "smaller", "gone"]
    assert float(rows[2]["volume_ml_change_percent"]) == -100
    assert float(rows[2]["uptake_at_site"]) < 0.2 * float(rows[0]["uptake_at_site"])
    labels = {(row["side"], row["label"], row["left_malignant"]) for row in rows_of(out / "cases.csv")}
    assert labels == {("L", "", "1"), ("R", "", "1")}, "a label that names no side is neither breast's"

    source = list_views(out)[1]["source"]
    opened = open_view(out, source, compare=True)
    assert opened["lesion_ids"][0] == opened["other_visit"]["lesion_ids"][0] == "P-L1"
    wider = np.roll(opened["other_visit"]["masks"][0], 2, axis=2)
    correct_outlines(out, source, [wider])
    second = rows_of(out / "response.csv")[1]
    assert (second["change"], float(second["volume_ml"])) == ("stable", pytest.approx(float(rows[0]["volume_ml"])))

    again = bsgi.analyze(out / "cases.csv", tmp_path / "again", steps="segment")
    assert again.counts == {"ok": 3}
    assert [row["change"] for row in rows_of(again.out / "response.csv")][:3] == ["baseline", "stable", "gone"]
