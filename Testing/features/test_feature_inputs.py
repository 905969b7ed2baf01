"""Arrays as users have them: odd shapes, types and masks give the right values or a clear refusal."""

import math
import subprocess
import sys

import numpy as np
import pytest

from bsgi import extract_features
from bsgi.errors import InputError
from bsgi.features import PRESETS, describe, extract_many, is_feature, lesions_of, size_feature
from bsgi.features.uptake.ratios import measure_uptake
from builders.textured_lesions import gamma_lesion, textured_lesion

IMAGE, MASK = textured_lesion((40, 30))


def box(*sides, shape=(40, 30)):
    mask = np.zeros(shape, bool)
    mask[tuple(slice(5, 5 + side) for side in sides)] = True
    return mask


def test_a_disc_in_an_rgb_slice_has_an_area_and_a_perimeter_and_no_volume():
    disc = np.hypot(*(np.indices((64, 64)) - 31.5))[None] <= 10
    picture = np.repeat(disc[..., None] * np.uint8(200), 3, axis=-1)
    found = extract_features(picture, disc, (1, 0.5, 0.5), "ultrasound")
    assert found["shape_area_mm2"] == pytest.approx(78.5, rel=0.01)
    assert found["shape_perimeter_mm"] == pytest.approx(31.4, rel=0.02)
    assert not [name for name in found if "volume" in name or "mm3" in name]


@pytest.mark.parametrize("preset", PRESETS)
def test_an_axis_of_length_one_changes_nothing(preset):
    flat = extract_features(IMAGE, MASK, (0.5, 0.8), preset)
    for axis in range(3):
        image, mask = np.expand_dims(IMAGE, axis), np.expand_dims(MASK, axis)
        np.testing.assert_equal(extract_features(image, mask, np.insert([0.5, 0.8], axis, 7), preset), flat)
        np.testing.assert_equal(extract_features(image, MASK, (0.5, 0.8), preset), flat)


@pytest.mark.parametrize("kind", ["u1", "i1", ">u2", "i4", "u8", "f2", "f4"])
@pytest.mark.parametrize("preset", ["ibsi", "mri", "pyradiomics"])
def test_the_pixel_type_changes_nothing(kind, preset):
    image = IMAGE // 4
    expected = extract_features(image.astype(float), MASK, 0.8, preset)
    assert extract_features(image.astype(kind), MASK, 0.8, preset) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("mask", [MASK.astype(np.uint8), MASK * np.uint8(255), MASK * 7.0, MASK.tolist()])
def test_two_valued_masks_agree(mask):
    assert extract_features(IMAGE, mask, 1, "ibsi") == extract_features(IMAGE, MASK, 1, "ibsi")


def test_the_arrays_are_left_as_they_were():
    image, mask = IMAGE.astype(float), MASK.copy()
    image.flags.writeable = mask.flags.writeable = False
    assert (
        extract_features(image, mask, 1, "bsgi", sigma_range=(-1, 1), resegment_shape=True)["shape_pixel_area_mm2"]
        < MASK.sum()
    )


def test_few_counts_keep_their_texture_under_the_bsgi_preset():
    counts, mask = gamma_lesion()
    counts //= 5
    counts[mask] = np.arange(mask.sum()) % 9
    found = extract_features(counts, mask, 2.46, "bsgi")
    assert found["hist_entropy"] == pytest.approx(math.log2(9), abs=0.05)
    assert not found.flags


def test_bins_too_wide_for_a_lesion_are_reported_by_name():
    counts = np.random.default_rng(0).integers(0, 9, MASK.shape)
    with pytest.warns(UserWarning, match="single grey level.* 0 to 8, all fall in one bin of width 25"):
        found = extract_features(counts, MASK, 2.46, "bsgi", bin_width=25)
    assert math.isnan(found["glcm_correlation"])
    assert found["stat_maximum"] == 8


def test_a_uniform_lesion_keeps_its_shape_and_gains_no_texture_from_resampling():
    found = extract_features(np.full(MASK.shape, 100.1), MASK, 0.7, "mri")
    assert found.flags == ("single grey level: the original image is 100.1 throughout the lesion",)
    assert math.isnan(found["glrlm_entropy"])
    assert found["stat_variance"] == 0
    assert found["shape_area_mm2"] > 0


def test_pixels_with_no_neighbours_have_no_cooccurrence():
    scattered = (np.indices(MASK.shape) % 3 == 0).all(axis=0)
    found = extract_features(IMAGE, scattered, 1, "ibsi")
    assert math.isnan(found["glcm_contrast"])
    assert math.isnan(found["ngtdm_contrast"])
    assert found["glszm_zone_percentage"] == 1


