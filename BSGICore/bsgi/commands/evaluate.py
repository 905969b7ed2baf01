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
@_column("--label", "The column of true labels.  [default: label]")
@_several("--score", "COL", "Columns of numbers or BI-RADS. Higher must mean more likely positive.  [default: score]")
@common.out_folder
@_several("--positive", "VALUE", "Labels that mean positive, or a cut-off such as 10%.")
@_several("--negative", "VALUE", "Labels that mean negative.")
@click.option("--labels", type=common.EXISTING_FILE, help="A second table with the labels. It is joined by patient.")
@_column("--labels-patient", "The column of patient IDs in --labels.")
@common.unlisted
@click.option(
    "--truth",
    type=common.EXISTING_FILE,
    help="A cases table with true masks or boxes, to judge the outlines in a results folder.",
)
@click.option("--sheet", help="The workbook's sheet.  [default: the one with the columns]")
@_several("--order", "WORD", "For scores that are words: list them from lowest to highest.")
@_column("--patient", "The column of patient IDs, or none.  [default: patient, subject or case]")
@click.option(
    "--pool",
    type=click.Choice(["image", "breast", "patient"]),
    help="First merge the rows of each image, breast or patient.",
)
@click.option(
    "--pool-by",
    type=click.Choice(["mean", "max"]),
    help="How merged scores are combined.  [default: mean, and max for categories]",
)
@_several(
    "--threshold",
    "CUT",
    "Call a score positive from here up: a number, a category or youden. One, or one for each score.  "
    "[default: the model's, 0.5 or BI-RADS 4]",
)
@click.option(
    "--partial-above", type=float, help="The least sensitivity or specificity in the partial AUCs.  [default: 0.9]"
)
@_several("--subgroup", "COL", "Give the AUROC of each group in these columns, with a forest plot.")
@_several("--feature", "COL", "Compare these columns between the classes; * matches any text.")
@_column("--birads", "The radiologist's BI-RADS, to see which biopsies a score could save.")
@click.option(
    "--bands", type=float, nargs=2, help="With --birads: the two edges of the three score bands.  [default: 0.25 0.5]"
)
@click.option("--harm", type=float, help="For decision curves: the harm of the test itself.  [default: 0]")
@click.option("--prevalence", type=float, help="For decision curves: the share of positives.  [default: the table's]")
@_several("--rater", "COL", "A reader study with a column for each reader.")
@_column("--reader", "A reader study with a row for each reading: who read it, or none.  [default: reader]")
@_column("--method", "In a reader study: how it was read.  [default: method, treatment or modality]")
@_column("--case", "In a reader study: what was read.  [default: case, or the patient]")
@_several(
    "--margin",
    "SHARE",
    "Test non-inferiority with this margin. One, or one each for AUROC, sensitivity and specificity.",
)
@_several("--time", "COL", "Columns of reading times to compare.")
@_several("--outline", "COL", "Columns of mask files to compare by Dice.")
@click.option("--resamples", type=int, help="Bootstrap resamples.  [default: 2000]")
@common.seed
def command(table: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Turn a table of scores into a paper's statistics and figures.

    TABLE is a CSV file or workbook. It may also be a folder that analyze wrote, or several such folders to compare.
    """
    from bsgi.analysis.evaluation.report.console import summary_lines
    from bsgi.analysis.evaluation.run import evaluate
    from bsgi.runs import NOTICE

    metrics = evaluate(table, out=out, **{name: value for name, value in options.items() if value is not None})
    click.echo("\n".join([*summary_lines(metrics), f"Report: {out / 'report.html'}", NOTICE]))
