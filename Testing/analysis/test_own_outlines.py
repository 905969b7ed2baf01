"""The `mask` and `box` columns of a cases table in `bsgi analyze`."""

import numpy as np
import pytest

import bsgi
from bsgi.errors import InputError, UnsuitableError
from bsgi.reading import box_slices, read_mask, write_nrrd
from bsgi.segmentation import Breast, measure
from bsgi.tables.cases import Case
from builders.breasts import breast_view, disc
from builders.cohort_studies import rows_of, write_rows

HOT, COLD = (20, 70, 16), (-40, 50, 20)
VIEW = breast_view([HOT], contrast=2)


@pytest.fixture
def folder(tmp_path):
    arrays = {"image": VIEW.heads[0], "hot": disc(*HOT), "cold": disc(*COLD), "empty": np.zeros_like(disc(*HOT))}
    for name, pixels in arrays.items():
        write_nrrd(tmp_path / ("in" if name == "image" else "masks") / f"{name}.nrrd", pixels, VIEW.geometry)
    return tmp_path


def analysed(folder, *rows, given="in/cases.csv", **settings):
    common = {"image": "image.nrrd", "patient": "P", "side": "L", "view": "CC", "modality": "gamma"}
    write_rows(folder / "in/cases.csv", [common | {"mask": "", "box": "", "lesion_id": ""} | row for row in rows])
    out = bsgi.analyze(folder / given, folder / "out", **{"steps": "segment"} | settings).out
    return rows_of(out / "views.csv"), rows_of(out / "lesions.csv")


def test_each_row_of_an_image_gives_a_lesion_with_every_measurement(folder):
    views, lesions = analysed(folder, {"mask": "../masks/cold.nrrd", "lesion_id": "B"}, {"mask": "../masks/hot.nrrd"})
    assert [(row["status"], row["outline"]) for row in views] == [("ok", "given")]
    assert lesions[0]["lesion_id"] == "B"
    for row, direct in zip(lesions, measure(Breast(VIEW), [disc(*COLD), disc(*HOT)]).lesions, strict=True):
        assert {name: row[name] for name in direct} == {name: "" if v is None else str(v) for name, v in direct.items()}


def test_an_empty_mask_says_no_lesion_and_an_edited_one_is_measured_again(folder):
    assert analysed(folder, {"mask": "../masks/empty.nrrd"})[1] == []
    write_nrrd(folder / "masks/empty.nrrd", disc(*COLD), VIEW.geometry)
    (lesion,) = analysed(folder, {"mask": "../masks/empty.nrrd"})[1]
    assert int(lesion["area_pixels"]) == disc(*COLD).sum()


@pytest.mark.parametrize("way", [{"given": "in"}, {"ignore_masks": True}])
def test_masks_that_may_be_the_truth_are_not_taken_unasked(folder, way):
    (lesion,) = analysed(folder, {"mask": "../masks/cold.nrrd"}, **way)[1]
    assert lesion["outline"] == "automatic"
    assert float(lesion["tbr_mean"]) > 2


@pytest.mark.parametrize("box", ["22 48 34 59", "(34, 48), (22, 59)", "22.0;48.0;34.0;59.0"])
def test_the_lesion_in_a_box_is_outlined(folder, box):
    (lesion,) = analysed(folder, {"box": box})[1]
    mask = read_mask(folder / "out" / lesion["mask"], VIEW)
    assert lesion["outline"] == "box"
    assert 2 * (mask & disc(*HOT)).sum() / (mask.sum() + disc(*HOT).sum()) > 0.8


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"box": "1 2 3"}, "row 2: the box '1 2 3' is not two corners"),
        ({"box": "-1 2 3 4"}, "not two corners"),
        ({"box": "0.1 0.2 0.3 0.4"}, "not two corners"),
        ({"box": "1 2 3 4 5 6"}, "is 2D"),
        ({"box": "10 10 68 20"}, "far corner is 67 91"),
        ({"box": "62 0 66 4"}, "nothing in the box"),
        ({"mask": "lost.nrrd"}, "lost.nrrd"),
    ],
)
def test_a_bad_mark_refuses_its_image_with_the_cause(folder, row, cause):
    (view,), lesions = analysed(folder, row)
    assert (view["status"], lesions) == ("refused", [])
    assert cause in view["reason"]


def test_a_box_is_column_row_slice_and_inclusive():
    box = Case(columns={"Box": "5 2 1 3 4 1"}).box
    assert box_slices(box, (2, 5, 6), "exam") == (slice(1, 2), slice(2, 5), slice(3, 6))
    with pytest.raises(InputError, match="beyond exam"):
        box_slices(box, (6, 5, 2), "exam")


TIMES = {"mask": "../masks/hot.nrrd", "dose_mbq": "300", "duration_s": "480", "date": "2026-03-01"}


@pytest.mark.parametrize(
    ("injected", "acquired"),
    [
        ("09:10", "09:40"),
        ("12:45 pm", "1:15:00 PM"),
        ("091000", "20260301094000.000"),
        ("2026-03-01 09:10:00", "2026-03-01T09:40"),
        ("01/03/2026 9:10", "01/03/2026 9:40"),
        ("23:50", "00:20"),
    ],
)
def test_a_table_supplies_what_uptake_needs(folder, injected, acquired):
    (lesion,) = analysed(folder, TIMES | {"Injection time": injected, "acquisition_time": acquired})[1]
    activity = 300 * 0.5 ** (34 / 60 / 6.0067)  # at the middle of the acquisition
    assert float(lesion["uptake"]) == pytest.approx(float(lesion["mean_counts"]) / 0.25**2 / activity / 8, rel=1e-4)
    assert lesion["not_measured"] == "depth_mm lacks a second head, `thickness_mm`"


@pytest.mark.parametrize(
    ("cells", "lacking"),
    [
        ({"acquisition_time": "09:40", "duration_s": ""}, "uptake lacks `injection_time`, `duration_s`;"),
        ({"injection_time": "09:10"}, "uptake lacks `acquisition_time`;"),
        ({"injection_time": "10:00", "acquisition_time": "09:40"}, "an `injection_time` in the day before"),
    ],
)
def test_a_blank_measurement_says_what_it_lacked(folder, cells, lacking):
    (lesion,) = analysed(folder, TIMES | cells)[1]
    assert lesion["uptake"] == ""
    assert lacking in lesion["not_measured"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [({"acquisition_time": time}, "is not a time") for time in ("25:00", "0.38", "13:10 pm")]
    + [({"acquisition_time": "09:10", "date": ""}, "needs a day")],
)
def test_a_time_that_cannot_be_read_refuses_its_image(folder, cells, cause):
    (view,), _ = analysed(folder, TIMES | cells)
    assert cause in view["reason"]


def test_a_given_mask_is_measured_even_if_the_model_cannot_judge_the_image(folder, monkeypatch):
    def object_(*_arguments):
        raise UnsuitableError("another camera")

    monkeypatch.setattr("bsgi.detection.modality.score_views", object_)
    (view,), (lesion,) = analysed(folder, {"mask": "../masks/hot.nrrd"}, steps="detect,features")
    assert (view["status"], view["score"], lesion["score"]) == ("unsuitable", "", "")
    assert float(lesion["tbr_mean"]) > 2
    assert lesion["glcm_contrast"]


def test_an_id_without_an_outline_names_a_lone_lesion(folder):
    assert analysed(folder, {"lesion_id": "index"})[1][0]["lesion_id"] == "index"
