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
    """The statistics of a table's scores, with 95% intervals that allow for a patient's rows being alike.

    Args:
        table: A CSV file, a workbook or a data frame.
        label: The column of the truth. By default, `label`.
        score: One column or several, in which higher points to positive. By default, `score`.
        out: A folder for `metrics.json`, the report, its figures and the CSV tables. Without it nothing is written.
        options: Those of `bsgi evaluate`, with underscores for dashes.

    Returns:
        The figures of each score by name, as `metrics.json` holds them.

    Example:
        metrics = bsgi.evaluate("scores.csv", labels="pathology.xlsx", pool="breast")
        print(metrics["score"]["auroc"], metrics["score"]["auroc_ci95"])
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
