"""Train the reduced network on simulated exams, and test it and the ranking of regions on others.

python benchmarks/accuracy/mri_training.py FOLDER. What is already in the folder is reused.
"""

import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import bsgi
from bsgi.mri.learning.recipes import POOLINGS, MRISettings
from bsgi.mri.learning.training import train_mri
from bsgi.mri.mapping import map_exam
from bsgi.mri.simulation import simulate_exam, simulate_exams
from bsgi.statistics import auroc

TRAINING_SEED, TRAINING_PATIENTS = 1, 200
FRESH_SEED, FRESH_PATIENTS = 2, 80
NEAR_MM = 5


def train(folder: Path, pooling: str):
    cases = folder / "exams/cases.csv"
    if not cases.exists():
        simulate_exams(cases.parent, TRAINING_PATIENTS, TRAINING_SEED)
    start = time.process_time()
    card = train_mri(cases, folder / pooling, MRISettings(pooling=pooling), cache=folder / "cache", device="cpu").card
    figures = card.performance["auroc"], *card.performance["auroc_ci95"], time.process_time() - start
    print("Pooling {}: AUROC on its test part {:.3f} ({:.3f} to {:.3f}); {:.0f} CPU seconds".format(pooling, *figures))
    return bsgi.load_model(folder / pooling, "cpu")


def peak_is_on(lesion: np.ndarray, heat: np.ndarray, side: str, exam) -> bool:
    """Whether the hottest voxel on that side of the body lies in the lesion or within 5 mm of it."""
    geometry = exam.phases.geometry
    leftward = geometry.origin_mm[0] + geometry.spacing_mm[2] * np.arange(heat.shape[2])
    peak = np.unravel_index((heat * ((leftward > 0) == (side == "L"))).argmax(), heat.shape)
    return bool(np.linalg.norm((np.argwhere(lesion) - peak) * geometry.spacing_mm, axis=1).min() <= NEAR_MM)


def main(folder: Path) -> None:
    models = {pooling: train(folder, pooling) for pooling in reversed(POOLINGS)}
    rows, hits = defaultdict(list), defaultdict(list)
    for index in range(FRESH_PATIENTS):
        exam = simulate_exam(FRESH_SEED, index)
        mapped = map_exam(exam.phases)
        cancers = [side for side, finding in exam.findings.items() if finding == "malignant"]
        for pooling, model in models.items():
            scored = model.score(exam.phases, allow_unsuitable=True)
            rows[pooling] += [(side in cancers, score, index) for side, score in scored.scores.items()]
            heat = model.heatmap(scored, exam.phases) if cancers else None
            hits[f"Heatmap, pooling {pooling}"] += [peak_is_on(exam.lesions[s], heat, s, exam) for s in cancers]
        for side in cancers:
            own = [
                region for region, row in zip(mapped.regions, mapped.measurements, strict=True) if row["side"] == side
            ]
            hits["First region of the breast"].append(
                bool(own) and exam.lesions[side][own[0].box][own[0].inside].mean() > 0.5
            )
    for pooling, found in rows.items():
        area = auroc(*map(np.array, zip(*found, strict=True)))
        print(f"Pooling {pooling}: AUROC on {len(found)} fresh breasts {area.value:.3f}, {np.round(area.ci95, 3)}")
    for name, found in hits.items():
        print(f"{name}: on the cancer in {sum(found)} of {len(found)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
