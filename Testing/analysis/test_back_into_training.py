"""A run's `cases.csv`, folders as tables, and the review that leads to them."""

import shutil

import pytest

import bsgi
from bsgi.analysis import correct_outlines, list_views, open_view, retrain
from bsgi.analysis.doubt import doubt
from bsgi.classifiers.changes import changes_by_lesion
from bsgi.errors import InputError
from bsgi.reading import read_mask
from bsgi.tables import read_table
from builders.breasts import disc
from builders.cohort_studies import rows_of, write_cohort, write_rows
from builders.therapy import visit, write_series

A, B = (25, 55, 18), (-35, 85, 16)


def analysed(table, out, **settings):
    return bsgi.analyze(table, out, steps="segment", **settings).out


def cells(path, *columns):
    return [tuple(row[name] for name in columns) for row in rows_of(path)]


def test_cases_hold_the_current_outlines_and_labels_but_nothing_personal(tmp_path):
    views = [view for patient in "PQRS" for view in visit(0, [A], patient=patient)]
    columns = {"Label": ["", "", "", "benign"], "ER status": ["90%", "", "5%", ""], "Name": ["Jane Doe"] * 4}
    columns |= {"Diagnosis date": ["1970-03-04"] * 4, "dose_mbq": [300] * 4}
    out = analysed(write_series(tmp_path / "in", views, **columns), tmp_path / "out")
    sources = [row["source"] for row in list_views(out)]
    correct_outlines(out, sources[0], [disc(*A), disc(*B)])
    correct_outlines(out, sources[1], [])
    assert cells(out / "cases.csv", "patient", "label", "lesion_id", "outline", "ER status", "dose_mbq") == [
        ("P", "1", "P-L1", "corrected", "", "300.0"),
        ("P", "1", "P-L2", "corrected", "", "300.0"),  # the ER status may be either lesion's
        ("Q", "0", "", "corrected", "", "300.0"),
        ("R", "", "R-L1", "automatic", "5%", "300.0"),
        ("S", "benign", "S-L1", "automatic", "", "300.0"),
    ]
    assert (read_mask(out / rows_of(out / "cases.csv")[1]["mask"], views[0]) == disc(*B)).all()
    for path in (out / "cases.csv", *out.glob("studies/*/study.json")):
        assert not [text for text in ("Jane", "1970") if text in path.read_text("utf-8")]
    again = analysed(out / "cases.csv", tmp_path / "again")
    measured = [row for row in cells(again / "lesions.csv", "lesion_id", "tbr_mean") if row[0][0] != "Q"]
    assert measured == cells(out / "lesions.csv", "lesion_id", "tbr_mean")


def test_each_lesion_of_an_image_keeps_its_own_label_and_its_id_through_a_correction(tmp_path):
    (first,), (second,) = (
        rows_of(write_series(tmp_path / n, visit(0, [A, B]), [[spot]])) for n, spot in zip("ab", (A, B), strict=True)
    )
    rows = [
        first | {"label": "benign", "lesion": "upper"},
        second | {"mask": "../b/0-mask.nrrd", "label": "malignant", "lesion": "lower"},
    ]
    out = analysed(write_rows(tmp_path / "a/cases.csv", rows), tmp_path / "out")
    expected = [("upper", "benign"), ("lower", "malignant")]
    assert cells(out / "cases.csv", "lesion_id", "label") == expected
    correct_outlines(out, list_views(out)[0]["source"], [disc(*B[:2], 22), disc(*A[:2], 12)])
    assert cells(out / "cases.csv", "lesion_id", "label") == expected[::-1]


