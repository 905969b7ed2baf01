import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from bsgi.errors import BSGIError, InputError, UnsuitableError
from bsgi.models.detection import Detection, Mark
from bsgi.reading import Geometry, read_view
from bsgi.segmentation import OutlineSettings, measure, segment
from bsgi.simulation import simulate_patient
from bsgi.statistics import dice
from builders.breasts import breast_view, disc, expected_counts

SPOT = (20, 60, 16)


@pytest.mark.parametrize(("pixel_mm", "counts"), [(1.5, 10), (2.5, 20), (4.0, 160), ((2.0, 3.2), 40)])
def test_one_lesion_at_any_pixel_size_and_count_level(pixel_mm, counts):
    (mask,) = segment(breast_view([SPOT], pixel_mm=pixel_mm, counts=counts)).masks
    assert dice(mask, disc(*SPOT, pixel_mm)) > 0.8


@pytest.mark.parametrize(("turns", "wall"), [(0, "left"), (1, "bottom"), (2, "right"), (3, "top")])
@pytest.mark.parametrize("padding", [0, 11])
def test_the_answer_turns_with_the_image_and_ignores_zero_padding(turns, wall, padding):
    view = breast_view([(-30, 14, 14)])
    (plain,) = segment(view).masks
    found = segment(np.rot90(np.pad(view.heads[0], padding), turns), spacing=(2.5, 2.5))
    assert found.breast.wall == wall
    assert np.array_equal(found.masks, [np.rot90(np.pad(plain, padding), turns)])


def test_a_lesion_on_the_chest_wall_is_found_where_the_thesis_method_fails():
    view, truth = breast_view([(10, 15, 13)], wall=2.5), disc(10, 15, 13)
    assert dice(segment(view).masks[0], truth) > 0.75
    assert all(dice(mask, truth) < 0.3 for mask in segment(view, OutlineSettings("thesis")).masks)


def test_several_lesions_come_best_first():
    spots = [(-35, 50, 18), (40, 45, 10), (5, 90, 13)]
    found = segment(breast_view(spots, counts=60))
    assert len(found.masks) == 3
    assert all(max(dice(mask, disc(*spot)) for mask in found.masks) > 0.7 for spot in spots)
    scores = [candidate.spot.score for candidate in found.candidates]
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("wall", [0, 1.5, 4])
def test_a_normal_breast_gets_no_outline(wall):
    assert not any(segment(breast_view(seed=seed, wall=wall)).masks for seed in range(6))


def test_a_round_spot_outranks_a_brighter_streak():
    expected = expected_counts([(-35, 60, 13)])
    expected += 50 * ndimage.gaussian_filter(np.any([disc(35, away, 6) for away in range(30, 85)], axis=0) * 1.0, 0.8)
    found = segment(np.random.default_rng(0).poisson(expected), spacing=(2.5, 2.5))
    assert dice(found.masks[0], disc(-35, 60, 13)) > 0.7


def test_a_large_lesion_is_outlined_whole():
    assert dice(segment(breast_view([(0, 60, 46)], contrast=1.5)).masks[0], disc(0, 60, 46)) > 0.9


def test_nipple_uptake_and_a_hot_pixel_are_not_lesions():
    view = breast_view([(0, 124, 9)])
    view.heads[0][30, 20] = 900
    assert segment(view).masks == []


def test_a_breast_that_fills_the_field_and_one_with_no_chest_wall():
    pixels, truth = breast_view([SPOT], wall=0).heads[0], disc(*SPOT)
    assert dice(segment(pixels[25:70, :40], spacing=(2.5, 2.5)).masks[0], truth[25:70, :40]) > 0.8
    floating = segment(np.hstack([pixels[:, ::-1], pixels])[:, 10:-10], spacing=(2.5, 2.5))
    assert (floating.breast.wall, floating.breast.nipple, len(floating.masks)) == ("", None, 2)


def test_an_enlarged_picture_without_a_pixel_size_gives_the_same_lesion():
    view = breast_view([SPOT])
    picture = np.rint(ndimage.zoom(view.heads[0] / view.heads[0].max() * 255, 3, order=1))
    (mask,) = segment(replace(view, heads=(picture,), geometry=Geometry(), are_counts=False)).masks
    assert dice(mask, ndimage.zoom(disc(*SPOT), 3, order=0)) > 0.8


