"""A simulated cohort with invented receptor labels, for trying the whole path. It says nothing about real tumours."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np

from bsgi.classifiers.settings import RECEPTORS
from bsgi.core.progress import Progress, Update, silent
from bsgi.models.estimators import Sigmoid
from bsgi.reading import write_nrrd
from bsgi.runs import run_folder
from bsgi.simulation import SimulatedView, simulate_patient
from bsgi.simulation.dataset import require_cohort
from bsgi.simulation.dicom import write_dicom
from bsgi.tables import write_table

PATIENTS = 80
CAMERA = "ge"
MIN_PIXELS = 12
TYPICAL_TBR, TYPICAL_AREA_MM2 = 1.65, 190.0


def simulate_receptor_cohort(
    out: str | Path, patients: int = PATIENTS, seed: int = 0, progress: Progress = silent
) -> Path:
    """Write two views of a cancer for each patient, and return the path of their cases table.

    ER is made to follow low uptake, PR small size, and HER2 nothing, so that one model turns out no better than chance.
    """
    require_cohort(patients, seed)
    out, rng = Path(out), np.random.default_rng([seed, patients])
    rows = []
    with run_folder(out, "simulate receptors", {"patients": patients, "seed": seed}):
        for done, breast in enumerate(islice(_breasts_with_one_cancer(seed), patients), start=1):
            labels = _invent_labels(breast, rng)
            for simulated in breast:
                view = simulated.view
                image, mask = f"images/{view.source}.dcm", f"masks/{view.source}.nrrd"
                write_dicom(out / image, simulated, study_key=f"receptors {view.patient}")
                write_nrrd(out / mask, simulated.mask, view.geometry)
                row = {"image": image, "mask": mask, "patient": view.patient, "side": view.side, "view": view.view}
                rows.append(row | labels | {"simulated": "yes"})
            progress(Update("Simulating", done, patients))
        write_table(out / "cases.csv", rows)
    return out / "cases.csv"


def new_patient(seed: int = 0) -> SimulatedView:
    """A view of a patient who is not in the cohort of this `seed`."""
    return next(_breasts_with_one_cancer(seed + 1))[0]


def _breasts_with_one_cancer(seed: int) -> Iterator[list[SimulatedView]]:
    """The CC and MLO views of one such breast from each simulated patient who has one."""
    for index in count():
        views = simulate_patient(seed, index, camera=CAMERA)
        for breast in (views[:2], views[2:]):
            if all(len(v.lesions) == 1 and v.pathology == "malignant" and v.mask.sum() >= MIN_PIXELS for v in breast):
                yield breast
                break


def _invent_labels(breast: list[SimulatedView], rng: np.random.Generator) -> dict[str, str]:
    lesion = breast[0].lesions[0]
    uptake, size = np.log(lesion.tbr_mean / TYPICAL_TBR), np.log(lesion.area_mm2 / TYPICAL_AREA_MM2)
    chances = Sigmoid()(np.array([0.8 - 20 * uptake, 0.4 - 5 * size, -0.8]))
    drawn = rng.random(len(RECEPTORS)) < chances
    return {name: "positive" if positive else "negative" for name, positive in zip(RECEPTORS, drawn, strict=True)}
