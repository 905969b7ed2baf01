"""The MRI section's work in the job process. Imports nothing of Slicer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core import Progress, Update, silent
from bsgi.models import ChosenModel, ModelCard
from bsgi.mri import compact, examine, find_exam, load_phases
from bsgi.reading import Exam, Geometry


@dataclass(frozen=True, eq=False)
class MappedExam:
    """Arrays by name, the regions as (box, mask within it), and what the panel shows of them."""

    geometry: Geometry
    volumes: dict[str, np.ndarray]
    projection: np.ndarray
    regions: list[tuple[tuple[slice, ...], np.ndarray]]
    record: dict[str, Any]


def find(folder: Path, progress: Progress = silent) -> Exam:
    progress(Update("Reading headers", 0, 0))
    return find_exam(folder)


def map_and_score(
    exam: Exam, model: str, correct_motion: bool, allow_unsuitable: bool, progress: Progress = silent
) -> MappedExam:
    chosen = ChosenModel.find(model).load() if model else None
    progress(Update("Reading the exam", 0, 0))
    found = examine(
        load_phases(exam), chosen, correct_motion=correct_motion, allow_unsuitable=allow_unsuitable, progress=progress
    )
    phases = found.mapped.phases
    volumes = {"pre": phases.pre, "post1": phases.post1, "post2": phases.post2, **found.volumes()}
    record = {
        "breasts": found.breast_rows(),
        "regions": [dict(region) for region in found.mapped.measurements],
        "notes": [found.objection, *found.flags] if found.objection else found.flags,
        "caveat": chosen.card.caveat if chosen and found.scores else "",
        "model_checksum": chosen.card.checksum if chosen else "",
    }
    regions = [(region.box, region.inside) for region in found.mapped.regions]
    return MappedExam(
        phases.geometry,
        {name: compact(volume) for name, volume in volumes.items()},
        found.projection(),
        regions,
        record,
    )


def train(*arguments: Any, progress: Progress = silent, **keywords: Any) -> tuple[ModelCard, list[str]]:
    """`train_mri`'s card and what it left out. Its own result is of a class that Slicer would need torch to read."""
    from bsgi.mri import train_mri

    trained = train_mri(*arguments, progress=progress, **keywords)
    return trained.card, trained.left_out
