"""Motion correction that follows the breast but is too stiff to shrink an enhancing lesion.

Methods that match intensities voxel by voxel explain a lesion's enhancement by squeezing it. Here the shift is fitted
over windows several centimetres wide, and voxels whose signal changed are outliers.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from scipy import ndimage

from bsgi.core.flags import Flag
from bsgi.mri.loading import Phases
from bsgi.reading import Geometry, to_sitk
from bsgi.reading.dce.grids import block_geometry, block_mean, moved, steps_mm

_BLOCK = 4  # coarse voxels between the points at which the shift is fitted
_WINDOW_BLOCKS = 1.5
_BLURS = (2.0,) * 3 + (1.0,) * 3 + (0.6,) * 6  # in coarse voxels, a round each
_GAIN_VOXELS = 9
_STIFFNESS = 0.003  # the pull towards the whole body's shift, against the mean strength of the edges
_FEWEST_VOXELS = 2 * _BLOCK


def correct_motion(phases: Phases) -> Phases:
    """The exam with its other phases moved onto the first post-contrast one. A flag says by how much."""
    import SimpleITK as sitk

    coarse = phases.coarse
    if min(coarse.pre.shape) < _FEWEST_VOXELS:
        skipped = Flag("motion_not_corrected", "too few slices for motion correction")
        return replace(phases, flags=(*phases.flags, skipped))
    field_geometry = block_geometry(coarse.geometry, (_BLOCK,) * 3)
    tissue = block_mean(coarse.pre, (_BLOCK,) * 3) > coarse.pre.mean()
    with ThreadPoolExecutor(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()) as threads:  # as many as ITK may use
        later = (phases.coarsened(volume) for volume in phases.later)
        fits = list(threads.map(partial(_fit_shifts, coarse.post1), (coarse.pre, coarse.post2, *later)))
    corrected, largest = [], 0.0
    for volume, shifts in zip((phases.pre, *phases.posts[1:]), fits, strict=True):
        shifts_mm = shifts @ steps_mm(coarse.geometry)
        largest = max(largest, float(np.quantile(np.linalg.norm(shifts_mm[tissue], axis=-1), 0.95)))
        corrected.append(_warped(volume.astype(np.float32, copy=False), phases.geometry, shifts_mm, field_geometry))
    flags = (*phases.flags, Flag("motion_corrected", f"motion of up to {largest:.1f} mm was corrected"))
    return replace(phases, pre=corrected[0], post2=corrected[1], later=tuple(corrected[2:]), flags=flags)


def _fit_shifts(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """For each block, the shift in voxels with which `moving` at x + shift is `fixed` at x (robust Lucas-Kanade)."""
    shifts = np.zeros((*(length // _BLOCK for length in fixed.shape), 3))
    places = np.indices(fixed.shape, np.float32)
    for blur, rounds in itertools.groupby(_BLURS):
        target, source = (ndimage.gaussian_filter(np.sqrt(volume.clip(min=0)), blur) for volume in (fixed, moving))
        brightness = ndimage.uniform_filter(target, _GAIN_VOXELS)
        for _ in rounds:
            warped = ndimage.map_coordinates(source, places + _spread(shifts, fixed.shape), order=1, mode="nearest")
            # Tissue enhances faintly everywhere, which must not be mistaken for movement towards brighter parts.
            gain = brightness / ndimage.uniform_filter(warped, _GAIN_VOXELS).clip(min=1e-6)
            shifts = _improved(shifts, target / gain.clip(0.5, 2), warped)
    return shifts


def _spread(shifts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Linear interpolation from block centres to voxels, an axis at a time. The three components come first."""
    for length in shape:
        shifts = np.tensordot(shifts.astype(np.float32), _interpolation(length), (0, 0))
    return shifts


@lru_cache(maxsize=3)
def _interpolation(length: int) -> np.ndarray:
    """Each block's weight in each of `length` voxels."""
    places, blocks = (np.arange(length) - (_BLOCK - 1) / 2) / _BLOCK, length // _BLOCK
    return np.array([np.interp(places, range(blocks), unit) for unit in np.eye(blocks)], np.float32)


def _improved(shifts: np.ndarray, fixed: np.ndarray, warped: np.ndarray) -> np.ndarray:
    slopes = np.gradient(warped)
    steepness = np.sqrt(sum(slope**2 for slope in slopes))
    residual = fixed - warped
    scale = 2 * np.median(np.abs(residual[steepness >= np.quantile(steepness[::2, ::2, ::2], 0.8)])) + 1e-6
    weight = 1 / (1 + (residual / scale) ** 2) ** 2
    factors = (_BLOCK,) * 3
    weighted = [weight * slope for slope in slopes]
    normal = np.stack([np.stack([block_mean(a * b, factors) for b in slopes], -1) for a in weighted], -1)
    pull = np.stack([block_mean(a * residual, factors) for a in weighted], -1) + (normal @ shifts[..., None])[..., 0]
    stiffness = _STIFFNESS * np.trace(normal.mean(axis=(0, 1, 2))) / 3 + 1e-12
    overall = np.linalg.solve(normal.mean(axis=(0, 1, 2)) + 1e-3 * stiffness * np.eye(3), pull.mean(axis=(0, 1, 2)))
    normal, pull = (ndimage.gaussian_filter(sums, _WINDOW_BLOCKS, axes=(0, 1, 2)) for sums in (normal, pull))
    return np.linalg.solve(normal + stiffness * np.eye(3), (pull + stiffness * overall)[..., None])[..., 0]


def _warped(volume: np.ndarray, geometry: Geometry, shifts_mm: np.ndarray, field_geometry: Geometry) -> np.ndarray:
    import SimpleITK as sitk

    # A margin, so that the field covers the whole exam.
    padded, field_geometry = (
        np.pad(shifts_mm, [(2, 2)] * 3 + [(0, 0)], mode="edge"),
        moved(field_geometry, (-2, -2, -2)),
    )
    field = sitk.Compose([to_sitk(np.ascontiguousarray(padded[..., axis]), field_geometry) for axis in range(3)])
    image = to_sitk(volume, geometry)
    transform = sitk.DisplacementFieldTransform(field)
    return sitk.GetArrayFromImage(sitk.Resample(image, image, transform, useNearestNeighborExtrapolator=True))
