"""Starting weights from a checkpoint: a 3D ResNet-18 trained on Kinetics-400, or a 2D one from ImageNet, inflated."""

import re
from pathlib import Path
from typing import Any

import torch

from bsgi.errors import InputError
from bsgi.learning.hub import downloaded
from bsgi.mri.learning.network import BreastResNet

_SAFE_TORCH = "2.10"  # the first whose `weights_only` has no known way round it
IMAGENET = "timm/resnet18.a1_in1k"
# From the layer names of torchvision's video ResNet, and then from those of the 2D ResNet, to ours.
_RENAMES = (
    (r"^(?:module\.|model\.|backbone\.)+", ""),
    (r"^stem\.0\.", "conv1."),
    (r"^stem\.1\.", "bn1."),
    (r"conv(\d)\.0\.", r"conv\1."),
    (r"conv(\d)\.1\.", r"bn\1."),
    (r"bn(\d)\.", r"norm\1."),
    (r"^layer(\d)\.", lambda match: f"stages.{int(match[1]) - 1}."),
)


def checkpoint_path(start: str) -> Path:
    """A file as it is. `imagenet`, or the name of timm's model, downloads that model from Hugging Face."""
    if start not in ("imagenet", IMAGENET):
        if not Path(start).is_file():
            raise InputError(f"{start} is not a file. Give a checkpoint, or `imagenet`.")
        return Path(start).absolute()
    return downloaded(IMAGENET)


def load_start(network: BreastResNet, path: Path) -> None:
    """Fill all but the classifier. Batch normalisation hands its scales and offsets to group normalisation."""
    found = {_our_name(name): tensor for name, tensor in _read_tensors(path).items()}
    weights = network.state_dict()
    for name, own in weights.items():
        if name.startswith("classifier."):
            continue
        if name not in found:
            raise InputError(f"{path} is not a ResNet-18 checkpoint: it has nothing for the layer {name}.")
        tensor = _inflated(found[name].float(), own.shape[2]) if own.ndim == 5 else found[name].float()
        if tensor.shape != own.shape:
            raise InputError(
                f"{path} does not fit this network: {name} is {tuple(found[name].shape)}, and {tuple(own.shape)} is "
                "needed. Checkpoints of a ResNet-18 fit the recipe `witowski`."
            )
        weights[name] = tensor
    network.load_state_dict(weights)


def _read_tensors(path: Path) -> dict[str, torch.Tensor]:
    from safetensors.torch import load_file

    if not (is_safetensors := _is_safetensors(path)) and torch.__version__ < _SAFE_TORCH:
        raise InputError(
            f"{path} is a pickle, and torch {torch.__version__} can be made to run code in one. "
            f"Give the weights as a .safetensors file, or install torch {_SAFE_TORCH} or later."
        )
    try:
        content: Any = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        content = content.get("state_dict") or content.get("model") or content
        return {name: tensor for name, tensor in content.items() if isinstance(tensor, torch.Tensor)}
    except Exception as error:  # unpickling raises nearly anything
        raise InputError(
            f"{path} is damaged, or holds more than tensors. Code in a checkpoint is never run: save its state_dict."
        ) from error


def _is_safetensors(path: Path) -> bool:
    """By content, since a download cache drops the file's name."""
    with path.open("rb") as stream:
        return stream.read(9)[8:] == b"{"


def _our_name(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _inflated(kernel: torch.Tensor, depth: int) -> torch.Tensor:
    """A kernel of `depth` slices that answers as this one does to a volume whose slices are all alike."""
    if kernel.ndim == 5 and kernel.shape[2] == depth:
        return kernel
    flat = kernel.sum(dim=2) if kernel.ndim == 5 else kernel
    return torch.stack([flat / depth] * depth, dim=2) if flat.ndim == 4 else kernel
