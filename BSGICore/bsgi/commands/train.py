"""`bsgi train`, with a subcommand for each kind of model."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from bsgi.classifiers.settings import RECIPE_SETTINGS, recipe_key
from bsgi.commands import common
from bsgi.detection.training.settings import DETECTOR_RECIPES

_MOST_COLUMNS = 12
_COUNT = click.IntRange(min=1)
_SHARED = (
    click.argument("cases", type=common.EXISTING),
    common.out_folder,
    click.option("--labels", type=common.EXISTING_FILE, help="A sheet of labels, which is joined by patient and side."),
    click.option("--patient", default="", metavar="COL", help="The column of patient IDs, if it has an unusual name."),
    click.option("--labels-patient", default="", metavar="COL", help="The same, in the sheet of labels."),
    click.option("--positive", multiple=True, metavar="VALUE", help="An unusual positive label, or a cut-off: 10%."),
    click.option("--negative", multiple=True, metavar="VALUE", help="Repeat for each negative label."),
    click.option(
        "--unlabelled", multiple=True, metavar="VALUE", help="A label of neither class, such as borderline's."
    ),
    common.unlisted,
    click.option("--site", default="", metavar="COL", help="The scanner or centre, or none.  [default: a usual name]"),
    *(common.seed, common.jobs, common.scheduler),
)
_TARGET = click.option("--target", default="", metavar="COL", help="The column of labels.  [default: label]")


@click.group("train")
def command() -> None:
    """Train and validate a model on your own labelled cases."""


def label_options(function: Callable[..., None]) -> Callable[..., None]:
    """Those of every command that reads labelled cases."""
    for option in reversed(_SHARED):
        function = option(function)
    return function


def _shared_options(function: Callable[..., None]) -> Callable[..., None]:
    name = click.option("--name", default="", help="For the model card.  [default: the folder's]")
    return label_options(name(function))


@command.command("detector")
@_shared_options
@click.option("--recipe", type=click.Choice(DETECTOR_RECIPES), default="default", show_default=True)
@_TARGET
@click.option(
    "--start", metavar="MODEL", help="The model to adapt, or 'none'.  [default: the shipped one; none for thesis]"
)
@click.option("--epochs", type=int, help="[default: 12; 15 for thesis]")
@click.option("--folds", type=int, help="Of cross-validation; 1 holds out one group.  [default: 5; 1 for thesis]")
@common.device
def detector(recipe: str, **options: Any) -> None:
    """Train a lesion detector on labelled gamma images. Run it again to resume."""
    _run(f"detector/{recipe}", **options)


def _count(name: str, text: str) -> Any:
    defaults = ", ".join(f"{used[name]} for {recipe}" for recipe, used in RECIPE_SETTINGS.items() if name in used)
    return click.option(f"--{name}", type=int, help=f"{text}  [default: {defaults}]")


@command.command("classifier")
@_shared_options
@click.option(
    "--target", "targets", multiple=True, metavar="COL", help="Repeat for several.  [default: label, or ER, PR, HER2]"
)
@click.option("--recipe", type=click.Choice(list(RECIPE_SETTINGS)), default="default", show_default=True)
@click.option(
    "--preset", default="", metavar="P", help="For images: a preset or PyRadiomics file.  [default: by modality]"
)
@click.option("--keep", multiple=True, metavar="COL", help="A feature that looks like an identifier or a label.")
@click.option("--drop", multiple=True, metavar="COL", help="Not to be a feature; * matches any text.")
@click.option("--covariate", "covariates", multiple=True, metavar="COL", help="A clinical variable, from either table.")
@_count("folds", "Outer folds.")
@_count("repeats", "Of the cross-validation.")
@_count("permutations", "To test for chance.")
@common.modality
def classifier(recipe: str, cases: Path, modality: str | None, **options: Any) -> None:
    """Train and validate a classifier of lesions, on images with masks or on a feature table."""
    _run(recipe_key(recipe), cases=common.with_modality(cases, modality), **options)


@command.command("mri")
@_shared_options
@click.option(
    "--recipe",
    type=click.Choice(["reduced", "witowski"]),
    default="reduced",
    show_default=True,
    help="reduced trains on a CPU; witowski is the published network, and needs a GPU.",
)
@_TARGET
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
def mri(recipe: str, **options: Any) -> None:
    """Train the per-breast 3D network on labelled DCE exams. Run it again to resume.

    --labels also takes dated pathology results, or boxes as in the Duke collection.
    """
    _run(f"mri/{recipe}", **options)


@command.command("outliner")
@_shared_options
@_TARGET
@click.option("--start", default="ultrasound", metavar="MODEL", show_default=True, help="To adapt, or 'imagenet'.")
@click.option("--epochs", type=_COUNT, help="For each of the four networks.  [default: 10; 70 from imagenet]")
@common.device
def outliner(**options: Any) -> None:
    """Train a model that finds, outlines and scores masses in sonograms. Run it again to resume."""
    _run("ultrasound/outliner", **options)


def _run(recipe: str, out: Path, **options: Any) -> None:
    """Train, say how the model did, and exit with status 1 if a row or a target was left out."""
    from bsgi.analysis.training import train
    from bsgi.learning.training import SHARE_FOLDER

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
        say_figures(name, figures)
    click.echo(f"Recipe {trained.card.recipe}. {trained.card.caveat}\nModel and report: {out}")
    click.echo(f"Share only {out / SHARE_FOLDER}. The other files name patients.")
    unfinished = trained.left_out or any(figures["auroc"] is None for figures in trained.metrics.values())
    click.get_current_context().exit(1 if unfinished else 0)


def say_figures(name: str, figures: dict[str, Any]) -> None:
    click.echo("\n  ".join([f"{name}: {_summary(figures)}", *_details(figures)]))


def _summary(figures: dict[str, Any]) -> str:
    if figures["auroc"] is None:
        return f"Left out: {figures['reason']}"
    chance = f", permutation p = {figures['permutation_p']:.3f}" if "permutation_p" in figures else ""
    within = f", and {_interval(figures, 'auroc_within_site')} within sites" if "sites" in figures else ""
    if "classes" in figures:
        calls = f"the mean of {len(figures['classes'])} classes; accuracy {figures['accuracy']:.1%}"
    else:
        calls = f"sensitivity {figures['sensitivity']:.1%} and specificity {figures['specificity']:.1%}"
    return f"AUROC {_interval(figures, 'auroc')}{within}{chance}; {calls}; from {figures['validation']}."


def _details(figures: dict[str, Any]) -> Iterator[str]:
    for name, own in figures.get("classes", {}).items():
        yield f"Class {name} against the rest: {_interval(own, 'auroc')}."
    for key, title in (("clinical_only", "Clinical variables"), ("imaging_only", "Images"), ("site_only", "Site")):
        if own := figures.get(key):
            gain = f" Both together gain {_interval(own, 'gain')}." if "gain" in own else ""
            yield f"{title} alone: {_interval(own, 'auroc')}.{gain}"
    if "auroc_site_left_out" in figures:
        yield f"With each site left out in turn: {_interval(figures, 'auroc_site_left_out')}."


def _interval(figures: dict[str, Any], name: str) -> str:
    if figures[name] is None:
        return "unknown"
    low, high = figures[f"{name}_ci95"]
    return f"{figures[name]:.3f}" + ("" if low is None else f" (95% CI {low:.3f} to {high:.3f})")
