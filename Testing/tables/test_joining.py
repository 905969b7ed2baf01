"""Whose row is whose: in one table, and across two."""

from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.metrics import roc_auc_score

import bsgi
from bsgi.errors import InputError
from bsgi.tables import write_table
from bsgi.tables.identity import identify


@pytest.mark.parametrize("text", ["NA", "n/a", "ANONYMOUS", "Anon^Patient", "No ID", "xxxx", "-", "not available"])
def test_a_placeholder_is_no_id(table, text):
    assert [row.patient for row in identify(table(f"patient,x / {text},1 / Anna,1 / ANON7,1"))] == ["", "Anna", "ANON7"]


def test_sides_are_read_in_every_usual_spelling(table):
    rows = identify(
        table("Laterality,view / Lt, / left breast, / links, / 左, / R, / RT., / ,RMLO / bilateral, / NA,CC")
    )
    assert [row.side for row in rows] == [*"LLLLRRRB", ""]


@pytest.mark.parametrize(
    ("cases", "sheet", "matches"),
    [
        ("patient,x / 007,1 / NA,1 / Zoë,1 / ,1", "ID,x / zoë,1 / 007,3 / ZOË,4 / NA,5", [[1], [], [0, 2], []]),
        ("patient,x / 7.0,1 / 8,1", "MRN,x / 7,1 / 8.0,1 / 8.5,1", [[0], [1]]),
        ("patient,MRN / 1,a / 2,b", "MRN,x / b,1 / a,1", [[1], [0]]),
        ("patient,side / a,L / a,R / a,", "id,Laterality / a,Lt", [[0], [], []]),
        ("patient,side / a,L / a,R", "id,Tumour location / a,Right UOQ", [[], [0]]),
        ("patient,view / a,LCC / a,RCC", "id,side / a,both / a,R", [[0], [0, 1]]),
        ("patient,side / a,1 / a,2", "id,side / a,2", [[], [0]]),
        ("patient,x / a,1", "id,side / a,R", [[0]]),
        ("patient,side,lesion / a,L,1 / a,R,2", "id,side,Lesion ID / a,left,1.0 / a,Right,1 / a,,2", [[0], [2]]),
        ("patient,visit / a,1 / a,2", "id,Timepoint / a,V2", [[], [0]]),
        ("patient,date / a,2026-01-25 / a,2026-03-01", "id,Exam date / a,25.01.2026", [[0], []]),
        ("patient,date / a,2026-01-25 / b,2026-03-01", "id,date / a,2026-01-25 / b,2026-03-09", [[0], [1]]),
        ("patient,date / a,2026-01-25 / a,2026-03-01", "id,date / a,2026-04-01", [[0], [0]]),
        ("patient,side / a,L / a,R", "id,Side effects / a,1", [[0], [0]]),
        ("patient,x / 2,1 / 1,1 / 3,1", "id,age / 1,2 / 2,50 / 3,61", [[1], [0], [2]]),
        ("patient,date / a,2020-01-25", "id,Biopsy date / a,2026-04-01", [[0]]),
        ("patient,study / a,1.2.3", "id,study / a,TRIAL", [[0]]),
        ("patient,view / a,CC / a,MLO", "id,view / a,MLO", [[0], [0]]),
        ("patient,view / a,CC / a,MLO", "id,view / a,MLO / a,cranio-caudal", [[1], [0]]),
        ("patient,Year / a,2020 / a,2023", "id,Year / a,2023", [[], [0]]),
        ("patient,date / a,2020-01-25 / a,2023-03-01 / b,2019-12-30", "id,Year / a,2023 / b,2020", [[], [0], [1]]),
        ("patient,visit / a,1", "id,Year / a,2023", [[0]]),
        ("patient,study,accession / a,1.2,A1 / a,1.3,A2", "id,Accession / a,A2", [[], [0]]),
        ("patient,Acc # / a,A1 / a,A2", "id,Accession No. / a,A2", [[], [0]]),
        ("patient,study / a,1.2 / a,1.3", "id,study / a,TRIAL / b,TRIAL", [[0], [0]]),
        ("patient,x / 000,1 / 001,1", "id,x / 000,1", [[0], []]),
        ("TRIAL-SUBJECT-ID,x / a,1", "Patient_ID,x / a,1", [[0]]),
    ],
)
def test_rows_find_their_partners(joined, cases, sheet, matches):
    assert joined(cases, sheet).matches == matches


