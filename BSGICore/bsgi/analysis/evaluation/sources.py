"""What to evaluate: a table, or the results folders that `analyze` wrote."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.errors import InputError
from bsgi.tables import Table, TableSource, read_table
from bsgi.tables.joining import DETAILS, join

MOST_RESULTS = 5


def named_folders(sources: Sequence[TableSource]) -> dict[str, Path]:
    """Each folder by the shortest name that tells it from the others. A table stands for the folder that it is in."""
    paths = [Path(source) for source in sources if isinstance(source, str | PathLike)]
    if not 0 < len(paths) == len(sources) <= MOST_RESULTS:
        raise InputError(f"Give from 1 to {MOST_RESULTS} folders that bsgi analyze wrote.")
    folders = [path.parent if path.is_file() else path for path in paths]
    for depth in range(1, max(len(folder.resolve().parts) for folder in folders) + 1):
        if len(named := {"/".join(folder.resolve().parts[-depth:]): folder for folder in folders}) == len(folders):
            return named
    raise InputError(f"{folders[0]} is given twice.")


def table_of_scores(sources: Sequence[TableSource], settings: EvaluationSettings) -> tuple[Table, EvaluationSettings]:
    """The table, and settings that name its scores. Of several folders, each later one adds its score to the first."""
    first = sources[0]
    if len(sources) == 1 and not _is_folder(first):
        return read_table(first, settings.expected_columns(), settings.sheet), settings
    if not all(map(_is_folder, sources)):
        raise InputError("Only results folders can be compared. Put two scores in one table, and name both: --score.")
    folders = named_folders(sources)
    table = _scored_table(Path(str(first)))
    scores = list(settings.score or ["score"])
    for name, folder in list(folders.items())[1:]:
        other = join(table, read_table(folder / table.path.name), details=DETAILS[:-1]).column(scores[0])
        scores.append(column := f"{scores[0]} of {name}")
        table = table.with_columns({column: other.texts(scores[0])})
    return table, replace(settings, score=scores) if len(folders) > 1 else settings


def _is_folder(source: TableSource) -> bool:
    return isinstance(source, str | PathLike) and Path(source).is_dir()


def _scored_table(folder: Path) -> Table:
    """The breasts, unless some patient has scores only for her views, as with sonograms that name no side."""
    if not (folder / "views.csv").is_file():
        raise InputError(f"{folder} is a folder with no views.csv. Give a table, or a folder that bsgi analyze wrote.")
    breasts, views = (read_table(folder / name, ["score"]) for name in ("breasts.csv", "views.csv"))
    in_breasts, in_views = (
        {patient for patient, score in zip(each.texts("patient"), each.texts("score"), strict=True) if score}
        for each in (breasts, views)
    )
    if not in_breasts or 10 * len(in_views - in_breasts) > len(in_views):
        return views
    flagged = zip(views.texts("patient"), views.cells.get("flag_codes", ()), strict=False)
    seen = {patient for patient, codes in flagged if "seen_in_training" in codes}  # only her views say so
    rows = ((row["patient"], row.get("flag_codes", "")) for row in breasts.rows())
    codes = [f"{own}; seen_in_training" if patient in seen else own for patient, own in rows]
    return breasts.with_columns({"flag_codes": codes})
