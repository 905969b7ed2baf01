"""`bsgi predict`."""

from pathlib import Path
from typing import Any

import click

from bsgi.commands import common


@click.command("predict")
@click.argument("cases", type=common.EXISTING)
@click.option("--model", required=True, metavar="MODEL", help=common.MODEL_HELP)
@click.option(
    "--labels", type=common.EXISTING_FILE, help="A sheet with the sites or clinical variables that the model needs."
)
@common.modality
@common.out_file
@common.allow_unsuitable
@common.device
@common.jobs
@common.scheduler
def command(cases: Path, out: Path, modality: str | None, **options: Any) -> None:
    """Add a model's score to each row of a table.

    CASES is a CSV file or workbook with an image column or with features, or a folder of images.
    """
    from bsgi.analysis.prediction import predict
    from bsgi.analysis.summary import tally
    from bsgi.models import read_card
    from bsgi.tables import read_table

    with common.progress_bar() as progress:
        counts = predict(common.with_modality(cases, modality), out, progress=progress, **options)
    if not (all_done := counts["ok"] == counts.total()):
        written = read_table(out, expect=("status", "reason"))
        rows = zip(written.row_numbers, written.texts("status"), written.texts("reason"), strict=True)
        common.say_problems([(status, f"row {n}: {reason}") for n, status, reason in rows if status != "ok"], out.name)
    click.echo(f"Rows: {tally(counts)}. Written to {out}\n{read_card(options['model']).caveat}")
    raise SystemExit(0 if all_done else 1)
