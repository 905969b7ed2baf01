import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import find_contours, points_in_poly

from bsgi.segmentation.contours import Shape, march, mask_contour
from bsgi.segmentation.grid import Grid
from bsgi.segmentation.masks import fill_holes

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
    assert 0 < Shape(contour).sphericity <= 1


def test_a_region_at_the_border_is_closed_along_it():
    assert Shape(march(np.ones((4, 6)), 0.5)).area == pytest.approx(24 - 0.5)


def test_an_ellipse_has_its_textbook_size():
    shape = Shape(mask_contour(ellipse(10, 20)) * 0.5)
    assert shape.area == pytest.approx(np.pi * 50, rel=0.02)
    assert shape.perimeter == pytest.approx(48.44, rel=0.015)
    assert shape.diameters() == pytest.approx((20, 10), rel=0.03)


def test_convexity_equals_the_hulls_perimeter_over_the_contours():
    shape = Shape(mask_contour(ellipse(3, 15) | ellipse(15, 3)))
    assert shape.convexity == pytest.approx(ConvexHull(shape.contour[:, 0]).area / shape.perimeter, rel=1e-3)
    assert shape.convexity < 0.85


@given(masks)
def test_filling_holes_equals_scipy(mask):
    assert np.array_equal(fill_holes(mask), ndimage.binary_fill_holes(mask))


def test_the_blur_equals_scipys_with_unequal_spacing():
    image = np.random.default_rng(0).random((40, 25))
    expected = ndimage.gaussian_filter(image, (3, 2), mode="constant", truncate=9)
    np.testing.assert_allclose(Grid.of(image.shape, (2, 3)).blur(image, 6.0), expected, atol=1e-12)
