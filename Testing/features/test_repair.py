"""Camera faults are repaired, and nothing else is."""

import numpy as np
import pytest
from scipy import ndimage

import bsgi
from bsgi.core.flags import has_flag
from bsgi.core.image import Geometry, Image, View
from bsgi.features.cases import image_lesions
from bsgi.features.uptake.repair import repair, repaired
from bsgi.reading import Segment
from bsgi.simulation import simulate_patient
from builders.breasts import disc, expected_counts, positions

SOUND = expected_counts()


def counted(*expected, pixel_mm=2.5, seed=0, **facts):
    rng = np.random.default_rng(seed)
    return View(tuple(rng.poisson(each).astype(np.float32) for each in expected), Geometry((pixel_mm,) * 2), **facts)


def spoilt(place, factor):
    expected = SOUND.copy()
    expected[place] *= factor
    return expected


@pytest.mark.parametrize("factor", [0, 0.5, 2.5])
@pytest.mark.parametrize(
    "place",
    [np.s_[40, :], np.s_[:, 22], np.s_[40, 12:28], np.s_[40:42, :], np.s_[36:48, 14:26], np.s_[30:46, :16]],
    ids=["row", "column", "part of a row", "two rows", "module", "module at the wall"],
)
def test_a_faulty_part_gets_its_counts_back_and_the_rest_stays(place, factor):
    view = counted(spoilt(place, factor))
    (head,) = repair(view)
    assert head.counts[place].sum() == pytest.approx(SOUND[place].sum(), rel=0.2)
    assert np.count_nonzero(head.counts != view.heads[0]) <= 1.3 * SOUND[place].size
    assert has_flag(repaired(view).flags, "pixels_repaired")


def test_seams_are_evened_out():
    expected = SOUND.copy()
    expected[8::16] *= 0.6
    expected[:, 8::16] *= 0.6
    (head,) = repair(counted(3 * expected))
    assert head.counts[8::16].sum() == pytest.approx(3 * SOUND[8::16].sum(), rel=0.05)


def test_a_lesion_under_a_dead_module_is_taken_from_the_other_head():
    expected = expected_counts([(0, 60, 14)], contrast=2)
    blind = expected.copy()
    blind[38:54, 16:32] = 0
    first, _ = repair(counted(blind, 0.7 * expected))
    assert first.counts[disc(0, 60, 14)].mean() == pytest.approx(expected[disc(0, 60, 14)].mean(), rel=0.15)


@pytest.mark.parametrize("pixel_mm", [1.6, 2.5, 3.2])
def test_no_lesion_is_repaired_away_even_if_it_is_unblurred_or_runs_along_a_row(pixel_mm):
    (along, away), plain = positions(pixel_mm), expected_counts(pixel_mm=pixel_mm)
    duct = ndimage.gaussian_filter(1.0 * (np.abs(along - 1) < 2.5) * (np.abs(away - 70) < 35), 1.8 / pixel_mm)
    lesions = [duct, *(disc(3, 62, diameter, pixel_mm) for diameter in (12, 25, 40, 60, 80))]
    for seed, lesion in enumerate(lesions):
        view = counted(plain * (1 + 2 * lesion), pixel_mm=pixel_mm, seed=seed)
        assert repaired(view) is view


def test_sound_simulated_views_are_left_as_they_are():
    views = [each.view for index in range(15) for each in simulate_patient(8, index, "wide") if not each.artefacts]
    assert np.mean([repaired(view) is view for view in views]) > 0.95


@pytest.mark.parametrize(
    "name", ["mediso_dynamic_30", "mediso_static_flood", "mediso_static_resolution", "siemens_static_syringe"]
)
def test_real_cameras_with_more_than_counting_noise_or_with_line_sources_are_left_alone(shared_data, name):
    view = bsgi.read_view(shared_data / "nm_dicom" / f"{name}.dcm")
    assert repaired(view) is view


def test_in_a_picture_only_a_dead_line_is_a_fault():
    dim, dead = (counted(spoilt(np.s_[40, :], factor), are_counts=False) for factor in (0.5, 0))
    assert (repaired(dim) is dim, repaired(dead) is dead) == (True, False)


def test_features_of_a_gamma_image_come_from_each_repaired_head():
    view, mask = counted(spoilt(np.s_[46, :], 0), SOUND), disc(0, 60, 20)
    image = Image(view.projection(), view.geometry, modality="NM", view=view)
    (lesion,) = image_lesions(image, [Segment("lesion", mask)])
    assert lesion.image[46][mask[46]].mean() == pytest.approx(SOUND[46][mask[46]].mean(), rel=0.15)
    assert has_flag(lesion.flags, "pixels_repaired")
