"""Real screens: margins, calipers, split screens, Doppler and elastography."""

import io

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.reading import Image, grey_and_colour
from bsgi.reading.overlays import CALIPERS, has_calipers
from bsgi.tables.cases import read_cases
from bsgi.ultrasound.mass import Mass, read_masses
from bsgi.ultrasound.phantom import sonogram
from bsgi.ultrasound.screen import DOPPLER, ELASTOGRAPHY, SPLIT, Screen
from builders.screens import LEFT, TOP, on_screen, placed, with_elastogram
from builders.sonograms import with_calipers, with_doppler

GREY, MASK = sonogram(0)


def image(pixels):
    grey, colour = grey_and_colour(pixels) if pixels.ndim == 3 else (pixels.astype(np.float32), None)
    return Image(grey, colour=colour)


def as_jpeg(pixels):
    PIL.Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=85)
    return np.asarray(PIL.Image.open(stream))


@pytest.mark.parametrize("saved", [np.asarray, as_jpeg])
@pytest.mark.parametrize(("banner", "margin"), [(0, 0), (70, 0), (60, 25)])
def test_only_tissue_is_shown(banner, margin, saved):
    screen = Screen(image(saved(on_screen(GREY, banner, margin))))
    edges = [end for side in bounds(screen.shown() > 0) for end in (side.start, side.stop)]
    assert edges == pytest.approx([TOP, TOP + 200, LEFT, LEFT + 240], abs=8)
    assert screen.flags == ()


@pytest.mark.parametrize("gap", [0, 2, 20])
def test_a_split_screen_has_two_panes(gap):
    pixels = on_screen(np.hstack([GREY, np.zeros((200, gap)), sonogram(1, malignant=True)[0]]))
    screen = Screen(image(pixels))
    assert screen.flags == (SPLIT,)
    assert [pane.box[1].start for pane in screen.panes] == pytest.approx([LEFT, LEFT + 240 + gap], abs=12)


@pytest.mark.parametrize("gap", [2, 20])
def test_pictures_above_each_other_are_panes_that_do_not_overlap(gap):
    wide = np.hstack([GREY, GREY[:, ::-1]])[:, 40:440]
    screen = Screen(image(on_screen(np.vstack([wide, np.zeros((gap, 400)), wide]))))
    upper, lower = (pane.box[0] for pane in screen.panes)
    assert screen.flags == (SPLIT,) and upper.stop <= lower.start == pytest.approx(TOP + 200 + gap, abs=12)
    assert len(Screen(image(np.tile(np.pad(GREY, gap // 2), (2, 2)))).panes) == 4


def test_real_sonograms_have_one_pane_and_most_of_their_negatives_are_refused(shared_data):
    refused = []
    for case in read_cases(shared_data / "ultrasound" / "breast_usg" / "cases.csv")[::12]:
        screen = Screen(read_masses(case)[0].image)
        assert (len(screen.panes), screen.objection_to_searching) == (1, "")
        refused.append("negative" in Screen(image(255 - screen.image.pixels)).objection)
    assert np.mean(refused) > 0.6


def test_a_black_shadow_does_not_split_the_screen():
    shadowed = GREY.copy()
    shadowed[12:, 100:140] = 0
    (pane,) = Screen(image(shadowed)).panes
    assert pane.area.shape == GREY.shape


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("is_level", [True, False])
def test_a_drawn_line_does_not_split_the_screen(width, is_level):
    marked = ndimage.gaussian_filter(GREY, 1.5)
    marked[np.s_[100 : 100 + width, 20:220] if is_level else np.s_[20:180, 120 : 120 + width]] = 255
    assert len(Screen(image(marked)).panes) == 1


def test_doppler_and_elastography_are_told_apart():
    assert Screen(image(with_doppler(GREY, MASK))).flags == (DOPPLER,)
    assert Screen(image(with_calipers(GREY, MASK, (255, 255, 0), 7, 3))).flags == ()
    alone = Screen(image(with_elastogram(GREY)))
    assert alone.flags == (ELASTOGRAPHY,) and "elastogram" in alone.objection_to_searching
    beside = Screen(image(np.hstack([with_elastogram(GREY), np.dstack([sonogram(1)[0]] * 3)])))
    assert beside.flags == (SPLIT, ELASTOGRAPHY) and beside.searchable == beside.panes[1:]


@pytest.mark.parametrize("colour", [(255, 255, 0), (255, 200, 40), (0, 255, 255)])
@pytest.mark.parametrize(("arm", "thickness"), [(5, 1), (6, 2), (8, 3)])
def test_coloured_calipers_in_a_jpeg_are_not_doppler(colour, arm, thickness):
    assert Mass(image(as_jpeg(with_calipers(GREY, MASK, colour, arm, thickness))), MASK).flags == (CALIPERS,)


def test_dim_blurred_calipers_are_noticed():
    marked = with_calipers(GREY // 2, MASK, (170, 170, 170), 6, 2)[..., 0]
    assert has_calipers(image(ndimage.gaussian_filter(marked, 0.8)), MASK)


def test_real_calipers_are_noticed_and_real_tissue_has_none(shared_data):
    def marked(name, step):
        masses = (read_masses(case)[0] for case in read_cases(shared_data / "ultrasound" / name / "cases.csv")[::step])
        return sum(has_calipers(mass.image, mass.mask) for mass in masses)

    assert marked("bus_bra_sample", 1) >= 20
    assert marked("breast_usg", 8) == 0


def test_a_box_outside_the_scan_area_still_has_a_pane():
    screen = Screen(image(on_screen(GREY)))
    assert screen.pane_round(bounds(placed(MASK))) is screen.panes[0]
    assert screen.pane_round((slice(0, 9), slice(0, 9))).area.shape == screen.image.pixels.shape
    assert screen.pane_round((slice(50, 99), slice(100, 130))).box[0].start == 50
