"""The graphs that ONNX Runtime runs compute what the torch source does, for any weights and any size of input."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import bsgi
from bsgi.detection.networks import MapNetwork, ThesisEnsemble, network_arrays
from bsgi.errors import InputError
from bsgi.models import read_card, save_model
from bsgi.models.card import read_arrays
from bsgi.models.devices import torch_runner
from bsgi.models.runtime import GRAPHS, graph_runner
from bsgi.mri.learning.network import BreastResNet, warped
from bsgi.mri.learning.recipes import POOLINGS, SEARCHES, Jitter
from bsgi.mri.learning.scoring import Ensemble, random_terms
from bsgi.simulation import simulate_patient
from bsgi.ultrasound.outliner.network import OutlineNetwork

DESIGNS = [replace(search.design, pooling=pooling) for search in SEARCHES.values() for pooling in POOLINGS]
close = partial(np.testing.assert_allclose, atol=1e-5, rtol=0)


def drawn(build):
    """A network in which no weight keeps a starting value, such as the zero that switches a block off."""
    torch.manual_seed(0)
    network = build().eval().requires_grad_(False)
    for weight in network.state_dict().values():
        if weight.ndim == 1:
            weight += torch.rand(weight.shape) / 4
    return network


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_every_shipped_graph_is_tested_here():
    tested = {
        "map",
        "thesis",
        "warp",
        "outliner",
        *(design.graph + end for design in DESIGNS for end in ("", "-evidence")),
    }
    assert {path.stem for path in GRAPHS.glob("*.onnx")} == tested


@pytest.mark.parametrize("shape", [(1, 4, 8, 8), (3, 4, 37, 50), (5, 4, 96, 81)])
def test_the_map_network(shape):
    network, images = drawn(MapNetwork), 50 * noise(*shape) - 5
    for weights in network.study.parameters():  # or the branches would be silent
        weights.data += 0.03 * torch.from_numpy(noise(*weights.shape) - 0.5)
    images[:, 2], images[:, 3] = np.abs(images[:, 2]), 1
    inputs = images, np.eye(len(images), k=1, dtype=np.float32)
    close(graph_runner("map", network_arrays(network))(*inputs), torch_runner(network.map_logits, "cpu")(*inputs))


def test_the_thesis_networks():
    model, images = bsgi.load_model("thesis"), 6 * noise(3, 1, 80, 80) ** np.float32([9, 3, 1]).reshape(3, 1, 1, 1)
    for network in (drawn(ThesisEnsemble), model.network):
        close(graph_runner("thesis", network_arrays(network))(images), torch_runner(network, "cpu")(images))


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.graph)
def test_the_mri_networks_and_their_evidence(design):
    network, exam = drawn(partial(BreastResNet, design)), noise(1, 3, 17, 36, 100)
    arrays = network_arrays(network)
    close(graph_runner(design.graph, arrays)(exam), torch_runner(network, "cpu")(exam))
    expected = torch_runner(network.evidence, "cpu")(exam)
    close(graph_runner(f"{design.graph}-evidence", arrays)(exam) / expected.max(), expected / expected.max())


@pytest.mark.parametrize("shape", [(64, 64), (96, 160)])
def test_the_outliner(shape):
    network, inputs = drawn(OutlineNetwork), (noise(2, 1, *shape), noise(2, 2, shape[0] // 4, shape[1] // 4))
    expected = torch_runner(network, "cpu")(*inputs)
    close(graph_runner("outliner", network_arrays(network))(*inputs) / expected.max(), expected / expected.max())


def test_the_warp():
    volume = noise(3, 9, 14, 20)
    terms = random_terms(volume.shape[1:], (3, 1, 2), Jitter(0.2, 20, 5), np.random.default_rng(0), mirror=True)
    close(graph_runner("warp", {})(volume, *terms), torch_runner(warped, "cpu")(volume, *terms))


def test_the_path_for_other_devices_gives_the_same(monkeypatch):
    """torch calls its CPU `cpu:0` too, which takes the way of a card."""
    design, exam = DESIGNS[1], noise(3, 16, 24, 40)
    members, view = [network_arrays(drawn(partial(BreastResNet, design)))], simulate_patient(0, camera="ge")[0].view
    usual = Ensemble(design, members, "cpu"), bsgi.load_model("default", "cpu").detect([view])[0]
    for module in ("bsgi.mri.learning.scoring", "bsgi.detection.detector"):
        monkeypatch.setattr(f"{module}.scoring_device", str)
        monkeypatch.delattr(f"{module}.graph_runner")
    other = Ensemble(design, members, "cpu:0"), bsgi.load_model("default", "cpu:0").detect([view])[0]
    by_torch = other[0].scores(exam, 4), other[0].evidence(exam)["R"]
    monkeypatch.undo()
    close(by_torch[0], usual[0].scores(exam, 4))
    close(by_torch[1], usual[0].evidence(exam)["R"])
    close(other[1].lesion_maps["mean"], usual[1].lesion_maps["mean"])


@pytest.mark.parametrize("change", [{"head.weight": np.zeros(3)}, {}])
def test_arrays_that_do_not_fit_are_refused_and_no_file_stands_in(tmp_path, monkeypatch, change):
    card = read_card("default")
    arrays = read_arrays("default", card)
    (tmp_path / "given-by-the-model").write_bytes(arrays.pop("head.weight").tobytes())
    save_model(tmp_path, card, arrays | change)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"needs an array 'head\.weight' of \(1, 8, 1, 1\)"):
        bsgi.load_model(tmp_path)


def test_a_design_without_a_graph_is_refused():
    with pytest.raises(InputError, match="Update BSGI"):
        Ensemble(replace(DESIGNS[0], groups=2), [{}], "cpu")


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    """Left alone, it stores an ID of the computer and a queue of reports under the home folder."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(GRAPHS.parents[2])}
    subprocess.run([sys.executable, "-c", "import bsgi; bsgi.load_model()"], env=environment, check=True)
    assert not list(tmp_path.iterdir())
