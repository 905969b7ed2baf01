"""Occlusion maps: how much a network's score drops when each part of the image is covered."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from bsgi.detection.occlusion.incremental import score_drops
from bsgi.detection.occlusion.reach import TILE_SIDES, Windows
from bsgi.detection.thesis_networks import PooledNetwork, ThesisEnsemble
from bsgi.errors import InputError
from bsgi.models.detection import Occlusion
from bsgi.models.devices import exact_convolutions

__all__ = ["occlusion_map"]

_CPU_BATCH_PIXELS = 100_000  # small batches stay in the cache
_ACCELERATOR_BATCH_PIXELS = 4_000_000

Network = Callable[[Tensor], Tensor]


def occlusion_map(
    network: Network, image: Tensor | np.ndarray, window: int = 2, stride: int = 1, fill: float = 0.7
) -> np.ndarray:
    """For each pixel of an (H, W) prepared image, the mean drop in score over the windows that cover it.

    `network` maps (N, 1, H, W) to N scores. A window is filled with `fill` times the mean non-zero pixel. The thesis's
    networks recompute only what each window changes; any other network gets plain batched passes.
    """
    weights = next(network.parameters(), None) if isinstance(network, nn.Module) else None
    image = torch.as_tensor(image).detach()
    image = image.float() if weights is None else image.to(weights)
    if image.ndim != 2 or not image.isfinite().all():
        raise InputError(f"Occlusion needs a 2D image of finite values; this one has the shape {tuple(image.shape)}.")
    settings = Occlusion(window, stride, fill)
    windows = Windows((image.shape[0], image.shape[1]), settings.window, settings.stride)
    value = fill * float(image.sum() / image.count_nonzero().clamp(min=1))
    with torch.inference_mode(), exact_convolutions():
        if members := _incremental_members(network, image):
            drops = score_drops(members, image, value, windows)
        else:
            drops = _drops_by_whole_passes(network, image, value, windows)
    return windows.spread(drops)


def _incremental_members(network: Network, image: Tensor) -> list[PooledNetwork]:
    if image.device.type not in TILE_SIDES or image.dtype != torch.float32:
        return []
    # Exact types only: a subclass may compute something else.
    if type(network) is ThesisEnsemble:
        return network.networks
    return [network] if type(network) is PooledNetwork else []


def _drops_by_whole_passes(network: Network, image: Tensor, value: float, windows: Windows) -> np.ndarray:
    if isinstance(network, nn.Module) and network.training and any(_varies_in_training(m) for m in network.modules()):
        raise InputError("The network is in training mode, where its scores depend on chance. Call its eval() first.")
    base = network(image[None, None])
    if base.numel() != 1:
        raise InputError(f"Occlusion needs one score an image, and the network gave the shape {tuple(base.shape)}.")
    rows, columns = (torch.from_numpy(cover).to(image.device) for cover in windows.covers)
    batch_pixels = _CPU_BATCH_PIXELS if image.is_cpu else _ACCELERATOR_BATCH_PIXELS
    size = max(batch_pixels // image.numel(), 1)
    scores = []
    for batch in torch.arange(len(rows) * len(columns), device=image.device).split(size):
        covered = rows[batch // len(columns), :, None] & columns[batch % len(columns), None, :]
        scores.append(network(image.masked_fill(covered, value)[:, None]).flatten())
    return (base.flatten() - torch.cat(scores)).reshape(len(rows), len(columns)).double().cpu().numpy()


def _varies_in_training(module: nn.Module) -> bool:
    return isinstance(module, nn.modules.batchnorm._BatchNorm | nn.modules.dropout._DropoutNd)
