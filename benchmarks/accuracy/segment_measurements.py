"""Measurements against the simulator's truth, on the true masks: python benchmarks/accuracy/segment_measurements.py"""

import argparse
from collections import Counter, defaultdict

import numpy as np

from bsgi.segmentation import Breast, measure, relate
from bsgi.segmentation.lexicon import GRADES
from bsgi.simulation import simulate_patient

TRUTH = {
    "tbr_mean": "tbr_mean",
    "chest_wall_distance_mm": "wall_distance_mm",
    "depth_mm": "depth_mm",
    "corrected_counts": "unattenuated_counts",
    "tissue_ratio": "tissue_ratio",
}


def measure_patient(views):
    view_rows, lesion_rows = [], []
    for simulated in views:
        view = simulated.view
        measured = measure(Breast(view), [lesion.mask for lesion in simulated.lesions])
        view_rows.append({name: getattr(view, name) for name in ("source", "patient", "study", "side", "view")})
        view_rows[-1] |= {**measured.view, "artefacts": simulated.artefacts}
        for rank, (row, truth) in enumerate(zip(measured.lesions, simulated.lesions, strict=True), 1):
            lesion_rows.append(
                {"source": view.source, "rank": rank, "truth": truth, "of": len(simulated.lesions), **row}
            )
    return view_rows, relate(view_rows, lesion_rows)


def print_errors(lesions):
    for column, name in TRUTH.items():
        masses = [row for row in lesions if row["truth"].kind == "mass"]
        rows = [row for row in masses if row[column] is not None]
        found, true = np.array([(row[column], getattr(row["truth"], name)) for row in rows]).T
        errors, unit = (found - true, " mm") if column.endswith("mm") else (100 * (found / true - 1), "%")
        line = f"{column}: n = {len(rows)} of {len(masses)}, median error {np.median(errors):+.1f}{unit}"
        line += f", median absolute error {np.median(np.abs(errors)):.1f}{unit}"
        if f"{column}_ci95_low" in rows[0]:
            low, high = (np.array([row[f"{column}_ci95_{end}"] for row in rows]) for end in ("low", "high"))
            line += f", interval holds the truth in {np.mean((low <= true) & (true <= high)):.0%}"
        print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=300)
    parser.add_argument("--seed", type=int, default=9002)
    options = parser.parse_args()
    views, lesions, grades = [], [], defaultdict(Counter)
    for index in range(options.patients):
        patient = simulate_patient(options.seed, index, camera="ge")
        view_rows, related = measure_patient(patient)
        views, lesions = views + view_rows, lesions + related.lesions
        grades[patient[0].grade].update(row["conners_background"] for row in related.breasts.values())

    print_errors(lesions)
    for label, rows in (
        ("alone", [r for r in lesions if r["of"] == 1]),
        ("among several", [r for r in lesions if r["of"] > 1]),
    ):
        right, unpaired = sum(r["paired_rank"] == r["rank"] for r in rows), sum(r["paired_rank"] is None for r in rows)
        print(f"CC and MLO, {label}: {right} of {len(rows)} outlines paired rightly, {unpaired} left unpaired")
    print("Mass or non-mass, (true, given):", dict(Counter((r["truth"].kind, r["conners_type"]) for r in lesions)))
    for grade, given in grades.items():
        print(f"Background {grade}:", {name: given[name] for name in (*GRADES, None)})
    for artefact, column in (("hot pixel", "hot_pixels"), ("dead pixels", "dead_pixels")):
        flagged = Counter((artefact in row["artefacts"], row[column] > 0) for row in views)
        print(f"{artefact}, (present, flagged):", dict(flagged))


if __name__ == "__main__":
    main()
