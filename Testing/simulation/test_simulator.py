import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import bsgi
from bsgi.errors import InputError
from bsgi.reading import read_mask, read_view
from bsgi.simulation import simulate, simulate_patient, simulate_visits
from bsgi.simulation.cameras import ATTENUATION_PER_MM, CAMERAS, FWHM_PER_SIGMA, project_lesion
from bsgi.simulation.lesions import Silhouette
from bsgi.tables import read_table
from bsgi.tables.cases import read_cases


@pytest.fixture(scope="module")
def patients():
    return [simulate_patient(11, index) for index in range(100)]


@pytest.fixture(scope="module")
def views(patients):
    return [view for patient in patients for view in patient]


@pytest.mark.parametrize(
    ("camera", "frames", "pixel_mm", "counts"),
    [("dilon", (1, 1, 80, 80), 3.2, 131_568), ("ge", (2, 8, 96, 96), 2.46, 71_280)],
)
def test_cameras_have_the_layout_and_counts_of_the_thesis(views, camera, frames, pixel_mm, counts):
    chosen = [view for view in views if view.view.camera == camera]
    assert {(view.frames.shape, view.view.geometry.spacing_mm) for view in chosen} == {(frames, (pixel_mm, pixel_mm))}
    assert np.mean([view.view.heads[0].sum() for view in chosen]) == pytest.approx(counts, rel=0.15)


def test_cancers_have_the_area_and_contrast_of_the_thesis(views):
    cancers = [one for view in views for one in view.lesions if (one.pathology, one.kind) == ("malignant", "mass")]
    assert np.mean([lesion.area_mm2 for lesion in cancers]) == pytest.approx(190, rel=0.2)
    assert np.mean([lesion.tbr_mean for lesion in cancers]) == pytest.approx(1.65, abs=0.1)


def test_the_brightest_pixel_is_a_poor_detector(views):
    peaks = [ndimage.gaussian_filter(v.view.heads[0], 1.5).max() / v.view.heads[0][v.breast].mean() for v in views]
    assert roc_auc_score([bool(view.lesions) for view in views], peaks) < 0.75


def test_a_lesion_lies_as_far_from_the_wall_in_both_views(patients):
    pairs = [pair for views in patients for pair in zip(views[0].lesions, views[1].lesions, strict=True)]
    assert len(pairs) > 30
    for cc, mlo in pairs:
        assert cc.diameter_mm == mlo.diameter_mm
        assert cc.wall_distance_mm == pytest.approx(mlo.wall_distance_mm, rel=0.15)


def test_every_kind_of_breast_lesion_and_artefact_occurs(views):
    lesions = [lesion for view in views for lesion in view.lesions]
    assert {view.grade for view in views} == {"photopenic", "minimal", "mild", "moderate", "marked"}
    assert len({(lesion.kind, lesion.pathology) for lesion in lesions}) == 4
    assert len({artefact for view in views for artefact in view.artefacts}) == 5
    assert max(len(view.lesions) for view in views) > 1
    assert all(4 <= lesion.diameter_mm <= 40 and lesion.mask.any() for lesion in lesions)


@pytest.fixture(scope="module")
def clinic():
    return [simulate_patient(13, index, "clinic", "dilon") for index in range(110)]


def test_the_clinic_has_every_presentation_normal_variant_and_fault(clinic):
    views = [view for patient in clinic for view in patient]
    lesions = [lesion for view in views for lesion in view.lesions]
    assert {lesion.presentation for lesion in lesions} >= {
        *("mass", "mass with a cold centre", "mass at the wall", "mass at the skin", "mass at the nipple"),
        *("focal", "linear", "segmental", "regional", "diffuse", "many foci", "node"),
    }
    assert {artefact for view in views for artefact in view.artefacts} >= {
        *("implant", "scar", "spill", "skin fold", "faulty pixels", "faulty row", "faulty module", "seams")
    }
    masses = [lesion.diameter_mm for lesion in lesions if lesion.kind == "mass"]
    assert min(masses) < 6 < 90 < max(masses) <= 120
    assert all(view.view.view == "MLO" for view in views for one in view.lesions if one.presentation == "node")


def test_healthy_breasts_of_one_patient_count_alike_and_diffuse_disease_does_not(clinic):
    def left_over_right(patient):
        right, left = (one.view.heads[0][one.breast].mean() / one.view.duration_s for one in patient[::2])
        return abs(np.log(left / right))

    kinds = [{one.presentation for view in patient for one in view.lesions} for patient in clinic]
    ratios = np.array([left_over_right(patient) for patient in clinic])
    assert np.median(ratios[[not each for each in kinds]]) < 0.15
    assert np.median(ratios[["diffuse" in each for each in kinds]]) > 0.4


