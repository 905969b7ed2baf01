"""`bsgi train classifier` and `bsgi predict` on feature tables."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import bsgi
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import train_classifier
from bsgi.core.files import read_json
from bsgi.tables import read_table
from builders.feature_tables import QUICK, feature_columns, near_copies, write_columns


def train(folder, columns, **settings):
    settings = ClassifierSettings(**{"repeats": 1, "permutations": 39} | settings)
    return train_classifier(write_columns(folder / "cases.csv", columns), folder / "model", settings)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, bsgi_command):
    """ER has a planted signal, PR is noise with labels missing, and HER2 has three positives."""
    folder = tmp_path_factory.mktemp("Données 乳腺")
    columns = feature_columns(90, shift=2)
    columns["f5"][::8] = np.nan
    columns["patient"][:3] = ["007", "Zoë", "=1+1"]
    columns |= {
        "PR": np.random.default_rng(1).permutation(["pos", "neg", ""] * 30),
        "HER2": (np.arange(90) < 3).astype(int),
    }
    columns["<b>area</b>"] = columns.pop("f0")
    cases = write_columns(folder / "cases.csv", columns)
    result = bsgi_command("train", "classifier", cases, "--out", folder / "model", "--repeats", 2)
    return folder, columns, result


@pytest.fixture
def predict(trained, bsgi_command, tmp_path):
    def predict(columns, *options):
        out = tmp_path / f"scored{len(list(tmp_path.iterdir()))}.csv"
        cases = write_columns(tmp_path / "new.csv", columns)
        bsgi_command("predict", cases, "--model", trained[0] / "model", "--out", out, *options)
        return read_table(out)

    return predict


def test_a_planted_signal_is_found_and_noise_is_called_noise(trained):
    folder, _, result = trained
    metrics = read_json(folder / "model" / "metrics.json")
    er, pr = metrics["ER"], metrics["PR"]
    assert er["auroc"] > 0.85 and er["permutation_p"] == 0.005 and er["better_than_chance"]
    assert er["by_status"][0]["feature"] == "f1"
    assert er["size_only"]["feature"] == "<b>area</b>" and er["size_only"]["auroc"] < 0.7
    assert pr["auroc_ci95"][0] < 0.5 < pr["auroc_ci95"][1] and not pr["better_than_chance"]
    assert pr["positive_patients"] == pr["negative_patients"] == 30
    assert "3 positive" in metrics["HER2"]["reason"]
    assert result.exit_code == 1
    assert bsgi.load_model(folder / "model").card.warnings == ["PR is predicted no better than chance."]


def test_the_metrics_follow_from_the_held_out_table(trained):
    table = read_table(trained[0] / "model" / "held_out.csv")
    figures = read_json(trained[0] / "model" / "metrics.json")["ER"]
    labels, calls = table.labels("ER"), table.labels("category_ER")
    assert table.texts("patient")[:3] == ["007", "Zoë", "=1+1"]
    assert figures["auroc"] == pytest.approx(roc_auc_score(labels, table.numbers("score_ER")))
    assert figures["accuracy_at_half"] == np.mean((table.numbers("probability_ER") > 0.5) == labels)
    assert figures["balanced_accuracy"] == pytest.approx(roc_auc_score(labels, calls))


def test_the_report_keeps_users_text_as_text_and_the_model_names_no_patient(trained):
    report = (trained[0] / "model" / "report.html").read_text(encoding="utf-8")
    assert "<b>area" not in report and "&lt;b&gt;area" in report
    assert "no better than chance" in report and "research use" in report
    card = (trained[0] / "model" / "model.json").read_text(encoding="utf-8")
    assert "P010" not in card and "Données" not in card


def test_every_prediction_of_a_chance_model_says_so(trained, predict):
    scored = predict(trained[1])
    assert set(scored.texts("status")) == {"ok"}
    assert all("PR is predicted no better than chance" in flags for flags in scored.texts("flags"))
    assert scored.texts("score") == scored.texts("score_ER")
    assert "empty, such as f5" in scored.texts("flags")[0]


def test_a_new_process_with_shuffled_columns_and_no_scikit_learn_predicts_the_same(trained, predict, tmp_path):
    folder, columns, _ = trained
    cases = write_columns(tmp_path / "shuffled.csv", dict(reversed(columns.items())))
    program = "import sys; from bsgi.commands import main\ntry: main()\nfinally: assert 'sklearn' not in sys.modules"
    arguments = ["predict", cases, "--model", folder / "model", "--out", tmp_path / "other.csv"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert read_table(tmp_path / "other.csv").texts("score") == predict(columns).texts("score")


def test_decimal_commas_predict_the_same(trained, predict):
    german = {name: [str(value).replace(".", ",") for value in values] for name, values in trained[1].items()}
    assert predict(german).texts("score") == predict(trained[1]).texts("score")


def test_a_missing_feature_or_a_bad_cell_is_named(trained, predict):
    scored = predict({name: values for name, values in trained[1].items() if name != "f7"})
    assert set(scored.texts("status")) == {"refused"} and "f7" in scored.texts("reason")[0]
    scored = predict(trained[1] | {"f2": ["high", *trained[1]["f2"][1:]]})
    assert scored.texts("status")[:2] == ["refused", "ok"] and "'f2': 'high'" in scored.texts("reason")[0]


@pytest.mark.parametrize(("factor", "state"), [(1000, "far out of range"), (np.nan, "empty")])
def test_features_unlike_any_in_training_get_no_score_unless_allowed(trained, predict, factor, state):
    columns = {name: (values + 1) * factor if name[0] == "f" else values for name, values in trained[1].items()}
    scored = predict(columns)
    assert set(scored.texts("status")) == {"unsuitable"} and state in scored.texts("reason")[0]
    assert all("unsuitable" in flags for flags in predict(columns, "--allow-unsuitable").texts("flags"))


def test_a_row_without_the_feature_that_decides_it_gets_no_score(trained, predict):
    scored = predict(trained[1] | {"f1": [np.nan, *trained[1]["f1"][1:]]})
    assert scored.texts("status")[:2] == ["unsuitable", "ok"] and scored.texts("score")[0] == ""
    assert "ER rests on are empty, such as f1" in scored.texts("reason")[0]


def test_a_row_whose_deciding_feature_is_in_another_unit_gets_no_score(trained, predict):
    scored = predict(trained[1] | {"f1": [1500, *trained[1]["f1"][1:]]})
    assert scored.texts("status")[:2] == ["unsuitable", "ok"]
    assert "rests on are far out of range, such as f1" in scored.texts("reason")[0]


def test_a_lesion_that_the_model_learnt_from_is_flagged(trained, predict):
    flags = predict(trained[1] | {"f2": [0.123, *trained[1]["f2"][1:]]}).texts("flag_codes")
    assert "seen_in_training" not in flags[0] and "seen_in_training" in flags[-1]


def test_the_planted_feature_drives_the_prediction(trained):
    model = bsgi.load_model(trained[0] / "model")
    values = model.range.typical + 0.5
    values[model.features.index("f1")] -= 2
    name, move = next(iter(model.drivers(values, "ER").items()))
    assert name == "f1" and move < -1


@pytest.mark.parametrize("own_ids", [False, True])
def test_eight_near_copies_a_patient_validate_at_chance(tmp_path, own_ids):
    columns = near_copies(feature_columns(40, features=30))
    if own_ids:
        columns["patient"] = [f"row {number}" for number in range(320)]
    figures = train(tmp_path, columns)["ER"]
    low, high = figures["auroc_ci95"]
    assert low < 0.5 < high and high - low > 0.3, "as wide as for 40 patients, not 320"
    assert not figures["better_than_chance"]
    assert figures["positive_patients"] == figures["negative_patients"] == (160 if own_ids else 20)


def test_a_feature_that_decides_the_label_is_reported(tmp_path):
    columns = feature_columns(80)
    train(tmp_path, columns | {"ER": (columns["f3"] > 0).astype(int)})
    assert "f3 alone" in bsgi.load_model(tmp_path / "model").card.caveat


def test_five_positives_are_enough_and_four_are_refused_before_the_folder_is_used(tmp_path, bsgi_command):
    few = write_columns(tmp_path / "few.csv", feature_columns(50, positive_share=0.08))
    result = bsgi_command("train", "classifier", few, "--out", tmp_path / "model", *QUICK)
    assert result.exit_code == 2 and "4 positive" in result.output
    assert train(tmp_path, feature_columns(50, shift=4, positive_share=0.1))["ER"]["better_than_chance"]
    assert "only 5 positive" in bsgi.load_model(tmp_path / "model").card.caveat


def test_another_run_does_not_overwrite_a_model(trained, bsgi_command):
    folder = trained[0]
    result = bsgi_command("train", "classifier", folder / "cases.csv", "--out", folder / "model", "--seed", 1)
    assert result.exit_code == 2 and "seed" in result.output


def test_workers_give_the_model_that_one_process_gives(tmp_path):
    cases = write_columns(tmp_path / "cases.csv", feature_columns(shift=1))
    alone, shared = (bsgi.train(cases, tmp_path / str(jobs), jobs=jobs, repeats=1, permutations=39) for jobs in (1, 2))
    assert alone.card.weights_checksum == shared.card.weights_checksum
    assert alone.metrics["ER"]["auroc"] == shared.metrics["ER"]["auroc"]


def test_a_cancelled_run_leaves_no_model(tmp_path):
    def cancel(update):
        if update.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_classifier(write_columns(tmp_path / "cases.csv", feature_columns()), tmp_path / "model", progress=cancel)
    assert not (tmp_path / "model" / "model.json").exists()


def test_the_thesis_recipe_compares_its_64_configurations_and_saves_the_one_it_tested(tmp_path, bsgi_command):
    figures = train(tmp_path, feature_columns(60, features=30, shift=3), recipe="thesis", repeats=None)["ER"]
    grid = {(row["classifier"], row["features"], row["folds"]) for row in figures["comparison"]}
    assert len(grid) == 64 and {cell[1:] for cell in grid} == {(n, k) for n in (15, 25) for k in (3, 5, 10, 15)}
    best = max(row["validation_balanced_accuracy"] for row in figures["comparison"])
    assert figures["chosen"]["validation_balanced_accuracy"] == best
    bsgi_command("predict", tmp_path / "cases.csv", "--model", tmp_path / "model", "--out", tmp_path / "scored.csv")
    tested, scored = read_table(tmp_path / "model" / "held_out.csv"), read_table(tmp_path / "scored.csv")
    assert len(tested) == 18 and figures["auroc"] > 0.8
    rows = [scored.texts("patient").index(patient) for patient in tested.texts("patient")]
    np.testing.assert_allclose(scored.numbers("score")[rows], tested.numbers("probability_ER"))


def test_duke_er_and_pr_from_the_original_workbook(shared_data, tmp_path):
    duke = shared_data / "duke_tables"
    settings = ClassifierSettings(targets=("ER", "PR"), repeats=1, permutations=39)
    labels = duke / "Clinical_and_Other_Features.xlsx"
    metrics = train_classifier(duke / "pyradiomics_post1_otsu_in_box.csv", tmp_path, settings, labels=labels)
    assert [metrics[name]["positive_patients"] for name in ("ER", "PR")] == [686, 598]
    assert metrics["ER"]["commoner_class_accuracy"] == pytest.approx(0.744, abs=0.001)
    for figures in metrics.values():
        assert 0.57 < figures["auroc"] < 0.66 and figures["better_than_chance"]
