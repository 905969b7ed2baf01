"""Patients, visits and phases in `bsgi analyze`."""

from datetime import datetime, timedelta

import numpy as np
import pandas
import pytest
import SimpleITK as sitk

import bsgi
from bsgi.core.identity import Identity, separate_visits
from bsgi.reading import find_inputs, group_studies
from builders.cohort_studies import rows_of, write_cohort, write_rows
from builders.nm_dicom import breast, write_nm


def view(folder, seed, text="LCC", day="20260101", time="091000", **header):
    header = {"PatientID": "A", "StudyInstanceUID": "1.2", "StudyDate": day, "AcquisitionDate": day} | header
    return write_nm(folder / f"{seed}.dcm", breast(seed=seed), SeriesDescription=text, AcquisitionTime=time, **header)


def groups(*inputs):
    """The same from headers alone, as the command sees them, and from the views, as a panel does."""
    entries = find_inputs(inputs)
    found = [
        [(study.phase, [item.source[-5] for item in study.items]) for study in group_studies(items)]
        for items in (entries, [entry.read() for entry in entries])
    ]
    assert found[0] == found[1]
    return found[0]


def test_header_dates_keep_visits_apart_but_midnight_does_not(tmp_path):
    view(tmp_path, 0, time="235500")
    view(tmp_path, 1, "LMLO", "20260102", "000500", StudyDate="20260101")
    view(tmp_path, 2, day="20260301")
    assert groups(tmp_path) == [("", ["0", "1"]), ("", ["2"])]
    assert len(group_studies(map(bsgi.read_view, sorted(tmp_path.iterdir())))) == 2


@pytest.mark.parametrize(
    ("texts", "times"), [(("LCC EARLY", "LCC DELAYED"), ("0910", "0910")), (("LCC", "LCC"), ("0910", "1100"))]
)
def test_early_and_delayed_images_are_phases_of_one_visit(tmp_path, texts, times):
    for seed, (text, time) in enumerate(zip(texts, times, strict=True)):
        view(tmp_path / "in", seed, text, time=f"{time}00")
    assert groups(tmp_path / "in") == [("early", ["0"]), ("delayed", ["1"])]
    out = bsgi.analyze(tmp_path / "in", tmp_path / "out", steps="segment").out
    assert [(row["study"], row["phase"]) for row in rows_of(out / "breasts.csv")] == [
        ("1.2", "early"),
        ("1.2", "delayed"),
    ]
    assert "Left breast, delayed" in (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("second", "minutes"), [("MLO", 90), ("CC", 12)])
def test_a_pause_or_a_quick_repeat_is_no_phase(second, minutes):
    views, start = [Identity("A", side="L", view=name) for name in ("CC", second)], datetime(2026, 1, 1, 9)
    assert separate_visits(views, [start, start + timedelta(minutes=minutes)]) == views


def test_placeholders_in_a_table_join_nothing(tmp_path):
    view(tmp_path, 0, PatientID="", StudyInstanceUID=None)
    view(tmp_path, 1, "LMLO", PatientID="", StudyInstanceUID=None)
    view(tmp_path, 2, StudyInstanceUID="1.2")
    view(tmp_path, 3, "LMLO", StudyInstanceUID="1.3")
    patients = ["ANONYMOUS", "ANONYMOUS", "A", "A"]
    rows = [{"image": f"{seed}.dcm", "patient": name, "study": "NA"} for seed, name in enumerate(patients)]
    assert len(groups(write_rows(tmp_path / "t.csv", rows))) == 4


def test_a_visit_column_splits_a_study_that_names_the_trial(tmp_path):
    rows = [
        {"image": view(tmp_path, n).name, "study": "TRIAL", "Timepoint": visit}
        for n, visit in enumerate(["1", "V1", "2"])
    ]
    assert groups(write_rows(tmp_path / "t.csv", rows)) == [("", ["0", "1"]), ("", ["2"])]


def test_a_folders_own_table_corrects_its_files(tmp_path):
    for seed in range(3):
        view(tmp_path / "site", seed)
    rows = [
        {"image": name, "patient": "B", "Laterality": "Rt"} for name in ("0.dcm", "0.dcm", "gone.dcm", "../../x.dcm")
    ]
    write_rows(tmp_path / "site" / "cases.csv", rows)
    found = [(entry.patient, entry.side, entry.status) for entry in find_inputs([tmp_path])]
    assert found == [("B", "R", "ok"), ("B", "R", "refused"), ("A", "L", "ok"), ("A", "L", "ok")]


def test_an_edited_mask_survives_a_corrected_patient_id(tmp_path):
    file = write_cohort(tmp_path / "in", 1, first=61)[2]
    out = bsgi.analyze(tmp_path / "in", tmp_path / "out", steps="segment").out

    def lesion():
        return next(row for row in rows_of(out / "lesions.csv") if row["source"] == str(file))

    mask = np.zeros((1, 96, 96), np.uint8)
    mask[0, 40:45, 40:46] = 1
    edited = sitk.GetImageFromArray(mask)
    edited.CopyInformation(sitk.ReadImage(out / lesion()["mask"]))
    sitk.WriteImage(edited, out / lesion()["mask"])
    write_rows(tmp_path / "in" / "cases.csv", [{"image": file.relative_to(tmp_path / "in"), "patient": "right one"}])
    for _ in range(2):
        bsgi.analyze(tmp_path / "in", out, steps="segment")
        assert [lesion()[name] for name in ("patient", "outline", "area_pixels")] == ["right one", "corrected", "30"]


def test_a_data_frame_is_a_cases_table(tmp_path):
    frame = pandas.DataFrame({"image": [view(tmp_path, 0)], "patient": [7]})
    assert bsgi.analyze(frame, tmp_path / "out", steps="segment").breasts[0]["patient"] == "7"
