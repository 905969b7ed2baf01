"""A file that states no modality takes one from the user, or from pixels that leave no doubt."""

import numpy as np
import pytest
from scipy import ndimage

from bsgi.errors import InputError
from bsgi.reading import Geometry, Image, known_modality, modality_from_pixels, read_image
from bsgi.ultrasound.phantom import sonogram
from builders.nm_dicom import breast

COUNTS = breast(size=80).astype(np.float32)
SPECKLE = sonogram()[0].astype(np.float32)
DISC = (np.hypot(*np.indices((80, 80)) - 40) < 20) * 100.0


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (COUNTS, "NM"),
        (np.rint(COUNTS * 255 / COUNTS.max()).repeat(5, 0).repeat(5, 1), "NM"),
        (SPECKLE, "US"),
        (np.pad(SPECKLE, 150), "US"),
        (ndimage.gaussian_filter(COUNTS, 1), ""),
        (ndimage.zoom(breast(size=128), (1, 3), order=1, output=float), ""),
        (DISC + np.random.default_rng(0).normal(50, 5, DISC.shape), ""),  # noise that does not grow with the signal
        (DISC, ""),
        (np.zeros((80, 80)), ""),
        (COUNTS[:10], ""),
        (np.stack([COUNTS] * 3), ""),
    ],
)
def test_only_counting_noise_and_speckle_leave_no_doubt(pixels, expected):
    assert modality_from_pixels(Image(pixels)) == expected


def test_coarse_pixels_are_a_gamma_cameras_unless_they_show_speckle():
    coarse, fine = Geometry((2.5, 2.5)), Geometry((0.7, 0.7))
    images = [Image(DISC, coarse), Image(DISC, fine), Image(SPECKLE, coarse)]
    assert list(map(modality_from_pixels, images)) == ["NM", "", "US"]


def test_the_file_comes_before_the_user_and_the_user_before_the_pixels():
    assert known_modality(Image(COUNTS, modality="MG"), "gamma") == "MG"
    assert known_modality(Image(COUNTS, modality="OT"), " Ultrasound") == "US"
    assert known_modality(Image(COUNTS, modality="OT")) == "NM"
    with pytest.raises(InputError, match="'x-ray' is none of"):
        known_modality(Image(COUNTS), "x-ray")


def test_real_sonograms_are_known_and_real_mri_is_not_taken_for_either(shared_data):
    sonograms = sorted(shared_data.glob("ultrasound/*/images/*.png"))[::25]
    assert {modality_from_pixels(read_image(path)) for path in sonograms} == {"US"}
    slices = read_image(shared_data / "mri_duke_153" / "post1.nii.gz").pixels[::16]
    assert {modality_from_pixels(Image(each)) for each in slices} == {""}
