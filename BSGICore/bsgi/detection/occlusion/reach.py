"""Which places in each layer each window can change. This is geometry, so it is worked out once.

A *change* is one window at one position of a layer, and holds a value for each channel. Changes are sorted by
position. Windows are taken a tile at a time: small ones stay in a CPU's cache, and large ones keep a GPU busy.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from bsgi.detection.occlusion import Windows

TILE_SIDES = {"cpu": 16, "cuda": 80}  # in windows
_WORTH_A_PRODUCT = 70  # changes at a position, from which it pays to leave out the channels that are idle there


@dataclass(frozen=True, eq=False)
class Changes:
    shape: tuple[int, int]  # of the layer
    window: np.ndarray  # within the tile
    position: np.ndarray  # flat
    device: torch.device

    @cached_property
    def index(self) -> Tensor:
        return torch.as_tensor(self.position, device=self.device)


@dataclass(frozen=True)
class SharedProduct:
    """Consecutive changes that share one matrix product, and the kernel taps that it needs."""

    start: int
    stop: int
    taps: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class BlockStep:
    """One block of convolution and pooling.

    It works on a table: the unoccluded convolution with a row for each position, a row of minus infinity for cells
    past the edge, then a row for each change and tap. `rows` and `offsets` list what to add up for each of the four
    cells under each change in `after`.
    """

    runs: tuple[SharedProduct, ...]
    table_rows: int
    rows: Tensor
    offsets: Tensor
    after: Changes


@dataclass(frozen=True, eq=False)
class Tile:
    box: tuple[slice, slice]  # in the grid of windows
    pixels: Changes
    steps: tuple[BlockStep, ...]


@lru_cache(maxsize=32)
def plan(windows: Windows, kernels: tuple[int, ...], device: torch.device) -> tuple[Tile, ...]:
    """Recursive, so that networks which begin alike share those steps."""
    if not kernels:
        (rows, columns), side = windows.covers, TILE_SIDES[device.type]
        boxes = [(down, across) for down in _tiles(len(rows), side) for across in _tiles(len(columns), side)]
        return tuple(Tile(box, _covered_pixels(rows[box[0]], columns[box[1]], device), ()) for box in boxes)
    return tuple(
        Tile(
            tile.box,
            tile.pixels,
            (*tile.steps, _step(tile.steps[-1].after if tile.steps else tile.pixels, kernels[-1])),
        )
        for tile in plan(windows, kernels[:-1], device)
    )


def _tiles(count: int, side: int) -> list[slice]:
    return [slice(start, start + side) for start in range(0, count, side)]


def _covered_pixels(rows: np.ndarray, columns: np.ndarray, device: torch.device) -> Changes:
    (down, y), (across, x) = np.nonzero(rows), np.nonzero(columns)
    window, position = (down[:, None] * len(columns) + across).ravel(), (y[:, None] * columns.shape[1] + x).ravel()
    order = np.argsort(position)
    return Changes((rows.shape[1], columns.shape[1]), window[order], position[order], device)


def _step(before: Changes, kernel: int) -> BlockStep:
    height, width = before.shape
    pooled = (height + 1) // 2, (width + 1) // 2
    tap_y, tap_x = np.indices((kernel, kernel)).reshape(2, -1) - (kernel - 1) // 2
    y, x = before.position[:, None] // width - tap_y, before.position[:, None] % width - tap_x
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)

    runs = _runs(before, inside)
    computed = np.ones_like(inside) if len(runs) == 1 and len(runs[0].taps) == kernel**2 else inside
    product_rows = height * width + computed.cumsum().reshape(inside.shape)

    count = before.window.max() + 1
    keys, change = np.unique(
        ((y // 2 * pooled[1] + x // 2) * count + before.window[:, None])[inside], return_inverse=True
    )
    after = Changes(pooled, keys % count, keys // count, before.device)
    cell_y = 2 * (after.position // pooled[1]) + np.array([[0], [0], [1], [1]])
    cell_x = 2 * (after.position % pooled[1]) + np.array([[0], [1], [0], [1]])
    base_rows = np.where((cell_y < height) & (cell_x < width), cell_y * width + cell_x, height * width)

    cells = np.concatenate([np.arange(base_rows.size), (y % 2 * 2 + x % 2)[inside] * len(keys) + change])
    rows, offsets = bags(cells, np.concatenate([base_rows.ravel(), product_rows[inside]]), before.device)
    return BlockStep(runs, int(product_rows.max()) + 1, rows, offsets, after)


def _runs(changes: Changes, inside: np.ndarray) -> tuple[SharedProduct, ...]:
    position = changes.position
    edges = [0, *(np.flatnonzero(np.diff(position)) + 1).tolist(), len(position)]
    if changes.device.type != "cpu" or len(position) < _WORTH_A_PRODUCT * (len(edges) - 1):
        return (SharedProduct(0, len(position), tuple(range(inside.shape[1]))),)
    return tuple(
        SharedProduct(start, stop, tuple(np.flatnonzero(inside[start]).tolist())) for start, stop in pairwise(edges)
    )


def bags(bag: np.ndarray, row: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """The indices and offsets with which `embedding_bag` gathers each `row` of a table into its `bag`."""
    sizes = np.bincount(bag)
    order = np.argsort(bag.astype(np.min_scalar_type(len(sizes))), kind="stable")  # narrow keys sort by radix
    rows, offsets = row[order].astype(np.int32), (sizes.cumsum() - sizes).astype(np.int32)
    return torch.as_tensor(rows, device=device), torch.as_tensor(offsets, device=device)
