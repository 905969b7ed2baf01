"""No saved model gives back a training row or one patient's value. The same attempts succeed on models of 0.2.0."""

from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

import bsgi
from bsgi.classifiers import thesis
from bsgi.learning.scaling import likely_range, quantiles
from bsgi.models.card import read_arrays, read_card
from bsgi.models.estimators import Chain, Mean, Neighbours, Radial, Trees, from_data
from bsgi.tables import read_table, write_table
from bsgi.tables.cases import read_cases
from bsgi.ultrasound import interlenghi
from bsgi.ultrasound.mass import read_masses
from bsgi.ultrasound.phantom import sonogram
from builders.feature_tables import feature_columns, write_columns
from builders.training import dataset

OLD = Path(__file__).parents[1] / "foundation" / "stored" / "0.2.0"
QUICK = {"repeats": 1, "permutations": 39, "jobs": 1}


def rows_held(step, x):
    """Follow the rows through the steps, and count those that a stored point or a tree's threshold gives away."""
    if isinstance(step, Chain):
        return sum(rows_held(each, Chain(step.steps[:at])(x)) for at, each in enumerate(step.steps))
    if isinstance(step, Mean):
        return sum(rows_held(member, x) for member in step.members)
    if isinstance(step, Radial | Neighbours):
        spacing = np.sort(cdist(x, x), axis=1)[:, 1]
        return int(
            (cdist(x, step.centres if isinstance(step, Radial) else step.points).min(axis=1) < spacing / 20).sum()
        )
    if isinstance(step, Trees):
        splits = np.flatnonzero(step.children[:, 0] != np.arange(len(step.children)))[:50]
        midpoints = (x[:, None, step.feature[splits]] + x[:, step.feature[splits]]) / 2
        return int(np.isclose(midpoints, step.threshold[splits], rtol=0, atol=1e-7).any(axis=(0, 1)).mean() > 0.5)
    return 0


def leaks(model, x):
    """How many rows, and how many single values, the saved files give back."""
    card = read_card(model)
    arrays = read_arrays(model, card)
    steps = [from_data(each["estimator"], arrays) for each in card.parameters.get("targets", [card.parameters])]
    unique = (x[:, None] == x).sum(axis=1) == 1  # a value that several patients have is no one's own
    by_feature = [array for array in arrays.values() if array.shape == x.shape[1:]]
    values = sum((np.isclose(x, array, rtol=1e-9, atol=0) & unique).sum() for array in by_feature)
    return sum(rows_held(step, x) for step in steps), int(values)


def values_of(columns, names):
    return np.column_stack([columns[name] for name in names]).astype(float)


def described(cases, model):
    rows = [read_masses(case)[0].descriptors for case in read_cases(cases)]
    return np.array([[row[name] for name in read_card(model).parameters["features"]] for row in rows])


