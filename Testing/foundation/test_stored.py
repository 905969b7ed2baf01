"""Files that earlier releases wrote, from simulated data, still open. Their absolute paths begin with FOLDER."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bsgi
from bsgi.analysis import Settings
from bsgi.analysis.prediction import predict
from bsgi.analysis.publish import publish
from bsgi.analysis.review import correct_outlines, list_views, open_view
from bsgi.analysis.store import StudyIndex
from bsgi.analysis.study import Analysis
from bsgi.cohorts import Journal
from bsgi.core.files import read_json
from bsgi.core.flags import has_flag
from bsgi.models.detection import Occlusion
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import Image
from bsgi.simulation import simulate_patient
from bsgi.ultrasound.phantom import sonogram
from builders.cohort_studies import rows_of


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    folder = shutil.copytree(request.param, tmp_path / "stored").resolve()
    for record in (folder / "results").rglob("*.json"):
        record.write_text(record.read_text("utf-8").replace("FOLDER", folder.as_posix()), "utf-8")
    monkeypatch.chdir(folder)
    return folder


def test_settings_open_whole(stored):
    chosen = {"method": "thesis", "outline": {"level": 0.4}, "projection": "top", "dicom_seg": True}
    assert Settings.load("settings.json") == Settings("thesis", occlusion=Occlusion(4, 2, 0.5), **chosen)


@pytest.mark.parametrize("name", ["classifier-default", "classifier-thesis"])
def test_a_classifier_gives_the_scores_that_it_gave(stored, name):
    predict(f"{name}.csv", "again.csv", name)
    rows = rows_of(stored / "again.csv")
    assert [float(row["score"]) for row in rows] == pytest.approx([float(row["input_score"]) for row in rows])


@pytest.mark.parametrize("stored", [Path(__file__).parent / "stored" / "0.2.0"], indirect=True)
def test_networks_and_ultrasound_models_give_the_scores_that_they_gave(stored):
    expected, view = read_json(stored / "scores.json"), bsgi.read_view("view.dcm")
    for name in ("detector", "thesis"):
        assert bsgi.load_model(name, "cpu").detect([view])[0].score == pytest.approx(expected[name], abs=1e-5)
    model, sonograms = bsgi.load_model(stored / "ultrasound"), (sonogram(1, malignant=True), sonogram(31))
    found = [model.assess(Image(grey), mask) for grey, mask in sonograms]
    assert [each.score for each in found] == pytest.approx(expected["ultrasound"], abs=1e-6)
    assert [has_flag(each.flags, "seen_in_training") for each in found] == [True, False]
    scores = bsgi.load_model("mri", "cpu").score(simulate_exam(3, 0, (26, 34, 56)).phases).scores
    assert scores == pytest.approx(expected["mri"], abs=1e-5)


@pytest.mark.parametrize("stored", [Path(__file__).parent / "stored" / "0.2.0"], indirect=True)
def test_a_detector_knows_the_images_that_its_card_lists(stored):
    (found,) = bsgi.load_model("detector", "cpu").detect([simulate_patient(41)[0].view])
    assert has_flag(found.flags, "seen_in_training")


def test_results_keep_their_numbers_when_they_are_measured_again(stored):
    record = read_json(next(stored.glob("results/studies/*/study.json")))
    correct_outlines("results", "view.dcm", open_view("results", "view.dcm")["masks"])
    again = read_json(next(stored.glob("results/studies/*/study.json")))
    for table in ("views", "breasts", "lesions"):
        numbers = {name: value for name, value in record[table][0].items() if isinstance(value, float)}
        assert numbers and {name: again[table][0][name] for name in numbers} == pytest.approx(numbers)


def test_results_open_and_can_be_corrected(stored):
    (row,) = list_views("results")
    (mask,) = open_view("results", row["source"])["masks"]
    assert (row["outline"], mask.sum()) == ("corrected", 20)
    correct_outlines("results", row["source"], [mask | np.roll(mask, 1, axis=0)])
    assert rows_of(stored / "results" / "lesions.csv")[0]["area_pixels"] == "25"


def test_a_study_that_is_not_measured_again_gets_its_rows_in_the_newer_tables(stored):
    out = stored / "results"
    next(out.glob("studies/*/study.json")).with_name("report.html").touch()  # it was too large to keep
    with Journal(stored / "journal", None) as journal:
        publish(StudyIndex.load(out), Analysis.of(out, Settings.load(out / "run.json")), journal)
    (lesion,), (response,), (case,) = (rows_of(out / f"{name}.csv") for name in ("lesions", "response", "cases"))
    assert (response["change"], response["size_mm"]) == ("baseline", lesion["diameter_mm"])
    assert (case["mask"], case["lesion_id"]) == (lesion["mask"], response["lesion_id"])


def test_running_again_keeps_the_correction(stored):
    assert bsgi.analyze("view.dcm", "results", steps="segment").counts == {"ok": 1}
    (lesion,) = rows_of(stored / "results" / "lesions.csv")
    assert (lesion["outline"], lesion["area_pixels"]) == ("corrected", "20")


def test_another_run_in_its_folder_is_refused_with_its_version(stored):
    with pytest.raises(bsgi.BSGIError, match=r"a run of BSGI \S+ with different analysis"):
        bsgi.analyze("view.dcm", "results", steps="features")
