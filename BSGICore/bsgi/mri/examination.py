"""Mapping an exam and, given a model, scoring it: the one path behind the panel, the command and Python."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bsgi.core.flags import Flag
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import UnsuitableError
from bsgi.mri import motion
from bsgi.mri.loading import Phases
from bsgi.mri.mapping import Mapped, map_exam

if TYPE_CHECKING:
    from bsgi.mri.model import MRIModel


@dataclass(frozen=True, eq=False)
class Examination:
    mapped: Mapped
    scores: dict[str, float] = field(default_factory=dict)  # by side; empty without a model
    categories: dict[str, str] = field(default_factory=dict)
    heatmap: np.ndarray | None = None
    model_flags: tuple[Flag, ...] = ()
    objection: str = ""  # why the model gave no score

    @property
    def flags(self) -> tuple[Flag, ...]:
        return (*self.mapped.flags, *self.model_flags)

    def volumes(self) -> dict[str, np.ndarray]:
        """Every map by name, on the exam's grid."""
        maps = vars(self.mapped.maps) | {"searched": self.mapped.searched}
        return maps if self.heatmap is None else maps | {"heatmap": self.heatmap}

    def projection(self) -> np.ndarray:
        """The largest first subtraction across the slices, without the chest, on the grid of the first slice."""
        return self.mapped.maps.subtraction1.max(axis=0, where=self.mapped.searched, initial=0)

    def breast_rows(self) -> list[dict[str, Any]]:
        rows = []
        for side in self.mapped.sides:
            regions = [row for row in self.mapped.measurements if row["side"] == side]
            totals = {"regions": len(regions), "ftv_ml": float(sum(row["ftv_ml"] for row in regions))}
            rows.append(
                {"side": side, "score": self.scores.get(side), "category": self.categories.get(side, ""), **totals}
            )
        return rows


def examine(
    phases: Phases,
    model: "MRIModel | None" = None,
    *,
    correct_motion: bool = False,
    heatmap: bool = True,
    allow_unsuitable: bool = False,
    progress: Progress = silent,
) -> Examination:
    """The model always sees the phases as they were acquired, since it was trained on such."""
    answer = _answer(model, phases, heatmap, allow_unsuitable, progress) if model else {}
    if correct_motion:
        progress(Update("Correcting motion", 0, 0))
        phases = motion.correct_motion(phases)
    progress(Update("Mapping enhancement", 0, 0))
    return Examination(map_exam(phases), **answer)


def compact(volume: np.ndarray) -> np.ndarray:
    """As 16-bit integers where that loses nothing, which halves the time to save or send it."""
    if volume.dtype.kind != "f" or max(volume.max(), -volume.min()) > np.iinfo(np.int16).max:
        return volume
    whole = volume.astype(np.int16)
    return whole if np.array_equal(whole, volume) else volume


def _answer(model: "MRIModel", phases: Phases, heatmap: bool, allow: bool, progress: Progress) -> dict[str, Any]:
    try:
        scored = model.score(phases, allow_unsuitable=allow, progress=progress)
    except UnsuitableError as error:
        return {"objection": str(error)}
    return {
        "scores": scored.scores,
        "categories": {side: model.category(score, scored.flags) for side, score in scored.scores.items()},
        "heatmap": model.heatmap(scored, phases) if heatmap else None,
        "model_flags": scored.flags,
    }
