import json

import numpy as np
import pytest
from safetensors.numpy import load, save
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bsgi.classifiers import thesis
from bsgi.classifiers.from_sklearn import from_sklearn
from bsgi.errors import InputError
from bsgi.models.estimators import Above, Chain, Mean, from_data, to_data

X, Y = load_breast_cancer(return_X_y=True)
SEVEN = list(thesis.classifiers(15, 300, seed=0))


def saved_and_loaded(step):
    description, arrays = to_data(step, "model")
    stored = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    return from_data(json.loads(json.dumps(description)), load(stored))


@pytest.fixture(scope="module")
def seven():
    return thesis.fit_classifiers(X[:300], Y[:300], features=15, seed=0)


@pytest.mark.parametrize("name", SEVEN)
def test_each_thesis_classifier_predicts_as_scikit_learn_after_saving(seven, name):
    classifier = SVC() if name == "Support vector machine" else thesis.classifiers(15, 300, seed=0)[name]
    reference = make_pipeline(StandardScaler(), SelectKBest(k=15), classifier).fit(X[:300], Y[:300])
    scores = saved_and_loaded(seven[name])(X[300:])
    if isinstance(classifier, SVC):
        np.testing.assert_allclose(np.log(scores / (1 - scores)), reference.decision_function(X[300:]), atol=1e-9)
    else:
        np.testing.assert_allclose(scores, reference.predict_proba(X[300:])[:, 1], atol=1e-9)
    assert np.array_equal(scores > 0.5, reference.predict(X[300:]))


def test_the_vote_is_scikit_learns(seven):
    voters = [(name, thesis.classifiers(15, 300, seed=0)[name]) for name in SEVEN[2:]]
    reference = make_pipeline(StandardScaler(), SelectKBest(k=15), VotingClassifier(voters)).fit(X[:300], Y[:300])
    vote = Mean(tuple(Chain((seven[name], Above(0.5))) for name in SEVEN[2:]))
    assert np.array_equal(saved_and_loaded(vote)(X[300:]) > 0.5, reference.predict(X[300:]))


def test_an_estimator_that_has_no_form_as_data_is_refused():
    with pytest.raises(TypeError, match="cannot be saved"):
        from_sklearn(SVC(kernel="poly").fit(X, Y))


def test_a_step_from_a_later_release_asks_for_an_update():
    with pytest.raises(InputError, match=r"Transformer.*Update"):
        from_data({"kind": "Transformer"}, {})
