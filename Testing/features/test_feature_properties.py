"""What must hold for any lesion, and our shortcuts against the plain definitions."""

import math

import numpy as np
import pytest
import pywt
import SimpleITK as sitk
from hypothesis import given, strategies as st
from scipy import ndimage, stats
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist, pdist, squareform

from bsgi import extract_features
from bsgi.features import Lesion, extract_many, extraction, preset_settings
from bsgi.features.filters import filtered_images
from bsgi.features.lesion import checked_patch, itk_image
from bsgi.features.preparation import grey_levels
from builders.textured_lesions import textured_lesion

SETTINGS = st.sampled_from(
    [
        preset_settings("ibsi", bin_count=8),
        preset_settings("ibsi", bin_width=30, distances=(1, 2), merge_directions=True),
        preset_settings("pyradiomics", bin_count=64),
    ]
)


@st.composite
def lesions(draw):
    dimensions = draw(st.sampled_from([2, 3]))
    shape = draw(st.tuples(*[st.integers(7, 24 if dimensions == 2 else 11)] * dimensions))
    image, mask = textured_lesion(shape, draw(st.integers(0, 1000)), holes=draw(st.sampled_from([0, 0.3])))
    return image, mask, draw(st.tuples(*[st.sampled_from([0.5, 1, 2.46])] * dimensions))


def assert_close(found, expected):
    assert found == pytest.approx(dict(expected), rel=1e-8, abs=1e-7, nan_ok=True)


@given(lesions(), SETTINGS, st.integers(0, 2))
def test_flipping_changes_nothing(lesion, settings, axis):
    image, mask, spacing = lesion
    flipped = (np.flip(array, axis % image.ndim) for array in (image, mask))
    assert_close(extract_features(*flipped, spacing, settings), extract_features(*lesion, settings))


@given(lesions())
def test_swapping_axes_changes_nothing(lesion):
    image, mask, spacing = lesion
    assert_close(extract_features(image.T, mask.T, spacing[::-1], "ibsi"), extract_features(*lesion, "ibsi"))


@given(lesions(), SETTINGS, st.integers(0, 9), st.integers(0, 9))
def test_padding_and_shifting_change_nothing(lesion, settings, before, after):
    image, mask, spacing = lesion
    moved = np.pad(image, (before, after), constant_values=9999), np.pad(mask, (before, after))
    np.testing.assert_equal(extract_features(*moved, spacing, settings), extract_features(*lesion, settings))


@given(lesions())
def test_a_bin_count_makes_texture_blind_to_gain_and_offset(lesion):
    image, mask, spacing = lesion
    families = ("hist", "glcm", "glrlm", "glszm", "gldzm", "ngldm", "ngtdm", "spatial")
    brighter = extract_features(image * 3.0 - 70, mask, spacing, "ibsi", families=families)
    assert_close(brighter, extract_features(*lesion, "ibsi", families=families))


@given(st.lists(lesions(), min_size=2, max_size=6), SETTINGS)
def test_a_batch_gives_each_lesion_exactly_its_own_values(batch, settings):
    together = extract_many([Lesion(*lesion) for lesion in batch], settings)
    np.testing.assert_equal(together, [extract_features(*lesion, settings) for lesion in batch])


def test_order_survives_several_batches_and_bad_lesions(monkeypatch):
    good = [Lesion(*textured_lesion((30 - size, 10 + size), size), 1 if size % 3 else None) for size in range(12)]
    expected = [extract_features(lesion.image, lesion.mask, lesion.spacing, "ibsi") for lesion in good]
    monkeypatch.setattr(extraction, "_BATCH_CELLS", 600)
    monkeypatch.setattr(extraction, "_WAITING_CELLS", 700)
    found = extract_many([*good[:5], Lesion(np.ones((5, 5)), np.zeros((5, 5)), name="b"), *good[5:]], "ibsi")
    assert "Segment 'b': it is empty" in str(found.pop(5))
    np.testing.assert_equal(found, expected)


