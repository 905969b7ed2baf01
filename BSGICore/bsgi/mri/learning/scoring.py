"""Running an ensemble on a prepared exam: random flips and affine changes, scores averaged over them, and heatmaps."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from bsgi.core.progress import Progress, Update, silent
from bsgi.models.devices import exact_convolutions
from bsgi.mri.learning.network import BreastResNet, as_batch
from bsgi.mri.learning.recipes import MALIGNANT, MIRRORED, Jitter

_TEST_SHIFT_VOXELS = 10
_LONGEST_TEST_SHIFT_MM = 10  # ten voxels of a coarse grid would carry a lesion across the midline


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


@torch.inference_mode()
@exact_convolutions()
def ensemble_scores(
    networks: Sequence[BreastResNet], voxels: np.ndarray, augmentations: int, progress: Progress = silent
) -> np.ndarray:
    """The four outputs of each network, averaged over the exam, its mirror image, and seeded affine changes of both."""
    spacing = networks[0].design.spacing_mm
    jitter = Jitter(0.1, 10, min(_TEST_SHIFT_VOXELS * min(spacing), _LONGEST_TEST_SHIFT_MM))
    exam, rng = _tensor(voxels, networks[0]), np.random.default_rng(0)
    total = np.zeros((len(networks), 4))
    for turn in range(augmentations):
        mirror = turn % 2 == 1
        volume = augmented(exam, spacing, jitter, rng, mirror) if turn > 1 else exam.flip(-1) if mirror else exam
        for index, network in enumerate(networks):
            progress(Update("Scoring", turn * len(networks) + index, augmentations * len(networks)))
            total[index] += swapped(network(as_batch([volume]))[0].sigmoid(), mirror).cpu().numpy()
    return total / augmentations


@exact_convolutions()
def evidence(networks: Sequence[BreastResNet], voxels: np.ndarray, sides: Sequence[str]) -> dict[str, np.ndarray]:
    """For each breast, where the features that raise its malignant output lie (LayerCAM), on the features' grid.

    Each network's map is scaled to a peak of 1 before they are averaged.
    """
    batch = as_batch([_tensor(voxels, networks[0])])
    maps: dict[str, list[np.ndarray]] = {side: [] for side in sides}
    for network in networks:
        with torch.no_grad():
            features = network.early(batch)
        with torch.enable_grad():
            logits = network.late(features.requires_grad_())[0]
            for side in sides:
                (slopes,) = torch.autograd.grad(logits[MALIGNANT[side]], features, retain_graph=True)
                heat = (slopes.relu() * features.detach().relu()).sum(dim=1)[0]
                maps[side].append((heat / heat.max().clamp(min=1e-30)).cpu().numpy())
    return {side: np.mean(heats, axis=0) for side, heats in maps.items()}


def _tensor(voxels: np.ndarray, network: BreastResNet) -> torch.Tensor:
    return torch.as_tensor(voxels).to(network.conv1.weight.device).float()
