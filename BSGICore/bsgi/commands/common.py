"""Options and the progress bar that the subcommands share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bsgi.core.progress import Progress, Update

if TYPE_CHECKING:
    from bsgi.tables import Table

MODEL_HELP = "default, thesis, ultrasound, or the folder that train wrote."
MOST_LINES = 10  # of one kind on the screen; the files hold the rest
EXISTING = click.Path(exists=True, path_type=Path)  # a file or a folder
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

out_folder = click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder to write. It must be new, empty, or from the same run.",
)
out_file = click.option(
    "--out", required=True, type=click.Path(path_type=Path), metavar="FILE", help="The table to write: .csv or .xlsx."
)
seed = click.option(
    "--seed", default=0, show_default=True, type=click.IntRange(min=0), help="The seed of all random choices."
)
device = click.option(
    "--device",
    default="auto",
    show_default=True,
    help="Where networks run: auto, cpu, cuda, cuda:N or mps. A GPU needs PyTorch. auto uses CUDA for "
    "training, MRI models and the occlusion maps of thesis.",
)
jobs = click.option("--jobs", type=click.IntRange(min=1), help="How many processes to use.  [default: up to 8]")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on a cluster: the address of its Dask scheduler.")
modality = click.option(
    "--modality",
    type=click.Choice(["gamma", "mri", "ultrasound"]),
    help="The kind of image, for files that do not say.",
)
unlisted = click.option(
    "--unlisted",
    type=click.Choice(["unknown", "negative"]),
    default="unknown",
    show_default=True,
    help="The label of a breast that is not in the --labels sheet.",
)
allow_unsuitable = click.option(
    "--allow-unsuitable", is_flag=True, help="Score inputs that the model cannot judge, and flag their rows."
)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A callback that draws one bar a stage on stderr, with the time left. Logs get a line every half minute."""
    import sys

    from tqdm import tqdm

    pause = 0.1 if sys.stderr.isatty() else 30
    bars: dict[str, tqdm] = {}

    def close() -> None:
        while bars:
            bars.popitem()[1].close()

    def show(update: Update) -> None:
        if update.stage not in bars:
            close()
            bars[update.stage] = tqdm(
                desc=update.stage, initial=update.done, leave=False, mininterval=pause, maxinterval=60, delay=pause
            )
        bar = bars[update.stage]
        bar.total = update.total
        bar.set_postfix({key: value for key, value in update.detail.items() if isinstance(value, float)}, refresh=False)
        bar.update(update.done - bar.n)

    try:
        yield show
    finally:
        close()


def with_modality(cases: Path, modality: str | None) -> "Path | Table":
    """The cases table, with `modality` in each row that names none."""
    from bsgi.tables import read_table
    from bsgi.tables.cases import CASE_COLUMNS
    from bsgi.tables.cells import is_missing

    if not modality:
        return cases
    from bsgi.analysis.cases import cases_table

    table = read_table(cases_table(cases.resolve()), expect=CASE_COLUMNS)
    column = table.find("modality") or "modality"
    cells = [modality if is_missing(cell) else cell for cell in table.cells.get(column, [""] * len(table))]
    return table.with_columns({column: cells})


def say_problems(problems: Sequence[tuple[str, str]], table: str) -> None:
    """The first few statuses and reasons of inputs that were not done."""
    for status, reason in problems[:MOST_LINES]:
        click.echo(f"{status}: {reason}", err=True)
    if len(problems) > MOST_LINES:
        click.echo(f"... and {len(problems) - MOST_LINES:,} more, in {table}", err=True)
