"""A compressed breast and its lesions, as uptake along each ray before attenuation and blur.

Positions are in millimetres: `along` runs beside the chest wall from the middle of the field, `away` from the wall.
Uptake is in millimetres of fat, the path through fat that holds the same activity.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import expit

from bsgi.simulation.populations import GRADES, Population

_OBLIQUE = Rotation.from_euler("y", 45, degrees=True).as_matrix()
_SUBPIXELS = 3


def log_normal(rng: np.random.Generator, median: float, spread: float) -> float:
    return median * float(np.exp(spread * rng.standard_normal()))


@dataclass(frozen=True)
class Body:
    """What a patient's two breasts share."""

    half_width_mm: float
    length_mm: float
    squareness: float  # exponent of the outline: 2 is an ellipse
    thickness_mm: float
    fall_off_mm: float  # width of the rim in which the breast thins to nothing
    grade: str
    gland_ratio: float
    gland_reach: float  # share of the breast's size
    patchiness: float
    patch_mm: float
    wall: float  # peak uptake over that of fat, as for muscle and nipple
    wall_mm: float
    wall_sharpness: float
    muscle: float
    nipple: float
    overhang: float  # above 1, a large breast does not fit the field


def draw_body(rng: np.random.Generator, population: Population) -> Body:
    grade = str(rng.choice(list(GRADES), p=population.grades))
    varied = population.varied
    half_width = rng.uniform(50, 118) if varied else rng.uniform(68, 112)
    return Body(
        half_width_mm=half_width,
        length_mm=half_width * rng.uniform(*((0.8, 1.8) if varied else (0.95, 1.4))),
        squareness=rng.uniform(1.7, 2.6),
        thickness_mm=float(np.clip(rng.normal(58, 14), 30, 100)),
        fall_off_mm=float(np.exp(rng.uniform(*np.log((2, 70) if varied else (10, 28))))),
        grade=grade,
        gland_ratio=rng.uniform(*GRADES[grade]),
        gland_reach=rng.uniform(0.45, 1.1 if varied else 0.8),
        patchiness=min(log_normal(rng, *population.patchiness), 0.45),
        patch_mm=rng.uniform(*((4, 16) if varied else (5, 11))),
        wall=log_normal(rng, 1.1, 0.7 if varied else 0.5) * (rng.random() > (0.12 if varied else 0)),
        wall_mm=rng.uniform(*((4, 24) if varied else (6, 16))),
        wall_sharpness=rng.uniform(1, 5 if varied else 2.5),
        muscle=log_normal(rng, 0.55, 0.5) * (rng.random() > 0.15),
        nipple=log_normal(rng, 0.5, 0.6) * (rng.random() < 0.45),
        overhang=rng.uniform(1, 1.35) if varied and rng.random() < 0.25 else 1,
    )


@dataclass(frozen=True)
class Pose:
    """How the breast lies on the detector in one view."""

    centre_mm: float
    half_width_mm: float
    length_mm: float
    lean: float  # how far the nipple hangs to one side, per millimetre from the wall
    squareness: float
    thickness_mm: float
    oblique: bool

    def place(self, across: float, outward: float) -> tuple[float, float]:
        """Millimetres for a point `outward` (0 to 1) from wall to nipple and `across` (-1 to 1) the breast there."""
        away = outward * self.length_mm
        half_chord = self.half_width_mm * (1 - outward**self.squareness) ** (1 / self.squareness)
        return self.centre_mm + self.lean * away + across * half_chord, away


def draw_pose(rng: np.random.Generator, body: Body, field_mm: tuple[float, float], oblique: bool) -> Pose:
    centre, half_width = rng.normal(0, 6), body.half_width_mm * rng.normal(1.06 if oblique else 1, 0.03)
    return Pose(
        centre_mm=centre,
        half_width_mm=min(half_width, 0.5 * body.overhang * field_mm[0]),
        length_mm=min(body.length_mm, 0.93 * body.overhang * field_mm[1]) * rng.normal(1, 0.025),
        lean=rng.normal(0.16 if oblique else 0, 0.06),
        squareness=body.squareness,
        thickness_mm=round(body.thickness_mm * rng.normal(1.08 if oblique else 1, 0.03)),
        oblique=oblique,
    )