@given(lesions())
def test_statistics_agree_with_numpy_and_scipy(lesion):
    values, found = lesion[0][lesion[1]].astype(float), extract_features(*lesion, "ibsi", families="stat")
    expected = {
        "stat_cov": stats.variation(values),
        "stat_skewness": stats.skew(values),
        "stat_kurtosis": stats.kurtosis(values),
        "stat_percentile_10": np.percentile(values, 10),
        "stat_interquartile_range": stats.iqr(values),
    }
    assert_close({name: found[name] for name in expected}, expected)


@given(lesions())
def test_zones_agree_with_scipys_labels_and_distances(lesion):
    image, mask, spacing = lesion
    coarse, depth = image // 80, ndimage.distance_transform_cdt(np.pad(mask, 1), "taxicab")[(slice(1, -1),) * mask.ndim]
    sizes, distances = [], []
    for level in np.unique(coarse[mask]):
        labels, count = ndimage.label(mask & (coarse == level), np.ones((3,) * mask.ndim))
        sizes += np.bincount(labels.ravel())[1:].tolist()
        distances += list(ndimage.minimum(depth, labels, range(1, count + 1)))
    found = extract_features(coarse, mask, spacing, "ibsi", bin_width=1)
    assert found["glszm_large_zone_emphasis"] == pytest.approx(np.mean(np.square(sizes)))
    assert found["gldzm_large_distance_emphasis"] == pytest.approx(np.mean(np.square(distances)))


def test_depth_beyond_a_byte():
    image = np.zeros((601, 603))
    image[300, 301] = 1
    found = extract_features(image, np.ones_like(image), 1, "ibsi", families="gldzm")
    assert found["gldzm_large_distance_emphasis"] == pytest.approx((1 + 301**2) / 2)


@given(lesions())
def test_diameter_and_hull_agree_with_those_of_every_vertex(lesion):
    _, mask, spacing = lesion
    halves = np.concatenate([np.eye(mask.ndim), -np.eye(mask.ndim)]) / 2
    points = (np.argwhere(mask)[:, None] + halves).reshape(-1, mask.ndim) * spacing
    found = extract_features(*lesion, "ibsi", families="shape")
    size, density = ("area_mm2", "area") if mask.ndim == 2 else ("volume_mm3", "volume")
    assert found["shape_diameter_mm"] == pytest.approx(pdist(points).max())
    assert found[f"shape_{size}"] / found[f"shape_{density}_density_hull"] == pytest.approx(ConvexHull(points).volume)


@given(lesions())
def test_spatial_autocorrelation_agrees_with_the_sums_over_pairs(lesion):
    image, mask, spacing = lesion
    weights, centred = squareform(1 / pdist(np.argwhere(mask) * spacing)), image[mask] - image[mask].mean()
    scale = weights.sum() * (centred**2).sum()
    expected = {
        "spatial_morans_i": centred.size * centred @ weights @ centred / scale,
        "spatial_gearys_c": (centred.size - 1) * (weights * (centred[:, None] - centred) ** 2).sum() / (2 * scale),
    }
    assert_close(extract_features(*lesion, "ibsi", families="spatial"), expected)


@pytest.mark.parametrize("spacing", [(0.25, 0.25), (0.2, 0.35)])
def test_an_ellipse_has_its_true_size(spacing):
    row, column = (np.indices((150, 150)) - 74.3) * np.reshape(spacing, (2, 1, 1))
    along, across = 0.8 * row + 0.6 * column, 0.8 * column - 0.6 * row
    found = extract_features(row, np.hypot(along / 12, across / 8) < 1, spacing, "ibsi", families="shape")
    expected = {"area_mm2": math.pi * 96, "perimeter_mm": 63.462, "major_axis_mm": 24, "minor_axis_mm": 16}
    expected |= {"diameter_mm": 24, "area_density_ellipse": 1, "perimeter_density_ellipse": 1, "area_density_hull": 1}
    assert {name: found[f"shape_{name}"] for name in expected} == pytest.approx(expected, rel=0.02)


