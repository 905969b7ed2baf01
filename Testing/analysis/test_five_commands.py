"""A retrospective study with no script: from a PACS export and a pathologist's workbook to every figure."""

import hashlib
from collections import Counter
from itertools import count, islice

import pytest
from openpyxl import Workbook

from bsgi.core.files import read_json
from bsgi.reading import write_nrrd
from bsgi.simulation import simulate_visits, write_dicom
from builders.cohort_studies import rows_of, write_rows

PATIENTS = 16
QUICK = ("--repeats", 1, "--permutations", 39)


def plain_cancers():
    """Patients with one clear mass, each imaged again with that mass gone and with it unchanged."""
    for index in count():
        first, gone, unchanged = simulate_visits(22, index, (0, 1), camera="dilon")
        lesions = [lesion for each in first[::2] for lesion in each.lesions]
        if (
            len(lesions) == 1
            and lesions[0].kind == "mass"
            and lesions[0].tbr_mean > 1.8
            and lesions[0].diameter_mm > 18
        ):
            yield first, gone, unchanged


@pytest.fixture
def study(tmp_path):
    """Files have names that say nothing, as a PACS gives them. The sheet has a title, a footnote and loose spelling."""
    truth, book = [], Workbook()
    book.active.append(["Breast pathology, extract for research"])
    book.active.append([])
    book.active.append(["Patient ID", "Laterality", "Tumour size (mm)", "Histology", "ER", "pCR"])
    for number, (first, *later) in enumerate(islice(plain_cancers(), PATIENTS)):
        ill = next(each for each in first if each.lesions)
        for each in (*first, *(each for each in later[number % 2] if each.view.side == ill.view.side)):
            name = hashlib.sha256(f"{each.view.study}{each.view.source}".encode()).hexdigest()[:8].upper()
            write_dicom(image := tmp_path / "export" / "DICOM" / name[0] / name, each, each.view.study)
            write_nrrd(mask := tmp_path / "truth" / f"{name}.nrrd", each.mask, each.view.geometry)
            truth.append({"image": image, "mask": mask, "patient": each.view.patient})
        side = {"L": ("Lt", "left"), "R": ("Right", "R")}[ill.view.side][number % 2]
        receptor = ("90%", "Positive", "<1%", "neg")[number % 4]
        size, response = round(ill.lesions[0].diameter_mm), ("Yes", "no")[number % 2]
        book.active.append([f" {ill.view.patient}", side, size, ("IDC", "ILC")[number % 2], receptor, response])
    book.active.append(["Total", None, None, PATIENTS])
    book.save(tmp_path / "pathology.xlsx")
    write_rows(tmp_path / "truth.csv", truth)
    return tmp_path


def test_five_commands_give_detection_figures_a_froc_curve_two_models_and_a_response_plot(
    study, bsgi_command, monkeypatch
):
    monkeypatch.chdir(study)
    sheet = ("--labels", "pathology.xlsx")
    for command in (
        ("analyze", "export", "--out", "results", "--jobs", 1),
        (
            "evaluate",
            "results",
            "--truth",
            "truth.csv",
            *sheet,
            "--label",
            "Histology",
            "--unlisted",
            "negative",
            "--out",
            "stats",
        ),
        ("train", "classifier", "results/lesions.csv", *sheet, "--target", "ER", *QUICK, "--out", "receptor"),
        ("train", "classifier", "results/response.csv", *sheet, "--target", "pCR", *QUICK, "--out", "therapy"),
        ("predict", "results/lesions.csv", "--model", "receptor", "--out", "calls.csv"),
    ):
        result = bsgi_command(*command)
        assert result.exit_code < 2, result.output  # 1 if an outline was too small for features

    figures = read_json(study / "stats/metrics.json")
    assert figures["score"]["auroc"] > 0.7  # the breasts in which the cancer has gone count against it
    assert figures["_lesions"]["sensitivity"] > 0.8
    assert (study / "stats/figures/froc.svg").exists()
    assert 0 <= read_json(study / "receptor/metrics.json")["ER"]["auroc"] <= 1
    assert {row["category"] for row in rows_of(study / "calls.csv")} - {""} == {"positive", "negative"}
    therapy = read_json(study / "therapy/metrics.json")["pCR"]
    assert "visit2_size_change_percent" in therapy["features"]
    assert therapy["auroc"] > 0.7  # of 16 rows, so one false outline costs 0.1
    changes = Counter(row["change"] for row in rows_of(study / "results/response.csv"))
    assert changes["gone"] >= PATIENTS / 4 and changes["gone"] + changes["cannot tell"] >= PATIENTS / 2 - 1
    assert (study / "results/waterfall.svg").read_text("utf-8").count('class="bar"') >= PATIENTS - 4
    assert len(list(study.glob("results/patients/*.html"))) >= PATIENTS - 2
