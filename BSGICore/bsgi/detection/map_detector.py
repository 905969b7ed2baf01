"""Recipe `default`: a small U-Net marks lesion pixels. One pass gives the score, the heatmap and the ranked marks."""

import copy
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from bsgi.core.image import View
from bsgi.detection.detector import Detector
from bsgi.detection.preparation import Framing, MapGrid, head_counts, map_input
from bsgi.models.card import ModelCard
from bsgi.models.detection import Detection, Mark, Occlusion
from bsgi.models.model import Arrays

STRIDE = 8  # of the coarsest level; images are padded to a multiple of it
_WIDTHS = (16, 24, 40, 64)
_TOP_PIXELS = 5  # about the area of the smallest lesion worth marking
_FAINTEST_MARK = 0.02  # of the lesion map
_MOST_MARKS = 10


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
    return logits.flatten(1).topk(_TOP_PIXELS).values.mean(dim=1)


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


class MapDetector(Detector):
    network: MapNetwork
    network_type = MapNetwork

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        super().__init__(card, arrays, device)
        self.network = folded(self.network)

    def heatmap_meaning(self, occlusion: Occlusion | None = None) -> str:
        if occlusion is None:
            return "How strongly the network marks the pixel as lesion, from 0 to 1"
        return super().heatmap_meaning(occlusion)

    def _prepare(self, view: View, projection: str) -> tuple[np.ndarray, Framing]:
        groups, framing = self._head_groups(view)
        return map_input(groups[projection], framing)[0], framing

    def _head_groups(self, view: View) -> tuple[dict[str, np.ndarray], Framing]:
        """The `mean` projection gets both heads side by side; the others are single images, for comparison."""
        heads = head_counts(view)
        framing = MapGrid(**self.card.parameters["grid"]).framing(heads.sum(axis=0), view.geometry.spacing_mm)
        groups = {"single": heads}
        if len(heads) == 2:
            # The geometric mean is doubled because it has the counting noise of both heads' sum.
            geometric = 2 * np.sqrt(heads[:1] * heads[1:])
            groups = {"top": heads[:1], "bottom": heads[1:], "mean": heads, "geometric_mean": geometric}
        return groups, framing

    def _detect(self, view: View) -> Detection:
        groups, framing = self._head_groups(view)
        images = torch.from_numpy(np.stack([map_input(group, framing) for group in groups.values()])).to(self.device)
        main = list(groups).index(view.main_projection)
        # Only the view's own score is worth a second pass, on the mirror image.
        logits = self.network.map_logits(torch.cat([images, images[main, None].flip(3)]))
        plain, mirrored = self.network.calibrate(strongest(logits[[main, -1]])).tolist()
        logits[main] = (logits[main] + logits[-1].flip(1)) / 2
        scores = dict(zip(groups, self.network.calibrate(strongest(logits[:-1])).tolist(), strict=True))
        maps = dict(zip(groups, logits.sigmoid().cpu().numpy(), strict=False))
        return Detection(
            score=scores[view.main_projection],
            projection_scores=scores,
            projection_spread=max(scores.values()) - min(scores.values()),
            flip_spread=abs(plain - mirrored),
            lesion_maps={name: framing.back(lesion_map) for name, lesion_map in maps.items()},
            marks=self._marks(logits[main], framing),
        )

    def _marks(self, logits: torch.Tensor, framing: Framing) -> tuple[Mark, ...]:
        """A mark is scored as a view is, from its strongest pixels, so the model's thresholds apply to it too."""
        values = logits.cpu().numpy()
        smooth = ndimage.gaussian_filter(values, 0.7)
        peaks = (smooth == ndimage.maximum_filter(smooth, 7)) & (values > special.logit(_FAINTEST_MARK))
        marks = []
        for row, column in sorted(np.argwhere(peaks).tolist(), key=lambda peak: -smooth[*peak])[:_MOST_MARKS]:
            around = logits[None, max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
            marks.append(Mark(*framing.source_pixel(row, column), float(self.network.calibrate(strongest(around)))))
        return tuple(sorted(marks, key=lambda mark: -mark.score))
