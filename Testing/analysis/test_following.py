"""Each lesion's ID and response over a patient's visits."""

from dataclasses import replace
from datetime import timedelta
from math import exp

import numpy as np
import pytest
from PIL import Image

import bsgi
from bsgi.analysis.following.breasts import followed_breasts
from bsgi.analysis.following.response import response_rows
from bsgi.analysis.following.sites import Sites
from bsgi.analysis.store import StudyIndex
from bsgi.cohorts import Journal
from bsgi.features.uptake.ratios import DECAY_PER_S
from bsgi.reading import Geometry
from bsgi.ultrasound.phantom import sonogram
from builders.cohort_studies import rows_of, write_rows
from builders.therapy import FIRST, visit, write_series

BOTH = ("CC", "MLO")
A, B = (25, 55, 18), (-35, 85, 16)


def analysed(inputs, folder):
    return bsgi.analyze(inputs, folder / "out", steps="segment").out


def response(inputs, folder, *columns):
    rows = rows_of(analysed(inputs, folder) / "response.csv")
    return [tuple(row[name] for name in columns) for row in rows] if columns else rows


def test_a_lesion_reads_baseline_smaller_gone_whatever_the_order_of_the_files(tmp_path):
    views = [*visit(2, [], BOTH, shift=-3), *visit(0, [(20, 60, 30)], BOTH), *visit(1, [(20, 60, 18)], BOTH, shift=4)]
    first, second, last = rows = response(views, tmp_path)
    assert [(row["lesion_id"], row["date"], row["change"]) for row in rows] == [
        ("P-L1", "2026-01-01", "baseline"),
        ("P-L1", "2026-03-02", "smaller"),
        ("P-L1", "2026-05-01", "gone"),
    ]
    assert [float(row["size_mm"]) for row in rows] == pytest.approx([30, 18, 0], abs=2.5)
    assert (second["size_exceeds_noise"], second["days_since_baseline"], second["views"]) == ("True", "60", "CC; MLO")
    assert float(first["uptake_at_site"]) == pytest.approx(float(first["tbr_mean"]), rel=0.01)
    assert float(last["uptake_at_site"]) == pytest.approx(1, abs=0.08)
    assert {row["lesion_id"] for row in rows_of(tmp_path / "out/lesions.csv")} == {"P-L1"}


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [(30, 24, "stable"), (30, 19, "smaller"), (30, 34, "stable"), (30, 38, "larger"), (10, 13.5, "stable")],
)
def test_a_change_must_pass_recist_and_the_noise_of_an_outline(tmp_path, before, now, change):
    spots = [[(20, 60, size)] for size in (before, now)]
    table = write_series(tmp_path, [*visit(0, spots[0]), *visit(1, spots[1])], spots)
    assert response(table, tmp_path, "change") == [("baseline",), (change,)]


@pytest.mark.parametrize("wide", [0, 1])
def test_an_automatic_outline_that_runs_out_into_plain_tissue_is_no_change(tmp_path, monkeypatch, wide):
    monkeypatch.setattr("bsgi.analysis.following.response._is_the_users", lambda scan: False)
    views = [*visit(1 - wide, [(20, 60, 15)]), *visit(wide, [])]
    table = write_series(tmp_path, views, [[(20, 60, 15)], [(20, 60, 60)]])
    assert response(table, tmp_path, "change", "size_mm", "flag_codes")[1] == ("cannot tell", "", "mostly_tissue")


def test_lesions_come_go_and_return_each_under_its_own_id(tmp_path):
    views = [*visit(0, [A], BOTH), *visit(1, [B], BOTH, shift=3), *visit(2, [B, A], BOTH, shift=-3)]
    assert response(views, tmp_path, "lesion_id", "visit_number", "change", "flag_codes") == [
        ("P-L1", "1", "baseline", ""),
        ("P-L1", "2", "gone", "may_have_moved"),
        ("P-L1", "3", "stable", "regrown"),
        ("P-L2", "2", "new", "may_have_moved"),
        ("P-L2", "3", "stable", ""),
    ]