def test_an_uncalibrated_image_never_reports_millimetres():
    found, calibrated = extract_features(IMAGE, MASK, preset="ibsi"), extract_features(IMAGE, MASK, 1, "ibsi")
    assert not [name for name in found if "_mm" in name]
    assert list(found.values()) == list(calibrated.values())
    assert size_feature(found) == "shape_area_px2"
    assert found.flags == ("pixel size unknown: sizes are in pixels",)


def test_unequal_ultrasound_pixels_are_made_square():
    found = extract_features(IMAGE, MASK, (0.1, 0.2), "ultrasound")
    assert found == extract_features(IMAGE, MASK, (0.1, 0.2), "ultrasound", resample_mm=0.1)
    assert found["shape_area_mm2"] == pytest.approx(MASK.sum() * 0.02, rel=0.03)


def test_colour_in_the_lesion_is_flagged():
    picture = np.repeat((IMAGE // 2).astype(np.uint8)[..., None], 3, axis=-1)
    picture[0, :3] = 255, 0, 0
    assert not extract_features(picture, MASK, 0.1, "ultrasound").flags
    picture[18, 12:15] = 255, 0, 0
    assert extract_features(picture, MASK, 0.1, "ultrasound").flags[0].startswith("colour in the lesion: 3 of")


@pytest.mark.parametrize("changes", [{}, {"spacing": (0.1, 0.2)}, {"log_sigmas_mm": 0.2}, {"preset": "pyradiomics"}])
def test_the_colour_of_doppler_flow_changes_no_feature(changes):
    found = []
    for colour in ((255, 255, 0), (0, 0, 200)):
        picture = np.repeat((IMAGE // 4).astype(np.uint8)[..., None], 3, axis=-1)
        picture[17:20, 12:15] = colour
        found.append(extract_features(picture, MASK, **{"spacing": 0.1, "preset": "ultrasound"} | changes))
    assert found[0] == pytest.approx(found[1], nan_ok=True)


def test_intensities_are_those_of_the_tissue_round_the_colour_and_the_shape_stays_whole():
    grey, tissue = (IMAGE // 4).astype(np.uint8), MASK.copy()
    picture = np.repeat(grey[..., None], 3, axis=-1)
    picture[17:20, 12:15], tissue[16:21, 11:16] = (255, 255, 0), False
    found, expected = (extract_features(*given, 0.1, "ultrasound") for given in ((picture, MASK), (grey, tissue)))
    for name in ("stat_mean", "stat_maximum", "glcm_contrast", "glrlm_entropy"):
        assert found[name] == pytest.approx(expected[name], rel=1e-5)
    assert found["shape_pixel_area_mm2"] == pytest.approx(MASK.sum() * 0.01)
    picture[MASK] = 255, 255, 0
    with pytest.raises(InputError, match=r"is empty .* without colour and calipers"):
        extract_features(picture, MASK, 0.1, "ultrasound")


def test_a_coloured_ring_drawn_on_a_gamma_picture_is_not_uptake():
    image, mask = gamma_lesion()
    picture = np.repeat(image.astype(np.uint8)[..., None], 3, axis=-1)
    plain = extract_features(picture, mask, 2.46)
    picture[mask & ~np.roll(mask, 1, axis=0)] = 255, 255, 0
    assert extract_features(picture, mask, 2.46)["tbr_mean"] == pytest.approx(plain["tbr_mean"], rel=0.1)


def test_ratios_are_those_of_the_outlining_code():
    image, mask = gamma_lesion()
    other = np.roll(mask, 15, axis=1)
    first, _ = extract_many(lesions_of(image, [mask, other], (2.46, 2.46)))
    expected = measure_uptake(image, mask, (2.46, 2.46), other)
    assert 1.5 < first["tbr_mean"] < 2.1
    assert {name: first[name if name != "cov" else "stat_cov"] for name in expected} == pytest.approx(expected)
    [reused] = extract_many(
        lesions_of(image, [mask], (2.46, 2.46), uptake=[expected | {"tbr_mean": 9, "tbr_max": None}])
    )
    assert reused["tbr_mean"] == 9
    assert math.isnan(reused["tbr_max"])


def test_an_image_with_no_background_loses_only_its_ratios():
    found = extract_features(IMAGE - 1000, MASK, 2.46, "bsgi")
    assert math.isnan(found["tbr_max"])
    assert found["stat_mean"] == pytest.approx(IMAGE[MASK].mean() - 1000)
    assert [flag[:7] for flag in found.flags] == ["no TBR:"]


def test_every_name_can_be_described():
    for preset in PRESETS:
        for lesion in ((IMAGE, MASK), textured_lesion((9, 9, 9))):
            found = extract_features(*lesion, 1, preset, wavelet="haar", log_sigmas_mm=0.5)
            assert all(is_feature(name) and describe(name).family for name in found)
            assert size_feature(found).split("_")[-2:] in (
                ["area", "mm2"],
                ["volume", "mm3"],
                ["shape2D", "MeshSurface"],
                ["shape", "MeshVolume"],
            )
    assert describe("wavelet-LH_firstorder_Entropy") == ("Intensity histogram", "Entropy (wavelet-LH)", "TLU2")
    assert describe("age") == ("", "age", "")


SPECK = np.where(box(1, 1), np.nan, IMAGE)
REFUSALS = [
    ({"mask": box(0, 0)}, r"is empty \(0 pixels\)\. The minimum is 4 pixels"),
    ({"mask": box(1, 1)}, r"has 1 pixel \(1 x 1\)\. The minimum is 4 pixels"),
    ({"mask": box(1, 5)}, r"has 5 pixels \(1 x 5\)\. The minimum is 4 pixels, at least 2 across in 2 directions"),
    ({"mask": MASK * (1 + box(9, 9))}, r"2 values besides 0 \(1, 2\)"),
    ({"mask": np.where(MASK, 1, np.nan)}, r"values besides 0 \(1, nan\)"),
    ({"mask": MASK.T}, "the image is 40 x 30 and the mask 30 x 40"),
    ({"image": np.ones((2, 2, 2, 2)), "mask": np.ones((2, 2, 2, 2))}, "need a 2D or 3D image"),
    ({"image": "scan.nrrd"}, "must hold real numbers"),
    ({"image": SPECK, "mask": box(9, 9)}, "1 of its pixels in the original image are NaN"),
    ({"image": SPECK, "mask": box(9, 9), "sigma_range": (-3, 3)}, "1 of its pixels in the original image are NaN"),
    ({"image": SPECK, "normalise_scale": 1}, "cannot be normalised"),
    ({"spacing": (1, 0)}, "must be 2 sizes above 0"),
    ({"spacing": (1, 1, 1)}, "must be 2 sizes above 0"),
    ({"spacing": None, "preset": "mri"}, "pixel size is not known"),
    ({"spacing": 1e5, "preset": "mri"}, "voxels at 1 x 1 mm, and the limit is"),
    ({"resample_mm": 30}, "after resampling"),
    ({"intensity_range": (5000, None)}, "is empty .* after re-segmentation"),
    ({"bin_width": 0.01}, "grey levels at a bin width of 0.01, and the limit is 2,048"),
    ({"bin_width": 0.01, "preset": "pyradiomics"}, "the limit is 2,048"),
    ({"log_sigmas_mm": 35}, "a LoG of 35 mm needs an image of"),
    ({"wavelet": "mexh"}, "'mexh' is not a discrete wavelet"),
    ({"extractor": "slicerradiomics"}, "runs only inside Slicer"),
    ({"image": np.ones((9, 9, 9)), "mask": np.ones((9, 9, 9)), "planar_shape": True, "slice_axis": 0}, "one slice"),
]


@pytest.mark.parametrize(("changes", "message"), REFUSALS)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        extract_features(**{"image": IMAGE, "mask": MASK, "spacing": 1, "preset": "ibsi"} | changes)


@pytest.mark.parametrize("limit", ["lesion.MAX_BOX_VOXELS", "preparation.MAX_SPATIAL_VOXELS"])
def test_a_lesion_beyond_a_size_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(f"bsgi.features.{limit}", 80)
    with pytest.raises(InputError, match=r"has 81 voxels, and the limit .*is 80"):
        extract_features(IMAGE, box(9, 9), 1, "ibsi")


def test_a_missing_wavelet_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pywt", None)
    with pytest.raises(InputError, match="pip install PyWavelets"):
        extract_features(IMAGE, MASK, 1, "ibsi", wavelet="haar")


def test_every_preset_works_with_the_packages_that_slicer_bundles():
    script = (
        "import sys; sys.modules.update(dict.fromkeys('skimage sklearn pandas filelock click pywt yaml'.split()))\n"
        "import numpy, bsgi, bsgi.features.cases, bsgi.features.slicer_radiomics\n"
        "image = numpy.arange(400).reshape(20, 20)\n"
        "for preset in bsgi.features.PRESETS: bsgi.extract_features(image, image > 300, 2, preset)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_volume_has_no_tbr_and_says_so():
    image = np.random.default_rng(0).poisson(20, (9, 12, 12))
    mask = np.pad(np.ones((3, 4, 4), bool), ((3, 3), (4, 4), (4, 4)))
    assert [flag.code for flag in extract_features(image, mask, 2, families=("stat", "tbr")).flags] == ["no_tbr"]
    with pytest.raises(InputError, match="TBRs are measured on planar images"):
        extract_features(image, mask, 2, families="tbr")
