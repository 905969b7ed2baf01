"""`bsgi train detector`."""

from typing import Any

import click

from bsgi.commands import common, train
from bsgi.detection.training.settings import DETECTOR_RECIPES


@click.command("detector")
@train.shared_options
@click.option("--recipe", type=click.Choice(DETECTOR_RECIPES), default="default", show_default=True)
@train.target
@click.option(
    "--start", metavar="MODEL", help="The model to adapt, or 'none'.  [default: the shipped one; none for thesis]"
)
@click.option("--epochs", type=int, help="[default: 12; 15 for thesis]")
@click.option("--folds", type=int, help="Of cross-validation; 1 holds out one group.  [default: 5; 1 for thesis]")
@common.device
def command(recipe: str, **options: Any) -> None:
    """Train a lesion detector on labelled gamma images. Run it again to resume."""
    train.run(f"detector/{recipe}", **options)
