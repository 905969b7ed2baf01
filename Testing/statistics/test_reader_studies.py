"""Reader studies with gaps, at a cut-off and with a margin. The published answers are in `test_reference_answers`."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import bsgi
from bsgi import statistics as s
from bsgi.errors import InputError
from bsgi.tables import read_table, write_table

RANDOM = "random_readers_random_cases"
CATEGORIES = np.array(["1", "2", "3", "4a", "4b", "5"])


def study(readers=4, cases=60):
    rng = np.random.default_rng(0)
    labels = (np.arange(cases) % 5 < 2).astype(int)
    signal = 1.5 * labels + rng.normal(size=cases)
    ratings = signal + np.array([0, 1])[:, None, None] * labels + rng.normal(size=(2, readers, cases))
    return labels, np.clip(ratings + 2, 0, 5).astype(int).astype(float), 1 / (1 + np.exp(0.7 - signal))


@pytest.fixture
def readings(tmp_path):
    def write(labels, ratings, model, method="method", **changes):
        rows = [
            {"reader": f"R{reader}", method: ("alone", "with AI")[arm], "case": case, "label": labels[case]}
            | {"birads": changes.get(f"at_{arm}_{reader}_{case}", CATEGORIES[int(rating)]), "ai": model[case]}
            for (arm, reader, case), rating in np.ndenumerate(ratings)
            if np.isfinite(rating)
        ]
        write_table(tmp_path / "readings.csv", rows)
        return tmp_path / "readings.csv"

    return write


@pytest.mark.parametrize("design", ["missing", "split-plot", "a method a reader"])
def test_every_reading_is_used(readings, design):
    labels, ratings, model = study()
    arm, reader, case = np.indices(ratings.shape)
    unread = {"missing": np.random.default_rng(1).random(ratings.shape) < 0.1, "split-plot": reader % 2 != case % 2}
    ratings[unread.get(design, reader % 2 != arm)] = np.nan
    found = bsgi.evaluate(readings(labels, ratings, model), score=["birads", "ai"], resamples=100)["birads"]
    assert (found["rows"], found["readings"]) == (60, np.isfinite(ratings).sum())
    for method, rated in zip(found["methods"], ratings, strict=True):
        own = [(labels[read], row[read], model[read]) for row in rated if (read := np.isfinite(row)).any()]
        assert method["auroc"] == approx(np.mean([roc_auc_score(truth, row) for truth, row, _ in own]))
        assert method["sensitivity"] == approx(np.mean([np.mean(row[truth == 1] >= 3) for truth, row, _ in own]))
        against = method["models"]["ai"]["specificity"]
        assert against["model_specificity"] == approx(np.mean([np.mean(ai[truth == 0] < 0.5) for truth, _, ai in own]))
        pair = method["agreement"]["pairs"][0]
        one, other = (rated[int(pair[side][1])] for side in ("first", "second"))
        both = np.isfinite(one + other)
        assert pair["kappa"] == approx(cohen_kappa_score(one[both], other[both]))
    (test,) = found["comparison"][RANDOM]["differences"]
    assert test["difference"] == approx(found["methods"][0]["auroc"] - found["methods"][1]["auroc"])
    assert test["difference_ci95"][0] < test["difference"] < test["difference_ci95"][1]


def test_the_console_keeps_the_methods_apart_and_the_report_has_the_margin(readings, bsgi_command, tmp_path):
    labels, ratings, model = study()
    ratings[0, 0, 2:] = np.nan  # too few for an AUROC
    options = ("--score", "birads", "ai", "--threshold", "3", "--margin", "0.05", "--out", tmp_path / "out")
    said = bsgi_command("evaluate", readings(labels, ratings, model), *options).output
    assert said.count("mean reader AUROC") == 2 and "alone: mean reader" in said and "positive from 3" in said
    assert "AUROC, alone minus with AI" in said and "non-inferior: with AI (margin 0.05)" in said
    assert "of the 3 readers who used every method" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert set(read_table(tmp_path / "out" / "method_comparisons.csv").texts("figure")) == set(s.readers.FIGURES)
    assert read_table(tmp_path / "out" / "summary.csv").texts("threshold") == ["0.5"]


def test_birads_0_is_a_positive_call_with_no_rank(readings):
    labels, ratings, model = study()
    ratings[0, 0, 0] = 0
    missed, recalled = (
        bsgi.evaluate(readings(labels, ratings, model, **changes), score="birads")["birads"]["methods"][0]["by_reader"][
            0
        ]
        for changes in ({}, {"at_0_0_0": "0"})
    )
    assert recalled["sensitivity"] == approx(missed["sensitivity"] + 1 / 24)
    assert recalled["auroc"] == approx(roc_auc_score(labels[1:], ratings[0, 0, 1:]))


def test_one_readers_methods_are_two_scores(readings):
    labels, ratings, model = study(readers=1)
    found = bsgi.evaluate(readings(labels, ratings, model), score="birads", resamples=100)
    assert found["birads with AI"]["auroc"] == approx(roc_auc_score(labels, ratings[1, 0]))
    assert found["birads alone"]["comparisons"]["birads with AI"]["test"] == "paired"


def test_methods_with_cases_of_their_own_are_never_merged_in_silence(readings):
    labels, ratings, model = study()
    ratings[0, :, ::2] = ratings[1, :, 1::2] = np.nan
    assert len(bsgi.evaluate(readings(labels, ratings, model), score="birads")["birads"]["methods"]) == 2
    found = bsgi.evaluate(readings(labels, ratings, model, "treatment"), score="birads")["birads"]
    assert "--method treatment" in found["caveats"][0]


def test_raters_may_be_in_the_sheet_of_labels(tmp_path):
    labels, ratings, model = study()
    rows = [
        {"patient": case + 1, "label": labels[case], "a": one, "b": other}
        for case, (one, other) in enumerate(ratings[0, :2].T)
    ]
    write_table(tmp_path / "sheet.csv", rows[::-1])
    write_table(tmp_path / "scores.csv", [{"patient": case + 1, "score": score} for case, score in enumerate(model)])
    options = {"labels": tmp_path / "sheet.csv", "rater": ["a", "b"], "score": "score", "resamples": 100}
    found = bsgi.evaluate(tmp_path / "scores.csv", **options)["_readers"]
    assert found["reader_aurocs"] == approx([roc_auc_score(labels, row) for row in ratings[0, :2]])
    write_table(tmp_path / "sheet.csv", [*rows[1:], rows[0] | {"b": "2?"}])
    with pytest.raises(InputError, match=r"sheet.csv, row 61, column 'b'"):
        bsgi.evaluate(tmp_path / "scores.csv", **options)


def test_one_readers_calls_are_compared_by_mcnemars_test():
    labels, ratings, _ = study()
    first, second = ratings[:, 0] >= 3
    changes = [np.sum((labels == 1) & one & ~other) for one, other in ((first, second), (second, first))]
    found = s.paired_readings(labels, first, second, figure="sensitivity")
    assert found["p"] == approx(stats.binomtest(changes[0], sum(changes)).pvalue)
    assert found["difference"] == approx((changes[0] - changes[1]) / 24)


def test_non_inferiority_holds_just_where_the_interval_clears_the_margin():
    (test,) = s.obuchowski_rockette(*study()[:2])[RANDOM]["differences"]
    needed = -test["difference_ci95"][0]
    assert [s.non_inferiority(test, needed + step)["first_non_inferior"] for step in (-1e-6, 1e-6)] == [False, True]
    assert s.non_inferiority(test, 0)["second_non_inferior_p"] == approx(test["p"] / 2)


def test_the_icc_of_ratings_with_gaps_estimates_the_same_components():
    rng = np.random.default_rng(0)
    ratings = rng.normal(0, 2, (600, 1)) + np.array([-1, 0, 0.5, 1, 2]) + rng.normal(size=(600, 5))
    whole = [form["icc"] for form in s.icc_table(ratings)]
    unrated = np.c_[ratings, np.full(600, np.nan)]
    assert [form["icc"] for form in s.icc_table(unrated)] == approx(whole)
    ratings[rng.random(ratings.shape) < 0.3] = np.nan
    assert [form["icc"] for form in s.icc_table(ratings)[:3]] == approx(whole[:3], abs=0.02)


@pytest.mark.parametrize("margin", [5, "wide", [0.1, 0.1]])
def test_a_margin_is_a_share(margin):
    with pytest.raises(InputError, match="--margin"):
        bsgi.evaluate("unread.csv", margin=margin)


def test_ratings_are_not_calls():
    with pytest.raises(InputError, match="calls of 1 and 0"):
        s.reader_average(*study()[:2], figure="sensitivity")


def test_no_figure_is_a_mean_over_methods(readings):
    found = bsgi.evaluate(readings(*study()), score="birads")["birads"]
    assert (found["auroc"], found["auroc_ci95"]) == (None, None)
    assert found["methods"][0]["auroc"] < found["methods"][1]["auroc"]


def test_a_name_that_is_spelt_in_two_ways_is_one_reader_or_method(readings):
    path = readings(*study())
    path.write_text(path.read_text().replace("R1", "r. 1", 3).replace("with AI", "With\u00a0AI.", 3), "utf-8")
    found = bsgi.evaluate(path, score="birads")["birads"]
    assert (len(found["readers"]), len(found["methods"])) == (4, 2)


def test_methods_are_not_mixed_in_silence_when_no_column_is_known_as_the_readers(readings):
    path = readings(*study())
    path.write_text(path.read_text().replace("reader", "Befunder"))
    assert "--reader" in " ".join(bsgi.evaluate(path, score="birads", resamples=100)["birads"]["caveats"])