def test_a_lesion_that_changes_sides_may_be_in_a_mislabelled_image(tmp_path):
    views = [*visit(0, [A]), *visit(0, [], side="R"), *visit(1, []), *visit(1, [A], side="R")]
    assert response(views, tmp_path, "change", "flag_codes")[1:] == [
        (each, "may_have_moved") for each in ("gone", "new")
    ]


def test_a_lesion_that_went_earlier_casts_no_doubt_on_a_new_one(tmp_path):
    views = [*visit(0, [A]), *visit(1, []), *visit(2, [B])]
    assert response(views, tmp_path, "change", "flag_codes")[1:] == [("gone", ""), ("gone", ""), ("new", "")]


def test_lesions_that_grow_together_have_not_gone(tmp_path):
    spots = [[(14, 55, 16), (-14, 55, 16)], [(0, 55, 48)]]
    table = write_series(tmp_path, [*visit(0, spots[0]), *visit(1, spots[1])], spots)
    later = set(response(table, tmp_path, "change", "flag_codes")[1::2])
    assert later == {("larger", "match_in_doubt"), ("cannot tell", "merged")}


def test_a_lesion_that_has_slipped_out_of_the_field_is_smaller_with_a_doubt(tmp_path):
    spots = [[(0, 18, 30)], [(0, -2, 22)]]
    table = write_series(tmp_path, [*visit(0, spots[0]), *visit(1, spots[1])], [spots[0], [(0, 2, 16)]])
    change, codes = response(table, tmp_path, "change", "flag_codes")[1]
    assert (change, "at_the_edge" in codes) == ("smaller", True)


@pytest.mark.parametrize(
    ("first", "left", "said"),
    [(12, 0, ("gone", "may_remain")), (24, 0.6, ("cannot tell", "trace_remains")), (24, 0, ("gone", ""))],
)
def test_a_lesion_may_not_have_gone_if_it_was_small_or_left_a_trace(tmp_path, monkeypatch, first, left, said):
    from bsgi.segmentation.outlining import Segmentation

    masks = Segmentation.masks.fget
    monkeypatch.setattr(Segmentation, "masks", property(lambda s: masks(s) if s.breast.view.study == "S0" else []))
    views = [*visit(0, [(25, 55, first)], BOTH), *visit(1, [(25, 55, first)], BOTH, contrast=left)]
    assert response(views, tmp_path, "change", "flag_codes")[1] == said
    assert ("1 shrunk or gone" in (tmp_path / "out/waterfall.svg").read_text("utf-8")) == bool(left)


def test_visits_that_cannot_be_put_in_order_say_so(tmp_path):
    table = write_series(tmp_path, [*visit(0, [A]), *visit(1, [A])], date=["03/04/2020", "05/06/2020"])
    assert response(table, tmp_path, "change", "flag_codes") == [("baseline", "order_unknown")] * 2


def test_a_weak_outline_that_comes_and_goes_may_be_normal_tissue(tmp_path):
    out = analysed([*visit(0, []), *visit(1, [A]), *visit(2, [])], tmp_path)
    (records,) = StudyIndex.load(out).patients(out)
    for score, is_weak in ((0.2, True), (0.9, False)):
        records[1].lesions[0]["score"] = score
        with Journal(tmp_path / f"journal{score}", None) as journal:
            rows = response_rows(followed_breasts(records), Sites(out, journal))
        assert [(row["change"], "weak_outline" in row["flag_codes"]) for row in rows] == [
            ("new", is_weak),
            ("gone", is_weak),
        ]


@pytest.mark.parametrize(("first", "second"), [(0, 1), (1, 0)])
def test_a_change_in_one_view_alone_cannot_be_told(tmp_path, first, second):
    views = [*visit(first, [A], BOTH), *visit(second, [A]), *visit(second, [(*A[:2], 36)], ("MLO",))]
    assert response(views, tmp_path, "change", "size_mm", "flag_codes")[1] == ("cannot tell", "", "views_differ")


def test_unlike_growth_in_both_views_is_flagged_growth(tmp_path):
    views = [*visit(0, [A], BOTH), *visit(1, [(*A[:2], 26)]), *visit(1, [(*A[:2], 48)], ("MLO",))]
    assert response(views, tmp_path, "change", "flag_codes")[1] == ("larger", "views_differ")


