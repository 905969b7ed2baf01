"""Train one of the outliner's networks."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bsgi.learning.epochs import Fitter
from bsgi.ultrasound.outliner.network import OutlineNetwork
from bsgi.ultrasound.outliner.samples import Outlined, TrainingSample, draw

BATCH, STEPS = 16, 50  # an epoch is so many random windows, however many images there are
_RATE, _ENCODER_SHARE, _DECAY = 3e-3, 0.3, 0.05
_WARM_UP, _COOL_DOWN = 30, 0.4  # steps, and the share of all steps
_MALIGNANCY_WEIGHT, _FALSE_MARK_WEIGHT = 0.2, 0.1


class OutlineFitter(Fitter):
    """The stem stays as ImageNet left it, which saves a third of the time."""

    state: OutlineNetwork

    def __init__(self, sources: Sequence[Outlined], epochs: int, network: OutlineNetwork, device: torch.device) -> None:
        self.sources, self.epochs, self.steps, self.device = sources, epochs, STEPS, device
        self.state = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.state.stem.requires_grad_(False)
        free = {name: each for name, each in self.state.named_parameters() if each.requires_grad}
        groups = [
            {"params": [each for name, each in free.items() if name.startswith("stages") == encoder], "share": share}
            for encoder, share in ((True, _ENCODER_SHARE), (False, 1))
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=_DECAY, betas=(0.9, 0.98), fused=True)

    def train_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[float]:
        self.state.train().stem.eval()
        for step in range(epoch * self.steps + 1, (epoch + 1) * self.steps + 1):
            drawn = [draw(self.sources[each], rng) for each in rng.integers(0, len(self.sources), BATCH)]
            batch = TrainingSample(*(torch.stack(each).to(self.device) for each in zip(*drawn, strict=True)))
            loss = _loss(self.state(batch.grey, batch.prompts), batch)
            loss.backward()
            self.take_step(_RATE * min(step / _WARM_UP, 1, (1 - (step - 1) / (self.epochs * self.steps)) / _COOL_DOWN))
            yield loss.item()


def _loss(answer: Tensor, batch: TrainingSample) -> Tensor:
    """Cross-entropy and Dice, a penalty on the strongest mark where there is no mass, and the mass's malignancy."""
    logits, mask = functional.interpolate(answer[:, :1], scale_factor=2.0, mode="bilinear"), _pooled(batch.mask, 2)
    found, areas = logits.sigmoid(), mask.sum((1, 2, 3))
    has_mass = areas > 1
    dice = 2 * (found * mask).sum((1, 2, 3)) / (found.sum((1, 2, 3)) + areas + 1)
    false_mark = functional.softplus(logits.flatten(1).topk(16).values.mean(1))
    loss = 2 * functional.binary_cross_entropy_with_logits(logits, mask)
    loss = loss + torch.where(has_mass, 1 - dice, _FALSE_MARK_WEIGHT * false_mark).mean()
    malignant = (answer[:, 1:] * _pooled(mask, 2)).sum((1, 2, 3)) / (areas / 4 + 1e-3)
    errors = functional.binary_cross_entropy_with_logits(malignant, batch.suspicion.nan_to_num(), reduction="none")
    return loss + _MALIGNANCY_WEIGHT * (errors * (has_mass & batch.suspicion.isfinite())).mean()


def _pooled(mask: Tensor, factor: int) -> Tensor:
    return functional.avg_pool2d(mask, factor)
