"""A pathologist's sheet against outlines and breasts: whose lesion a row is, and what its cells mean."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from openpyxl import Workbook

import bsgi
from bsgi.errors import InputError
from bsgi.tables import Table, read_table, write_table
from bsgi.tables.joining import join
from bsgi.tables.markers import rule_note
from bsgi.tables.table import DATA_FRAME

OUTLINES = (
    "patient,side,view,lesion_id,diameter_mm,nipple_distance_mm,conners_location / a,L,CC,a-L1,31,70,posterior third"
    " / a,L,MLO,a-L1,29,74,posterior third / a,L,CC,a-L2,11,15,subareolar / a,R,CC,a-R1,12,40,central third"
)


def table_of(**columns):
    cells = {name: list(map(str, values)) for name, values in columns.items()}
    return Table(DATA_FRAME, cells, range(2, 2 + len(next(iter(cells.values())))), {name: name for name in cells}, ",")


@pytest.mark.parametrize(
    ("sheet", "labels"),
    [
        ("id,side,Lesion ID,y / a,L,a-L2,1 / a,L,A-L1,0", [0, 0, 1, -1]),
        ("id,side,Size (mm),y / a,L,10,0 / a,L,34,1", [1, 1, 0, -1]),
        ("id,side,Tumour size,y / a,L,1.2,0 / a,L,2.8,1", [1, 1, 0, -1]),
        ("id,side,size_mm,y / a,L,1.1E+01,0 / a,L,3.00e1,1", [1, 1, 0, -1]),
        ("id,side,Size,y / a,L,12 x 9 mm,0 / a,L,2.1 x 3 cm,1", [1, 1, 0, -1]),
        ("id,side,Lesion,Size (cm),y / a,L,1,1.0,0 / a,L,2,3.0,1", [1, 1, 0, -1]),
        ("id,side,Lesion,Size (cm),y / a,L,1,,0 / a,L,a-L1,,1", [1, 1, 0, -1]),
        ("id,side,Location,y / a,L,retroareolar,1", [-1, -1, 1, -1]),
        ("id,side,Location,y / a,L,2:00 7 cm FN,1", [1, 1, -1, -1]),
        ("id,side,Distance from nipple (cm),y / a,L,2,1", [-1, -1, 1, -1]),
        ("id,side,y / a,R,1", [-1, -1, -1, 1]),
        ("id,side,Lesion,y / a,L,all,1", [1, 1, 1, -1]),
        ("id,side,Lesion,y / a,L,1,1 / a,L,2,1", [1, 1, 1, -1]),
        ("id,size_mm,y / a,30,1", [1, 1, -1, -1]),
        # In doubt:
        ("id,side,y / a,L,1", [-1] * 4),
        ("id,side,Lesion,y / a,L,1,1 / a,L,2,0", [-1] * 4),
        ("id,side,Quadrant,y / a,L,UOQ,1", [-1] * 4),
        ("id,side,size_mm,y / a,L,19,1", [-1] * 4),
        ("id,side,size_mm,y / a,R,60,1", [-1] * 4),
        ("id,size_mm,y / a,11,1", [-1] * 4),
    ],
)
def test_a_label_goes_to_its_own_lesion_or_is_named_as_a_doubt(joined, sheet, labels):
    found = joined(OUTLINES, sheet)
    assert found.labels("y").tolist() == labels
    assert bool(found.doubt_note(labels)) == (labels == [-1] * 4)


def test_a_doubt_names_its_rows(joined):
    found = joined(OUTLINES, "id,side,size_mm,y / a,R,60,1")
    [row] = found.left_in_doubt(found.labels("y"))
    assert (row["row"], row["lesion_id"], row["sheet_rows"]) == (5, "a-R1", [2])
    assert "row 5 (a R: its size or place does not fit the sheet)" in found.doubt_note(found.labels("y"))
    assert found.column("y").texts("y") == [""] * 4


def test_the_clock_is_seen_from_the_front(joined):
    outlines = "patient,side,lesion_id,quadrant / a,L,x,upper outer / a,L,y,LIQ / a,R,z,upper outer / a,R,w,UIQ"
    found = joined(outlines, "id,side,Position,y / a,L,2 o'clock,1 / a,R,2:30,0")
    assert found.labels("y").tolist() == [1, -1, -1, 0]


def test_a_lesion_is_compared_as_it_was_before_therapy(joined):
    outlines = "patient,date,lesion_id,size_mm / a,2026-05-01,x,9 / a,2026-05-01,y,3 / a,2026-01-01,x,30"
    found = joined(f"{outlines} / a,2026-01-01,y,10", "id,size_mm,y / a,10,0 / a,30,1")
    assert found.labels("y").tolist() == [1, 0, 1, 0]


def test_outlines_without_ids_are_matched_view_by_view(joined):
    outlines = "source,rank,patient,diameter_mm / cc,1,a,30 / cc,2,a,9 / mlo,1,a,28"
    assert joined(outlines, "id,size_mm,y / a,30,1").labels("y").tolist() == [1, -1, 1]


def test_an_outcome_of_the_patient_is_for_all_her_lesions(joined):
    assert joined(OUTLINES, "id,side,pCR / a,L,1").labels("pCR").tolist() == [1, 1, 1, -1]


def test_no_outline_of_a_breast_without_cancer_is_one_but_any_may_be_the_er_negative_tumour(joined):
    found = joined(OUTLINES, "id,side,label,ER / a,L,0,0")
    assert (found.labels("label").tolist(), found.labels("ER").tolist()) == ([0, 0, 0, -1], [-1] * 4)


def test_an_image_with_no_outline_has_its_breasts_label(joined):
    cases = "image,mask,patient,side,lesion_id / 1,,a,L, / 2,,a,L, / 3,m,a,R,x"
    found = joined(cases, "id,side,size_mm,y / a,L,9,0 / a,L,20,1 / a,R,9,0")
    assert found.labels("y").tolist() == [1, 1, 0] and found.not_outlined == {0, 1}


def test_a_size_needs_a_unit_that_is_beyond_doubt(joined):
    with pytest.raises(InputError, match="in mm or in cm"):
        joined(OUTLINES, "id,side,Size,y / a,L,5,1")


@given(st.lists(st.integers(5, 60), min_size=1, max_size=5), st.integers(1, 5), st.randoms())
def test_no_order_of_the_rows_gives_a_lesion_anothers_label(sizes, count, random):
    listed = random.sample(range(len(sizes)), min(count, len(sizes)))
    outlines = table_of(patient=["a"] * len(sizes), lesion_id=[f"L{at}" for at in range(len(sizes))], size_mm=sizes)
    sheet = table_of(patient=["a"] * len(listed), lesion=listed, size_mm=[sizes[at] for at in listed])
    for at, text in enumerate(join(outlines, sheet).column("lesion").texts("lesion")):
        assert text in ("", str(at))


def test_a_breast_with_several_lesions_is_positive_if_any_is(joined):
    sheet = "id,side,lesion,y,ER / a,L,1,benign,neg / a,L,2,malignant,pos / a,R,1,benign, / a,R,2,,"
    found = joined("patient,side / a,L / a,R", sheet)
    assert found.labels("y").tolist() == [1, -1]
    assert found.labels("ER").tolist() == [-1, -1]
    sonograms = joined("image,patient,side / 1.png,a,L / 2.png,a,L", sheet)
    assert sonograms.labels("y").tolist() == [-1, -1] and "several lesions" in sonograms.doubt_note([-1, -1])


def test_a_cancer_with_no_side_is_given_to_neither_breast(joined):
    found = joined("patient,side / a,L / a,R / b,L / b,R / c,L", "id,side,y / a,,1 / b,,0 / c,L,1")
    assert found.labels("y", unlisted="negative").tolist() == [-1, -1, 0, 0, 1]


def test_unlisted_breasts_and_outlines_are_negative_only_where_that_is_sure(joined):
    breasts = "patient,side,visit / a,L,1 / a,L,2 / a,R,1 / a,,1 / b,L,1 / ,L,1"
    found = joined(breasts, "id,side,visit,y,ER / a,L,1,1,1")
    assert found.labels("y", unlisted="negative").tolist() == [1, -1, 0, -1, 0, -1]
    with pytest.raises(InputError, match="Leave it out for ER"):
        found.labels("ER", unlisted="negative")
    with pytest.raises(InputError, match="unknown or negative"):
        found.labels("y", unlisted="positive")
    for size, label, labels in (
        (30, 1, [1, 1, 0, 0]),
        (19, 1, [-1, -1, -1, 0]),
        (19, 0, [0] * 4),
        (150, 1, [-1] * 3 + [0]),
    ):
        found = joined(OUTLINES, f"id,side,size_mm,y / a,L,{size},{label}")
        assert found.labels("y", unlisted="negative").tolist() == labels


@pytest.mark.parametrize(
    ("sheet", "column", "labels"),
    [
        ("id,Left,Right / a,malignant,benign / b,,IDC", "label", [1, 0, -1, 1]),
        ("id,Left,Right / a,malignant,benign / b,,IDC", "Left", [1, -1, -1, -1]),
        ("id,ER (left),ER (right) / a,90%,<1% / b,0%,", "ER", [1, 0, 0, -1]),
        ("id,LeftResult,RightResult / a,0,1", "result", [0, 1, -1, -1]),
        ("id,Left,Right,Result / a,x,,1 / b,,X,0", "result", [1, -1, -1, 0]),
    ],
)
def test_a_sheet_may_have_a_column_for_each_breast(joined, sheet, column, labels):
    assert joined("patient,side / a,L / a,R / b,L / b,R", sheet).labels(column).tolist() == labels


def test_a_label_beside_columns_for_each_breast_is_a_question(joined):
    with pytest.raises(InputError, match="Which breast is 'label' about"):
        joined("patient,side / a,L / a,R", "id,Left,Right,label / a,1,0,1").labels("label")


@pytest.mark.parametrize(
    ("heading", "cells", "positive", "labels"),
    [
        (
            "ER",
            ["90%", "<1%", "0%", "1%", ">95 %", "neg", "pos (40%)", "<5%", "1-10%"],
            None,
            [1, 0, 0, 1, 1, 0, 1, -1, 1],
        ),
        ("PgR", ["90%", "5%", "10%", "<10%", "5-20%", "positive 2%"], "10%", [1, 0, 1, 0, -1, 0]),
        ("ER", ["10%", "11%"], ">10%", [0, 1]),
        ("ER", ["0.9", "0.05", "<1%", "0", "1"], "10%", [1, 0, 0, 0, 1]),
        ("ER", ["0.9", "0.005", "0"], None, [1, 0, 0]),
        ("ER", ["90%", "40%", "0.5", "0"], None, [1, 1, -1, 0]),
        ("ER (%)", ["90", "0,5", "<1", "1", "n/a"], None, [1, 0, 0, 1, -1]),
        ("Ki-67", ["35", "5"], "20%", [1, 0]),
        ("HER2", ["0", "1+", "2+", "3+", "positive", "1"], None, [0, 0, -1, 1, 1, -1]),
        ("HER2", ["0", "1"], "10%", [0, 1]),
        ("Histology", ["IDC", "Invasive lobular carcinoma", "DCIS", "Fibroadenoma", "benign"], None, [1, 1, 1, 0, 0]),
    ],
)
def test_percentages_scores_and_diagnoses_become_labels(heading, cells, positive, labels):
    assert table_of(**{heading: cells}).labels(heading, positive).tolist() == labels


@pytest.mark.parametrize(
    ("heading", "cells", "message"),
    [
        ("Ki-67", ["35%", "5%"], "from which percentage"),
        ("ER", ["8", "0", "2"], "unknown label '8'"),
        ("ER", ["90%", "250%"], "unknown label '250%'"),
        ("Histology", ["IDC", "cyst", "LCIS"], "unknown label 'LCIS'"),
        ("Histology", ["IDC", "no carcinoma"], "unknown label 'no carcinoma'"),
    ],
)
def test_what_has_no_usual_meaning_is_refused(heading, cells, message):
    with pytest.raises(InputError, match=message):
        table_of(**{heading: cells}).labels(heading)


def test_the_cut_off_is_stated():
    assert rule_note("ER", ["90%"], ()).startswith("ER is positive from 1%.")
    assert rule_note("ER", ["90%"], [">10%"]).startswith("ER is positive above 10%.")
    assert rule_note("ER", ["pos", "0"], ()) == ""


def test_a_score_of_one_side_is_not_joined_to_a_sheet_of_both(table):
    scores, sheet = table("patient,score_left / a,1 / b,0"), table("id,side,label / a,R,1 / b,L,0", "sheet.csv")
    with pytest.raises(InputError, match="'score_left' is of one breast"):
        bsgi.evaluate(scores, score="score_left", labels=sheet)


def test_training_states_the_cut_off_and_names_the_doubts(tmp_path):
    rng = np.random.default_rng(0)
    outlines = [
        {"patient": f"p{at}", "lesion_id": f"p{at}-L{size}", "diameter_mm": size, "glcm_contrast": rng.normal()}
        for at in range(41)
        for size in (10, 30)
    ]
    sheet = [
        {"patient": f"p{at}", "Size (mm)": 28 if at else 18, "ER": ("<1%", "5%", "80%")[at % 3]} for at in range(41)
    ]
    write_table(tmp_path / "lesions.csv", outlines)
    write_table(tmp_path / "sheet.csv", sheet)
    options = {"labels": tmp_path / "sheet.csv", "positive": "10%", "repeats": 1, "permutations": 39, "jobs": 1}
    bsgi.train(tmp_path / "lesions.csv", tmp_path / "model", "classifier", **options)
    assert len(read_table(tmp_path / "model" / "held_out.csv")) == 40
    page = (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    assert "ER is positive from 10%" in page and "2 rows of lesions.csv are left out" in page


BREASTS = "patient,side,date / a,L,2020-01-01 / a,R,2020-01-01 / b,L,2020-01-01 / b,R,2020-01-01"


@pytest.mark.parametrize(
    ("second", "labels"),
    [
        (",R,IDC", [0, -1, 1, 0]),
        ("〃,L,IDC", [-1, 0, 1, 0]),
        ("a (2),R,IDC", [0, -1, 1, 0]),
        ("a-R,R,IDC", [0, -1, 1, 0]),
        (",R,benign", [0, 0, 1, 0]),
        ("NA,R,IDC", [0, 0, 1, 0]),
        ("a-2,R,IDC", [0, 0, 1, 0]),
        (",,Read by the pathologist", [0, 0, 1, 0]),
    ],
)
def test_a_breast_is_not_negative_if_a_cancer_without_id_may_be_hers(joined, second, labels):
    found = joined(BREASTS, f"id,side,y / a,L,benign / {second} / b,L,IDC")
    assert found.labels("y", unlisted="negative").tolist() == labels
    assert ("row 3 of the sheet" in found.doubt_note(labels)) == (-1 in labels)


def test_a_merged_cell_holds_for_each_of_its_rows(table, tmp_path):
    book = Workbook()
    for row in (
        ["id", "side", "size", "y"],
        [None, None, "mm"],
        ["a", "L", 9, 0],
        [None, None, 20, 1],
        ["b", "R", 9, 0],
    ):
        book.active.append(row)
    for cells in ("A1:A2", "A3:A4", "B3:B4"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "sheet.xlsx")
    assert join(table(BREASTS), read_table(tmp_path / "sheet.xlsx")).labels("y").tolist() == [1, -1, -1, 0]


def test_a_result_from_years_before_or_after_is_not_the_exams(joined):
    rows = "a,L,2009-01-09,8,1 / a,R,2020-02-01,9,0 / a,R,2025-03-01,20,1 / b,L,2020-03-01,9,1"
    found = joined(BREASTS, f"id,side,Biopsy date,size,y / {rows}")
    labels = found.labels("y", unlisted="negative").tolist()
    assert labels == [-1, 0, 1, 0]
    assert "over a year" in found.doubt_note(labels)
    disguised = joined(BREASTS.replace("2020", "1990"), f"id,side,Biopsy date,size,y / {rows}")
    assert disguised.labels("y").tolist() == [1, 1, 1, -1]


@pytest.mark.parametrize("headings", ["side,y,side 2,y 2", "side,y,Side (2nd lesion),y (2nd lesion)"])
def test_two_lesions_in_one_row_are_refused(joined, headings):
    with pytest.raises(InputError, match="a row of its own"):
        joined(BREASTS, f"id,{headings} / a,L,0,R,1 / b,R,1,,").labels("y")
    assert joined(BREASTS, "id,side,y,y 2 / a,L,0,1").labels("y").tolist() == [0, -1, -1, -1]


def test_a_receptor_with_no_side_is_given_to_neither_breast(joined):
    assert joined(BREASTS, "id,side,ER / a,,neg / b,L,pos").labels("ER").tolist() == [-1, -1, 1, -1]


def test_a_sheet_without_sides_says_that_both_breasts_get_its_label(joined):
    assert "both breasts of 1 patients" in joined(BREASTS, "id,y / a,1").summary
    assert "both breasts" not in joined(BREASTS, "id,side,y / a,L,1").summary


def test_a_distance_without_unit_may_be_many_centimetres(joined):
    assert joined(OUTLINES, "id,side,Distance from nipple,y / a,L,7,1").labels("y").tolist() == [1, 1, -1, -1]


def test_another_markers_percentage_is_not_the_receptors(joined):
    with pytest.raises(InputError, match="Ki67"):
        joined(BREASTS, "id,side,ER / a,L,neg (Ki67 40%) / b,L,90%").labels("ER")
    assert joined(BREASTS, "id,side,ER / a,L,ER 0% / b,L,ER 90%").labels("ER").tolist() == [0, -1, 1, -1]


@pytest.mark.parametrize(
    ("cc", "mlo", "others", "labels"),
    [
        ([1], 1, 12, [1, 1, 0, 0]),
        ([-1], 1, 12, [1, 1, 0, 0]),
        ([1], -1, 12, [1, 1, 0, 0]),
        ([1], 1, 5, [-1] * 4),
        ([1, -1], 1, 40, [-1] * 4),
    ],
)
def test_the_other_breasts_show_which_way_a_camera_sees_the_quadrants(joined, cc, mlo, others, labels):
    """`cc` and `mlo` mirror the views. Outer is positive in CC, and upper outer in MLO."""
    outlines = [f"a,L,CC,1,{20 * cc[0]}", f"a,L,MLO,1,{28 * mlo}", f"a,L,CC,2,{-20 * cc[0]}", f"a,L,MLO,2,{-28 * mlo}"]
    for at in range(others):
        outlines += [f"p{at},L,CC,1,{30 * cc[at % len(cc)]}", f"p{at},L,MLO,1,{21 * mlo}"]
    sheet = ["id,side,Location,y", "a,L,8 o'clock,0", "a,L,UOQ,1", *(f"p{at},L,3:00,1" for at in range(others))]
    found = joined(" / ".join(["patient,side,view,lesion_id,beside_midline_mm", *outlines]), " / ".join(sheet))
    assert found.labels("y").tolist()[:4] == labels


def test_counting_unlisted_breasts_as_negative_points_to_a_row_whose_id_may_be_mistyped(joined):
    assert "from row 3" in joined(BREASTS, "id,side,y / a,L,1 / bb,L,1").unlisted_note
    assert "Check" not in joined(BREASTS, "id,side,y / a,L,1 / b,L,1").unlisted_note


ONE_PATIENT = "patient,side / a,L / a,R"


@pytest.mark.parametrize(
    ("heading", "breast", "node"),
    [
        ("Specimen", "Breast core", "Axillary lymph node"),
        ("Site", "breast", "axilla"),
        ("Location", "UOQ", "Left axilla, level I"),
        ("Tissue", "", "LN"),
        ("Procedure", "Mastectomy + SLNB", "SLNB"),
        ("Diagnosis", "IDC, with axillary metastasis", "Sentinel node"),
        ("Entnahme", "Mamma", "Lymphknoten"),
        ("Biopsy site", "Axillary tail", "Left breast, axillary node"),
        ("Lesion", "Intramammary lymph node", "Node"),
    ],
)
def test_a_lymph_nodes_result_is_not_the_breasts(joined, heading, breast, node):
    sheet = f'id,side,{heading},y / a,L,"{breast}",0 / a,L,"{node}",1 / a,R,"{node}",0'
    found = joined(ONE_PATIENT, sheet)
    assert found.labels("y").tolist() == [0, -1]
    assert "lymph node" in found.doubt_note([0, -1]) and "Lymph nodes" in found.summary
    assert joined("patient,side,lesion_id / a,L,a-L1 / a,R,a-R1", sheet).labels("y").tolist() == [0, -1]


def test_a_breast_without_a_biopsy_is_negative_only_beside_a_benign_node(joined):
    found = joined(ONE_PATIENT, "id,side,site,y / a,L,axilla,malignant / a,R,axilla,benign")
    assert found.labels("y", unlisted="negative").tolist() == [-1, 0]


def test_a_nodes_result_is_used_where_it_is_about_the_row(joined):
    sheet = "id,side,site,lesion_id,y,Node status / a,L,breast,,0, / a,L,axilla,a-L2,1,pos"
    assert joined("patient,side,lesion_id / a,L,a-L1 / a,L,a-L2", sheet).labels("y").tolist() == [0, 1]
    assert joined("patient,side,site / a,L,breast / a,L,axilla", sheet).labels("y").tolist() == [0, 1]
    assert joined(ONE_PATIENT, sheet).labels("Node status").tolist() == [1, -1]


def test_a_cancer_that_was_sampled_only_in_the_axilla_keeps_its_receptors(joined):
    sheet = "id,side,site,ER / a,L,axilla,pos / a,R,axilla,pos / a,R,breast,neg"
    assert joined(ONE_PATIENT, sheet).labels("ER").tolist() == [1, 0]
    assert joined("patient,side,lesion_id / a,L,a-L1", sheet).labels("ER").tolist() == [-1]


def test_a_breasts_row_may_mention_its_nodes(joined):
    sheet = "id,side,Location,Lesion type,Axillary surgery,y / a,L,2:00,lymph node,none,0 / a,R,UOQ,mass,SLNB,1"
    assert joined(ONE_PATIENT, sheet).labels("y").tolist() == [0, 1]


def test_an_undecided_result_is_no_label_and_never_the_other_class(joined):
    found = joined(ONE_PATIENT, "id,side,y / a,L,Poor / a,R,Equivocal")
    assert found.labels("y", positive="Poor").tolist() == [1, -1]
    assert joined(ONE_PATIENT, "id,side,y / a,L,benign / a,R,pending").labels("y").tolist() == [0, -1]


def test_a_class_without_a_side_goes_to_neither_breast(joined):
    found = joined(f"{ONE_PATIENT} / b,L", "id,side,subtype / a,,Basal / b,L,LumA")
    assert found.classes("subtype") == ["", "", "LumA"]


def test_both_sides_beside_the_side_of_one_biopsy_is_a_question(joined):
    with pytest.raises(InputError, match="names one breast"):
        joined(ONE_PATIENT, "id,side,Biopsy side,y / a,both,L,1")


@pytest.mark.parametrize("heading", ["Report date", "Collected", "Date received"])
def test_an_old_result_is_known_by_the_laboratorys_dates(joined, heading):
    sheet = f"id,{heading},y / a,2014-01-15,1 / b,2020-03-05,0"
    assert joined("patient,date / a,2020-01-10 / b,2020-03-01", sheet).labels("y").tolist() == [-1, 0]


def test_a_pooled_breast_is_positive_though_its_cancer_has_no_outline():
    outlines = table_of(patient="ab", side="LL", lesion_id=["a-L1", "b-L1"], diameter_mm=[10, 10], score=[0.9, 0.1])
    sheet = table_of(patient="aab", side="LLL", size_mm=[10, 60, 10], label=[0, 1, 0])
    assert bsgi.evaluate(outlines, labels=sheet, pool="breast")["score"]["positives"] == 1


def test_a_cancer_in_which_no_mass_was_found_counts_against_the_category():
    rows = table_of(label=[1, 1, 0, 0], category=[5, "", 3, ""], flag_codes=["", "no_mass_found"] * 2)
    found = bsgi.evaluate(rows, score="category")["category"]
    assert (found["sensitivity"], found["specificity"], found["rows"]) == (0.5, 1, 4)
