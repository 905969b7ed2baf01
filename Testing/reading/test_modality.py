"""A file that states no modality takes one from the user, or from pixels that leave no doubt."""

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

import bsgi
from bsgi.errors import InputError
from bsgi.reading import Geometry, Image, known_modality, modality_from_pixels, read_image, read_view, write_nrrd
from bsgi.simulation import simulate_patient
from bsgi.tables import read_table
from bsgi.ultrasound.phantom import sonogram
from builders.nm_dicom import breast, write_nm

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


def statuses(bsgi_command, folder, given, *options):
    out = folder.parent / f"{folder.name}-{len(options)}-{given or 'all'}"
    bsgi_command("analyze", folder / given, "--steps", "detect", "--out", out, *options)
    return [row["status"] for row in sorted(read_table(out / "views.csv").rows(), key=lambda row: row["source"])]


def test_analyze_scores_a_picture_only_if_something_says_that_it_is_gamma(tmp_path, bsgi_command):
    counts = simulate_patient(2, 61, camera="dilon")[2].view.projection()
    for name, pixels in (("a.png", counts), ("b.png", ndimage.gaussian_filter(counts, 0.6)), ("c.png", SPECKLE)):
        PIL.Image.fromarray(np.rint(pixels * (255 / pixels.max())).astype(np.uint8)).save(tmp_path / name)
    assert statuses(bsgi_command, tmp_path, "") == ["ok", "refused", "ok"]  # the last as a sonogram
    assert statuses(bsgi_command, tmp_path, "", "--model", "default") == ["ok", "ok", "ok"]
    assert statuses(bsgi_command, tmp_path, "b.png", "--modality", "gamma") == ["ok"]
    (tmp_path / "t.csv").write_text("image,modality\nb.png,BSGI\na.png,x-ray\n")
    assert statuses(bsgi_command, tmp_path, "t.csv", "--modality", "ultrasound") == ["refused", "ok"]


def test_the_option_fills_the_rows_of_a_table_that_name_no_modality(tmp_path, bsgi_command):
    write_nrrd(tmp_path / "a.nrrd", COUNTS, Geometry((1, 1), (-5.5, 2, 0)))
    write_nrrd(tmp_path / "m.nrrd", DISC, Geometry((1, 1), (-5.5, 2, 0)))
    (tmp_path / "t.csv").write_text("image,mask,Modality\na.nrrd,m.nrrd,\na.nrrd,m.nrrd,MRI\n")
    options = ("--preset", "ibsi", "--modality", "ultrasound", "--out", tmp_path / "out.csv")
    bsgi_command("features", tmp_path / "t.csv", *options)
    assert ["placeholder" in cell for cell in read_table(tmp_path / "out.csv").texts("flags")] == [True, False]


def test_a_view_with_a_coloured_mark_or_unlike_heads_gets_no_score(tmp_path):
    counts, model = simulate_patient(2, 61, camera="dilon")[2].view.projection(), bsgi.load_model("default")
    picture = np.repeat(np.rint(counts * (255 / counts.max())).astype(np.uint8)[..., None], 3, axis=2)
    picture[40:43, 40:43] = (255, 255, 0)
    PIL.Image.fromarray(picture).save(tmp_path / "a.png")
    assert "9 pixels are in colour" in model.objection(read_view(tmp_path / "a.png"))
    unlike = write_nm(tmp_path / "b", [breast(size=80), breast(size=80).T[::-1] * (DISC == 0)])
    assert "same outline" in model.objection(read_view(unlike))
