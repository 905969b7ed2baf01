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
    click.option(
        "--labels", type=common.EXISTING_FILE, help="A second table with the labels. It is joined by patient."
    ),
    click.option("--patient", default="", metavar="COL", help="The column of patient IDs, if it has an unusual name."),
    click.option("--labels-patient", default="", metavar="COL", help="The column of patient IDs in --labels."),
    click.option(
        "--positive",
        multiple=True,
        metavar="VALUE",
        help="A label that means positive, or a cut-off such as 10%. Repeat for several.",
    ),
    click.option("--negative", multiple=True, metavar="VALUE", help="A label that means negative. Repeat for several."),
    click.option(
        "--unlabelled",
        multiple=True,
        metavar="VALUE",
        help="A label to leave out, such as borderline. Repeat for several.",
    ),
    common.unlisted,
    click.option(
        "--site",
        default="",
        metavar="COL",
        help="The column of scanners or centres, or none.  [default: site, scanner and the like]",
    ),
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
    name = click.option("--name", default="", help="The model's name.  [default: the folder's]")
    return label_options(name(function))


@command.command("detector")
@_shared_options
@click.option(
    "--recipe",
    type=click.Choice(DETECTOR_RECIPES),
    default="default",
    show_default=True,
    help="thesis is the published method.",
)
@_TARGET
@click.option(
    "--start", metavar="MODEL", help="The model to adapt, or 'none'.  [default: the shipped one; none for thesis]"
)
@click.option("--epochs", type=int, help="Passes through the images.  [default: 12; 15 for thesis]")
@click.option(
    "--folds", type=int, help="Cross-validation folds. 1 holds out one group of patients.  [default: 5; 1 for thesis]"
)
@common.device
def detector(recipe: str, **options: Any) -> None:
    """Train a detector of lesions in gamma images.

    CASES is a table with the columns image, patient and label, and mask if you have it. Run it again to resume.
    """
    _run(f"detector/{recipe}", **options)


def _count(name: str, text: str) -> Any:
    defaults = ", ".join(f"{used[name]} for {recipe}" for recipe, used in RECIPE_SETTINGS.items() if name in used)
    return click.option(f"--{name}", type=int, help=f"{text}  [default: {defaults}]")


@command.command("classifier")
@_shared_options
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="COL",
    help="The column of labels. Repeat for several.  [default: label, or ER, PR, HER2]",
)
@click.option(
    "--recipe",
    type=click.Choice(list(RECIPE_SETTINGS)),
    default="default",
    show_default=True,
    help="thesis and interlenghi are the published methods. For sonograms that are labelled benign or malignant, "
    "default means ultrasound.",
)
@click.option(
    "--preset",
    default="",
    metavar="NAME|FILE",
    help="For images: a feature preset or a PyRadiomics parameter file.  [default: by modality]",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="COL",
    help="Use this feature although it looks like an ID or a label. Not for the ultrasound recipes.",
)
@click.option(
    "--drop",
    multiple=True,
    metavar="COL",
    help="Do not use this column as a feature; * matches any text. Not for the ultrasound recipes.",
)
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="COL",
    help="A clinical variable, from either table. Repeat for several. For the default recipe only.",
)
@_count("folds", "Cross-validation folds.")
@_count("repeats", "How often cross-validation is repeated.")
@_count("permutations", "How often the labels are shuffled to test for chance.")
@common.modality
def classifier(recipe: str, cases: Path, modality: str | None, **options: Any) -> None:
    """Train a classifier of lesions, such as for receptor status.

    CASES is a table with the columns image and mask, or with features. Each row also needs a patient and a label.
    """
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
@click.option(
    "--runs", type=_COUNT, help="How many networks to train, each with random settings.  [default: 1; 40 for witowski]"
)
@click.option("--ensemble", type=_COUNT, help="How many of the best runs to average.  [default: half, up to 20]")
@click.option("--epochs", type=_COUNT, help="Passes through the exams.  [default: 20; 40 for witowski]")
@click.option("--batch", type=_COUNT, help="Exams in each step.  [default: 4; 1 for witowski]")
@click.option(
    "--pooling",
    type=click.Choice(["breast", "global"]),
    help="Score each breast from its own half, or from the whole exam.  [default: breast; global for witowski]",
)
@click.option(
    "--subtraction/--no-subtraction",
    default=None,
    help="Show the network post minus pre.  [default: yes; no for witowski]",
)
@click.option(
    "--test-augmentations",
    type=_COUNT,
    default=10,
    show_default=True,
    help="How many changed copies of an exam are averaged for its score.",
)
@click.option(
    "--precision",
    type=click.Choice(["auto", "mixed", "full"]),
    default="auto",
    help="Of training. auto is mixed on CUDA, and else full.",
)
@click.option("--cache", default="", metavar="DIR", help="Keep the prepared exams here, to reuse.")
@common.device
def mri(recipe: str, **options: Any) -> None:
    """Train a network that scores each breast of a DCE-MRI exam.

    CASES is a table with the columns image (an exam's folder), patient, side and label. The labels may also come from
    dated pathology results, or from boxes as in the Duke collection: give those with --labels. Run it again to resume.
    """
    _run(f"mri/{recipe}", **options)


@command.command("outliner")
@_shared_options
@_TARGET
@click.option(
    "--start", default="ultrasound", metavar="MODEL", show_default=True, help="The model to adapt, or 'imagenet'."
)
@click.option(
    "--epochs",
    type=_COUNT,
    help="Passes through the images, for each of four networks.  [default: 10; 70 from imagenet]",
)
@common.device
def outliner(**options: Any) -> None:
    """Train a model that finds and scores masses in sonograms.

    CASES is a table with the columns image, mask, patient and label. Run it again to resume.
    """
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