def test_resampling_and_filtering_do_not_depend_on_which_way_the_image_faces():
    image, mask = textured_lesion((12, 30, 27))
    settings = preset_settings("mri", log_sigmas_mm=2, families=("shape", "stat"))
    found, flipped = (extract_features(image[::way], mask[::way], (2.5, 0.8, 0.8), settings) for way in (1, -1))
    assert found["shape_voxel_volume_mm3"] == pytest.approx(mask.sum() * 2.5 * 0.64, rel=0.05)
    assert found["log-sigma-2-0-mm-3D_stat_mean"] < 0  # a bright lesion curves downwards
    assert flipped == pytest.approx(found, rel=1e-4)


def test_filters_see_the_same_pixels_however_closely_the_lesion_is_cropped(monkeypatch):
    image, mask = (
        np.pad(array, 60, mode) for array, mode in zip(textured_lesion((20, 24)), ("wrap", "constant"), strict=True)
    )
    settings = preset_settings("ibsi", resample_mm=0.7, wavelet="db2", log_sigmas_mm=1, families="stat")
    cropped = extract_features(image, mask, (1, 1), settings)
    monkeypatch.setattr("bsgi.features.filters.filter_reach", lambda *_: [1000, 1000])
    assert cropped == pytest.approx(extract_features(image, mask, (1, 1), settings), rel=1e-5)


def filtered(image, box, spacing, **changes):
    mask, settings = np.zeros(image.shape, bool), preset_settings("pyradiomics", **changes)
    mask[box] = True
    return filtered_images(checked_patch(Lesion(image, mask, spacing), settings), settings)


FILTERED_BOXES = [((150, 90), np.s_[:, 20:85]), ((160, 140), np.s_[70:75, 66:72]), ((10, 70, 12), np.s_[3:, :67, 2:9])]


@pytest.mark.parametrize(("shape", "box"), FILTERED_BOXES)
@pytest.mark.parametrize("sigma", [0.4, 3])
def test_the_laplacian_is_that_of_itk_on_the_whole_image(shape, box, sigma):
    image, spacing = textured_lesion(shape)[0], (2.1, 0.9, 0.3)[-len(shape) :]
    expected = sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(itk_image(image, spacing), sigma, True))[box]
    [found] = filtered(image, box, spacing, log_sigmas_mm=sigma).values()
    np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


def test_a_laplacian_far_narrower_than_a_pixel_is_the_second_difference():
    image = textured_lesion((20, 24))[0]
    [found] = filtered(image, np.s_[:, :], 10, log_sigmas_mm=0.2).values()
    np.testing.assert_allclose(found * 50**2, ndimage.laplace(image, mode="nearest"), atol=1e-3)


def test_the_laplacian_of_a_flat_image_has_no_texture_of_rounding_errors():
    image, mask = textured_lesion((12, 30, 27))
    found = extract_features(image * 0 + 7, mask, (2.46, 0.5, 1), "ibsi", log_sigmas_mm=2, original=False)
    assert found["log-sigma-2-0-mm-3D_stat_range"] == 0
    assert math.isnan(found["log-sigma-2-0-mm-3D_glcm_contrast"])


@pytest.mark.parametrize(("shape", "box"), FILTERED_BOXES)
@pytest.mark.parametrize(("wavelet", "kind"), [("coif1", "float32"), ("haar", "int16"), ("db7", "float64")])
def test_wavelets_are_those_of_pywavelets_on_the_whole_image(shape, box, wavelet, kind):
    image = textured_lesion(shape, kind=kind)[0]
    found = filtered(image, box, 1, wavelet=wavelet)
    [bands] = pywt.swtn(image, wavelet, level=1, axes=range(image.ndim)[::-1])
    for name, band in bands.items():
        ours = found["wavelet-" + name.replace("a", "L").replace("d", "H")]
        np.testing.assert_allclose(ours, band[box], atol=2000 * np.finfo(band.dtype).eps)
        assert ours.dtype == band.dtype


