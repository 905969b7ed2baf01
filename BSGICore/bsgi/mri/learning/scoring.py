"""Running an ensemble on a prepared exam: random flips and affine changes, scores averaged over them, and heatmaps."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from bsgi.core.progress import Progress, Update, silent
from bsgi.models.model import Arrays
from bsgi.models.runtime import Runner, graph_runner, scoring_device
from bsgi.mri.learning.recipes import MALIGNANT, MIRRORED, Design, Jitter

_TEST_SHIFT_VOXELS = 10
_LONGEST_TEST_SHIFT_MM = 10  # ten voxels of a coarse grid would carry a lesion across the midline


def random_terms(
    shape: Sequence[int], spacing_mm: Sequence[float], jitter: Jitter, rng: np.random.Generator, mirror: bool
) -> list[np.ndarray]:
    """The `affine_terms` that scale, turn and shift a volume at random, and mirror it if asked."""
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * jitter.rotation_degrees, degrees=True).as_matrix()
    matrix = turn / (1 + rng.uniform(-1, 1, 3) * jitter.scale) * (-1 if mirror else 1, 1, 1)
    return affine_terms(shape, spacing_mm, matrix, rng.uniform(-1, 1, 3) * jitter.shift_mm)


def affine_terms(
    shape: Sequence[int], spacing_mm: Sequence[float], matrix: np.ndarray, shift_mm: np.ndarray
) -> list[np.ndarray]:
    """With these, `warped` gives at the LPS point p, counted from the centre, the volume at `matrix @ p + shift_mm`."""
    half = (np.multiply(shape, spacing_mm) / 2)[::-1]
    # Each axis adds its own term to the grid, which spares the matrix product that `affine_grid` makes for every voxel.
    terms = []
    for axis, length in enumerate(shape[::-1]):
        places = ((2 * np.arange(length) + 1) / length - 1) * half[axis]
        terms.append(((np.outer(places, matrix[:, axis]) + shift_mm * (axis == 0)) / half).astype(np.float32))
    return terms


def swapped(outputs: np.ndarray, mirror: bool) -> np.ndarray:
    """Labels for a mirrored exam, or a mirrored exam's scores for the original."""
    return outputs[..., MIRRORED] if mirror else outputs


class Ensemble:
    """Networks of one design, from the arrays of each."""

    def __init__(self, design: Design, members: Sequence[Arrays], device: str) -> None:
        self.design, self.members, self.device = design, members, scoring_device(device)
        self._networks = [self._runner(member, evidence=False) for member in members]

    def scores(self, voxels: np.ndarray, augmentations: int, progress: Progress = silent) -> np.ndarray:
        """Each network's four outputs, averaged over the exam, its mirror image, and seeded affine changes of both."""
        spacing, count = self.design.spacing_mm, len(self._networks)
        jitter = Jitter(0.1, 10, min(_TEST_SHIFT_VOXELS * min(spacing), _LONGEST_TEST_SHIFT_MM))
        exam, rng, total = voxels.astype(np.float32), np.random.default_rng(0), np.zeros((count, 4))
        for turn in range(augmentations):
            mirror = turn % 2 == 1
            if turn > 1:
                volume = self._warp(exam, *random_terms(exam.shape[1:], spacing, jitter, rng, mirror))
            else:
                volume = exam[..., ::-1].copy() if mirror else exam
            for index, network in enumerate(self._networks):
                progress(Update("Scoring", turn * count + index, augmentations * count))
                total[index] += swapped(expit(network(volume[None])[0]), mirror)
        return total / augmentations

    def evidence(self, voxels: np.ndarray) -> dict[str, np.ndarray]:
        """For each breast, the mean of the networks' maps on the features' grid, each scaled to a peak of 1."""
        heats = np.stack([self._runner(each, evidence=True)(voxels[None].astype(np.float32)) for each in self.members])
        peaks = heats.max(axis=(2, 3, 4), keepdims=True).clip(min=1e-30)
        return dict(zip(MALIGNANT, (heats / peaks).mean(axis=0), strict=True))

    def _runner(self, member: Arrays, evidence: bool) -> Runner:
        if self.device == "cpu":
            return graph_runner(f"{self.design.graph}-evidence" if evidence else self.design.graph, member, large=True)
        from bsgi.mri.learning.network import torch_pass, trained_network

        network = trained_network(self.design, member, self.device)
        return torch_pass(network.evidence if evidence else network, self.device)

    @cached_property
    def _warp(self) -> Runner:
        if self.device == "cpu":
            return graph_runner("warp", {}, large=True)
        from bsgi.models.devices import torch_runner
        from bsgi.mri.learning.network import warped

        return torch_runner(warped, self.device)
