"""A training's state as named tensors in one file, never a pickle."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from bsgi.core.files import whole_file


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with whole_file(path) as scratch:
        save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, scratch, metadata)


def state_tensors(
    network: torch.nn.Module, optimizer: torch.optim.Optimizer, prefixes: tuple[str, str]
) -> dict[str, Tensor]:
    """The network's weights and the optimizer's moments, each under its prefix."""
    tensors = {f"{prefixes[0]}{name}": tensor for name, tensor in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"{prefixes[1]}{index}/{name}": tensor for name, tensor in moments.items()}
    return tensors


def restore_state(
    network: torch.nn.Module, optimizer: torch.optim.Optimizer, prefixes: tuple[str, str], tensors: Mapping[str, Tensor]
) -> None:
    """The reverse of `state_tensors`."""
    network.load_state_dict({name: tensors[f"{prefixes[0]}{name}"] for name in network.state_dict()})
    moments: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        index, _, name = key.removeprefix(prefixes[1]).partition("/")
        if index.isdigit():
            moments.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
