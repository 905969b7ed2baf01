"""Every published answer, from pROC, psych, irr, MRMCaov and dcurves, through `bsgi evaluate` where it can be."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import bsgi
from bsgi.core.files import read_json
from bsgi.statistics import decision_curve, exact_interval, fitted_risks, fleiss_kappa
from bsgi.tables import read_table, write_table


@pytest.fixture(scope="module")
def folder(shared_data):
    return shared_data / "stats_reference"


@pytest.fixture(scope="module")
def expected(folder):
    return read_json(folder / "expected.json")


def test_areas_intervals_and_tests_match_proc(folder, expected):
    markers = expected["asah"]["markers"]
    metrics = bsgi.evaluate(folder / "asah.csv", "outcome", list(markers), positive="Poor")
    assert list(metrics) == list(markers)
    for name, answer in markers.items():
        found = metrics[name]
        assert [found["auroc"], found["auroc_variance"]] == approx([answer["auc"], answer["delong_variance"]])
        assert found["auroc_ci95"] == found["auroc_delong_ci95"] == approx(answer["delong_ci95"])
        assert [found["youden"]] == [approx(point) for point in answer["youden"]]
        for focus in ("sensitivity", "specificity"):
            assert found[f"pauc_{focus}"] == approx(answer[f"pauc_{focus}_90_100_raw"])
            assert found[f"pauc_{focus}_standardised"] == approx(answer[f"pauc_{focus}_90_100_mcclish"])
    for pair, answer in expected["asah"]["paired_delong"].items():
        first, second = pair.split("_minus_")
        test = metrics[first]["comparisons"][second]
        assert [test["z"], test["p"], test["covariance"]] == approx(
            [answer[k] for k in ("z", "p_two_sided", "covariance")]
        )
        assert test["difference_ci95"] == approx(answer["difference_ci95"])


def test_intraclass_correlations_match_psych(folder, expected):
    metrics = bsgi.evaluate(folder / "shrout_fleiss.csv", rater=["J1", "J2", "J3", "J4"])
    for found, answer in zip(
        metrics["_readers"]["methods"][0]["agreement"]["icc"], expected["shrout_fleiss"]["icc"], strict=True
    ):
        found["lower95"], found["upper95"] = found.pop("icc_ci95")
        assert found == approx(answer)


def test_fleiss_and_randolph_kappa_match_irr_and_randolph(folder, expected):
    metrics = bsgi.evaluate(folder / "fleiss_1971_diagnoses.csv", rater=[f"rater{n}" for n in range(1, 7)])
    found, answer = metrics["_readers"]["methods"][0]["agreement"], expected["kappa"]["fleiss_1971"]
    assert [found["fleiss_kappa"], found["z"]] == approx([answer["fleiss_kappa"], answer["z"]])
    for case in expected["kappa"]["randolph"]["cases"]:
        found = fleiss_kappa(case["counts"])
        answers = [case["overall_agreement"], case["fleiss_kappa"], case["randolph_kappa"]]
        assert [found["agreement"], found["fleiss_kappa"], found["randolph_kappa"]] == approx(answers, abs=1e-6)


def test_the_van_dyke_study_is_recognised_and_matches_mrmcaov(folder, expected, bsgi_command, tmp_path):
    result = bsgi_command(
        "evaluate", folder / "vandyke.csv", "--label", "truth", "--score", "rating", "--out", tmp_path
    )
    assert result.exit_code == 0
    found, answers = read_json(tmp_path / "metrics.json")["rating"], expected["vandyke"]
    both = answers["random_readers_random_cases"]
    for number, method in enumerate(found["methods"], 1):
        answer = both[f"treatment_{number}"]
        assert method["reader_aurocs"] == approx(answers["reader_auc"][f"treatment_{number}"])
        figures = [method["auroc"], method["se"], method["df"], *method["auroc_ci95"]]
        assert figures == approx([answer["auc"], answer["se"], answer["df"], *answer["ci95"]])
    for design, tolerance in (
        ("random_readers_random_cases", {"rel": 1e-6}),
        ("fixed_readers_random_cases", {"rel": 2e-3}),
        ("random_readers_fixed_cases", {"rel": 2e-3}),
    ):
        test = found["comparison"][design]
        (difference,) = test["differences"]
        figures = difference | test | found["comparison"]["components"] | {"ci95": difference["difference_ci95"]}
        for name in answers[design].keys() - {"source", "treatment_1", "treatment_2"}:
            assert figures[name] == approx(answers[design][name], **tolerance), (design, name)
    assert "F(1, 15.26) = 4.46, p = 0.052" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_van_dykes_sensitivities_match_those_in_the_paper_on_mrmcaov(folder):
    found = bsgi.evaluate(folder / "vandyke.csv", "truth", "rating", threshold=3)["rating"]
    means = [[method["sensitivity"], *method["sensitivity_ci95"]] for method in found["methods"]]
    assert np.ravel(means) == approx([0.8222222, 0.6961876, 0.9482568, 0.92, 0.8328691, 1])
    each = [row["sensitivity"] for row in found["methods"][0]["by_reader"]]
    assert each == approx([0.889, 0.778, 0.822, 0.933, 0.689], abs=5e-4)
    test = found["comparison"]["sensitivity"]["random_readers_random_cases"]
    figures = [test["F"], test["df2"], test["p"], *test["differences"][0]["difference_ci95"]]
    assert figures == approx([6.689493, 15.71732, 0.02008822, -0.1780371, -0.0175185])


@pytest.mark.parametrize(
    ("within", "answers"),
    [
        ("reader", [0.01484629, 4, 0.04195875, 0.8280981, 0.9659760]),
        ("treatment", [0.03019283, 68.42325, 0.1514363, 0.8251827, 0.9688914]),
    ],
)
def test_van_dykes_cases_nested_in_readers_or_methods_match_the_same_paper(folder, tmp_path, within, answers):
    rows = [row | {"case": f"{row[within]}-{row['case']}"} for row in read_table(folder / "vandyke.csv").rows()]
    write_table(tmp_path / "nested.csv", rows)
    found = bsgi.evaluate(tmp_path / "nested.csv", "truth", "rating", method="treatment")["rating"]
    (test,) = found["comparison"]["random_readers_random_cases"]["differences"]
    assert [test["se"], test["df"], test["p"], *found["methods"][0]["auroc_ci95"]] == approx(answers)


@pytest.mark.parametrize(
    ("name", "column", "harm"), [("famhistory", "famhistory", 0), ("marker_harm", "marker", 0.0333)]
)
def test_decision_curves_match_dcurves(folder, expected, name, column, harm):
    metrics = bsgi.evaluate(folder / "dcurves_df_binary.csv", "cancer", column, harm=harm)
    found = {row["threshold"]: row for row in metrics[column]["decisions"]}
    for answer in expected["dcurves"][name]:
        assert found[answer["threshold"]]["net_benefit"] == approx(answer["net_benefit"])
        assert found[answer["threshold"]]["net_avoided_per_1000"] == approx(1000 * answer["net_intervention_avoided"])

    data, curves = pd.read_csv(folder / "dcurves_df_binary.csv"), pd.read_csv(folder / f"dcurves_expected_{name}.csv")
    model, everyone = (curves[(curves.variable == variable) & (curves.threshold > 0)] for variable in (column, "all"))
    risks = fitted_risks(data.cancer, data[column]) if harm else data[column]
    curve = decision_curve(data.cancer, risks, thresholds=model.threshold, harm=harm, resamples=10)
    assert curve["net_benefit"] == approx(model.net_benefit.to_numpy())
    assert curve["net_benefit_all"] == approx(everyone.net_benefit.to_numpy())
    assert curve["net_avoided_per_1000"] / 1000 == approx(model.net_intervention_avoided.to_numpy())


@pytest.mark.parametrize(
    ("successes", "trials", "low", "high"),
    [
        *[
            (50, 51, 89.6, 99.95),
            (13, 14, 66.1, 99.8),
            (50, 109, 36.3, 55.7),
            (51, 123, 32.7, 50.7),
            (13, 72, 10, 28.9),
        ],
        *[(51, 54, 84.6, 98.8), (9, 12, 42.8, 94.5), (51, 101, 40.4, 60.6), (54, 113, 38.3, 57.4), (9, 59, 7.2, 27)],
    ],
)
def test_exact_intervals_match_table_3_of_interlenghi(successes, trials, low, high):
    # The paper prints 99.95 as 99.9.
    assert 100 * np.array(exact_interval(successes, trials)) == approx([low, high], abs=0.05)


def test_the_radiologists_birads_are_ranked_with_their_subcategories(shared_data, bsgi_command, tmp_path):
    folder = shared_data / "ultrasound" / "breast_usg"
    assert bsgi_command("evaluate", folder / "cases.csv", "--score", "birads", "--out", tmp_path).exit_code == 0
    found = read_json(tmp_path / "metrics.json")["birads"]
    benign, malignant = np.array([30, 37, 43, 30, 8, 6]), np.array([0, 0, 1, 16, 41, 40])  # as published
    assert found["auroc"] == approx(malignant @ (np.cumsum(benign) - benign / 2) / (154 * 98))
    assert (found["threshold_category"], found["sensitivity"], found["true_negatives"]) == ("4a", 1, 67)
    (row,) = (row for row in found["downgrades"] if row["category"] == "4a")
    assert (row["biopsies_avoided"], row["cancers_missed"]) == (43, 1)
    assert "43 of 43" in (tmp_path / "report.html").read_text(encoding="utf-8")

    workbook = bsgi.evaluate(next(folder.glob("*.xlsx")), "classification", "BI-RADS")["BIRADS"]
    assert (workbook["rows"], workbook["positives"]) == (256, 98)
