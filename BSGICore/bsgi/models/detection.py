"""What a detector answers for one view."""

from dataclasses import dataclass, field

import numpy as np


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
    flags: tuple[str, ...] = ()
    # Only networks that mark lesions fill these: per projection a map of 0 to 1 on the source grid; marks best first.
    lesion_maps: dict[str, np.ndarray] = field(default_factory=dict)
    marks: tuple[Mark, ...] = ()
