"""`bsgi analyze`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from bsgi.commands import common

if TYPE_CHECKING:
    from bsgi.analysis import Settings, Summary

model = click.option("--model", metavar="MODEL", help=f"{common.MODEL_HELP}  [default: default]")


@click.command("analyze")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=click.Path(path_type=Path))
@common.out_folder
@model
@click.option("--steps", metavar="LIST", help="What to do: any of detect,heatmap,segment,features.  [default: all]")
@click.option("--method", type=click.Choice(["default", "thesis"]), help="Gamma: how lesions are outlined.")
@click.option("--level", type=float, help="Gamma: higher gives a tighter outline.  [default: 0.4; 1.2 for thesis]")
@click.option("--ignore-masks", is_flag=True, help="Search for lesions even where a cases table gives a mask.")
@click.option(
    "--projection",
    metavar="NAME",
    help="Gamma with two heads: outline the mean, top, bottom or geometric_mean.  [default: mean]",
)
@click.option(
    "--preset", metavar="NAME|FILE", help="A feature preset or a PyRadiomics parameter file.  [default: by modality]"
)
@click.option(
    "--occlusion",
    is_flag=True,
    help="Gamma: make heatmaps by covering parts of the image. Slower. --window, --stride and --fill turn it on too.",
)
@click.option("--window", type=int, help="The side of the covering square, in pixels.  [default: 2]")
@click.option("--stride", type=int, help="The square's step, in pixels.  [default: 1]")
@click.option("--fill", type=float, help="The square's value, as a share of the mean non-zero pixel.  [default: 0.7]")
@click.option("--dicom-seg", is_flag=True, help="Gamma: also write the outlines as DICOM SEG.")
@click.option("--correct-motion", is_flag=True, help="DCE-MRI: align the phases first.")
@click.option("--phases", metavar="PRE,POST1,POST2", help="DCE-MRI: the series to use, as bsgi inspect numbers them.")
@click.option(
    "--ftv",
    metavar="NAME=VALUE",
    multiple=True,
    help="DCE-MRI: a threshold of the functional tumour volume. Repeat for several.  "
    "[default: enhancement=70, ratio=0, background=60, neighbours=4]",
)
@click.option(
    "--settings",
    "saved",
    type=common.EXISTING_FILE,
    help="Start from settings saved in Slicer, or from a run.json. Other options overrule them.",
)
@click.option(
    "--corrections", type=common.EXISTING, metavar="RESULTS", help="Also use the corrections in this results folder."
)
@common.modality
@common.allow_unsuitable
@common.device
@common.jobs
@common.scheduler
def command(inputs: tuple[Path, ...], out: Path, jobs: int | None, scheduler: str | None, **options: Any) -> None:
    """Score, outline and measure images, and write tables and reports.

    INPUT is a file, a folder with its subfolders, or a cases table: a CSV file or workbook with an image column.
    Run the same command again to resume.
    """
    from bsgi.analysis import analyze

    with common.progress_bar() as progress:
        run = {"corrections": options.pop("corrections"), "jobs": jobs, "scheduler": scheduler, "progress": progress}
        settings, changes = _settings(**options)
        summary = analyze(inputs, out, settings, **run, **changes)
    finish(summary)


def _settings(
    saved: Path | None, occlusion: bool, level: float | None, ftv: tuple[str, ...], **options: Any
) -> "tuple[Settings | None, dict[str, Any]]":
    """The saved settings, if any, and the options that were given to overrule them."""
    from bsgi.analysis import Settings
    from bsgi.models.detection import Occlusion

    settings = Settings.load(saved) if saved else Settings()
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    square = {name: given.pop(name) for name in ("window", "stride", "fill") if name in given}
    if occlusion or square:
        given["occlusion"] = replace(settings.occlusion or Occlusion(), **square)
    # Each method has a scale of its own, so one's constants are not carried over to the other.
    outline = settings.outline if given.get("method", settings.method) == settings.method else {}
    given["outline"] = {**outline, **({} if level is None else {"level": level})}
    given["ftv"] = {**settings.ftv, **dict(_named_number(part) for text in ftv for part in text.split(","))}
    return settings if saved else None, given


def _named_number(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not like enhancement=70.", param_hint="--ftv") from None


def finish(summary: "Summary") -> NoReturn:
    """Print the outcome, and exit with its status."""
    from bsgi.analysis.summary import tally

    scored = [row for row in summary.breasts if row["score"] is not None]
    if 0 < len(scored) <= common.MOST_LINES:
        for row in scored:
            breast = {"L": "left breast", "R": "right breast"}.get(row["side"], "side unknown")
            has_visits = any(each["patient"] == row["patient"] and each["date"] != row["date"] for each in scored)
            which = ", ".join(filter(None, (breast, row["date"] if has_visits else "", row["phase"])))
            band = f"BI-RADS {row['band']}" if str(row["band"]).isdigit() else row["band"] or ""
            verdict = "no mass found" if "no_mass_found" in row["flag_codes"] else f"{row['score']:.2f} {band}"
            click.echo(f"{row['patient']} {which}: {verdict}".strip())
    common.say_problems([(row["status"], _with_source(row)) for row in summary.problems], "views.csv")
    for line in (*summary.notes, summary.caveat, f"Inputs: {tally(summary.counts)}. Report: {summary.report}"):
        click.echo(line)
    raise SystemExit(1 if summary.problems else 0)


def _with_source(row: dict[str, str]) -> str:
    return row["reason"] if row["source"] in row["reason"] else f"{row['source']}: {row['reason']}"
