"""`bsgi train classifier`."""

from typing import Any

import click

from bsgi.classifiers.settings import RECIPE_SETTINGS, recipe_key
from bsgi.commands import train


def _count(name: str, text: str) -> Any:
    defaults = ", ".join(f"{used[name]} for {recipe}" for recipe, used in RECIPE_SETTINGS.items() if name in used)
    return click.option(f"--{name}", type=int, help=f"{text}  [default: {defaults}]")


@click.command("classifier")
@train.shared_options
@click.option(
    "--target", "targets", multiple=True, metavar="COL", help="Repeat for several.  [default: label, or ER, PR, HER2]"
)
@click.option("--recipe", type=click.Choice(list(RECIPE_SETTINGS)), default="default", show_default=True)
@click.option(
    "--preset", default="", metavar="P", help="For images: a preset or PyRadiomics file.  [default: by modality]"
)
@click.option("--keep", multiple=True, metavar="COL", help="A feature that looks like an identifier or a label.")
@click.option("--drop", multiple=True, metavar="COL", help="Not to be a feature; * matches any text.")
@_count("folds", "Outer folds.")
@_count("repeats", "Of the cross-validation.")
@_count("permutations", "To test for chance.")
def command(recipe: str, **options: Any) -> None:
    """Train and validate a classifier of lesions, on images with masks or on a feature table."""
    train.run(recipe_key(recipe), **options)
