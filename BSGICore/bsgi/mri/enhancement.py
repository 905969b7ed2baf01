"""The rise in signal on a working grid of about 1.5 mm, which is fine enough to find lesions and gland."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import block_factors, block_mean

SMOOTHING_MM = 1.0
_WORKING_MM = 1.5


@dataclass(frozen=True, eq=False)
class Enhancement:
    """`amount` is smoothed, and averaged over the first two post-contrast phases, to quieten the noise."""

    factors: tuple[int, ...]  # voxels of the exam in one of these
    spacing: np.ndarray
    pre: np.ndarray
    post1: np.ndarray
    post: np.ndarray  # the mean of the first two
    amount: np.ndarray

    @classmethod
    def of(cls, phases: Phases) -> "Enhancement":
        factors = block_factors(phases.pre.shape, phases.geometry, _WORKING_MM)
        spacing = phases.spacing * factors
        pre, post1, post2 = (block_mean(volume, factors).astype(np.float32, copy=False) for volume in phases.volumes)
        post = (post1 + post2) / 2
        amount = ndimage.gaussian_filter(post - pre, SMOOTHING_MM / spacing, truncate=2)
        return cls(factors, spacing, pre, post1, post, amount)

    @property
    def voxel_ml(self) -> float:
        return float(self.spacing.prod()) / 1000
