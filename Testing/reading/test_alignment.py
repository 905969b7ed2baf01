import numpy as np
import pytest
from hypothesis import given, strategies as st

from bsgi.reading import find_inputs, read_view
from bsgi.reading.alignment import align
from builders.nm_dicom import breast, item, write_nm

SPOT = (18, 15)
FLIPS = st.sampled_from([(), (0,), (1,)])


def orientations(second_rows=1, second_columns=1):
    return [
        item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        item(ImageOrientationPatient=[second_rows, 0, 0, 0, second_columns, 0]),
    ]


@given(st.integers(0, 999), FLIPS, st.integers(0, 3), st.sampled_from([1, 0.01, 300]))
def test_a_lesion_decides_an_otherwise_symmetric_view(seed, flip, turns, gain):
    top, bottom = (np.rot90(breast(seed + 1000 * head, spot=SPOT), turns) for head in (0, 1))
    found = align(top * 1.0, np.flip(bottom, flip) * float(gain), (2.5, 2.5))
    assert (found.flip, found.basis, found.flags) == (flip, "pixels", ())


@given(st.integers(0, 999), FLIPS)
def test_a_slanted_outline_decides_at_low_counts(seed, flip):
    top, bottom = (breast(seed + 1000 * head, spot=None, skew=0.1, counts=4) for head in (0, 1))
    assert align(top * 1.0, np.flip(bottom, flip) * 1.0).flip == flip


def test_heads_a_pixel_out_of_register_do_not_outvote_the_lesion():
    top, bottom = breast(0, spot=SPOT, shift=0.5), breast(1, spot=SPOT, shift=-0.5)
    assert align(top * 1.0, bottom * 1.0).flip == ()


def test_a_lesion_in_one_head_of_a_symmetric_view_is_flagged_and_not_moved(tmp_path):
    bottom = breast(1, spot=SPOT)
    view = read_view(
        write_nm(tmp_path / "cc.dcm", [breast(0, spot=None), bottom], DetectorInformationSequence=orientations())
    )
    assert np.array_equal(view.heads[1], bottom)
    assert "too symmetric" in view.flags[0]


@pytest.mark.parametrize(("flip", "stated"), [((0,), (1, -1)), ((0, 1), (-1, -1))])
def test_the_header_decides_what_the_pixels_cannot(tmp_path, flip, stated):
    bottom = breast(1, spot=SPOT)
    frames = [breast(0, spot=None), np.flip(bottom, flip)]
    view = read_view(write_nm(tmp_path / "cc.dcm", frames, DetectorInformationSequence=orientations(*stated)))
    assert np.array_equal(view.heads[1], bottom)
    assert (view.details["head_2_decided_by"], view.flags) == ("header", ())


def test_clear_pixels_overrule_the_header_and_say_so(tmp_path):
    frames = [breast(0, spot=SPOT), breast(1, spot=SPOT)]
    view = read_view(write_nm(tmp_path / "cc.dcm", frames, DetectorInformationSequence=orientations(-1)))
    assert np.array_equal(view.heads, frames)
    assert "the header says that head 2 is mirrored left-right" in view.flags[0]


def test_the_oblique_view_decides_for_a_symmetric_one(tmp_path):
    bottom = breast(1, spot=SPOT)
    write_nm(tmp_path / "cc.dcm", [breast(0, spot=None), bottom[::-1]])
    write_nm(tmp_path / "mlo.dcm", [breast(2, skew=0.3), breast(3, skew=0.3)[::-1]])
    view = find_inputs([tmp_path])[0].read()
    assert np.array_equal(view.heads[1], bottom)
    assert (view.details["head_2_decided_by"], view.flags) == ("other views", ())


def test_time_frames_are_aligned_too(tmp_path):
    frames = np.array([[breast(head * 2 + time, skew=0.3) for time in (0, 1)] for head in (0, 1)])
    view = read_view(write_nm(tmp_path / "view.dcm", [[frames[0], frames[1, ..., ::-1]]]))
    assert np.array_equal(view.time_frames, frames.sum(axis=0))


@pytest.mark.parametrize("second", [np.zeros((64, 64)), breast(1).T])
def test_heads_that_show_different_things_are_flagged(second):
    assert align(breast(0) * 1.0, second * 1.0).flags == ("the two heads do not show the same outline",)
