"""A simulated cohort on disk: DICOM images, masks, `cases.csv` and `truth.csv`."""

from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core.progress import Progress, silent
from bsgi.errors import InputError
from bsgi.simulation.patient import LesionTruth, SimulatedView, require_known, simulate_patient

MOST_PATIENTS = 100_000
_TRUTH = [field.name for field in fields(LesionTruth) if field.name != "mask"]


def simulate(
    out: str | Path,
    patients: int,
    seed: int = 0,
    population: str = "thesis",
    camera: str | None = None,
    progress: Progress = silent,
    jobs: int | None = None,
) -> Path:
    """Write `patients` four-view studies under `out`, and return the path of their cases table."""
    from bsgi.cohorts import Workers, run_tasks
    from bsgi.runs import run_folder
    from bsgi.tables import write_table

    if not 1 <= patients <= MOST_PATIENTS:
        raise InputError(f"{patients} patients were asked for; the range is 1 to {MOST_PATIENTS:,}.")
    require_known(population, camera)
    out, workers = Path(out), Workers(jobs)
    settings = {"patients": patients, "seed": seed, "population": population, "camera": camera}
    cases, truth = [], []
    with run_folder(out, "simulate", settings):
        write = partial(_write_patient, out=out.absolute(), seed=seed, population=population, camera=camera)
        outcomes = run_tasks(
            write,
            range(patients),
            workers,
            stage="Simulating",
            progress=progress,
            seconds_each=0.06,
            seconds_to_start=0.8,
        )
        for outcome in outcomes:
            views, lesions = outcome.result()
            cases += views
            truth += lesions
        write_table(out / "truth.csv", truth, columns=["image", "lesion", "row", "column", *_TRUTH])
        write_table(out / "cases.csv", cases)
    return out / "cases.csv"


def _write_patient(
    index: int, out: Path, seed: int, population: str, camera: str | None
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the patient's rows of `cases.csv` and of `truth.csv`."""
    from bsgi.reading import write_nrrd
    from bsgi.simulation.dicom import write_dicom

    cases, truth = [], []
    for simulated in simulate_patient(seed, index, population, camera):
        case = _case(simulated)
        write_dicom(out / case["image"], simulated, study_key=f"{seed} {index} {population} {camera}")
        if case["mask"]:
            write_nrrd(out / case["mask"], simulated.mask, simulated.view.geometry)
        cases.append(case)
        truth += [_truth(case["image"], *numbered) for numbered in enumerate(simulated.lesions, start=1)]
    return cases, truth


def _case(simulated: SimulatedView) -> dict[str, Any]:
    view = simulated.view
    return {
        "image": f"images/{view.source}.dcm",
        "patient": view.patient,
        "label": int(bool(simulated.lesions)),
        "mask": f"masks/{view.source}.nrrd" if simulated.lesions else "",
        "side": view.side,
        "view": view.view,
        "pathology": simulated.pathology,
        "camera": view.camera,
        "background_grade": simulated.grade,
        "artefacts": simulated.artefacts,
    }


def _truth(image: str, number: int, lesion: LesionTruth) -> dict[str, Any]:
    row, column = np.argwhere(lesion.mask).mean(axis=0)
    facts = {name: getattr(lesion, name) for name in _TRUTH}
    return {"image": image, "lesion": number, "row": row, "column": column, **facts}
