"""Text that is burnt into an image reaches no output."""

import base64
import io
import re

import numpy as np
import pydicom
import pytest
from PIL import Image, ImageDraw

import bsgi
from bsgi.reading.scan_area import scan_area
from bsgi.simulation import simulate_patient
from builders.cohort_studies import write_rows

BANNER = 40


def screen(name, banner_shade=0, index=61):
    """A gamma view as a workstation exports it, with a name above it."""
    counts = simulate_patient(2, index, camera="ge")[2].view.projection()
    picture = Image.new("L", (288, 288 + BANNER), banner_shade)
    picture.paste(Image.fromarray((250 * counts / counts.max()).astype(np.uint8)).resize((288, 288)), (0, BANNER))
    ImageDraw.Draw(picture).text((6, 8), name, 255, font_size=16)
    return picture


def pictures_in(out):
    page = (out / "report.html").read_text("utf-8")
    files = [io.BytesIO(base64.b64decode(data)) for data in re.findall(r'image/png;base64,([^"]+)', page)]
    shown = [np.asarray(Image.open(file).convert("L")) for file in (*files, *out.rglob("*.png"))]
    return shown + [pydicom.dcmread(path).pixel_array for path in out.rglob("projection.dcm")]


@pytest.mark.parametrize("banner_shade", [0, 70])
@pytest.mark.parametrize("index", range(4))
def test_the_scan_area_has_the_breast_and_not_the_banner(banner_shade, index):
    pixels = np.asarray(screen("DOE, JANE 1957-03-14", banner_shade, index), np.float32)
    area = scan_area(pixels)
    assert not area[: BANNER - 5].any()
    assert pixels[BANNER:][area[BANNER:]].sum() > 0.85 * pixels[BANNER:].sum()


def test_only_the_scan_area_of_an_analysed_picture_is_shown(tmp_path):
    screen("DOE, JANE 1957-03-14").save(tmp_path / "view.png")
    table = write_rows(tmp_path / "t.csv", [{"image": "view.png", "pixel_mm": 0.82, "modality": "gamma"}])
    shown = pictures_in(bsgi.analyze(table, tmp_path / "out", steps="segment", dicom_seg=True).out)
    assert len(shown) == 3
    assert all(each.any() and not each[: len(each) // 11].any() for each in shown)


def test_an_image_that_was_not_analysed_is_not_shown(tmp_path):
    Image.eval(screen("DOE, JANE"), lambda value: 255 - value).save(tmp_path / "view.png")
    summary = bsgi.analyze(tmp_path / "view.png", tmp_path / "out", model="thesis")
    assert "ok" not in summary.counts
    assert pictures_in(summary.out) == []