@dataclass(frozen=True, eq=False)
class BreastTissue:
    layers: np.ndarray  # (2, rows, columns): the half nearer head 1, then the other half
    thickness_mm: np.ndarray
    breast: np.ndarray  # bool
    background: np.ndarray  # bool: clear of the chest wall and the skin's fall-off


def draw_tissue(rng: np.random.Generator, body: Body, pose: Pose, along: np.ndarray, away: np.ndarray) -> BreastTissue:
    """`along` is a column and `away` a row of pixel centres."""
    pixel_mm = float(away[0, 1] - away[0, 0])
    across = (along - pose.centre_mm - pose.lean * away) / pose.half_width_mm
    outward = away / pose.length_mm
    radius = (np.abs(across) ** pose.squareness + outward**pose.squareness) ** (1 / pose.squareness)
    ripple = 1 + 0.02 * rng.standard_normal() * np.sin(
        rng.uniform(2, 5) * np.arctan2(across, outward) + rng.uniform(0, 6)
    )
    inside_mm = (1 - radius * ripple) * min(pose.half_width_mm, pose.length_mm)
    fullness = np.sqrt(1 - (1 - np.clip(inside_mm / body.fall_off_mm, 0, 1)) ** 2)

    gland_radius = np.hypot(across - rng.normal(0, 0.12), (outward - rng.normal(0.5, 0.08)) * 1.7) / body.gland_reach
    gland = expit((1 - gland_radius) * rng.uniform(4, 10))
    texture = _texture(rng, (3, *radius.shape), body.patch_mm / pixel_mm)
    texture = 0.8 * texture[2] + 0.6 * texture[:2]  # partly shared, as glands span both halves
    unevenness = body.patchiness * (0.2 + gland * min(abs(body.gland_ratio - 1) + 0.15, 0.75))
    breast = fullness * (1 + (body.gland_ratio - 1) * gland) * np.exp(unevenness * texture)

    wall = _chest_wall(rng, body, across, away, texture[0])
    muscle = _muscle(rng, body, pose, along, away) * expit(inside_mm / 6 + 2)
    tip = pose.place(0, 1 - rng.uniform(2, 7) / pose.length_mm)
    nipple = body.nipple * np.exp(-((along - tip[0]) ** 2 + (away - tip[1]) ** 2) / (2 * rng.uniform(3, 6) ** 2))
    layers = (breast + wall + muscle + nipple) * pose.thickness_mm / 2
    clear = (inside_mm > 10) & (away > 1.5 * body.wall_mm) & (muscle < 0.1)
    background = clear if clear.sum() > 20 else inside_mm > 10
    return BreastTissue(layers, pose.thickness_mm * fullness, inside_mm > 0, background)


def _texture(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), (0, sigma, sigma), mode="wrap", truncate=3)
    return (noise - noise.mean()) / noise.std()


def _chest_wall(
    rng: np.random.Generator, body: Body, across: np.ndarray, away: np.ndarray, texture: np.ndarray
) -> np.ndarray:
    """A band at the field's edge, brighter where the heart or the liver shines in."""
    reach = body.wall_mm * np.exp(rng.normal(0, 0.2) * across.clip(-1.2, 1.2))
    band = np.exp(-((away / reach) ** body.wall_sharpness)) * expit((rng.uniform(0.9, 1.6) - np.abs(across)) * 8)
    organ = rng.exponential(0.5) * np.exp(-(((across - rng.uniform(-1, 1)) / rng.uniform(0.25, 0.7)) ** 2))
    return body.wall * rng.uniform(0.7, 1.3) * band * (1 + organ) * np.exp(0.08 * texture)


