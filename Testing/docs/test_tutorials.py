"""Each tutorial runs as written, in the shell and in Slicer, and shows what it promises."""

import json
import re
from contextlib import chdir
from functools import cache
from unittest import mock

import pytest

from bsgi.tables import read_table
from docs.manual_pages import FENCE, ROOT, run_commands, text_of


class Tutorial:
    def __init__(self, page, folder):
        self.text, self.folder = text_of(page), folder

    def rows(self, path):
        return list(read_table(self.folder / path).rows())

    def metrics(self, folder):
        return json.loads((self.folder / folder / "metrics.json").read_text(encoding="utf-8"))

    def path(self, named):
        assert f"`{named}`" in self.text
        return str(self.folder / named)

    def press(self, section, button, choosing=None):
        import qt
        import slicer

        assert button.enabled and f"**{button.text}**" in self.text
        chosen = mock.Mock(return_value=choosing and self.path(choosing))
        with mock.patch.multiple(qt.QFileDialog, getExistingDirectory=chosen, getOpenFileName=chosen):
            button.click()
        while section.status.busy:
            section.status.job.wait()
            slicer.app.processEvents()
        slicer.app.processEvents()
        assert not section.status.failed, section.status.text


@pytest.fixture(scope="module")
def follow(bsgi_command, tmp_path_factory):
    @cache
    def run(page):
        with chdir(folder := tmp_path_factory.mktemp("tutorial")):
            for _, code in FENCE.findall(text_of(page)):
                run_commands(code, bsgi_command)
        return Tutorial(page, folder)

    return run


@pytest.mark.parametrize("page", sorted(page.name for page in ROOT.glob("docs/tutorial*.md")))
def test_a_tutorial_writes_every_file_that_it_names(follow, page):
    named = re.findall(r"`((?:tutorial|demo-results)/[^`\s]+)`", text_of(page))
    assert named and not [path for path in named if not (follow(page).folder / path).exists()]


def test_gamma_commands(follow):
    tutorial = follow("tutorial.md")
    assert {row["side"]: row["band"] for row in tutorial.rows("demo-results/breasts.csv")} == {"L": "high", "R": "low"}
    assert len(tutorial.rows("tutorial/results/views.csv")) == 48
    assert {"score", "_lesions"} <= set(tutorial.metrics("tutorial/statistics"))
    metrics = tutorial.metrics("tutorial/receptors")
    assert [metrics[target]["better_than_chance"] for target in ("ER", "PR", "HER2")] == [True, True, False]
    assert all("HER2" in row["flags"] and "chance" in row["flags"] for row in tutorial.rows("tutorial/predicted.csv"))


def test_gamma_in_slicer(follow, host):
    tutorial = follow("tutorial.md")
    detect, segment, receptor = (host.open(name) for name in ("BSGIDetect", "BSGISegment", "BSGIReceptor"))
    host.open("BSGIDetect")
    tutorial.press(detect.study, detect.study.folder_button, "demo-results/images")
    tutorial.press(detect.run, detect.run.run_button)
    scores = [float(row["score"]) for row in tutorial.rows("demo-results/breasts.csv")]
    assert [row.score for row in detect.results.rows] == pytest.approx(scores, abs=1e-6)
    tutorial.press(detect.results, detect.results.outline_button)
    tutorial.press(segment.outline, segment.outline.editor.activeEffect().self().tool.options.apply)
    tutorial.press(segment.outline, segment.outline.onward)
    tutorial.press(receptor.prediction, receptor.prediction.chooser.browse_button, "tutorial/receptors")
    tutorial.press(receptor.prediction, receptor.prediction.predict_button)
    assert [row[0] for row in receptor.prediction.table.rows] == ["ER", "PR", "HER2"], receptor.prediction.status.text


def mri_regions(tutorial):
    return [row for row in tutorial.rows("tutorial/mri-results/lesions.csv") if row["patient"] == "SIM-MR-0-0002"]


def test_mri_commands(follow):
    tutorial = follow("tutorial-mri.md")
    first = [(row["side"], row["curve"]) for row in mri_regions(tutorial) if row["rank_in_breast"] == "1"]
    assert first == [("L", "washout"), ("R", "persistent")]
    truth = tutorial.rows("tutorial/exams/cases.csv")[2]
    assert truth["left_malignant"] == truth["right_benign"] == "1"
    assert [row["outline"] for row in tutorial.rows("tutorial/mri-masks/lesions.csv")] == ["given"] * 4
    assert tutorial.metrics("tutorial/mri-statistics")["_lesions"]["sensitivity"] == 1


def test_mri_in_slicer(follow, host):
    tutorial, detect = follow("tutorial-mri.md"), host.open("BSGIDetect")
    detect.parameters.set("Modality", "mri")
    detect.mri.folder.currentPath = tutorial.path("tutorial/exams/SIM-MR-0-0002")
    tutorial.press(detect.mri, detect.mri.find_button)
    tutorial.press(detect.mri, detect.mri.map_button)
    assert [row[1][0] for row in detect.mri.results.table.rows] == [row["side"] for row in mri_regions(tutorial)]
    tutorial.press(detect.mri, detect.mri.results.measure_button)


def test_ultrasound_commands(follow):
    tutorial = follow("tutorial-ultrasound.md")
    assert {"score", "_lesions"} <= set(tutorial.metrics("tutorial/us-statistics"))
    assert all(row["category"] for row in tutorial.rows("tutorial/us-scores.csv"))
    for table in ("views", "lesions"):
        assert {row["simulated_image"] for row in tutorial.rows(f"tutorial/us-results/{table}.csv")} == {"True"}


def test_ultrasound_in_slicer(follow, host):
    tutorial, panel = follow("tutorial-ultrasound.md"), host.open("BSGIUltrasound")
    tutorial.press(panel.sonogram, panel.sonogram.open_button, "tutorial/sonograms/images/SIM-US-0-0001.dcm")
    tutorial.press(panel.ultrasound, panel.ultrasound.find_button)
    (found,) = panel.ultrasound.assessments.values()
    assert found.score == pytest.approx(float(tutorial.rows("tutorial/us-results/views.csv")[1]["score"]), abs=1e-6)
    tutorial.press(panel.ultrasound, panel.ultrasound.assess_button)
    assert all(
        f"**{each.text}**" in tutorial.text for each in (panel.ultrasound.box_button, panel.ultrasound.edit_button)
    )
