"""The MRI section's work in the job process. Imports nothing of Slicer."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.core import Progress, Update, has_flag, silent
from bsgi.models import ChosenModel, ModelCard
from bsgi.mri import EnhancingRegion, FTVThresholds, compact, examine, find_exam, load_phases
from bsgi.reading import Exam, Geometry


@dataclass(frozen=True, eq=False)
class MappedExam:
    """Arrays by name, the regions, and what the panel shows of them."""

    geometry: Geometry
    volumes: dict[str, np.ndarray]
    projection: np.ndarray
    regions: list[EnhancingRegion]
    unexplained: list[EnhancingRegion]
    record: dict[str, Any]


def find(folder: Path, progress: Progress = silent) -> Exam:
    progress(Update("Reading headers", 0, 0))
    return find_exam(folder)


def map_and_score(
    exam: Exam,
    model: str,
    correct_motion: bool,
    allow_unsuitable: bool,
    ftv: dict[str, float],
    progress: Progress = silent,
) -> MappedExam:
    chosen = ChosenModel.find(model).load() if model else None
    progress(Update("Reading the exam", 0, 0))
    found = examine(
        load_phases(exam),
        chosen,
        thresholds=FTVThresholds(**ftv),
        correct_motion=correct_motion,
        allow_unsuitable=allow_unsuitable,
        progress=progress,
    )
    mapped, phases = found.mapped, found.mapped.phases
    acquired = {"pre": phases.pre} | {f"post{number}": post for number, post in enumerate(phases.posts, 1)}
    notes = [
        *found.flags,
        *(f"{breast.side}: {note}".lstrip(": ") for breast in mapped.breasts for note in breast.notes),
    ]
    record = {
        "breasts": found.breast_rows(),
        "regions": mapped.measurements,
        "notes": [found.objection, *notes] if found.objection else notes,
        "caveat": chosen.card.caveat if chosen and found.scores else "",
        "model_checksum": chosen.card.checksum if chosen else "",
        "phases": list(acquired),
        "seconds": phases.seconds,
        "sides": asdict(mapped.anatomy.sides(phases)),
        "ftv": asdict(mapped.thresholds),
        "is_resampled": has_flag(phases.flags, "phase_resampled"),
    }
    volumes = {name: compact(volume) for name, volume in (acquired | found.volumes()).items()}
    return MappedExam(phases.geometry, volumes, found.projection(), mapped.regions, mapped.unexplained, record)


def train(*arguments: Any, progress: Progress = silent, **keywords: Any) -> tuple[ModelCard, list[str]]:
    """`train_mri`'s card and what it left out. Its own result is of a class that Slicer would need torch to read."""
    from bsgi.mri import train_mri

    trained = train_mri(*arguments, progress=progress, **keywords)
    return trained.card, trained.left_out
