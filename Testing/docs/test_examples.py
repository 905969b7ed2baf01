"""The manual's examples run as written, each page from top to bottom in a folder of its own."""

import json
import re
from contextlib import chdir
from unittest import mock

import pytest

from bsgi.tables import read_table
from docs.manual_pages import FENCE, ROOT, command_lines, text_of

NEEDS_SLICER = re.compile(r"\bslicer\b|bsgi_slicer")
TOO_SLOW = re.compile(r"bsgi train")  # the tutorial and each area's own tests train models


def examples(page):
    """A page's blocks of code, up to its last one in plain Python."""
    blocks = [block for block in FENCE.findall(text_of(page)) if not NEEDS_SLICER.search(block[1])]
    while blocks and blocks[-1][0] != "python":
        blocks.pop()
    return blocks


def run_commands(code, bsgi_command):
    for arguments, may_leave_some in command_lines(code):
        result = bsgi_command(*arguments)
        assert result.exit_code in ((0, 1) if may_leave_some else (0,)), f"bsgi {' '.join(arguments)}\n{result.output}"


@pytest.mark.parametrize("page", [page.name for page in sorted(ROOT.glob("docs/*.md")) if examples(page.name)])
def test_python_examples_run_after_the_commands_above_them(page, bsgi_command, tmp_path):
    names = {}
    with chdir(tmp_path):
        for language, code in examples(page):
            if language == "python":
                exec(compile(code, page, "exec"), names)
            elif language == "sh" and not TOO_SLOW.search(code):
                run_commands(code, bsgi_command)


@pytest.fixture(scope="module")
def tutorial(bsgi_command, tmp_path_factory):
    """The folder in which all of the tutorial's commands have been run."""
    with chdir(folder := tmp_path_factory.mktemp("tutorial")):
        for _, code in FENCE.findall(text_of("tutorial.md")):
            run_commands(code, bsgi_command)
    return folder


def test_the_tutorial_writes_every_file_that_it_names(tutorial):
    named = re.findall(r"`((?:tutorial|demo-results)/[^`\s]+)`", text_of("tutorial.md"))
    assert named and not [path for path in named if not (tutorial / path).exists()]


def test_the_tutorial_finds_what_it_promises(tutorial):
    breasts = read_table(tutorial / "demo-results" / "breasts.csv").rows()
    assert {row["side"]: row["band"] for row in breasts} == {"L": "high", "R": "low"}
    assert len(read_table(tutorial / "tutorial" / "results" / "views.csv")) == 48
    metrics = json.loads((tutorial / "tutorial" / "receptors" / "metrics.json").read_text(encoding="utf-8"))
    assert [metrics[target]["better_than_chance"] for target in ("ER", "PR", "HER2")] == [True, True, False]
    flags = read_table(tutorial / "tutorial" / "predicted.csv").texts("flags")
    assert all("HER2" in flag and "chance" in flag for flag in flags)


def test_the_tutorials_steps_in_slicer(tutorial, host):
    import qt

    def press(section, button, folder=""):
        assert button.enabled and f"**{button.text}**" in text_of("tutorial.md")
        with mock.patch.object(qt.QFileDialog, "getExistingDirectory", return_value=str(tutorial / folder)):
            button.click()
        if section.status.busy:
            section.status.job.wait()
        host.app.processEvents()
        assert not section.status.failed, section.status.text

    detect, segment, receptor = (host.open(name) for name in ("BSGIDetect", "BSGISegment", "BSGIReceptor"))
    host.open("BSGIDetect")
    press(detect.study, detect.study.folder_button, "demo-results/images")
    press(detect.run, detect.run.run_button)
    scores = read_table(tutorial / "demo-results" / "breasts.csv").numbers("score")
    assert [row.score for row in detect.results.rows] == pytest.approx(list(scores), abs=1e-6)
    press(detect.results, detect.results.outline_button)
    press(segment.outline, segment.outline.editor.activeEffect().self().tool.options.apply)
    press(segment.outline, segment.outline.onward)
    press(receptor.prediction, receptor.prediction.chooser.browse_button, "tutorial/receptors")
    press(receptor.prediction, receptor.prediction.predict_button)
    assert [row[0] for row in receptor.prediction.table.rows] == ["ER", "PR", "HER2"], receptor.prediction.status.text
