"""Choosing where a network runs."""

import torch

from bsgi.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the first CUDA card if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:  # a torch built without CUDA asserts
        raise InputError(f"Device {name!r} cannot be used ({str(error).splitlines()[0]}). Try --device cpu.") from error
