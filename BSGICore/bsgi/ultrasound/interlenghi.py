"""The recipe of Interlenghi et al. (Diagnostics 2022): ensembles that vote on IBSI features that are stable."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bsgi.classifiers.estimators import Chain, Columns, Mean, Step
from bsgi.classifiers.scaling import fit_standardiser
from bsgi.classifiers.stability import STABLE_ICC, feature_icc
from bsgi.cohorts import Workers, run_tasks
from bsgi.core.progress import Progress
from bsgi.errors import InputError
from bsgi.learning.folds import Split, assign_folds, patient_splits
from bsgi.ultrasound.categories import choose_thresholds
from bsgi.ultrasound.dataset import Masses, Trained
from bsgi.ultrasound.members import KINDS, Member, Rows, fit_members

FOLDS, ENSEMBLES, MEMBERS_A_FOLD = 10, 3, 10
QUALIFIED_MAJORITY = 0.8  # of benign votes, which BI-RADS 3 must exceed
TOP_PREDICTORS = 25
_ICC_MASSES = 50


@dataclass(frozen=True, eq=False)
class _Fold:
    """The voters of every kind that never saw one test fold."""

    prepare: Step
    stable: np.ndarray
    members: dict[str, list[Member]]

    def votes(self, kind: str) -> Step:
        return Chain((self.prepare, Mean(tuple(member.vote for member in self.members[kind]))))


def train(masses: Masses, seed: int, workers: Workers, progress: Progress) -> Trained:
    """Three ensembles of 100 for each kind. A mass's held-out score is the share of its 30 strangers' votes.

    The kind is chosen on the tuning folds, so that the choice does not flatter the test folds.
    """
    splits = patient_splits(masses.labels, masses.groups, FOLDS, np.random.default_rng(seed), ENSEMBLES)
    tasks = [(split, [seed, number]) for number, split in enumerate(splits)]
    outcomes = run_tasks(
        partial(_fit_fold, masses), tasks, workers, stage="Ensembles", progress=progress, seconds_each=1.5
    )
    folds = [outcome.result() for outcome in outcomes]
    held_out = {kind: np.zeros(len(masses.labels)) for kind in KINDS}
    for fold, split in zip(folds, splits, strict=True):
        for kind, scores in held_out.items():
            scores[split.test] += fold.votes(kind)(masses.x[split.test, 0]) / ENSEMBLES
    held_out = {kind: scores.round(9) for kind, scores in held_out.items()}
    tuning = {kind: np.mean([m.tuning_accuracy for fold in folds for m in fold.members[kind]]) for kind in KINDS}
    best = max(KINDS, key=tuning.__getitem__)
    # A shade under a fifth, so that rounding cannot turn exactly 80% of the votes into more.
    thresholds = choose_thresholds(held_out[best], masses.labels, 1 - QUALIFIED_MAJORITY - 1e-9)
    stable = np.mean([np.isin(np.arange(len(masses.names)), fold.stable) for fold in folds], axis=0)
    return Trained(
        estimator=Mean(tuple(fold.votes(best) for fold in folds)),
        thresholds=thresholds,
        scores=held_out[best],
        categories=thresholds.categories(held_out[best]),
        threshold_scores=held_out[best],
        validation=f"{ENSEMBLES} × nested {FOLDS}-fold by patient: 8 folds to fit, 1 to tune, 1 to test",
        rivals=held_out,
        predictors=_top_predictors(folds, best, masses.names),
        details={"kind": best, "tuning_accuracy": tuning, "stable_features": int((stable > 0.5).sum())},
    )


def _fit_fold(masses: Masses, task: tuple[Split, list[int]]) -> _Fold:
    split, rng = task[0], np.random.default_rng(task[1])
    outlines, labels, groups = masses.x[split.train], masses.labels[split.train], masses.groups[split.train]
    repeated = rng.permutation(np.flatnonzero(np.isfinite(outlines[:, 1:]).any(axis=(1, 2))))[:_ICC_MASSES]
    stable = np.flatnonzero(feature_icc(outlines[repeated].swapaxes(0, 1)) > STABLE_ICC)
    if len(stable) < 2:
        raise InputError(f"Only {len(stable)} features agree between outlines (ICC above {STABLE_ICC}).")
    prepare = Chain((Columns(stable), fit_standardiser(outlines[:, 0, stable])))
    x = prepare(outlines[:, 0])
    members: dict[str, list[Member]] = {kind: [] for kind in KINDS}
    for _ in range(MEMBERS_A_FOLD):
        tune, seed = assign_folds(labels, groups, FOLDS - 1, rng) == 0, int(rng.integers(2**31))
        for kind, member in fit_members(Rows(x[~tune], labels[~tune]), Rows(x[tune], labels[tune]), seed).items():
            members[kind].append(member)
    return _Fold(prepare, stable, members)


def _top_predictors(folds: list[_Fold], kind: str, names: list[str]) -> dict[str, float]:
    """The features most often among a voter's most relevant, with the share of voters for which they were."""
    chosen = [
        fold.stable[np.argsort(-member.relevance)[:TOP_PREDICTORS]] for fold in folds for member in fold.members[kind]
    ]
    share = np.bincount(np.concatenate(chosen), minlength=len(names)) / len(chosen)
    return {names[at]: float(share[at]) for at in np.argsort(-share, kind="stable")[:TOP_PREDICTORS] if share[at]}
