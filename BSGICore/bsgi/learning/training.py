"""The one `train`: from a cases table to a validated model, with its card, its held-out scores and its report."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bsgi.cohorts import Workers, input_checksum
from bsgi.core.files import read_json, value_checksum, whole_file, write_json
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import InputError
from bsgi.learning.examples import Example, TrainingSet
from bsgi.learning.folds import patients_per_class
from bsgi.learning.labels import FILE_COLUMNS, patient_cases
from bsgi.learning.recipe import Recipe, TrainingRun
from bsgi.learning.settings import RecipeSettings
from bsgi.learning.sites import FROM_HEADERS, sites_note, with_sites
from bsgi.models.card import CARD_FILE, WEIGHTS_FILE, ModelCard, read_card, save_model
from bsgi.models.model import DIGESTS, PRIVATE_DIGESTS_FILE, Arrays, short_digest
from bsgi.tables import Table, read_table, write_table
from bsgi.tables.cases import CASE_COLUMNS
from bsgi.tables.identity import NO_COLUMN
from bsgi.tables.reader import TableSource

if TYPE_CHECKING:
    from bsgi.learning.targets import TrainedTarget

SHARE_FOLDER = "share"  # holds the model alone, apart from the files that name patients
_UNGUESSABLE_BITS = 80

Metrics = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class TrainingResult:
    """What a training made. A target with too few patients has a `reason` in place of figures.

    Attributes:
        card: The model's card.
        metrics: The figures of each target, as in `metrics.json`.
        left_out: The rows that could not be used, each with its reason.
        notes: How the label sheet was joined, and what was done with repeats and copies.
    """

    card: ModelCard
    metrics: Metrics
    left_out: list[str]
    notes: list[str]


def train(
    recipe: Recipe[Any],
    cases: TableSource,
    out: str | Path,
    *,
    labels: TableSource | None = None,
    workers: Workers | None = None,
    progress: Progress = silent,
) -> TrainingResult:
    """Make `out` a model. Called again, it resumes. The arguments are those of `bsgi.train`."""
    out, workers = Path(out).resolve(), workers or Workers()
    rows = read_rows(recipe, cases, labels, progress, workers.jobs)
    if recipe.settings.site not in ("", NO_COLUMN, FROM_HEADERS):
        rows.column(recipe.settings.site)  # a mistake in its name is found before any image is read
    recipe = recipe.suited_to(rows, workers)
    if rows.targets:
        too_few(recipe.fewest_patients, rows, rows.patients)
    files = dict.fromkeys(example.case.path(column) for example in rows.examples for column in FILE_COLUMNS)
    sources = {"cases": rows.table.checksum, "labels": None if rows.sheet is None else rows.sheet.checksum}
    sources["images"] = value_checksum([input_checksum(path) for path in files])
    with _claimed(out, f"train {recipe.task}", recipe.record() | sources) as record:
        workers = Workers(workers.jobs or recipe.usual_jobs, workers.scheduler)
        run = TrainingRun(out, workers, progress, recipe.seconds_to_start)
        if not (out / CARD_FILE).exists():
            _make_model(recipe, recipe.load_all(rows, run), run)
        shutil.rmtree(run.scratch, ignore_errors=True)
        card, metrics = read_card(out), read_json(out / "metrics.json")
        record["model"] = {"name": card.name, "checksum": card.checksum}
    first = next(iter(metrics.values()))
    return TrainingResult(card, metrics, first["left_out"], first["notes"])


def read_rows(
    recipe: Recipe[Any], cases: TableSource, labels: TableSource | None, progress: Progress, jobs: int | None
) -> TrainingSet:
    """The rows with their patients and labels. No image is loaded yet."""
    return recipe.label(listed_rows(type(recipe), recipe.settings, cases, labels, progress, jobs))


def listed_rows(
    recipe: type[Recipe[Any]],
    settings: RecipeSettings,
    cases: TableSource,
    labels: TableSource | None,
    progress: Progress,
    jobs: int | None,
) -> TrainingSet:
    """The rows with their patients, and the sheet."""
    named = filter(None, [settings.patient, settings.labels_patient, *settings.named_targets])
    expected = (*named, *CASE_COLUMNS, *recipe.columns)

    def read(source: TableSource) -> Table:
        return read_table(Path(source).absolute() if isinstance(source, str | Path) else source, expect=expected)

    table = recipe.arrange(read(cases))
    listed = patient_cases(table, settings)
    examples = [
        Example(case, data=each) for case, each in zip(listed, recipe.inputs(listed, progress, jobs), strict=True)
    ]
    return TrainingSet(table, None if labels is None else read(labels), examples)


@contextmanager
def _claimed(out: Path, command: str, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """As `run_folder`. If the input turns out to be unusable, a new folder is given back for the corrected run."""
    from bsgi.runs import RUN_FILE, run_folder

    was_empty = not out.exists() or (out.is_dir() and not any(out.iterdir()))
    is_ours = False
    try:
        with run_folder(out, command, settings) as record:
            is_ours = was_empty
            yield record
    except InputError:
        if is_ours:
            shutil.rmtree(TrainingRun(out).scratch, ignore_errors=True)
            (out / RUN_FILE).unlink()
        raise


def _make_model(recipe: Recipe[Any], loaded: TrainingSet, run: TrainingRun) -> None:
    from bsgi.learning.card import model_card
    from bsgi.learning.front_matter import front_matter
    from bsgi.learning.report import write_report
    from bsgi.learning.targets import train_outcome

    rows, groups, notes = usable_examples(recipe, loaded, run)
    untrained = too_few(recipe.fewest_patients, rows, groups, [*notes, *_first_left_out(run)])
    trained = [train_outcome(recipe, rows, groups, name, run) for name in rows.outcomes if name not in untrained]
    results = [part for target in trained for part in target.parts]

    run.progress(Update("Writing the report", 0, 0))
    card, arrays = recipe.export(model_card(recipe, run.out.name, rows, trained), results, rows)
    card = _save(card, arrays, recipe.learnt_before, rows, run)
    figures = {target: {"auroc": None, "auroc_ci95": None, "reason": why} for target, why in untrained.items()}
    figures |= {target.name: target.metrics for target in trained}
    shared = {"caveat": card.caveat, "notes": notes, "left_out": run.left_out}
    write_json(run.out / "metrics.json", {target: figures[target] | shared for target in rows.outcomes})
    held_out = _held_out_rows(recipe, trained)
    for name, table in {"held_out.csv": held_out, **recipe.tables(results, rows, held_out)}.items():
        write_table(run.out / name, table)
    front, sections = front_matter(loaded, rows, recipe.unit, trained), recipe.sections(results, rows)
    front.save(run.out)
    write_report(run.out / "report.html", card, trained, front, sections, list(untrained.values()), notes, run.left_out)
    for name in (WEIGHTS_FILE, CARD_FILE):  # last, since the card is what makes a folder a model
        with whole_file(run.out / name) as scratch:
            shutil.copyfile(run.out / SHARE_FOLDER / name, scratch)


def _save(card: ModelCard, arrays: Arrays, inherited: Iterable[int], rows: TrainingSet, run: TrainingRun) -> ModelCard:
    """A digest is safe to share, unless rows are so simple that someone could try every possible one."""
    digests = sorted({*inherited, *(example.digest for example in rows.examples)} - {0})
    if (
        rows.examples[0].values is not None
        and not rows.examples[0].image
        and _bits_in_a_row(rows.x) < _UNGUESSABLE_BITS
    ):
        write_json(run.out / PRIVATE_DIGESTS_FILE, digests)
        digests = []
    return save_model(run.out / SHARE_FOLDER, card, {**arrays, DIGESTS: np.array(digests, dtype=np.int64)})


def _bits_in_a_row(x: np.ndarray) -> float:
    """Roughly, from how many of its own smallest steps each column's middle half spans."""
    bits = 0.0
    for column in x.T:
        values = column[np.isfinite(column)]
        if len(steps := np.diff(np.unique(values))):
            bits += np.log2(1 + min(np.ptp(np.quantile(values, [0.25, 0.75])) / steps.min(), 1e5))
    return bits