@pytest.mark.parametrize(
    ("cases", "sheet", "message"),
    [
        ("patient,x / a,1", "id,x / b,1", r"row 2, column 'patient': 'a' is not in .*sheet.csv, nor is any other"),
        ("patient,x / 123,1 / 007,1", "id,x / 7,1 / 123,1", "row 3.*but '7' is"),
        ("patient,x / a,1", "code,x / a,1", "sheet.csv has no column of patient IDs.*--labels-patient"),
        ("code,x / a,1", "id,x / a,1", "cases.csv has no column of patient IDs.*--patient"),
        ("patient,side / a,L / a,R", "id,which / a,L", "column 'which' holds sides"),
        ("patient,side / a,L / a,R", "id,Injection side / a,L", "column 'Injection side' holds sides"),
        ("patient,which / a,L / a,R", "id,side / a,L", "cases.csv: column 'which' holds sides"),
        ("patient,which / a,L / a,R", "id,where / a,L", "holds sides"),
        ("patient,x / a,1 / a,2", "id,side / a,L", "has several rows for 'a'"),
        ("patient,side / a,L / a,R", "id,Tumor side / a,1 / b,2", "'Tumor side' seems to give sides, as '1' and '2'"),
        ("patient,side / a,L / a,R", "id,Breast (1=L 2=R) / a,1", "seems to give sides"),
        ("patient,side / a,L / a,R", "id,Côté / a,G / b,D", "seems to give sides"),
        ("patient,side / a,L / a,R", "id,Lateralidade / a,E", "seems to give sides"),
        ("image,patient,Tumour side / l.png,a,L / r.png,a,L", "id,side / a,L", "'Tumour side' holds sides"),
        ("patient,x / 1,a / 2,a / 3,a", "ID,Chart / 1,3 / 2,1 / 3,2", "'ID' counts the rows.*--labels-patient"),
        ("id,patient / 1,3 / 2,1 / 3,2", "ID,x / 3,a / 2,a / 1,a", "'id' counts the rows.*--patient"),
        ("patient,x / 1.23457E+11,1", "id,x / 1.23457E+11,1", "a spreadsheet has rounded this ID"),
        ("patient,date / a,2020-01-02 / a,2023-01-02", "id,Biopsy date / a,09/01/2023", "2020-01-02 is over a year"),
        ("patient,date / a,2020-01-02 / a,2023-01-02", "id,date / a,2023-01-09", "2020-01-02 is over a year"),
        ("patient,side / a,L", "id,side / a,1", "'1' is not a side"),
        ("patient,side / a,L", "id,side / a,up", "'up' is not a side"),
        ("patient,visit / a,1 / a,2", "id,visit / a,baseline", "never the same one"),
        ("patient,date / a,2026-01-02 / a,2026-02-01", "id,date / a,01/02/2026", "Write the year first"),
        ("patient,study / a,1.2 / a,1.3", "id,Accession / a,A2", "several visits, and 'Accession' matches nothing"),
        ("patient,visit / a,1 / a,2", "id,Year / a,2023", "several visits, and 'Year' matches nothing"),
        ("patient,Year / a,2020 / a,2023", "id,visit / a,2", "several visits, and 'visit' matches nothing"),
        ("patient,x / 000000,1 / 481516,1", "id,x / 000000,1", "is '000000' one patient"),
        ("patient,x / 0,1 / 0,1 / 0,1 / 1,1", "id,x / 0,1 / 1,1", "is '0' one patient"),
    ],
)
def test_a_join_in_doubt_is_a_question(joined, cases, sheet, message):
    with pytest.raises(InputError, match=message):
        joined(cases, sheet)


def test_a_join_says_what_it_did(joined):
    found = joined("nr,side / a,L / a,R / b,L", "code,Laterality,y / a,L,pos / c,L,oops", "nr", "code")
    assert found.labels("y").tolist() == [1, -1, -1]
    assert found.summary == (
        "Joined on nr = code, side = Laterality. Rows with no partner: 2 of 3 in cases.csv, and 1 of 2 in sheet.csv."
    )


