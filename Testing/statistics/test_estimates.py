"""Each statistic against another library or a slow, plain version of itself, and each refusal."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from pytest import approx
from scipy import special, stats
from scipy.stats import mannwhitneyu
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from bsgi import statistics as s
from bsgi.errors import InputError
from bsgi.statistics import auroc, bootstrap, compare_features
from bsgi.statistics.logistic import fit_logistic

SEEDS = st.integers(0, 10**6)


def study(seed, patients=40, rows=1, decimals=1):
    """Labels, risks with ties, and patients, whose rows are alike."""
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(patients), rows)
    labels = (owners % 5 < 2).astype(int)
    signal = 1.2 * labels + 0.8 * rng.normal(size=patients)[owners] + 0.6 * rng.normal(size=len(owners))
    return labels, special.expit(signal.round(decimals) - 1), owners


@given(SEEDS)
def test_areas_agree_with_scikit_learn_and_ignore_the_order_of_rows(seed):
    labels, scores, _ = study(seed)
    found = s.validate(labels, scores, resamples=50).metrics
    assert found["auroc"] == approx(sk.roc_auc_score(labels, scores))
    assert found["auprc"] == approx(sk.average_precision_score(labels, scores))
    assert found["pauc_specificity_standardised"] == approx(sk.roc_auc_score(labels, scores, max_fpr=0.1))
    assert s.partial_auc(labels, scores, above=0.8)["standardised"] == approx(
        sk.roc_auc_score(1 - labels, -scores, max_fpr=0.2)
    )
    assert found["brier"] == approx(sk.brier_score_loss(labels, scores))
    assert found["balanced_accuracy"] == approx(sk.balanced_accuracy_score(labels, scores >= 0.5))
    assert s.bootstrap_auroc(labels[::-1], scores[::-1], resamples=50) == approx(found["auroc_bootstrap_ci95"])
    assert s.curve_points(labels, scores)["sensitivity"] == approx(
        sk.roc_curve(labels, scores, drop_intermediate=False)[1][1:]
    )


def test_copies_of_a_patients_row_add_no_certainty():
    labels, scores, patients = study(0, 80)
    once = s.validate(labels, scores).metrics
    copied = s.validate(*(np.repeat(values, 8) for values in (labels, scores, patients))).metrics
    for name in ("auroc", "brier", "calibration_slope", "calibration_intercept"):
        assert copied[f"{name}_ci95"] == approx(once[f"{name}_ci95"])
    for name in ("auroc_bootstrap", "auprc", "sensitivity", "specificity", "ppv", "balanced_accuracy"):
        assert copied[f"{name}_ci95"] == approx(once[f"{name}_ci95"], abs=0.015)


@pytest.mark.parametrize("rows", [1, 8])
def test_intervals_cover_the_truth_95_times_in_100(rows):
    truth, sensitivity = stats.norm.cdf(1.2 / 2**0.5), stats.norm.cdf(0.2)
    bounds = []
    for seed in range(600):
        labels, scores, patients = study(seed, 120, rows, decimals=9)
        point = s.operating_point(labels, scores >= 0.5, patients)
        bounds.append([s.auroc(labels, scores, patients).ci95, point["sensitivity_ci95"], s.auroc(labels, scores).ci95])
    low, high = np.moveaxis(bounds, 2, 0)
    area, exact, unaware = ((low <= [truth, sensitivity, truth]) & (high >= [truth, sensitivity, truth])).mean(axis=0)
    assert 0.925 < area < 0.975 and 0.93 < exact < 0.985
    assert rows == 1 or unaware < 0.75


def test_a_perfect_auroc_is_not_a_certain_one():
    found = s.validate([0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]).metrics
    assert found["auroc"] == found["auroc_ci95"][1] == 1 and 0.4 < found["auroc_ci95"][0] < 0.7
    assert found["auprc_ci95"] == [None, None] and found["calibration_slope"] is None
    low, high = s.auroc([0, 1] * 10, [3] * 20).ci95
    assert low == approx(1 - high) and low < 0.3


def test_the_bootstrap_is_seeded_and_agrees_with_delong():
    labels, scores, patients = study(1, 500, 3)
    found = s.bootstrap_auroc(labels, scores, patients)
    assert found == s.bootstrap_auroc(labels, scores, patients) != s.bootstrap_auroc(labels, scores, patients, seed=1)
    assert found == approx(s.auroc(labels, scores, patients).ci95, abs=0.004)


def test_the_short_cut_for_large_tables_keeps_the_interval(monkeypatch):
    data = study(2, 5000, 2, decimals=9)
    exact = s.validate(*data, resamples=600).metrics
    monkeypatch.setattr(bootstrap, "_MANY_ROWS", 1000)
    quick = s.validate(*data, resamples=600).metrics
    for name in ("auroc_bootstrap_ci95", "auprc_ci95", "pauc_sensitivity_ci95"):
        assert quick[name] != exact[name] and quick[name] == approx(exact[name], abs=0.12 * np.ptp(exact[name]))


def test_calibration_agrees_with_logistic_regression():
    labels, risks, _ = study(3, 400)
    found, logits = s.calibration(labels, risks), special.logit(risks)
    assert found["slope"] == approx(
        LogisticRegression(C=1e12, tol=1e-10).fit(logits[:, None], labels).coef_[0, 0], 1e-5
    )
    assert special.expit(logits + found["intercept"]).mean() == approx(labels.mean())
    assert sum(row["rows"] * row["observed"] for row in found["curve"]) == approx(labels.sum())
    assert s.fitted_risks([0, 0, 1, 1], [1, 2, 2, 3]) == approx([0, 0.5, 0.5, 1])


@given(SEEDS, st.sampled_from([None, "linear", "quadratic"]))
def test_cohens_kappa_agrees_with_scikit_learn(seed, weights):
    first, second = np.random.default_rng(seed).integers(4, size=(2, 30))
    assert s.cohen_kappa(first, second, weights)["kappa"] == approx(
        sk.cohen_kappa_score(first, second, weights=weights)
    )
    assert s.category_kappas(first, second)[0]["kappa"] == approx(sk.cohen_kappa_score(first == 0, second == 0))


def test_kappas_interval_agrees_with_the_jackknife():
    rng = np.random.default_rng(0)
    ratings = (rng.integers(4, size=(300, 1)) + rng.integers(2, size=(300, 3))).clip(0, 3)
    for name, kappa in (
        ("kappa", lambda some: s.cohen_kappa(some[:, 0], some[:, 1], "linear")),
        ("fleiss_kappa", lambda some: s.fleiss_kappa(s.rating_counts(some))),
    ):
        error = np.std([kappa(np.delete(ratings, row, 0))[name] for row in range(300)]) * 299**0.5
        assert np.ptp(kappa(ratings)[f"{name}_ci95"]) == approx(2 * 1.968 * error, 0.02)


def test_icc_takes_many_features_at_once():
    ratings = np.random.default_rng(0).normal(size=(3, 20, 4))
    ratings[2] = 0.1
    assert s.icc(ratings)[1] == approx(s.icc_table(ratings[1])[1]["icc"]) and np.isnan(s.icc(ratings)[2])


def test_a_model_against_readers_is_a_second_method_that_all_readers_agree_on():
    labels, model, patients = study(0, 30, 3)
    labels[::7] = 1 - labels[::7]  # some patients have both classes
    readers = np.array([study(seed, 30, 3)[1] for seed in range(1, 5)])
    found = s.model_against_readers(labels, model, readers, patients)
    methods = s.obuchowski_rockette(labels, [np.tile(model, (4, 1)), readers], patients)
    (same,) = methods["random_readers_random_cases"]["differences"]
    for name in ("difference", "se", "df", "p"):
        assert found["random_readers_random_cases"][name] == approx(same[name])

    def gap(rows):
        return np.mean(
            [sk.roc_auc_score(labels[rows], model[rows]) - sk.roc_auc_score(labels[rows], r[rows]) for r in readers]
        )

    assert found["fixed_readers_random_cases"]["se"] == approx(
        np.std([gap(patients != p) for p in range(30)]) * 29**0.5
    )


def test_hybrids_run_from_the_reader_to_the_model():
    labels, model, _ = study(0)
    reader = study(1)[1]
    found = s.hybrids(labels, model, [100 * reader], [0, 0.3, 1])
    mixes = (reader, (0.3 * model + 0.7 * reader).round(12), model)
    assert found["auroc"][:, 0] == approx([sk.roc_auc_score(labels, mixed) for mixed in mixes])
    assert (found["scale"], s.hybrids(labels, model, [np.ceil(5 * reader)])["scale"]) == ("probabilities", "ranks")


def test_opt_out_benefit_follows_its_formula_at_any_prevalence():
    labels, risks, patients = study(0, 200)
    curve = s.decision_curve(labels, risks, patients, [0.2], prevalence=0.1)
    spared, missed = (np.mean(risks[labels == label] < 0.2) for label in (0, 1))
    assert curve["opt_out"][0] == approx(spared - (0.1 / 0.9) * (0.8 / 0.2) * missed)
    assert curve["opt_out_ci95_low"] < curve["opt_out"] < curve["opt_out_ci95_high"]


def test_downgrading_counts_what_lies_under_each_cut():
    rows = s.downgrades([0, 0, 1, 0, 1, 1], ["4A", "4b", "4b", "4c", "4c", "5"], [0.1, 0.2, 0.3, 0.4, 0.9, 0])
    trade = {
        row["score_under"]: (row["biopsies_avoided"], row["cancers_missed"]) for row in rows if row["category"] == "4"
    }
    assert trade == {0.1: (0, 0), 0.2: (1, 0), 0.3: (2, 0), 0.4: (2, 1), 0.9: (3, 1), None: (3, 2)}


def test_a_score_on_a_bands_edge_belongs_to_the_lower_band():
    found = s.bands_against_birads([0.25, 0.26, 0.5, 0.51, 0.1], [2, 3, "4c", 5, 5])
    assert found["counts"].tolist() == [[1, 0, 1], [0, 2, 0], [0, 0, 1]]
    assert found["pearson_r"] == approx(stats.pearsonr([0, 1, 1, 2, 0], [0, 1, 1, 2, 2]).statistic)


def test_subgroups_are_tested_unpaired_unless_they_share_patients():
    labels, scores, _ = study(0, 100)
    first, second = (s.auroc(labels[half], scores[half]) for half in (slice(50), slice(50, None)))
    found = s.subgroup_aurocs(labels, scores, ["site 2"] * 50 + ["site 10"] * 50)[0]
    assert found["p_holm"] == approx(s.compare_unpaired_aurocs(first, second)["p"]) and found["auroc"] == first.value
    other = study(1, 100)[1]
    found = s.subgroup_aurocs([*labels, *labels], [*scores, *other], np.repeat([1, 2], 100), [*range(100)] * 2)[0]
    assert found["p"] == approx(s.compare_aurocs(labels, scores, other)["p"])


def test_features_are_compared_by_patient_and_adjusted_by_holm():
    assert s.holm([0.01, 0.04, np.nan, 0.03]) == approx([0.03, 0.06, np.nan, 0.06], nan_ok=True)
    labels, values, patients = study(0, 40, 3)
    best, flat = s.compare_features(labels, {"flat": 0 * values + 0.1, "size": values}, patients)
    means, positive = values.reshape(40, 3).mean(axis=1), labels[::3] == 1
    assert best["mann_whitney_p_holm"] == approx(stats.mannwhitneyu(means[positive], means[~positive]).pvalue)
    assert best["t_p"] == approx(stats.ttest_ind(means[positive], means[~positive], equal_var=False).pvalue)
    assert np.isnan(flat["t_p"])


def test_times_dice_and_pooling():
    first, second = [30, 42, 35, 51], [25, 40, 36, 38]
    assert s.paired_times(first, second)["difference_ci95"] == approx(
        stats.ttest_rel(first, second).confidence_interval()
    )
    assert s.dice([1, 1, 0], [0, 1, 1]) == 0.5 and np.isnan(s.dice([0], [0]))
    assert s.pool([1, 5, np.nan, 2, np.nan], list("bbaac")) == approx([3, 2, np.nan], nan_ok=True)
    assert s.pool([1, 5, 2], ["", "", "a"], "max").tolist() == [1, 5, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: s.auroc([0, 1], [1]), "one score for each label"),
        (lambda: s.auroc([0, 2], [1, 2]), "one is 2"),
        (lambda: s.auroc(["benign", "malignant"], [1, 2]), "one is 'benign'"),
        (lambda: s.auroc([0, 1], [1, np.nan]), "index 1 is nan"),
        (lambda: s.auroc([1, 1], [1, 2]), "single class"),
        (lambda: s.auroc([0, 1], [1, 2], ["a"]), "one patient for each"),
        (lambda: s.exact_interval(3, 2), "not a proportion"),
        (lambda: s.operating_point([0, 1], [0.2, 0.7]), "Calls must be"),
        (lambda: s.partial_auc([0, 1], [1, 2], above=90), "partial AUC"),
        (lambda: s.bootstrap_auroc([0, 1], [1, 2], resamples=0), "one or more resamples"),
        (lambda: s.calibration([0, 1], [0, 7]), "from 0 to 7"),
        (lambda: s.decision_curve([0, 1], [0, 1], thresholds=[1]), "Thresholds"),
        (lambda: s.icc([[1, 2]]), "two or more subjects"),
        (lambda: s.cohen_kappa([1], [1], "cubic"), "linear or quadratic"),
        (lambda: s.cohen_kappa([1], [1, 2]), "same subjects"),
        (lambda: s.cohen_kappa([1, np.nan], [1, 2]), "every subject"),
        (lambda: s.cohen_kappa([1], [7], order=[1, 2]), "rating 7"),
        (lambda: s.cohen_kappa(range(2000), range(2000)), "limit is 1,000"),
        (lambda: s.fleiss_kappa([[2, 0], [1, 0]]), "two or more raters"),
        (lambda: s.reader_average([0, 1], [[1, 2]]), "two or more readers"),
        (lambda: s.reader_average([0, 0, 1], [[1, 2, 3]] * 2), "two or more positive"),
        (lambda: s.obuchowski_rockette([0, 0, 1, 1], [[1, 2, 3, 4]] * 2), "two or more methods"),
        (lambda: s.downgrades([0, 1], ["0", "4"]), "'0' is not a BI-RADS"),
        (lambda: s.downgrades([0, 1], ["4"]), "one BI-RADS category for each"),
        (lambda: s.bands_against_birads([0.1], [2], edges=(0.5, 0.2)), "rising edges"),
        (lambda: s.subgroup_aurocs([0, 1], [1, 2], ["a"]), "one group for each"),
        (lambda: s.subgroup_aurocs([0, 1] * 50, range(100), range(100)), "limit is 60"),
        (lambda: s.compare_features([0, 1], {"a": [1]}), "'a' has 1 values"),
        (lambda: s.paired_times([1, -2], [1, 2]), "negative"),
        (lambda: s.paired_times([1], [2]), "two or more patients"),
        (lambda: s.dice([1], [1, 0]), "share a grid"),
        (lambda: s.pool([1], [1], "sum"), "mean or max"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_an_auroc_a_table_and_a_page_load_nothing_heavy():
    code = (
        "import sys, bsgi.reports.page, bsgi.reports.figures, bsgi.tables.cases; from bsgi.statistics import auroc;"
        "auroc([0, 0, 1, 1], [1, 3, 2, 4]); print({'scipy', 'matplotlib', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"


def test_a_partial_areas_interval_covers_where_it_rests_on_two_or_three_cancers():
    rng, gap, labels = np.random.default_rng(0), 2.3, np.arange(60) < 24
    truth = stats.norm.cdf(gap + stats.norm.ppf((np.arange(1000) + 0.5) / 10_000)).mean() / 10
    studies = (s.validate(labels, gap * labels + rng.normal(size=60), resamples=200) for _ in range(200))
    low, high = np.array([study.metrics["pauc_sensitivity_ci95"] for study in studies]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.94


def test_a_perfect_partial_area_is_not_a_certain_one():
    labels = np.arange(200) % 2
    low, high = s.validate(labels, labels).metrics["pauc_sensitivity_ci95"]
    # All that is unknown is the share of cancers that score lowest, and Jeffreys's interval bounds it.
    assert 0.1 - low == approx(stats.beta.ppf(0.975, 0.5, 100.5), abs=0.005) and high == approx(0.1)


@given(SEEDS, st.sampled_from([0, 3, 12]))
def test_the_logistic_fit_is_at_the_likelihoods_peak_however_far_off_it_starts(seed, shift):
    labels, risks, _ = study(seed)
    offset = special.logit(risks) + shift
    (intercept,), _ = fit_logistic(np.ones((len(labels), 1)), labels, offset=offset)
    assert special.expit(offset + intercept).mean() == approx(labels.mean())


def test_features_tested_together_get_what_each_gets_alone():
    rng, labels = np.random.default_rng(0), np.arange(14) % 2
    features = {"plain": rng.normal(size=14), "tied": rng.integers(0, 4, 14), "constant": np.ones(14)}
    features |= {"other": rng.normal(size=14), "gaps": np.r_[np.nan, rng.normal(size=13)], "empty": np.full(14, np.nan)}
    for row in s.compare_features(labels, features):
        [alone] = s.compare_features(labels, {row["feature"]: features[row["feature"]]})
        own = [name for name in row if "holm" not in name]
        assert [row[name] for name in own] == approx([alone[name] for name in own], nan_ok=True)


@pytest.mark.parametrize(("positives", "negatives"), [(2, 200), (8, 301), (250, 5)])
def test_the_exact_rank_test_of_a_few_against_many_is_scipys(positives, negatives):
    labels, noise = np.arange(positives + negatives) < positives, np.random.default_rng(0).normal
    features = {str(shift): noise(shift * labels) for shift in (-9, -1, 0, 0.5, 2, 9)}
    for row in compare_features(labels, features):
        values = features[row["feature"]]
        expected = mannwhitneyu(values[labels], values[~labels], method="exact")
        assert (row["mann_whitney_u"], row["mann_whitney_p"]) == pytest.approx(tuple(expected), rel=1e-9, abs=0)


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, "", "NA", "anonymous"])
def test_rows_without_an_id_are_not_one_patient(missing):
    labels, scores = [0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.6, 0.5, 0.8, 0.9]
    patients = np.array(["a", missing, missing, "a", missing, "b"], object)
    assert auroc(labels, scores, patients) == auroc(labels, scores, list("acdaeb"))
