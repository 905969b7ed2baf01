"""The network, its starting weights, its input and its augmentation."""

import os
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st
from safetensors.torch import save_file
from scipy import ndimage

from bsgi.errors import InputError, UnsuitableError
from bsgi.mri.learning.fitting import masked_loss
from bsgi.mri.learning.framing import find_frame
from bsgi.mri.learning.network import Block, BreastResNet, warped
from bsgi.mri.learning.preparation import CROPPED, prepare
from bsgi.mri.learning.pretrained import checkpoint_path, load_start
from bsgi.mri.learning.recipes import OUTPUTS, SEARCHES, Jitter, MRISettings, draw_trial, rate_at
from bsgi.mri.learning.scoring import affine_terms, random_terms, swapped
from bsgi.mri.simulation import simulate_exam
from bsgi.reading.dce.grids import point_mm
from builders.mr_dicom import reoriented

PUBLISHED, REDUCED = SEARCHES["witowski"].design, SEARCHES["reduced"].design
NARROW = replace(PUBLISHED, widths=(16, 16, 32, 32))


def prepared(phases, design=REDUCED):
    return prepare(phases, find_frame(phases), design)


def test_the_published_network_is_a_resnet_18():
    with torch.device("meta"):
        network = BreastResNet(PUBLISHED)
        assert network(torch.empty(2, 3, *PUBLISHED.shape)).shape == (2, 4)
    # torchvision's r3d_18 has 33,371,472 weights, with 400 outputs.
    assert sum(weight.numel() for weight in network.parameters()) == 33_371_472 - 513 * (400 - 4)
    assert {layer.num_groups for layer in network.modules() if isinstance(layer, torch.nn.GroupNorm)} == {16}


def checkpoint_of(network, style):
    """Random weights under another library's names."""
    weights = {}
    for own, tensor in network.state_dict().items():
        name = re.sub(r"stages\.(\d)", lambda match: f"layer{int(match[1]) + 1}", own)
        if style == "video":
            name = re.sub(r"\.norm(\d)", r".conv\1.1", re.sub(r"\.conv(\d)", r".conv\1.0", name))
            name = re.sub("^conv1", "stem.0", re.sub("^norm1", "stem.1", name))
        shape = (*tensor.shape[:2], *tensor.shape[3:]) if style == "flat" and tensor.ndim == 5 else tensor.shape
        weights[own] = (name.replace("norm", "bn").replace("classifier", "fc"), torch.randn(shape))
    return weights


@pytest.mark.parametrize("wrap", [dict, lambda tensors: {"state_dict": {f"module.{k}": v for k, v in tensors.items()}}])
def test_a_kinetics_checkpoint_fills_every_layer_but_the_last(tmp_path, wrap):
    network = BreastResNet(NARROW)
    weights = checkpoint_of(network, "video")
    assert {"stem.0.weight", "layer2.0.conv1.1.bias", "layer2.0.downsample.0.weight"} <= dict(weights.values()).keys()
    torch.save(wrap(dict(weights.values())), tmp_path / "r3d.pth")
    load_start(network, tmp_path / "r3d.pth")
    for name, tensor in network.state_dict().items():
        assert torch.equal(tensor, weights[name][1]) != name.startswith("classifier")


