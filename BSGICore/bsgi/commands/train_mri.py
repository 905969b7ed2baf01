"""`bsgi train mri`."""

from typing import Any

import click

from bsgi.commands import common, train

_COUNT = click.IntRange(min=1)


@click.command("mri")
@train.shared_options
@click.option(
    "--recipe",
    type=click.Choice(["reduced", "witowski"]),
    default="reduced",
    show_default=True,
    help="reduced trains on a CPU; witowski is the published network, and needs a GPU.",
)
@train.target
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
@click.option("--cache", default="", metavar="DIR", help="Keep the prepared exams here, to reuse.")
@common.device
def command(recipe: str, **options: Any) -> None:
    """Train the per-breast 3D network on labelled DCE exams. Run it again to resume.

    --labels also takes dated pathology results, or boxes as in the Duke collection.
    """
    train.run(f"mri/{recipe}", **options)
