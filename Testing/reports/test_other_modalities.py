"""The pages of DCE-MRI exams and sonograms, from `analyze` to the screen."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import bsgi
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import write_nrrd
from builders.browser_pixels import coloured, images_of, shown, value_at
from builders.cohort_studies import rows_of, write_rows
from builders.mr_dicom import reoriented


def opened_patient(open_page, out):
    page = open_page(out / rows_of(out / "response.csv")[0]["page"])
    return page, page.locator(".viewer").first.locator(".pane > text:first-child").all_text_contents()


def test_an_mri_lesion_is_shown_at_its_place_after_it_has_gone_from_an_exam_of_another_plane(open_page, tmp_path):
    exam = simulate_exam(3, findings={"L": "malignant", "R": ""})
    before, lesion = exam.phases, ndimage.binary_dilation(exam.lesions["L"], iterations=2)
    cured = {name: np.where(lesion, before.pre, getattr(before, name)) for name in ("post1", "post2")}
    rows = []
    for month, phases in enumerate([before, reoriented(replace(before, **cured), (2, 0, 1), (1,))[0]], 1):
        for name, volume in zip(("pre", "post1", "post2"), phases.volumes, strict=True):
            write_nrrd(tmp_path / f"{month}/{name}.nrrd", volume.astype(np.uint16), phases.geometry)
        rows.append({"image": month, "patient": "P", "date": f"2026-0{month}-01", "modality": "mri"})
    out = bsgi.analyze(write_rows(tmp_path / "cases.csv", rows), tmp_path / "out", steps="segment", jobs=1).out
    page, titles = opened_patient(open_page, out)
    assert titles[:2] == ["Baseline", "Day 31: gone"]
    assert "FTV (ml)" in page.locator("main").inner_text()
    pictures = [shown(image) for image in images_of(page)]
    assert all(coloured(picture).any() for picture in pictures)
    middles = [value_at(picture, 0.5, 0.5) for picture in pictures]
    assert min(middles[::2]) > 100 and middles[1::2] == pytest.approx([0, 0], abs=10)
