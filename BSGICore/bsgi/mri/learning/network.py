"""A 3D ResNet-18 with group normalisation and four outputs. Layers are named as in the 2D ResNet."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bsgi.models.devices import choose_device, torch_runner
from bsgi.models.model import Arrays
from bsgi.models.runtime import Runner
from bsgi.mri.learning.recipes import MALIGNANT, OUTPUTS, Design

_BLOCKS_A_STAGE = 2


class Block(nn.Module):
    def __init__(self, before: int, width: int, stride: int, groups: int, drop: float) -> None:
        super().__init__()
        self.conv1 = nn.Conv3d(before, width, 3, stride, 1, bias=False)
        self.norm1 = nn.GroupNorm(groups, width)
        self.conv2 = nn.Conv3d(width, width, 3, 1, 1, bias=False)
        self.norm2 = nn.GroupNorm(groups, width)
        reshapes = stride > 1 or before != width
        shortcut = [nn.Conv3d(before, width, 1, stride, bias=False), nn.GroupNorm(groups, width)] if reshapes else []
        self.downsample = nn.Sequential(*shortcut)
        self.drop = drop
        nn.init.zeros_(self.norm2.weight)  # an untrained block passes its input on

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.norm2(self.conv2(self.norm1(self.conv1(x)).relu_()))
        if self.training and self.drop:  # stochastic depth
            change = change * functional.dropout(change.new_ones(len(x), 1, 1, 1, 1), self.drop)
        return (change + self.downsample(x)).relu_()


class BreastResNet(nn.Module):
    """(N, 3, slices, rows, columns) prepared exams to (N, 4) logits, in the order of `OUTPUTS`."""

    def __init__(self, design: Design, dropout: float = 0.0, stochastic_depth: float = 0.0) -> None:
        super().__init__()
        self.design = design
        widths, padding = design.widths, tuple(length // 2 for length in design.stem_kernel)
        self.conv1 = nn.Conv3d(3, widths[0], design.stem_kernel, design.stem_stride, padding, bias=False)  # type: ignore[arg-type]
        self.norm1 = nn.GroupNorm(design.groups, widths[0])
        drops = iter(np.linspace(0, stochastic_depth, _BLOCKS_A_STAGE * len(widths)).tolist())
        self.stages = nn.ModuleList(
            nn.Sequential(
                Block(before, width, stride, design.groups, next(drops)),
                Block(width, width, 1, design.groups, next(drops)),
            )
            for before, width, stride in zip((widths[0], *widths[:-1]), widths, design.strides, strict=True)
        )
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(widths[-1], len(OUTPUTS) // (2 if design.pooling == "breast" else 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.late(self.early(x))

    def early(self, x: torch.Tensor) -> torch.Tensor:
        """The features from which the heatmap is made."""
        return self._through(self.norm1(self.conv1(x)), range(self.design.heatmap_stage))

    def late(self, x: torch.Tensor) -> torch.Tensor:
        x = self._through(x, range(self.design.heatmap_stage, len(self.stages)))
        # Cell i is centred on voxel i × stride, so the middle cell lies on the midline and belongs to neither breast.
        middle = x.shape[-1] // 2
        parts = [x[..., middle + 1 :], x[..., :middle]] if self.design.pooling == "breast" else [x]
        return torch.cat([self.classifier(self.dropout(part.amax(dim=(2, 3, 4)))) for part in parts], dim=1)

    def evidence(self, x: torch.Tensor) -> torch.Tensor:
        """For an exam's left and right breast, where the features that raise its malignant output lie (LayerCAM)."""
        features = self.early(x).detach()
        with torch.enable_grad():
            logits = self.late(features.requires_grad_())[0]
            slopes = [torch.autograd.grad(logits[at], features, retain_graph=True)[0] for at in MALIGNANT.values()]
        return (torch.cat(slopes).relu() * features.detach().relu()).sum(dim=1)

    def _through(self, x: torch.Tensor, stages: range) -> torch.Tensor:
        for stage in stages:
            if stage == 0:
                x = functional.max_pool3d(x, 3, 2, 1).relu()  # the same as ReLU first, on an eighth of the voxels
            x = self.stages[stage](x)
        return x


def warped(volume: torch.Tensor, x: torch.Tensor, y: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
    """A (channels, slices, rows, columns) volume, sampled where `affine_terms` says."""
    grid = z[:, None, None] + (y[:, None] + x)
    return functional.grid_sample(volume[None].float(), grid[None], align_corners=False)[0]


def torch_pass(method: Callable[[torch.Tensor], torch.Tensor], device: torch.device | str) -> Runner:
    """A method of a network, for an array of one exam."""
    return torch_runner(lambda batch: method(as_batch(list(batch))), device)


def trained_network(design: Design, weights: Arrays, device: str) -> BreastResNet:
    with torch.device("meta"):  # no time is spent on random weights
        network = BreastResNet(design)
    network.load_state_dict({name: torch.as_tensor(array) for name, array in weights.items()}, assign=True)
    return placed(network, choose_device(device)).eval().requires_grad_(False)


def placed(network: BreastResNet, device: torch.device) -> BreastResNet:
    return network.to(device, memory_format=_layout(device))  # type: ignore[call-overload]


def as_batch(volumes: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.stack(list(volumes)).contiguous(memory_format=_layout(volumes[0].device))


def _layout(device: torch.device) -> torch.memory_format:
    """A CPU convolves fastest with the channels last, which CUDA's group normalisation would only copy back."""
    return torch.channels_last_3d if device.type == "cpu" else torch.contiguous_format
