"""Matching outlines, and putting visits in order."""

import pytest
from hypothesis import given, strategies as st

from bsgi.visits.matching import Scan, match_lesions
from bsgi.visits.timeline import timelines


def scan(visit, view, *places, ids=()):
    found = Scan({"view": view, "side": "L"}, visit, is_volume=any(len(place) == 3 for place in places))
    for rank, place in enumerate(places, 1):
        found.add({"rank": rank, "lesion_id": ids[rank - 1] if ids else ""}, place, 15)
    return found


def ranks(*scans):
    return [[outline.row["rank"] for outline in lesion] for lesion in match_lesions(scans)]


def test_neighbours_that_move_together_are_not_swapped():
    assert ranks(scan(0, "CC", (50, 0), (50, 16)), scan(1, "CC", (50, 10), (50, 26))) == [[1, 1], [2, 2]]


def test_a_close_call_is_marked_and_a_clear_match_is_not():
    first, close, clear = scan(0, "CC", (50, 0)), scan(1, "CC", (50, 7), (50, -8)), scan(2, "CC", (50, 5))
    match_lesions([first, close])
    match_lesions([scan(0, "CC", (50, 0)), clear])
    assert [each.is_in_doubt for each in (*close.outlines, *clear.outlines)] == [True, False, False]


def test_a_later_visit_settles_which_outlines_of_two_views_belong_together():
    first = scan(0, "CC", (50, 0), (53, 40)), scan(0, "MLO", (52, 0), (51, -40))
    second = scan(1, "CC", (46, 0), (57, 40)), scan(1, "MLO", (46, 0), (57, -40))
    assert ranks(*first) == [[1, 2], [2, 1]]
    assert ranks(*first, *second) == [[1] * 4, [2] * 4]


def test_a_track_that_breaks_in_one_view_is_mended_by_the_other():
    oblique = [scan(0, "MLO", (50, 0)), scan(1, "MLO", (52, 35))]
    assert ranks(*oblique) == [[1], [1]]
    assert ranks(*oblique, scan(0, "CC", (50, 0)), scan(1, "CC", (50, 0))) == [[1] * 4]
    assert any(each.outlines[0].is_in_doubt for each in oblique)


def test_volumes_are_matched_whatever_their_plane():
    assert ranks(scan(0, "axial", (0, 0, 0), (0, 0, 40)), scan(1, "sagittal", (3, 2, 44))) == [[1], [2, 1]]


PLACES = st.lists(st.tuples(st.floats(0, 100), st.floats(-60, 60), st.sampled_from(["", "", "a", "b"])), max_size=4)


@given(st.lists(PLACES, min_size=4, max_size=4))
def test_every_outline_is_in_one_lesion_and_given_ids_are_obeyed(found):
    scans = [
        scan(at // 2, ("CC", "MLO")[at % 2], *(each[:2] for each in own), ids=[each[2] for each in own])
        for at, own in enumerate(found)
    ]
    lesions = match_lesions(scans)
    assert sorted(id(each) for lesion in lesions for each in lesion) == sorted(
        id(each) for one in scans for each in one.outlines
    )
    names = [name for lesion in lesions for name in {each.given_id for each in lesion} - {""}]
    assert len(names) == len(set(names)) == sum(any(each.given_id for each in lesion) for lesion in lesions)
    for lesion in lesions:
        assert any(each.given_id for each in lesion) or len({each.scan for each in lesion}) == len(lesion)


def order(*visits):
    rows = [{"patient": "p", "study": str(at), "visit": name, "date": day} for at, (name, day) in enumerate(visits)]
    return [["".join(row["study"] for row in visit.views) for visit in timeline] for timeline in timelines(rows)]


@pytest.mark.parametrize(
    "names",
    [
        ("10", "1", "2"),
        ("T2", "T0", "T1"),
        ("post", "Baseline", "mid"),
        ("pre-op", "pre", "cycle 2"),
        ("Follow-up 1", "pre", "post"),
    ],
)
@pytest.mark.parametrize("day", ["", "1900-01-01"])
def test_visits_without_true_dates_are_ordered_by_their_names(names, day):
    assert order(*((name, day) for name in names)) == [["1", "2", "0"]]


def test_visits_whose_order_is_unknown_stand_alone_and_one_day_is_one_visit():
    assert order(("week 6", ""), ("month 3", "")) == order(("A", ""), ("B", "")) == [["0"], ["1"]]
    assert order(("", "2026-03-01"), ("", ""), ("", "2026-01-01"), ("", "2026-03-01")) == [["2", "03"], ["1"]]


@pytest.mark.parametrize(("visit", "view"), [(0, "MLO"), (1, "CC")])
def test_a_weak_false_mark_does_not_take_the_place_of_a_lesion(visit, view):
    other = scan(visit, view, (52, 0), (56, 0))
    assert ranks(scan(0, "CC", (50, 0)), other)[0] == [1, 1]
    other.outlines[0].row["score"] = 0.2
    assert ranks(scan(0, "CC", (50, 0)), other)[0] == [1, 2]
