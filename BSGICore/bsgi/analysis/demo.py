"""A simulated two-breast study, for a first look."""

from pathlib import Path

from bsgi.analysis.settings import Settings
from bsgi.analysis.summary import Summary
from bsgi.core.progress import Progress, silent
from bsgi.simulation import simulate_patient
from bsgi.simulation.dicom import write_dicom

_SEED, _PATIENT, _CAMERA = 2, 61, "ge"


def write_demo_study(folder: Path) -> list[Path]:
    """Write the four dual-head views as DICOM. One breast has a lesion, and the other none."""
    paths = []
    for simulated in simulate_patient(_SEED, _PATIENT, camera=_CAMERA):
        paths.append(Path(folder) / f"{simulated.view.side}-{simulated.view.view}.dcm")
        write_dicom(paths[-1], simulated, "demo")
    return paths


def demo(out: str | Path, settings: Settings | None = None, progress: Progress = silent) -> Summary:
    """Write the study to `out/images`, and analyse it."""
    from bsgi.analysis.run import held_run  # it needs packages that Slicer's own process lacks
    from bsgi.analysis.study import Analysis
    from bsgi.cohorts import Workers
    from bsgi.reading import find_inputs

    analysis = Analysis.of(Path(out), settings or Settings())
    analysis.check(runs_here=True)
    with held_run(analysis, "demo", []) as run:
        return run.analyze(find_inputs(write_demo_study(Path(out) / "images")), Workers(1), progress)
