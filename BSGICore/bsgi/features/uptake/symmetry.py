"""What the other breast shows at each place of this one, in the same view."""

from dataclasses import dataclass
from math import exp, isclose

import numpy as np
from PIL import Image

from bsgi.core.boxes import bounds
from bsgi.core.image import View
from bsgi.features.uptake.breast import EDGES, Breast
from bsgi.features.uptake.grid import quantile
from bsgi.features.uptake.ratios import DECAY_PER_S

_CLEAR_OF_WALL = 0.15  # of a breast's length; nearer than this, the wall's band blurs its shape
_SAME_SITTING_S = 3 * 3600
_NEAREST = Image.Resampling.NEAREST


@dataclass(frozen=True, eq=False)
class Counterpart:
    """On this breast's grid, and in this view's counts a pixel and head."""

    smooth: np.ndarray
    from_skin: np.ndarray  # millimetres inside the other breast
    by_rate: bool  # False where only the pattern can be compared, and the two levels were made equal
    to_other: np.ndarray  # from (row, column, 1) here to the same place there

    def laid_over(self, image: np.ndarray) -> np.ndarray:
        """Any image on the other breast's grid, on this one's."""
        return _moved(image, self.to_other, self.smooth.shape, _NEAREST)


def counterpart(breast: Breast, other: Breast) -> Counterpart:
    """The other breast is stretched to this one's outline, and laid whichever way round fits better."""
    scale = exposure_ratio(breast.view, other.view)
    by_rate, pixel_share = scale is not None, breast.grid.pixel_area / other.grid.pixel_area
    scale = scale * pixel_share if scale else _fat_level(breast) / _fat_level(other)
    own, theirs = _own_axes(breast), np.linalg.inv(_own_axes(other))
    ways = [theirs @ np.diag([1, sense, 1]) @ own for sense in (1, -1)]
    seen = [_moved(other.smooth, way, breast.grid.shape, _NEAREST) for way in ways]
    way = ways[np.argmax([np.vdot(each, breast.smooth) / (np.linalg.norm(each) + 1e-9) for each in seen])]
    smooth = _moved(other.smooth, way, breast.grid.shape, Image.Resampling.BILINEAR)
    return Counterpart(smooth * scale, _moved(other.from_skin, way, breast.grid.shape, _NEAREST), by_rate, way)


def exposure_ratio(view: View, other: View) -> float | None:
    """How many more counts `view` would have of the same uptake; None if that cannot be known.

    Two views without a duration took equally long, unless both ran until they had the same counts.
    """
    if not (view.are_counts and other.are_counts) or view.camera != other.camera:
        return None
    if not (view.duration_s and other.duration_s):
        ran_to_counts = isclose(sum(view.counts_per_detector), sum(other.counts_per_detector), rel_tol=0.01)
        return None if view.duration_s or other.duration_s or ran_to_counts else 1.0
    later_s = (view.acquired - other.acquired).total_seconds() if view.acquired and other.acquired else 0
    if abs(later_s) > _SAME_SITTING_S:
        return None
    return view.duration_s / other.duration_s * exp(-DECAY_PER_S * later_s)


def wall_side(breast: Breast) -> str:
    """Where the chest wall lies. A breast that meets no edge of the field hangs from its longest straight side."""
    if breast.wall:
        return breast.wall
    region = breast.region[bounds(breast.region)]
    ends = {
        name: region.take((0, 1) if sense > 0 else (-1, -2), axis, mode="wrap") for name, (axis, sense) in EDGES.items()
    }
    return max(ends, key=lambda name: ends[name].mean())


def _fat_level(breast: Breast) -> float:
    return quantile(breast.smooth[breast.region], 0.35)


def _own_axes(breast: Breast) -> np.ndarray:
    """From (row, column, 1) to a share of the breast's length from the wall, and of its width from its midline."""
    axis, sense = EDGES[wall_side(breast)]
    points = np.nonzero(breast.region)
    away, along = sense * points[axis], points[1 - axis]
    wall, length = away.min() - 0.5, np.ptp(away) + 1
    free = away - wall > _CLEAR_OF_WALL * length
    away, along = (away[free] - wall) / length, along[free]
    lean = np.mean((away - away.mean()) * along) / (away.var() + 1e-9)
    offsets = along - lean * away
    axes = np.diag([0.0, 0.0, 1.0])
    axes[0, axis], axes[0, 2] = sense / length, -wall / length
    axes[1, 1 - axis], axes[1, 2] = 1, -offsets.mean()
    axes[1] = (axes[1] - lean * axes[0]) / max(offsets.std(), 0.5)
    return axes


def _moved(image: np.ndarray, to_source: np.ndarray, shape: tuple[int, ...], resample: Image.Resampling) -> np.ndarray:
    """Pillow counts columns first, and from the corner of a pixel."""
    matrix = to_source[1::-1, [1, 0, 2]]
    matrix[:, 2] += 0.5 - 0.5 * matrix[:, :2].sum(axis=1)
    picture = Image.fromarray(image.astype(np.float32))
    return np.asarray(picture.transform((shape[1], shape[0]), Image.Transform.AFFINE, tuple(matrix.flat), resample))
