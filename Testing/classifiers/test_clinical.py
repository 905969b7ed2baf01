"""Targets with several classes, clinical variables, and the report's front matter."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

import bsgi
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe
from bsgi.errors import InputError
from bsgi.learning.folds import Split
from bsgi.learning.validation import HeldOut
from bsgi.learning.verdict import OWN, areas_in_folds, judge
from bsgi.tables import read_table
from builders.feature_tables import feature_columns, write_columns
from builders.training import dataset_of, loaded, validated

QUICK = {"repeats": 1, "permutations": 39, "jobs": 1}
SUBTYPES = ["HER2", "Luminal <A>", "Triple negative"]


def read(tmp_path, columns, **settings):
    return loaded(ClassifierRecipe(ClassifierSettings(**settings)), write_columns(tmp_path / "cases.csv", columns))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The subtype follows the images, and ER follows the menopause. The sheet lacks two patients and one label."""
    folder, columns, rng = tmp_path_factory.mktemp("clinical"), feature_columns(123), np.random.default_rng(1)
    codes, er = np.arange(123) % 3, columns.pop("ER")
    columns |= {"f2": columns["f2"] + 2.5 * (codes == 0), "f3": columns["f3"] + 2.5 * (codes == 1)}
    columns["Age"] = rng.integers(35, 80, 123)
    menopause = np.where(er ^ (rng.random(123) < 0.1), "Post", "pre").astype(object)
    menopause[5], menopause[6] = "her own word", ""
    sheet = {"patient": columns["patient"], "ER": ["", *er[1:]], "subtype": ["", *np.take(SUBTYPES, codes[1:])]}
    sheet = {name: values[:-2] for name, values in (sheet | {"menopause": menopause}).items()}
    cases, labels = write_columns(folder / "cases.csv", columns), write_columns(folder / "sheet.csv", sheet)
    settings = {"targets": ["subtype", "ER"], "covariates": ["age", "Menopause"], **QUICK}
    return folder, bsgi.train(cases, folder / "model", labels=labels, **settings)


def test_the_auroc_of_several_classes_is_their_mean(trained):
    figures, held = trained[1].metrics["subtype"], read_table(trained[0] / "model/held_out.csv")
    truth = np.array(held.texts("subtype"))
    areas = [roc_auc_score(truth == name, held.numbers(f"score_subtype={name}")) for name in SUBTYPES]
    assert [figures["classes"][name]["auroc"] for name in SUBTYPES] == pytest.approx(areas)
    assert figures["auroc"] == pytest.approx(np.mean(areas)) and figures["better_than_chance"]
    assert figures["confusion"] == confusion_matrix(truth, held.texts("category_subtype")).tolist()


def test_the_images_add_only_where_they_hold_a_signal(trained):
    subtype, er = trained[1].metrics.values()
    assert subtype["clinical_only"]["outdone"] and subtype["clinical_only"]["auroc"] < 0.62
    assert er["clinical_only"]["auroc"] > 0.8 > 0.65 > er["imaging_only"]["auroc"]
    assert er["auroc"] > 0.8 and "For ER, the images were not shown to add" in trained[1].card.caveat


def test_a_rival_that_falls_below_chance_is_not_outdone_by_noise():
    data = dataset_of(feature_columns(200))
    splits, noise = [Split(np.empty(0, int), np.arange(200))], data.x[:, :1]
    scores = {OWN: noise[:, 0], "clinical_only": noise[:, 0] - data.labels}
    in_folds = {name: areas_in_folds(data, splits, [own]) for name, own in scores.items()}
    figures, _ = judge([HeldOut(data, None, noise, noise[:, 0], None, None, [], in_folds)])
    assert figures["clinical_only"]["gain_ci95"][0] > 0 and not figures["clinical_only"]["outdone"]


def test_tied_clinical_scores_are_not_held_against_the_clinical_model():
    columns = feature_columns(200)
    marker = columns["ER"] ^ (np.random.default_rng(1).random(200) < 0.3)
    figures = validated(dataset_of(columns | {"f_marker": marker}, clinical_count=1))
    assert figures["clinical_only"]["auroc"] == pytest.approx(roc_auc_score(columns["ER"], marker), abs=0.005)