@pytest.mark.parametrize(("wide", "change"), [(0, "smaller"), (1, "larger")])
def test_a_change_that_rests_on_a_wide_outline_with_a_low_score_cannot_be_told(tmp_path, wide, change):
    out = analysed([*visit(wide, [(*A[:2], 36)]), *visit(1 - wide, [A])], tmp_path)
    (records,) = StudyIndex.load(out).patients(out)
    widest = max((lesion for record in records for lesion in record.lesions), key=lambda row: row["diameter_mm"])
    for score, expected in ((0.2, "cannot tell"), (0.9, change)):
        widest["score"] = score
        with Journal(tmp_path / f"journal{score}", None) as journal:
            assert response_rows(followed_breasts(records), Sites(out, journal))[1]["change"] == expected


def test_a_change_in_a_poor_image_says_so(tmp_path):
    (later,) = visit(1, [A])
    thinned = replace(later, heads=(np.random.default_rng(0).binomial(later.heads[0].astype(int), 0.02).astype(float),))
    table = write_series(tmp_path, [*visit(0, [A]), thinned], [[A], [(*A[:2], 40)]])
    rows = rows_of(bsgi.analyze(table, tmp_path / "out", steps="detect,segment").out / "response.csv")
    assert (rows[1]["change"], rows[1]["flag_codes"]) == ("larger", "poor_image")


def test_a_breast_that_was_not_imaged_has_neither_gone_nor_new_lesions(tmp_path):
    views = [*visit(0, [A]), *visit(1, [A], side="R"), *visit(2, [], ("MLO",))]
    assert response(views, tmp_path, "lesion_id", "change", "flag_codes") == [
        ("P-L1", "baseline", ""),
        *[("P-L1", "not imaged", "no_image")] * 2,
        ("P-R1", "baseline", "not_compared"),
        ("P-R1", "not imaged", "no_image"),
    ]


def test_a_place_that_is_cut_off_by_the_field_is_not_imaged(tmp_path):
    (later,) = visit(1, [])
    views = [*visit(0, [(0, 30, 16)]), replace(later, heads=(later.heads[0][:, 18:],))]
    assert response(views, tmp_path, "change") == [("baseline",), ("not imaged",)]


def test_a_lesion_that_the_search_missed_is_neither_gone_nor_new(tmp_path, monkeypatch):
    from bsgi.segmentation.outlining import Segmentation

    masks = Segmentation.masks.fget
    blind = property(lambda search: masks(search) if search.breast.view.study == "S1" else [])
    monkeypatch.setattr(Segmentation, "masks", blind)
    views = [view for number in range(3) for view in visit(number, [A], shift=2 * number)]
    assert response(views, tmp_path, "change", "flag_codes") == [
        ("baseline", "earlier_uptake"),
        ("cannot tell", "uptake_remains"),
    ]
    assert [row["change"] for row in rows_of(tmp_path / "out/lesions.csv")] == [""]


def test_the_users_word_that_a_lesion_has_gone_stands_with_a_flag(tmp_path):
    table = write_series(tmp_path, [*visit(0, [A]), *visit(1, [A])], [[A], []])
    assert response(table, tmp_path, "change", "flag_codes")[1] == ("gone", "uptake_remains")


@pytest.mark.parametrize("turn", [np.fliplr, np.rot90, lambda pixels: np.rot90(pixels, 2)])
def test_a_lesion_keeps_its_id_on_a_camera_that_stores_images_another_way_round(tmp_path, turn):
    (later,) = visit(1, [A], pixel_mm=3.2)
    views = [*visit(0, [A]), replace(later, heads=(turn(later.heads[0]).copy(),))]
    assert response(views, tmp_path, "lesion_id", "change") == [("P-L1", "baseline"), ("P-L1", "stable")]


def test_without_a_pixel_size_a_lone_lesion_is_matched_in_doubt_and_never_gone(tmp_path):
    views = [replace(view, geometry=Geometry()) for view in (*visit(0, [A]), *visit(1, [A]), *visit(2, []))]
    assert response(views, tmp_path, "lesion_id", "change", "flag_codes") == [
        ("P-L1", "baseline", ""),
        ("P-L1", "", "no_size; match_in_doubt"),
        ("P-L1", "not imaged", "no_place"),
    ]


