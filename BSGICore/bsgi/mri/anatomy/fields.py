"""Smooth fields and quick morphology on voxel grids."""

from collections.abc import Sequence

import numpy as np

from bsgi.reading.dce.grids import block_mean

_SAMPLES_A_SIGMA = 2


def smooth_field(values: np.ndarray, known: np.ndarray, spacing: np.ndarray, sigma_mm: float) -> np.ndarray:
    """The Gaussian-weighted mean of the `known` values round each voxel. Far from all of them, that of the nearest."""
    factors = np.clip(sigma_mm / _SAMPLES_A_SIGMA // spacing, 1, values.shape).astype(int)
    weights = known.astype(np.float32)
    sums = np.array([block_mean(part, factors.tolist()) for part in (values * weights, weights)])
    for length, factor, step in zip(values.shape, factors, spacing, strict=True):
        centres = np.arange(length // factor) * factor + (factor - 1) / 2
        distances = (centres[:, None] - np.arange(length)) * step / sigma_mm
        kernel = np.exp(-(distances**2) / 2) + 1e-3 / (1 + distances**4)  # the tail never reaches zero
        sums = np.tensordot(sums, kernel.astype(np.float32), (1, 0))
    return sums[0] / np.maximum(sums[1], np.finfo(np.float32).tiny)


def opened(mask: np.ndarray, size: Sequence[int] | np.ndarray) -> np.ndarray:
    """Opening by a box, as shifted views: many times faster than the general filter."""
    for axis, length in enumerate(size):
        for _ in range(length - 1):
            mask = np.moveaxis(mask, axis, 0)
            mask = np.moveaxis(mask[1:] & mask[:-1], 0, axis)
    for axis, length in enumerate(size):
        for _ in range(length - 1):
            mask = np.moveaxis(np.pad(mask, [(1, 1) if other == axis else (0, 0) for other in range(3)]), axis, 0)
            mask = np.moveaxis(mask[1:] | mask[:-1], 0, axis)
    return mask


def grown(mask: np.ndarray, steps: Sequence[int] | np.ndarray = (1, 1, 1)) -> np.ndarray:
    """Dilation by a box that reaches `steps` voxels along each axis."""
    mask = mask.copy()
    for axis, count in enumerate(steps):
        view = np.moveaxis(mask, axis, 0)
        for _ in range(count):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return mask


def voxels_in(size_mm: float, spacing: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """How many voxels make `size_mm` along each axis: at least one, and no more than there are."""
    return np.clip(np.rint(size_mm / spacing), 1, shape).astype(int)
