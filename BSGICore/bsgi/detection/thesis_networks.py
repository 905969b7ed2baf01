"""The three networks of Willemse's thesis, and their average."""

from typing import cast

import torch
from torch import Tensor, nn

# For each network: the output channels and kernel size of its blocks, and the width of its first dense layer.
_LAYOUTS = (
    (((32, 3), (64, 3), (128, 3)), 512),
    (((32, 3), (32, 3), (64, 3), (128, 2), (512, 3)), 1024),
    (((16, 3), (32, 3), (64, 3), (64, 3), (128, 3), (256, 3), (512, 3)), 1024),
)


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
    return nn.functional.max_pool2d(images, 2, ceil_mode=True).relu()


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
