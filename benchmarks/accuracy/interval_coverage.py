"""How often each 95% interval holds the true value, in simulated studies. Prints a Markdown table."""

import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from bsgi.statistics import auroc, cohen_kappa, compare_aurocs, decision_curve, validate

RESAMPLES = 500
LIKENESS = 0.6  # the correlation of a patient's rows


class Design(NamedTuple):
    patients: int
    rows: int
    auroc: float
    one_breast: bool = False  # a positive patient's other rows are negative


DESIGNS = (Design(150, 1, 0.8), Design(60, 1, 0.95), Design(150, 8, 0.8), Design(50, 8, 0.9), Design(150, 8, 0.8, True))


def study(design: Design, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Labels, a risk, a weaker score, and patients. Two patients in five are positive."""
    patients = np.repeat(np.arange(design.patients), design.rows)
    labels = (rng.random(design.patients) < 0.4)[patients]
    if design.one_breast:
        labels &= np.arange(len(labels)) % design.rows < design.rows / 2

    def noise() -> np.ndarray:
        own = rng.normal(size=len(labels))
        return np.sqrt(LIKENESS) * rng.normal(size=design.patients)[patients] + np.sqrt(1 - LIKENESS) * own

    gap = np.sqrt(2) * ndtri(design.auroc)
    signal = gap * labels + noise()
    return labels, expit(gap * (signal - gap / 2) - 0.4), signal + noise(), patients


def estimates(design: Design, rng: np.random.Generator, resamples: int) -> dict[str, tuple]:
    """Each figure's value and interval."""
    labels, risks, weaker, patients = study(design, rng)
    found = validate(labels, risks, patients, resamples=resamples).metrics
    found |= compare_aurocs(labels, risks, weaker, patients) | cohen_kappa(risks > 0.5, weaker > 1, patients=patients)
    names = ("auroc", "difference", "auprc", "pauc_sensitivity", "pauc_specificity", "sensitivity", "specificity")
    names += ("ppv", "npv", "balanced_accuracy", "brier", "calibration_slope", "calibration_intercept", "kappa")
    curve = decision_curve(labels, risks, patients, [0.3], resamples=resamples)
    benefit, *band = (curve[f"net_benefit{end}"][0] for end in ("", "_ci95_low", "_ci95_high"))
    return {name: (found[name], found[f"{name}_ci95"]) for name in names} | {
        "net_benefit": (benefit, band),
        "auroc, bootstrap": (found["auroc"], found["auroc_bootstrap_ci95"]),
        "auroc, if patients are ignored": (found["auroc"], auroc(labels, risks).ci95),
    }


def main(studies: int) -> None:
    rng, cells = np.random.default_rng(0), defaultdict(list)
    for design in DESIGNS:
        truth = estimates(design._replace(patients=1_000_000 // design.rows), rng, 1)
        runs = [estimates(design, rng, RESAMPLES) for _ in range(studies)]
        for name, (value, _) in truth.items():
            bounds = np.array([run[name][1] for run in runs], float)
            low, high = bounds[np.isfinite(bounds[:, 0])].T
            cells[name].append(f"{100 * np.mean((low <= value) & (value <= high)):.1f}")
    headings = [f"{d.patients} × {d.rows}, AUROC {d.auroc}{', one breast' * d.one_breast}" for d in DESIGNS]
    for row in (["Patients × rows", *headings], ["---"] * (1 + len(DESIGNS)), *([n, *c] for n, c in cells.items())):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
