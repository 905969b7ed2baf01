"""The voters of the `interlenghi` recipe: three kinds, each fitted on eight folds and tuned on a ninth."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

from bsgi.classifiers.from_sklearn import pooled_trees, unchecked
from bsgi.classifiers.stability import STABLE_ICC, feature_icc
from bsgi.errors import InputError
from bsgi.learning.examples import Dataset
from bsgi.learning.folds import assign_folds
from bsgi.learning.recipe import Fit
from bsgi.learning.scaling import fit_standardiser, stand_ins
from bsgi.models.estimators import Above, Affine, Chain, Columns, Mean, Neighbours, Step

FOLDS, ENSEMBLES, MEMBERS_A_FOLD = 10, 3, 10
TOP_PREDICTORS = 25
KINDS = ("random forest", "support vector machine", "nearest neighbours")
_ICC_MASSES = 50
_COMPONENTS = (7, 12, 17)  # the paper's machines kept 7 to 17
_CANDIDATE_COMPONENTS = 30
_COSTS = (0.001, 0.003, 0.01, 0.03, 0.1)  # the paper's were 0.001 to 0.018
_NEIGHBOURS = (3, 5, 9, 15)
_TREES, _DEPTHS = 25, (3, 6)

_Candidate = tuple[Step, np.ndarray]  # a vote, and each feature's relevance to it


class Labelled(NamedTuple):
    x: np.ndarray  # standardised
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Voter:
    vote: Step  # 1 for malignant
    tuning_accuracy: float  # balanced
    relevance: np.ndarray  # of each feature


class FoldVoters(NamedTuple):
    """The voters of every kind that never saw one test fold."""

    prepare: Step
    stable_names: np.ndarray
    members: dict[str, list[Voter]]

    def votes(self, kind: str) -> Step:
        return Chain((self.prepare, Mean(tuple(member.vote for member in self.members[kind]))))


def fit_voters(train: Dataset, test: Dataset, rng: np.random.Generator) -> Fit:
    """The scores have a column for each kind, until `best_kind` chooses one."""
    outlines = np.array([example.data for example in train.examples])
    repeated = rng.permutation(np.flatnonzero(np.isfinite(outlines[:, 1:]).any(axis=(1, 2))))[:_ICC_MASSES]
    stable = np.flatnonzero(feature_icc(outlines[repeated].swapaxes(0, 1)) > STABLE_ICC)
    if len(stable) < 2:
        raise InputError(f"Only {len(stable)} features agree between outlines (ICC above {STABLE_ICC}).")
    prepare = Chain((Columns(stable), fit_standardiser(train.x[:, stable])))
    voters = FoldVoters(prepare, np.array(train.feature_names)[stable], {kind: [] for kind in KINDS})
    x, labels = prepare(train.x), train.labels
    for _ in range(MEMBERS_A_FOLD):
        tune, seed = assign_folds(labels, train.groups, FOLDS - 1, rng) == 0, int(rng.integers(2**31))
        for kind, member in _fit_members(
            Labelled(x[~tune], labels[~tune]), Labelled(x[tune], labels[tune]), seed
        ).items():
            voters.members[kind].append(member)
    return Fit(voters, np.column_stack([voters.votes(kind)(test.x) for kind in KINDS]))


def best_kind(fits: list[Fit]) -> list[Fit]:
    """The folds' fits, and then their ensemble. The kind is chosen on the tuning folds, never on the test folds."""
    folds: list[FoldVoters] = [fit.estimator for fit in fits]
    tuning = {kind: np.mean([m.tuning_accuracy for fold in folds for m in fold.members[kind]]) for kind in KINDS}
    best = max(KINDS, key=tuning.__getitem__)
    relevant = [f.stable_names[np.argsort(-m.relevance)[:TOP_PREDICTORS]] for f in folds for m in f.members[best]]
    often_relevant = Counter(np.concatenate(relevant).tolist()).most_common(TOP_PREDICTORS)
    stable = Counter(name for fold in folds for name in fold.stable_names)
    details = {
        "kind": best,
        "tuning_accuracy": tuning,
        "stable_features": sum(2 * count > len(folds) for count in stable.values()),
        "top_predictors": {name: count / len(relevant) for name, count in often_relevant},
    }
    ensemble = Fit(Mean(tuple(fold.votes(best) for fold in folds)), np.empty(0), details=details)
    return [*(replace(fit, scores=fit.scores[:, KINDS.index(best)], notes=list(fit.scores)) for fit in fits), ensemble]


