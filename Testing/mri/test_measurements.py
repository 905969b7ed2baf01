"""Functional tumour volume, kinetics from every phase, and the lesion in a box or at a click."""

from dataclasses import replace

import numpy as np
import pytest

from bsgi.errors import InputError
from bsgi.mri import EnhancingRegion, FTVThresholds, Phases, measure_region, outline_at, outline_in_box
from bsgi.reading import Geometry
from bsgi.reading.dce.grids import block_mean

CUBE, BOX = np.s_[10:20, 10:20, 10:20], np.s_[5:28, 5:28, 5:28]


def block(*signals):
    """Tissue of signal 100 in 1 mm voxels, round a cube of 1 ml with these signals after contrast."""
    pre, *posts = np.full((len(signals) + 1, 30, 30, 30), 100, np.float32)
    for post, signal in zip(posts, signals, strict=True):
        post[CUBE] = signal
    return Phases(pre, *posts[:2], Geometry((1.0, 1.0, 1.0)), later=tuple(posts[2:]))


def measured(phases, **thresholds):
    return measure_region(EnhancingRegion(CUBE, np.ones((10, 10, 10), bool)), phases, FTVThresholds(**thresholds))


def test_each_threshold_of_the_functional_volume_counts():
    phases = block(200, 180)
    phases.post1[10, 10:20, 10:20] = 169  # just under 70%
    phases.pre[11, 10:20, 10:20] = 50  # darker than the background
    phases.post2[12, 10:20, 10:20] = 300  # an SER of 0.5
    assert measured(phases).ftv_ml == pytest.approx(0.8)
    assert measured(phases, enhancement=60, background=40).ftv_ml == pytest.approx(1)
    assert measured(phases, ratio=0.9).ftv_ml == pytest.approx(0.7)
    assert measured(phases, neighbours=26).ftv_ml == pytest.approx(6 * 8 * 8 / 1000)


def test_in_a_box_all_that_passes_counts_but_a_lone_voxel():
    phases = block(200, 180)
    for post in phases.posts:
        post[23:25, 23:25, 23:25] = post[7, 7, 7] = 200
    row = measure_region(outline_in_box(phases, BOX), phases)
    assert (row.volume_ml, row.ftv_ml) == pytest.approx((1, 1.008))


@pytest.mark.parametrize(("given", "says"), [({"ratio": -1}, "from 0 to 5"), ({"pe": 70}, "no FTV threshold 'pe'")])
def test_a_wrong_threshold_is_named(given, says):
    with pytest.raises(InputError, match=says):
        FTVThresholds.of(given)


def test_the_late_phase_is_chosen_by_its_time_or_else_is_the_last():
    phases = block(200, 220, 205, 150)
    assert (measured(phases).late_phase, measured(phases).curve) == (4, "washout")
    row = measured(replace(phases, seconds=(90, 200, 440, 900)))
    assert (row.late_phase, row.curve, row.peak_phase, row.time_to_peak_s) == (3, "plateau", 2, 200)
    assert (row.signal_enhancement_ratio, row["enhancement_post4_percent"]) == pytest.approx((100 / 105, 50))


def test_a_box_or_a_click_gives_a_faint_lesion_and_nothing_in_still_tissue():
    phases = block(135, 140)
    for region in (outline_in_box(phases, BOX), outline_at(phases, (11, 12, 18))):
        assert region.volume_ml(phases) == pytest.approx(1, rel=0.05)
    assert outline_in_box(phases, np.s_[22:30, 22:30, 22:30]) is None
    assert outline_at(phases, (27, 27, 27)) is None


def test_a_large_volume_has_the_block_means_of_its_parts():
    volume = np.random.default_rng(0).integers(0, 999, (35, 258, 257)).astype(np.float32)
    expected = volume[:34, :256, :256].reshape(17, 2, 64, 4, 128, 2).mean(axis=(1, 3, 5))
    np.testing.assert_array_equal(block_mean(volume, (2, 4, 2)), expected, strict=True)
