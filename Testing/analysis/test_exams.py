"""A DCE exam through `bsgi analyze`."""

import pytest
import SimpleITK as sitk

import bsgi
from bsgi.features import preset_settings
from bsgi.features.settings import settings_cell
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import find_inputs, write_nrrd
from builders.cohort_studies import rows_of, write_cohort, write_rows, written_at
from builders.mr_dicom import write_series


def write_exam(folder):
    phases = simulate_exam(0, findings={"L": "malignant", "R": ""}).phases
    for number, (volume, name) in enumerate(zip(phases.volumes, ("pre", "post 1", "post 2"), strict=True), 2):
        write_series(folder / name, [volume], phases.geometry, number, f"t1 fs dyn {name}")
    return phases


def test_an_exam_is_one_row_beside_the_gamma_views(tmp_path):
    phases = write_exam(tmp_path / "in" / "mri")
    write_cohort(tmp_path / "in", 1)
    out = bsgi.analyze(tmp_path / "in", tmp_path / "out").out
    *views, exam = rows_of(out / "views.csv")
    assert len(views) == 4
    assert (exam["status"], exam["score"], exam["model"], exam["caveat"]) == ("ok", "", "", "For research use.")
    region = next(row for row in rows_of(out / "lesions.csv") if row["source"] == exam["source"])
    assert (region["rank"], region["side"]) == ("1", "L")
    assert sitk.ReadImage(out / region["mask"]).GetSize()[::-1] == phases.pre.shape
    assert "DCE-MRI exam" in (out / exam["report"]).read_text("utf-8")
    before = written_at(out)
    write_cohort(tmp_path / "in", 1, first=1)
    bsgi.analyze(tmp_path / "in", out)
    assert before.items() < written_at(out).items()


def test_headers_read_by_several_processes_give_the_same_exam(tmp_path):
    write_exam(tmp_path)
    (one,), (two,) = (find_inputs([tmp_path], jobs=jobs) for jobs in (1, 2))
    assert len(one.paths) > 50
    assert (one.paths, one.exam.summary()) == (two.paths, two.exam.summary())


def test_the_phases_can_be_chosen(tmp_path, bsgi_command):
    write_exam(tmp_path / "in")
    result = bsgi_command("analyze", tmp_path / "in", "--out", tmp_path / "out", "--phases", "2,3,9")
    assert (result.exit_code, "no volume '9'" in result.output) == (1, True)


def test_dukes_own_box_gives_its_tumour_with_features_of_every_phase(tmp_path, shared_data, bsgi_command):
    row = {"image": shared_data / "mri_duke_153/post1.nii.gz", "box": "45 23 60 62 41 77"}
    table, out = write_rows(tmp_path / "cases.csv", [row]), tmp_path / "out"
    assert bsgi_command("analyze", table, "--out", out, "--preset", "ibsi", "--ftv", "enhancement=50").exit_code == 0
    (lesion,), (left, right) = rows_of(out / "lesions.csv"), rows_of(out / "breasts.csv")
    assert (lesion["side"], lesion["outline"]) == ("R", "box")
    assert lesion["feature_settings"] == settings_cell(preset_settings("ibsi"))
    assert float(lesion["volume_ml"]) == pytest.approx(4.6, rel=0.1)
    assert (left["ftv_ml"], right["ftv_ml"]) == ("", lesion["ftv_ml"])
    assert {name.split("_")[0] for name in lesion if lesion[name]} >= {"pre", "late", "subtraction", "rim"}
    assert "rises by 50% or more" in (out / rows_of(out / "views.csv")[0]["report"]).read_text("utf-8")


def test_an_exam_that_may_hide_a_lesion_is_not_ok(tmp_path):
    phases = simulate_exam(1, findings={"L": "", "R": ""}).phases
    for role, volume in zip(("pre", "post1", "post2"), phases.volumes, strict=True):
        write_nrrd(tmp_path / f"in/{role}.nrrd", volume[: len(volume) // 2], phases.geometry)
    out = bsgi.analyze(tmp_path / "in", tmp_path / "out").out
    (view,) = rows_of(out / "views.csv")
    assert (view["status"], view["reason"]) == ("unsuitable", "Cannot tell: much of the breast lies outside the image.")
    assert {(row["category"], row["ftv_ml"]) for row in rows_of(out / "breasts.csv")} == {("cannot tell", "")}
    assert "No enhancing regions" not in (out / view["report"]).read_text("utf-8")


def test_only_the_index_lesion_and_regions_of_a_millilitre_are_followed(tmp_path, shared_data):
    out = bsgi.analyze(shared_data / "mri_duke_153", tmp_path, steps="segment").out
    lesions = rows_of(out / "lesions.csv")
    assert len(lesions) > 4
    followed = {row["lesion_id"] for row in rows_of(out / "response.csv")}
    assert followed == {row["lesion_id"] for row in lesions if row["rank_in_breast"] == "1"}
