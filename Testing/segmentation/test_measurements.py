import json
import pickle
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy import integrate

from bsgi.errors import InputError
from bsgi.features.uptake.breast import given_view
from bsgi.features.uptake.ratios import measure_uptake
from bsgi.reading import Geometry, View, read_view, write_nrrd
from bsgi.segmentation import COLUMN_HELP, Breast, OutlineSettings, measure, relate, segment
from bsgi.simulation import simulate_patient
from builders.breasts import breast_view, disc, expected_counts, positions

SPOT = (20, 60, 16)
RATIOS = ("tbr_mean", "tbr_max", "tbr_high", "tbr_three_region", "cov")
INJECTED = datetime(2020, 3, 1, 9)


def row_of(view, mask=None, **options):
    return measure(Breast(view), [disc(*SPOT) if mask is None else mask], **options).lesions[0]


def test_ratios_follow_their_definitions():
    pixels, mask = np.full((60, 60), 100.0), np.zeros((60, 60), bool)
    mask[30:32, 30:35] = True
    pixels[mask] = 110 + 4 * np.arange(10)
    row = row_of(given_view(pixels, (3, 3)), mask)
    assert [row[name] for name in RATIOS] == pytest.approx([1.28, 1.46, 1.42, 1.46, np.std(pixels[mask]) / 128])
    assert measure_uptake(pixels, mask, (3, 3)) == {name: row[name] for name in RATIOS}


def test_measurements_are_fields_and_also_a_row():
    lesion = row_of(breast_view([SPOT]))
    assert lesion.diameter_mm == lesion["diameter_mm"] == pytest.approx(16, abs=2)
    assert lesion.tbr_mean == tuple(lesion[f"tbr_mean{end}"] for end in ("", "_ci95_low", "_ci95_high"))
    assert lesion.tbr_mean.low < lesion.tbr_mean.value < lesion.tbr_mean.high
    assert pickle.loads(pickle.dumps(lesion)) == lesion == dict(lesion)


def test_a_disc_has_its_textbook_size_and_no_volume():
    mask = np.hypot(*np.indices((64, 64)) - 32) <= 10
    found = segment(20 + 180 * mask, spacing=(0.5, 0.5))
    row = measure(found.breast, [mask]).lesions[0]
    assert (row["area_mm2"], row["perimeter_mm"], row["diameter_mm"]) == pytest.approx((78.5, 31.4, 10), rel=0.03)
    assert not [name for name in row if "volume" in name]
    assert np.array_equal(found.masks, [mask])


def test_an_uncalibrated_image_reports_no_millimetres():
    row = row_of(replace(breast_view([SPOT], heads=2, thickness_mm=60), geometry=Geometry()))
    assert [value for name, value in row.items() if "_mm" in name and value is not None] == []
    assert row["area_pixels"] == disc(*SPOT).sum()
    assert row["tbr_mean"] == pytest.approx(1.8, abs=0.15)


def test_values_that_are_not_counts_get_no_interval():
    row = row_of(breast_view([SPOT], are_counts=False))
    assert all(row[name] and row[f"{name}_ci95_low"] is None for name in RATIOS)


@pytest.mark.parametrize("heads", [1, 2])
def test_intervals_hold_the_long_run_value_in_95_percent_of_repeats(heads):
    rows = [row_of(breast_view([SPOT], seed=seed, heads=heads)) for seed in range(120)]
    for name in RATIOS:
        values, low, high = (np.array([row[name + end] for row in rows]) for end in ("", "_ci95_low", "_ci95_high"))
        assert np.mean((low < values.mean()) & (values.mean() < high)) >= 0.9, name
        assert 0.85 < np.mean(high - low) / (2 * 1.96 * values.std()) < (1.2 if name == "tbr_mean" else 2), name


def test_the_background_leaves_out_wall_skin_and_lesions_with_their_margins():
    other = (-40, 50, 14)
    measured = measure(Breast(breast_view([SPOT, other], wall=3, counts=200)), [disc(*SPOT), disc(*other)])
    expected = expected_counts([SPOT, other], wall=3, counts=200)[measured.background]
    assert expected.mean() == pytest.approx(204, rel=0.03)
    assert expected.min() > 0.85 * 204
    assert expected.max() < 1.3 * 204
    assert measured.background.sum() > 1500
    assert not (measured.background & (disc(20, 60, 28) | disc(-40, 50, 26))).any()


