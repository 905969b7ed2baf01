"""Choosing phases from headers and names alone."""

import random

import pytest
from hypothesis import given, strategies as st

from bsgi.reading.dce.names import read_name
from builders.mr_headers import SAGITTAL, exam_of, score_names, series


def keys(exam):
    assert not exam.problem
    return [volume.key for volume in exam.choice.phases]


def named(*names, **options):
    return [series(number, name, **options) for number, name in enumerate(names, 1)]


@pytest.mark.parametrize("half", [0, 1])
def test_real_series_names_get_their_role_or_a_request(shared_data, half):
    counts, _ = score_names(shared_data / "series_descriptions", half)
    wrong, asked = (sum(n for (_, verdict), n in counts.items() if verdict == kind) for kind in ("wrong", "asked"))
    assert counts.total() > 50
    assert wrong <= 0.05 * counts.total()
    assert asked < 0.2 * counts.total()


@pytest.mark.parametrize(
    "names",
    [
        ("T1 FS nativ", "T1 FS nach KM 1", "T1 FS nach KM 2"),
        ("AX VIBE PreContrast", "AX VIBE Post", "AX VIBE Post 2"),
        ("WATER: Ax Flex", "WATER: Ph1/Ax Flex", "WATER: Ph2/Ax Flex"),
        ("3D pre", "3D first pass", "3D second pass"),
        ("dyn_0", "dyn_1", "dyn_2"),
        ("Pre and Post 3D", "Ph1/Pre and Post 3D", "Ph2/Pre and Post 3D"),
    ],
)
def test_names_outrank_series_numbers(names):
    assert keys(exam_of(*(series(number, name) for number, name in zip((9, 2, 5), names, strict=True)))) == list("925")


@pytest.mark.parametrize(
    "name",
    ["3-plane Localizer", "dyn_SUB_MIP_TRA", "sdyn_eTHRIVE", "AX STIR", "FAT: Ph1/Flex", "t2_tse_tra", "CAD~ Peak"],
)
def test_other_kinds_of_series_are_set_aside(name):
    assert keys(exam_of(*named("dyn", name, "dyn", "dyn"))) == ["1", "3", "4"]


@pytest.mark.parametrize(
    "header",
    [
        {"echo_ms": 90},
        {"image_type": ("DERIVED", "PRIMARY", "SUB")},
        {"image_type": ("DERIVED", "SECONDARY")},
        {"sequence": ("SE",)},
        {"orientation": SAGITTAL},
        {"flip_degrees": 10, "repetition_ms": 9},
        {"thickness_mm": 10},
        {"centre": (0, 0, 90)},
    ],
)
def test_headers_set_aside_a_series_with_a_tempting_name(header):
    assert keys(exam_of(*named("dyn", "dyn", "dyn"), series(0, "dyn pre", **header))) == ["1", "2", "3"]


@pytest.mark.parametrize(("name", "number"), [("post 90s", None), ("post 3 min", None), ("post_3d", None), ("t1c2", 2)])
def test_times_and_dimensions_are_not_counts(name, number):
    assert (read_name(name).timing, read_name(name).post_number) == ("post", number)


@given(st.randoms(use_true_random=False))
def test_the_order_of_the_files_does_not_matter(rng):
    slices = [*series(4, "vibrant", volumes=4), *series(1, "scout"), *series(7, "sag +c", orientation=SAGITTAL)]
    assert keys(exam_of(random.Random(rng.random()).sample(slices, len(slices)))) == ["4:1", "4:2", "4:3"]


def test_the_clock_orders_unnamed_series_even_across_midnight():
    times = {3: 86_300, 1: 20, 2: 110}
    exam = exam_of(*(series(number, "fl3d", seconds=seconds) for number, seconds in times.items()))
    assert keys(exam) == ["3", "1", "2"]
    assert [row["seconds"] for row in exam.phase_rows()] == [0, 120, 210]


def test_the_last_series_without_contrast_agent_is_the_pre():
    assert keys(exam_of(*(series(number, "fl3d", contrast=number > 2) for number in range(1, 6)))) == ["2", "3", "4"]


def test_a_pre_series_and_a_series_of_posts():
    assert keys(exam_of(series(1, "pre"), series(2, "pre"), series(3, "post", volumes=3))) == ["2", "3:1", "3:2"]


def test_a_late_post_does_not_displace_a_dynamic_series():
    assert keys(exam_of(series(1, "dyn +C", volumes=5), series(2, "delayed post"))) == ["1:1", "1:2", "1:3"]


