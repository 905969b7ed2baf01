"""One evaluation, from the table's file to the results folder."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bsgi.analysis.evaluation.inputs import read_rows
from bsgi.analysis.evaluation.results import Results
from bsgi.analysis.evaluation.settings import Settings
from bsgi.core.files import file_checksum, write_json
from bsgi.runs import run_folder
from bsgi.statistics.sample import Figures
from bsgi.tables import read_table, write_table


def evaluate(
    table: str | Path,
    label: str | None = None,
    score: str | Sequence[str] = (),
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Figures]:
    """The statistics of a table's score columns, as `metrics.json` holds them.

    With `out`, that file is written there with the report, its figures and the CSV tables. `options` are those of
    `bsgi evaluate`, with underscores for dashes.
    """
    settings = Settings.of(label=label, score=score, **options)
    source = read_table(table, settings.expected_columns(), settings.sheet)
    results = Results.of(source, read_rows(source, settings), settings)
    if out is not None:
        _write(Path(out), results, settings, len(source))
    return results.metrics


def _write(out: Path, results: Results, settings: Settings, rows_read: int) -> None:
    from bsgi.analysis.evaluation.report import write_report

    path = results.rows.table.path
    inputs = {"table": file_checksum(path), "labels": settings.labels and file_checksum(Path(settings.labels))}
    with run_folder(out, "evaluate", asdict(settings) | inputs) as run:
        run["table"] = path.name
        write_json(out / "metrics.json", results.metrics)
        for name, rows in results.tables().items():
            write_table(out / f"{name}.csv", rows)
        write_report(out, results, settings, rows_read)