@pytest.fixture(scope="module")
def sonograms(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("sonograms"), []
    for index in range(20):
        rows.append({"image": f"{index}.png", "mask": f"{index}m.png", "patient": index, "label": index % 2})
        for name, pixels in zip(("image", "mask"), sonogram(index, malignant=index % 2 == 1), strict=True):
            PIL.Image.fromarray(pixels).save(folder / rows[-1][name])
    write_table(folder / "cases.csv", rows)
    return folder / "cases.csv"


def test_the_attempts_succeed_on_models_that_kept_their_rows(sonograms):
    x = values_of(feature_columns(30, features=6, shift=2), [f"f{n}" for n in range(6)])
    assert leaks(OLD / "classifier-default", x) == (30, 12)
    assert leaks(OLD / "ultrasound", described(sonograms, OLD / "ultrasound"))[0] == 20
    published = thesis.fit_classifiers(x, np.arange(30) % 2, 15, seed=0)
    assert sum(bool(rows_held(step, x)) for step in published.values()) == 4


@pytest.mark.parametrize(("patients", "features"), [(61, 6), (21, 40)])
def test_a_classifier_holds_no_row_and_no_value(tmp_path, patients, features):
    columns = feature_columns(patients, features, shift=2)
    card = bsgi.train(write_columns(tmp_path / "cases.csv", columns), tmp_path / "model", **QUICK).card
    assert leaks(tmp_path / "model/share", values_of(columns, card.parameters["features"])) == (0, 0)
    assert sorted(path.name for path in (tmp_path / "model/share").iterdir()) == ["model.json", "weights.safetensors"]


def test_the_thesis_classifiers_are_saved_without_rows_and_still_learn():
    columns = feature_columns(600, features=6, shift=2)
    x, labels = values_of(columns, [f"f{n}" for n in range(6)]), columns["ER"]
    published, saved = (thesis.fit_classifiers(x[:100], labels[:100], 15, 0, to_save) for to_save in (False, True))
    for name, step in saved.items():
        assert rows_held(step, x[:100]) == 0
        right = [np.mean((each(x[100:]) > 0.5) == labels[100:]) for each in (published[name], step)]
        assert right[1] > right[0] - 0.03, name


def test_an_ultrasound_model_holds_no_row_and_no_value(sonograms, tmp_path):
    bsgi.train(sonograms, tmp_path, "ultrasound", folds=2, repeats=1, jobs=1)
    assert leaks(tmp_path, described(sonograms, tmp_path)) == (0, 0)


@pytest.mark.parametrize("kind", interlenghi.KINDS)
def test_no_kind_of_voter_holds_a_row(kind, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 20))
    data = dataset(x, np.arange(60) % 2, data=np.stack([x, x], axis=1))
    monkeypatch.setattr(interlenghi, "MEMBERS_A_FOLD", 1)
    assert rows_held(interlenghi.fit_voters(data, data, rng).estimator.votes(kind), x) == 0


def test_the_shipped_ultrasound_model_holds_none_of_its_patients(shared_data):
    table = read_table(shared_data / "ultrasound/breast_usg/cases.csv").take(range(0, 252, 12))
    model = bsgi.load_model("ultrasound")
    values = np.array([model.read(case).masses[0].values for case in read_cases(table)])
    assert leaks("ultrasound", values) == (0, 0)


@given(st.integers(10, 200), st.integers(1, 4))
def test_the_most_extreme_patient_has_no_part_in_a_saved_range(patients, rows_each):
    owners = np.arange(patients).repeat(rows_each)
    x = np.random.default_rng(patients).normal(size=(len(owners), 1))
    x[owners == 0], x[owners == 1] = 10, -10
    further = np.where(np.abs(x) == 10, 1000 * x, x)
    np.testing.assert_allclose(likely_range(x, owners), likely_range(further, owners))
    assert not np.isin(quantiles(x, [0.25, 0.5, 0.75]), x).any()


def test_a_saved_range_is_about_that_of_the_rows():
    x = np.random.default_rng(0).normal(size=(100, 500))
    np.testing.assert_allclose(
        np.mean(likely_range(x, np.arange(100)), axis=1), [x.min(0).mean(), x.max(0).mean()], rtol=0.03
    )


def test_digests_of_rows_that_could_be_guessed_are_not_shared(tmp_path):
    rng = np.random.default_rng(0)
    columns = feature_columns(40, features=2) | {"f0": rng.integers(30, 80, 40), "f1": rng.integers(5, 60, 40)}
    bsgi.train(cases := write_columns(tmp_path / "cases.csv", columns), tmp_path / "model", keep="f*", **QUICK)
    assert not read_arrays(tmp_path / "model/share", read_card(tmp_path / "model/share"))["seen"].size
    bsgi.predict(cases, tmp_path / "scores.csv", tmp_path / "model")
    assert all("seen_in_training" in codes for codes in read_table(tmp_path / "scores.csv").texts("flag_codes"))
