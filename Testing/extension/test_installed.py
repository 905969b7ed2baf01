"""A copy laid out as an installed extension, in a Slicer of its own that has only the bundled packages."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from bsgi.analysis.demo import write_demo_study
from builders.nm_dicom import compress_with_gdcm

ROOT = Path(__file__).parents[2]
FIRST_HOUR = """
import importlib.util, sys
from pathlib import Path
import slicer
from bsgi_slicer.self_test import SelfTest

assert "qt-scripted-modules" in sys.modules["bsgi"].__file__
assert not any(map(importlib.util.find_spec, ("torch", "pandas", "matplotlib", "sklearn", "filelock", "gdcm")))
slicer.packaging.pip_check = lambda requirement: False
panels = {name: slicer.util.getModuleWidget(name) for name in ("BSGIDetect", "BSGISegment", "BSGIReceptor")}
SelfTest().load_dicom(Path("study").absolute())
slicer.app.processEvents()
detect = panels["BSGIDetect"]
print([node.GetName() for node in detect.logic.views()])
detect.run.run_button.click()
print(detect.run.status.text)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return runpy.run_path(str(ROOT / "tools" / "cmake_lists.py"))["install"](tmp_path_factory.mktemp("installed"))


def run_slicer(modules, folder, script, *arguments):
    options = ["--no-splash", "--no-main-window", "--additional-module-paths", modules, "--python-script", script]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "Testing"), "PYTHONUTF8": "1"}
    command = [sys.executable, "-m", "slicer_host", *options, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", check=False)


def test_all_modules_open_and_images_load_with_only_the_bundled_packages(installed, tmp_path):
    (tmp_path / "script.py").write_text(FIRST_HOUR)
    compress_with_gdcm(write_demo_study(tmp_path / "study")[0])  # which only the job process can decode
    done = run_slicer(installed, tmp_path, tmp_path / "script.py", "--testing")
    assert done.returncode == 0, done.stderr
    assert "['R CC', 'L CC', 'R MLO', 'L MLO']" in done.stdout
    assert "packages are needed" in done.stdout and "onnxruntime" in done.stdout and "torch" not in done.stdout


def test_headless_slicer_runs_the_command_and_exits_with_its_status(installed, tmp_path, bsgi_command):
    study = tmp_path / "Données 乳腺"
    bsgi_command("simulate", "--patients", 1, "--seed", 0, "--out", study)
    (study / "images" / "broken.dcm").write_bytes(b"DICM")
    expected = bsgi_command("inspect", study / "images", "--json")
    done = run_slicer(installed, installed / "bsgi_slicer", "headless.py", "inspect", study / "images", "--json")
    assert done.returncode == expected.exit_code == 1, done.stderr
    assert json.loads(done.stdout) == json.loads(expected.stdout)


def test_slicer_reads_the_result_of_training_a_network_without_torch(installed, tmp_path):
    test = "BSGIDetect.BSGIDetectMRITest.test_a_model_trained_here_gives_scores_and_a_heatmap"
    done = run_slicer(installed, tmp_path, ROOT / "tools" / "self_tests_in_slicer.py", tmp_path / "passed", test)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("at_exit", "is_clean"), [("print('bye')", True), ("1 / 0", False), ("__import__('os')._exit(3)", False)]
)
def test_the_self_tests_fail_on_an_exception_that_is_only_printed_at_shutdown(monkeypatch, at_exit, is_clean):
    monkeypatch.syspath_prepend(ROOT / "tools")
    runs_cleanly = runpy.run_path(str(ROOT / "tools" / "run_self_tests.py"))["runs_cleanly"]
    program = [sys.executable, "-c", f"import atexit; atexit.register(lambda: {at_exit})"]
    assert runs_cleanly(program, dict(os.environ)) is is_clean
