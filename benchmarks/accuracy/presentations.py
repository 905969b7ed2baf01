"""A detector by presentation and size: `python benchmarks/accuracy/presentations.py WORLD`.

WORLD is a population of the simulator, `dense-tiled`, or `tissue`: six real tissue maps on which no design was chosen.
`tissue-seen` are the other six. `--beside` names a second model, such as that of an earlier release.
"""

import argparse
from collections import defaultdict
from dataclasses import replace

import numpy as np
from tissue_maps import Study, exams

import bsgi
from bsgi.core.flags import has_flag
from bsgi.segmentation import segment
from bsgi.simulation import simulate_patient
from bsgi.statistics import auroc, compare_aurocs, dice

SIZES_MM = (15, 30, 60)
SIZE_NAMES = ("up to 15 mm", "15–30 mm", "30–60 mm", "over 60 mm")
FAULTS = {"faulty pixels", "faulty row", "faulty module", "seams", "hot pixel", "dead pixels"}
HARD = {"implant", "scar", "spill", "contamination", "skin fold"}


def studies(world, seed, count):
    for index in range(count):
        if world.startswith("tissue"):
            maps = exams()[world == "tissue" :: 2]
            yield Study(maps[index % len(maps)], seed, index).views()
        else:
            yield simulate_patient(seed, index, *world.split("-"))


def groups_of(breast):
    """The rows of the table in which a breast's two views count. It belongs to its largest lesion."""
    lesions, artefacts = [one for view in breast for one in view.lesions], {*breast[0].artefacts, *breast[1].artefacts}
    if not lesions:
        hard = breast[0].grade == "marked" or artefacts & HARD
        return ["Normal", *["Normal, hard"] * bool(hard), *["Normal, faulty camera"] * bool(artefacts & FAULTS)]
    largest = max(lesions, key=lambda one: one.diameter_mm)
    name = "non-mass" if largest.presentation.startswith("non-mass") else largest.presentation.split(" at ")[0]
    size = SIZE_NAMES[np.searchsorted(SIZES_MM, largest.diameter_mm)]
    tbr = np.mean([one.tbr_mean for one in lesions if one.diameter_mm == largest.diameter_mm])
    is_cancer = getattr(largest, "pathology", "malignant") == "malignant"
    groups = [f"{name}, {size}" if name == "mass" else name]
    if name == "diffuse" or (is_cancer and largest.diameter_mm > 30 and tbr >= 1.5):
        groups += ["Obvious: all", *["Obvious: masses"] * name.startswith("mass")]
    return groups + ["Small"] * bool(largest.diameter_mm <= SIZES_MM[0])


def overlap(simulated, detection):
    """Dice of the largest lesion with the outlines that touch it. A miss is 0."""
    truth = max(simulated.lesions, key=lambda one: one.diameter_mm).mask
    touching = [mask for mask in segment(simulated.view, detection=detection).masks if (mask & truth).any()]
    return dice(np.any(touching, axis=0), truth) if touching else 0.0


def read(model, patients, outlines):
    """For each group, a row a breast: its patient, score, whether it is low, high or contradicted, and Dice."""
    rows = defaultdict(list)
    for number, views in enumerate(patients):
        detections = model.detect([each.view for each in views])
        for breast, found in ((views[:2], detections[:2]), (views[2:], detections[2:])):
            score, flags = model.breast_score(found), [flag for each in found for flag in each.flags]
            band, groups = model.band(score, flags), groups_of(breast)
            dices = [overlap(*pair) for pair in zip(breast, found, strict=True) if outlines and pair[0].lesions]
            doubted = has_flag(flags, "asymmetry", "gross_uptake")
            for group in groups:
                rows[group].append((number, score, band == "low", band == "high", doubted, np.mean(dices or np.nan)))
    return {group: np.array(each, float) for group, each in sorted(rows.items())}


def report(patients, model, beside=None):
    rows = read(bsgi.load_model(model), patients, outlines=True)
    other = read(bsgi.load_model(beside), patients, outlines=False) if beside else rows
    print(f"| Breasts | Number | Low | High | Second opinion | Dice | Low, {beside} | High, {beside} |")
    for group, each in rows.items():
        shares = [f"{share:.1%}" for share in (*each[:, 2:5].mean(axis=0), *other[group][:, 2:4].mean(axis=0))]
        print("|", " | ".join([group, str(len(each)), *shares[:3], f"{each[:, 5].mean():.2f}", *shares[3:]]), "|")
    first, second = (np.concatenate([each["Small"], each["Normal"]]) for each in (rows, other))
    labels = np.arange(len(first)) < len(rows["Small"])
    new, old = (auroc(labels, each[:, 1]).value for each in (first, second))
    low, high = compare_aurocs(labels, first[:, 1], second[:, 1], first[:, 0])["difference_ci95"] if beside else (0, 0)
    print(f"Up to 15 mm: AUROC {new:.3f} and {old:.3f} ({low:.3f} to {high:.3f}); errors {(1 - new) / (1 - old):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world")
    parser.add_argument("--patients", type=int, default=600)
    parser.add_argument("--seed", type=int, default=9233)
    parser.add_argument("--model", default="default")
    parser.add_argument("--beside")
    options = parser.parse_args()
    made = studies(options.world, options.seed, options.patients)
    patients = [[replace(each, view=replace(each.view, time_frames=None)) for each in views] for views in made]
    report(patients, options.model, options.beside)


if __name__ == "__main__":
    main()
