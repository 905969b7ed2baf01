"""Exact occlusion for a `PooledNetwork`, by carrying only each window's changes through its layers.

Convolution is linear, so the convolved change is added to the unoccluded result, and pooling and ReLU are redone just
there. After a ReLU most channels at a position are zero with or without the window; a CPU leaves them out.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from bsgi.detection.networks import PooledNetwork, convolve, pool
from bsgi.detection.occlusion import Windows
from bsgi.detection.occlusion.reach import BlockStep, Changes, Tile, bags, plan
from bsgi.models.devices import one_thread

_MOST_THREADS = 4  # more would wait for Python's lock
_scratch = threading.local()


def score_drops(networks: Sequence[PooledNetwork], image: Tensor, fill: float, windows: Windows) -> np.ndarray:
    """The networks' mean score less that with each window set to `fill`, as (window rows, window columns).

    The products are too small for torch to share among threads, so each thread takes whole tiles instead.
    """
    drops = np.zeros([len(cover) for cover in windows.covers])
    most = _MOST_THREADS if image.is_cpu else 1
    with one_thread() as threads, ThreadPoolExecutor(min(threads, most)) as workers:
        tasks = []
        for network in networks:
            unoccluded = _Unoccluded(network, image)
            tiles = plan(windows, tuple(block.kernel for block in unoccluded.blocks), image.device)
            tasks += [(tile.box, workers.submit(unoccluded.drops, tile, fill)) for tile in tiles]
        for box, task in tasks:
            drops[box] += task.result().cpu().numpy().reshape(drops[box].shape)
    return drops / len(networks)


class _Unoccluded:
    """One network's pass over the image as it is, with every layer's result."""

    def __init__(self, network: PooledNetwork, image: Tensor) -> None:
        self.pixels, self.blocks, activations = image.reshape(-1, 1), [], image[None, None]
        for convolution in network.layers:
            convolved = convolve(convolution, activations)
            activations = pool(convolved)
            self.blocks.append(_Block(convolution, convolved, activations))
        self.head = _Head(network, activations)

    @torch.inference_mode()
    def drops(self, tile: Tile, fill: float) -> Tensor:
        values, unoccluded, changes = self.pixels.new_full((), fill), self.pixels, tile.pixels
        for block, step in zip(self.blocks, tile.steps, strict=True):
            before = unoccluded.index_select(0, changes.index)
            values = block.apply(step, torch.sub(values, before, out=before))
            unoccluded, changes = block.pooled, step.after
        return self.head.drops(changes, values)


def _table(rows: int, channels: int, device: torch.device) -> Tensor:
    """On a CPU, memory that this thread reuses: fresh pages would cost more than the arithmetic done in them."""
    if device.type != "cpu":
        return torch.empty(rows, channels, dtype=torch.float32, device=device)
    if not hasattr(_scratch, "memory") or _scratch.memory.numel() < rows * channels:
        _scratch.memory = torch.empty(2 * rows * channels, dtype=torch.float32)
    return _scratch.memory[: rows * channels].view(rows, channels)


def _by_position(activations: Tensor) -> Tensor:
    return activations[0].flatten(1).T.contiguous()


def _changed(differences: Tensor) -> np.ndarray:
    """Where they are not zero. A GPU multiplies zeros sooner than it finds them, so it gets no columns."""
    return differences.numpy() != 0 if differences.is_cpu else np.empty((len(differences), 0), bool)


def _multiply(differences: Tensor, changed: np.ndarray, weights: Tensor, out: Tensor) -> None:
    """`differences @ weights`, without the columns in which nothing has changed."""
    (kept,) = np.logical_or.reduce(changed).nonzero()
    if kept.size < 0.9 * changed.shape[1]:
        channels = torch.from_numpy(kept)
        differences, weights = differences.index_select(1, channels), weights.index_select(0, channels)
    torch.mm(differences, weights, out=out)


class _Block:
    """A convolution with its pooling, and what they give for the unoccluded image."""

    def __init__(self, convolution: nn.Conv2d, convolved: Tensor, pooled: Tensor) -> None:
        self.kernel, self.channels = convolution.kernel_size[0], convolution.out_channels
        self.convolved = torch.cat([_by_position(convolved), convolved.new_full((1, self.channels), -torch.inf)])
        self.pooled = _by_position(pooled)
        self._by_tap = convolution.weight.flatten(2).permute(1, 2, 0).contiguous()
        self._weights = {tuple(range(self.kernel**2)): self._by_tap.flatten(1)}

    def apply(self, step: BlockStep, differences: Tensor) -> Tensor:
        """From the differences at this block's input to the new values at `step.after`."""
        table = _table(step.table_rows, self.channels, differences.device)
        filled = self.convolved.numel()
        table[: len(self.convolved)] = self.convolved
        changed = _changed(differences)
        for run in step.runs:
            weights, count = self._weights_for(run.taps), run.stop - run.start
            out = table.as_strided((count, weights.shape[1]), (weights.shape[1], 1), filled)
            _multiply(differences[run.start : run.stop], changed[run.start : run.stop], weights, out)
            filled += count * weights.shape[1]
        cells = embedding_bag(step.rows, table, step.offsets, mode="sum").view(4, -1, self.channels)
        pairs = cells[:2].clamp_(min=cells[2:])
        return pairs[0].clamp_(min=pairs[1]).relu_()

    def _weights_for(self, taps: tuple[int, ...]) -> Tensor:
        if taps not in self._weights:
            self._weights[taps] = self._by_tap.index_select(1, torch.tensor(taps)).flatten(1)
        return self._weights[taps]


class _Head:
    """The global maximum and the dense layers."""

    def __init__(self, network: PooledNetwork, activations: Tensor) -> None:
        self.network = network
        self.features = activations.amax(dim=(2, 3))
        self.hidden = network.hidden(self.features)
        self.score = network.decide(self.hidden.clone())
        self.weights = network.hidden.weight.T.contiguous()
        # What a window leaves alone lies above, below, left or right of its changes: four running maxima cover it.
        rows, columns = activations[0].amax(dim=2).T, activations[0].amax(dim=1).T
        nothing = torch.zeros_like(self.features)
        sides = (rows, rows.flip(0), columns, columns.flip(0))
        self.margins = torch.cat([torch.cat([nothing, side[:-1]]).cummax(dim=0).values for side in sides])

    def drops(self, changes: Changes, values: Tensor) -> Tensor:
        rows, offsets = _rivals(changes)
        differences = embedding_bag(rows, torch.cat([self.margins, values]), offsets, mode="max").sub_(self.features)
        hidden = differences.new_empty(len(differences), self.weights.shape[1])
        _multiply(differences, _changed(differences), self.weights, hidden)
        return self.score - self.network.decide(hidden.add_(self.hidden))


@lru_cache(maxsize=256)
def _rivals(changes: Changes) -> tuple[Tensor, Tensor]:
    """For each window, the rows of `margins` and of the changed values that compete for the global maximum."""
    (height, width), count = changes.shape, changes.window.max() + 1
    y, x = np.divmod(changes.position, width)
    gaps = np.full((count, 4), max(height, width))
    np.minimum.at(gaps, changes.window, np.column_stack([y, height - 1 - y, x, width - 1 - x]))
    window, side = np.nonzero(gaps)
    margin_rows = gaps[window, side] + np.array([0, height, 2 * height, 2 * height + width])[side]
    value_rows = 2 * (height + width) + np.arange(len(y))
    return bags(np.concatenate([window, changes.window]), np.concatenate([margin_rows, value_rows]), changes.device)
