"""What `evaluate` takes from the model and from the target: cut-offs, wording, and the front matter."""

import base64
import re

import numpy as np
import pytest

import bsgi
from bsgi.core.files import write_json
from bsgi.models import read_card
from bsgi.tables import write_table

SCORES = np.linspace(0.01, 0.97, 25)


def scored(tmp_path, model, cut=None, column="score", calls=("negative", "positive")):
    rows = [{"label": at % 3 > 0, column: score, "model": model} for at, score in enumerate(SCORES)]
    for row in rows if cut else ():
        row[column.replace("score", "category")] = calls[int(row[column] >= cut)]
    write_table(tmp_path / "scores.csv", rows)
    return tmp_path / "scores.csv"


def cut_of(path, column="score", **options):
    found = bsgi.evaluate(path, score=column, resamples=100, **options)[column]
    return found["threshold"], found["threshold_rule"]


def test_a_shipped_models_scores_are_cut_where_it_cuts_them(tmp_path):
    cut = read_card("ultrasound").thresholds["category_4"]
    path = scored(tmp_path, "ultrasound", cut, calls=("3", "4"))
    assert cut_of(path) == (cut, "model") and cut_of(path, threshold=0.7) == (0.7, "fixed")
    assert cut_of(scored(tmp_path, "default")) == (read_card("default").thresholds["cut_off"], "model")


def test_a_users_model_is_known_from_the_runs_record_or_else_from_its_calls(tmp_path):
    assert cut_of(scored(tmp_path, "mine")) == (0.5, "fixed")
    path = scored(tmp_path, "mine", 0.3, "score_PR")
    assert cut_of(path, "score_PR") == (SCORES[8], "model")
    write_json(
        tmp_path / "scores.csv.run" / "run.json", {"model": {"name": "mine", "thresholds": {"ER": 0.8, "PR": 0.3}}}
    )
    assert cut_of(path, "score_PR") == (0.3, "model")


def test_a_card_that_the_tables_calls_contradict_is_of_another_model(tmp_path):
    assert cut_of(scored(tmp_path, "ultrasound", 0.7, calls=("3", "5"))) == (SCORES[18], "model")


def words_of(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    figures = [base64.b64decode(each).decode() for each in re.findall(r"svg\+xml;base64,([^\"]+)", page)]
    return re.sub(r"base64,[^\"]+", "", page) + "".join(figures)


@pytest.mark.parametrize(("label", "is_cancer"), [("ER", False), ("pCR", False), ("malignant", True)])
def test_the_report_opens_with_the_cohort_and_speaks_of_biopsies_only_for_cancer(tmp_path, label, is_cancer):
    rows = [
        {"patient": at + 1, label: at % 2, "score": score, "age": 40 + at, "birads": "345"[at % 3], "status": "ok"}
        for at, score in enumerate(SCORES)
    ]
    rows[0][label], rows[1]["score"], rows[1]["status"] = "", "", "refused"
    write_table(tmp_path / "scores.csv", rows)
    bsgi.evaluate(tmp_path / "scores.csv", label, birads="birads", out=tmp_path / "out", resamples=100)
    words = words_of(tmp_path / "out")
    assert ("biops" in words.casefold()) == is_cancer
    for text in (f"{label} positive", "53 (47.5 to 58.5)", "1 with no label", "1 refused", "23 rows of 23 patients"):
        assert text in words


def test_a_folders_breasts_are_known_to_the_model_if_their_views_are(tmp_path):
    rows = [{"patient": at + 1, "score": score, "label": at % 2} for at, score in enumerate(SCORES)]
    write_table(tmp_path / "breasts.csv", rows)
    write_table(tmp_path / "views.csv", [rows[0] | {"flag_codes": "seen_in_training"}, *rows[1:]])
    assert bsgi.evaluate(tmp_path, resamples=100)["score"]["trained_on"]["rows"] == 1
