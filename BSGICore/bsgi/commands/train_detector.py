"""`bsgi train detector`."""

from pathlib import Path
from typing import Any

import click

from bsgi.commands import common
from bsgi.detection.training.settings import RECIPES


@click.command("detector")
@click.argument("cases", type=common.EXISTING_FILE)
@common.out_folder
@click.option("--recipe", type=click.Choice(RECIPES), default="default", show_default=True)
@common.target
@click.option("--positive", metavar="VALUE", help="The label that means a lesion, if it is not a usual word.")
@common.label_sheet
@click.option(
    "--start", metavar="MODEL", help="The model to adapt, or 'none'.  [default: the shipped one; none for thesis]"
)
@click.option("--epochs", type=int, help="[default: 12; 15 for thesis]")
@click.option("--folds", type=int, help="Of cross-validation; 1 holds out one group.  [default: 5; 1 for thesis]")
@click.option("--name", help="For the model card.  [default: the folder's]")
@common.seed
@common.device
@common.jobs
@common.scheduler
def command(
    cases: Path, out: Path, labels: Path | None, jobs: int | None, scheduler: str | None, **options: Any
) -> None:
    """Train a lesion detector on labelled gamma images. Run it again to resume."""
    from bsgi.cohorts import Workers
    from bsgi.detection.training import TrainingSettings, train_detector

    with common.progress_bar() as progress:
        trained = train_detector(
            cases, out, TrainingSettings(**options), labels=labels, workers=Workers(jobs, scheduler), progress=progress
        )
    common.finish_training(trained.card, trained.unread, out)
