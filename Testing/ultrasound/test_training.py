from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage
from scipy.special import expit, logit
from sklearn.linear_model import Ridge

from bsgi import load_model, simulate, validate
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe, train_classifier
from bsgi.cohorts import Workers
from bsgi.core.files import read_json
from bsgi.core.progress import silent
from bsgi.errors import BSGIError, InputError
from bsgi.learning.training import read_rows
from bsgi.learning.validation import train_target
from bsgi.models.model import SEEN_IN_TRAINING
from bsgi.reading import Image
from bsgi.statistics import auroc
from bsgi.tables import read_table, write_table
from bsgi.tables.cases import Case, read_cases
from bsgi.ultrasound import interlenghi, learner
from bsgi.ultrasound.categories import birads_thresholds
from bsgi.ultrasound.phantom import sonogram
from bsgi.ultrasound.recipes import InterlenghiRecipe, UltrasoundRecipe, soft_labels
from builders.training import HERE, dataset, loaded

ALONE = Workers(1)
VOTING = InterlenghiRecipe(ClassifierSettings(recipe="interlenghi"))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("sonograms"), []
    for index in range(24):
        grey, mask = sonogram(index, malignant=index % 2 == 1)
        row = {"image": f"{index}.png", "mask": f"{index}_mask.png", "mask2": f"{index}_again.png"}
        for name, pixels in zip(row.values(), (grey, mask, ndimage.binary_dilation(mask)), strict=True):
            PIL.Image.fromarray(pixels).save(folder / name)
        labels = {"label": ("benign", "malignant")[index % 2], "verification": "biopsy" if index > 3 else "follow-up"}
        labels["BI-RADS"] = ("3", "5")[index % 2 if index > 3 else index // 2]
        rows.append(row | {"patient": f"secret{index}"} | labels)
    write_table(folder / "cases.csv", rows)
    write_table(folder / "with_gap.csv", [*rows, rows[0] | {"image": "gone.png"}])
    return folder


@pytest.fixture
def small_ensembles(monkeypatch):
    monkeypatch.setattr(interlenghi, "MEMBERS_A_FOLD", 1)
    monkeypatch.setattr(interlenghi, "ENSEMBLES", 1)


def validated(data, **settings):
    return train_target(UltrasoundRecipe(ClassifierSettings(recipe="ultrasound", repeats=1, **settings)), data, HERE)


def made_up(count=120, signal=0.0, copies=1, change=lambda x, labels: None):
    """Each patient's `copies` rows are nearly equal, so a split by row would leak."""
    rng = np.random.default_rng(0)
    labels, patients = np.arange(count) % 2, np.arange(count).repeat(copies)
    x = (rng.normal(size=(count, 30)) + signal * labels[:, None])[patients, None]
    x = x + 0.05 * rng.normal(size=(len(patients), 3, 30))
    change(x, labels)
    return dataset(x[:, 0], labels[patients], patients, x)


def test_the_command_reaches_the_default_recipe_by_itself(cohort, tmp_path, bsgi_command):
    out = tmp_path / "model"
    result = bsgi_command("train", "classifier", cohort / "with_gap.csv", "--out", out, "--repeats", 1, "--jobs", 1)
    assert result.exit_code == 1 and "gone.png does not exist" in result.stderr
    metrics, model = read_json(out / "metrics.json")["label"], load_model(out)
    assert (model.card.task, model.card.recipe) == ("ultrasound", "ultrasound")
    assert metrics["auroc"] == 1 and metrics["categories"]["3"]["malignant"] == 0
    assert metrics["biopsied"]["rows"] == 20 and len(read_table(out / "held_out.csv")) == 24
    assert "only 12 cancers" in model.card.caveat and "--site" not in model.card.caveat
    assert "BI-RADS" in (out / "cohort.csv").read_text(encoding="utf-8")
    assert "secret" not in (out / "model.json").read_text(encoding="utf-8")
    assert "Biopsied masses" in (out / "report.html").read_text(encoding="utf-8")
    benign, malignant = map(model.predict, read_cases(cohort / "cases.csv")[:2])
    assert benign.score < 0.5 < malignant.score
    redrawn = replace(read_cases(cohort / "cases.csv")[0], mask=cohort / "0_again.png")
    assert SEEN_IN_TRAINING in benign.flags and SEEN_IN_TRAINING in model.predict(redrawn).flags
    grey, mask = sonogram(24)
    assert not model.assess(Image(grey), mask).flags


def test_interlenghi_trains_votes_and_reports(cohort, tmp_path, small_ensembles):
    settings = ClassifierSettings(recipe="interlenghi")
    metrics = train_classifier(cohort / "cases.csv", tmp_path / "model", settings, workers=ALONE)["label"]
    assert len(metrics["auroc_by_kind"]) == 3 and metrics["auroc"] > 0.9
    assert 0 < len(metrics["top_predictors"]) <= 25
    assert "stable under second outlines" in (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    model = load_model(tmp_path / "model")
    assert [model.predict(case).category for case in read_cases(cohort / "cases.csv")[:2]] == ["3", "5"]
    assert SEEN_IN_TRAINING in model.predict(read_cases(cohort / "cases.csv")[0]).flags
    # Exactly 80% of benign votes is not more than 80%.
    assert [model.category(votes / 300) for votes in (59, 60)] == ["3", "4"]


def test_without_a_second_outline_perturbed_ones_stand_in(cohort):
    found = loaded(VOTING, read_table(cohort / "cases.csv").take(range(3)))
    assert len(set(found.examples[0].data[:, found.rows.feature_names.index("shape_area_px2")])) == 3


def test_a_feature_that_changes_with_the_outline_is_never_used(small_ensembles):
    def one_unstable(x, labels):
        x[:, :, 0] = np.column_stack([labels, np.random.default_rng(1).normal(size=(60, 2))])

    metrics = train_target(VOTING, made_up(60, signal=0.5, change=one_unstable), HERE).metrics
    assert metrics["stable_features"] == 29 and "echo_0" not in metrics["top_predictors"]
    with pytest.raises(BSGIError, match="Only 0 features agree"):
        train_target(VOTING, made_up(60, change=lambda x, _: np.random.default_rng(2).standard_normal(out=x)), HERE)


def test_repeated_patients_and_noise_give_chance():
    result = validated(made_up(60, copies=3))
    assert result.metrics["auroc"] < 0.65
    assert auroc(result.data.labels, result.fit.inner_scores).value < 0.65


def test_the_default_recipe_ignores_what_a_scanner_changes():
    def unsteady(x, labels):
        x[:, 1:, 0] += np.random.default_rng(1).normal(scale=5, size=(120, 2))

    estimator = validated(made_up(signal=0.3, change=unsteady), folds=2).fit.estimator
    moves = np.abs(estimator(np.eye(30) + 0.15) - estimator(np.full((1, 30), 0.15)))
    assert moves[0] < np.median(moves) / 3


def test_closed_form_ridge_equals_refitting_without_each_patient():
    rng = np.random.default_rng(0)
    design, targets, patients = rng.normal(size=(30, 50)), rng.random(30), rng.integers(0, 12, 30)
    weights = 1 / np.bincount(patients)[patients]
    coefficients, offset, held_out = learner.ridge(design, targets, weights, patients)
    assert design @ coefficients + offset == pytest.approx(Ridge().fit(design, targets, weights).predict(design))
    for patient in np.unique(patients):
        own = patients == patient
        assert held_out[own] == pytest.approx(
            Ridge().fit(design[~own], targets[~own], weights[~own]).predict(design[own])
        )


def test_a_radiologists_category_softens_the_label():
    cases = [Case(columns={"BI-RADS": text}) for text in ("2", "4C", "", "5")]
    data = made_up(4)
    examples = [replace(example, case=case) for example, case in zip(data.examples, cases, strict=True)]
    assert soft_labels(replace(data, examples=examples)).tolist() == [0, 0.925, 0, 1]


@pytest.mark.parametrize("cancers", [40, 1000, 20_000])
def test_the_categories_mean_what_the_acr_means_even_after_a_drift(cancers):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [2000, cancers])
    log_odds = rng.normal(3.5 * labels - 2, 1.2)
    fourth, fifth = logit(birads_thresholds(expit(log_odds), labels, np.ones(len(labels))).edges)
    for drift in (-0.6, 0, 0.6):
        in_3, in_5 = labels[log_odds + drift < fourth], labels[log_odds + drift >= fifth]
        assert in_3.mean() <= 0.021 and in_3.sum() <= 0.02 * cancers + 1
        assert in_5.sum() >= 0.95 * len(in_5) - 0.5


@pytest.mark.parametrize(
    ("rows", "targets", "cause"),
    [
        ([{"patient": 1, "label": 1, "area": 2}], (), "needs `image` and `mask`"),
        ([{"patient": n, "label": n % 2, "image": "a", "mask": "b"} for n in range(9)], (), "each class needs 10"),
        ([{"patient": n, "label": n % 2, "image": "a", "mask": "b"} for n in range(20)], (), "no row can be used"),
        ([{"patient": 1, "ER": 1, "PR": 0, "image": "a", "mask": "b"}], ("ER", "PR"), "one target"),
    ],
)
def test_what_cannot_be_trained_leaves_the_folder_free(tmp_path, rows, targets, cause):
    write_table(tmp_path / "cases.csv", rows)
    with pytest.raises(InputError, match=cause):
        train_classifier(tmp_path / "cases.csv", tmp_path / "model", ClassifierSettings(targets, recipe="ultrasound"))
    assert not list(tmp_path.glob("model/[!.]*"))


def test_the_folds_asked_for_are_used():
    three, usual = validated(made_up(30), folds=3), validated(made_up(30))
    assert "3-fold" in three.metrics["validation"] and "10-fold" in usual.metrics["validation"]
    assert not np.allclose(three.held_out.scores, usual.held_out.scores)


def test_a_taken_folder_is_refused_before_anything_is_measured(cohort, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    updates = []
    with pytest.raises(InputError, match="holds other files"):
        train_classifier(
            cohort / "cases.csv", tmp_path, ClassifierSettings(recipe="ultrasound"), progress=updates.append
        )
    assert not updates


def test_benign_cannot_be_the_positive_class(cohort, tmp_path):
    with pytest.raises(InputError, match="benign cannot be --positive"):
        train_classifier(cohort / "cases.csv", tmp_path, ClassifierSettings(recipe="ultrasound", positive="Benign"))


def test_the_words_choose_the_recipe_whatever_the_heading(cohort, tmp_path, bsgi_command, caplog):
    rows = [{"outcome": row.pop("label")} | row for row in read_table(cohort / "cases.csv").rows()]
    write_table(cohort / "outcome.csv", rows)
    options = ("--target", "outcome", "--permutations", 199, "--folds", 3, "--repeats", 1, "--out", tmp_path / "model")
    result = bsgi_command("train", "classifier", cohort / "outcome.csv", *options)
    assert "Recipe ultrasound" in result.output
    assert "Ignored --permutations: the recipe ultrasound does not use it" in caplog.text


def test_a_receptor_column_that_says_benign_for_some_is_not_taken_for_malignancy(cohort):
    rows = list(read_table(cohort / "cases.csv").rows())
    words = ("positive", "negative", "benign")
    write_table(cohort / "er.csv", [row | {"ER": words[number % 3]} for number, row in enumerate(rows)])
    table, settings = read_table(cohort / "er.csv"), ClassifierSettings("ER", unlabelled="benign")
    recipe = ClassifierRecipe(settings)
    assert recipe.suited_to(read_rows(recipe, table, None, silent, 1), ALONE).settings.recipe == "default"


def test_a_cancer_that_was_not_found_does_not_move_a_sites_cuts(cohort, tmp_path):
    PIL.Image.fromarray(sonogram(0, has_mass=False)[0]).save(cohort / "plain.png")
    rows = list(read_table(cohort / "cases.csv").rows())
    write_table(cohort / "missed.csv", [*rows, {"image": "plain.png", "patient": "missed", "label": "malignant"}])
    figures = validate(cohort / "missed.csv", tmp_path, "ultrasound", recalibrate=True, jobs=1)["label"]
    assert figures["false_negatives"] == 1 and "simulated" not in figures["caveat"]
    site = load_model(tmp_path / "model")
    answers = [site.predict(case).category for case in read_cases(cohort / "cases.csv")[:8]]
    assert answers[::2].count("3") >= 3 and "3" not in answers[1::2]


def test_validation_and_a_recalibrated_model_say_that_the_images_were_simulated(tmp_path, bsgi_command):
    """The table has lost its `simulated` column, so only the images' headers tell."""
    rows = read_table(simulate(tmp_path, patients=20, modality="ultrasound")).rows()
    write_table(tmp_path / "bare.csv", [{k: row[k] for k in ("image", "mask", "patient", "label")} for row in rows])
    options = ("--model", "ultrasound", "--recalibrate", "--jobs", 1, "--out", out := tmp_path / "out")
    printed = bsgi_command("validate", tmp_path / "bare.csv", *options).output
    assert all("20 of the rows are simulated" in text for text in (printed, (out / "report.html").read_text("utf-8")))
    assert "recalibrated on simulated images" in load_model(out / "model").card.caveat
