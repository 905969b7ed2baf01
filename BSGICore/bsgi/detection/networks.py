"""The detectors' networks in torch: the U-Net of `default`, and the three of Willemse's thesis with their average."""

import copy
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from bsgi.detection.map_detector import STUDY_BRANCHES, TOP_PIXELS
from bsgi.detection.map_input import CHANNELS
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
    # A model that is older than the study branches gets them new, and so silent.
    blank = {name: tensor for name, tensor in network.state_dict().items() if name.startswith(STUDY_BRANCHES)}
    network.load_state_dict(
        blank | {name: torch.from_numpy(arrays[name]) for name in network.state_dict() if name in arrays}
    )
    return network.to(choose_device(device), memory_format=torch.channels_last)  # type: ignore[call-overload]


def network_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def _block(before: int, after: int, reach: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, 3, padding=reach, dilation=reach, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _silent(convolution: nn.Conv2d) -> nn.Conv2d:
    """A branch that ends in this adds nothing until it has learnt something."""
    for weights in convolution.parameters():
        nn.init.zeros_(weights)
    return convolution


class _Study(nn.Module):
    """The three branches by which the U-Net looks beyond one place of one view."""

    def __init__(self) -> None:
        super().__init__()
        self.other_breast = _silent(nn.Conv2d(2, _WIDTHS[0], 3, padding=1, bias=False))
        self.near, self.overall, self.far = _block(_WIDTHS[-1], 32, 2), nn.Conv2d(32, 32, 1), _block(32, 32, 3)
        self.whole_breast = _silent(nn.Conv2d(32, _WIDTHS[-1], 1))
        self.findings = nn.Conv2d(_WIDTHS[1], 8, 1)
        self.at_this_depth = nn.Conv2d(8, 24, (1, 9), padding=(0, 4))  # 20 mm either way
        self.other_view = _silent(nn.Conv2d(24, _WIDTHS[0], 1))

    def of_whole_breast(self, features: Tensor) -> Tensor:
        near = self.near(features)
        return self.whole_breast(self.far(near + self.overall(near.amax(dim=(2, 3), keepdim=True))))

    def of_other_view(self, features: Tensor, partners: Tensor) -> Tensor:
        """(N, C, 1, W): what each view's partner has found in each column, which is a depth behind the nipple."""
        by_depth = functional.softplus(self.findings(features).amax(dim=2, keepdim=True))
        exchanged = (partners @ by_depth.flatten(1)).reshape(by_depth.shape)
        return self.other_view(self.at_this_depth(exchanged).relu())


class MapNetwork(nn.Module):
    """(N, C, H, W) prepared images to (N,) scores.

    The channels are those of `map_input.planes`. All but the first may be left out.
    """

    calibration: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stem = _block(3, _WIDTHS[0])
        self.down = nn.ModuleList(nn.Sequential(_block(a, b), _block(b, b)) for a, b in pairwise(_WIDTHS))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(_WIDTHS))
        self.up = nn.ModuleList(_block(width, width if level else 8) for level, width in enumerate(_WIDTHS[:-1]))
        self.study = _Study()
        self.head = nn.Conv2d(8, 1, 1)
        nn.init.constant_(self.head.bias, -4.0)  # type: ignore[arg-type]  # most pixels are not lesion
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))  # slope and intercept on the logit

    def forward(self, images: Tensor) -> Tensor:
        return self.calibrate(strongest(self.map_logits(images)))

    def calibrate(self, logits: Tensor) -> Tensor:
        return torch.sigmoid(self.calibration[0] * logits + self.calibration[1])

    def map_logits(self, images: Tensor, partners: Tensor | None = None) -> Tensor:
        """(N, H, W): the log odds that each pixel lies in a lesion. Row n of `partners` is 1 at n's other view."""
        count, channels, rows, columns = images.shape
        padded = functional.pad(images, (0, -columns % STRIDE, 0, -rows % STRIDE, 0, CHANNELS - channels))
        own, other_breast = _evidence(padded)
        levels = [self.stem(own.contiguous(memory_format=torch.channels_last))]
        for down in self.down:
            pooled = functional.max_pool2d(levels[-1], 2)
            levels.append(down(pooled + self.study.other_breast(other_breast) if len(levels) == 1 else pooled))
        features = levels[-1] + self.study.of_whole_breast(levels[-1])
        for level in reversed(range(len(self.up))):
            coarse = self.narrow[level](features)
            if level == 0:
                alone = images.new_zeros(count, count) if partners is None else partners
                coarse = coarse + self.study.of_other_view(features, alone)
            features = self.up[level](functional.interpolate(coarse, scale_factor=2) + levels[level])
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


def _evidence(images: Tensor) -> tuple[Tensor, Tensor]:
    """Contrast on a log scale, the heads' relative difference, and the counting noise that both must beat.

    Then, at half the size, the contrast with the other breast, and how far that can be trusted.
    """
    counts = images[:, :1].clamp(min=0)
    blocks = functional.avg_pool2d(counts, 4)
    # Weighting by the square root finds the tissue's level: neither air nor a hot spot has much say.
    level = (blocks.sum(dim=(2, 3), keepdim=True) / blocks.sqrt().sum(dim=(2, 3), keepdim=True).clamp(min=1e-6)) ** 2
    floor = 0.25 * level + 1e-6
    difference = images[:, 1:2] / (counts + floor)
    noise = (5 * (level + 1).rsqrt()).expand_as(counts)
    own, other, trust = (functional.avg_pool2d(each, 2) for each in (counts, images[:, 2:3], images[:, 3:]))
    excess = 3 * torch.log((own + floor) / (other + floor)) * trust.abs()
    return torch.cat([torch.log1p(counts / floor) - 1, 2 * difference, noise], dim=1), torch.cat([excess, trust], dim=1)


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
