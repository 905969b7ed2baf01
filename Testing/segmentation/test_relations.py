from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from bsgi.reading import Geometry
from bsgi.segmentation import Breast, measure, relate
from builders.breasts import breast_view, disc

FIRST = datetime(2020, 1, 10, 9)


def scan(name, spots=(), study="1", **facts):
    side, view = name.split()
    facts = {"patient": "p", "acquired": FIRST, "duration_s": 480, "source": f"{name} {study}"} | facts
    return breast_view(spots, side=side, view=view, study=study, **facts), [disc(*spot) for spot in spots]


def related(*scans):
    views, lesions = [], []
    for view, masks in scans:
        measured = measure(Breast(view), masks)
        views.append(
            {name: getattr(view, name) for name in ("source", "patient", "study", "side", "view")} | dict(measured.view)
        )
        lesions += [{"source": view.source, "rank": rank, **row} for rank, row in enumerate(measured.lesions, 1)]
    return relate([*views, {"source": "refused", "lesion_count": None}], lesions)


def test_lesions_pair_by_their_distance_behind_the_nipple():
    result = related(
        scan("L CC", [(30, 35, 16), (-20, 85, 14)]),
        scan("L MLO", [(15, 88, 14), (-45, 31, 16), (0, 58, 10)]),
        scan("R MLO", [(30, 35, 16)]),
    )
    assert [row["paired_rank"] for row in result.lesions] == [2, 1, 2, 1, None, None]
    assert [row["conners_type"] for row in result.lesions] == ["mass"] * 4 + [None] * 2
    assert result.lesions[0]["paired_source"] == "L MLO 1"
    assert result.breasts["p", "1", "", "L"]["lesion_count"] == 3


def test_lesions_far_apart_or_of_unknown_breasts_are_not_paired():
    spot = [(0, 40, 14)]
    uncalibrated = [
        (replace(view, geometry=Geometry()), masks) for view, masks in (scan("L CC", spot), scan("L MLO", spot))
    ]
    for scans in (
        (scan("L CC", spot), scan("L MLO", [(0, 90, 14)])),
        (scan("L CC", spot), scan("L MLO", spot, patient="q")),
        (scan("L CC", spot, patient="", study=""), scan("L MLO", spot, patient="", study="")),
        uncalibrated,
    ):
        assert [row["paired_rank"] for row in related(*scans).lesions] == [None, None]


def test_change_is_against_the_previous_study_whatever_the_order_given():
    later = scan("L CC", [(24, 63, 14), (-40, 40, 12)], "2", acquired=FIRST + timedelta(days=90), contrast=0.5, seed=1)
    earlier = scan("L CC", [(-10, 100, 12), (20, 60, 20)])
    result = related(later, earlier)
    shrunk, new, *old = result.lesions
    assert (shrunk["change"], shrunk["prior_source"], shrunk["prior_rank"], shrunk["days_since_prior"]) == (
        "seen before",
        "L CC 1",
        2,
        90,
    )
    assert shrunk["area_ratio_to_prior"] == later[1][0].sum() / earlier[1][1].sum()
    assert shrunk["diameter_change_mm"] == pytest.approx(-6, abs=1.5)
    assert shrunk["tbr_mean_ratio_to_prior"] == pytest.approx(shrunk["tbr_mean"] / old[1]["tbr_mean"])
    assert shrunk["tbr_mean_ratio_to_prior_ci95_high"] < 1
    assert [row["change"] for row in (new, *old)] == ["new", None, None]
    assert [result.breasts["p", study, "", "L"]["lesions_gone"] for study in "12"] == [None, 1]


def test_studies_without_a_date_or_a_patient_are_not_compared():
    for facts in ({"acquired": None}, {"patient": ""}):
        scans = [
            scan("L CC", [(20, 60, 16)], str(day), **{"acquired": FIRST + timedelta(day)} | facts) for day in (1, 2)
        ]
        assert [row["change"] for row in related(*scans).lesions] == [None, None]


def test_asymmetry_allows_for_duration_and_decay():
    half_life_later = FIRST + timedelta(hours=6.0067)
    result = related(scan("L CC", counts=60), scan("R CC", counts=40, seed=1, duration_s=960, acquired=half_life_later))
    left, right = (result.breasts["p", "1", "", side] for side in "LR")
    assert left["left_right_ratio_ci95_low"] < 1.5 < left["left_right_ratio_ci95_high"]
    assert left["asymmetry_percent"] == right["asymmetry_percent"] == pytest.approx(40, abs=1.5)
    assert left["background_mean"] == pytest.approx(62, rel=0.03)


def test_asymmetry_needs_like_views_of_counts():
    for other in (scan("R MLO"), scan("R CC", are_counts=False), scan("R CC", duration_s=None)):
        assert related(scan("L CC"), other).breasts["p", "1", "", "L"]["left_right_ratio"] is None
    untimed = related(scan("L CC", duration_s=None), scan("R CC", duration_s=None))
    assert untimed.breasts["p", "1", "", "L"]["left_right_ratio"] == pytest.approx(1)