def test_an_inflated_layer_answers_as_the_2d_one_to_equal_slices(tmp_path):
    network, image = BreastResNet(NARROW), torch.randn(1, 3, 20, 20)
    weights = dict(checkpoint_of(network, "flat").values())
    save_file(weights, tmp_path / "blob")
    load_start(network, tmp_path / "blob")
    flat = torch.nn.functional.conv2d(image, weights["conv1.weight"], stride=2, padding=3)
    torch.testing.assert_close(network.conv1(torch.stack([image] * 3, dim=2))[:, :, 1], flat, atol=1e-4, rtol=1e-4)
    with pytest.raises(InputError, match="does not fit this network"):
        load_start(BreastResNet(REDUCED), tmp_path / "blob")


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"conv1.weight": MakesAFolder()}, tmp_path / "bad.pth")
    with pytest.raises(InputError, match="never run"):
        load_start(BreastResNet(NARROW), tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()


def test_a_torch_that_could_run_code_reads_only_safetensors(tmp_path, monkeypatch):
    weights = dict(checkpoint_of(network := BreastResNet(NARROW), "flat").values())
    torch.save(weights, tmp_path / "pickle.safetensors")
    save_file(weights, tmp_path / "safe")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    monkeypatch.setattr(torch, "load", None)
    with pytest.raises(InputError, match=r"install torch 2\.10"):
        load_start(network, tmp_path / "pickle.safetensors")
    load_start(network, tmp_path / "safe")


def test_other_files_are_no_checkpoint(tmp_path):
    torch.save({"other": torch.ones(1)}, tmp_path / "other.pth")
    with pytest.raises(InputError, match="not a ResNet-18 checkpoint"):
        load_start(BreastResNet(NARROW), tmp_path / "other.pth")
    with pytest.raises(InputError, match="is not a file"):
        checkpoint_path(str(tmp_path))


def test_stochastic_depth_drops_whole_blocks_only_in_training():
    torch.manual_seed(0)
    block, x = Block(4, 4, 1, 2, drop=0.5), torch.rand(40, 4, 3, 3, 3)
    torch.nn.init.ones_(block.norm2.weight)
    assert 10 < (block(x) == x).flatten(1).all(1).sum() < 30
    assert not (block.eval()(x) == x).flatten(1).all(1).any()


@pytest.mark.parametrize(("order", "flips"), [((0, 1, 2), (2,)), ((2, 0, 1), (0, 1)), ((1, 2, 0), (0, 1, 2))])
def test_the_network_sees_the_same_whatever_the_storage(order, flips):
    exam = simulate_exam(3, shape=(48, 64, 112), findings={"L": "malignant", "R": ""})
    usual, turned = prepared(exam.phases), prepared(reoriented(exam.phases, order, flips)[0])
    np.testing.assert_allclose(turned.voxels, usual.voxels, atol=0.01)
    peak = np.unravel_index(usual.voxels[1].argmax(), REDUCED.shape)
    truth = point_mm(ndimage.center_of_mass(exam.lesions["L"]), exam.phases.geometry)
    assert peak[2] > REDUCED.shape[2] / 2
    assert np.linalg.norm(point_mm(peak, usual.geometry) - truth) < 15


@pytest.mark.parametrize(("side", "half"), [("R", 0), ("L", 1)])
def test_one_breast_goes_to_its_own_half(side, half):
    phases = simulate_exam(1, findings={side: "malignant"}).phases
    found = prepared(phases)
    halves = found.voxels[0].reshape(-1, 2, REDUCED.shape[2] // 2).sum(axis=(0, 2), dtype=float)
    assert found.sides == (side,)
    assert halves[half] > 10 * halves[1 - half]
    with pytest.raises(UnsuitableError, match="side is unknown"):
        prepared(replace(phases, side=""))


def test_breasts_that_do_not_fit_the_grid_are_flagged(left_cancer):
    assert prepared(left_cancer.phases).flags == ()
    assert prepared(left_cancer.phases, replace(REDUCED, shape=(10, 48, 80))).flags == (CROPPED,)


@given(st.integers(0, 10**6), st.booleans())
def test_a_flip_moves_the_lesion_and_its_label_together(seed, mirror):
    volume = torch.zeros(1, 18, 24, 40)
    volume[0, 7:11, 10:14, 28:32] = 1
    terms = random_terms(volume.shape[1:], (8, 8, 8), Jitter(0.25, 30, 20), np.random.default_rng(seed), mirror)
    changed = warped(volume, *map(torch.from_numpy, terms))
    labels = swapped(np.array([float(name == "left_malignant") for name in OUTPUTS]), mirror)
    side = "left" if ndimage.center_of_mass(changed[0].numpy())[2] > 19.5 else "right"
    assert OUTPUTS[labels.argmax()] == f"{side}_malignant"


def test_augmentation_is_in_millimetres_on_unequal_voxels():
    spacing, volume = np.array([4.0, 1.0, 2.0]), torch.zeros(1, 21, 81, 41)
    volume[0, 9:12, 38:43, 29:32] = 1  # 20 mm to the left of the centre
    quarter_turn = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
    terms = affine_terms(volume.shape[1:], spacing, quarter_turn, np.array([0, -6, 0]))
    changed = warped(volume, *map(torch.from_numpy, terms))[0].numpy()
    offset = (np.array(ndimage.center_of_mass(changed)) - (10, 40, 20)) * spacing
    assert offset == pytest.approx([20, 6, 0], abs=0.01)


def test_unknown_labels_add_nothing_to_the_loss():
    logits = torch.tensor([[0.0, 2.0, 5.0, -5.0]], requires_grad=True)
    loss = masked_loss(logits, torch.tensor([[0.0, 1.0, np.nan, np.nan]]), smoothing=0.1)
    loss.backward()
    expected = torch.nn.functional.binary_cross_entropy_with_logits(logits[0, :2], torch.tensor([0.05, 0.95]))
    torch.testing.assert_close(loss, expected)
    assert logits.grad[0, 2:].tolist() == [0, 0]


def test_the_search_covers_the_papers_ranges():
    trials = [draw_trial(SEARCHES["witowski"], 0, run) for run in range(300)]
    ranges = {
        "scale": (0.05, 0.25), "rotation_degrees": (5, 30), "shift_mm": (5, 20), "dropout": (0, 0.25),
        "label_smoothing": (0, 0.1), "stochastic_depth": (0, 0.1), "weight_decay": (1e-6, 1e-4), "rate": (7e-7, 2e-5),
        "warmup_epochs": (2, 6),
    }  # fmt: skip
    for name, (low, high) in ranges.items():
        values = [(vars(trial) | vars(trial.jitter))[name] for trial in trials]
        assert low <= min(values) < low + 0.05 * (high - low)
        assert high - 0.1 * (high - low) < max(values) <= high
    assert {trial.schedule for trial in trials} == {"step", "cosine"}


@pytest.mark.parametrize(("schedule", "rates"), [("step", [0.5, 1, 1, 0.1]), ("cosine", [0.5, 1, 0.5, 0])])
def test_the_rate_warms_up_and_falls(schedule, rates):
    trial = replace(draw_trial(SEARCHES["witowski"], 0, 0), rate=1, warmup_epochs=4, schedule=schedule, step_at=0.75)
    assert [rate_at(trial, epoch, 40) for epoch in (2, 4, 22, 40)] == pytest.approx(rates)


@pytest.mark.parametrize("setting", [{"recipe": "x"}, {"epochs": 0}, {"ensemble": 2}, {"pooling": "mean"}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        MRISettings(**setting)
