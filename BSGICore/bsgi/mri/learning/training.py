"""Training an MRI model: prepare the exams, search, average the best runs, and test once on unseen patients."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file

from bsgi.cohorts import Workers, run_tasks
from bsgi.core.files import file_checksum, value_checksum
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import BSGIError, InputError
from bsgi.models import ModelCard, read_card, save_model
from bsgi.models.card import CARD_FILE
from bsgi.models.devices import choose_device
from bsgi.mri.learning.dataset import Example, breast_rows, load_examples, split_examples
from bsgi.mri.learning.fitting import Search, best_epoch, fit_run
from bsgi.mri.learning.labels import labeller
from bsgi.mri.learning.network import BreastResNet, trained_network
from bsgi.mri.learning.pretrained import checkpoint_path, load_start
from bsgi.mri.learning.recipes import MRISettings
from bsgi.mri.learning.results import Results, model_card, write_results
from bsgi.mri.learning.scoring import ensemble_scores
from bsgi.runs import run_folder
from bsgi.tables import read_table
from bsgi.tables.cases import CASE_COLUMNS, cases_of
from bsgi.tables.identity import PATIENT_COLUMNS

_WORK = ".work"  # holds patients' images, so it goes once the model is made


@dataclass(frozen=True)
class Trained:
    card: ModelCard
    left_out: list[str]  # exams and runs, each with its reason


def train_mri(
    cases: str | Path,
    out: str | Path,
    settings: MRISettings | None = None,
    *,
    labels: str | Path | None = None,
    start: str = "",
    cache: str | Path | None = None,
    device: str = "auto",
    workers: Workers | None = None,
    progress: Progress = silent,
) -> Trained:
    """Make `out` a model, with its metrics and report. Called again, it resumes after the last finished epoch."""
    settings, out, workers = settings or MRISettings(), Path(out).absolute(), workers or Workers()
    workers = Workers(workers.jobs or 1, workers.scheduler)  # unasked, one exam or network in memory at a time
    design = settings.resolved().design
    table = read_table(Path(cases).absolute(), expect=(*CASE_COLUMNS, settings.target))
    rows = cases_of(table, None)
    if unnamed := [index for index, row in enumerate(rows) if not row.patient]:
        raise table.error(unnamed[0], table.column(*PATIENT_COLUMNS), "the cell is empty, and splits are by patient.")
    label = labeller(table, settings.target, Path(labels) if labels else None)
    if not workers.scheduler:
        _require_device(settings, device)
    if checkpoint := checkpoint_path(start) if start else None:
        load_start(BreastResNet(design), checkpoint)  # so that a wrong file is refused before hours of work
    sources = {"cases": cases, "labels": labels, "start": checkpoint}
    checksums = {name: file_checksum(Path(path)) if path else "" for name, path in sources.items()}
    with run_folder(out, "train mri", asdict(settings) | checksums) as record:
        prepared = Path(cache).absolute() if cache else out / _WORK / "exams"
        examples, left_out = load_examples(rows, label, design, prepared, workers, progress)
        data = value_checksum([(Path(example.path).name, example.labels) for example in examples])
        if not (out / CARD_FILE).exists():
            parts = split_examples(examples, settings.seed)
            search = Search(settings, parts["train"], parts["validation"], out / _WORK / data[:16], checkpoint, device)
            left_out += _search_and_save(
                search, parts, out, {"data": data, "start": checksums["start"]}, left_out, workers, progress
            )
        shutil.rmtree(out / _WORK, ignore_errors=True)
        card = read_card(out)
        record |= {"model_checksum": card.checksum, "left_out": left_out}
    if card.training["checksums"]["data"] != data:
        raise InputError(f"{out} holds a model from before the exams' files changed. Choose another folder.")
    return Trained(card, left_out)


def _require_device(settings: MRISettings, device: str) -> None:
    if choose_device(device).type == "cpu" and device == "auto" and settings.recipe == "witowski":
        raise InputError(
            "The recipe witowski takes minutes for each exam in each epoch on a CPU, and no GPU was found. "
            "Use --recipe reduced, or insist with --device cpu."
        )


def _search_and_save(
    search: Search,
    parts: dict[str, list[Example]],
    out: Path,
    checksums: dict[str, str],
    left_out: list[str],
    workers: Workers,
    progress: Progress,
) -> list[str]:
    """Returns the reasons why runs failed."""
    recipe = search.settings.resolved()
    # A callback cannot travel to another process; there, progress is counted in whole tasks.
    here = workers.jobs == 1 and not workers.scheduler
    inner, outer = (progress, silent) if here else (silent, progress)
    runs = range(recipe.runs)
    outcomes = list(run_tasks(partial(fit_run, search, progress=inner), runs, workers, stage="Runs", progress=outer))
    failed = [f"Run {run + 1}: {outcome.reason}" for run, outcome in enumerate(outcomes) if not outcome.ok]
    histories = {run: outcome.value for run, outcome in enumerate(outcomes) if outcome.ok}
    if len(histories) < recipe.ensemble:
        raise BSGIError(f"{failed[0]} Run the same command again to resume.")
    best = sorted(histories, key=lambda run: -best_epoch(histories[run])["validation_auroc"])[: recipe.ensemble]
    score = partial(_score_part, search, best, progress=inner)
    held_out = run_tasks(score, [parts["validation"], parts["test"]], workers, stage="Scoring", progress=outer)
    validation, test = (outcome.result() for outcome in held_out)
    if np.ptp([row["score"] for row in validation]) < 1e-6:
        raise BSGIError("The network gives every breast the same score, so it has learnt nothing and was not saved.")
    results = Results(search.settings, parts, histories, best, validation, test, [*left_out, *failed])
    card = model_card(out.name, results, checksums)
    write_results(out, card, results)
    weights = (load_file(search.best_weights(run)) for run in best)
    save_model(
        out,
        card,
        {f"{n:02d}/{name}": each.numpy() for n, member in enumerate(weights) for name, each in member.items()},
    )
    return failed


def _score_part(
    search: Search, runs: list[int], examples: Sequence[Example], progress: Progress
) -> list[dict[str, Any]]:
    design = search.settings.resolved().design
    networks = [trained_network(design, load_file(search.best_weights(run)), search.device) for run in runs]
    scores = []
    for done, example in enumerate(examples):
        progress(Update("Scoring held-out exams", done, len(examples)))
        scores.append(ensemble_scores(networks, np.load(example.path), search.settings.test_augmentations).mean(axis=0))
    return breast_rows(examples, np.array(scores))
