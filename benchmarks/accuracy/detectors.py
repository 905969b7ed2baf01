"""Both shipped detectors on fresh simulated patients: `python benchmarks/accuracy/detectors.py [PATIENTS [SEED]]`."""

import sys
from dataclasses import replace

import numpy as np
from scipy import ndimage

import bsgi
from bsgi.detection.training.map_fitting import thin
from bsgi.simulation import simulate_patient
from bsgi.statistics import auroc, compare_aurocs

HEATMAPS = 100  # true positives of the thesis model that get an occlusion map
SIZES_MM = ((4, 10), (10, 15), (15, 20), (20, 41))
FALSE_MARKS = (0.05, 0.1, 0.25, 0.5)


def with_interval(labels, scores, patients) -> str:
    area = auroc(labels, scores, patients)
    return f"{area.value:.3f} ({area.ci95[0]:.3f}–{area.ci95[1]:.3f})"


def compare(title: str, labels, scores: dict, patients) -> None:
    """One row: each model's AUROC, their paired difference, and the ratio of their errors."""
    first, second = scores.values()
    low, high = (paired := compare_aurocs(labels, first, second, patients))["difference_ci95"]
    ratio = (1 - auroc(labels, first).value) / (1 - auroc(labels, second).value)
    cells = " | ".join(with_interval(labels, values, patients) for values in (first, second))
    print(f"| {title} | {cells} | {paired['difference']:.3f} ({low:.3f} to {high:.3f}) | {ratio:.2f} |", flush=True)


def near(mask: np.ndarray) -> np.ndarray:
    return ndimage.binary_dilation(mask, np.ones((3, 3)))


def print_marks(simulated: list, detections: list) -> None:
    """Sensitivity at thresholds that allow so many false marks a view. A mark within a pixel of a lesion finds it."""
    false, lesions = [], []
    for view, detection in zip(simulated, detections, strict=True):
        false += [mark.score for mark in detection.marks if not near(view.mask)[mark.row, mark.column]]
        for lesion in view.lesions:
            hits = [mark.score for mark in detection.marks if near(lesion.mask)[mark.row, mark.column]]
            lesions.append((lesion.diameter_mm, max(hits, default=0)))
    diameters, best = np.transpose(lesions)
    groups = {"All": diameters > 0} | {f"{a}–{min(b, 40)} mm": (diameters >= a) & (diameters < b) for a, b in SIZES_MM}
    print("\n| False marks a view | " + " | ".join(f"{name} ({rows.sum()})" for name, rows in groups.items()) + " |")
    ranked = np.sort([*false, 0])[::-1]
    for rate in FALSE_MARKS:
        threshold = ranked[min(int(rate * len(simulated)), len(ranked) - 1)]
        shares = " | ".join(f"{np.mean(best[rows] > threshold):.0%}" for rows in groups.values())
        print(f"| {np.sum(ranked > threshold) / len(simulated):.2f} | {shares} |")


def print_peaks(name: str, model, simulated: list, detections: list, most: int) -> None:
    pairs = zip(simulated, detections, strict=True)
    found = [(view, d) for view, d in pairs if view.lesions and d.score >= model.card.thresholds["cut_off"]][:most]
    hits = []
    for view, detection in found:
        mean = replace(view.view, heads=(view.view.projections()[view.view.main_projection],))
        maps = model.heatmaps(mean, detection)
        hits.append(near(view.mask).flat[maps.get("mean", maps.get("single")).argmax()])
    print(f"\n{name}: the heatmap peaks on a lesion in {sum(hits)} of {len(hits)} true positives", flush=True)


def main(count: int = 400, seed: int = 9001) -> None:
    models = {name: bsgi.load_model(name) for name in ("default", "thesis")}
    simulated = [view for index in range(count) for view in simulate_patient(seed, index)]
    views = [replace(view.view, time_frames=None) for view in simulated]
    labels, patients = np.array([bool(view.lesions) for view in simulated]), np.array([view.patient for view in views])
    print(f"{len(views)} views, {labels.sum()} with a lesion")
    for name, model in models.items():
        print(f"{name} judges {np.mean([not model.objection(view) for view in views]):.1%} of them")

    print("\n| Simulated views | default | thesis | Difference | Ratio of errors |")
    detections = {name: model.detect(views) for name, model in models.items()}
    scores = {name: np.array([one.score for one in found]) for name, found in detections.items()}
    compare("Lesion against none", labels, scores, patients)
    cameras, malignant = np.array([[v.view.camera, v.pathology] for v in simulated]).T
    for title, rows, truth in (
        ("Dual-head camera", cameras == "ge", labels),
        ("Single-head camera", cameras == "dilon", labels),
        ("Malignant against benign", labels, malignant == "malignant"),
    ):
        compare(title, truth[rows], {name: values[rows] for name, values in scores.items()}, patients[rows])
    rng = np.random.default_rng(seed)
    for title, share in (("Half the counts", 0.5), ("A quarter of the counts", 0.25)):
        fewer = [replace(view, heads=tuple(thin(head, share, rng) for head in view.heads)) for view in views]
        compare(title, labels, {name: [d.score for d in m.detect(fewer)] for name, m in models.items()}, patients)

    for name, model in models.items():
        called = scores[name] >= model.card.thresholds["cut_off"]
        print(f"{name}: sensitivity {called[labels].mean():.1%}, specificity {1 - called[~labels].mean():.1%}")
    print_marks(simulated, detections["default"])
    print_peaks("default", models["default"], simulated, detections["default"], len(views))
    print_peaks("thesis", models["thesis"], simulated, detections["thesis"], HEATMAPS)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
