import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import ndimage

from bsgi.errors import InputError, UnsuitableError
from bsgi.reading import Geometry, Image, Segment, grey_and_colour
from bsgi.reading.overlays import CALIPERS, DOPPLER, _swept
from bsgi.ultrasound import lexicon
from bsgi.ultrasound.mass import Mass, masses_of, radiomics
from bsgi.ultrasound.phantom import sonogram
from builders.sonograms import with_calipers, with_doppler

GREY, MASK = sonogram()
ROWS, COLUMNS = np.indices(MASK.shape)


def image(pixels=GREY, spacing=None):
    grey, colour = grey_and_colour(pixels) if pixels.shape[-1] == 3 else (pixels.astype(np.float32), None)
    return Image(grey, Geometry(spacing), colour=colour)


def parts(mask, pixels=GREY):
    return masses_of(image(pixels), [Segment("mass", mask)], "mask.png")


def distance(first, second):
    return np.median(np.abs(np.subtract(list(first.descriptors.values()), list(second.descriptors.values()))))


def test_an_ellipse_has_its_analytic_shape():
    found = Mass(image(), np.hypot((ROWS - 80) / 20, (COLUMNS - 120) / 40) < 1).descriptors
    for name in ("orientation_moments", "orientation_depth_to_width"):
        assert np.exp(found[name]) == pytest.approx(0.5, abs=0.02)
    assert np.exp(found["orientation_elongation"]) == pytest.approx(2, abs=0.05)
    assert found["orientation_tilt"] < 0.01 and found["shape_notched_share"] == 0


@pytest.mark.parametrize(
    ("malignant", "words"),
    [
        (False, {"shape": "oval", "orientation": "parallel", "margin": "circumscribed"}),
        (True, {"shape": "irregular", "margin": "not circumscribed", "posterior": "shadowing"}),
    ],
)
def test_the_lexicon_names_what_the_phantom_shows(malignant, words):
    grey, mask = sonogram(0, malignant)
    assert words.items() <= lexicon.findings(Mass(image(grey), mask).descriptors).items()


@pytest.mark.parametrize(
    ("level", "word"), [(2, "anechoic"), (60, "hypoechoic"), (115, "isoechoic"), (190, "hyperechoic")]
)
def test_echo_pattern_is_relative_to_the_surroundings(level, word):
    assert lexicon.findings(Mass(image(np.where(MASK, level, 120)), MASK).descriptors)["echo"] == word


def test_what_lies_beyond_the_image_is_not_seen():
    bottom = np.flatnonzero(MASK.any(axis=1))[-1]
    mass = Mass(image(GREY[:bottom]), MASK[:bottom])
    assert lexicon.findings(mass.descriptors)["posterior"] == "not seen"
    assert mass.flags == ("the lesion reaches the edge of the image",)


@settings(max_examples=5)
@given(st.floats(0.01, 300))
def test_gain_drops_out(gain):
    assert Mass(image(GREY * gain), MASK).descriptors == pytest.approx(Mass(image(), MASK).descriptors, abs=2e-3)


def test_zoom_mirroring_and_oblong_pixels_change_little_beside_another_mass():
    mass = Mass(image(), MASK)
    unlike = distance(mass, Mass(image(sonogram(0, True)[0]), sonogram(0, True)[1]))
    same = [
        Mass(image(ndimage.zoom(GREY, 2, grid_mode=True, mode="nearest")), MASK.repeat(2, 0).repeat(2, 1)),
        Mass(image(GREY[:, ::-1]), MASK[:, ::-1]),
        Mass(image(GREY.repeat(2, axis=0), (0.05, 0.1)), MASK.repeat(2, axis=0)),
    ]
    assert max(distance(mass, other) for other in same) < unlike / 8


