"""One evaluation, from a table or a results folder to the metrics, tables and report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bsgi.analysis.evaluation.inputs import read_rows
from bsgi.analysis.evaluation.results import LESIONS, Results
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.analysis.evaluation.sources import named_folders, table_of_scores
from bsgi.core.files import file_checksum, write_json
from bsgi.errors import say_ignored
from bsgi.runs import run_folder
from bsgi.statistics.sample import Figures
from bsgi.tables import TableSource, write_table

if TYPE_CHECKING:
    from bsgi.analysis.evaluation.lesions.results import LesionResults


def evaluate(
    table: TableSource | Sequence[str | Path],
    label: str | None = None,
    score: str | Sequence[str] = (),
    out: str | Path | None = None,
    **options: Any,
) -> dict[str, Figures]:
    """The statistics of a table's scores, with 95% intervals that allow for a patient's rows being alike.

    Args:
        table: A CSV file, a workbook or a data frame. Or a folder that `analyze` wrote, or a list of such to compare.
        label: The column of the truth. By default, `label`.
        score: One column or several, in which higher points to positive. By default, `score`.
        out: A folder for `metrics.json`, the report, its figures and the CSV tables. Without it nothing is written.
        options: Those of `bsgi evaluate`, with underscores for dashes.

    Returns:
        The figures of each score by name, as `metrics.json` holds them.

    Example:
        >>> metrics = bsgi.evaluate("scores.csv", labels="pathology.xlsx", pool="breast")
        >>> print(metrics["score"]["auroc"], metrics["score"]["auroc_ci95"])
        >>> print(bsgi.evaluate("results", truth="cases.csv")["_lesions"]["sensitivity"])
    """
    settings = EvaluationSettings.of(label=label, score=score, **options)
    sources: list[Any] = list(table) if isinstance(table, list | tuple) else [table]
    results, lesions = None, None
    if settings.truth is None or settings.asks_about_scores:
        source, settings = table_of_scores(sources, settings)
        results = Results.of(source, read_rows(source, settings), settings)
    else:
        for name in settings.changed - {"truth", "resamples", "seed"}:
            say_ignored(name, "it is about scores, which need --labels")
    metrics = dict(results.metrics if results else {})
    if settings.truth is not None:
        from bsgi.analysis.evaluation.lesions.results import LesionResults

        lesions = LesionResults.of(named_folders(sources), settings)
        metrics[LESIONS] = lesions.metrics
    if out is not None:
        _write(Path(out), metrics, results, lesions, settings)
    return metrics


def _write(
    out: Path,
    metrics: dict[str, Figures],
    results: Results | None,
    lesions: "LesionResults | None",
    settings: EvaluationSettings,
) -> None:
    from bsgi.analysis.evaluation.report.page import write_report

    inputs: dict[str, Any] = {}
    tables, name = {}, ""
    if lesions:
        outlines = [file_checksum(run.folder / "lesions.csv") for run in lesions.runs]
        inputs |= {"truth": lesions.truth.checksum, "results": outlines}
        tables, name = dict(lesions.tables()), lesions.runs[0].name
    if results:
        joined = results.rows.joined
        inputs |= {"table": results.source.checksum, "labels": joined and joined.sheet.checksum}
        tables, name = tables | results.tables(), results.source.path.name
    with run_folder(out, "evaluate", vars(settings) | inputs) as run:
        run["table"] = name
        write_json(out / "metrics.json", metrics)
        for stem, rows in tables.items():
            if rows:
                write_table(out / f"{stem}.csv", rows)
        write_report(out, results, lesions, settings, name)
