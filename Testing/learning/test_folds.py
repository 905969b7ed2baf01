import numpy as np
from hypothesis import given, strategies as st

from bsgi.learning.folds import assign_folds, patient_splits, patient_weights, permute_labels

cohorts = st.lists(st.tuples(st.integers(0, 1), st.integers(1, 4)), min_size=6, max_size=40)


def rows_of(cohort):
    labels, counts = np.array(cohort).T
    return np.repeat(labels, counts), np.repeat([f"p{number}" for number in range(len(cohort))], counts)


@given(cohorts, st.integers(2, 8))
def test_each_repeat_tests_every_row_once_and_splits_no_patient(cohort, folds):
    labels, patients = rows_of(cohort)
    splits = patient_splits(labels, patients, folds, np.random.default_rng(0), repeats=2)
    assert np.array_equal(np.bincount(np.concatenate([test for _, test in splits])), [2] * len(labels))
    for train, test in splits:
        assert len(train) + len(test) == len(labels)
        assert not set(patients[train]) & set(patients[test])


@given(cohorts, st.integers(2, 8))
def test_folds_differ_by_at_most_one_patient_of_each_class(cohort, folds):
    labels, patients = rows_of(cohort)
    fold = assign_folds(labels, patients, folds, np.random.default_rng(1))
    for label in (0, 1):
        assert np.ptp([len(set(patients[(fold == each) & (labels == label)])) for each in range(folds)]) <= 1


@given(cohorts)
def test_permutations_move_whole_patients(cohort):
    labels, patients = rows_of(cohort)
    permuted = permute_labels(labels, patients, 20, np.random.default_rng(2))
    np.testing.assert_allclose(patient_weights(patients) @ permuted, sum(label for label, _ in cohort))
    assert all(np.ptp(permuted[patients == patient], axis=0).max() == 0 for patient in set(patients))
