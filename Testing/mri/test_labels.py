"""The three sources of labels, and the split."""

from dataclasses import replace

import numpy as np
import pytest

from bsgi.core.progress import silent
from bsgi.errors import InputError
from bsgi.learning.training import read_rows
from bsgi.mri.learning.labels import labeller
from bsgi.mri.learning.preparation import CachedExam, cached_exam
from bsgi.mri.learning.recipes import SEARCHES, MRISettings
from bsgi.mri.learning.training import MRIRecipe
from bsgi.tables.cases import Case
from builders.mr_dicom import reoriented, write_series

_ = np.nan
BOTH = CachedExam("", ("L", "R"), "20200301", False, 1.0, 1, None)
LEFT = replace(BOTH, sides=("L",))
BOXES = "Patient ID,Start Row,End Row,Start Column,End Column,Start Slice,End Slice\n"


RECIPE = MRIRecipe(MRISettings())


def labelled(cases, sheet, patient, exam):
    rows, label = labeller(read_rows(RECIPE, cases, sheet, silent, 1), RECIPE.settings)
    return label([each.case for each in rows.examples if each.case.patient == patient], exam)


@pytest.fixture
def labels_of(tmp_path):
    """The labels of patient A's exam."""

    def find(cases, sheet=None, exam=BOTH):
        (tmp_path / "cases.csv").write_text(cases)
        (tmp_path / "labels.csv").write_text(sheet or "")
        return labelled(tmp_path / "cases.csv", sheet and tmp_path / "labels.csv", "A", exam)

    return find


@pytest.mark.parametrize(
    ("rows", "exam", "expected"),
    [
        ("A,L,malignant", BOTH, [_, 1, _, _]),
        ("A,L,malignant\nA,L,benign\nA,R,normal", BOTH, [1, 1, 0, 0]),
        ("A,,0", BOTH, [_, 0, _, 0]),
        ("A,both,1", BOTH, [_, 1, _, 1]),
        ("A,,1", LEFT, [_, 1, _, _]),
        ("A,R,1", LEFT, [_, _, _, _]),
    ],
)
def test_a_label_and_a_side(labels_of, rows, exam, expected):
    np.testing.assert_array_equal(labels_of(f"patient,side,label\n{rows}\nB,L,0\nC,L,1", exam=exam), expected)


def test_a_cancer_without_a_side_is_refused(labels_of):
    with pytest.raises(InputError, match="row 2 is malignant, and both breasts are imaged"):
        labels_of("patient,label\nA,1\nB,0")


def test_a_column_for_each_output_and_none_for_a_breast_not_imaged(labels_of):
    cases = "patient,Left malignant,right_malignant,left_benign\nA,yes,no,"
    np.testing.assert_array_equal(labels_of(cases), [_, 1, _, 0])
    np.testing.assert_array_equal(labels_of(cases, exam=LEFT), [_, 1, _, _])


@pytest.mark.parametrize(("day", "found"), [("2020-06-29", 1), ("2020-06-30", 0), ("20191102", 1), ("2019/11/1", 0)])
def test_pathology_counts_within_120_days(labels_of, day, found):
    sheet = f"patient,date,side,result\na,{day},right,malignant\nA,2020-03-05 00:00:00,L,benign"
    assert labels_of("patient,image\nA,x", sheet).tolist() == [1, 0, 0, found]


@pytest.mark.parametrize(
    ("sheet", "exam", "message"),
    [
        ("patient,date,side,result\nA,03/04/2020,L,benign", BOTH, "year first"),
        ("patient,date,side,result\nA,2020-03-04,,benign", BOTH, "'side': the cell is empty"),
        ("patient,date,side,result\nA,2020-03-04,L,benign", replace(BOTH, date=""), "have no date"),
        ("patient,date,side,result\nZ,2020-03-04,L,benign", BOTH, "nor is any other ID"),
        (BOXES + "A,1,2,,4,5,6", BOTH, "'Start Column': the cell is empty"),
        (BOXES + "A,1,2,3,4,5,6", BOTH, "original axial DICOM"),
    ],
)
def test_label_sheets_that_could_mislead_are_refused(labels_of, sheet, exam, message):
    with pytest.raises(InputError, match=message):
        labels_of("patient,image\nA,x", sheet, exam)


@pytest.mark.parametrize(("flips", "expected"), [((), [_, 0, _, 1]), ((1, 2), [_, 1, _, 0])])
def test_a_box_follows_the_orientation_of_the_dicom(labels_of, tmp_path, tiny, flips, expected):
    phases = reoriented(tiny, (0, 1, 2), flips)[0]
    write_series(tmp_path / "exam", phases.volumes, phases.geometry, 1, "dyn")
    exam = cached_exam(Case(tmp_path / "exam"), SEARCHES["reduced"].design, tmp_path / "cache")
    np.testing.assert_array_equal(labels_of("patient,image\nA,x", BOXES + "A,5,8,10,14,5,6", exam), expected)


def test_dukes_own_table_puts_the_cancer_of_exam_153_on_the_right(shared_data, tmp_path):
    (tmp_path / "cases.csv").write_text("patient,image\nBreast_MRI_153,x")
    sheet = shared_data / "duke_tables/Annotation_Boxes.csv"
    exam = replace(BOTH, leftward_mm=(-173.9, 0, 0.759))  # from the exam's DICOM
    np.testing.assert_array_equal(labelled(tmp_path / "cases.csv", sheet, "Breast_MRI_153", exam), [_, 0, _, 1])


def test_pathology_may_have_its_own_words(tmp_path):
    (tmp_path / "cases.csv").write_text("patient,image\nA,x")
    (tmp_path / "sheet.csv").write_text("patient,date,side,result\nA,2020-03-02,L,IDC\nA,2020-03-02,R,cyst")
    rows = read_rows(RECIPE, tmp_path / "cases.csv", tmp_path / "sheet.csv", silent, 1)
    label = labeller(rows, MRISettings(positive="IDC"))[1]
    assert label([rows.examples[0].case], BOTH).tolist() == [0, 1, 1, 0]


def test_a_sheet_without_dates_labels_each_breast(labels_of):
    found = labels_of("patient,side,image\nA,L,x\nA,R,x", "MRN,Laterality,label\nA,right,1\nA,left,0")
    np.testing.assert_array_equal(found, [_, 0, _, 1])


@pytest.mark.parametrize("patients", [14, 23, 100])
def test_a_quarter_is_tested_and_seven_patients_with_cancer_reach_every_part(patients):
    labels, groups = (np.arange(patients) < 7).astype(int), np.arange(patients)
    ((train, test),) = RECIPE.plan(None).splits(labels, groups, np.random.default_rng(patients))
    assert labels[test].sum() >= 1 and labels[train].sum() >= 5
    assert len(test) == pytest.approx(patients / 4, abs=1)


def test_sides_and_dates_are_read_under_any_usual_heading(labels_of):
    both = labels_of("patient,Laterality,label\nA,bilateral,1\nB,L,0")
    np.testing.assert_array_equal(both, [_, 1, _, 1])
    sheet = "MRN,Date of biopsy,Laterality,result\nA,2023-01-09,Lt,malignant\nA,2020-03-02,Rt,malignant"
    np.testing.assert_array_equal(labels_of("patient,Exam date\nA,2023-01-02", sheet), [0, 1, 0, 0])