def test_the_users_background_and_nipple_replace_the_automatic_ones():
    view, region = breast_view([SPOT]), disc(0, 5, 9)
    measured = measure(Breast(view), [disc(*SPOT)], background=region, nipple=(53.5, 43.5))
    assert measured.lesions[0]["background_mean"] == pytest.approx(view.heads[0][region].mean())
    assert measured.lesions[0]["nipple_distance_mm"] == pytest.approx(50)
    assert measured.view["background_region"] == "user"
    assert row_of(view, background=disc(-40, 50, 4))["tbr_mean"] is None


def test_distances_to_nipple_and_chest_wall():
    view = breast_view([SPOT])
    row = row_of(view)
    assert row["chest_wall_distance_mm"] == pytest.approx(60)
    assert row["nipple_distance_mm"] == pytest.approx(np.hypot(20, 70), abs=3)
    cut_off = row_of(replace(view, heads=(view.heads[0][:, :45],)), disc(*SPOT)[:, :45])
    assert (cut_off["nipple_distance_mm"], cut_off["conners_location"]) == (None, None)


def test_hot_and_dead_pixels_are_flagged_and_repaired():
    view = breast_view([SPOT], heads=2)
    sound = row_of(view)
    view.heads[0][54, 24], view.heads[1][53, 23], view.heads[1][20, 10:26] = 4000, 0, 0
    measured = measure(Breast(view), [disc(*SPOT)])
    row = measured.lesions[0]
    assert (row["hot_pixels"], row["dead_pixels"], measured.view["hot_pixels"]) == (1, 1, 1)
    assert measured.view["dead_pixels"] >= 15
    assert row["max_counts"] <= sound["max_counts"]
    assert row["tbr_mean"] == pytest.approx(sound["tbr_mean"], rel=0.02)


def test_a_small_bright_lesion_is_no_hot_pixel():
    for pixel_mm in (1.5, 2.5, 3.2):
        breast = Breast(breast_view([(1, 61, 6)], pixel_mm=pixel_mm, contrast=20, counts=100))
        assert not (breast.hot | breast.dead).any()


def test_uptake_for_the_dose_is_decay_corrected():
    facts = {"dose_mbq": 300, "duration_s": 600, "injected": INJECTED, "acquired": INJECTED + timedelta(hours=2)}
    view = breast_view([SPOT], **facts)
    row = row_of(view)
    mbq_minutes, _ = integrate.quad(lambda minute: 300 * 0.5 ** (minute / 360.4), 120, 130)
    assert row["uptake"] == pytest.approx(row["mean_counts"] / 0.25**2 / mbq_minutes, rel=1e-4)
    for unknown in (*({name: None} for name in facts), {"acquired": INJECTED - timedelta(hours=1)}):
        assert row_of(replace(view, **unknown))["uptake"] is None


@pytest.mark.parametrize(("depth", "reported"), [(12, 12), (30, 30), (45, 45), (-8, 0), (70, 60)])
def test_depth_and_uptake_of_an_ideal_sphere(depth, reported):
    along, away = positions(1.0)
    path = 2 * np.sqrt(np.clip(8**2 - along**2 - (away - 60) ** 2, 0, None))
    tissue = 500 * (1 - np.exp(-0.015 * 60)) / 0.015 * (np.hypot(along / 95, away / 130) < 1)
    heads = tuple(tissue + 500 * 4 * path * np.exp(-0.015 * z) for z in (depth, 60 - depth))
    view = View(heads, Geometry((1.0, 1.0)), thickness_mm=60)
    row = row_of(view, path > 0)
    assert (row["depth_mm"], row["corrected_counts"]) == pytest.approx((reported, 2000 * path.sum()))
    assert row["depth_clipped"] is (reported != depth)
    assert row["tissue_ratio"] == pytest.approx(5, rel=0.05)
    for unknown in ({"thickness_mm": None}, {"heads": heads[:1]}, {"are_counts": False}):
        assert row_of(replace(view, **unknown), path > 0)["depth_mm"] is None
    unseen = row_of(view, disc(-40, 60, 16, 1.0))
    assert unseen["depth_mm"] is unseen["depth_clipped"] is None


