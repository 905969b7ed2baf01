"""A modality is one file and one line."""

import numpy as np
import pytest

import bsgi
from bsgi.core.registry import MODALITIES
from bsgi.reading import Geometry, write_nrrd
from builders.cohort_studies import rows_of, write_cohort, write_rows, written_at
from toys.toy_modality import Thermography


@pytest.fixture
def thermography():
    MODALITIES["thermography"] = Thermography()
    yield
    del MODALITIES["thermography"]


def test_a_toy_modality_runs_beside_gamma_and_resumes(thermography, tmp_path):
    write_cohort(tmp_path / "in", 1)
    cases = [{"image": f"{rows}.thermo.nrrd", "patient": "T", "side": side} for rows, side in ((1, "L"), (3, "R"))]
    for case in cases:
        pixels = np.full((10, 10), 30, np.float32)
        pixels[: int(case["image"][0])] = 37
        write_nrrd(tmp_path / "in" / case["image"], pixels, Geometry((2.0, 2.0)))
    write_rows(tmp_path / "in" / "cases.csv", cases)
    summary = bsgi.analyze(tmp_path / "in", tmp_path / "out", steps="segment")
    assert summary.counts == {"ok": 6}
    assert [(row["side"], row["score"]) for row in summary.breasts if row["patient"] == "T"] == [("L", 0.1), ("R", 0.3)]
    view, lesion = (rows_of(summary.out / name)[0] for name in ("views.csv", "lesions.csv"))
    assert (view["flag_codes"], lesion["warm_pixels"]) == ("toy", "10")
    assert "2 thermograms." in (summary.out / view["report"]).read_text("utf-8")
    before = written_at(summary.out)
    assert bsgi.analyze(tmp_path / "in", summary.out, steps="segment") == summary
    assert written_at(summary.out) == before