def test_radiomics_needs_no_pixel_size_and_squares_the_pixels():
    plain, sized, oblong = radiomics(
        [
            Mass(image(), MASK),
            Mass(image(spacing=(0.1, 0.1)), MASK),
            Mass(image(GREY.repeat(2, axis=0), (0.05, 0.1)), MASK.repeat(2, axis=0)),
        ]
    )
    assert plain == pytest.approx(sized, nan_ok=True)
    assert oblong["shape_area_px2"] == pytest.approx(plain["shape_area_px2"], rel=0.02)


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 255, 0), (0, 255, 0)])
@pytest.mark.parametrize(("arm", "thickness"), [(4, 1), (7, 3)])
def test_calipers_are_named_and_painted_out(colour, arm, thickness):
    marked = Mass(image(with_calipers(GREY, MASK, colour, arm, thickness)), MASK)
    assert marked.flags == (CALIPERS,)
    assert marked.cleaned.grey[MASK].max() <= GREY[ndimage.maximum_filter(MASK, 15)].max()


def test_doppler_is_named_only_in_the_lesion():
    assert Mass(image(with_doppler(GREY, MASK)), MASK).flags == (DOPPLER,)
    beside = np.repeat(GREY[..., None], 3, axis=2)
    beside[70:80, 175:185] = (220, 30, 30)
    assert Mass(image(beside), MASK).flags == ()


def test_a_calcification_is_no_caliper():
    assert Mass(image(np.where(np.hypot(ROWS - 80, COLUMNS - 120) < 4, 255, GREY)), MASK).flags == ()


def test_specks_are_dropped_and_holes_filled():
    untidy = MASK & ~ndimage.binary_erosion(MASK, iterations=2)
    untidy[5:10, 5:10] = True
    [mass] = parts(untidy)
    assert np.array_equal(mass.mask, MASK)


@pytest.mark.parametrize(
    ("mask", "size"), [(ROWS < 0, 0), (ROWS + COLUMNS == 0, 1), ((ROWS == 9) & (COLUMNS < 5), 5), (ROWS == 9, 240)]
)
def test_too_small_a_mask_is_refused_with_its_size_and_the_minimum(mask, size):
    with pytest.raises(InputError, match=f"'mass' has {size} pixels. A mass needs 30"):
        parts(mask)


@pytest.mark.parametrize(
    ("mask", "pixels", "error", "cause"),
    [
        (ROWS >= 0, GREY, UnsuitableError, "fills the image"),
        (MASK, GREY * 0, UnsuitableError, "blank"),
        (MASK, GREY * np.nan, InputError, "not finite"),
        (MASK.T, GREY, InputError, "the mask is 240 x 200"),
        ((ROWS % 20 < 10) & (COLUMNS % 20 < 10), GREY, InputError, "120 parts"),
        (np.stack([MASK, MASK]), np.stack([GREY, GREY]), InputError, "spans 2 frames"),
    ],
)
def test_what_cannot_be_described_says_why(mask, pixels, error, cause):
    with pytest.raises(error, match=cause):
        parts(mask, pixels)


def test_in_a_clip_the_outlined_frame_is_used():
    [mass] = parts(np.stack([MASK & False, MASK]), np.stack([GREY // 2, GREY]))
    assert np.array_equal(mass.image.pixels, GREY)


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_any_scribble_gives_descriptors_or_a_refusal(seed):
    rng = np.random.default_rng(seed)
    blobs = ndimage.gaussian_filter(rng.normal(size=MASK.shape), rng.uniform(1, 25, 2))
    try:
        mass = parts(blobs > np.quantile(blobs, rng.uniform(0.3, 0.999)))[-1]
    except InputError:
        return
    assert not np.isinf(list(mass.descriptors.values())).any()
    assert np.isfinite(mass.descriptors["shape_hollowness"])


@given(st.integers(0, 1000), st.integers(1, 12))
def test_the_quick_filters_equal_scipys(seed, reach):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(1, 30, 2))
    assert (_swept(np.maximum, image, reach) == ndimage.maximum_filter(image, 2 * reach + 1)).all()
    assert (_swept(np.minimum, image, reach, (1,)) == ndimage.minimum_filter(image, (1, 2 * reach + 1))).all()
