"""Gamma cameras, and how they turn uptake into counts: attenuation, blur, scatter, artefacts and Poisson noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.simulation.anatomy import BreastTissue
from bsgi.simulation.lesions import Silhouette

FWHM_PER_SIGMA = 2.3548
ATTENUATION_PER_MM = 0.015  # soft tissue at 140 keV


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


def blur(image: np.ndarray, camera: Camera, depth_mm: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, camera.blur_mm(depth_mm) / camera.pixel_mm, mode="nearest")


def project_tissue(tissue: BreastTissue, thickness_mm: float, camera: Camera) -> np.ndarray:
    """(heads, rows, columns). Each head sees the half next to it more sharply and more brightly."""
    half = ATTENUATION_PER_MM * np.maximum(tissue.thickness_mm, 1) / 2
    near = -np.expm1(-half) / half
    far = near * np.exp(-half)
    orders = (tissue.layers, tissue.layers[::-1])[: camera.heads]
    return np.stack(
        [blur(a * near, camera, thickness_mm / 4) + blur(b * far, camera, 3 * thickness_mm / 4) for a, b in orders]
    )


def project_lesion(silhouette: Silhouette, thickness_mm: float, camera: Camera) -> np.ndarray:
    """(heads, rows, columns) for a lesion whose uptake exceeds its surroundings' by that of fat."""
    depths = (silhouette.depth_mm, thickness_mm - silhouette.depth_mm)[: camera.heads]
    return np.stack([blur(silhouette.path_mm, camera, z) * np.exp(-ATTENUATION_PER_MM * z) for z in depths])


def add_stray_photons(rng: np.random.Generator, heads: np.ndarray, camera: Camera, varied: bool) -> np.ndarray:
    """Scatter from the body, septal penetration, and the detector's uneven response."""
    level = float(np.percentile(heads, 80))
    stray = rng.choice((0, 0.02, 0.1), p=(0.25, 0.5, 0.25)) if varied else 0.03
    heads = heads + level * stray * rng.uniform(0.3, 1.5) * np.exp(-np.linspace(0, rng.uniform(0, 2), heads.shape[2]))
    if camera.halo:
        sigma = 15 / camera.pixel_mm
        heads = heads + camera.halo * (ndimage.gaussian_filter(heads, (0, sigma, sigma)) - heads)
    response = rng.normal(1, rng.uniform(0, 0.03), heads.shape)
    if camera.tile:
        response[:, :: camera.tile] *= 0.7
        response[:, :, :: camera.tile] *= 0.7
    return heads * response


def add_artefacts(rng: np.random.Generator, heads: np.ndarray, camera: Camera, chance: float) -> tuple[str, ...]:
    """Spoil `heads` in place, and name what was added."""
    level = float(np.percentile(heads, 80))
    rows, columns = np.ogrid[: heads.shape[1], : heads.shape[2]]
    kinds = ("hot pixel", "dead pixels", "contamination", "skin fold")
    chosen = tuple(kind for kind in kinds if rng.random() < chance)
    for kind in chosen:
        head, row, column = (rng.integers(size) for size in heads.shape)
        if kind == "hot pixel":
            heads[head, row, column] += level * np.exp(rng.uniform(0.7, 3))
        elif kind == "dead pixels":
            heads[head, row : row + rng.integers(1, 3), column : column + rng.choice((1, 2, 16))] = 0
        elif kind == "contamination":  # a drop on one head's cover: sharp there, faint in the other head
            drop = ((rows == row) & (columns == column)) * level * rng.uniform(30, 100) / camera.pixel_mm**2
            for other in range(len(heads)):
                heads[other] += blur(drop, camera, 5) if other == head else 0.4 * blur(drop, camera, 60)
        else:
            angle = rng.normal(0, 0.5)
            distance = ((columns - column / 3) * np.cos(angle) + (rows - row) * np.sin(angle)) * camera.pixel_mm
            heads *= 1 + rng.uniform(0.15, 0.5) * np.exp(-((distance / 4) ** 2))
    return chosen


def count_photons(rng: np.random.Generator, expected: np.ndarray, frames: int, shift: np.ndarray | None) -> np.ndarray:
    """(heads, frames, rows, columns) counts. With a `shift` in pixels, the breast slips half-way through."""
    rates = np.repeat(expected[:, None] / frames, frames, axis=1)
    if shift is not None:
        rates[:, frames // 2 :] = ndimage.shift(expected / frames, (0, *shift), order=1, mode="nearest")[:, None]
    return rng.poisson(rates).clip(max=np.iinfo(np.uint16).max).astype(np.uint16)
