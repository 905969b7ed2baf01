"""What a detector is asked for, and what it answers for one view."""

from dataclasses import dataclass, field

import numpy as np

from bsgi.core.flags import Flag
from bsgi.errors import InputError

BANDS = ("low", "intermediate", "high")
EXPLAINED = 0.3  # the mean of a lesion map over uptake that it has noticed


@dataclass(frozen=True)
class Occlusion:
    """A square window in prepared pixels, its step, and its fill as a share of the mean non-zero pixel."""

    window: int = 2
    stride: int = 1
    fill: float = 0.7

    def __post_init__(self) -> None:
        if not 1 <= self.stride <= self.window:
            raise InputError(f"The occlusion stride is {self.stride}; it must be from 1 to the window, {self.window}.")
        if not 0 <= self.fill < float("inf"):
            raise InputError(f"The occlusion fill is {self.fill}; it must be a share of the mean pixel, 0 or more.")


@dataclass(frozen=True)
class Mark:
    """A peak of the lesion map, on the source image's grid."""

    row: int
    column: int
    score: float


@dataclass(frozen=True, eq=False)
class Detection:
    """A detector's answer for one view."""

    score: float
    projection_scores: dict[str, float]
    projection_spread: float  # highest minus lowest projection score
    flip_spread: float  # the largest change of a projection's score when it is mirrored
    flags: tuple[Flag, ...] = ()
    # Only networks that mark lesions fill these: per projection a map of 0 to 1 on the source grid; marks best first.
    lesion_maps: dict[str, np.ndarray] = field(default_factory=dict)
    marks: tuple[Mark, ...] = ()
