"""Turning counts into what each recipe's network sees."""

from dataclasses import dataclass

import numpy as np

from bsgi.core.image import View
from bsgi.detection.resampling import Framing, field_of, resize, whole
from bsgi.detection.tissue import Tissue

THESIS_SHAPE = (80, 80)
_BRIGHTEST = 6.0  # times the tissue's level; keeps a faulty pixel from swamping the network
_SIDE_RANGE = (8, 384)  # bounds the work for any input that a user insists on scoring


def thesis_framing(shape: tuple[int, ...]) -> Framing:
    return Framing(shape, whole(shape), THESIS_SHAPE)


def thesis_input(counts: np.ndarray) -> np.ndarray:
    """80 x 80, in units of the tissue's level, so that the count level does not matter."""
    small = resize(counts.clip(min=0), THESIS_SHAPE)
    return (small / (Tissue(small).level or 1)).clip(max=_BRIGHTEST)


@dataclass(frozen=True)
class MapGrid:
    """The map network's grid: square pixels of one size. Without a pixel size, the longer side gets a fixed length."""

    pixel_mm: float | None = 2.5  # None for a model that learnt without pixel sizes
    uncalibrated_side: int = 96

    def framing(self, counts: np.ndarray, spacing: tuple[float, ...] | None, zoom: float = 1) -> Framing:
        box = field_of(counts)
        scale = (
            np.divide(spacing, self.pixel_mm)
            if spacing and self.pixel_mm
            else self.uncalibrated_side / max(counts.shape)
        )
        rows, columns = np.rint(np.multiply(counts[box].shape, scale * zoom)).clip(*_SIDE_RANGE)
        return Framing(counts.shape, box, (int(rows), int(columns)))


def view_digest(view: View) -> int:
    return int(view.fingerprint[:14], 16)


def head_counts(view: View) -> np.ndarray:
    """(heads, rows, columns), scaled where need be so that the noise is that of counts."""
    heads = np.stack(view.heads).clip(min=0)
    return heads if view.are_counts else heads * np.float32(Tissue(heads[0]).counts_per_unit)


def map_input(heads: np.ndarray, framing: Framing) -> np.ndarray:
    """(2, H, W): the heads' sum and their difference, which is zero for a single head."""
    prepared = [framing.forward_counts(head) for head in heads]
    return np.stack([np.sum(prepared, axis=0), prepared[0] - prepared[-1]])
