"""The detectors' networks in torch: the U-Net of `default`, and the three of Willemse's thesis with their average."""

import copy
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from bsgi.detection.map_detector import TOP_PIXELS
from bsgi.models.devices import choose_device
from bsgi.models.model import Arrays

Network = TypeVar("Network", bound=nn.Module)
STRIDE = 8  # of the U-Net's coarsest level; images are padded to a multiple of it
_WIDTHS = (16, 24, 40, 64)
# For each network: the output channels and kernel size of its blocks, and the width of its first dense layer.
_LAYOUTS = (
    (((32, 3), (64, 3), (128, 3)), 512),
    (((32, 3), (32, 3), (64, 3), (128, 2), (512, 3)), 1024),
    (((16, 3), (32, 3), (64, 3), (64, 3), (128, 3), (256, 3), (512, 3)), 1024),
)


def load_network(network_type: type[Network], arrays: Arrays, device: str) -> Network:
    with torch.random.fork_rng(devices=[]):  # building draws starting weights, which must not move the user's seed
        network = network_type()
    network.load_state_dict({name: torch.from_numpy(arrays[name]) for name in network.state_dict()})
    return network.to(choose_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]


def network_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def _block(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)
    )


class MapNetwork(nn.Module):
    """(N, C, H, W) prepared images to (N,) scores.

    Channel 0 holds the counts of all heads. Channel 1, head 1 minus head 2, is left out for a single head.
    """

    calibration: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stem = _block(3, _WIDTHS[0])
        self.down = nn.ModuleList(nn.Sequential(_block(a, b), _block(b, b)) for a, b in pairwise(_WIDTHS))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(_WIDTHS))
        self.up = nn.ModuleList(_block(width, width if level else 8) for level, width in enumerate(_WIDTHS[:-1]))
        self.head = nn.Conv2d(8, 1, 1)
        nn.init.constant_(self.head.bias, -4.0)  # type: ignore[arg-type]  # most pixels are not lesion
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))  # slope and intercept on the logit

    def forward(self, images: Tensor) -> Tensor:
        return self.calibrate(strongest(self.map_logits(images)))

    def calibrate(self, logits: Tensor) -> Tensor:
        return torch.sigmoid(self.calibration[0] * logits + self.calibration[1])

    def map_logits(self, images: Tensor) -> Tensor:
        """(N, H, W): the log odds that each pixel lies in a lesion."""
        rows, columns = images.shape[2:]
        padded = functional.pad(images, (0, -columns % STRIDE, 0, -rows % STRIDE))
        levels = [self.stem(_evidence(padded).contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            levels.append(down(functional.max_pool2d(levels[-1], 2)))
        features = levels.pop()
        for level in reversed(range(len(levels))):
            coarse = functional.interpolate(self.narrow[level](features), scale_factor=2)
            features = self.up[level](coarse + levels[level])
        return self.head(features)[:, 0, :rows, :columns]


def folded(network: MapNetwork) -> MapNetwork:
    """A copy for scoring, with each normalisation folded into its convolution, which saves a fifth of the time."""
    network = copy.deepcopy(network).eval()
    for block in list(network.modules()):
        if isinstance(block, nn.Sequential) and isinstance(block[1], nn.BatchNorm2d):
            block[0], block[1] = fuse_conv_bn_eval(cast(nn.Conv2d, block[0]), block[1]), nn.Identity()
    return network


def strongest(logits: Tensor) -> Tensor:
    return logits.flatten(1).topk(TOP_PIXELS).values.mean(dim=1)


def _evidence(images: Tensor) -> Tensor:
    """Contrast on a log scale, the heads' relative difference, and the counting noise that both must beat."""
    counts = images[:, :1].clamp(min=0)
    blocks = functional.avg_pool2d(counts, 4)
    # Weighting by the square root finds the tissue's level: neither air nor a hot spot has much say.
    level = (blocks.sum(dim=(2, 3), keepdim=True) / blocks.sqrt().sum(dim=(2, 3), keepdim=True).clamp(min=1e-6)) ** 2
    floor = 0.25 * level + 1e-6
    difference = images[:, 1:] / (counts + floor) if images.shape[1] > 1 else torch.zeros_like(counts)
    noise = (5 * (level + 1).rsqrt()).expand_as(counts)
    return torch.cat([torch.log1p(counts / floor) - 1, 2 * difference, noise], dim=1)


class PooledNetwork(nn.Module):
    """Blocks of convolution, ReLU and 2 x 2 max pooling, a global maximum, two dense layers and a softmax."""

    def __init__(self, blocks: tuple[tuple[int, int], ...], hidden: int) -> None:
        super().__init__()
        inputs = (1, *(channels for channels, _ in blocks))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(before, after, kernel, padding=kernel // 2)
            for before, (after, kernel) in zip(inputs, blocks, strict=False)
        )
        self.hidden, self.output = nn.Linear(inputs[-1], hidden), nn.Linear(hidden, 2)

    @property
    def layers(self) -> list[nn.Conv2d]:
        return cast(list[nn.Conv2d], list(self.convolutions))

    def forward(self, images: Tensor) -> Tensor:
        for convolution in self.layers:
            images = pool(convolve(convolution, images))
        return self.decide(self.hidden(images.amax(dim=(2, 3))))

    def decide(self, hidden: Tensor) -> Tensor:
        """Scores from the first dense layer's output, which is overwritten."""
        return self.output(hidden.relu_()).softmax(dim=1)[:, 1]


def convolve(convolution: nn.Conv2d, images: Tensor) -> Tensor:
    """With "same" padding, which for an even kernel lies below and to the right."""
    result = convolution(images)
    return result[..., -images.shape[2] :, -images.shape[3] :]


def pool(images: Tensor) -> Tensor:
    """ReLU and pooling commute, and this order does a quarter of the work."""
    return functional.max_pool2d(images, 2, ceil_mode=True).relu()


class ThesisEnsemble(nn.Module):
    """(N, 1, 80, 80) prepared images to (N,) scores: the mean of the three networks."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(PooledNetwork(*layout) for layout in _LAYOUTS)

    @property
    def networks(self) -> list[PooledNetwork]:
        return cast(list[PooledNetwork], list(self.members))

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([member(images) for member in self.members]).mean(dim=0)
