"""Size and shape. In 2D, "volume" is the area and "surface" the perimeter."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
from scipy.special import elliprg

from bsgi.features.canvas import Canvas
from bsgi.features.distributions import Columns, Groups, ratio
from bsgi.features.mesh import (
    all_vertices,
    cell_table,
    crofton_lengths,
    diameter,
    hull_size,
    outer_vertices,
    plane_diameter,
)
from bsgi.features.preparation import PreparedLesion
from bsgi.features.settings import FeatureSettings

_UNIT_BALL = {2: math.pi, 3: 4 * math.pi / 3}
_PLANAR_WORDS = {
    "voxel": "pixel",
    "volume": "area",
    "surface_mm2": "perimeter_mm",
    "surface": "perimeter",
    "ellipsoid": "ellipse",
    "mm3": "mm2",
}


def shape_features(lesions: Sequence[PreparedLesion], settings: FeatureSettings) -> Columns:
    if settings.planar_shape and lesions[0].mask.ndim == 3:
        lesions = [_on_its_slice(lesion, settings.slice_axis or 0) for lesion in lesions]
    dimensions, like_pyradiomics = lesions[0].mask.ndim, settings.like_pyradiomics
    canvas = Canvas([lesion.mask.shape for lesion in lesions])
    mask = canvas.lay([lesion.mask for lesion in lesions], bool)
    spacing = np.array([lesion.spacing for lesion in lesions]).T
    voxel = spacing.prod(axis=0)
    cells, surface = _mesh_size(canvas, mask, lesions, crofton=dimensions == 2 and not like_pyradiomics)
    count, centre, axes = _moments(canvas, mask, spacing, unbiased=not like_pyradiomics)
    corners = outer_vertices(canvas, mask, spacing)
    volume, ball = cells * voxel, _UNIT_BALL[dimensions]
    sphericity = dimensions * ball * (volume / ball) ** (1 - 1 / dimensions) / surface
    columns = {
        "volume_mm3": volume,
        "voxel_volume_mm3": count * voxel,
        "surface_mm2": surface,
        "surface_to_volume_per_mm": surface / volume,
        "compactness_1": volume / np.sqrt(math.pi * surface**3),
        "compactness_2": sphericity**dimensions,
        "spherical_disproportion": 1 / sphericity,
        "sphericity": sphericity,
        "asphericity": 1 / sphericity - 1,
        "diameter_mm": np.array([diameter(points) for points in corners]),
        "major_axis_mm": axes[0],
        "minor_axis_mm": axes[1],
        "least_axis_mm": axes[-1],
        "elongation": axes[1] / axes[0],
        "flatness": axes[-1] / axes[0],
    }
    if not like_pyradiomics:
        for name, (its_volume, its_surface) in _solids(lesions, spacing, axes / 2, corners).items():
            columns[f"volume_density_{name}"] = ratio(volume, its_volume, np.nan)
            columns[f"surface_density_{name}"] = surface / its_surface
        mean, *weighted_centre = np.array([_mean_and_centre(lesion) for lesion in lesions]).T
        columns["centre_of_mass_shift_mm"] = np.sqrt((((weighted_centre - centre) * spacing) ** 2).sum(axis=0))
        columns["integrated_intensity_mm3"] = mean * volume
    elif dimensions == 3:
        vertices = all_vertices(canvas, mask, spacing)
        for axis, name in enumerate(("slice", "column", "row")):
            columns[f"{name}_diameter_mm"] = np.array([plane_diameter(points, axis) for points in vertices])
    return columns if dimensions == 3 else {_planar_key(key): values for key, values in columns.items()}


def _on_its_slice(lesion: PreparedLesion, axis: int) -> PreparedLesion:
    mask, pixels, inside = (array.squeeze(axis) for array in (lesion.mask, lesion.pixels, lesion.inside))
    spacing = lesion.spacing[:axis] + lesion.spacing[axis + 1 :]
    return replace(lesion, mask=mask, pixels=pixels, inside=inside, spacing=spacing)


@cache
def _planar_key(key: str) -> str:
    for solid, planar in _PLANAR_WORDS.items():
        key = key.replace(solid, planar)
    return key


def _mesh_size(
    canvas: Canvas, mask: np.ndarray, lesions: Sequence[PreparedLesion], crofton: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The volume inside the mesh in voxels, by the divergence theorem, and its surface."""
    dimensions = len(canvas.shape)
    pattern = mask.view(np.uint8)
    for axis, stride in enumerate(reversed(canvas.strides)):
        pattern = pattern[:-stride] + pattern[stride:] * np.uint8(2**2**axis)
    cut = ((pattern != 0) & (pattern != 2**2**dimensions - 1)).nonzero()[0]
    row = (cut + sum(canvas.strides)) // canvas.strides[0] - 1
    owner, pattern, table = canvas.row_owner.take(row), pattern.take(cut).astype(np.intp), cell_table(dimensions)
    groups = Groups(owner)
    flux = table.flux.take(pattern) + table.flux_per_row.take(pattern) * (
        row - groups.spread(np.array(canvas.first_rows))
    )
    surfaces = np.array([_cell_surfaces(lesion.spacing, crofton) for lesion in lesions])
    return groups.sum(flux), groups.sum(surfaces.take(owner * surfaces.shape[1] + pattern))


