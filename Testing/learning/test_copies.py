"""The guard against one lesion under two IDs keeps true copies in one fold, and leaves independent patients alone."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import iqr
from sklearn.datasets import load_breast_cancer

from bsgi.core.identity import Identity
from bsgi.errors import InputError
from bsgi.learning.copies import joined_note, patient_groups
from bsgi.learning.examples import Example
from bsgi.learning.labels import patient_cases
from bsgi.learning.settings import RecipeSettings
from bsgi.tables import Case, read_table, write_table
from builders.training import dataset


def groups_of(x):
    return patient_groups(dataset(x, np.zeros(len(x))).examples)


def table(rng, rows, features, dimensions, noise):
    """Features that follow a few quantities, as radiomic ones follow size."""
    return rng.normal(size=(rows, dimensions)) @ rng.normal(size=(dimensions, features)) + rng.normal(
        0, noise, (rows, features)
    )


@given(st.integers(20, 400), st.integers(5, 40), st.integers(1, 8), st.sampled_from([0, 0.01, 0.05, 1]), st.booleans())
def test_independent_patients_are_left_alone(rows, features, dimensions, noise, skewed):
    x = table(np.random.default_rng(rows), rows, features, dimensions, noise)
    assert len(set(groups_of(np.exp(x / 2) if skewed else x))) == rows


def test_real_patients_a_few_from_another_scanner_and_coded_columns_are_left_alone():
    x = load_breast_cancer().data
    assert len(set(groups_of(x))) == len(x)
    x[:8] += 20 * x.std(axis=0)
    assert len(set(groups_of(x))) == len(x)
    assert len(set(groups_of(np.random.default_rng(0).integers(0, 3, (300, 6)).astype(float)))) == 300


@pytest.mark.parametrize(("features", "noise"), [(30, 0), (30, 0.01), (30, 0.1), (6, 0), (6, 0.01)])
@pytest.mark.parametrize("copies", [[8] * 40, [2] * 60, [1] * 90 + [2, 3, 20]])
def test_copies_share_a_group_and_no_one_else_does(features, noise, copies):
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(len(copies)), copies)
    groups = groups_of(rng.normal(size=(len(copies), features))[owners] + rng.normal(0, noise, (len(owners), features)))
    assert len(set(groups)) == len(set(zip(groups, owners, strict=True))) == len(copies)


def test_patients_who_were_joined_are_counted():
    assert joined_note(["a", "a", "b", "c"], np.array([0, 0, 0, 1])).startswith("2 patients")
    assert not joined_note(["a", "a", "b"], np.array([0, 0, 1]))


def test_copies_are_found_among_real_radiomic_features_and_no_one_else_is(shared_data):
    table = read_table(shared_data / "duke_tables/pyradiomics_post1_otsu_in_box.csv")
    x = np.column_stack([table.numbers(name) for name in table.columns if name.startswith("original_")])
    noise = np.random.default_rng(0).normal(0, 0.02, (20, x.shape[1])) * iqr(x, axis=0, scale="normal")
    groups = groups_of(np.vstack([x, x[:20] + noise]))
    assert len(set(groups)) == len(x) and np.array_equal(groups[:20], groups[-20:])


def test_ids_that_differ_by_a_side_or_by_zeros_share_a_fold():
    ids = ["P07_L", "P07_R", "p7", "P7 (left)", "P8L", "P8R", "P70", "PAUL"]
    groups = patient_groups([Example(Case(identity=Identity(patient))) for patient in ids]).tolist()
    assert [groups.index(group) for group in groups] == [0, 0, 0, 0, 4, 4, 6, 7]


def test_an_id_that_numbers_lesions_is_not_taken_for_the_patient(tmp_path):
    write_table(tmp_path / "t.csv", [{"ID": row, "Pt #": row // 2} for row in range(30)])
    with pytest.raises(InputError, match="Which of the two is the patient"):
        patient_cases(read_table(tmp_path / "t.csv"), RecipeSettings())
    assert len(patient_cases(read_table(tmp_path / "t.csv"), RecipeSettings(patient="Pt #"))) == 30