@given(st.lists(lesions(), min_size=1, max_size=3))
def test_filtered_images_give_the_same_values_together_as_one_at_a_time(batch):
    batch = [Lesion(*lesion) for lesion in batch]
    settings = preset_settings("ibsi", wavelet="haar", families=("stat", "hist", "glcm", "glrlm", "gldzm", "ngtdm"))
    together = extract_many(batch, settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extraction, "_BATCH_CELLS", 1)
        np.testing.assert_equal(together, extract_many(batch, settings))


@pytest.mark.parametrize("spread", [1e-6, 1e-4, 1e-2, 1, 64])
@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_pyradiomics_bins_are_numpys_however_narrow(spread, kind):
    values = (-3 + spread * np.random.default_rng(0).integers(0, 641, 3000) / 640).astype(kind)
    edges = np.linspace(float(values.min()), float(values.max()), 65)[:-1].astype(kind)
    levels = grey_levels(values, preset_settings("pyradiomics", bin_count=64), None)
    np.testing.assert_array_equal(levels, np.digitize(values, edges))


def test_maximal_correlation_counts_a_negative_eigenvalue():
    stripes = np.indices((6, 8))[1] % 2 * 50  # neighbours always differ in three directions, and never in the fourth
    assert extract_features(stripes, np.ones((6, 8)), 1, "pyradiomics")["original_glcm_MCC"] == pytest.approx(1)


@pytest.mark.parametrize("shape", [(2, 2, 2), (1, 40, 3), (30, 50, 41)])
def test_a_box_fills_its_hull_exactly(shape):
    mask = np.pad(np.ones(shape), 1)
    found = extract_features(mask, mask, (2.5, 0.7, 0.7), "ibsi", families="shape")
    assert [found["shape_volume_density_hull"], found["shape_surface_density_hull"]] == pytest.approx([1, 1], rel=1e-13)


@pytest.mark.parametrize("shape", [(45, 50), (9, 24, 20)])
@pytest.mark.parametrize("rounded", [False, True])
def test_the_diameters_of_a_speckled_mask_are_those_of_all_pairs_of_vertices(monkeypatch, shape, rounded):
    monkeypatch.setattr("bsgi.features.contours._MANY_POINTS", 8)
    mask, spacing = np.random.default_rng(0).random(shape) < 0.3, np.array([2.5, 1, 1.2][-len(shape) :])
    if rounded:
        mask &= np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) / shape - 0.5, axis=-1) < 0.5
    padded, halves = np.pad(mask, 1), np.eye(mask.ndim) / 2
    points = np.vstack([np.argwhere(np.diff(padded, axis=axis)) + half for axis, half in enumerate(halves)]) * spacing
    expected = [pdist(points).max()]
    for along in points.T if mask.ndim == 3 else ():
        expected.append(max(pdist(points[along == level]).max(initial=0) for level in np.unique(along)))
    found = extract_features(mask, mask, spacing, "pyradiomics", families="shape")
    assert [value for name, value in found.items() if "Diameter" in name] == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(300, 300), (40, 40, 40)])
def test_a_speckled_mask_needs_fewer_distances_than_it_has_voxels(monkeypatch, shape):
    counts = []

    def counted(first, second, *metric):
        counts.append(len(first) * len(second))
        return cdist(first, second, *metric)

    monkeypatch.setattr("bsgi.features.mesh.cdist", counted)
    mask = np.random.default_rng(0).random(shape) < 0.3
    extract_features(mask, mask, 1, "ibsi", families="shape")
    assert 0 < sum(counts) < mask.size