@pytest.mark.parametrize("thin", range(3))
def test_a_volume_one_voxel_thick_is_its_plane(thin):
    view = breast_view([SPOT], pixel_mm=(2.0, 3.0))
    found = segment(np.expand_dims(view.heads[0], thin), spacing=tuple(np.insert([2.0, 3.0], thin, 9)))
    assert np.array_equal(found.masks, segment(view).masks)


@given(st.floats(0.05, 0.9), st.floats(0, 0.05))
def test_a_higher_level_gives_an_outline_inside_a_lower_ones(level, rise):
    height_map = segment(breast_view([SPOT])).candidates[0].height_map
    assert height_map.mask(level + rise).any()
    assert not (height_map.mask(level + rise) & ~height_map.mask(level)).any()


def test_a_click_picks_a_candidate_or_starts_a_lesion_but_not_in_air():
    found = segment(breast_view([SPOT]))
    assert found.candidate_at(54, 26) is found.candidates[0]
    new = found.candidate_at(25, 20)
    assert new not in found.candidates
    assert new.height_map.mask(0.4)[22:29, 17:24].any()
    for pixel in ((2, 60), (-1, 5), (500, 5)):
        with pytest.raises(InputError, match="outside the breast"):
            found.candidate_at(*pixel)


def test_the_thesis_method_equals_its_description():
    view = breast_view([(10, 70, 24)], wall=0, contrast=2)
    for settings in (
        OutlineSettings("thesis"),
        OutlineSettings("thesis", level=1.5, sigma_pixels=2, crop_pixels=30, threshold=0.7),
    ):
        found = segment(view, settings)
        blurred = ndimage.gaussian_filter(view.heads[0].astype(float), settings.sigma_pixels) * found.breast.region
        assert np.array_equal(found.above, blurred > settings.threshold * blurred.max())
        crop = np.zeros(blurred.shape, bool)
        top, left = np.array(np.unravel_index(blurred.argmax(), blurred.shape)) - settings.crop_pixels // 2
        crop[max(top, 0) : top + settings.crop_pixels, max(left, 0) : left + settings.crop_pixels] = True
        level = settings.contour_level * blurred[crop & found.breast.region].mean()
        assert np.array_equal(found.masks, [crop & (blurred > level)])


def test_the_thesis_method_takes_the_rounder_region_and_in_a_tie_the_more_central():
    far, central = disc(-50, 45, 22), disc(20, 75, 22)
    bar = np.any([disc(along, 75, 22) for along in range(-20, 50)], axis=0)
    for other, winner in ((central, central), (bar, far)):
        pixels = expected_counts(wall=0) + 80 * far + 80 * other * (0.8 if other is bar else 1)
        found = segment(pixels, OutlineSettings("thesis"), spacing=(2.5, 2.5))
        assert len(found.method.spots) == 2
        assert winner[found.method.spots[0].pixel]


def lesion_map_detection(*spots):
    maps = [score * ndimage.gaussian_filter(disc(*spot) * 1.0, 0.5) for spot, score in spots]
    marks = [Mark(*map(int, np.unravel_index(each.argmax(), each.shape)), float(each.max())) for each in maps]
    return Detection(0.9, {"single": 0.9}, 0, 0, lesion_maps={"single": np.sum(maps, axis=0)}, marks=tuple(marks))


def test_a_lesion_map_gives_the_candidates_and_outlines_and_a_click_still_finds_what_it_missed():
    view, detection = breast_view([SPOT]), lesion_map_detection(((-40, 50, 14), 0.9), ((0, 100, 12), 0.08))
    found = segment(view, detection=detection)
    (mask,) = found.masks
    assert dice(mask, disc(-40, 50, 14)) > 0.7
    assert [candidate.spot.is_lesion for candidate in found.candidates] == [True, False]
    assert dice(found.candidate_at(54, 24).height_map.mask(0.4), disc(*SPOT)) > 0.8
    thesis = OutlineSettings("thesis")
    assert np.array_equal(segment(view, thesis, detection=detection).masks, segment(view, thesis).masks)


