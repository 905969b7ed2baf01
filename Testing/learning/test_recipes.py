"""What every recipe gets from `train` and `predict`, shown on one that knows nothing but loading and fitting."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import bsgi
from bsgi.classifiers.model import Classifier
from bsgi.core.registry import RECIPES
from bsgi.errors import InputError
from bsgi.reading import Geometry, write_nrrd
from bsgi.tables import read_table
from builders.feature_tables import QUICK, feature_columns, write_columns


@pytest.fixture(autouse=True)
def registered():
    RECIPES["brightness/default"] = "toys.toy_recipe:BrightnessRecipe"
    yield
    del RECIPES["brightness/default"]


@pytest.fixture
def cases(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(32):
        write_nrrd(path := tmp_path / f"{number}.nrrd", rng.normal(9 + number % 2 / 4, 1, (8, 8)), Geometry((2, 2)))
        rows.append({"image": path, "patient": f"P{number}", "label": ("benign", "malignant")[number % 2]})
    return pd.DataFrame(rows)


def test_a_recipe_from_one_file_is_trained_validated_and_used(cases, tmp_path):
    trained = bsgi.train(cases[:30], tmp_path / "model", "brightness", jobs=1)
    held_out, figures = read_table(tmp_path / "model/held_out.csv"), trained.metrics["label"]
    assert figures["auroc"] == pytest.approx(roc_auc_score(held_out.labels("label"), held_out.numbers("score")))
    assert figures["better_than_chance"] and "5-fold" in (tmp_path / "model/report.html").read_text("utf-8")
    write_nrrd(tmp_path / "0.nrrd", np.zeros((8, 8)), Geometry((2, 2)))
    assert bsgi.predict(cases, tmp_path / "scores.csv", tmp_path / "model") == {"ok": 31, "unsuitable": 1}
    scored = read_table(tmp_path / "scores.csv")
    assert scored.texts("flag_codes") == ["", *["seen_in_training"] * 29, "", ""]
    assert roc_auc_score(scored.labels("label")[1:], scored.numbers("score")[1:]) > 0.8


def test_repeats_count_once_copies_share_a_fold_and_contradictions_are_left_out(cases, tmp_path):
    copies = cases[:10].assign(patient=[f"other {n}" for n in range(10)])
    table = pd.concat([cases, cases[12:14], copies, cases[20:21].assign(label="malignant")])
    trained = bsgi.train(table, tmp_path / "model", "brightness", jobs=1)
    assert trained.left_out == ["Rows 22, 46: the same input has both labels."]
    assert [note.split()[0] for note in trained.notes] == ["2", "20"]
    assert trained.metrics["label"]["rows"] == trained.metrics["label"]["patients"] == 41
    held_out = pd.read_csv(tmp_path / "model/held_out.csv")
    assert held_out.groupby("source")["fold"].nunique().max() == 1


def test_a_finished_training_is_returned_and_a_refused_one_frees_its_folder(cases, tmp_path):
    with pytest.raises(InputError, match="no row can be used"):
        bsgi.train(cases.assign(image="gone.nrrd"), tmp_path / "model", "brightness", jobs=1)
    first, updates = bsgi.train(cases, tmp_path / "model", "brightness", jobs=1), []
    assert bsgi.train(cases, tmp_path / "model", "brightness", progress=updates.append) == first and not updates
    with pytest.raises(InputError, match="different cases"):
        bsgi.train(cases[1:], tmp_path / "model", "brightness")
    assert bsgi.load_model(tmp_path / "model").card == first.card


def test_a_sheet_joins_by_its_own_id_column_and_the_join_is_told(tmp_path, bsgi_command):
    columns = feature_columns(30, shift=3)
    sheet = {"chart": [*columns["patient"][2:], "someone else"], "ER": [*columns.pop("ER")[2:], 1]}
    columns["who"] = columns.pop("patient")
    cases, sheet = write_columns(tmp_path / "cases.csv", columns), write_columns(tmp_path / "sheet.csv", sheet)
    named = ("--labels", sheet, "--patient", "who", "--labels-patient", "chart")
    result = bsgi_command("train", "classifier", cases, *named, "--out", tmp_path / "model", *QUICK)
    told = "Joined on who = chart. Rows with no partner: 2 of 30 in cases.csv, and 1 of 29 in sheet.csv."
    assert told in result.output and told in (tmp_path / "model/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"), [({"recipe": "magic"}, "no recipe 'magic'"), ({"epoch": 2}, "'epoch'")]
)
def test_an_unknown_recipe_or_setting_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        bsgi.train("cases.csv", tmp_path, **options)


def test_a_model_of_another_kind_is_refused_by_name():
    with pytest.raises(InputError, match="is a model for ultrasound"):
        Classifier.load("ultrasound")


def test_any_model_is_validated_and_one_that_takes_no_curve_says_so(cases, tmp_path):
    bsgi.train(cases[:10], tmp_path / "model", "brightness", jobs=1)
    with pytest.raises(InputError, match="of a kind that cannot be recalibrated"):
        bsgi.validate(cases, tmp_path / "out", tmp_path / "model", recalibrate=True, jobs=1)
    assert "22 cases of 22 patients" in (tmp_path / "out/flow.svg").read_text("utf-8")
