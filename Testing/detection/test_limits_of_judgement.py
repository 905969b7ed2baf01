"""What a detector refuses to score, and what it scores with a flag."""

import zipfile
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from bsgi.core.image import Geometry, View
from bsgi.detection.preparation import Tissue
from bsgi.detection.quality import quality_flags
from bsgi.detection.suitability import objection
from bsgi.models import load_model, read_card
from bsgi.reading import read_view, write_nrrd
from bsgi.simulation import simulate_patient

ROWS, COLUMNS = np.ogrid[:96, :96]
BREAST = 0.3 + 40.0 * ((ROWS - 48) ** 2 / 40**2 + COLUMNS**2 / 50**2 < 1)
PIXEL = Geometry((2.46, 2.46))


def counted(expected, **facts):
    return View((np.random.default_rng(0).poisson(expected).astype(np.float32),), **{"geometry": PIXEL} | facts)


@pytest.fixture(params=["default", "thesis"])
def ranges(request):
    return read_card(request.param).input["ranges"]


def test_no_real_phantom_is_scored_even_without_its_header(ranges, shared_data):
    paths = [path for path in (shared_data / "nm_dicom").glob("*.dcm") if not path.name.startswith("refuse")]
    assert len(paths) == 15
    views = [read_view(path) for path in paths]
    assert all(objection(View(view.heads, view.geometry), ranges) for view in views)
    assert all(objection(View(view.heads, are_counts=False), ranges) for view in views)


def test_simulated_views_are_scored_odd_ones_included(ranges):
    settings = [("thesis", None), ("wide", None), ("dense", "tiled")]
    views = [view.view for pair in settings for index in range(15) for view in simulate_patient(31, index, *pair)]
    assert np.mean([not objection(view, ranges) for view in views]) >= 0.99


@pytest.mark.parametrize(
    "expected",
    [BREAST, BREAST.T[::-1], BREAST - 0.3, ndimage.rotate(BREAST, 25, reshape=False, order=1), BREAST[8:88, :56]],
    ids=["plain", "wall below", "empty air", "askew", "tight field"],
)
def test_a_breast_drawn_another_way_is_scored(ranges, expected):
    assert objection(counted(expected), ranges) == ""


@pytest.mark.parametrize(
    "expected",
    [BREAST + 15, BREAST + 40, 40 + 30 * np.exp(-COLUMNS / 12) + 0 * ROWS],
    ids=["scatter", "more", "no air"],
)
def test_a_breast_without_dark_air_is_scored_if_its_size_is_known(ranges, expected):
    assert objection(counted(expected), ranges) == ""
    assert "give its pixel size" in objection(counted(expected + 5, geometry=Geometry()), ranges)


@pytest.mark.parametrize("zoom", [2, 5])
def test_an_enlarged_picture_of_a_breast_is_scored(ranges, zoom):
    picture = ndimage.zoom(counted(BREAST).heads[0], zoom, order=1)
    assert objection(View((picture,), are_counts=False), ranges) == ""


def test_a_file_with_a_placeholder_size_of_1_mm_is_scored_as_of_unknown_size(tmp_path):
    model, unknown = load_model(), counted(BREAST, geometry=Geometry())
    write_nrrd(tmp_path / "view.nrrd", unknown.heads[0], Geometry((1.0, 1.0)))
    placeholder = read_view(tmp_path / "view.nrrd")
    assert model.objection(placeholder) == ""
    assert model.detect([placeholder])[0].score == model.detect([unknown])[0].score


@pytest.mark.parametrize(
    ("view", "reason"),
    [
        (View((70 - counted(BREAST).heads[0],), PIXEL), "inverted"),
        (View((np.zeros((96, 96)),)), "blank"),
        (View((np.full((96, 96), 9.0),)), "blank"),
        (View((BREAST, 0 * BREAST)), "head 2 is blank"),
        (View((BREAST,), modality="CT"), "modality is CT"),
        (View((30 * BREAST - 1000,)), "cannot be negative"),
        (View((BREAST[:9],)), "9 x 96 pixels"),
        (counted(BREAST, geometry=Geometry((0.5, 0.5))), "pixels are 0.5 mm"),
        (counted(BREAST / 300), "counts per cm²"),
        (counted(np.full((96, 96), 40)), "nearly uniform"),
        (counted(np.full((96, 96), 2)), "nearly uniform"),
        (counted(0.3 + 40 * ((ROWS - 48) ** 2 + (COLUMNS - 48) ** 2 < 18**2)), "floats in the field"),
        (counted(40 * ((ROWS - 48) ** 2 + (COLUMNS - 48) ** 2 < 45**2), geometry=Geometry()), "straight side"),
    ],
)
def test_what_is_not_a_breast_gamma_image_gets_a_reason(ranges, view, reason):
    assert reason in objection(view, ranges)


def test_a_sound_view_has_no_flags_and_few_counts_are_flagged():
    assert quality_flags(counted(BREAST)) == ()
    (flag,) = quality_flags(counted(BREAST / 8))
    assert flag.startswith("low counts")


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("field", [np.s_[:, :36], np.s_[26:]], ids=["nipple", "side"])
def test_a_breast_that_leaves_the_field_is_flagged(turns, field):
    assert quality_flags(counted(np.rot90(BREAST[field], turns))) == ("breast cut off by the field of view",)


@pytest.mark.parametrize(("pixels", "flags"), [(0, ()), (2, ("motion between time frames (5 mm)",))])
def test_a_slip_late_in_the_scan_is_flagged(pixels, flags):
    frames = np.random.default_rng(0).poisson([BREAST / 8] * 6 + [np.roll(BREAST / 8, pixels, axis=0)] * 2)
    assert quality_flags(View((frames.sum(axis=0),), PIXEL, time_frames=frames)) == flags


def test_the_count_level_of_a_rescaled_image_is_recovered_from_its_noise():
    assert Tissue(5.5 * counted(BREAST).heads[0]).counts_per_unit == pytest.approx(1 / 5.5, rel=0.3)
    assert quality_flags(replace(counted(BREAST / 8), are_counts=False)) == ()


@pytest.mark.parametrize("side", [None, 128])
def test_real_sonograms_are_refused_though_they_are_called_gamma(shared_data, side):
    for path in sorted(shared_data.glob("ultrasound/*/images/*"))[::20]:
        picture = PIL.Image.open(path).convert("F")
        pixels = np.array(picture.resize((side, side), PIL.Image.Resampling.BILINEAR) if side else picture)
        view = View((pixels,), Geometry((220 / len(pixels),) * 2), modality="NM", are_counts=False)
        assert "sonogram" in objection(view, read_card("default").input["ranges"]), path


def test_real_bone_scans_and_a_dead_row_are_not_taken_for_sonograms(shared_data):
    with zipfile.ZipFile(shared_data / "bone_scans/bs80k_chest.zip") as scans:
        names = [name for name in scans.namelist() if name.endswith((".jpg", ".png"))][::20]
        images = [np.array(PIL.Image.open(scans.open(name)).convert("F")) for name in names]
    images.append(20 * simulate_patient(2, camera="ge")[0].view.heads[0])
    images[-1][20:60:10] = 0
    assert len(images) > 10
    assert not any("sonogram" in objection(View((pixels,), are_counts=False), {}) for pixels in images)
