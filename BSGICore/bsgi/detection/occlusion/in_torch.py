"""The occlusion map of a network in torch, by the quickest exact way that it allows."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from bsgi.detection.networks import PooledNetwork, ThesisEnsemble
from bsgi.detection.occlusion import Windows, fill_value, plain_occlusion
from bsgi.detection.occlusion.incremental import score_drops
from bsgi.detection.occlusion.reach import TILE_SIDES
from bsgi.errors import InputError
from bsgi.models.detection import Occlusion
from bsgi.models.devices import exact_convolutions, torch_runner

Network = Callable[[Tensor], Tensor]


def torch_occlusion(network: Network, image: Tensor | np.ndarray, settings: Occlusion) -> np.ndarray:
    weights = next(network.parameters(), None) if isinstance(network, nn.Module) else None
    image = torch.as_tensor(image).detach()
    image = image.float() if weights is None else image.to(weights)
    if image.ndim != 2 or not image.isfinite().all():
        raise InputError(f"Occlusion needs a 2D image of finite values; this one has the shape {tuple(image.shape)}.")
    pixels = image.cpu().to(torch.promote_types(image.dtype, torch.float32)).numpy()
    if members := _incremental_members(network, image):
        windows = Windows(pixels.shape, settings.window, settings.stride)
        with torch.inference_mode(), exact_convolutions():
            return windows.spread(score_drops(members, image, fill_value(pixels, settings), windows))
    if isinstance(network, nn.Module) and network.training and any(map(_varies_in_training, network.modules())):
        raise InputError("The network is in training mode, where its scores depend on chance. Call its eval() first.")
    score = torch_runner(lambda batch: network(batch.to(image.dtype)).cpu().double(), image.device)
    return plain_occlusion(score, pixels, settings, image.is_cpu)


def _incremental_members(network: Network, image: Tensor) -> list[PooledNetwork]:
    if image.device.type not in TILE_SIDES or image.dtype != torch.float32:
        return []
    # Exact types only: a subclass may compute something else.
    if type(network) is ThesisEnsemble:
        return network.networks
    return [network] if type(network) is PooledNetwork else []


def _varies_in_training(module: nn.Module) -> bool:
    return isinstance(module, nn.modules.batchnorm._BatchNorm | nn.modules.dropout._DropoutNd)
