"""Whether a site can pass for a signal, whether a signal survives the sites, and whether images falsely add.

python benchmarks/accuracy/receptor_sites.py [confounded|signal|covariates] [TRIALS]. The cohorts are synthetic.
"""

import sys
from pathlib import Path

import numpy as np

from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe
from bsgi.cohorts import Workers
from bsgi.learning.examples import Dataset, Example
from bsgi.learning.recipe import TrainingRun
from bsgi.learning.validation import train_target
from bsgi.tables.cases import Case

PATIENTS, FEATURES = 120, 12


def validated(seed, x, labels, sites=None, clinical=0, repeats=1):
    names = [""] * len(x) if sites is None else sites.astype(str)
    examples = [Example(Case(), values=values, site=str(site)) for values, site in zip(x, names, strict=True)]
    data = Dataset("ER", examples, labels, np.arange(len(x)), [""] * x.shape[1], clinical_count=clinical)
    recipe = ClassifierRecipe(ClassifierSettings(repeats=repeats, permutations=39, seed=seed))
    return train_target(recipe, data, TrainingRun(Path(), Workers(1))).metrics


def labels_by_site(rng, lowest, highest):
    """Two to four sites of unequal size, whose shares of positives run from `lowest` to `highest`."""
    count = rng.integers(2, 5)
    sites = rng.choice(count, PATIENTS, p=rng.dirichlet([8] * count))
    return sites, (rng.random(PATIENTS) < np.linspace(lowest, highest, count)[sites]).astype(int)


def with_site_effects(rng, x, sites):
    """Each site shifts each feature by about 1.5 standard deviations, and stretches it by about half."""
    shifts, stretches = rng.normal(0, 1.5, (4, FEATURES)), np.exp(rng.normal(0, 0.4, (4, FEATURES)))
    return x * stretches[sites] + shifts[sites]


def confounded(trials=200):
    found = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        sites, labels = labels_by_site(rng, 0.2, 0.8)
        x = rng.normal(size=(PATIENTS, FEATURES))
        x[sites == 0] = np.exp(x[sites == 0] + x[sites == 0, :1])  # skew and correlation, which ComBat leaves
        x = with_site_effects(rng, x, sites)
        figures = validated(seed, x, labels, sites)
        ignored = validated(seed, x, labels)["better_than_chance"] if seed < trials // 4 else np.nan
        areas = figures["auroc"], figures["auroc_within_site"], figures["site_only"]["auroc"]
        found.append([*areas, figures["permutation_p"] <= 0.05, figures["better_than_chance"], ignored])
    line = "AUROC {:.3f}, within sites {:.3f}, site alone {:.3f}; p ≤ 0.05 in {:.1%}; better than chance in {:.1%}"
    print(f"{line}, and in {{:.0%}} of the first quarter with --site none".format(*np.nanmean(found, axis=0)))


def signal(trials=40):
    print("| Share of positives | No site effects | With them | Within sites | With them and `--site none` |")
    for name, shares in {"The same at each site": (0.4, 0.4), "From 25% to 65%": (0.25, 0.65)}.items():
        found = []
        for seed in range(trials):
            rng = np.random.default_rng(1000 + seed)
            sites, labels = labels_by_site(rng, *shares)
            x = rng.normal(size=(PATIENTS, FEATURES)) + 0.8 * np.outer(labels, np.arange(FEATURES) < 3)
            figures = validated(seed, changed := with_site_effects(rng, x, sites), labels, sites)
            plain, ignored = (validated(seed, each, labels)["auroc"] for each in (x, changed))
            found.append([plain, figures["auroc"], figures["auroc_within_site"], ignored])
        print(f"| {name} | " + " | ".join(f"{area:.3f}" for area in np.mean(found, axis=0)) + " |", flush=True)


def covariates(trials=50):
    print("| Images | Clinical alone | Images alone | Both | Said to add |")
    for name, echo, own in (("Noise", 0, 0), ("An echo of the clinical variables", 1.5, 0), ("A signal", 0, 0.8)):
        found = []
        for seed in range(trials):
            rng = np.random.default_rng(2000 + seed)
            labels = rng.integers(0, 2, PATIENTS)
            clinical = (rng.random((PATIENTS, 2)) < 0.35 + 0.3 * labels[:, None]).astype(float)
            x = rng.normal(size=(PATIENTS, FEATURES))
            x[:, :3] += echo * clinical.sum(axis=1, keepdims=True) + own * labels[:, None]
            figures = validated(seed, np.hstack([x, clinical]), labels, clinical=2, repeats=2)
            areas = [figures[model]["auroc"] for model in ("clinical_only", "imaging_only", "in_folds")]
            found.append([*areas, figures["clinical_only"]["outdone"]])
        print("| {} | {:.3f} | {:.3f} | {:.3f} | {:.0%} |".format(name, *np.mean(found, axis=0)), flush=True)


if __name__ == "__main__":
    studies = {"confounded": confounded, "signal": signal, "covariates": covariates}
    studies[(sys.argv[1:] or ["confounded"])[0]](*map(int, sys.argv[2:]))