def _muscle(rng: np.random.Generator, body: Body, pose: Pose, along: np.ndarray, away: np.ndarray) -> np.ndarray:
    """The pectoral muscle: a wedge in the upper corner of an oblique view."""
    top = pose.centre_mm - pose.half_width_mm
    edge = rng.uniform(25, 60) * (1 - (along - top) / (pose.half_width_mm * rng.uniform(0.8, 1.5)))
    return body.muscle * pose.oblique * expit((edge - away) / rng.uniform(1.5, 5))


@dataclass(frozen=True, eq=False)
class SimulatedLesion:
    """Axes are lateral, towards the nipple, and downward, which is how a CC view sees them."""

    pathology: str  # benign or malignant
    kind: str  # mass or non-mass
    diameter_mm: float
    contrast: float
    position: np.ndarray  # lateral and downward in the unit disc, and 0 to 1 from the chest wall to the nipple
    offsets_mm: np.ndarray  # (parts, 3)
    shapes: np.ndarray  # (parts, 3, 3): each ellipsoid's squared semi-axes as a matrix
    taper: float  # 0.5 for even uptake; less for a rim, more for a hot core


def draw_lesions(rng: np.random.Generator, population: Population) -> list[SimulatedLesion]:
    if rng.random() >= population.lesion_chance:
        return []
    pathology = "malignant" if rng.random() < 0.7 else "benign"
    return [_draw_lesion(rng, population, pathology) for _ in range(rng.choice((1, 2, 3), p=(0.86, 0.11, 0.03)))]


def _draw_lesion(rng: np.random.Generator, population: Population, pathology: str) -> SimulatedLesion:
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


def silhouette_of(lesion: SimulatedLesion, pose: Pose, along: np.ndarray, away: np.ndarray) -> Silhouette:
    turn = _OBLIQUE if pose.oblique else np.eye(3)
    across, outward, down = turn @ lesion.position
    centre_along, centre_away = pose.place(across, outward)
    centre = np.array([np.clip(centre_along, along.min() + 4, along.max() - 4), min(centre_away, away.max() - 4)])
    pixel_mm = float(away[0, 1] - away[0, 0])
    rows = np.flatnonzero(np.abs(along[:, 0] - centre[0]) < lesion.diameter_mm + pixel_mm)
    columns = np.flatnonzero(np.abs(away[0] - centre[1]) < lesion.diameter_mm + pixel_mm)
    steps = ((np.arange(_SUBPIXELS) + 0.5) / _SUBPIXELS - 0.5) * pixel_mm
    fine_along, fine_away = (along[rows] + steps).reshape(-1, 1), (away[0, columns, None] + steps).reshape(1, -1)

    fine = np.zeros((fine_along.size, fine_away.size))
    for offset, shape in zip(lesion.offsets_mm @ turn.T, turn @ lesion.shapes @ turn.T, strict=True):
        u, v = fine_along - centre[0] - offset[0], fine_away - centre[1] - offset[1]
        (uu, uv), (_, vv) = np.linalg.inv(shape[:2, :2])
        inside = np.clip(1 - uu * u**2 - 2 * uv * u * v - vv * v**2, 0, None)
        fine = np.maximum(fine, 2 / np.sqrt(np.linalg.inv(shape)[2, 2]) * inside**lesion.taper)

    blocks = fine.reshape(rows.size, _SUBPIXELS, columns.size, _SUBPIXELS)
    path, cover = np.zeros((2, along.size, away.size))
    path[np.ix_(rows, columns)] = blocks.mean(axis=(1, 3))
    cover[np.ix_(rows, columns)] = (blocks > 0).mean(axis=(1, 3))
    room = max(pose.thickness_mm - lesion.diameter_mm, 0) / 2
    return Silhouette(path, cover >= min(0.5, cover.max()), pose.thickness_mm / 2 + down / 0.82 * room, centre[1])