def test_a_patient_comes_back_with_the_same_lesion_smaller_and_then_gone():
    first, second, third = (visit[2] for visit in simulate_visits(2, 61, (0.5, 0), camera="ge"))
    np.testing.assert_array_equal(first.frames, simulate_patient(2, 61, camera="ge")[2].frames)
    assert second.lesions[0].diameter_mm == first.lesions[0].diameter_mm / 2
    assert second.lesions[0].tissue_ratio == pytest.approx(first.lesions[0].tissue_ratio, rel=0.2)
    assert (third.lesions, (third.view.acquired - first.view.acquired).days) == ((), 120)
    assert (first.breast != second.breast).any()


def test_time_frames_have_poisson_noise(views):
    still = next(view for view in views if view.view.camera == "ge" and not view.artefacts)
    counts = still.frames[0][:, still.breast]
    assert counts.var(axis=0, ddof=1).mean() == pytest.approx(counts.mean(), rel=0.05)


def test_a_deeper_source_is_dimmer_and_wider():
    point = np.zeros((41, 41))
    point[20, 20] = 1
    near, far = project_lesion(Silhouette(point, point > 0, 10, 50), 60, CAMERAS["ge"])
    assert far.sum() / near.sum() == pytest.approx(np.exp(-40 * ATTENUATION_PER_MM))
    assert far.max() / far.sum() < near.max() / near.sum()
    assert CAMERAS["ge"].blur_mm(60) * FWHM_PER_SIGMA == pytest.approx(8.3, abs=0.1)


@pytest.mark.parametrize("population", ["thesis", "wide", "clinic"])
def test_files_read_back_as_what_was_simulated(tmp_path, population):
    cases = read_cases(simulate(tmp_path, 6, seed=5, population=population))
    expected = [view for index in range(6) for view in simulate_patient(5, index, population)]
    for case, simulated in zip(cases, expected, strict=True):
        view = read_view(case.image)
        np.testing.assert_array_equal(view.heads, simulated.view.heads)
        assert (view.side, view.view, view.patient, view.simulated) == (
            case.side,
            case.identity.view,
            case.patient,
            True,
        )
        assert case.label == simulated.mask.any() == (case.mask is not None)
        if case.mask:
            np.testing.assert_array_equal(read_mask(case.mask, view), simulated.mask)
    assert sitk.GetArrayFromImage(sitk.ReadImage(cases[0].image)).sum() == expected[0].frames.sum()


def test_a_seed_gives_the_same_bytes_and_another_seed_cannot_overwrite_them(tmp_path, bsgi_command):
    for name in ("first", "second"):
        assert bsgi_command("simulate", "--patients", 1, "--seed", 3, "--out", tmp_path / name).exit_code == 0
    images = [[path.read_bytes() for path in sorted(folder.glob("images/*"))] for folder in tmp_path.iterdir()]
    assert len(images[0]) == 4
    assert images[0] == images[1]
    refused = bsgi_command("simulate", "--patients", 1, "--seed", 4, "--out", tmp_path / "first")
    assert (refused.exit_code, "different seed" in refused.output) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patients": 0}, "0 patients"),
        ({"population": "x"}, "no population 'x'"),
        ({"camera": "x"}, "no camera 'x'"),
        ({"seed": -1, "receptors": True}, "seed is -1"),
        ({"patients": 0, "modality": "mri"}, "0 patients"),
        ({"patients": 0, "modality": "ultrasound"}, "0 patients"),
        ({"modality": "ct"}, "'ct' cannot be simulated"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        bsgi.simulate(tmp_path / "out", **{"patients": 1} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "rows", "column"),
    [({}, 4, "pathology"), ({"modality": "mri"}, 1, "left_malignant"), ({"receptors": True}, 2, "ER")],
)
def test_one_function_simulates_every_kind_of_cohort(tmp_path, options, rows, column):
    assert len(read_table(bsgi.simulate(tmp_path, 1, **options)).texts(column)) == rows


def test_options_of_different_simulators_do_not_mix(tmp_path, bsgi_command):
    refused = bsgi_command("simulate", "--modality", "mri", "--camera", "ge", "--out", tmp_path)
    assert (refused.exit_code, "only one of" in refused.output) == (2, True)
