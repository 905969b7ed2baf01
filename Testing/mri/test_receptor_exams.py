"""A receptor model, straight from a table of exams."""

import numpy as np
import pytest

from bsgi.core.boxes import bounds
from bsgi.core.files import read_json
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import write_nrrd
from builders.cohort_studies import rows_of, write_rows
from builders.feature_tables import QUICK


def exam_row(folder, number):
    """Its lesion is given by a mask, by a box or not at all, in turn. Cancers stand for ER positive."""
    exam = simulate_exam(3, number, (40, 64, 104), {"L": ("benign", "malignant")[number % 2]})
    lesion, name = exam.lesions["L"], f"P{number}"
    for role, volume in zip(("pre", "post1", "post2"), exam.phases.volumes, strict=True):
        write_nrrd(folder / name / f"{role}.nrrd", volume, exam.phases.geometry)
    write_nrrd(folder / f"{name}-mask.nrrd", lesion, exam.phases.geometry)
    corners = np.array([(part.start - 1, part.stop) for part in bounds(lesion)])[::-1].T.ravel()
    mask, box = {"mask": f"{name}-mask.nrrd"}, {"box": " ".join(map(str, corners))}
    given = (mask, box, mask, {})[number % 4]
    return {"patient": name, "image": name, "side": "L", "ER": number % 2, "mask": "", "box": ""} | given


def test_exams_and_their_analysed_lesions_get_the_same_scores(tmp_path, bsgi_command):
    rows = [exam_row(tmp_path, number) for number in range(10)]
    cases, model = write_rows(tmp_path / "cases.csv", rows), tmp_path / "model"
    trained = bsgi_command("train", "classifier", cases, "--target", "ER", "--out", model, *QUICK)
    assert trained.exit_code == 0, trained.output
    assert "rim_" in str(read_json(model / "model.json"))
    few = write_rows(tmp_path / "few.csv", rows[1:4])
    assert bsgi_command("analyze", few, "--out", tmp_path / "run").exit_code == 0
    for table, out in ((few, "direct.csv"), (tmp_path / "run/lesions.csv", "analysed.csv")):
        bsgi_command("predict", table, "--model", model, "--out", tmp_path / out)
    direct, analysed = rows_of(tmp_path / "direct.csv"), rows_of(tmp_path / "analysed.csv")
    assert ["index_lesion" in row["flag_codes"] for row in direct] == [False, False, True]
    scores = [float(row["score"]) for row in analysed if row["rank"] == "1"]
    assert [float(row["score"]) for row in direct] == pytest.approx(scores, abs=1e-4)