def test_an_id_that_is_changed_in_the_table_is_kept_for_good(tmp_path):
    far = (-10, 60, 18)
    views = [*visit(0, [A]), *visit(1, [far]), *visit(2, [far])]
    table = write_series(tmp_path / "in", views[:2])
    assert response(table, tmp_path, "change") == [("baseline",), ("gone",), ("new",)]
    rows = rows_of(tmp_path / "out/lesions.csv")
    write_rows(tmp_path / "out/lesions.csv", [row | {"lesion_id": "P-L1"} for row in rows])
    assert response(table, tmp_path, "lesion_id", "change") == [("P-L1", "baseline"), ("P-L1", "stable")]
    assert rows_of(tmp_path / "out/lesions.csv")[1]["change"] == "seen before"
    write_series(tmp_path / "in", views)
    assert response(table, tmp_path, "lesion_id") == [("P-L1",)] * 3
    next((tmp_path / "out/corrections").glob("*.ids.json")).write_text("{}")
    with pytest.raises(bsgi.BSGIError, match="holds no lesion IDs"):
        analysed(table, tmp_path)


def test_ids_in_the_cases_table_overrule_the_places(tmp_path):
    views, spots = [*visit(0, [A]), *visit(1, [A]), *visit(2, [B])], [[A], [A], [B]]
    table = write_series(tmp_path, views, spots, lesion_id=["index", "other", "index"])
    assert response(table, tmp_path, "lesion_id", "change")[:3] == [
        ("index", "baseline"),
        ("index", "gone"),
        ("index", "stable"),
    ]


def test_a_sonogram_follows_a_lone_mass_in_doubt_and_never_calls_it_gone(tmp_path):
    rows = []
    for number, pixel_mm in enumerate((0.2, 0.1, 0.1)):
        for name, pixels in zip(("image", "mask"), sonogram(3, has_mass=number < 2), strict=True):
            Image.fromarray(np.roll(pixels, number, axis=1)).save(tmp_path / f"{name}{number}.png")
        cells = {"image": f"image{number}.png", "mask": f"mask{number}.png", "pixel_mm": pixel_mm}
        rows.append(cells | {"patient": "P", "side": "R", "visit": f"T{number}", "modality": "ultrasound"})
    assert response(write_rows(tmp_path / "cases.csv", rows), tmp_path, "lesion_id", "change", "flag_codes") == [
        ("P-R1", "baseline", ""),
        ("P-R1", "smaller", "match_in_doubt"),
        ("P-R1", "not imaged", "no_place"),
    ]


@pytest.mark.parametrize(("left", "is_outlined"), [(0.5, True), (0, False)])
def test_washout_allows_for_decay_and_duration_even_if_nothing_is_left_to_outline(tmp_path, left, is_outlined):
    counts = 2 * 400 * exp(-DECAY_PER_S * 7200)
    later = {"acquired": FIRST + timedelta(hours=2), "duration_s": 960, "counts": counts, "contrast": 1.5 * left}
    views = [
        *visit(0, [A], counts=400, duration_s=480, phase="early"),
        *visit(0, [A], shift=3, phase="delayed", **later),
    ]
    assert response(views, tmp_path, "change") == [("baseline",)]
    rows = rows_of(tmp_path / "out/lesions.csv")
    assert len(rows) == 1 + is_outlined
    for row in rows:
        assert float(row["washout_percent"]) == pytest.approx(100 * (1 - left), abs=5)
        assert 0 < float(row["washout_percent_ci95_high"]) - float(row["washout_percent"]) < 3
        assert float(row["tbr_mean_delayed_over_early"]) < 0.8


def test_a_runs_cases_table_keeps_the_site_under_any_usual_heading(tmp_path):
    table = write_series(tmp_path, visit(0, [A]), Hospital=["North"], Surgeon=["Dr X"])
    (row,) = rows_of(analysed(table, tmp_path) / "cases.csv")
    assert (row["Hospital"], "Surgeon" in row) == ("North", False)
