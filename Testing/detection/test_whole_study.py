"""Large and diffuse disease, both views and both breasts, and the second opinion that guards every model."""

from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import bsgi
from bsgi.core.flags import has_flag
from bsgi.core.image import Geometry, View
from bsgi.detection.scoring import score_study
from bsgi.detection.study import in_studies
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.symmetry import counterpart, exposure_ratio
from bsgi.segmentation import measure, segment
from bsgi.simulation import simulate_patient
from bsgi.statistics import dice
from bsgi.tables import read_table
from bsgi.visits.options import Options
from builders.breasts import disc, expected_counts, positions

OLD_MODEL = str(Path(__file__).parents[1] / "foundation/stored/0.2.0/detector")
PLAIN = expected_counts(wall=0.5)
ALONG, AWAY = positions()
GLAND = PLAIN * (1 + 1.3 * np.exp(-(((ALONG / 45) ** 2 + ((AWAY - 70) / 30) ** 2) ** 2)))


def with_mass(diameter, ratio, along=0, away=62, tissue=PLAIN):
    return tissue * (1 + (ratio - 1) * ndimage.gaussian_filter(1.0 * disc(along, away, diameter), 0.9))


def view_of(expected, side="L", view="CC", seconds=480, seed=0):
    counts = np.random.default_rng([seed, ord(side), len(view)]).poisson(expected * seconds / 480).astype(np.float32)
    facts = {"patient": "P1", "study": "S1", "side": side, "view": view, "duration_s": seconds}
    return View((counts[:, ::-1].copy() if side == "R" else counts,), Geometry((2.5, 2.5)), f"{side}{view}", **facts)


def study_of(left, right=None, **facts):
    views = [view_of(left, "L", name, **facts) for name in ("CC", "MLO")]
    return views + [view_of(right, "R", name) for name in ("CC", "MLO") if right is not None]


def left_breast(views, model="default"):
    return next(row for row in score_study(views, Options(model)).breasts if row["side"] == "L")


@pytest.mark.parametrize("model", ["thesis", OLD_MODEL])
@pytest.mark.parametrize("views", [study_of(with_mass(70, 2.2)), study_of(1.7 * PLAIN, PLAIN)], ids=["mass", "diffuse"])
def test_gross_disease_is_never_low_whatever_the_model(model, views):
    breast = left_breast(views, model)
    assert breast["band"] != "low"
    assert {"gross_uptake", "asymmetry"} & set(breast["flag_codes"])


@pytest.mark.parametrize(
    "views", [study_of(GLAND, GLAND), study_of(PLAIN, PLAIN, seconds=900)], ids=["gland", "longer"]
)
def test_uptake_that_the_other_breast_matches_by_rate_is_background(views):
    assert not left_breast(views, "thesis")["flag_codes"]
    assert left_breast(views)["band"] != "high"


@pytest.mark.parametrize(
    "views",
    [
        study_of(with_mass(70, 2.2))[:1],
        study_of(with_mass(110, 1.6), PLAIN),
        study_of(with_mass(70, 3) - with_mass(45, 2.9) + PLAIN),
        study_of(with_mass(50, 1.8, along=30, tissue=GLAND), GLAND),
        study_of(1.7 * PLAIN, PLAIN),
        study_of(0.9 * GLAND, 0.5 * GLAND, seconds=240),
    ],
    ids=["one view", "fills the breast", "cold centre", "in marked gland", "diffuse", "diffuse, in a short scan"],
)
def test_the_shipped_model_calls_gross_disease_high_and_the_other_breast_not(views):
    assert {row["side"]: row["band"] == "high" for row in score_study(views).breasts} == {
        view.side: view.side == "L" for view in views
    }


def test_a_faint_finding_counts_for_more_where_the_other_view_has_one_as_far_behind_the_nipple():
    def score(other_depth, seed):
        faint = [
            view_of(with_mass(11, 1.35, 20, at), view=name, seed=seed)
            for name, at in (("CC", 45), ("MLO", other_depth))
        ]
        return bsgi.load_model().detect(faint)[0].score

    assert np.mean([score(45, seed) - score(95, seed) for seed in range(20)]) > 0.1


