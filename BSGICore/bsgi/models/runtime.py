"""Run a network on arrays: with ONNX Runtime on the CPU, and with torch on any other device.

A model holds no graph, so opening one runs nothing of its maker's. BSGI ships a graph without weights for each
architecture, which `tools/export_graphs.py` makes from the torch source, and fills it with the model's arrays.
"""

import ctypes
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from bsgi.core.files import read_json
from bsgi.errors import InputError, InstallationError, MissingTorchError

GRAPHS = Path(__file__).parent / "graphs"
Runner = Callable[..., np.ndarray]  # float32 arrays in, one out


def graph_runner(name: str, arrays: Mapping[str, np.ndarray], *, large: bool = False) -> Runner:
    """A `large` network uses every core and gives its memory back. A small one has one thread, for equal digits."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it would report to Microsoft
    onnxruntime = _imported("onnxruntime")
    onnxruntime.disable_telemetry_events()
    weights = {}
    for key, shape in graph_weights(name).items():
        if key not in arrays or arrays[key].shape != shape:
            raise InputError(f"The model does not fit the network {name!r}: it needs an array {key!r} of {shape}.")
        weights[key] = onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(arrays[key], np.float32))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = thread_count() if large else 1, not large
    options.log_severity_level = 3
    if weights:
        options.add_external_initializers(list(weights), list(weights.values()))
    session = onnxruntime.InferenceSession((GRAPHS / f"{name}.onnx").read_bytes(), options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def graph_weights(name: str) -> dict[str, tuple[int, ...]]:
    """The name and shape of each array that a graph needs."""
    shapes = read_json(GRAPHS / "weights.json")[name]
    return {key: tuple(int(side) for side in shape.split("x") if side) for key, shape in shapes.items()}


def thread_count() -> int:
    """A worker's share of the cores, or all of them."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdigit() else import_module("loky").cpu_count()


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_torch(purpose: str) -> None:
    """Import torch, or say how to get it. `purpose` begins the message."""
    if not has_torch():
        raise MissingTorchError(f'{purpose} needs PyTorch. Install it with: pip install "bsgi[train]"')
    _imported("torch")


def scoring_device(name: str) -> str:
    """`cpu`, or a device that torch can use. Without a CUDA driver, `auto` does not even import torch."""
    if name == "cpu" or (name == "auto" and not (has_torch() and _has_cuda_driver())):
        return "cpu"
    require_torch(f"The device {name!r}")
    from bsgi.models.devices import choose_device

    return str(choose_device(name))


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _imported(package: str) -> ModuleType:
    try:
        return import_module(package)
    except (ImportError, OSError, RuntimeError) as error:  # Windows reports a library that will not load as an OSError
        raise InstallationError(f"{package} cannot be loaded: {error}. Install or repair it, and run again.") from error
