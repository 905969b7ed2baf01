"""One evaluation, from the table's file to the results folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bsgi.analysis.evaluation.inputs import read_rows
from bsgi.analysis.evaluation.results import Results
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.core.files import write_json
from bsgi.runs import run_folder
from bsgi.statistics.sample import Figures
from bsgi.tables import Table, TableSource, read_table, write_table


def evaluate(
    table: TableSource,
    label: str | None = None,
    score: str | Sequence[str] = (),
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Figures]:
    """The statistics of a table's score columns, as `metrics.json` holds them.

    With `out`, that file is written there with the report, its figures and the CSV tables. `options` are those of
    `bsgi evaluate`, with underscores for dashes.
    """
    settings = EvaluationSettings.of(label=label, score=score, **options)
    source = read_table(table, settings.expected_columns(), settings.sheet)
    results = Results.of(source, read_rows(source, settings), settings)
    if out is not None:
        _write(Path(out), results, settings, source)
    return results.metrics


def _write(out: Path, results: Results, settings: EvaluationSettings, source: Table) -> None:
    from bsgi.analysis.evaluation.report.page import write_report

    table, joined = results.rows.table, results.rows.joined
    inputs = {"table": source.checksum, "labels": joined and joined.sheet.checksum}
    with run_folder(out, "evaluate", vars(settings) | inputs) as run:
        run["table"] = table.path.name
        write_json(out / "metrics.json", results.metrics)
        for name, rows in results.tables().items():
            write_table(out / f"{name}.csv", rows)
        write_report(out, results, settings, len(source))
