"""`bsgi simulate`."""

from typing import Any

import click

from bsgi.commands import common


@click.command("simulate")
@click.option(
    "--patients", default=10, show_default=True, help="Each has four gamma views, one MRI exam or one sonogram."
)
@common.seed
@click.option(
    "--population",
    default="thesis",
    show_default=True,
    help="Gamma: thesis has that paper's lesion sizes and contrasts. wide is more varied. dense has patchy uptake. "
    "clinic has all kinds of disease, difficult normal breasts and camera faults.",
)
@click.option("--camera", help="Gamma: dilon, ge or tiled.  [default: a mixture]")
@click.option(
    "--modality",
    type=click.Choice(["gamma", "mri", "ultrasound"]),
    default="gamma",
    show_default=True,
    help="The kind of image.",
)
@click.option(
    "--receptors", is_flag=True, help="Gamma: give each patient one cancer, with invented ER, PR and HER2 labels."
)
@common.out_folder
@common.jobs
def command(patients: int, **options: Any) -> None:
    """Write simulated studies with true masks and a cases table."""
    from bsgi.analysis.simulation import simulate

    with common.progress_bar() as progress:
        cases = simulate(patients=patients, progress=progress, **options)
    click.echo(f"Simulated {patients} patients, for research use: {cases}")
