"""A compressed breast, as uptake along each ray before attenuation and blur.

Positions are in millimetres: `along` runs beside the chest wall from the middle of the field, `away` from the wall.
Uptake is in millimetres of fat, the path through fat that holds the same activity.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import expit

from bsgi.simulation.populations import GRADES, Population

Position = TypeVar("Position", float, np.ndarray)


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
    flare: float = 0.0  # by which the breast widens at its base
    waviness: float = 0.02  # of its outline
    skin: float = 0.0  # uptake of the rim over that of fat
    taper: float = 0.0  # log of the uptake at the nipple over that at the wall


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


def unusual_body(rng: np.random.Generator, body: Body) -> Body:
    """From pointed to square, and from very small to very large."""
    half_width = rng.uniform(42, 125)
    return replace(
        body,
        half_width_mm=half_width,
        length_mm=half_width * rng.uniform(0.65, 1.9),
        squareness=log_normal(rng, 2.05, 0.22),
        wall=body.wall * rng.choice((0, 0.4, 1), p=(0.1, 0.25, 0.65)),
        flare=rng.exponential(0.3) * (rng.random() < 0.4),
        waviness=rng.choice((0.01, 0.02, 0.045)),
        skin=rng.exponential(0.25) * (rng.random() < 0.35),
        taper=rng.normal(0, 0.2),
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
    oblique_degrees: float = 45.0

    @property
    def turn(self) -> np.ndarray:
        """From the breast's axes (lateral, towards the nipple, downward) to this view's."""
        return Rotation.from_euler("y", self.oblique * self.oblique_degrees, degrees=True).as_matrix()

    def place(self, across: Position, outward: Position) -> tuple[Position, Position]:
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


def careless_pose(rng: np.random.Generator, pose: Pose) -> Pose:
    return replace(
        pose,
        centre_mm=pose.centre_mm + rng.normal(0, 5),
        half_width_mm=pose.half_width_mm * log_normal(rng, 1, 0.04),
        length_mm=pose.length_mm * log_normal(rng, 1, 0.04),
        oblique_degrees=rng.choice((rng.uniform(35, 65), 90), p=(0.9, 0.1)),
    )


@dataclass(frozen=True, eq=False)
class BreastTissue:
    layers: np.ndarray  # (2, rows, columns): the half nearer head 1, then the other half
    thickness_mm: np.ndarray
    breast: np.ndarray  # bool
    background: np.ndarray  # bool: clear of the chest wall and the skin's fall-off


def draw_tissue(
    rng: np.random.Generator, body: Body, pose: Pose, along: np.ndarray, away: np.ndarray, lobes: np.ndarray | None
) -> BreastTissue:
    """`along` is a column and `away` a row of pixel centres. `lobes` is the share of gland in each half, if known."""
    pixel_mm = float(away[0, 1] - away[0, 0])
    across = (along - pose.centre_mm - pose.lean * away) / pose.half_width_mm / (1 + body.flare * np.exp(-away / 16))
    outward = away / pose.length_mm
    radius = (np.abs(across) ** pose.squareness + outward**pose.squareness) ** (1 / pose.squareness)
    ripple = 1 + body.waviness * rng.standard_normal() * np.sin(
        rng.uniform(2, 5) * np.arctan2(across, outward) + rng.uniform(0, 6)
    )
    inside_mm = (1 - radius * ripple) * min(pose.half_width_mm, pose.length_mm)
    fullness = np.sqrt(1 - (1 - np.clip(inside_mm / body.fall_off_mm, 0, 1)) ** 2)

    gland_radius = np.hypot(across - rng.normal(0, 0.12), (outward - rng.normal(0.5, 0.08)) * 1.7) / body.gland_reach
    gland = expit((1 - gland_radius) * rng.uniform(4, 10))
    texture = smooth_noise(rng, (3, *radius.shape), body.patch_mm / pixel_mm)
    texture = 0.8 * texture[2] + 0.6 * texture[:2]  # partly shared, as glands span both halves
    unevenness = body.patchiness * (0.2 + gland * min(abs(body.gland_ratio - 1) + 0.15, 0.75))
    if lobes is not None:
        gland, unevenness = lobes, 0.2 * body.patchiness
    breast = fullness * (1 + (body.gland_ratio - 1) * gland).clip(min=0.2) * np.exp(unevenness * texture)
    breast *= np.exp(body.taper * (outward - 0.5))
    breast += body.skin * np.exp(-(((inside_mm - 2) / 3) ** 2))

    wall = _chest_wall(rng, body, across, away, texture[0])
    muscle = _muscle(rng, body, pose, along, away) * expit(inside_mm / 6 + 2)
    tip = pose.place(0, 1 - rng.uniform(2, 7) / pose.length_mm)
    nipple = body.nipple * np.exp(-((along - tip[0]) ** 2 + (away - tip[1]) ** 2) / (2 * rng.uniform(3, 6) ** 2))
    layers = (breast + wall + muscle + nipple) * pose.thickness_mm / 2
    clear = (inside_mm > 10) & (away > 1.5 * body.wall_mm) & (muscle < 0.1)
    background = clear if clear.sum() > 20 else inside_mm > 10
    return BreastTissue(layers, pose.thickness_mm * fullness, inside_mm > 0, background)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> np.ndarray:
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