def _fit_members(train: Labelled, tune: Labelled, seed: int) -> dict[str, Voter]:
    """The best voter of each kind."""
    components = _ranked_components(*train)
    candidates = (_forests(train, seed), _machines(train, *components), _neighbourhoods(train, components[0]))
    with unchecked():
        return {kind: _best(each, tune) for kind, each in zip(KINDS, candidates, strict=True)}


def _forests(train: Labelled, seed: int) -> Iterator[_Candidate]:
    for depth in _DEPTHS:
        forest = RandomForestClassifier(_TREES, max_depth=depth, class_weight="balanced", random_state=seed)
        trees = pooled_trees(forest, *train)
        # The forest's own property sends each tree through joblib, which costs more than the sum.
        importance = np.sum([tree.tree_.compute_feature_importances() for tree in forest.estimators_], axis=0)
        yield Chain((trees, Above(0.5))), importance


def _machines(train: Labelled, axes: np.ndarray, centre: np.ndarray) -> Iterator[_Candidate]:
    balanced = dict(enumerate(len(train.labels) / (2 * np.bincount(train.labels))))
    for count, cost in product(_COMPONENTS, _COSTS):
        points = (train.x - centre) @ axes[:, :count]
        machine = SVC(kernel="linear", C=cost, class_weight=balanced).fit(points, train.labels)
        weights = axes[:, :count] @ machine.coef_[0]
        yield Chain((Affine(weights, float(machine.intercept_[0] - centre @ weights)), Above(0.0))), np.abs(weights)


def _neighbourhoods(train: Labelled, axes: np.ndarray) -> Iterator[_Candidate]:
    """The neighbours are stand-ins for each class's masses, since a saved model must not hold the masses."""
    projected, counts = train.x @ axes[:, : max(_COMPONENTS)], np.bincount(train.labels)
    points = np.vstack([stand_ins(projected[train.labels == label], count) for label, count in enumerate(counts)])
    for count, neighbours in product(_COMPONENTS, _NEIGHBOURS):
        project = Affine(axes[:, :count])
        nearest = Neighbours(
            points[:, :count].astype(np.float32), np.repeat(np.arange(2, dtype=np.int8), counts), neighbours
        )
        # The paper's classes were of equal size; the share of cancers stands in for its one half.
        yield Chain((project, nearest, Above(float(train.labels.mean())))), np.abs(axes[:, :count]).mean(axis=1)


def _ranked_components(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal axes as columns, by falling Fisher discriminant ratio, and the centre that they pass through."""
    centre = x.mean(axis=0)
    axes = np.linalg.svd(x - centre, full_matrices=False).Vh[:_CANDIDATE_COMPONENTS].T
    benign, malignant = ((x[labels == label] - centre) @ axes for label in (0, 1))
    ratio = (benign.mean(axis=0) - malignant.mean(axis=0)) ** 2 / (benign.var(axis=0) + malignant.var(axis=0) + 1e-12)
    return axes[:, np.argsort(-ratio, kind="stable")], centre


def _best(candidates: Iterable[_Candidate], tune: Labelled) -> Voter:
    """Of equally good candidates the first, which is the simplest."""
    x, labels = tune

    def accuracy(vote: Step) -> float:
        right = vote(x) == labels
        return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))

    members = (Voter(vote, accuracy(vote), relevance) for vote, relevance in candidates)
    return max(members, key=lambda member: member.tuning_accuracy)