def test_prediction_takes_covariates_from_a_sheet_and_calls_the_likeliest_class(trained, tmp_path):
    cases, sheet, model = (trained[0] / name for name in ("cases.csv", "sheet.csv", "model"))
    assert bsgi.predict(cases, tmp_path / "without.csv", model) == {"refused": 123}
    assert "needs 'menopause'" in read_table(tmp_path / "without.csv").texts("reason")[0]
    bsgi.predict(cases, tmp_path / "scores.csv", model, labels=sheet)
    scored = read_table(tmp_path / "scores.csv")
    each = np.column_stack([scored.numbers(f"score_subtype={name}") for name in SUBTYPES])
    np.testing.assert_allclose(each.sum(axis=1), 1)
    assert scored.texts("category") == np.take(SUBTYPES, each.argmax(axis=1)).tolist()
    assert np.mean(each.argmax(axis=1) == np.arange(123) % 3) > 0.75
    assert "seen_in_training" in scored.texts("flag_codes")[1] and "rare_category" in scored.texts("flag_codes")[5]


def test_a_word_that_one_patient_has_is_not_in_the_model(trained):
    assert "own word" not in (trained[0] / "model/share/model.json").read_text("utf-8")


def test_the_report_opens_with_the_flow_and_the_cohort(trained):
    flow, report = ((trained[0] / "model" / name).read_text("utf-8") for name in ("flow.svg", "report.html"))
    for words in ("123 rows", "2 not in the label sheet", "1 with no usable label", "120 lesions of 120 patients"):
        assert words in flow
    rows = {(row["Target"], row["Characteristic"]): row for row in read_table(trained[0] / "model/cohort.csv").rows()}
    assert [rows["subtype", "Patients"][name] for name in SUBTYPES] == ["40"] * 3
    assert rows["ER", "menopause: missing"]["All"] == "1 (1%)" and ("ER", "Age") in rows
    assert "Luminal <A>" not in report and not any(word in report.lower() for word in ("biops", "malignan"))


@pytest.mark.parametrize(
    ("values", "names", "first"),
    [
        (["pos", "Negative", "+"], ["c"], [1]),
        (["2,5", "3,5"], ["c"], [2.5]),
        ([3, 1, 2], ["c", "c = 1", "c = 2", "c = 3"], [3, 0, 0, 1]),
        (["None", "Taxane", "taxane "], ["c = none", "c = taxane"], [1, 0]),
        (["2a", 1, 2], ["c = 1", "c = 2", "c = 2a"], [0, 0, 1]),
        (["NA", *range(30, 50)], ["c"], [np.nan]),
    ],
)
def test_a_covariate_is_read_as_people_write_it(tmp_path, values, names, first):
    rows = read(tmp_path, feature_columns() | {"c": (values * 60)[:60]}, covariates="c").rows
    assert rows.feature_names[12:] == names and rows.clinical_count == len(names)
    np.testing.assert_array_equal(rows.x[0, 12:], first)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"covariates": "ER"}, "is a target"),
        ({"covariates": "comment"}, "60 different values"),
        ({"covariates": "same"}, "the same for all"),
        ({"covariates": "sane"}, "Did you mean 'same'"),
        ({"covariates": "same", "recipe": "thesis"}, "takes no covariates"),
        ({"site": "f0", "drop": [f"f{n}" for n in range(1, 12)]}, "no features besides f0"),
    ],
)
def test_an_unusable_covariate_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read(
            tmp_path, feature_columns() | {"comment": [f"text {n}" for n in range(60)], "same": ["a"] * 60}, **settings
        )


@pytest.mark.parametrize(
    ("name", "values"),
    [("outcome", ["positive", "negative", "unsure"]), ("HER2", [0, 1, 2]), ("stain", ["0%", "10%", "90%"])],
)
def test_an_undecided_third_value_is_no_class(tmp_path, name, values):
    with pytest.raises(InputError, match="--positive"):
        read(tmp_path, feature_columns() | {name: values * 20}, targets=name)


def test_a_rare_class_is_named_and_left_out(tmp_path):
    found = read(tmp_path, feature_columns() | {"kind": ["Luminl", *[*range(7)] * 9][:60]}, targets="kind")
    assert found.rows.classes == {"kind": list("0123456")} and len(found.examples) == 59
    assert "'Luminl'" in found.notes and "kind" not in found.rows.feature_names


def test_ispy2_goes_in_as_published(shared_data, tmp_path):
    cases, sheet = (next((shared_data / "ispy2_tables").glob(f"{start}*")) for start in ("Multi", "ISPY2"))
    figures = bsgi.train(cases, tmp_path, labels=sheet, target="pCR", covariates=["HR", "HER2"], **QUICK).metrics["pCR"]
    assert (figures["patients"], figures["positive_patients"]) == (384, 113)
    assert figures["auroc"] == pytest.approx(0.83, abs=0.025) and figures["clinical_only"]["outdone"]
