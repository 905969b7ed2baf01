"""A simulated two-breast study, for a first look."""

from pathlib import Path

from bsgi.analysis.recipe import Recipe
from bsgi.analysis.settings import Settings
from bsgi.analysis.summary import Summary
from bsgi.cohorts import Workers
from bsgi.core.progress import Progress, silent

_SEED, _PATIENT, _CAMERA = 2, 61, "ge"


def write_demo_study(folder: Path) -> list[Path]:
    """Write the four dual-head views as DICOM. One breast has a lesion, and the other none."""
    from bsgi.simulation import simulate_patient
    from bsgi.simulation.dicom import write_dicom

    paths = []
    for simulated in simulate_patient(_SEED, _PATIENT, camera=_CAMERA):
        paths.append(Path(folder) / f"{simulated.view.side}-{simulated.view.view}.dcm")
        write_dicom(paths[-1], simulated, "demo")
    return paths


def demo(out: str | Path, settings: Settings | None = None, progress: Progress = silent) -> Summary:
    """Write the study to `out/images`, and analyse it."""
    from bsgi.analysis.run import held_run

    recipe = Recipe.of(Path(out), settings or Settings())
    recipe.check(runs_here=True)
    with held_run(recipe, "demo", []) as run:
        return run.analyze(write_demo_study(Path(out) / "images"), Workers(1), progress)
