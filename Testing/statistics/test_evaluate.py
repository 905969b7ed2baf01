"""`bsgi evaluate` and `bsgi.evaluate`, on the tables that people bring."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import bsgi
from bsgi.analysis.evaluation.inputs import read_rows
from bsgi.analysis.evaluation.settings import EvaluationSettings
from bsgi.core.files import read_json
from bsgi.errors import InputError
from bsgi.reports.page import interval, number, p_value, percent, write_page
from bsgi.reports.validation import validation_section
from bsgi.statistics import auroc, validate
from bsgi.tables import read_table, write_table

HOSTILE = "<b>$x$</b>/../=1"


def cohort(patients=40):
    """Two views of each breast. Two patients in five have a cancer on the left."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(patients):
        for side in "LR":
            label = int(side == "L" and patient % 5 < 2)
            signal = 1.8 * label + rng.normal()
            reading = {"birads": ["2", "3", "4a", "4b", "4c", "5"][int(np.clip(signal + rng.normal() + 1.5, 0, 5))]}
            reading |= {f"r{n}": int(np.clip(signal + rng.normal() + 2.5, 1, 5)) for n in (1, 2, 3)}
            for view in ("CC", "MLO"):
                row = {"patient": f"{patient:03}", "side": side, "image": f"{patient}{side}{view}.dcm", "label": label}
                row |= {
                    "score": expit(signal + rng.normal() - 1),
                    "tbr": 2 + signal + rng.normal(),
                    "age": 35 + patient,
                }
                rows.append(row | reading | {"alone": rng.uniform(40, 90), "aided": rng.uniform(20, 70)})
    return rows


def column(rows, name):
    return np.array([row[name] for row in rows])


@pytest.fixture
def table(tmp_path):
    def write(rows, name="table.csv"):
        if isinstance(rows, str):
            (tmp_path / name).write_text(rows.replace(" / ", "\n"), encoding="utf-8")
        else:
            write_table(tmp_path / name, rows)
        return tmp_path / name

    return write


def test_the_command_writes_everything_and_agrees_with_python(table, tmp_path, bsgi_command):
    rows = [row | {HOSTILE: row["tbr"]} for row in cohort()]
    path, out = table(rows), tmp_path / "Données 乳腺"
    options = {
        "birads": ["birads"],
        "subgroup": ["age", "side"],
        "rater": ["r1", "r2", "r3"],
        "time": ["alone", "aided"],
        "feature": ["tbr", "a*"],
    }
    words = [word for name, values in options.items() for word in (f"--{name}", *values)]
    result = bsgi_command("evaluate", "--score", "score", HOSTILE, path, *words, "--out", out)
    assert result.exit_code == 0 and "160 rows of 40 patients" in result.output
    metrics = read_json(out / "metrics.json")
    assert metrics == bsgi.evaluate(path, score=["score", HOSTILE], **options | {"birads": "birads"})
    assert metrics["score"]["auroc_ci95"] == approx(
        auroc(*(column(rows, n) for n in ("label", "score", "patient"))).ci95
    )
    assert [group["group"] for group in metrics["score"]["subgroups"]["age"]] == ["35 to 48", "49 to 61", "62 to 74"]
    assert metrics["_times"]["pairs"][0]["difference"] == approx(np.mean(column(rows, "alone") - column(rows, "aided")))
    assert {test["feature"] for test in metrics["_features"]["tests"]} == {"tbr", "age", "alone", "aided"}
    assert {path.stem for path in out.glob("*.csv")} == {
        *("summary", "curves", "calibration", "comparisons", "decision_curves", "downgrades", "birads_bands", "icc"),
        *("subgroups", "kappas", "category_kappas", "readers", "model_against_readers", "hybrids", "features"),
        *("reading_times", "model_against_each_reader"),
    }
    assert read_table(out / "summary.csv").numbers("auroc_ci95_low")[0] == metrics["score"]["auroc_ci95"][0]

    page = (out / "report.html").read_text(encoding="utf-8")
    assert HOSTILE not in page and "&lt;b&gt;$x$" in page and "Obuchowski&#39;s for clustered data" in page
    assert not re.search(r'(src|href)="(?!data:)|>(None|nan)<', page) and str(tmp_path) not in page
    shown = {base64.b64decode(data) for data in re.findall(r'svg\+xml;base64,([^"]+)', page)}
    assert shown == {path.read_bytes() for path in (out / "figures").iterdir()}
    assert HOSTILE in "".join(ElementTree.parse(out / "figures" / "roc.svg").getroot().itertext())

    again = bsgi_command("evaluate", path, "--score", "tbr", "--out", out)
    assert again.exit_code == 2 and read_json(out / "metrics.json") == metrics


