"""`bsgi validate`."""

from pathlib import Path
from typing import Any

import click

from bsgi.commands import common
from bsgi.commands.train import label_options, say_figures


@click.command("validate")
@label_options
@click.option("--model", required=True, metavar="MODEL", help=common.MODEL_HELP)
@click.option("--target", default="", metavar="COL", help="The column of labels.  [default: the model's, or label]")
@click.option(
    "--recalibrate",
    is_flag=True,
    help="Also save a copy of the model, with its calibration and cut-offs fitted to these cases.",
)
@common.modality
@common.allow_unsuitable
@common.device
def command(cases: Path, out: Path, modality: str | None, **options: Any) -> None:
    """Test a model on labelled cases from another site.

    CASES is a table as for predict. Each row also needs a patient and a label.
    """
    from bsgi.analysis.outside import MODEL_FOLDER, validate
    from bsgi.reports.validation import calibration_advice

    with common.progress_bar() as progress:
        metrics = validate(common.with_modality(cases, modality), out, progress=progress, **options)
    first = next(iter(metrics.values()))
    common.say_problems([("Left out", reason) for reason in first["left_out"]], "metrics.json")
    for note in first["notes"]:
        click.echo(note)
    for name, figures in metrics.items():
        say_figures(name, figures)
        if figures["auroc"] is not None:
            click.echo(f"  {calibration_advice(figures, offers=not options['recalibrate']).replace('–', ' to ')}")
    click.echo(f"{first['caveat']}\nReport: {out / 'report.html'}")
    if options["recalibrate"]:
        click.echo(f"Recalibrated model: {out / MODEL_FOLDER}")
    unfinished = first["left_out"] or any(figures["auroc"] is None for figures in metrics.values())
    click.get_current_context().exit(1 if unfinished else 0)