def test_depth_and_corrected_counts_agree_with_the_simulators_truth():
    views = [view for index in range(25) for view in simulate_patient(9101, index, camera="ge") if view.lesions]
    pairs = [(row_of(view.view, view.lesions[0].mask), view.lesions[0]) for view in views]
    pairs = [(row, truth) for row, truth in pairs if row["depth_mm"] is not None]
    assert len(pairs) > 20
    assert np.median([abs(row["depth_mm"] - truth.depth_mm) for row, truth in pairs]) < 8
    assert np.median([row["corrected_counts"] / truth.unattenuated_counts for row, truth in pairs]) == pytest.approx(
        1, abs=0.2
    )


@pytest.mark.parametrize(
    ("away", "contrast", "location", "intensity"),
    [
        (30, 0.2, "posterior third", "mild"),
        (60, 0.7, "central third", "moderate"),
        (95, 2, "anterior third", "marked"),
        (115, 2, "subareolar", "marked"),
    ],
)
def test_location_and_intensity_come_from_measurements_and_the_category_never(away, contrast, location, intensity):
    row = row_of(breast_view([(0, away, 16)], contrast=contrast, counts=400), disc(0, away))
    assert [row[f"conners_{name}"] for name in ("location", "intensity", "type", "category")] == [
        location,
        intensity,
        None,
        None,
    ]


def test_a_deeply_dented_outline_is_non_mass():
    assert row_of(breast_view(), disc(0, 60, 34) & ~disc(0, 68, 24))["conners_type"] == "non-mass"


@pytest.mark.parametrize(
    ("gland", "grade"), [(-0.3, "photopenic"), (0.15, "minimal-mild"), (0.45, None), (0.8, "moderate"), (1.6, "marked")]
)
def test_the_background_grade_is_given_only_where_it_is_clear(gland, grade):
    pixels = expected_counts([(0, 55, 90)], contrast=gland, wall=0, counts=100).round()
    assert measure(Breast(given_view(pixels, (2.5, 2.5))), []).view["conners_background"] == grade


def test_masks_that_cannot_be_measured_are_named():
    breast = Breast(breast_view())
    with pytest.raises(InputError, match="Mask 2 is empty"):
        measure(breast, [disc(*SPOT), np.zeros(breast.grid.shape)])
    with pytest.raises(InputError, match=r"Mask 1 has the shape \(3, 3\)"):
        measure(breast, [np.ones((3, 3))])


def test_rows_always_have_the_same_documented_json_ready_columns():
    rich = breast_view([SPOT], heads=2, thickness_mm=60, side="L", patient="a")
    one_pixel, everything = disc(1, 61, 2), np.ones((92, 68), bool)
    rows = [row_of(rich), row_of(rich, one_pixel), row_of(given_view(rich.heads[0] / 7), everything)]
    assert list(rows[0]) == list(rows[1]) == list(rows[2])
    view = {"source": "a", "patient": "a", "side": "L", "view": "CC", **measure(Breast(rich), []).view}
    related = relate([view], [{"source": "a", "rank": 1, **rows[0]}])
    [breast] = related.breasts.values()
    names = {*view, *related.lesions[0], *breast} - {"source", "rank", "patient", "side", "view"}
    assert {name.split("_ci95_")[0] for name in names} == set(COLUMN_HELP)
    json.dumps([list(map(dict, rows)), view, related.lesions], allow_nan=False)


def test_an_array_with_negative_values_is_not_counts_and_gets_no_interval():
    pixels, mask = breast_view([(20, 60, 16)]).heads[0], disc(20, 60, 16)
    assert row_of(given_view(pixels, (2.5, 2.5)), mask)["tbr_mean_ci95_low"]
    assert row_of(given_view(pixels - 1, (2.5, 2.5)), mask)["tbr_mean_ci95_low"] is None


@pytest.mark.parametrize("method", ["default", "thesis"])
def test_a_file_with_the_placeholder_size_of_1_mm_gives_the_same_lesion_and_no_millimetres(tmp_path, method):
    pixels = breast_view([(20, 60, 16)], wall=0).heads[0]
    write_nrrd(tmp_path / "view.nrrd", pixels, Geometry((1.0, 1.0)))
    found = segment(read_view(tmp_path / "view.nrrd"), OutlineSettings(method))
    assert np.array_equal(found.masks, segment(pixels, OutlineSettings(method)).masks)
    [row] = measure(found.breast, found.masks).lesions
    assert row["diameter_pixels"] > 3
    assert {value for name, value in row.items() if "_mm" in name} == {None}