def test_a_heatmap_decides_between_two_alike_lesions():
    spots = [(-30, 60, 14), (30, 60, 14)]
    for spot in spots:
        assert dice(segment(breast_view(spots), heatmap=disc(*spot) - 0.01).masks[0], disc(*spot)) > 0.7


def test_simulated_lesions_are_found_and_most_normal_views_left_alone():
    views = [view for index in range(40) for view in simulate_patient(9100, index)]
    firsts = [(view, next(iter(segment(view.view).masks), None)) for view in views]
    overlaps = [
        0 if mask is None else max(dice(mask, each.mask) for each in view.lesions)
        for view, mask in firsts
        if view.lesions
    ]
    assert np.mean(overlaps) > 0.6
    assert np.mean([mask is not None for view, mask in firsts if not view.lesions]) < 0.25


def test_the_real_petri_dish_is_outlined_at_its_rim(shared_data):
    view = read_view(shared_data / "nm_dicom" / "siemens_static_petri.dcm")
    (mask,) = segment(view).masks
    assert dice(mask, view.heads[0] > 480) > 0.96  # half the dish's level


def test_the_first_outline_in_the_real_syringe_image_is_a_hot_spot(shared_data):
    view = read_view(shared_data / "nm_dicom" / "siemens_static_syringe.dcm")
    mask = segment(view).masks[0]
    assert view.heads[0][mask].max() == view.heads[0].max()
    assert mask.sum() < 40


@pytest.mark.parametrize(
    ("pixels", "error", "message"),
    [
        (np.zeros((40, 40)), UnsuitableError, "blank"),
        (np.full((40, 40), 7), UnsuitableError, "blank"),
        (np.pad([[500]], 20), UnsuitableError, "blank"),
        (np.ones((3, 40, 40)), InputError, "choose a slice"),
        (np.eye(4), InputError, "4 x 4 pixels"),
        (np.eye(8, 2049), InputError, "8 to 2048"),
        (np.where(np.eye(20), np.nan, 1), InputError, "not finite"),
    ],
)
def test_an_image_that_cannot_be_outlined_says_why(pixels, error, message):
    with pytest.raises(error, match=message):
        segment(pixels)


def test_wrong_arguments_are_named():
    view = breast_view()
    for call, message in (
        (lambda: segment(view, projection="top"), "no projection 'top'. It has single"),
        (lambda: segment(view, heatmap=np.zeros((5, 5))), "heatmap has the shape"),
        (lambda: segment(view.heads[0], spacing=(0, 1)), "pixel size"),
        (lambda: OutlineSettings("otsu"), "no outlining method"),
        (lambda: OutlineSettings(level=1.2), "level is 1.2"),
        (lambda: OutlineSettings("thesis", threshold=float("nan")), "threshold is nan"),
    ):
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.filterwarnings("error")
@given(
    arrays(
        np.float32,
        st.tuples(st.integers(8, 24), st.integers(8, 24)),
        elements=st.sampled_from([0, 1, 2.5, 60, -3, 9e4]),
    ),
    st.sampled_from([None, (0.1, 0.1), (2.0, 9.0), (30.0, 30.0)]),
    st.sampled_from(["default", "thesis"]),
)
def test_any_image_gives_disjoint_outlines_or_a_message(pixels, spacing, method):
    try:
        found = segment(pixels, OutlineSettings(method), spacing=spacing)
    except BSGIError as error:
        assert "blank" in str(error)
        return
    assert np.max(np.sum(found.masks, axis=0)) <= 1
    assert len(measure(found.breast, found.masks).lesions) == len(found.masks)
    found.candidate_at(*np.argwhere(found.breast.region)[0]).height_map.contour(0.5)


def test_outlining_needs_only_numpy_and_scipy():
    code = (
        "import sys, bsgi.segmentation; print({'torch', 'skimage', 'pandas', 'sklearn', 'pydicom'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_a_thousand_specks_do_not_each_take_a_mask_of_the_whole_image():
    pixels = np.random.default_rng(0).poisson(20, (400, 400))
    tracemalloc.start()
    found = segment(pixels, OutlineSettings("thesis", sigma_pixels=0, threshold=0.75, crop_pixels=5))
    count, (_, peak_bytes) = len(found.candidates), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count > 1000
    assert peak_bytes < 200 * pixels.size
