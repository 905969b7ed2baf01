"""How disease presents in the Conners lexicon: masses, non-mass uptake, foci and nodes. Also implants and scars."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from bsgi.simulation.anatomy import Body, log_normal
from bsgi.simulation.lesions import SimulatedLesion, draw_lesion
from bsgi.simulation.populations import Population

_LONGEST_MM = 150.0  # of a breast that fits a camera
_LARGEST_MASS_MM = 120.0
Parts = tuple[np.ndarray, np.ndarray]  # (parts, 3) centres and (parts,) radii, as shares of the diameter


def _lobed(rng: np.random.Generator) -> Parts:
    lobes = rng.standard_normal((rng.integers(0, 9), 3))
    lobes *= rng.uniform(0.22, 0.36, (len(lobes), 1)) / np.linalg.norm(lobes, axis=1, keepdims=True)
    return np.vstack([np.zeros(3), lobes]), np.array([0.5 - 0.015 * len(lobes), *rng.uniform(0.13, 0.3, len(lobes))])


def _duct(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps from the nipple's end (0) to the far end (1), and the points of a line that runs roughly that way."""
    steps = np.linspace(0, 1, count)
    direction = np.array([rng.normal(0, 0.45), -1, rng.normal(0, 0.45)])
    return steps, (steps[:, None] - 0.5) * 0.9 * direction / np.linalg.norm(direction)


def _linear(rng: np.random.Generator) -> Parts:
    _, line = _duct(rng, 14)
    return line + rng.normal(0, 0.015, line.shape), rng.uniform(0.055, 0.1, len(line))


def _segmental(rng: np.random.Generator) -> Parts:
    steps, line = _duct(rng, 16)
    if rng.random() < 0.4:  # a filled wedge
        return line, 0.03 + rng.uniform(0.15, 0.35) * steps
    spread = rng.uniform(0.08, 0.2) * steps[:, None] * (1, 0.3, 1)
    return line + spread * rng.standard_normal(line.shape), (0.07 + 0.11 * steps) * rng.uniform(0.8, 1.2, len(line))


def _patchy(rng: np.random.Generator) -> Parts:
    count = rng.integers(7, 18)
    return rng.uniform(-0.3, 0.3, (count, 3)), rng.uniform(0.13, 0.26, count)


# For each: its share of diseased breasts, its parts, and the range of its diameter in millimetres.
_SHAPES: dict[str, tuple[float, Callable[[np.random.Generator], Parts], tuple[float, float]]] = {
    "large mass": (0.17, _lobed, (22, _LARGEST_MASS_MM)),
    "focal": (0.03, _patchy, (12, 32)),
    "linear": (0.035, _linear, (25, 70)),
    "segmental": (0.055, _segmental, (35, 95)),
    "regional": (0.04, _patchy, (40, 100)),
    "diffuse": (0.12, _patchy, (0, 0)),
}
_OTHERS = {"many foci": 0.03, "node": 0.02}  # the rest are small masses


def draw_presentation(
    rng: np.random.Generator, population: Population, body: Body, may_be_diffuse: bool
) -> list[SimulatedLesion]:
    """One breast's disease. Diffuse uptake on both sides is called background, so only one side may have it."""
    if rng.random() >= population.lesion_chance:
        return []
    shares = {name: shape[0] for name, shape in _SHAPES.items()} | _OTHERS
    name = str(rng.choice([*shares, "small mass"], p=[*shares.values(), 1 - sum(shares.values())]))
    if name in _SHAPES and (may_be_diffuse or name != "diffuse"):
        lesions = [_extensive(rng, name, body)]
        return lesions + [_node(rng, population)] * (rng.random() < 0.15)
    if name == "node":
        return [_node(rng, population)]
    if name == "many foci":
        foci = [draw_lesion(rng, population, "malignant") for _ in range(rng.integers(3, 9))]
        return [replace(focus, presentation=name) for focus in foci]
    pathology = "malignant" if rng.random() < 0.7 else "benign"
    lesions = [_small(rng, population, pathology, body) for _ in range(1 + (rng.random() < 0.1))]
    return sorted(lesions, key=lambda lesion: lesion.only_oblique)