@lru_cache(maxsize=64)
def _cell_surfaces(spacing: tuple[float, ...], crofton: bool) -> np.ndarray:
    return crofton_lengths(spacing) if crofton else cell_table(len(spacing)).surfaces(spacing)


def _moments(
    canvas: Canvas, mask: np.ndarray, spacing: np.ndarray, unbiased: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Voxel count, centre in voxels and principal axis lengths, longest first, from the mask's rows."""
    edges = (mask[1:] != mask[:-1]).nonzero()[0] + 1
    length = (edges[1::2] - edges[::2]).astype(float)
    owner, start = canvas.locate(edges[::2])
    rows, middle = Groups(owner), start.astype(float)
    middle[-1] += (length - 1) / 2
    count = rows.sum(length)
    centre = rows.sum(middle * length) / count
    middle -= rows.spread(centre)
    scatter = rows.sum(middle[:, None] * middle * length)
    scatter[-1, -1] += rows.sum(length * (length * length - 1)) / 12
    variances = np.linalg.eigvalsh((scatter * spacing[:, None] * spacing / (count - unbiased)).T).T[::-1]
    return count, centre, 4 * np.sqrt(variances * (variances > 1e-12 * variances[0]))


def _solids(
    lesions: Sequence[PreparedLesion], spacing: np.ndarray, radii: np.ndarray, corners: list[np.ndarray]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Volume and surface of the simple solids that each lesion is compared with."""
    box = np.array([lesion.mask.shape for lesion in lesions]).T * spacing
    hull_volume, hull_surface = np.array([hull_size(points) for points in corners]).T
    return {
        "box": (box.prod(axis=0), 2 * (box.prod(axis=0) / box).sum(axis=0)),
        "ellipsoid": (_UNIT_BALL[len(radii)] * radii.prod(axis=0), _ellipsoid_surface(radii)),
        "hull": (hull_volume, hull_surface),
    }


def _ellipsoid_surface(radii: np.ndarray) -> np.ndarray:
    """In 3D, the sum of the IBSI's Legendre series. That is not quite the true surface, but is the consensus."""
    squares = radii * radii
    if len(radii) == 2:
        return 8 * elliprg(0, *squares)
    return 4 * math.pi * radii[1] * elliprg(*squares)


def _mean_and_centre(lesion: PreparedLesion) -> list[float]:
    """The mean intensity, then the position of the intensities' centre of mass."""
    weights, moments = np.where(lesion.inside, lesion.pixels, 0).astype(float), []
    for length in lesion.inside.shape:
        moments.append(float((weights.reshape(length, -1).sum(axis=1) * np.arange(length)).sum()))
        weights = weights.sum(axis=0)
    total = float(weights)
    return [total / np.count_nonzero(lesion.inside), *(moment / total if total else math.nan for moment in moments)]
