"""`bsgi train`, and what its subcommands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bsgi.commands import Subcommands, common

_MOST_COLUMNS = 12
_SHARED = (
    click.argument("cases", type=common.EXISTING_FILE),
    common.out_folder,
    click.option("--labels", type=common.EXISTING_FILE, help="A sheet of labels, which is joined by patient and side."),
    click.option("--patient", default="", metavar="COL", help="The column of patient IDs, if it has an unusual name."),
    click.option("--labels-patient", default="", metavar="COL", help="The same, in the sheet of labels."),
    click.option("--positive", multiple=True, metavar="VALUE", help="A positive label, if it is not a usual word."),
    click.option("--negative", multiple=True, metavar="VALUE", help="Repeat for each negative label."),
    click.option(
        "--unlabelled", multiple=True, metavar="VALUE", help="A label of neither class, such as borderline's."
    ),
    click.option("--name", default="", help="For the model card.  [default: the folder's]"),
    *(common.seed, common.jobs, common.scheduler),
)
target = click.option("--target", default="", metavar="COL", help="The column of labels.  [default: label]")


@click.group("train", cls=Subcommands, modules={kind: f"train_{kind}" for kind in ("detector", "classifier", "mri")})
def command() -> None:
    """Train and validate a model on your own labelled cases."""


def shared_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED):
        function = option(function)
    return function


def run(recipe: str, out: Path, **options: Any) -> None:
    """Train, say how the model did, and exit with status 1 if a row or a target was left out."""
    from bsgi.analysis.training import train

    with common.progress_bar() as progress:
        trained = train(out=out, recipe=recipe, progress=progress, **options)
    for reason in trained.left_out:
        click.echo(f"Left out: {reason}", err=True)
    for note in trained.notes:
        click.echo(note)
    if set_aside := next((list(each["set_aside"]) for each in trained.metrics.values() if "set_aside" in each), []):
        more = f" and {len(set_aside) - _MOST_COLUMNS} more" if len(set_aside) > _MOST_COLUMNS else ""
        click.echo(f"Not used as features: {', '.join(set_aside[:_MOST_COLUMNS])}{more}.")
    for name, figures in trained.metrics.items():
        click.echo(f"{name}: {_summary(figures)}")
    click.echo(f"Recipe {trained.card.recipe}. {trained.card.caveat}\nModel and report: {out}")
    unfinished = trained.left_out or any(figures["auroc"] is None for figures in trained.metrics.values())
    click.get_current_context().exit(1 if unfinished else 0)


def _summary(figures: dict[str, Any]) -> str:
    if figures["auroc"] is None:
        return f"Not trained: {figures['reason']}"
    low, high = figures["auroc_ci95"]
    chance = f", permutation p = {figures['permutation_p']:.3f}" if "permutation_p" in figures else ""
    return (
        f"AUROC {figures['auroc']:.3f} (95% CI {low:.3f} to {high:.3f}){chance}; sensitivity "
        f"{figures['sensitivity']:.1%} and specificity {figures['specificity']:.1%}; from {figures['validation']}."
    )