def _small(rng: np.random.Generator, population: Population, pathology: str, body: Body) -> SimulatedLesion:
    """A quarter lie where normal anatomy hides them."""
    lesion = replace(draw_lesion(rng, population, pathology), roughness=rng.uniform(0, 0.05))
    lateral, outward, down = lesion.position
    margin = (lesion.diameter_mm / 2 + 3) / min(body.length_mm, _LONGEST_MM)
    place = rng.choice(("", "at the wall", "at the skin", "at the nipple"), p=(0.76, 0.09, 0.09, 0.06))
    if place == "at the wall":
        outward = margin * rng.uniform(0.4, 1.3)
    elif place == "at the skin":
        lateral, down = np.array([lateral, down]) / np.hypot(lateral, down) * rng.uniform(0.82, 0.94)
    elif place == "at the nipple":
        lateral, outward, down = lateral / 2, max(1 - margin * rng.uniform(1, 1.8), 0.5), down / 2
    return replace(
        lesion,
        position=np.array([lateral, outward, down]),
        contrast=lesion.contrast * (1.4 if place in ("at the wall", "at the nipple") else 1),
        presentation=f"{lesion.kind} {place}".strip(),
        only_oblique=rng.random() < (0.3 if place == "at the wall" else 0.02),
    )


def _node(rng: np.random.Generator, population: Population) -> SimulatedLesion:
    lesion = draw_lesion(rng, population, "malignant")
    position = np.array([-1, 0, -1]) * rng.uniform(0.45, 0.65) + (0, rng.uniform(0.06, 0.25), 0)
    return replace(lesion, position=position, contrast=0.4 + lesion.contrast, presentation="node", only_oblique=True)


def _cluster(rng: np.random.Generator, parts: Parts, diameter: float, position: np.ndarray) -> SimulatedLesion:
    turn = Rotation.from_quat(rng.standard_normal(4)).as_matrix()
    shape = turn @ np.diag(np.exp(rng.normal(0, 0.25, 3))) @ turn.T
    offsets, radii = (each * diameter for each in parts)
    taper = float(rng.choice((0.05, 0.25, 0.5, 0.9), p=(0.2, 0.15, 0.42, 0.23)))
    return SimulatedLesion(
        "malignant", "mass", diameter, 0, position, offsets, radii[:, None, None] ** 2 * shape, taper
    )


def _extensive(rng: np.random.Generator, name: str, body: Body) -> SimulatedLesion:
    _, draw_parts, (least, most) = _SHAPES[name]
    length = min(body.length_mm, _LONGEST_MM)
    if name == "diffuse":
        diameter = max(length, 2 * body.half_width_mm) * rng.uniform(1, 2)
        parts = _lobed(rng) if rng.random() < 0.7 else draw_parts(rng)
        position, contrast = np.array([0, rng.uniform(0.4, 0.6), 0]), 0.4 + log_normal(rng, 0.55, 0.7)
    else:
        diameter = min(least + (most - least) * rng.random() ** 1.2, 1.15 * length, 1.6 * body.half_width_mm)
        parts, margin = draw_parts(rng), min(0.4 * diameter / length, 0.45)
        lateral, down = rng.uniform(-0.65, 0.65, 2) * (1 - diameter / (2.2 * body.half_width_mm))
        position = np.array([lateral, rng.uniform(0.6 * margin, 0.95 - margin), down])
        contrast = 0.3 + log_normal(rng, 0.65 if name == "large mass" else 0.45, 0.75)
    is_necrotic = name == "large mass" and diameter > 28 and rng.random() < 0.35
    return replace(
        _cluster(rng, parts, diameter, position),
        kind="mass" if name == "large mass" else "non-mass",
        presentation="mass with a cold centre" if is_necrotic else name.removeprefix("large "),
        contrast=min(contrast, 7),
        roughness=rng.uniform(0, 0.06) * (rng.random() < 0.75) * (0.4 if name == "linear" else 1),
        unevenness=rng.uniform(0, 0.35) * (rng.random() < 0.75),
        cold_centre=rng.uniform(0.5, 1.0) * is_necrotic,
    )


def draw_implant(rng: np.random.Generator, body: Body) -> SimulatedLesion:
    """Its `contrast` is the share of the tissue's uptake that its middle displaces."""
    length = min(body.length_mm, _LONGEST_MM)
    radii = np.array([body.half_width_mm, length, body.half_width_mm]) * rng.uniform(0.45, 0.8)
    position = np.array([0, rng.uniform(0, 0.25), 0])
    shape, taper = np.diag(radii**2)[None], rng.uniform(0.1, 0.5)
    return SimulatedLesion(
        "none", "implant", 2 * radii.max(), rng.uniform(0.5, 0.95), position, np.zeros((1, 3)), shape, taper
    )


def draw_scar(rng: np.random.Generator) -> SimulatedLesion:
    """A faint streak in any direction, with more uptake than its surroundings or with less."""
    offsets, radii = _linear(rng)
    offsets = offsets @ Rotation.from_quat(rng.standard_normal(4)).as_matrix()
    position = np.array([rng.uniform(-0.5, 0.5), rng.uniform(0.25, 0.75), rng.uniform(-0.5, 0.5)])
    scar = _cluster(rng, (offsets, radii), rng.uniform(25, 70), position)
    return replace(scar, pathology="none", kind="scar", contrast=rng.uniform(-0.4, 0.45))