def test_faint_uptake_over_a_large_area_is_high_only_if_both_views_and_the_count_rates_show_it():
    views = study_of(1.4 * PLAIN, PLAIN)
    breast = left_breast(views)
    assert (breast["band"], breast["flag_codes"]) == ("high", ["diffuse_uptake"])
    untimed = [replace(view, duration_s=None) for view in views]
    for unsure in ([view_of(PLAIN, seed=1), *views[1:]], untimed):
        assert not {"extensive_uptake", "diffuse_uptake"} & set(left_breast(unsure)["flag_codes"])


def test_diffuse_disease_is_found_and_outlined_beside_a_large_mass_in_the_other_breast():
    views = study_of(1.7 * PLAIN, with_mass(85, 2.5))
    scored = score_study(views)
    assert [row["band"] for row in scored.breasts] == ["high", "high"]
    found = segment(views[0], detection=scored.views[0].detection)
    assert dice(np.any(found.masks, axis=0), found.breast.region) > 0.85


def test_a_breast_is_not_called_low_if_disease_fills_the_one_that_it_is_compared_with():
    breast = left_breast(study_of(1.6 * PLAIN, with_mass(125, 2.5)))
    assert breast["band"] != "low"
    assert "no_background" in breast["flag_codes"]


@pytest.mark.parametrize("ratio", [8, 16, 30])
def test_a_very_hot_mass_is_high_and_does_not_turn_the_breast_into_air(ratio):
    views = study_of(with_mass(40, ratio))
    assert left_breast(views)["band"] == "high"
    assert dice(Breast(views[0]).region, Breast(view_of(PLAIN)).region) > 0.95


def test_a_view_whose_breast_is_lost_beside_a_hot_source_is_never_low():
    model = bsgi.load_model()
    (detection,) = model.detect([view_of(with_mass(40, 200))])
    assert has_flag(detection.flags, "no_breast")
    assert model.band(0.0, detection.flags) == "intermediate"


def test_a_picture_that_is_cut_off_at_white_inside_the_breast_is_never_low():
    model, view = bsgi.load_model(), view_of(GLAND)
    for share, band in ((1, "low"), (0.6, "intermediate")):
        picture = replace(view, heads=(view.heads[0].clip(max=share * view.heads[0].max()),), are_counts=False)
        flags = [flag for flag in model.detect([picture])[0].flags if flag.code == "saturated"]
        assert model.band(0.0, flags) == band


def test_a_small_lesion_in_dense_gland_is_not_outlined_as_the_whole_gland():
    study = simulate_patient(5, 217)
    view, (detection, *_) = study[0].view, bsgi.load_model().detect([each.view for each in study])
    assert has_flag(detection.flags, "gross_uptake")
    assert dice(segment(view, detection=detection).masks[0], study[0].mask) > 0.7


def test_an_asymmetry_that_rests_on_unknown_durations_says_so():
    views = [replace(view, duration_s=None) for view in study_of(2 * PLAIN, PLAIN)]
    assert [has_flag(each.flags, "durations_assumed") for each in score_study(views).views] == [
        True,
        True,
        False,
        False,
    ]


def test_a_mass_is_not_excused_by_diffuse_disease_in_the_other_breast():
    assert "gross_uptake" in left_breast(study_of(with_mass(60, 2), 2 * PLAIN), "thesis")["flag_codes"]


def test_a_breast_that_a_dead_module_hides_is_not_called_low():
    hidden = PLAIN.copy()
    hidden[38:54, 16:32] = 0
    breast = left_breast(study_of(hidden, PLAIN))
    assert (breast["band"], breast["flag_codes"]) == ("intermediate", ["blind_area"])


def test_a_dead_row_is_flagged_and_is_no_lesion():
    (sound,) = score_study([view_of(PLAIN)]).views
    (view := view_of(PLAIN)).heads[0][50, 20:36] = 0
    (scored,) = score_study([view]).views
    assert has_flag(scored.flags, "pixels_repaired")
    assert scored.detection.score == pytest.approx(sound.detection.score, abs=0.05)
    assert not any(mask[48:53, 20:36].any() for mask in segment(view, detection=scored.detection).masks)


