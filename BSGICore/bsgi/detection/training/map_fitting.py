"""Recipe `default`: pixel losses where there are masks, an image loss everywhere, and count thinning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from bsgi.detection.map_input import CHANNELS, MapGrid, Source, first_columns, planes, stacked
from bsgi.detection.networks import STRIDE, MapNetwork, strongest
from bsgi.detection.study import in_studies
from bsgi.detection.training.samples import LabelledView, balanced_chances, epoch_size, is_plenty
from bsgi.learning.epochs import Fitter
from bsgi.reading import group_studies

_BATCH = 16
_FRESH_RATE, _ADAPTING_RATE = 4e-3, 3e-3
_FEWEST_STEPS = 16
_ZOOM, _SCARCE_ZOOM, _SCARCE_DEGREES = 0.08, 0.15, 8
_SOFTENING = 2  # image labels alone are noisy, and would make a confident network lurch
_ALONE, _ONE_BREAST, _NO_RATES = 0.15, 0.22, 0.08  # how often a study is shown with less than it has
_MISHUNG = 0.04  # as when the chest wall is not found
_SORTED_BATCHES = 16  # drawn together and sorted by shape, so that little of a batch is padding
_LESION_PIXELS = 30  # of a typical lesion; puts the summed pixel loss on the scale of the image loss


@dataclass(frozen=True, eq=False)
class _Prepared:
    source: Source
    target: np.ndarray | None  # None where a positive image has no outline
    label: int


@dataclass(frozen=True, eq=False)
class _Augmented:
    planes: np.ndarray  # (5, H, W): the network's input, then the lesions
    start: int  # its first column in a batch
    sample: _Prepared


class MapFitter(Fitter):
    state: MapNetwork

    def __init__(
        self, network: MapNetwork, samples: Sequence[LabelledView], grid: MapGrid, epochs: int, fresh: bool
    ) -> None:
        self.state, self.grid, self.epochs = network, grid, epochs
        self.samples, self.partners = _prepared(samples, grid)
        self.chances = balanced_chances(samples)
        self.rate = _FRESH_RATE if fresh else _ADAPTING_RATE
        # A site's images lie one way up, which is worth learning. A model for every site must take any.
        self.row_steps = (1, -1) if fresh or grid.reads_studies else (1,)
        self.is_scarce = not is_plenty(samples)
        self.steps = max(round(epoch_size(samples) / _BATCH), _FEWEST_STEPS)
        self.device = next(network.parameters()).device
        self.optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02)

    def train_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[float]:
        self.state.train()
        for step, batch in enumerate(islice(self._batches(rng), self.steps)):
            loss = self._loss(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(self.state.parameters(), 2.0)
            elapsed = (epoch * self.steps + step + 0.5) / (self.epochs * self.steps)
            self.take_step(self.rate * min(elapsed / 0.05, 1 - elapsed))
            yield loss.item()

    def _batches(self, rng: np.random.Generator) -> Iterator[list[list[_Augmented]]]:
        """Without end. A batch holds breasts, of one view or of two."""
        while True:
            pool: list[list[_Augmented]] = []
            drawn = iter(rng.choice(len(self.samples), _SORTED_BATCHES * _BATCH, p=self.chances).tolist())
            while sum(map(len, pool)) < min(_SORTED_BATCHES, self.steps) * _BATCH:
                pool.append(self._breast(next(drawn), rng))
            pool.sort(key=_sorting_key)
            batch_of = (np.cumsum([len(breast) for breast in pool]) - 1) // _BATCH
            for number in rng.permutation(min(_SORTED_BATCHES, self.steps)):
                yield [pool[index] for index in np.flatnonzero(batch_of == number)]

    def _breast(self, index: int, rng: np.random.Generator) -> list[_Augmented]:
        partner = self.partners.get(index) if rng.random() > _ALONE else None
        samples = [self.samples[at] for at in (index, partner) if at is not None]
        most = _SCARCE_ZOOM if self.is_scarce else _ZOOM
        heads, zoom = 1 if rng.random() < 0.2 else 2, rng.uniform(1 - most, 1 + most)
        share, context = rng.uniform(0.25, 1) if rng.random() < 0.25 else 1, rng.random()
        images = [self._view(sample, heads, zoom, share, context, rng) for sample in samples]
        starts = first_columns([sample.source for sample in samples], [image.shape[2] for image in images])
        return [_Augmented(*each) for each in zip(images, starts, samples, strict=True)]

    def _view(
        self, sample: _Prepared, count: int, zoom: float, share: float, context: float, rng: np.random.Generator
    ) -> np.ndarray:
        source = sample.source
        if self.grid.reads_studies and rng.random() < _MISHUNG:
            source = replace(source, turns=int(rng.integers(4)))
        framing, heads = self.grid.framing(source, zoom), source.heads[rng.permutation(len(source.heads))[:count]]
        if share < 1:
            heads[:, *source.box] = thin(heads[:, *source.box], share, rng)
        if self.grid.reads_studies and rng.random() < 0.04:  # some workstations smooth what they export
            heads = ndimage.gaussian_filter(heads, (0, *[rng.uniform(0.4, 0.9)] * 2)) * rng.uniform(1, 5)
            share = heads.sum() / source.heads.mean(axis=0).sum() / len(heads)
        prepared, other = [framing.forward_counts(head) for head in heads], None
        by_rate = source.by_rate and context > _ONE_BREAST + _NO_RATES
        if source.other_breast is not None and context > _ONE_BREAST:
            other = framing.forward_counts(source.other_breast) * share * len(heads)
            if not by_rate:
                other *= (np.sqrt(sum(prepared)).sum() / (np.sqrt(other).sum() + 1e-6)) ** 2
        target = np.zeros_like(prepared[0]) if sample.target is None else framing.forward(sample.target)
        stack = np.concatenate([planes(prepared, other, by_rate), target[None]])
        stack = stack[:, :: rng.choice(self.row_steps), :: 1 if self.grid.reads_studies else rng.choice((1, -1))]
        return moved(stack, rng) if self.is_scarce else stack

    def _loss(self, breasts: list[list[_Augmented]]) -> Tensor:
        batch = list(chain(*breasts))
        tensor = torch.from_numpy(stacked([each.planes for each in batch], [each.start for each in batch])[0])
        tensor = tensor.to(self.device)
        labels = tensor.new_tensor([each.sample.label for each in batch])
        outlined = tensor.new_tensor([each.sample.target is not None or not each.sample.label for each in batch])
        partners = torch.block_diag(*(1 - torch.eye(len(breast)) for breast in breasts)).to(self.device)

        logits, targets = self.state.map_logits(tensor[:, :CHANNELS], partners), tensor[:, CHANNELS]
        if not (labels * outlined).any():
            # Empty masks alone would only teach the map to stay dark.
            return cross_entropy(strongest(logits) / _SOFTENING, labels)
        # A large lesion counts for more than a small one, but far less than by its area.
        usual_pixels = _LESION_PIXELS * (targets.sum(dim=(1, 2)) / _LESION_PIXELS).clamp(min=1) ** 0.7
        pixel_loss = cross_entropy(logits, targets, reduction="none").sum(dim=(1, 2)) / usual_pixels
        marked = logits.sigmoid()
        dice = 2 * (marked * targets).sum(dim=(1, 2)) / ((marked + targets).sum(dim=(1, 2)) + 1e-6)
        return cross_entropy(strongest(logits), labels) + (outlined * (pixel_loss + 2 * labels * (1 - dice))).mean()


def _prepared(samples: Sequence[LabelledView], grid: MapGrid) -> tuple[list[_Prepared], dict[int, int]]:
    """The samples, and the place among them of each one's other view. One study at a time is held open."""
    places, sources, partners = {sample.view: at for at, sample in enumerate(samples)}, {}, {}
    for study in group_studies(places):
        for read in in_studies(study.items):
            sources[read.given] = grid.source(read)
            if read.other_view and grid.reads_studies:
                partners[places[read.given]] = places[read.other_view.given]
    return [_Prepared(sources[each.view], each.mask if each.label else None, each.label) for each in samples], partners


def _sorting_key(breast: list[_Augmented]) -> tuple[int, int]:
    """Widths in bands, and within a band the heights, rising and falling in turn."""
    band = max(each.start + each.planes.shape[2] for each in breast) // (2 * STRIDE)
    return band, (-1) ** band * max(each.planes.shape[1] for each in breast)


def moved(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turned a little, and shifted against the network's pooling grid."""
    degrees = rng.uniform(-_SCARCE_DEGREES, _SCARCE_DEGREES)
    turned = [Image.fromarray(plane).rotate(degrees, Image.Resampling.BILINEAR) for plane in planes]
    above, left = (int(rng.integers(STRIDE)) for _ in range(2))
    return np.pad(np.array(turned), ((0, 0), (above, 0), (left, 0)))


def thin(counts: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Keep each photon with chance `share`: exactly what a shorter scan or a lower dose would have counted."""
    return rng.binomial(np.rint(counts).astype(np.int64), share).astype(np.float32)
