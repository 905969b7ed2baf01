"""Random flips and affine changes, measured in millimetres so that a voxel's shape does not distort them."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from bsgi.mri.learning.recipes import MIRRORED, Jitter


def augmented(
    volume: torch.Tensor, spacing_mm: Sequence[float], jitter: Jitter, rng: np.random.Generator, mirror: bool
) -> torch.Tensor:
    """A (channels, slices, rows, columns) volume, scaled, turned and shifted at random, and mirrored if asked."""
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * jitter.rotation_degrees, degrees=True).as_matrix()
    matrix = turn / (1 + rng.uniform(-1, 1, 3) * jitter.scale) * (-1 if mirror else 1, 1, 1)
    return transformed(volume, spacing_mm, matrix, rng.uniform(-1, 1, 3) * jitter.shift_mm)


def transformed(
    volume: torch.Tensor, spacing_mm: Sequence[float], matrix: np.ndarray, shift_mm: np.ndarray
) -> torch.Tensor:
    """The result at the LPS point p, counted from the centre, is `volume` at `matrix @ p + shift_mm`."""
    half = (np.multiply(volume.shape[1:], spacing_mm) / 2)[::-1]
    # Each axis adds its own term to the grid, which spares the matrix product that `affine_grid` makes for every voxel.
    terms = []
    for axis, length in enumerate(volume.shape[:0:-1]):
        places = ((2 * np.arange(length) + 1) / length - 1) * half[axis]
        term = (np.outer(places, matrix[:, axis]) + shift_mm * (axis == 0)) / half
        terms.append(torch.as_tensor(term, dtype=torch.float32, device=volume.device))
    grid = terms[2][:, None, None] + (terms[1][:, None] + terms[0])
    return functional.grid_sample(volume[None].float(), grid[None], align_corners=False)[0]


def swapped(outputs: torch.Tensor, mirror: bool) -> torch.Tensor:
    """Labels for a mirrored exam, or a mirrored exam's scores for the original."""
    return outputs[..., MIRRORED] if mirror else outputs
