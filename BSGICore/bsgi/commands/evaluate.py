"""`bsgi evaluate`."""

from pathlib import Path
from typing import Any

import click

from bsgi.commands import common


class ListingCommand(click.Command):
    """Reads `--score a b` as `--score a --score b`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        listing = {name for option in self.params if option.multiple for name in option.opts}
        spread: list[str] = []
        option, has_value, has_table = "", True, False
        for word in args:
            if word.startswith("--"):
                option, sign, _ = word.partition("=")
                has_value = bool(sign)
            elif not has_value:
                has_value = True
            elif option in listing and (has_table or not Path(word).exists()):
                spread.append(option)
            else:
                has_table = has_table or option != "--bands"
            spread.append(word)
        return super().parse_args(ctx, spread)


def _several(name: str, metavar: str, text: str) -> Any:
    return click.option(name, multiple=True, metavar=f"{metavar}...", help=text)


def _column(name: str, text: str) -> Any:
    return click.option(name, metavar="COL", help=text)


@click.command("evaluate", cls=ListingCommand)
@click.argument("table", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@_column("--label", "The truth.  [default: label]")
@_several("--score", "COL", "Numbers or BI-RADS; higher points to positive.  [default: score]")
@common.out_folder
@_several("--positive", "VALUE", "An unusual positive label, or a cut-off such as 10%.")
@_several("--negative", "VALUE", "The negative labels, if there are several.")
@click.option("--labels", type=common.EXISTING_FILE, help="Another table with the labels, joined by patient.")
@_column("--labels-patient", "Its column of IDs.  [default: one with a usual heading]")
@common.unlisted
@click.option("--truth", type=common.EXISTING_FILE, help="A cases table with true masks, for a results folder.")
@click.option("--sheet", help="The workbook's sheet.  [default: the one with the columns]")
@_several("--order", "WORD", "Scores that are words, from lowest to highest.")
@_column("--patient", "Whose row it is, or none.  [default: patient, subject or case]")
@click.option("--pool", type=click.Choice(["image", "breast", "patient"]), help="Make one row of each.")
@click.option("--pool-by", type=click.Choice(["mean", "max"]), help="[default: mean, and max for categories]")
@_several("--threshold", "CUT", "Positive from here up, or youden.  [default: the model's, 0.5 or BI-RADS 4]")
@click.option("--partial-above", type=float, help="Where the partial AUCs start.  [default: 0.9]")
@_several("--subgroup", "COL", "Draw a forest plot of these groups.")
@_several("--feature", "COL", "Compare these between the classes; * matches any text.")
@_column("--birads", "The radiologist's category, for score bands and downgrading.")
@click.option("--bands", type=float, nargs=2, help="The edges of the three score bands.  [default: 0.25 0.5]")
@click.option("--harm", type=float, help="The test's harm in decision curves.  [default: 0]")
@click.option("--prevalence", type=float, help="For decision curves.  [default: the table's]")
@_several("--rater", "COL", "A reader study with a column for each reader.")
@_column("--reader", "A reader study with a row for each reading: who read it, or none.  [default: reader]")
@_column("--method", "How it was read.  [default: method, treatment or modality]")
@_column("--case", "What was read.  [default: case, or the patient]")
@_several("--margin", "SHARE", "Of non-inferiority: one, or one each for AUROC, sensitivity and specificity.")
@_several("--time", "COL", "Reading times to compare.")
@_several("--outline", "COL", "Mask files to compare by Dice.")
@click.option("--resamples", type=int, help="Bootstrap resamples.  [default: 2000]")
@common.seed
def command(table: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Turn a table of scores into a paper's statistics and figures.

    TABLE may also be a folder that analyze wrote, or two to compare.
    """
    from bsgi.analysis.evaluation.report.console import summary_lines
    from bsgi.analysis.evaluation.run import evaluate
    from bsgi.runs import NOTICE

    metrics = evaluate(table, out=out, **{name: value for name, value in options.items() if value is not None})
    click.echo("\n".join([*summary_lines(metrics), f"Report: {out / 'report.html'}", NOTICE]))
