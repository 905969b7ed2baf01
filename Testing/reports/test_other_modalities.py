"""The pages of DCE-MRI exams and sonograms, from `analyze` to the screen."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import bsgi
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import write_nrrd
from bsgi.ultrasound.phantom import sonogram
from builders.browser_pixels import HOSTILE, coloured, images_of, shown, value_at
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


def test_sonograms_of_different_zoom_are_shown_on_one_scale_and_without_their_banner(open_page, tmp_path):
    rows = []
    for month, pixel_mm in ((1, 0.25), (2, 0.125)):
        grey, mask = sonogram(month)
        grey[:20], grey[4:16, 10::4] = 0, 255  # stands for a name
        Image.fromarray(grey).save(tmp_path / f"{month}.png")
        Image.fromarray(mask).save(tmp_path / f"{month}-mask.png")
        row = {"image": f"{month}.png", "mask": f"{month}-mask.png", "pixel_mm": pixel_mm, "modality": "ultrasound"}
        rows.append(row | {"patient": HOSTILE, "side": "R", "date": f"2026-0{month}-01"})
    out = bsgi.analyze(write_rows(tmp_path / "cases.csv", rows), tmp_path / "out", steps="segment", jobs=1).out
    page, titles = opened_patient(open_page, out)
    assert titles == ["Baseline", "Day 31: smaller"]
    pictures = [shown(image) for image in images_of(page)]
    widths = [np.ptp(np.flatnonzero(coloured(picture).any(axis=0))) for picture in pictures]
    first, second = (float(row["size_mm"]) for row in rows_of(out / "response.csv"))
    assert widths[1] / widths[0] == pytest.approx(second / first, rel=0.08)
    assert pictures[1][1:7, 2:-2].max() < 10
    page.get_by_role("link", name="2026-01-01").click()
    page.wait_for_url("**/studies/**")
    assert page.locator("h1").text_content().endswith(HOSTILE)
    plain = value_at(shown(images_of(page)[0]), 0.5, 0.1)
    page.get_by_label("Invert").check()
    assert value_at(shown(images_of(page)[0]), 0.5, 0.1) == pytest.approx(255 - plain, abs=3)
