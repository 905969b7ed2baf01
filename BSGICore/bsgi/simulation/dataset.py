"""Write a simulated cohort: DICOM images, masks, `cases.csv` and `truth.csv`."""

from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np

from bsgi.core.progress import Progress, silent
from bsgi.errors import InputError
from bsgi.simulation.patient import LesionTruth, require_known, simulate_patient

MOST_PATIENTS = 100_000
Rows = list[dict[str, object]]
_TRUTH = [field.name for field in fields(LesionTruth) if field.name not in ("mask", "number")]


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

    require_cohort(patients, seed)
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


def require_cohort(patients: int, seed: int) -> None:
    if not 1 <= patients <= MOST_PATIENTS:
        raise InputError(f"{patients} patients were asked for; the range is 1 to {MOST_PATIENTS:,}.")
    if seed < 0:
        raise InputError(f"The seed is {seed}; it must be 0 or more.")


def _write_patient(index: int, out: Path, seed: int, population: str, camera: str | None) -> tuple[Rows, Rows]:
    """Return the patient's rows of `cases.csv` and of `truth.csv`."""
    from bsgi.reading import write_nrrd
    from bsgi.simulation.dicom import write_dicom

    cases: Rows = []
    truth: Rows = []
    for simulated in simulate_patient(seed, index, population, camera):
        view = simulated.view
        image, mask = f"images/{view.source}.dcm", f"masks/{view.source}.nrrd" if simulated.lesions else ""
        write_dicom(out / image, simulated, study_key=f"{seed} {index} {population} {camera}")
        if mask:
            write_nrrd(out / mask, simulated.mask, view.geometry)
        cases.append(
            {
                "image": image,
                "patient": view.patient,
                "label": int(bool(simulated.lesions)),
                "mask": mask,
                "side": view.side,
                "view": view.view,
                "pathology": simulated.pathology,
                "camera": view.camera,
                "background_grade": simulated.grade,
                "artefacts": simulated.artefacts,
            }
        )
        for lesion in simulated.lesions:
            row, column = np.argwhere(lesion.mask).mean(axis=0)
            facts = {name: getattr(lesion, name) for name in _TRUTH}
            truth.append({"image": image, "lesion": lesion.number, "row": row, "column": column, **facts})
    return cases, truth
