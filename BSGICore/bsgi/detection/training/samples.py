"""A labelled training image, and how batches are drawn from many."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsgi.core.image import View

_PLENTY = 4000  # images in a balanced epoch


@dataclass(frozen=True, eq=False)
class LabelledView:
    view: View
    label: int
    mask: np.ndarray | None = None  # None where a positive image has no outline


def labels_of(samples: Sequence[LabelledView]) -> np.ndarray:
    return np.array([sample.label for sample in samples])


def balanced_chances(samples: Sequence[LabelledView]) -> np.ndarray:
    """Chances of being drawn that balance the labels within each camera, so that the camera is no clue to the label."""
    cells = Counter((sample.view.camera, sample.label) for sample in samples)
    cameras = Counter(sample.view.camera for sample in samples)
    chances = np.array([cameras[s.view.camera] / cells[s.view.camera, s.label] for s in samples])
    positive = labels_of(samples) == 1
    for label in (positive, ~positive):
        chances[label] /= 2 * chances[label].sum()
    return chances


def epoch_size(samples: Sequence[LabelledView]) -> int:
    """Images in a balanced epoch: each of the rarer label once, on average."""
    return 2 * int(np.bincount(labels_of(samples)).min())


def is_plenty(samples: Sequence[LabelledView]) -> bool:
    """Whether one held-out tenth measures well enough, and the images vary enough without being moved about."""
    return epoch_size(samples) >= _PLENTY
