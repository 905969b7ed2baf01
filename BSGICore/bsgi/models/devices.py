"""Choosing where torch runs a network, and on how many threads, and how exactly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from bsgi.errors import InputError
from bsgi.models.runtime import Runner


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is the first CUDA card if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:  # a torch built without CUDA asserts
        raise InputError(f"Device {name!r} cannot be used ({str(error).splitlines()[0]}). Try --device cpu.") from error


@contextmanager
def exact_convolutions() -> Iterator[None]:
    """Make a CUDA card's convolutions repeatable and of full precision. By default it keeps only three digits."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def torch_runner(function: Callable[..., torch.Tensor], device: torch.device | str) -> Runner:
    """`function`, for arrays."""

    @torch.no_grad()
    @exact_convolutions()
    def run(*arrays: np.ndarray) -> np.ndarray:
        return function(*(torch.from_numpy(array).to(device) for array in arrays)).cpu().numpy()

    return run


@contextmanager
def one_thread() -> Iterator[int]:
    """Keep torch to one thread, and yield how many it had.

    The order of its sums depends on the threads, so this gives equal digits in a panel, a command and a worker.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)