@pytest.mark.parametrize("model", [None, "default", "thesis", OLD_MODEL])
@pytest.mark.parametrize(("diameter", "ratio"), [(45, 2), (70, 2.2), (105, 6)])
def test_a_large_mass_is_outlined_whole_and_left_out_of_the_background(model, diameter, ratio):
    view = view_of(with_mass(diameter, ratio))
    found = segment(view, detection=model and bsgi.load_model(model).detect([view])[0])
    assert dice(found.masks[0], disc(0, 62, diameter)) > 0.85
    assert measure(found.breast, found.masks).lesions[0]["tbr_mean"] == pytest.approx(ratio, rel=0.2)


def test_a_click_far_from_the_peak_of_a_large_mass_picks_all_of_it():
    found = segment(view_of(with_mass(100, 2.5)))
    for row in (29, 62):
        assert dice(found.candidate_at(row, 24).height_map.mask(0.4), disc(0, 62, 100)) > 0.85


@pytest.mark.parametrize("seed", range(6))
def test_noise_in_a_nearly_empty_image_is_no_large_mass_but_a_mass_still_is(seed):
    for share in (0.01, 0.03):
        assert np.sum(segment(view_of(share * PLAIN, seed=seed)).masks) < 20
    assert dice(segment(view_of(0.1 * with_mass(70, 2.2), seed=seed)).masks[0], disc(0, 62, 70)) > 0.8


def test_the_pectoral_muscle_is_no_large_mass():
    assert segment(view_of(PLAIN * (1 + (AWAY < -0.7 * ALONG)))).masks == []


@pytest.mark.parametrize("turn", [np.fliplr, np.rot90, lambda image: np.rot90(image, 2)])
def test_the_other_breast_is_laid_over_this_one_however_it_is_stored_and_whatever_its_size(turn):
    expected = with_mass(40, 2, along=35)
    larger = View((turn(view_of(expected).heads[0]),), Geometry((2.5, 2.5)), duration_s=480)
    own = Breast(view_of(ndimage.zoom(expected, 0.9), seconds=240))
    other, inside = counterpart(own, Breast(larger)), own.from_skin > 12
    assert np.corrcoef(other.smooth[inside], own.smooth[inside])[0, 1] > 0.9
    assert other.smooth[inside].mean() == pytest.approx(own.smooth[inside].mean(), rel=0.05)


def test_counts_are_compared_only_where_their_rates_can_be():
    first = replace(view_of(PLAIN), acquired=datetime(2026, 1, 1, 9))
    assert exposure_ratio(replace(first, acquired=first.acquired + timedelta(hours=1)), first) == pytest.approx(
        0.891, 1e-3
    )
    untimed = [replace(view_of(factor * PLAIN, seed=seed), duration_s=None) for seed, factor in enumerate((1, 1, 2))]
    assert (exposure_ratio(*untimed[1:]), exposure_ratio(*untimed[:2])) == (1, None)
    for change in ({"duration_s": None}, {"are_counts": False}, {"camera": "x"}, {"acquired": datetime(2026, 1, 2)}):
        assert exposure_ratio(replace(first, **change), first) is None


def test_views_are_read_together_only_if_they_are_surely_of_one_visit():
    views = study_of(PLAIN, PLAIN)
    read = in_studies(views)[0]
    assert (read.other_view.given, read.other_breast.given) == (views[1], views[2])
    undated = [replace(view, study="") for view in (*views, view_of(PLAIN, seed=1))]
    for apart in (undated, [replace(view, patient=view.source, study="") for view in views]):
        assert not any(each.other_view or each.other_breast for each in in_studies(apart))
    assert in_studies([views[0], replace(views[0], side="R")])[0].counterpart is None


def test_predict_reads_a_study_as_analyze_does(tmp_path):
    cases = bsgi.simulate(tmp_path / "cohort", 2, seed=6, population="clinic")
    bsgi.predict(cases, tmp_path / "scores.csv")
    bsgi.analyze(cases.parent / "images", tmp_path / "results", steps="detect")
    predicted, analysed = (
        sorted(zip(map(float, table.texts("score")), table.texts(column), strict=True))
        for table, column in (
            (read_table(tmp_path / "scores.csv"), "category"),
            (read_table(tmp_path / "results/views.csv"), "band"),
        )
    )
    assert predicted == analysed