def test_partners_must_agree(joined):
    assert joined("patient,x / a,1", "id,y / a,pos / a, / a,1").labels("y").tolist() == [1]
    with pytest.raises(InputError, match="row 3, column 'y': it contradicts row 2"):
        joined("patient,x / a,1", "id,y / a,pos / a,neg").labels("y")


def test_a_date_of_something_else_is_no_visit(table):
    rows = identify(table("patient,Date of birth,Biopsy date,updated / a,1950-01-02,2026-01-02,2026-01-03"))
    assert rows[0].date == ""


def test_only_a_column_about_the_image_gives_an_images_side_and_date(table):
    [row] = identify(table("image,Tumour side,Consent date / a.dcm,L,2026-01-02"))
    assert (row.side, row.date) == ("", "")
    [row] = identify(table("image,Imaged breast,Date of scan,Tumour side / a.dcm,R,2026-01-02,L"))
    assert (row.side, row.date) == ("R", "2026-01-02")
    assert [row.side for row in identify(table("view,Tumour side / LCC,L / RCC,L"))] == ["L", "R"]


def test_pooling_says_when_it_may_have_merged_visits(table):
    text = "patient,side,view,when,label,score / a,L,CC,1,0,1 / a,L,CC,2,0,2 / b,L,CC,1,1,3"
    assert "more than once" in bsgi.evaluate(table(text), pool="breast")["score"]["caveats"][0]
    assert bsgi.evaluate(table(text.replace("when", "visit")), pool="breast")["score"]["caveats"] == []


HEADINGS = {
    "patient": ["patient", "Patient ID", "MRN", "subject", "Participant", "who"],
    "side": ["side", "Laterality", "Breast", "L/R", "Seite", "which"],
    "visit": ["visit", "Timepoint", "Visit No", "Session", "Round", "Exam no"],
    "date": ["date", "Exam date", "StudyDate", "Date of scan"],
}
SPELLINGS = {
    "patient": [str, str.lower],
    "side": [str, str.lower, {"L": "Left", "R": "Right"}.get, {"L": "Lt", "R": "Rt"}.get, "{} breast".format],
    "visit": [str, "V{}".format, "{}.0".format, "Visit {}".format],
    "date": [str, "{:%Y%m%d}".format, "{:%d %b %Y}".format, "{:%Y/%m/%d} 09:30".format],
}


def respelt(rows, random):
    headings = {name: random.choice(HEADINGS.get(name, [name])) for name in random.sample(list(rows[0]), len(rows[0]))}
    return [
        {heading: random.choice(SPELLINGS.get(name, [str]))(row[name]) for name, heading in headings.items()}
        for row in random.sample(rows, len(rows))
    ]


@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.sampled_from(["visit", "date"]))
def test_respelling_reordering_or_reheading_never_changes_a_result_in_silence(tmp_path_factory, random, when):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("respelt")
    visits = {"visit": (1, 2), "date": (date(2026, 1, 2), date(2026, 2, 1))}[when]
    breasts = [{"patient": f"P{n}", "side": side, when: visit} for n in range(8) for side in "LR" for visit in visits]
    labels, scores = rng.integers(2, size=len(breasts)), rng.random((len(breasts), 2))
    sheet = [breast | {"label": label} for breast, label in zip(breasts, labels, strict=True)]
    views = [breast | {"score": score} for breast, pair in zip(breasts, scores, strict=True) for score in pair]
    write_table(folder / "scores.csv", respelt(views, random))
    write_table(folder / "sheet.csv", respelt(sheet, random))
    try:
        found = bsgi.evaluate(folder / "scores.csv", labels=folder / "sheet.csv", pool="breast", resamples=100)["score"]
    except InputError as error:
        headers = [(folder / name).read_text().partition("\n")[0] for name in ("scores.csv", "sheet.csv")]
        assert any("who" in header or "which" in header for header in headers), error
    else:
        assert (found["rows"], found["patients"]) == (32, 8)
        assert found["auroc"] == pytest.approx(roc_auc_score(labels, scores.mean(axis=1)))
