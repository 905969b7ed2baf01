"""How often the first outline is the right lesion, and how well it fits: python benchmarks/accuracy/segment_outlines.py

Views with a non-mass lesion are left out. The first outline is right if its Dice with a true lesion exceeds 0.1, and a
miss counts as Dice 0. In the tables by size and place, a view belongs to its clearest lesion.
"""

import argparse
from collections import defaultdict

import numpy as np

import bsgi
from bsgi.segmentation import OutlineSettings, segment
from bsgi.simulation import simulate_patient
from bsgi.statistics import dice

RIGHT_DICE = 0.1


def first_dice(masks, lesions):
    if not masks:
        return 0.0
    best = max(dice(masks[0], each.mask) for each in lesions)
    return best if best > RIGHT_DICE else 0.0


def groups_of(simulated):
    lesion = max(simulated.lesions, key=lambda each: (each.tbr_mean - 1) * each.diameter_mm)
    size = ("under 10 mm", "10 to 15 mm", "15 to 20 mm", "20 mm and over")[
        np.digitize(lesion.diameter_mm, (10, 15, 20))
    ]
    wall = ("under 20 mm", "20 to 50 mm", "50 mm and over")[np.digitize(lesion.wall_distance_mm, (20, 50))]
    return "All", f"Camera {simulated.view.camera}", f"Diameter {size}", f"From chest wall {wall}"


def interval(values, patients):
    """95%, by resampling patients."""
    _, patient = np.unique(patients, return_inverse=True)
    sums, sizes = np.bincount(patient, values), np.bincount(patient)
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    return np.percentile(sums[draws].sum(axis=1) / sizes[draws].sum(axis=1), (2.5, 97.5))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=500)
    parser.add_argument("--seed", type=int, default=9004)
    parser.add_argument("--population", default="thesis")
    parser.add_argument("--model", help="also outline with this detector's lesion map")
    options = parser.parse_args()
    methods = {"default": segment, "thesis": lambda view: segment(view, OutlineSettings("thesis"))}
    if options.model:
        model = bsgi.load_model(options.model)
        methods["with lesion map"] = lambda view: segment(view, detection=detections[view])

    found, marked = defaultdict(list), []
    for index in range(options.patients):
        study = simulate_patient(options.seed, index, options.population)
        views = [each.view for each in study]
        detections = dict(zip(views, model.detect(views), strict=True)) if options.model else {}
        for simulated in study:
            if any(lesion.kind != "mass" for lesion in simulated.lesions):
                continue
            outlines = [method(simulated.view).masks for method in methods.values()]
            for group in groups_of(simulated) if simulated.lesions else ():
                found[group].append([index, *(first_dice(masks, simulated.lesions) for masks in outlines)])
            if not simulated.lesions:
                marked.append([index, *map(bool, outlines)])

    print("| Right lesion, mean Dice | Views |", " | ".join(methods), "|")
    for group in sorted(found):
        dices = np.array(found[group]).T[1:]
        print(f"| {group} | {dices.shape[1]} |", *(f"{np.mean(each > 0):.0%}, {each.mean():.2f} |" for each in dices))
    (patients, *dices), (normals, *marks) = np.array(found["All"]).T, np.array(marked, float).T
    for name, overlap, mark in zip(methods, dices, marks, strict=True):
        figures = {
            "right": (overlap > 0, patients),
            "Dice": (overlap, patients),
            f"of {len(mark)} normal views outlined": (mark, normals),
        }
        print(name, *(f"; {key} {np.mean(each[0]):.3f} {interval(*each).round(3)}" for key, each in figures.items()))


if __name__ == "__main__":
    main()
