"""Recipe `default`: pixel losses where there are masks, an image loss everywhere, and count thinning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from bsgi.detection.networks import STRIDE, MapNetwork, strongest
from bsgi.detection.preparation import MapGrid, head_counts, map_input
from bsgi.detection.training.samples import LabelledView, balanced_chances, epoch_size, is_plenty
from bsgi.learning.epochs import Fitter

_BATCH = 16
_FRESH_RATE, _ADAPTING_RATE = 4e-3, 3e-3
_FEWEST_STEPS = 16
_ZOOM, _SCARCE_ZOOM, _SCARCE_DEGREES = 0.08, 0.15, 8
_SOFTENING = 2  # image labels alone are noisy, and would make a confident network lurch
_SORTED_BATCHES = 8  # drawn together and sorted by shape, so that little of a batch is padding
_LESION_PIXELS = 30  # of a typical lesion; puts the summed pixel loss on the scale of the image loss


@dataclass(frozen=True, eq=False)
class _Augmented:
    planes: np.ndarray  # (3, H, W): the network's input, then the lesions
    is_outlined: bool
    label: int


class MapFitter(Fitter):
    state: MapNetwork

    def __init__(
        self, network: MapNetwork, samples: Sequence[LabelledView], grid: MapGrid, epochs: int, fresh: bool
    ) -> None:
        self.state, self.samples, self.grid, self.epochs = network, samples, grid, epochs
        self.rate = _FRESH_RATE if fresh else _ADAPTING_RATE
        # A site's images lie one way up, which is worth learning. A model for every site must take any.
        self.row_steps = (1, -1) if fresh else (1,)
        self.is_scarce = not is_plenty(samples)
        self.steps = max(round(epoch_size(samples) / _BATCH), _FEWEST_STEPS)
        self.device = next(network.parameters()).device
        self.optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)

    def train_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[float]:
        self.state.train()
        for step, batch in enumerate(self._batches(rng)):
            loss = self._loss(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(self.state.parameters(), 2.0)
            elapsed = (epoch * self.steps + step + 0.5) / (self.epochs * self.steps)
            self.take_step(self.rate * min(elapsed / 0.05, 1 - elapsed))
            yield loss.item()

    def _batches(self, rng: np.random.Generator) -> Iterator[list[_Augmented]]:
        drawn = rng.choice(len(self.samples), self.steps * _BATCH, p=balanced_chances(self.samples))
        for start in range(0, len(drawn), _SORTED_BATCHES * _BATCH):
            pool = [self._augment(self.samples[index], rng) for index in drawn[start:][: _SORTED_BATCHES * _BATCH]]
            pool.sort(key=lambda example: example.planes.shape[1] / example.planes.shape[2])
            for first in rng.permutation(range(0, len(pool), _BATCH)):
                yield pool[first : first + _BATCH]

    def _augment(self, sample: LabelledView, rng: np.random.Generator) -> _Augmented:
        heads = rng.permutation(head_counts(sample.view))[: 1 if rng.random() < 0.2 else 2]
        most = _SCARCE_ZOOM if self.is_scarce else _ZOOM
        framing = self.grid.framing(heads.sum(axis=0), sample.view.geometry.spacing_mm, rng.uniform(1 - most, 1 + most))
        if rng.random() < 0.25:
            heads = thin(heads, rng.uniform(0.25, 1), rng)
        flips = (..., slice(None, None, rng.choice(self.row_steps)), slice(None, None, rng.choice((1, -1))))
        mask = sample.mask if sample.label else np.zeros(framing.source)
        target = np.zeros(framing.shape, np.float32) if mask is None else framing.forward(mask)
        planes = np.concatenate([map_input(heads, framing), target[None]])[flips]
        return _Augmented(moved(planes, rng) if self.is_scarce else planes, mask is not None, sample.label)

    def _loss(self, batch: list[_Augmented]) -> Tensor:
        shape = np.max([example.planes.shape[1:] for example in batch], axis=0)
        planes = np.zeros((len(batch), 3, *shape), np.float32)
        for plane, example in zip(planes, batch, strict=True):
            rows, columns = example.planes.shape[1:]
            plane[:, :rows, :columns] = example.planes
        tensor = torch.from_numpy(planes).to(self.device)
        labels = tensor.new_tensor([example.label for example in batch])
        outlined = tensor.new_tensor([example.is_outlined for example in batch])

        logits, targets = self.state.map_logits(tensor[:, :2]), tensor[:, 2]
        if not any(example.label and example.is_outlined for example in batch):
            # Empty masks alone would only teach the map to stay dark.
            return cross_entropy(strongest(logits) / _SOFTENING, labels)
        pixel_loss = cross_entropy(logits, targets, reduction="none").sum(dim=(1, 2)) / _LESION_PIXELS
        marked = logits.sigmoid()
        dice = 2 * (marked * targets).sum(dim=(1, 2)) / ((marked + targets).sum(dim=(1, 2)) + 1e-6)
        return cross_entropy(strongest(logits), labels) + (outlined * (pixel_loss + 2 * labels * (1 - dice))).mean()


def moved(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turned a little, and shifted against the network's pooling grid."""
    degrees = rng.uniform(-_SCARCE_DEGREES, _SCARCE_DEGREES)
    turned = [Image.fromarray(plane).rotate(degrees, Image.Resampling.BILINEAR) for plane in planes]
    above, left = (int(rng.integers(STRIDE)) for _ in range(2))
    return np.pad(np.array(turned), ((0, 0), (above, 0), (left, 0)))


def thin(counts: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Keep each photon with chance `share`: exactly what a shorter scan or a lower dose would have counted."""
    return rng.binomial(np.rint(counts).astype(np.int64), share).astype(np.float32)
