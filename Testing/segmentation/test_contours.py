import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import find_contours, points_in_poly

from bsgi import extract_features
from bsgi.features.contours import ContourShape, march, mask_contour, outermost
from bsgi.features.uptake.grid import PixelGrid, brightest, fill_holes, largest_part, mirrored_gaussian, parts
from bsgi.segmentation.spots import MAX_BULGE, _bounded_median

masks = arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))).filter(np.any)


def ellipse(rows, columns):
    row, column = np.indices((64, 64)) - 31.5
    return np.hypot(row / rows, column / columns) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_marching_squares_equals_scikit_image(seed):
    field = np.pad(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(24, 30)), 1), 1, constant_values=-1)
    theirs = {
        tuple(step.round(9).ravel())
        for line in find_contours(field, 0.1)
        for step in np.stack([line[:-1], line[1:]], 1)
    }
    ours = march(field, 0.1).round(9)
    assert theirs in ({tuple(step.ravel()) for step in ours}, {tuple(step[::-1].ravel()) for step in ours})


@given(masks)
def test_the_mesh_of_shape_features_is_scikit_images_contour(mask):
    mask, spacing = np.pad(np.pad(mask, ((0, 2), (0, 2)), constant_values=True), 1), (2, 3.1)
    steps = np.concatenate([np.stack([line[:-1], line[1:]], 1) for line in find_contours(mask, 0.5)])
    theirs = ContourShape(steps * spacing)
    ours = extract_features(mask, mask, spacing, "pyradiomics", families="shape")
    sizes = [ours[f"original_shape2D_{name}"] for name in ("MeshSurface", "Perimeter", "MaximumDiameter")]
    assert sizes == pytest.approx([theirs.area, theirs.perimeter, pdist(theirs.contour[:, 0]).max()])


def test_a_contour_encloses_exactly_the_masks_pixels():
    mask = ellipse(6, 11) | np.roll(ellipse(2, 14), 4, axis=0)
    following = {tuple(start): tuple(end) for start, end in mask_contour(mask).round(9)}
    polygon = [next(iter(following))]
    while following[polygon[-1]] != polygon[0]:
        polygon.append(following[polygon[-1]])
    assert np.array_equal(points_in_poly(np.argwhere(np.ones_like(mask)), polygon).reshape(mask.shape), mask)


@given(masks)
def test_any_contour_is_closed_and_no_rounder_than_a_disc(mask):
    contour = mask_contour(mask).round(9)
    assert sorted(map(tuple, contour[:, 0])) == sorted(map(tuple, contour[:, 1]))
    assert 0 < ContourShape(contour).sphericity <= 1


def test_the_widths_of_a_speckled_mask_take_memory_for_its_hull_alone():
    shape = ContourShape(mask_contour(np.random.default_rng(0).random((60, 70)) < 0.3))
    angles = np.radians(np.arange(180))
    assert len(outermost(shape.contour[:, 0])) < len(shape.contour) / 30
    assert shape.caliper_widths == pytest.approx(np.ptp(shape.contour[:, 0] @ [np.sin(angles), np.cos(angles)], axis=0))


def test_a_region_at_the_border_is_closed_along_it():
    assert ContourShape(march(np.ones((4, 6)), 0.5)).area == pytest.approx(24 - 0.5)


def test_an_ellipse_has_its_textbook_size():
    shape = ContourShape(mask_contour(ellipse(10, 20)) * 0.5)
    assert shape.area == pytest.approx(np.pi * 50, rel=0.02)
    assert shape.perimeter == pytest.approx(48.44, rel=0.015)
    assert shape.diameters() == pytest.approx((20, 10), rel=0.03)


def test_convexity_equals_the_hulls_perimeter_over_the_contours():
    shape = ContourShape(mask_contour(ellipse(3, 15) | ellipse(15, 3)))
    assert shape.convexity == pytest.approx(ConvexHull(shape.contour[:, 0]).area / shape.perimeter, rel=1e-3)
    assert shape.convexity < 0.85


@given(masks)
def test_filling_holes_equals_scipy(mask):
    assert np.array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))


@given(masks)
def test_the_parts_are_scipys_labels(mask):
    labels, count = ndimage.label(mask)
    found = [np.argwhere(part) + [side.start for side in box] for box, part in parts(mask)]
    assert [pixels.tolist() for pixels in found] == [np.argwhere(labels == n + 1).tolist() for n in range(count)]
    assert largest_part(mask).sum() == np.bincount(labels[mask]).max()


@given(masks.filter(lambda mask: not mask.all()))
def test_the_depth_equals_scipys(mask):
    expected = ndimage.distance_transform_edt(mask, sampling=(2, 3.1))
    assert np.array_equal(PixelGrid.of(mask.shape, (2, 3.1)).depth_inside(mask), expected)


def test_of_equally_bright_pixels_the_first_is_taken_whatever_the_rounding():
    image = np.array([[9, 0.3, 0.1 + 0.2]])
    assert brightest(image, image < 1) == (0, 1)


@pytest.mark.parametrize("shape", [(40, 25), (33, 130)])
def test_the_blur_equals_scipys_with_unequal_spacing(shape):
    image, grid = np.random.default_rng(0).random(shape), PixelGrid.of(shape, (2, 3))
    expected = ndimage.gaussian_filter(image, (3, 2), mode="constant", truncate=9)
    np.testing.assert_allclose(grid.blur(image, 6.0), expected, atol=1e-11)
    np.testing.assert_allclose(grid.average(image, None, 6.0), grid.average(image, np.ones(shape), 6.0))


@pytest.mark.parametrize("sigma", [0, 1.3, 3, 50])
def test_the_mirrored_blur_equals_scipys(sigma):
    image, window = np.random.default_rng(0).random((70, 9)), (slice(2, 70), slice(0, 5))
    np.testing.assert_allclose(mirrored_gaussian(image, sigma, window), ndimage.gaussian_filter(image, sigma)[window])


def test_the_running_median_is_held_down_only_where_a_lesion_fills_it():
    lines = np.random.default_rng(0).uniform(9, 11, (6, 60))
    lines[2:4, 20:30] *= 3
    short, long = (ndimage.median_filter(lines, (1, size), mode="mirror") for size in (9, 31))
    assert (short > MAX_BULGE * long).any()
    assert np.array_equal(_bounded_median(lines, 4, 15), np.minimum(short, MAX_BULGE * long))
