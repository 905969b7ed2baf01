"""Fibroglandular tissue in 3D, so that a patient's four views show the same clumps from different sides."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bsgi.simulation.anatomy import Body, Pose, log_normal

_STRANDS = 6  # points along each strand


@dataclass(frozen=True, eq=False)
class Gland:
    """Clumps of three sizes. A point is lateral and downward in the unit disc, and 0 to 1 from wall to nipple."""

    points: np.ndarray  # (sizes, clumps, 3)
    weights: np.ndarray  # (sizes, clumps)
    sizes_mm: np.ndarray
    crowding: float  # how much of a ray is gland where it is thickest; high values give plateaus with sharp borders

    def mirrored(self, rng: np.random.Generator, other: "Gland") -> "Gland":
        """The other breast: partly this one's clumps, a little moved, and partly those of `other`."""
        kept = rng.random(self.weights.shape) < rng.choice((rng.uniform(0.1, 0.6), rng.uniform(0.6, 1)))
        moved = self.points + rng.normal(0, rng.uniform(0.005, 0.05), self.points.shape)
        weights = np.where(kept, self.weights, rng.permuted(self.weights, axis=1))
        return replace(self, points=np.where(kept[..., None], moved, other.points), weights=weights)

    def seen(self, pose: Pose, along: np.ndarray, away: np.ndarray) -> np.ndarray:
        """(2, rows, columns): the amount of gland in the half nearer each head, about 1 where there is much."""
        pixel_mm, shape = float(away[0, 1] - away[0, 0]), (2, along.size, away.size)
        amount = np.zeros(shape)
        for points, weights, size in zip(self.points @ pose.turn.T, self.weights, self.sizes_mm, strict=True):
            at_along, at_away = pose.place(points[:, 0].clip(-1, 1), points[:, 1].clip(0, 0.99))
            index = np.rint([(at_along - along[0, 0]) / pixel_mm, at_away / pixel_mm - 0.5]).astype(int)
            far = np.clip(0.5 + points[:, 2], 0, 1)
            shown = ((index >= 0) & (index < np.array(shape[1:])[:, None])).all(axis=0)
            places = np.ravel_multi_index(index[:, shown], shape[1:])
            halves = [np.bincount(places, (weights * share)[shown], amount[0].size) for share in (1 - far, far)]
            amount += ndimage.gaussian_filter(
                np.reshape(halves, shape), (0, size / pixel_mm, size / pixel_mm), truncate=3
            )
        amount /= np.percentile(amount.mean(axis=0)[amount.any(axis=0)], 90)
        return np.expm1(-self.crowding * amount) / np.expm1(-self.crowding)


def draw_glands(rng: np.random.Generator, body: Body) -> tuple[Gland, Gland]:
    """For the right breast and the left."""
    strands = int(np.clip(log_normal(rng, 45, 0.8), 8, 300))
    centre = np.array([rng.normal(0, 0.2), rng.normal(0.55, 0.12), rng.normal(0, 0.2)])
    spread = body.gland_reach * np.array([0.65, 0.3, 0.65]) * np.exp(rng.normal(0, 0.2, 3))
    length, unevenness = rng.uniform(0, 0.35), rng.uniform(0, 0.8)

    def points() -> np.ndarray:
        starts = centre + spread * rng.uniform(-1.5, 1.5, (3, strands, 1, 3)) * rng.random((3, strands, 1, 1)) ** 0.3
        course = length * (np.array([0, 1, 0]) + rng.normal(0, 0.7, starts.shape))
        return (starts + course * np.linspace(-0.5, 0.5, _STRANDS)[:, None]).reshape(3, -1, 3)

    weights = np.repeat(np.exp(rng.normal(0, unevenness, (3, strands))), _STRANDS, axis=1)
    weights *= rng.dirichlet((1, 2, 2))[:, None]
    sizes = np.array([2.5, 5.5, 12]) * log_normal(rng, 1, 0.25)
    right = Gland(points(), weights, sizes, log_normal(rng, 0.9, 0.7))
    return right, right.mirrored(rng, replace(right, points=points()))
