"""Whether the default recipe's figures can be trusted, and how it ranks beside the usual classifiers.

python benchmarks/accuracy/receptor.py [honesty|peers] [TRIALS]. The tables are synthetic, but for Wisconsin's.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bsgi.classifiers.learner import fit_blend
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe
from bsgi.cohorts import Workers
from bsgi.learning.examples import Dataset, Example
from bsgi.learning.recipe import TrainingRun
from bsgi.learning.validation import train_target
from bsgi.statistics import auroc
from bsgi.tables.cases import Case

FEATURES = 30
# Patients, positive patients, rows a patient, and how far apart the classes lie on three of the features.
COHORTS = {
    "Noise": (80, 40, 1, 0),
    "Noise, 8 positives": (80, 8, 1, 0),
    "Noise, 8 near-copies a patient": (20, 10, 8, 0),
    "Weak signal": (80, 40, 1, 0.5),
    "Strong signal": (80, 40, 1, 1),
}


def cohort(rng, patients, positives, copies, shift):
    labels = (np.arange(patients) < positives).astype(int)
    x = rng.normal(size=(patients, FEATURES))
    x[:, :3] += shift * labels[:, None]
    x = np.repeat(x, copies, axis=0) + rng.normal(0, 0.05, (patients * copies, FEATURES))
    examples = [Example(Case(), values=values) for values in x]
    return Dataset("ER", examples, np.repeat(labels, copies), np.repeat(np.arange(patients), copies), [""] * FEATURES)


def trial(seed, design):
    rng = np.random.default_rng(seed)
    data, fresh = cohort(rng, *design), cohort(rng, 2000, 1000, 1, design[-1])
    recipe = ClassifierRecipe(ClassifierSettings(repeats=2, permutations=99, seed=seed))
    result = train_target(recipe, data, TrainingRun(Path(), Workers(1)))
    figures, area = result.metrics, auroc(data.labels, result.held_out.scores, data.groups)
    truth = auroc(fresh.labels, result.fit.estimator(fresh.x)).value if design[-1] else 0.5
    covers = [low <= truth <= high for low, high in (figures["auroc_ci95"], area.ci95)]
    return area.value, truth, *covers, figures["permutation_p"] <= 0.05, figures["better_than_chance"]


def honesty(trials=100):
    print("| Cohort | Validated AUROC | True AUROC | Covered | Not widened | p ≤ 0.05 | Better than chance |")
    for name, design in COHORTS.items():
        reported, truth, *shares = np.mean([trial(seed, design) for seed in range(trials)], axis=0)
        print(f"| {name} | {reported:.3f} | {truth:.3f} | " + " | ".join(f"{s:.0%}" for s in shares) + " |", flush=True)


def problems(rng, rows=1150):
    plain = rng.normal(size=(rows, 100))
    related = rng.normal(size=(rows, 8)) @ rng.normal(size=(8, 100)) / 2 + 0.6 * plain
    signals = {
        "Spread over 30 of 100 correlated, skewed features": (np.exp(related / 2), related[:, :30].sum(axis=1)),
        "One feature of 100": (plain, plain[:, 0]),
        "Five features of 100": (plain, plain[:, :5].sum(axis=1)),
        "U-shaped in one of 100": (plain, plain[:, 0] ** 2),
        "Product of two of 8": (plain[:, :8], plain[:, 0] * plain[:, 1]),
    }
    for name, (x, signal) in signals.items():
        yield name, x, (1.5 * (signal - np.median(signal)) / signal.std() + rng.logistic(size=rows) > 0.5).astype(int)
    x, labels = load_breast_cancer(return_X_y=True)
    order = rng.permutation(len(x))
    yield "Wisconsin breast cytology (real)", x[order], labels[order]


def peers(trials=10, training=150):
    rivals = [make_pipeline(StandardScaler(), LogisticRegression(C=strength)) for strength in (1, 0.01)]
    rivals.append(RandomForestClassifier(200, min_samples_leaf=3, random_state=0))
    found = {}
    for seed in range(100, 100 + trials):
        rng = np.random.default_rng(seed)
        for name, x, labels in problems(rng):
            old, known, new = x[:training], labels[:training], x[training:]
            scores = [fit_blend(old, known[:, None], np.arange(training), rng).estimator()(new)]
            scores += [rival.fit(old, known).predict_proba(new)[:, 1] for rival in rivals]
            found.setdefault(name, []).append([auroc(labels[training:], each).value for each in scores])
    print("| Signal | Default | Logistic, C=1 | Logistic, C=0.01 | Random forest |")
    for name, areas in found.items():
        print(f"| {name} | " + " | ".join(f"{area:.3f}" for area in np.mean(areas, axis=0)) + " |")


if __name__ == "__main__":
    {"honesty": honesty, "peers": peers}[(sys.argv[1:] or ["honesty"])[0]](*map(int, sys.argv[2:]))
