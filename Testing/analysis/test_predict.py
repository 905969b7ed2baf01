"""`bsgi predict`."""

import shutil

import pytest

import bsgi
from bsgi.analysis.prediction import predict
from bsgi.models.card import SIMULATED_CAVEAT
from bsgi.reading import write_nrrd
from builders.cohort_studies import rows_of, write_cohort, write_rows
from builders.nm_dicom import breast, write_nm


@pytest.fixture
def files(tmp_path):
    return write_cohort(tmp_path, 1, first=61)


def test_each_row_keeps_its_columns_and_gets_the_score_that_analyze_gives(files, tmp_path, bsgi_command):
    cases = [{"patient": "007", "image": file.relative_to(tmp_path), "label": "unsure"} for file in files]
    table = write_rows(tmp_path / "cases.csv", cases)
    result = bsgi_command("predict", table, "--model", "default", "--out", tmp_path / "scores.csv")
    assert (result.exit_code, SIMULATED_CAVEAT in result.output) == (0, True)
    rows = rows_of(tmp_path / "scores.csv")
    assert list(rows[0])[:8] == ["patient", "image", "label", "status", "reason", "flags", "score", "category"]
    assert all(row["patient"] == "007" and SIMULATED_CAVEAT in row["caveat"] for row in rows)
    analysed = rows_of(bsgi.analyze(table, tmp_path / "out", steps="detect").out / "views.csv")
    assert [(row["score"], row["category"]) for row in rows] == [(row["score"], row["band"]) for row in analysed]


def test_both_rows_of_a_view_in_two_files_get_the_score_of_both_heads(tmp_path):
    heads = [write_nm(tmp_path / f"{n}.dcm", breast(n, skew=0.2), SeriesDescription=f"LCC H{n}") for n in (1, 2)]
    table = write_rows(tmp_path / "cases.csv", [{"image": file, "dose_mbq": "?", "pre": "x"} for file in heads * 2][:3])
    predict(table, tmp_path / "scores.csv", allow_unsuitable=True)
    (both,) = bsgi.load_model().detect([bsgi.read_view(*heads)])
    assert [float(row["score"]) for row in rows_of(tmp_path / "scores.csv")] == [pytest.approx(both.score)] * 3


def test_every_row_is_listed_whatever_is_wrong_with_it(files, tmp_path, bsgi_command):
    view = bsgi.read_view(files[0])
    write_nrrd(tmp_path / "inverted.nrrd", view.heads[0].max() - view.heads[0], view.geometry)
    files[1].write_bytes(files[1].read_bytes()[:3000])
    images = [files[0], files[1], "missing.dcm", "inverted.nrrd", "", files[0]]
    table = write_rows(tmp_path / "cases.csv", [{"image": image, "patient": "a"} for image in images])
    result = bsgi_command("predict", table, "--model", "default", "--out", tmp_path / "scores.csv")
    assert (result.exit_code, "unsuitable: row 5: Unlike the images" in result.output) == (1, True)
    rows = rows_of(tmp_path / "scores.csv")
    assert [row["status"] for row in rows] == ["ok", "refused", "refused", "unsuitable", "refused", "ok"]
    assert all(row["reason"] and not row["score"] for row in rows[1:5])
    assert "duplicate of row 2" in rows[5]["flags"]
    predict(table, tmp_path / "forced.csv", allow_unsuitable=True)
    assert rows_of(tmp_path / "forced.csv")[3]["flags"].startswith("unsuitable")


def test_the_users_own_score_column_is_kept(files, tmp_path):
    cases = [{"image": files[0], "Score": "4", "input_Score": "5", "category": "BI-RADS 4"}]
    predict(write_rows(tmp_path / "cases.csv", cases), tmp_path / "scores.csv")
    (row,) = rows_of(tmp_path / "scores.csv")
    assert (row["input_input_Score"], row["input_Score"], row["input_category"]) == ("4", "5", "BI-RADS 4")
    assert 0 <= float(row["score"]) <= 1


def test_a_changed_image_is_scored_again(files, tmp_path):
    table = write_rows(tmp_path / "cases.csv", [{"image": file} for file in files[1:3]])
    predict(table, tmp_path / "scores.csv")
    before = [row["score"] for row in rows_of(tmp_path / "scores.csv")]
    shutil.copy(files[2], files[1])
    predict(table, tmp_path / "scores.csv")
    assert before[0] != before[1]
    assert [row["score"] for row in rows_of(tmp_path / "scores.csv")] == [before[1]] * 2


def test_the_table_is_never_written_over(files, tmp_path, bsgi_command):
    table = write_rows(tmp_path / "cases.csv", [{"image": files[0]}])
    before = table.read_bytes()
    assert bsgi_command("predict", table, "--model", "default", "--out", table).exit_code == 2
    assert table.read_bytes() == before


def test_scores_say_whose_they_are_where_only_the_headers_do(files, tmp_path):
    table = write_rows(tmp_path / "cases.csv", [{"image": file, "Tumour side": "L"} for file in files])
    predict(table, tmp_path / "scores.csv")
    whose = [(view.patient, view.side, view.view) for view in map(bsgi.read_view, files)]
    assert {side for _, side, _ in whose} == {"L", "R"}
    assert [(row["patient"], row["side"], row["view"]) for row in rows_of(tmp_path / "scores.csv")] == whose
