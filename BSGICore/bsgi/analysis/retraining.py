"""Training on a run's own cases, once they have been reviewed."""

from collections import Counter
from pathlib import Path
from typing import Any

from bsgi.analysis.cases import CASES_FILE
from bsgi.analysis.corrections import CORRECTIONS
from bsgi.analysis.settings import Settings
from bsgi.analysis.training import train
from bsgi.cohorts import input_checksum
from bsgi.core.files import value_checksum
from bsgi.core.progress import Progress, silent
from bsgi.core.registry import MODALITIES
from bsgi.errors import InputError
from bsgi.learning.training import TrainingResult
from bsgi.models import read_card
from bsgi.runs import RUN_FILE
from bsgi.tables import CASE_COLUMNS, read_table


def retrain(out: str | Path, *, progress: Progress = silent, **settings: Any) -> tuple[Path, TrainingResult]:
    """Train on the labelled rows of a run's `cases.csv`. A detector starts from the run's own.

    Args:
        out: The results folder. The model is written under its `models`; the same cases resume the same model.
        progress: Called as the work goes on. It cancels the work by raising.
        **settings: As for `bsgi.train`, such as `epochs`.

    Returns:
        The model's folder, and what `bsgi.train` returned.
    """
    out = Path(out).absolute()
    if not (out / CASES_FILE).is_file():
        raise InputError(f"{out} has no {CASES_FILE}. Run `analyze` to its end, which writes one.")
    table = read_table(out / CASES_FILE, expect=CASE_COLUMNS)
    labelled = [(at, row["modality"]) for at, row in enumerate(table.rows()) if row["label"]]
    if not labelled:
        raise InputError(f"No case in {out} has a label. Accept or correct some gamma views, or give a `label` column.")
    ((modality, _),) = Counter(name for _, name in labelled).most_common(1)
    table, recipe = table.take(at for at, name in labelled if name == modality), MODALITIES[modality].task
    if recipe == "detector":
        # A detector would learn its own mistakes from outlines that nobody has looked at.
        outlines = zip(table.texts("mask"), table.texts("outline"), strict=True)
        masks = ["" if origin == "automatic" else mask for mask, origin in outlines]
        table, model = table.with_columns({"mask": masks}), Settings.load(out / RUN_FILE).model
        if (card := read_card(model)).task == recipe:
            recipe, settings = f"{recipe}/{card.recipe}", {"start": model} | settings
    state = [input_checksum(out / CASES_FILE), input_checksum(out / CORRECTIONS), settings]
    folder = out / "models" / f"retrained-{value_checksum(state)[:6]}"
    return folder, train(table, folder, recipe, progress=progress, **settings)
