"""Occlusion maps: how much a network's score drops when each part of the image is covered."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bsgi.errors import InputError
from bsgi.models.detection import Occlusion
from bsgi.models.runtime import Runner, require_torch

if TYPE_CHECKING:
    from torch import Tensor

    from bsgi.detection.occlusion.in_torch import Network

_CPU_BATCH_PIXELS = 50_000  # small batches stay in the cache
_ACCELERATOR_BATCH_PIXELS = 4_000_000


@dataclass(frozen=True)
class Windows:
    """Square windows, `stride` apart. As in Captum, the last ones are cut short at the image's edge."""

    shape: tuple[int, ...]
    size: int
    stride: int

    def __post_init__(self) -> None:
        if self.size > min(self.shape):
            raise InputError(f"An occlusion window of {self.size} does not fit a prepared image of {self.shape}.")

    @property
    def covers(self) -> tuple[np.ndarray, np.ndarray]:
        """For rows and for columns, a (windows, pixels) array that is true where a window covers a pixel."""
        return self._cover(self.shape[0]), self._cover(self.shape[1])

    def spread(self, drops: np.ndarray) -> np.ndarray:
        """From one value a window to each pixel's mean over the windows that cover it."""
        rows, columns = (cover / cover.sum(axis=0) for cover in self.covers)
        return np.einsum("ic,cj->ij", np.einsum("ri,rc->ic", rows, drops), columns).astype(np.float32)

    def _cover(self, length: int) -> np.ndarray:
        offsets = np.arange(length) - np.arange(0, length - self.size + self.stride, self.stride)[:, None]
        return (offsets >= 0) & (offsets < self.size)


def occlusion_map(
    network: "Network", image: "Tensor | np.ndarray", window: int = 2, stride: int = 1, fill: float = 0.7
) -> np.ndarray:
    """Map how much a network's score drops when each part of an image is covered. It needs PyTorch.

    Args:
        network: Any torch network that maps (N, 1, H, W) to N scores. The thesis's networks are much the fastest.
        image: The (H, W) image as the network sees it, such as a detector's `prepare` gives.
        window: The side of the covering square, in pixels.
        stride: Its step, in pixels.
        fill: Its value, as a share of the mean non-zero pixel.

    Returns:
        For each pixel, the mean drop in score over the windows that cover it.

    Example:
        >>> model = bsgi.load_model("thesis")
        >>> drops = bsgi.occlusion_map(model.network, model.prepare(counts, spacing=(2.46, 2.46)))
    """
    require_torch("bsgi.occlusion_map")
    from bsgi.detection.occlusion.in_torch import torch_occlusion

    return torch_occlusion(network, image, Occlusion(window, stride, fill))


def fill_value(image: np.ndarray, settings: Occlusion) -> float:
    return settings.fill * float(image.sum(dtype=float)) / max(int(np.count_nonzero(image)), 1)


def plain_occlusion(
    score: Runner, image: np.ndarray, settings: Occlusion, on_cpu: bool, threads: int = 1
) -> np.ndarray:
    """The map of an (H, W) image, by a whole pass for each window. `score` maps (N, 1, H, W) to N scores."""
    windows, value = Windows(image.shape, settings.window, settings.stride), fill_value(image, settings)
    if (base := score(image[None, None].copy())).size != 1:
        raise InputError(f"Occlusion needs one score an image, and the network gave the shape {base.shape}.")
    rows, columns = windows.covers

    def scores(batch: np.ndarray) -> np.ndarray:
        covered = rows[batch // len(columns), :, None] & columns[batch % len(columns), None, :]
        return score(np.where(covered, value, image)[:, None]).ravel()

    size = max((_CPU_BATCH_PIXELS if on_cpu else _ACCELERATOR_BATCH_PIXELS) // image.size, 1)
    numbers = np.arange(len(rows) * len(columns))
    with ThreadPoolExecutor(threads) as workers:
        found = list((workers.map if threads > 1 else map)(scores, np.split(numbers, numbers[size::size])))
    return windows.spread((base.ravel() - np.concatenate(found)).reshape(len(rows), -1).astype(float))
