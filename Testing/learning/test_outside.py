"""`bsgi validate`: a finished model on another site's cases."""

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import bsgi
from bsgi.core.files import read_json
from bsgi.errors import InputError
from bsgi.tables import read_cases, read_table
from builders.feature_tables import site_columns, write_columns

TRAINING = site_columns({"A": 0.5, "B": 0.6})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    bsgi.train(write_columns(folder / "cases.csv", TRAINING), folder / "model", repeats=1, permutations=39, jobs=1)
    return folder / "model"


@pytest.fixture(scope="module")
def outside(model, tmp_path_factory, bsgi_command):
    """A new scanner with far fewer positives, whose labels are in a sheet under another heading."""
    folder, columns = tmp_path_factory.mktemp("outside"), site_columns({"Z": 0.15}, each=200, seed=1)
    sheet = write_columns(folder / "sheet.csv", {"patient": columns["patient"], "Receptor": columns.pop("ER")})
    cases, out = write_columns(folder / "cases.csv", columns), folder / "out"
    command = ("validate", cases, "--model", model, "--labels", sheet, "--target", "receptor", "--out", out)
    return folder, bsgi_command(*command), (out / "model").exists(), bsgi_command(*command, "--recalibrate")


def test_one_command_scores_reports_calibration_and_offers_to_recalibrate(outside):
    folder, first, was_saved, _ = outside
    figures, scores = read_json(folder / "out/metrics.json")["ER"], read_table(folder / "out/scores.csv")
    labels = read_table(folder / "sheet.csv").labels("Receptor")
    assert figures["auroc"] == pytest.approx(roc_auc_score(labels, scores.numbers("score")))
    assert figures["brier"] == pytest.approx(brier_score_loss(labels, scores.numbers("score")))
    assert figures["sensitivity"] == scores.labels("category")[labels == 1].mean()
    assert [each["category"] for each in figures["categories"]] == ["negative", "positive"]
    assert figures["miscalibrated"] and figures["recalibrated"]["brier"] < 0.7 * figures["brier"]
    assert first.exit_code == 0 and "--recalibrate" in first.output and not was_saved


def test_the_recalibrated_model_is_calibrated_for_a_single_new_patient_of_that_site(outside, model):
    recalibrated, columns = bsgi.load_model(outside[0] / "out/model"), site_columns({"Z": 0.15}, each=300, seed=2)
    found = [recalibrated.predict(case) for case in read_cases(write_columns(outside[0] / "n.csv", columns), None)]
    scores = [each.score for each in found]
    assert np.mean(scores) == pytest.approx(0.15, abs=0.03) and roc_auc_score(columns["ER"], scores) > 0.8
    assert recalibrated.cut_off() == pytest.approx(0.15) and not any("site" in f.code for f in found[0].flags)
    assert recalibrated.card.training["recalibration"]["original"] == bsgi.load_model(model).card.checksum


def test_a_recalibrated_model_knows_its_own_cohort_and_is_not_recalibrated_again(outside, tmp_path):
    folder = outside[0]
    options = {"labels": folder / "sheet.csv", "target": "Receptor", "recalibrate": True}
    with pytest.raises(InputError, match="start from the original"):
        bsgi.validate(folder / "cases.csv", tmp_path, folder / "out/model", **options)
    assert "on these same cases" in (tmp_path / "report.html").read_text("utf-8")


def test_training_rows_and_broken_rows_are_no_part_of_the_test(model, tmp_path):
    new = site_columns({"A": 0.2}, each=30, seed=3)
    columns = {name: [*new[name], *TRAINING[name][:25]] for name in new}
    columns["f0"][0] = "high"
    figures = bsgi.validate(write_columns(tmp_path / "cases.csv", columns), tmp_path / "out", model)["ER"]
    assert (
        figures["patients"] == 29 and len(figures["left_out"]) == 1 and "each needs 10" in figures["cannot_recalibrate"]
    )
    assert "25 that trained the model" in (tmp_path / "out/flow.svg").read_text("utf-8")
    with pytest.raises(InputError, match="trained on 120 of the rows"):
        bsgi.validate(write_columns(tmp_path / "own.csv", TRAINING), tmp_path / "own", model)


def test_a_model_that_fails_at_a_site_is_not_recalibrated(model, tmp_path):
    cases = write_columns(tmp_path / "cases.csv", site_columns({"Z": 0.5}, shift=0, seed=4))
    with pytest.raises(InputError, match="no better than chance here"):
        bsgi.validate(cases, tmp_path / "out", model, recalibrate=True)
    assert not (tmp_path / "out/model").exists()


def test_a_slip_is_found_before_anything_is_scored(model, tmp_path):
    columns = site_columns({"Z": 0.5})
    cases = write_columns(tmp_path / "cases.csv", columns)
    for options, message in (
        ({"positive": "yess"}, "no row of ER"),
        ({"folds": 3}, "no setting"),
        ({"site": "x"}, "'x'"),
    ):
        with pytest.raises(InputError, match=message):
            bsgi.validate(cases, tmp_path / "out", model, **options)
    columns["truth"] = columns.pop("ER")
    with pytest.raises(InputError, match="--target"):
        bsgi.validate(write_columns(cases, columns), tmp_path / "out", model)
    assert not (tmp_path / "out").exists()
