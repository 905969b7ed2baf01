"""Faults of a camera, which are the same in every view that it takes, and tracer that was spilt."""

from dataclasses import dataclass

import numpy as np

from bsgi.simulation.anatomy import log_normal
from bsgi.simulation.cameras import Camera, blur

_CHANCES = {"faulty pixels": 0.08, "faulty row": 0.1, "faulty module": 0.1, "seams": 0.08}


@dataclass(frozen=True, eq=False)
class Faults:
    names: tuple[str, ...]
    gain: np.ndarray  # (heads, rows, columns)
    added: np.ndarray  # counts that come with no photon, as a share of the tissue's

    def spoil(self, heads: np.ndarray, mirrored: bool) -> np.ndarray:
        """The other breast lies the other way round on the same detector."""
        columns = slice(None, None, -1 if mirrored else 1)
        return heads * self.gain[..., columns] + self.added[..., columns] * np.percentile(heads, 80)


def draw_faults(rng: np.random.Generator, camera: Camera) -> Faults:
    names = tuple(name for name, chance in _CHANCES.items() if rng.random() < chance)
    gain, added = np.ones((camera.heads, *camera.field)), np.zeros((camera.heads, *camera.field))
    module = int(rng.choice((8, 16, round(rng.uniform(20, 45) / camera.pixel_mm))))
    for name in names:
        if name == "seams":
            factor, width = (
                rng.choice((rng.uniform(0.4, 0.9), rng.uniform(1.1, 1.5)), p=(0.75, 0.25)),
                rng.choice((1, 1, 2)),
            )
            for lines in (gain, gain.swapaxes(1, 2)):
                lines[:, (np.arange(lines.shape[1]) + 1) % module < width] *= factor
            continue
        for _ in range(rng.integers(2, 25) if name == "faulty pixels" else rng.choice((1, 1, 2))):
            place = _place(rng, name, gain.shape, module)
            kind = rng.choice(("dead", "dim", "bright", "noisy"), p=(0.45, 0.15, 0.2, 0.2))
            if kind == "noisy" and name != "faulty module":
                added[place] += log_normal(rng, 2.5 if name == "faulty pixels" else 1.2, 0.8)
            else:
                gain[place] *= {"dead": 0, "dim": rng.uniform(0.3, 0.85)}.get(kind, 1.15 + log_normal(rng, 0.5, 0.8))
    return Faults(names, gain, added)


def _place(rng: np.random.Generator, name: str, shape: tuple[int, ...], module: int) -> tuple[int, slice, slice]:
    if name == "faulty pixels":
        size = rng.choice((1, 2), 2, p=(0.85, 0.15))
    elif name == "faulty row":
        size = rng.permutation([rng.choice((1, 2), p=(0.8, 0.2)), rng.choice((module, 2 * module, max(shape)))])
    else:
        size = np.array([module, module])
    row, column = (rng.integers(max(length - side, 0) + 1) for length, side in zip(shape[1:], size, strict=True))
    return int(rng.integers(shape[0])), slice(row, row + size[0]), slice(column, column + size[1])


def add_spill(rng: np.random.Generator, heads: np.ndarray, camera: Camera) -> None:
    """Drops and smears from the injection, on the skin next to one head: sharp there, and faint in the other head."""
    drops, level = np.zeros(heads.shape[1:]), np.percentile(heads, 80)
    start = rng.uniform(0.1, 0.9, 2) * drops.shape
    for _ in range(rng.integers(1, 5)):
        steps = rng.normal(0, 1, (rng.choice((1, 1, 6)), 2)).cumsum(axis=0) * 2.5 / camera.pixel_mm
        at = (start + rng.normal(0, 15 / camera.pixel_mm, 2) + steps).clip(0, np.subtract(drops.shape, 1)).astype(int)
        np.add.at(drops, tuple(at.T), level * log_normal(rng, 70, 0.7) / camera.pixel_mm**2 / len(steps) ** 0.5)
    near = rng.integers(len(heads))
    for head in range(len(heads)):
        heads[head] += blur(drops, camera, 2) if head == near else 0.4 * blur(drops, camera, 60)
