"""`bsgi simulate`."""

from pathlib import Path

import click

from bsgi.commands import common


@click.command("simulate")
@click.option("--patients", default=10, show_default=True, help="Each has four views.")
@common.seed
@click.option(
    "--population",
    default="thesis",
    show_default=True,
    help="thesis: its lesion sizes and contrasts. wide: far more varied, with other cameras. dense: patchy uptake.",
)
@click.option("--camera", help="dilon, ge or tiled.  [default: a mixture]")
@common.out_folder
def command(patients: int, seed: int, population: str, camera: str | None, out: Path) -> None:
    """Write simulated NM DICOM studies with true masks and a cases table."""
    from bsgi.simulation import simulate

    with common.progress_bar() as progress:
        cases = simulate(out, patients, seed, population, camera, progress)
    click.echo(f"Simulated {patients} patients, for research use: {cases}")