def test_copied_files_count_once():
    assert keys(exam_of(series(1, "dyn", volumes=3) * 2)) == ["1:1", "1:2", "1:3"]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (named("dyn 1st pass", "dyn 2nd pass", "dyn 3rd pass"), "the pre-contrast (pre) phase is missing"),
        (named("dyn pre", "dyn 2nd pass", "dyn 3rd pass"), "the first post-contrast (post1) phase is missing"),
        (named("pre", "post"), "the second post-contrast (post2) phase is missing"),
        ([series(1, "post", volumes=4)], "the pre-contrast (pre) phase is missing"),
        ([series(1, "dyn", volumes=4)[6:]], "the pre-contrast (pre) phase is missing"),
        ([[s for s in series(1, "dyn", volumes=4) if not 6 < s.instance <= 12]], "(post1) phase is missing"),
        ([series(1, "dyn", volumes=2)], "a phase is missing"),
        (named("scout", "t2"), "no series is a T1-weighted volume"),
        (named("pre", "post 1", "post 1", "post 2"), "could each be the first post-contrast"),
        (named("dyn", "dyn", volumes=3), "series 1 and 2 each hold a dynamic run"),
        ([series(1, "pre"), series(2, "dyn", volumes=4)], "could be the pre-contrast phase"),
        ([series(n, "dyn", volumes=3, centre=(x, 0, 0)) for n, x in ((1, 90), (2, -90))], "dynamic runs start at"),
        ([*named("pre", "post"), series(5, "tse dyn", volumes=3)], "spin echo or not fat-suppressed"),
        ([series(n, name, seconds=900 - n) for n, name in enumerate(["pre", "post 1", "post 2"])], "acquired after"),
        ([[s._replace(instance=1, uid=str(s.path)) for s in series(1, "dyn", volumes=3)]], "no header tells the order"),
    ],
)
def test_what_is_missing_or_ambiguous_is_named(study, message):
    assert message in exam_of(*study).problem


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        (9, "first post-contrast phase, series 1:2 (dyn), 1 slice is missing at slice 3 of 6, between images 8 and 10"),
        (18, "second post-contrast phase, series 1:3 (dyn), 1 of the 6 slices is missing at the end"),
        (1, "pre-contrast phase, series 1:1 (dyn), 1 of the 6 slices is missing at the end"),
    ],
)
def test_a_missing_slice_is_named(lost, message):
    assert message in exam_of([piece for piece in series(1, "dyn", volumes=4) if piece.instance != lost]).problem


def test_a_slice_missing_from_an_unused_phase_does_no_harm():
    assert keys(exam_of([piece for piece in series(1, "dyn", volumes=4) if piece.instance != 21])) == [
        "1:1",
        "1:2",
        "1:3",
    ]


@pytest.mark.parametrize(("shift", "message"), [((0, 0, 0.7), "not evenly spaced"), ((3, 0, 0), "shifted against")])
def test_slices_off_the_grid_are_refused(shift, message):
    slices = series(1, "dyn", volumes=3)
    slices = [
        s._replace(position=tuple(map(sum, zip(s.position, shift, strict=True)))) if s.instance % 6 == 3 else s
        for s in slices
    ]
    assert message in exam_of(slices).problem


def test_two_sagittal_slabs_are_one_volume():
    slices = series(1, "dyn", volumes=3, orientation=SAGITTAL)
    exam = exam_of(
        [s._replace(position=(s.position[0] - 20 * ((s.instance - 1) % 6 > 2), *s.position[1:])) for s in slices]
    )
    assert exam.reference.shape[0] == 16
    assert "the gap between two slabs is filled with zeros" in exam.flags


def test_the_user_can_change_the_choice():
    exam = exam_of(series(1, "pre"), series(2, "dyn", volumes=4))
    assert "--phases" in exam.problem
    assert keys(exam.with_phases("1, 2:1, 2:3")) == ["1", "2:1", "2:3"]
    assert "no volume '9'" in exam.with_phases("1,9,2:1").problem
    assert "not three different volumes" in exam.with_phases("1,1,2:1").problem


@pytest.mark.parametrize(
    ("options", "side", "flag"),
    [
        ({"laterality": "R", "centre": (-90, 0, 0)}, "R", ""),
        ({"centre": (90, 0, 0)}, "L", "position in the scanner"),
        ({"laterality": "R", "centre": (90, 0, 0)}, "R", "suggests L"),
        ({}, "", ""),
    ],
)
def test_the_side_of_one_breast_is_never_guessed_silently(options, side, flag):
    exam = exam_of(series(1, "dyn", volumes=3, length=30, orientation=SAGITTAL, **options))
    assert exam.side == side
    assert [flag in each for each in exam.flags] == [True] * bool(flag)


def test_a_laterality_tag_does_not_make_a_wide_exam_one_sided():
    assert exam_of(series(1, "dyn", volumes=3, laterality="L")).side == ""
