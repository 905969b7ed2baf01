"""A DCE exam through `bsgi analyze`."""

import SimpleITK as sitk

import bsgi
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import find_inputs
from builders.cohort_studies import rows_of, write_cohort, written_at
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
