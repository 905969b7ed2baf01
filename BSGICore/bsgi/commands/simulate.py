"""`bsgi simulate`."""

from typing import Any

import click

from bsgi.commands import common


@click.command("simulate")
@click.option("--patients", default=10, show_default=True, help="Each has four views, or one MRI exam.")
@common.seed
@click.option(
    "--population",
    default="thesis",
    show_default=True,
    help="thesis: its lesion sizes and contrasts. wide: more varied, with other cameras. dense: patchy uptake. "
    "clinic: every presentation of disease, hard normals and faulty cameras.",
)
@click.option("--camera", help="dilon, ge or tiled.  [default: a mixture]")
@click.option("--modality", type=click.Choice(["gamma", "mri", "ultrasound"]), default="gamma", show_default=True)
@click.option("--receptors", is_flag=True, help="One cancer a patient, with invented ER, PR and HER2 labels.")
@common.out_folder
@common.jobs
def command(patients: int, **options: Any) -> None:
    """Write simulated studies with true masks and a cases table."""
    from bsgi.analysis.simulation import simulate

    with common.progress_bar() as progress:
        cases = simulate(patients=patients, progress=progress, **options)
    click.echo(f"Simulated {patients} patients, for research use: {cases}")
