"""What works in an installation without the extra `train`, and what says how to get it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bsgi
from bsgi.core.files import read_json
from bsgi.errors import MissingTorchError
from bsgi.models.detection import Occlusion
from bsgi.models.needs import command_need
from bsgi.simulation import simulate_patient

STORED = Path(__file__).parent / "stored" / "0.2.0"
SCORING = """
import sys
import bsgi
from bsgi.analysis.demo import demo
from bsgi.mri.simulation import simulate_exam

stored, out = sys.argv[1:]
demo(out)
model, phases = bsgi.load_model(f"{stored}/mri", "cpu"), simulate_exam(3, 0, (26, 34, 56)).phases
scored, view = model.score(phases), bsgi.read_view(f"{stored}/view.dcm")
assert model.heatmap(scored, phases).max() > 0
print(*(bsgi.load_model(name).detect([view])[0].score for name in (f"{stored}/detector", "thesis")), scored.scores["L"])
assert "torch" not in sys.modules
"""


@pytest.fixture
def no_torch(monkeypatch):
    return lambda: monkeypatch.setattr("bsgi.models.runtime.find_spec", lambda _: None)


def test_the_demo_runs_and_stored_networks_give_their_scores(tmp_path):
    command = [sys.executable, "-c", SCORING, STORED, tmp_path / "demo"]
    done = subprocess.run(command, cwd=Path(bsgi.__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    stored = read_json(STORED / "scores.json")
    scores = list(map(float, done.stdout.splitlines()[-1].split()))
    assert scores == pytest.approx([stored["detector"], stored["thesis"], stored["mri"]["L"]], abs=1e-5)
    assert read_json(tmp_path / "demo" / "run.json")["counts"] == {"ok": 4}


@pytest.mark.parametrize("name", ["default", "thesis"])
def test_plain_passes_give_the_occlusion_map_of_torch(name, no_torch):
    view = next(each.view for each in simulate_patient(0, camera="dilon") if each.lesions)
    model = bsgi.load_model(name, "cpu")
    image, framing = model._prepare(view, "single")
    expected = framing.back(bsgi.occlusion_map(model.network, image, 9, 8, 0.5))
    no_torch()
    model = bsgi.load_model(name)
    (found,) = model.heatmaps(view, model.detect([view])[0], Occlusion(9, 8, 0.5)).values()
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_what_needs_torch_says_how_to_get_it(no_torch, bsgi_command, tmp_path):
    no_torch()
    with pytest.raises(MissingTorchError, match=r"bsgi\[train\]"):
        bsgi.load_model("thesis").prepare(np.ones((20, 20)))
    (tmp_path / "cases.csv").write_text("patient,image,label\n1,a.dcm,1\n2,b.dcm,0\n")
    for words in (["train", "detector"], ["train", "mri"], ["analyze", "--device", "cuda"]):
        done = bsgi_command(*words, tmp_path / "cases.csv", "--out", tmp_path / "out")
        assert (done.exit_code, 'pip install "bsgi[train]"' in done.output) == (2, True), done.output
    assert not (tmp_path / "out").exists()


def test_a_python_without_highdicom_is_told_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setattr("bsgi.detection.modality.find_spec", lambda _: None)
    with pytest.raises(bsgi.BSGIError, match="--no-deps highdicom"):
        bsgi.analyze(STORED / "view.dcm", tmp_path / "out", dicom_seg=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "need"),
    [
        ("", "no"),
        ("demo --out a", "no"),
        ("demo --model thesis", "faster"),
        ("analyze a --model=thesis --steps detect,heatmap", "faster"),
        ("analyze a --model thesis --steps detect", "no"),
        ("analyze a --model nowhere", "no"),
        ("analyze a --model", "no"),
        ("predict a --model thesis", "no"),
        ("predict a --device cuda", "yes"),
        ("train mri a", "yes"),
        ("train outliner a", "yes"),
        ("train detector --help", "no"),
        ("train classifier a", "no"),
    ],
)
def test_torch_is_fetched_only_for_what_uses_it(line, need):
    assert command_need(line.split()) == need
