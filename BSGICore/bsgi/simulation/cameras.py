"""Gamma cameras: their matrix, field of view, blur and count level."""

from dataclasses import dataclass

import numpy as np

FWHM_PER_SIGMA = 2.3548


@dataclass(frozen=True)
class Camera:
    name: str
    pixel_mm: float
    matrix: tuple[int, int]
    field: tuple[int, int]  # sensitive pixels along and away from the chest wall; the rest of the matrix is zero
    heads: int
    frames: int
    hole_mm: float
    bore_mm: float
    intrinsic_fwhm_mm: float
    counts: tuple[float, float]  # mean and standard deviation of one head's total
    halo: float = 0.0  # share of photons that pass through the collimator's walls
    tile: int = 0  # pixels between the seams of detector modules

    def blur_mm(self, depth_mm: float) -> float:
        """Standard deviation of the point spread at a distance from the collimator."""
        collimator = self.hole_mm * (1 + depth_mm / self.bore_mm)
        return float(np.hypot(collimator, self.intrinsic_fwhm_mm)) / FWHM_PER_SIGMA


# Matrix, frames and counts of the first two are the thesis's. Collimator sizes are estimates.
CAMERAS = {
    camera.name: camera
    for camera in (
        Camera("dilon", 3.2, (80, 80), (64, 48), 1, 1, 1.9, 22, 3.3, (131_568, 51_483)),
        Camera("ge", 2.46, (96, 96), (96, 64), 2, 8, 2.1, 21, 1.5, (71_280, 32_334)),
        # Kept out of the shipped models' training, to test adaptation.
        Camera("tiled", 1.4, (144, 120), (144, 112), 2, 1, 1.6, 9.5, 2.5, (60_000, 20_000), halo=0.2, tile=16),
    )
}


def random_camera(rng: np.random.Generator) -> Camera:
    """A camera that nobody sells, so that a model does not learn two layouts by heart."""
    pixel_mm = round(rng.uniform(1.55, 3.8), 2)
    field = (round(rng.uniform(180, 260) / pixel_mm), round(rng.uniform(140, 220) / pixel_mm))
    side = round(max(field) * rng.uniform(1, 1.3))
    matrix = field if rng.random() < 0.4 else (side, side)
    collimator = rng.uniform(1.2, 2.4), rng.uniform(14, 35), rng.uniform(1.5, 4.5)
    return Camera("random", pixel_mm, matrix, field, int(rng.integers(1, 3)), 1, *collimator, (100_000, 45_000))
