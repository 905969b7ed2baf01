"""Mapping an exam and, given a model, scoring it: the one path behind the panel, the command and Python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bsgi.core.flags import Flag
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import UnsuitableError
from bsgi.mri import motion
from bsgi.mri.doubts import CANNOT_TELL
from bsgi.mri.loading import Phases
from bsgi.mri.mapping import Mapped, map_exam
from bsgi.mri.maps import MAP_NAMES
from bsgi.mri.measurements import ISPY, FTVThresholds
from bsgi.mri.regions import EnhancingRegion

if TYPE_CHECKING:
    from bsgi.mri.model import MRIModel

DIMMED = 0.35  # how bright what was not searched is shown
_BREAST_COLUMNS = ("regions", "ftv_ml", "breast_ml", "fgt_ml", "bpe_percent")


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
        return dict(self.each_volume())

    def each_volume(self) -> Iterator[tuple[str, np.ndarray]]:
        """The same, made one at a time, so that a caller need not hold them all."""
        mapped = self.mapped
        yield from ((name, getattr(mapped.maps, name)) for name in MAP_NAMES)
        yield "searched", mapped.searched
        yield "breasts", mapped.breast_labels()
        yield "gland", mapped.on_exam_grid(mapped.gland)
        if self.heatmap is not None:
            yield "heatmap", self.heatmap

    def projection(self) -> np.ndarray:
        """The largest first subtraction across the slices, with the chest dimmed, on the grid of the first slice."""
        rise = self.mapped.subtraction
        return np.maximum(
            rise.max(axis=0, where=self.mapped.searched, initial=0), DIMMED * rise.max(axis=0), dtype=np.float32
        )

    def breast_rows(self) -> list[dict[str, Any]]:
        rows = []
        for breast in self.mapped.breasts:
            category = self.categories.get(breast.side, "")
            row = {"side": breast.side, "score": self.scores.get(breast.side)}
            row |= {"category": CANNOT_TELL if breast.doubts and category != "positive" else category}
            rows.append(row | {name: getattr(breast, name) for name in _BREAST_COLUMNS})
        return rows


def examine(
    phases: Phases,
    model: "MRIModel | None" = None,
    *,
    lesions: Sequence[EnhancingRegion] | None = None,
    thresholds: FTVThresholds = ISPY,
    correct_motion: bool = False,
    heatmap: bool = True,
    allow_unsuitable: bool = False,
    progress: Progress = silent,
) -> Examination:
    """Map an exam, measure its breasts and lesions, and score it if there is a model.

    Args:
        phases: From `load_phases`.
        model: It always sees the phases as they were acquired, since it was trained on such.
        lesions: Your own, in place of those that the search finds.
        thresholds: Of the functional tumour volume.

    Example:
        >>> examine(phases, lesions=[EnhancingRegion.of_mask(mask)]).breast_rows()
    """
    answer = _answer(model, phases, heatmap, allow_unsuitable, progress) if model else {}
    if correct_motion:
        progress(Update("Correcting motion", 0, 0))
        phases = motion.correct_motion(phases)
    progress(Update("Mapping enhancement", 0, 0))
    return Examination(map_exam(phases, lesions, thresholds), **answer)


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
