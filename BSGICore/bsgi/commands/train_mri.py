"""`bsgi train mri`."""

from pathlib import Path
from typing import Any

import click

from bsgi.commands import common

_COUNT = click.IntRange(min=1)


@click.command("mri")
@click.argument("cases", type=common.EXISTING_FILE)
@common.out_folder
@click.option(
    "--recipe",
    type=click.Choice(["reduced", "witowski"]),
    default="reduced",
    show_default=True,
    help="reduced trains on a CPU; witowski is the published network, and needs a GPU.",
)
@common.target
@click.option(
    "--labels", type=common.EXISTING_FILE, help="Dated pathology results, or boxes as in the Duke collection."
)
@click.option(
    "--start", default="", metavar="FILE", help="A ResNet-18 checkpoint, 3D or 2D, or 'imagenet' to fetch one."
)
@click.option("--runs", type=_COUNT, help="Of the random search.  [default: 1; 40 for witowski]")
@click.option("--ensemble", type=_COUNT, help="How many of the best runs to average.  [default: half, up to 20]")
@click.option("--epochs", type=_COUNT, help="[default: 20; 40 for witowski]")
@click.option("--batch", type=_COUNT, help="Exams a step.  [default: 4; 1 for witowski]")
@click.option("--pooling", type=click.Choice(["breast", "global"]), help="[default: breast; global for witowski]")
@click.option(
    "--subtraction/--no-subtraction", default=None, help="Give post minus pre.  [default: yes; no for witowski]"
)
@click.option("--test-augmentations", type=_COUNT, default=10, show_default=True, help="Averaged for each score.")
@click.option("--precision", type=click.Choice(["auto", "mixed", "full"]), default="auto", help="auto: mixed on CUDA.")
@click.option("--cache", type=click.Path(path_type=Path), metavar="DIR", help="Keep the prepared exams here, to reuse.")
@common.seed
@common.device
@common.jobs
@common.scheduler
def command(cases: Path, out: Path, jobs: int | None, scheduler: str | None, **options: Any) -> None:
    """Train the per-breast 3D network on labelled DCE exams. Run it again to resume."""
    from bsgi.cohorts import Workers
    from bsgi.mri.learning.recipes import MRISettings
    from bsgi.mri.learning.training import train_mri

    where = {name: options.pop(name) for name in ("labels", "start", "cache", "device")}
    with common.progress_bar() as progress:
        settings, workers = MRISettings(**options), Workers(jobs, scheduler)
        trained = train_mri(cases, out, settings, **where, workers=workers, progress=progress)
    common.finish_training(trained.card, trained.left_out, out)