def test_a_match_is_corrected_with_the_outlines_and_carried_to_another_run(tmp_path):
    table = write_series(tmp_path / "in", [*visit(0, [A]), *visit(1, [B])])
    out = analysed(table, tmp_path / "out")
    source = list_views(out)[1]["source"]
    opened = open_view(out, source, compare=True)
    assert [(each["visit"], each["lesion_ids"]) for each in (opened["other_visit"], opened)] == [
        (1, ["P-L1"]),
        (2, ["P-L2"]),
    ]
    with pytest.raises(InputError, match="1 outlines and 2 lesion IDs"):
        correct_outlines(out, source, opened["masks"], lesion_ids=["a", "b"])
    correct_outlines(out, source, opened["masks"], lesion_ids=["P-L1"])
    with pytest.raises(InputError, match="not the results folder"):
        analysed(table, tmp_path / "next", corrections=tmp_path / "in")
    for folder in (out, analysed(table, tmp_path / "next", corrections=out)):
        assert cells(folder / "response.csv", "lesion_id", "change") == [("P-L1", "baseline"), ("P-L1", "stable")]
    correct_outlines(out, source, [disc(0, 30, 12)])
    (out / "views.csv").unlink()
    assert "P-L1 was not used" in bsgi.analyze(table, out, steps="segment").notes[0]


def test_predict_takes_a_folder_of_images_or_of_results(tmp_path, bsgi_command):
    write_cohort(tmp_path / "in", 1, first=61)
    out = bsgi.analyze(tmp_path / "in", tmp_path / "out", steps="detect,segment").out
    expected = {(row["side"], row["view"]): float(row["score"]) for row in rows_of(out / "views.csv")}
    for folder in ("in", "out"):
        scores = tmp_path / f"{folder}.csv"
        assert bsgi_command("predict", tmp_path / folder, "--model", "default", "--out", scores).exit_code == 0
        assert {(row["side"], row["view"]): float(row["score"]) for row in rows_of(scores)} == pytest.approx(
            expected, abs=0.15
        )
    with pytest.raises(InputError, match="has a label"):
        bsgi.train(out, tmp_path / "model", "detector")
    with pytest.raises(InputError, match="Accept or correct"):
        retrain(out)
    shutil.rmtree(out)
    with pytest.raises(InputError, match="to its end"):
        retrain(out)


def test_retraining_leaves_out_the_outlines_that_nobody_has_seen(tmp_path, monkeypatch):
    views = [view for patient in "PQR" for view in visit(0, [A], patient=patient)]
    out = analysed(write_series(tmp_path / "in", views, label=["", "1", ""]), tmp_path / "out")
    correct_outlines(out, list_views(out)[0]["source"], [disc(*A)])
    monkeypatch.setattr("bsgi.analysis.retraining.train", lambda table, *_, **settings: (table, settings["start"]))
    _, (table, start) = retrain(out)
    assert [(row["patient"], bool(row["mask"])) for row in table.rows()] == [("P", True), ("Q", False)]
    assert start == "default"


def test_doubt_is_highest_where_score_and_outlines_disagree_and_ends_with_a_review():
    sure = {"status": "ok", "score": 0.99, "band": "high", "lesion_count": 1}
    changes = ({"lesion_count": 0}, {"score": 0.6}, {"flags": ["motion"]}, {}, {"outline": "corrected"})
    doubts = [doubt(sure | change) for change in changes]
    assert doubts == sorted(set(doubts), reverse=True)


def test_changes_become_a_row_a_lesion_and_a_missed_visit_shifts_nothing(tmp_path):
    views = [*visit(0, [A]), *visit(1, [A, B]), *visit(2, []), *visit(0, [A], patient="Q"), *visit(2, [], patient="Q")]
    out = analysed(write_series(tmp_path / "in", views, visit=["pre", "mid", "post", "pre", "post"]), tmp_path / "out")
    p, q = changes_by_lesion(read_table(out / "response.csv")).rows()
    assert (p["lesion_id"], q["lesion_id"]) == ("P-L1", "Q-L1")
    assert [row["visit_post_size_change_percent"] for row in (p, q)] == ["-100.0"] * 2
    assert abs(float(p["visit_mid_size_change_percent"])) < 15
    assert q["visit_mid_size_change_percent"] == ""
