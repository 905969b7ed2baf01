"""Simulate a cohort of any modality, with known truth."""

from pathlib import Path
from typing import Literal

from bsgi import simulation
from bsgi.classifiers.simulated_cohort import simulate_receptor_cohort
from bsgi.core.progress import Progress, silent
from bsgi.errors import InputError
from bsgi.mri.simulation import simulate_exams
from bsgi.ultrasound.simulation import simulate_sonograms


def simulate(
    out: str | Path,
    patients: int = 10,
    seed: int = 0,
    population: str = "thesis",
    camera: str | None = None,
    *,
    modality: Literal["gamma", "mri", "ultrasound"] = "gamma",
    receptors: bool = False,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Path:
    """Write simulated studies with their true masks, and return the path of their cases table.

    Args:
        out: A new or empty folder, or one that the same call has written.
        patients: How many. Each has four gamma views, one DCE-MRI exam or one sonogram.
        seed: The same seed gives the same images.
        population: For gamma: `thesis`, the more varied `wide`, the patchy `dense`, or `clinic`, with everything.
        camera: For gamma: `dilon`, `ge` or `tiled`. The default is a mixture.
        modality: `gamma`, `mri` or `ultrasound`. The last two are simple drawings, for trying the commands.
        receptors: Give each patient two gamma views of one cancer, with invented ER, PR and HER2 labels.
        jobs: Processes for four-view studies. The default suits the amount of work.
        progress: Called after each patient. It cancels the work by raising.

    Example:
        >>> bsgi.analyze(bsgi.simulate("cohort", patients=4, seed=1), "results")
    """
    if modality not in ("gamma", "mri", "ultrasound"):
        raise InputError(f"The modality {modality!r} cannot be simulated. Choose gamma, mri or ultrasound.")
    if sum([modality != "gamma", receptors, bool(camera) or population != "thesis"]) > 1:
        raise InputError("Give only one of these: --modality; --receptors; --camera and --population.")
    if modality == "mri":
        return simulate_exams(out, patients, seed, progress)
    if modality == "ultrasound":
        return simulate_sonograms(out, patients, seed, progress)
    if receptors:
        return simulate_receptor_cohort(out, patients, seed, progress)
    return simulation.simulate(out, patients, seed, population, camera, progress, jobs)
