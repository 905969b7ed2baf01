"""`bsgi train detector`: from a cases table to a validated model with its card and report."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bsgi.core.progress import Progress, silent
from bsgi.detection.training.settings import TrainingSettings
from bsgi.errors import InputError
from bsgi.models.card import CARD_FILE, ModelCard, read_arrays, read_card, save_model

if TYPE_CHECKING:
    from bsgi.cohorts import Workers


@dataclass(frozen=True)
class Trained:
    card: ModelCard
    unread: list[str]  # rows that could not be used, each with its reason


def train_detector(
    cases: str | Path,
    out: str | Path,
    settings: TrainingSettings | None = None,
    *,
    labels: str | Path | None = None,
    workers: "Workers | None" = None,
    progress: Progress = silent,
) -> Trained:
    """Train on the images of `cases`, validate by patient, and make `out` a model. Run it again to resume.

    `labels` is a sheet of labels by patient or by breast, for a table that has none.
    """
    from bsgi.cohorts import Workers
    from bsgi.detection.training.data import learnt_images, read_training_data
    from bsgi.runs import run_folder

    settings, out, workers = settings or TrainingSettings(), Path(out).resolve(), workers or Workers()
    start = _starting_card(settings)
    data = read_training_data(Path(cases), Path(labels) if labels else None, settings, progress, workers.jobs)
    if seen := data.image_digests & learnt_images(start):
        raise InputError(
            f"The model {settings.starting_model} has already learnt from at least {len(seen):,} of the images in "
            f"{cases}, so validating on them would flatter it. Give it new patients only, or train on all of them "
            "from another start."
        )
    decisive = asdict(settings) | {"data": data.checksum, "start": start and start.checksum}
    del decisive["device"]  # a run begun on a GPU may end on a CPU
    with run_folder(out, "train detector", decisive) as record:
        if not (out / CARD_FILE).exists():
            # Only now is torch worth its start-up time: the table and the folder are known to be good.
            from bsgi.detection.training.card import draft_card, finished_card
            from bsgi.detection.training.folds import cross_validate
            from bsgi.detection.training.report import write_report
            from bsgi.detection.training.validation import validate

            draft = draft_card(settings.name or out.name, data, settings, start)
            weights = read_arrays(settings.starting_model or "", start) if start else None
            arrays, held_out = cross_validate(
                data.samples, settings, draft, weights, out / "checkpoints", workers, progress
            )
            validation = validate(held_out, settings)
            card = finished_card(draft, validation)
            write_report(out, card, validation, data, settings.target)
            save_model(out, card, arrays | validation.calibration)
        shutil.rmtree(out / "checkpoints", ignore_errors=True)
        card = read_card(out)
        record["model"] = {"name": card.name, "checksum": card.checksum}
    return Trained(card, data.unread)


def _starting_card(settings: TrainingSettings) -> ModelCard | None:
    if settings.starting_model is None:
        return None
    card = read_card(settings.starting_model)
    if (card.task, card.recipe) != ("detector", settings.recipe):
        raise InputError(
            f"{settings.starting_model} is a {card.task} model of the recipe {card.recipe!r}, "
            f"so a detector of the recipe {settings.recipe!r} cannot start from it."
        )
    return card
