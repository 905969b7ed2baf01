"""`bsgi features`."""

from pathlib import Path

import click

from bsgi.commands import common


@click.command("features")
@click.argument("cases", type=common.EXISTING_FILE)
@click.option(
    "--preset",
    required=True,
    metavar="NAME|FILE",
    help="bsgi, ultrasound, mri, ibsi, pyradiomics, or a PyRadiomics parameter file.",
)
@click.option("--bin-count", type=int, help="Use this many grey levels in place of the preset's binning.")
@click.option("--bin-width", type=float, help="Use bins of this width in place of the preset's binning.")
@common.modality
@common.out_file
@common.jobs
@common.scheduler
def command(
    cases: Path,
    preset: str,
    modality: str | None,
    out: Path,
    jobs: int | None,
    scheduler: str | None,
    **binning: float | None,
) -> None:
    """Measure radiomic features, with a row for each lesion.

    CASES is a CSV file or workbook with the columns image and mask. Its other columns are copied to the result.
    """
    from bsgi.features import preset_settings
    from bsgi.features.cases import extract_table
    from bsgi.runs import NOTICE

    settings = preset_settings(preset, **{name: value for name, value in binning.items() if value is not None})
    with common.progress_bar() as progress:
        table = common.with_modality(cases, modality)
        rows = extract_table(table, out, settings, jobs=jobs, scheduler=scheduler, progress=progress)
    problems = [(row["status"], f"row {n}: {row['reason']}") for n, row in enumerate(rows, 2) if row["status"] != "ok"]
    click.echo(f"{len(rows) - len(problems)} of {len(rows)} rows have features: {out}\n{NOTICE}")
    common.say_problems(problems, out.name)
    raise SystemExit(1 if problems else 0)
