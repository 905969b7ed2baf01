"""Move between voxel grids. Arrays are (slice, row, column); points are LPS millimetres."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bsgi.reading import Geometry, to_sitk

_PLANES = ("sagittal", "coronal", "axial")
_CACHED_VOXELS = 2**21


def steps_mm(geometry: Geometry) -> np.ndarray:
    """Row `a` is the move in LPS from one voxel to the next along array axis `a`."""
    return np.reshape(geometry.direction, (3, 3)).T[::-1] * np.reshape(geometry.spacing_mm or (1, 1, 1), (3, 1))


def point_mm(index: Sequence[float] | np.ndarray, geometry: Geometry) -> np.ndarray:
    return np.asarray(geometry.origin_mm) + np.asarray(index) @ steps_mm(geometry)


def centre_mm(shape: Sequence[int], geometry: Geometry) -> np.ndarray:
    return point_mm((np.asarray(shape) - 1) / 2, geometry)


def width_mm(shape: Sequence[int], geometry: Geometry) -> float:
    """The extent from the patient's right to left."""
    return float(np.abs(steps_mm(geometry)[:, 0]) @ shape)


def plane(geometry: Geometry) -> str:
    return _PLANES[int(np.abs(steps_mm(geometry)[0]).argmax())]


def moved(geometry: Geometry, first: Sequence[float] | np.ndarray, factors: Sequence[float] = (1, 1, 1)) -> Geometry:
    """The grid that starts at index `first` of this one, with voxels `factors` times as large."""
    spacing = np.multiply(geometry.spacing_mm or (1, 1, 1), factors)
    return Geometry(tuple(spacing.tolist()), tuple(point_mm(first, geometry).tolist()), geometry.direction)


def same_grid(a: Geometry, b: Geometry, shape: Sequence[int]) -> bool:
    """Whether the corners of a volume lie within a tenth of a voxel on both."""
    corners = np.array(list(itertools.product(*((0, length) for length in shape))))
    return bool(np.abs(point_mm(corners, a) - point_mm(corners, b)).max() < 0.1 * min(a.spacing_mm or (1,)))


def block_factors(shape: Sequence[int], geometry: Geometry, size_mm: float | Sequence[float]) -> tuple[int, ...]:
    """How many voxels along each axis come closest to `size_mm`."""
    factors = np.rint(np.divide(size_mm, geometry.spacing_mm or 1))
    return tuple(np.clip(factors, 1, np.maximum(np.asarray(shape) // 4, 1)).astype(int).tolist())


def block_mean(voxels: np.ndarray, factors: Sequence[int]) -> np.ndarray:
    """Means of blocks of voxels; what is left over at the far edges is dropped."""
    if max(factors) > 1 and len(voxels) >= 2 * factors[0] and voxels.size > _CACHED_VOXELS:
        means = np.empty(np.floor_divide(voxels.shape, factors), np.float32)
        for place in range(len(means)):  # the partial sums of one slab stay in the cache
            means[place] = block_mean(voxels[place * factors[0] : (place + 1) * factors[0]], factors)[0]
        return means
    for axis, factor in enumerate(factors):
        if factor > 1:
            # Adding strided views is several times faster than a mean over a reshaped axis.
            end = voxels.shape[axis] // factor * factor
            parts = [voxels[(slice(None),) * axis + (slice(start, end, factor),)] for start in range(factor)]
            voxels = np.add(parts[0], parts[1], dtype=np.float32)
            for part in parts[2:]:
                voxels += part
            voxels /= factor
    return voxels


def block_geometry(geometry: Geometry, factors: Sequence[int]) -> Geometry:
    return moved(geometry, (np.asarray(factors) - 1) / 2, factors)


def enlarged(voxels: np.ndarray, factors: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The inverse of `block_mean`: each voxel repeated, out to `shape`."""
    for axis in (2, 1, 0):
        voxels = voxels.take(np.minimum(np.arange(shape[axis]) // factors[axis], voxels.shape[axis] - 1), axis)
    return voxels


def resampled(voxels: np.ndarray, source: Geometry, shape: Sequence[int], target: Geometry) -> np.ndarray:
    """Linear interpolation onto another grid, with 0 outside."""
    import SimpleITK as sitk

    size, spacing = [int(length) for length in shape[::-1]], (target.spacing_mm or ())[::-1]
    image = sitk.Resample(
        to_sitk(voxels, source), size, sitk.Transform(), sitk.sitkLinear, target.origin_mm, spacing, target.direction
    )
    return sitk.GetArrayFromImage(image)


@dataclass(frozen=True)
class Upright:
    """Turns arrays, without resampling, so that their axes run to the head, the back and the patient's left."""

    order: tuple[int, ...]
    reversed_axes: tuple[int, ...]

    @classmethod
    def of(cls, geometry: Geometry) -> "Upright":
        cosines = np.reshape(geometry.direction, (3, 3))[::-1, ::-1]  # rows S, P, L; columns the array's axes
        order = max(itertools.permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        return cls(order, tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0))

    def turn(self, voxels: np.ndarray) -> np.ndarray:
        return np.flip(voxels.transpose(self.order), self.reversed_axes)

    def turn_back(self, voxels: np.ndarray) -> np.ndarray:
        return np.flip(voxels, self.reversed_axes).transpose(np.argsort(self.order))

    def geometry(self, shape: Sequence[int], geometry: Geometry) -> Geometry:
        """The geometry of the turned array, given the shape and geometry from before."""
        first, steps = np.zeros(3), steps_mm(geometry)[list(self.order)]
        for axis in self.reversed_axes:
            first[self.order[axis]] = shape[self.order[axis]] - 1
            steps[axis] *= -1
        spacing = np.linalg.norm(steps, axis=1)
        direction = (steps / spacing[:, None])[::-1].T
        origin = point_mm(first, geometry)
        return Geometry(tuple(spacing.tolist()), tuple(origin.tolist()), tuple(direction.ravel().tolist()))