def test_rows_that_predict_left_unscored_are_counted_and_its_caveat_is_kept(table, tmp_path):
    rows = [
        row | {"status": "ok", "category": 3 + (row["score"] > 0.3), "caveat": "Trained on simulations."}
        for row in cohort()
    ]
    rows[0] |= {"status": "unsuitable", "score": None}
    rows[2] |= {"status": "refused", "score": None}
    rows[5] |= {"label": None, "patient": ""}
    metrics = bsgi.evaluate(table(rows), score="score,category", out=tmp_path / "out")
    statuses = {"unsuitable": 1, "refused": 1}
    assert metrics["score"]["left_out"] == {
        "no_label": 1,
        "no_score": 2,
        "no_score_positives": 1,
        "no_score_by_status": statuses,
    }
    assert (metrics["score"]["comparisons"]["category"]["rows"], metrics["category"]["rows"]) == (157, 159)
    assert metrics["category"]["threshold_category"] == "4"
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "2 (1 positive; 1 unsuitable; 1 refused)" in page and "Trained on simulations." in page


@pytest.mark.parametrize(("unit", "by", "size"), [("image", None, 1), ("breast", None, 2), ("patient", "max", 4)])
def test_scores_are_pooled_by_image_breast_or_patient(table, unit, by, size):
    rows = cohort()
    labels, scores = (column(rows, name).reshape(-1, size) for name in ("label", "score"))
    found = bsgi.evaluate(table(rows), pool=unit, pool_by=by)["score"]
    assert (found["rows"], found["patients"]) == (160 // size, 40)
    assert found["auroc"] == approx(roc_auc_score(labels.max(axis=1), getattr(scores, by or "mean")(axis=1)))


def test_patients_can_be_ignored_or_named(table):
    path = table(cohort())
    assert [bsgi.evaluate(path, patient=name)["score"]["patients"] for name in (None, "none", "side")] == [40, 160, 2]


def test_both_layouts_of_a_reader_study_give_the_same_answers(table):
    wide = cohort()[::2]
    long = [
        {"Reader": reader, "rating": row[reader]} | {name: row[name] for name in ("patient", "side", "label", "score")}
        for reader in ("r3", "r1", "r2")
        for row in wide
    ]
    wide[4]["r2"] = None
    del long[164]
    by_column = bsgi.evaluate(table(wide), score="score", rater="r1,r2,r3")
    by_row = bsgi.evaluate(table(long, "long.csv"), score=["rating", "score"])
    assert by_row["rating"] == by_column["_readers"]
    assert by_row["score"]["auroc_ci95"] == approx(by_column["score"]["auroc_ci95"])
    assert (by_row["rating"]["rows"], by_row["rating"]["patients"], by_row["rating"]["incomplete"]) == (80, 40, 1)


def test_a_reader_column_alone_does_not_make_a_reader_study(table):
    rows = [row | {"reader": "AB"[int(row["patient"]) % 2]} for row in cohort()]
    assert bsgi.evaluate(table(rows))["score"]["rows"] == 160


def test_reading_times_of_two_methods_are_paired_by_case(table):
    rows = [
        {"case": case, "reader": reader, "method": method, "seconds": 30 + case + reader + (method == "alone") * case}
        for case in range(5)
        for reader in (1, 2)
        for method in ("aided", "alone")
    ]
    (pair,) = bsgi.evaluate(table(rows), time="seconds")["_times"]["pairs"]
    assert (pair["first"], pair["difference"], pair["patients"]) == ("seconds aided", -2, 5)


@pytest.mark.parametrize(
    ("scores", "options", "area", "called"),
    [
        (["2", "BI-RADS 4 b", "4A", "5", "0"], {}, 0.75, 3),
        (["2", "4b", "4a", "5", ""], {"threshold": "4B"}, 0.75, 2),
        (["2", "4b", "4", "5", "n/a"], {}, 0.875, 3),
        (["low", "high", "Mid", "high", ""], {"order": ["low", "mid", "high"], "threshold": "mid"}, 0.625, 3),
        (["neg", "pos", "pos", "POS", ""], {}, 0.75, 3),
        (["10%", "60%", "45%", "90%", ""], {}, 0.75, 2),
    ],
)
def test_ordinal_scores(table, scores, options, area, called):
    rows = [{"label": label, "score": score} for label, score in zip([0, 0, 1, 1, 1], scores, strict=True)]
    found = bsgi.evaluate(table(rows), **options)["score"]
    assert (found["auroc"], found["true_positives"] + found["false_positives"], found["rows"]) == (area, called, 4)


def test_a_yes_or_no_call_under_a_birads_heading_is_not_a_category(table):
    assert (
        bsgi.evaluate(table("label,birads4plus / 0,0 / 0,1 / 1,1 / 1,1"), score="birads4plus")["birads4plus"]["rows"]
        == 4
    )


def test_labels_and_subgroups_come_from_another_sheet(table):
    rows = cohort()[::4]
    sheet = [{"Patient ID": row["patient"], "ER": "-+"[row.pop("label")], "site": "A"} for row in rows]
    found = bsgi.evaluate(table(rows), "er", labels=table(sheet[:0:-1], "labels.xlsx"), subgroup="site")["score"]
    assert found["auroc"] == approx(roc_auc_score([row["ER"] == "+" for row in sheet[1:]], column(rows[1:], "score")))
    assert found["left_out"]["no_label"] == 1 and found["subgroups"]["site"][0]["rows"] == 39
    with pytest.raises(InputError, match=r"twice.csv, row 42, column 'ER': it contradicts row 2"):
        other = sheet[0] | {"ER": "+" if sheet[0]["ER"] == "-" else "-"}
        bsgi.evaluate(table(rows), "er", labels=table([*sheet, other], "twice.csv"))


def test_scores_of_different_patients_are_compared_unpaired(table):
    rows = [row | {"ab"[index < 80]: row["score"]} for index, row in enumerate(cohort())]
    metrics = bsgi.evaluate(table(rows), score=["a", "b"])
    test = metrics["a"]["comparisons"]["b"]
    assert test["test"] == "unpaired"
    assert test["se"] ** 2 == approx(metrics["a"]["auroc_variance"] + metrics["b"]["auroc_variance"])


def test_raters_may_use_words_in_no_order(table, tmp_path):
    path = table("a,b / oval,oval / round,Oval / round,round / irregular,irregular")
    agreement = bsgi.evaluate(path, rater=["a", "b"], out=tmp_path / "out")["_readers"]["methods"][0]["agreement"]
    assert "icc" not in agreement and agreement["pairs"][0]["kappa"] == approx(7 / 11)
    ordered = bsgi.evaluate(path, rater=["a", "b"], order=["round", "oval", "lobular", "irregular"])
    assert ordered["_readers"]["methods"][0]["agreement"]["randolph_kappa"] == approx((0.75 - 0.25) / 0.75)


def test_outlines_are_compared_by_dice(table, tmp_path):
    for name, left in (("a", 2), ("b", 4)):
        mask = np.zeros((12, 12), np.uint8)
        mask[2:6, left : left + 4] = 255
        Image.fromarray(mask).save(tmp_path / f"{name}.png")
    path = table("one,two / a.png,b.png / b.png,b.png / a.png, / ,NA")
    (pair,) = bsgi.evaluate(path, outline=["one", "two"], out=tmp_path / "out")["_outlines"]["pairs"]
    assert (pair["dice"], pair["left_out"]) == (0.5, 1)
    assert read_table(tmp_path / "out" / "dice.csv").texts("dice") == ["0.5", "1.0", "0.0", ""]


@pytest.mark.parametrize("rows", ["0,0.2 / 1,0.7", "0,3 / 1,3 / 1,3", "1,1 / 1,2 / 0,3 / 0,4"])
def test_tiny_constant_and_reversed_scores_still_give_a_report(table, tmp_path, rows):
    bsgi.evaluate(table(f"label,score / {rows}"), out=tmp_path / "out", resamples=100)
    assert "intervals are rough" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


READINGS = "case,reader,label,score / 1,A,0,1 / 1,B,0,2 / 2,A,1,3 / "
PLAIN = "patient,side,label,score / 1,L,0,1 / 2,,1,2"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("label,score", {}, "no rows of data"),
        ("label,scores / 0,1 / 1,2", {}, "no column 'score'. Did you mean 'scores'"),
        ("label,score / 0,1 / 1,2 / maybe,3", {}, r"table.csv, row 4, column 'label': unknown label 'maybe'"),
        ("label,score / Good,1 / Poor,2", {}, "which value is positive"),
        ("label,score / 1,1 / 1,2", {}, "rows 2 to 3, column 'label': no usable row is negative"),
        ("label,score / 0,1 / 1,", {}, "column 'score': no usable row is positive"),
        ("label,score / 0,0.1 / 1,0.7 / 1,<0.9", {}, "row 4, column 'score': '<0.9' is not a number"),
        ("label,score / 0,low / 1,high", {}, "row 2.*--order"),
        ("label,score / 0,low / 1,high", {"order": "low"}, "row 3.*'high' is not in --order"),
        ("label,score / 0,4a / 1,4d", {}, "row 3.*'4d' is not a BI-RADS"),
        ("label,score / 0,4a / 1,5", {"threshold": 0.5}, "--threshold 0.5 does not fit"),
        ("label,score,t / 0,1,-1 / 1,2,3", {"time": ["t", "score"]}, "row 2, column 't'.*negative"),
        ("a,b / 1, / 2,2", {"rater": ["a", "b"]}, "fewer than two cases"),
        ("a,b / NA, / ,NA", {"outline": ["a", "b"]}, "no row has an outline in"),
        ("a,b / x.png,y.png", {"outline": ["a", "b"]}, "row 2.*x.png"),
        (READINGS + "2,B,0,4", {}, "row 5, column 'label': the case is negative here"),
        (READINGS + "2,B,1,4 / 2,B,1,5", {}, "row 6.*repeated from row 5"),
        (READINGS + "2,,1,4", {}, "row 5.*no reader"),
        (PLAIN, {"reader": "side"}, "no reader"),
        (PLAIN, {"method": "side"}, "--reader and --case"),
        (PLAIN, {"pool": "breast"}, "row 3, column 'side'"),
        (PLAIN, {"threshold": [1, 2]}, "one for each"),
        (PLAIN, {"time": "score"}, "--time takes two"),
        (PLAIN, {"feature": "glcm*"}, "no column 'glcm"),
        (PLAIN, {"feature": "si*"}, "no column of numbers matches"),
        (PLAIN, {"score": ["score"] * 51}, "limit is 50"),
        (PLAIN, {"partial_above": 90}, "--partial-above"),
        (PLAIN, {"rater": "score"}, "--rater takes two"),
        ("label,score,id" + "".join(f" / {n % 2},{n},x{n}" for n in range(70)), {"subgroup": "id"}, "too many"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_refusal_names_its_cause_and_writes_nothing(table, tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        bsgi.evaluate(table(text), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_training_report_gets_the_same_figures(table):
    rows = cohort()
    found = validate(*(column(rows, name) for name in ("label", "score", "patient")))
    assert found.metrics.items() <= bsgi.evaluate(table(rows))["score"].items()
    section = validation_section(found, "<Held out>")
    assert (
        "&lt;Held out&gt;" in section
        and section.count("<figure") == 4
        and interval(found.metrics["auroc_ci95"]) in section
    )


def test_figures_on_a_page(tmp_path):
    assert [number(value) for value in (None, np.nan, 12345, 0.12345, -1e-9, "007")] == [
        "–",
        "–",
        "12,345",
        "0.123",
        "−1e−09",
        "007",
    ]
    assert (percent(0.5), p_value(1e-9), interval([-0.1, 0.2], 1)) == ("50.0%", "<0.001", "−0.1 to 0.2")
    write_page(tmp_path / "page.html", "base.html", title="caf\udc8a")
    assert "caf?" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_sheets_sides_match_however_they_are_spelt(table):
    rows = cohort()[::2]
    sheet = [
        {"patient": r["patient"], "side": {"L": "left", "R": "R"}[r["side"]], "label": r.pop("label")} for r in rows
    ]
    assert bsgi.evaluate(table(rows), labels=table(sheet, "labels.csv"))["score"]["rows"] == 80


@pytest.mark.parametrize("codes", [{"L": "L", "R": "R"}, {"L": 1, "R": 2}])
def test_a_sheet_is_joined_by_side_alone_and_not_to_a_row_without_one(table, codes):
    rows = [row | {"side": codes[row["side"]], "view": "CC"} for row in cohort()[::2]]
    sheet = [{"patient": r["patient"], "side": r["side"], "view": "MLO", "label": r.pop("label")} for r in rows]
    found = bsgi.evaluate(table([*rows, rows[0] | {"side": ""}]), labels=table(sheet, "labels.csv"))["score"]
    assert (found["rows"], found["left_out"]["no_label"]) == (80, 1)


def test_sides_in_codes_that_only_the_sheet_has_are_refused(table):
    rows = cohort()[::2]
    sheet = [{"patient": r["patient"], "side": 1 + (r["side"] == "R"), "label": r.pop("label")} for r in rows]
    with pytest.raises(InputError, match="is not a side"):
        bsgi.evaluate(table(rows), labels=table(sheet, "labels.csv"))


@pytest.mark.parametrize("learnt", [160, 80])
def test_rows_that_the_model_was_trained_on_are_counted_and_the_others_scored_alone(
    table, tmp_path, bsgi_command, learnt
):
    rows = [
        row | {"flags": "the model was trained on this lesion; other" * (at < learnt)}
        for at, row in enumerate(cohort())
    ]
    result = bsgi_command(
        "evaluate", table(rows), "--score", "score", "tbr", "--pool", "breast", "--out", tmp_path / "out"
    )
    warning = f"trained on {learnt // 2} of these 80 rows"
    assert warning in result.output and warning in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert "trained_on" not in metrics["tbr"]
    if learnt < len(rows):
        others = bsgi.evaluate(table(rows[learnt:]), pool="breast")["score"]
        assert metrics["score"]["trained_on"]["other_rows"]["auroc"] == others["auroc"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": (0.1, 0.2)}, "--bands: it needs --birads"),
        ({"order": ["low", "high"]}, "--order: it needs scores that are those words"),
        ({"feature": ["tbr"], "threshold": 3}, "--threshold: it needs labels"),
        ({"rater": ["r1", "r2"], "margin": ["0.1"]}, "--margin: it needs a reader study with two methods"),
        ({"unlisted": "negative"}, "--unlisted: it needs --labels"),
        ({"rater": ["r1", "r2"], "method": "side"}, "--method: it needs a reader study"),
        ({"case": "image"}, "--case: it needs a reader study"),
        ({"sheet": "Data"}, "--sheet: it needs a workbook"),
        ({"feature": ["tbr"], "subgroup": ["side"]}, "--subgroup: it needs"),
        ({"outline": ["image", "side"], "pool": "patient"}, "outlines are not pooled"),
    ],
)
def test_an_option_that_could_change_nothing_is_named(table, options, message, caplog):
    read_rows(read_table(table(cohort())), EvaluationSettings(**options))
    assert message in caplog.text


def test_a_positive_word_that_no_row_has_is_refused(table):
    with pytest.raises(InputError, match="--positive is 'cancr'"):
        bsgi.evaluate(table(cohort()), positive="cancr")


def test_two_views_of_a_breast_are_one_biopsy(table):
    breasts = [(f"P{n}", "L", int(n > 3), n / 10) for n in range(6)]
    rows = [dict(zip(("patient", "side", "label", "score"), each, strict=True)) | {"birads": 4} for each in breasts]
    views = [row | {"view": view} for row in rows for view in ("CC", "MLO")]
    (best,) = bsgi.evaluate(table(views), birads="birads")["score"]["downgrades"]
    assert (best["biopsies_avoided"], best["benign"], best["cancers"]) == (4, 4, 2)