def usable_examples(
    recipe: Recipe[Any], rows: TrainingSet, run: TrainingRun
) -> tuple[TrainingSet, np.ndarray, list[str]]:
    """The examples without repeats, their groups for splitting, and what there is to say about that."""
    from bsgi.learning.copies import joined_note, patient_groups, without_repeats

    if not rows.examples:
        raise InputError(f"{rows.table.source}: no row can be used. {' '.join(_first_left_out(run))}".strip())
    rows = recipe.complete(with_sites(rows, recipe.settings.site))
    if seen := sum(short_digest(example.digest) in recipe.learnt_before for example in rows.examples):
        raise InputError(
            f"The starting model has already learnt from at least {seen:,} of the images in {rows.table.source}, so "
            "its figures would be too good. Use new patients only, or choose another starting model."
        )
    examples, groups, repeats, contradictions = without_repeats(
        rows.examples, patient_groups(rows.examples), recipe.merge
    )
    run.left_out.extend(contradictions)
    rows = replace(rows, examples=examples)
    notes = [
        rows.joined.summary if rows.joined else "",
        *rows.label_notes,
        f"{rows.unlabelled:,} rows have no label." if rows.unlabelled else "",
        f"{repeats:,} rows name the same input as an earlier row of their patient, and count once." if repeats else "",
        joined_note(rows.patients, groups),
        sites_note(rows),
    ]
    return rows, groups, list(filter(None, notes))


def _first_left_out(run: TrainingRun) -> list[str]:
    return [f"{len(run.left_out):,} rows could not be used. {run.left_out[0]}"] if run.left_out else []


def too_few(
    least: int, rows: TrainingSet, groups: Sequence[str] | np.ndarray, causes: Sequence[str] = ()
) -> dict[str, str]:
    """Why each target that has too few patients cannot be trained. If that is all of them, it raises."""
    reasons = {}
    for name, targets in rows.outcomes.items():
        for target in targets:
            negative, positive = patients_per_class(rows.labels(target), groups)
            if min(negative, positive) < least:
                reasons[name] = (
                    f"{target} has {positive} positive and {negative} negative patients, and each class needs {least}."
                )
    if len(reasons) == len(rows.outcomes):
        raise InputError(f"{rows.table.source}: {' '.join([*reasons.values(), *causes])}")
    return reasons


def _held_out_rows(recipe: Recipe[Any], trained: Sequence["TrainedTarget"]) -> list[dict[str, Any]]:
    """A row for each example that was held out. A model of several targets has columns for each."""
    rows: dict[Example, dict[str, Any]] = {}
    for target in trained:
        columns = target.held_out_columns(recipe)
        for example, *cells in zip(target.parts[0].held_out.data.examples, *columns.values(), strict=True):
            case = example.case
            whose = {"row": case.row, "source": case.text("image"), "patient": case.patient, "side": case.side}
            rows.setdefault(example, whose | ({"site": example.site} if example.site else {}))
            rows[example].update(zip(columns, cells, strict=True))
    return sorted(rows.values(), key=lambda row: row["row"])
