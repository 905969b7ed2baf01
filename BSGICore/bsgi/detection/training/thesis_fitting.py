"""Recipe `thesis`: MSE loss, Adam, batches of 100 with horizontal flips, and each network's best epoch."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bsgi.detection.networks import PooledNetwork, ThesisEnsemble, convolve, pool
from bsgi.detection.preparation import thesis_input
from bsgi.detection.training.samples import LabelledView, balanced_chances, epoch_size, labels_of
from bsgi.learning.epochs import Fitter

_BATCH = 100
_RATES = (0.001, 0.0008, 0.0006, 0.0005, 0.0004, 0.0003)  # five epochs each
_FEWEST_STEPS = 10
_WARM_UP_STEPS = 30  # without them the softmax saturates, and MSE has no gradient there to bring it back
_CPU_SLICE = 10  # a whole batch's activations do not fit the cache; slices give the same gradient sooner


class _Selection(nn.Module):
    """The networks being trained, and each one's best weights so far."""

    best_losses: Tensor

    def __init__(self, network: ThesisEnsemble) -> None:
        super().__init__()
        self.current, self.best = network, copy.deepcopy(network)
        self.register_buffer("best_losses", torch.full((len(network.members),), torch.inf))


class ThesisFitter(Fitter):
    state: _Selection

    def __init__(
        self, network: ThesisEnsemble, samples: Sequence[LabelledView], validation: Sequence[LabelledView], epochs: int
    ) -> None:
        self.samples, self.validation, self.epochs = samples, validation, epochs
        self.steps = max(round(epoch_size(samples) / _BATCH), _FEWEST_STEPS)
        self.device = next(network.parameters()).device
        self.slice = _CPU_SLICE if self.device.type == "cpu" else _BATCH
        self.state = _Selection(network).to(self.device)
        self.optimizer = torch.optim.Adam(network.parameters())

    def train_epoch(self, epoch: int, rng: np.random.Generator) -> Iterator[float]:
        members = self.state.current.members
        batches = rng.choice(len(self.samples), (self.steps, _BATCH), p=balanced_chances(self.samples))
        for step, batch in enumerate(batches, start=epoch * self.steps + 1):
            chosen = [self.samples[index] for index in batch]
            images, labels = self._tensors(chosen, [_any_projection(sample, rng) for sample in chosen])
            total = 0.0
            for member in members:
                for part, truth in zip(images.split(self.slice), labels.split(self.slice), strict=True):
                    loss = (member(part) - truth).square().sum() / _BATCH
                    loss.backward()
                    total += loss.item() / len(members)
            self.take_step(_RATES[min(epoch // 5, len(_RATES) - 1)] * min(step / _WARM_UP_STEPS, 1))
            yield total

    def result(self) -> nn.Module:
        return self.state.best

    @torch.no_grad()
    def end_epoch(self) -> dict[str, float]:
        """Each network keeps its best weights."""
        views = [sample.view for sample in self.validation]
        images, labels = self._tensors(self.validation, [view.projection() for view in views])
        for index, member in enumerate(self.state.current.members):
            errors = (torch.cat([member(part) for part in images.split(self.slice)]) - labels).square()
            loss = (errors[labels == 1].mean() + errors[labels == 0].mean()) / 2
            if loss < self.state.best_losses[index]:
                self.state.best_losses[index] = loss
                self.state.best.members[index].load_state_dict(member.state_dict())
        return {}

    def _tensors(self, samples: Sequence[LabelledView], projections: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        images = torch.from_numpy(np.stack([thesis_input(projection) for projection in projections]))[:, None]
        return images.to(self.device), torch.from_numpy(labels_of(samples)).float().to(self.device)


def new_ensemble(samples: Sequence[LabelledView], rng: np.random.Generator) -> ThesisEnsemble:
    """Random weights, leaning towards spot filters and scaled to the data, which spares a long plateau at chance."""
    chosen = rng.choice(len(samples), _BATCH, p=balanced_chances(samples))
    images = torch.from_numpy(np.stack([thesis_input(_any_projection(samples[index], rng)) for index in chosen]))
    network = ThesisEnsemble()
    for member in network.networks:
        _initialise(member, images[:, None])
    return network


@torch.no_grad()
def _initialise(network: PooledNetwork, images: Tensor) -> None:
    smoothing = torch.tensor([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) / 15
    spot = torch.tensor([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]]) / 8
    for weight in (*(layer.weight for layer in network.layers), network.hidden.weight):
        nn.init.kaiming_normal_(weight, a=0.5)
    first, *following = network.layers[:3]
    first.weight.mul_(0.3).add_(smoothing * torch.randn(first.out_channels, 1, 1, 1).sign())
    for layer in following:
        layer.weight.mul_(0.3).add_(spot * torch.randn(*layer.weight.shape[:2], 1, 1) * (2 / layer.in_channels) ** 0.5)
    for layer in network.layers:
        deviation, mean = torch.std_mean(convolve(layer, images), dim=(0, 2, 3))
        layer.weight.div_(deviation[:, None, None, None] + 1e-6)
        layer.get_parameter("bias").sub_(mean).div_(deviation + 1e-6)
        images = pool(convolve(layer, images))
    network.hidden.bias.sub_(network.hidden(images.amax(dim=(2, 3))).mean(dim=0))
    for parameter in network.output.parameters():
        parameter.zero_()


def _any_projection(sample: LabelledView, rng: np.random.Generator) -> np.ndarray:
    projections = list(sample.view.projections().values())
    return projections[rng.integers(len(projections))][:, :: rng.choice((1, -1))]
