"""Lesions as clusters of ellipsoids in a breast's own axes, and their silhouettes in a view."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from bsgi.simulation.anatomy import BreastTissue, Pose, log_normal, smooth_noise
from bsgi.simulation.populations import Population

_SUBPIXELS = 3


@dataclass(frozen=True, eq=False)
class SimulatedLesion:
    """Axes are lateral, towards the nipple, and downward, which is how a CC view sees them."""

    pathology: str  # benign or malignant
    kind: str  # mass or non-mass
    diameter_mm: float
    contrast: float
    position: np.ndarray  # the first and last in the unit disc; the second from 0 at the chest wall to 1 at the nipple
    offsets_mm: np.ndarray  # (parts, 3)
    shapes: np.ndarray  # (parts, 3, 3): each ellipsoid's squared semi-axes as a matrix
    taper: float  # 0.5 for even uptake; less for a rim, more for a hot core
    presentation: str = ""  # such as segmental, where `kind` does not say all
    roughness: float = 0.0  # how far its border wanders, as a share of its diameter
    unevenness: float = 0.0  # log standard deviation of its uptake
    cold_centre: float = 0.0  # share of the uptake that its middle lacks
    only_oblique: bool = False  # it lies outside the field of the CC view

    def scaled(self, size: float) -> "SimulatedLesion":
        return replace(
            self, diameter_mm=self.diameter_mm * size, offsets_mm=self.offsets_mm * size, shapes=self.shapes * size**2
        )


def draw_lesions(rng: np.random.Generator, population: Population) -> list[SimulatedLesion]:
    if rng.random() >= population.lesion_chance:
        return []
    pathology = "malignant" if rng.random() < 0.7 else "benign"
    return [draw_lesion(rng, population, pathology) for _ in range(rng.choice((1, 2, 3), p=(0.86, 0.11, 0.03)))]


def draw_lesion(rng: np.random.Generator, population: Population, pathology: str) -> SimulatedLesion:
    benign = pathology == "benign"
    diameter = float(np.clip(log_normal(rng, *population.diameter_mm) * (0.92 if benign else 1), 4, 40))
    contrast = log_normal(rng, *population.contrast) * (0.75 if benign else 1) * min(1, diameter / 11) ** 0.4
    angle, radius = rng.uniform(0, 2 * np.pi), 0.82 * np.sqrt(rng.random())
    position = np.array([radius * np.cos(angle), 0.08 + 0.78 * rng.beta(1.3, 1.5), radius * np.sin(angle)])
    kind = "non-mass" if rng.random() < 0.08 else "mass"
    if kind == "non-mass":
        diameter, contrast = rng.uniform(24, 40), 0.85 * contrast
        offsets = np.linspace(-0.33, 0.33, 7)[:, None] * np.array([rng.normal(0, 0.4), 0.9, rng.normal(0, 0.4)])
        offsets, radii = offsets + rng.normal(0, 0.08, (7, 3)), rng.uniform(0.14, 0.24, 7)
    elif benign or rng.random() < 0.4:
        offsets, radii = np.zeros((1, 3)), np.array([0.5])
    else:
        lobes = rng.standard_normal((3, 3))
        offsets = np.vstack([np.zeros(3), 0.3 * lobes / np.linalg.norm(lobes, axis=1, keepdims=True)])
        radii = np.array([0.46, *rng.uniform(0.2, 0.33, 3)])
    stretch = np.exp(rng.normal(0, 0.16, 3))
    turn = Rotation.from_quat(rng.standard_normal(4)).as_matrix()
    shape = turn @ np.diag((stretch / np.cbrt(stretch.prod())) ** 2) @ turn.T
    taper = rng.choice((0.05, 0.5, 1.0, 1.5), p=(0.2, 0.5, 0.2, 0.1)) if population.varied else 0.5
    shapes = (radii * diameter)[:, None, None] ** 2 * shape
    return SimulatedLesion(
        pathology, kind, diameter, max(contrast, 0.2), position, offsets * diameter, shapes, float(taper)
    )


@dataclass(frozen=True, eq=False)
class Silhouette:
    """A lesion seen from one direction."""

    path_mm: np.ndarray  # length of each ray inside it
    mask: np.ndarray  # pixels that it covers by half or more; never empty
    depth_mm: float  # from head 1
    wall_distance_mm: float


def silhouette_of(
    rng: np.random.Generator, lesion: SimulatedLesion, pose: Pose, along: np.ndarray, away: np.ndarray
) -> Silhouette:
    turn = pose.turn
    across, outward, down = turn @ lesion.position
    centre_along, centre_away = pose.place(across, outward)
    centre = np.array([np.clip(centre_along, along.min() + 4, along.max() - 4), min(centre_away, away.max() - 4)])
    pixel_mm = float(away[0, 1] - away[0, 0])
    rows = np.flatnonzero(np.abs(along[:, 0] - centre[0]) < lesion.diameter_mm + pixel_mm)
    columns = np.flatnonzero(np.abs(away[0] - centre[1]) < lesion.diameter_mm + pixel_mm)
    steps = ((np.arange(_SUBPIXELS) + 0.5) / _SUBPIXELS - 0.5) * pixel_mm
    fine_along, fine_away = (along[rows] + steps).reshape(-1, 1), (away[0, columns, None] + steps).reshape(1, -1)
    fine = np.zeros((fine_along.size, fine_away.size))
    if lesion.roughness:
        fine_along, fine_away = (each + _wander(rng, lesion, fine_along, fine_away) for each in (fine_along, fine_away))

    for offset, shape in zip(lesion.offsets_mm @ turn.T, turn @ lesion.shapes @ turn.T, strict=True):
        u, v = fine_along - centre[0] - offset[0], fine_away - centre[1] - offset[1]
        (uu, uv), (_, vv) = np.linalg.inv(shape[:2, :2])
        inside = np.clip(1 - uu * u**2 - 2 * uv * u * v - vv * v**2, 0, None)
        fine = np.maximum(fine, 2 / np.sqrt(np.linalg.inv(shape)[2, 2]) * inside**lesion.taper)

    blocks = fine.reshape(rows.size, _SUBPIXELS, columns.size, _SUBPIXELS)
    path, cover = np.zeros((2, along.size, away.size))
    path[np.ix_(rows, columns)] = blocks.mean(axis=(1, 3))
    cover[np.ix_(rows, columns)] = (blocks > 0).mean(axis=(1, 3))
    if lesion.cold_centre:
        from_centre = np.hypot(along - centre[0], away - centre[1]) / (lesion.diameter_mm * rng.uniform(0.2, 0.33))
        path *= 1 - lesion.cold_centre * np.exp(-(from_centre ** rng.uniform(2, 6)))
    if lesion.unevenness:
        path *= np.exp(lesion.unevenness * smooth_noise(rng, (1, *path.shape), rng.uniform(3, 10) / pixel_mm)[0])
    room = max(pose.thickness_mm - lesion.diameter_mm, 0) / 2
    return Silhouette(path, cover >= min(0.5, cover.max()), pose.thickness_mm / 2 + down / 0.82 * room, centre[1])


def _wander(rng: np.random.Generator, lesion: SimulatedLesion, along: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Millimetres by which each point is moved: a sum of a few waves."""
    waves = rng.normal(0, 9 / lesion.diameter_mm, (2, 5))
    down = np.sin(along * waves[0] + rng.uniform(0, 7, 5))
    return lesion.roughness * lesion.diameter_mm * down @ np.sin(away.T * waves[1] + rng.uniform(0, 7, 5)).T


def within(silhouette: Silhouette, tissue: BreastTissue) -> Silhouette:
    """A lesion ends at the skin, and no ray is longer in it than in the breast."""
    mask = silhouette.mask & tissue.breast
    if 3 * mask.sum() < silhouette.mask.sum() < tissue.breast.sum() / 4:  # such as a node beside the breast
        return silhouette
    longest = np.maximum(silhouette.path_mm.max(), tissue.thickness_mm.max())
    path = np.minimum(silhouette.path_mm * 1.4 * tissue.thickness_mm.max() / longest, 1.4 * tissue.thickness_mm)
    return replace(silhouette, path_mm=path / 1.4, mask=mask) if path[mask].any() else silhouette
