import numpy as np
import pytest
import torch
from captum.attr import Occlusion as CaptumOcclusion
from hypothesis import given, settings, strategies as st
from torch import nn

import bsgi
from bsgi.detection.networks import PooledNetwork
from bsgi.errors import InputError
from bsgi.simulation import simulate_patient


def captum_map(network, image, window=2, stride=1, fill=0.7):
    return CaptumOcclusion(network).attribute(
        image[None, None],
        sliding_window_shapes=(1, window, window),
        strides=(1, stride, stride),
        baselines=fill * float(image[image != 0].mean()),
        perturbations_per_eval=16,
    )[0, 0]


DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.fixture(scope="module")
def thesis():
    return bsgi.load_model("thesis", device="cpu")


@pytest.fixture(scope="module")
def image(thesis):
    view = next(view for view in simulate_patient(0, 0) if view.lesions).view
    return thesis.prepare(view.heads[0], view.geometry.spacing_mm)


def test_the_shipped_ensemble_equals_captum_on_a_whole_image(thesis, image):
    ours = bsgi.occlusion_map(thesis.network, image, window=9, stride=4, fill=0.5)
    assert np.abs(ours).max() > 1e-3
    np.testing.assert_allclose(ours, captum_map(thesis.network, image, 9, 4, 0.5), atol=1e-5)


def test_the_shipped_ensemble_equals_captum_with_the_published_window(thesis, image):
    part = image[25:58, 30:55]
    np.testing.assert_allclose(bsgi.occlusion_map(thesis.network, part), captum_map(thesis.network, part), atol=1e-5)


@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(6, 37), st.integers(6, 37)),
    kernels=st.lists(st.sampled_from([2, 3]), min_size=1, max_size=5),
    sizes=st.lists(st.integers(1, 5), min_size=2, max_size=2).map(sorted),
    seed=st.integers(0, 99),
)
@pytest.mark.parametrize("device", DEVICES)
def test_any_stack_of_blocks_equals_captum(device, shape, kernels, sizes, seed):
    torch.manual_seed(seed)
    network = PooledNetwork(tuple((6, kernel) for kernel in kernels), 8).eval().requires_grad_(False)
    for convolution in network.convolutions:
        convolution.weight *= 3  # so that a change reaches the score
    image = torch.rand(shape) * (torch.rand(shape) > 0.3)
    stride, window = sizes
    theirs = captum_map(network, image, window, stride)
    np.testing.assert_allclose(bsgi.occlusion_map(network.to(device), image, window, stride), theirs, atol=1e-6)


def test_convolutions_keep_full_precision_meanwhile_and_the_users_setting_afterwards():
    rounded = set()

    def network(batch):
        rounded.add(torch.backends.cudnn.allow_tf32)
        return batch.sum(dim=(1, 2, 3))

    bsgi.occlusion_map(network, torch.ones(4, 4))
    assert (rounded, torch.backends.cudnn.allow_tf32) == ({False}, True)


def test_another_network_gets_whole_passes_that_equal_captum():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 3, 5), nn.Tanh(), nn.Flatten(), nn.Linear(3 * 8 * 13, 1), nn.Flatten(0))
    image = torch.rand(12, 17)
    np.testing.assert_allclose(bsgi.occlusion_map(network, image, 3, 2), captum_map(network, image, 3, 2), atol=1e-6)


def test_a_plain_function_and_an_array_will_do():
    image = np.arange(1.0, 13).reshape(3, 4)
    drops = bsgi.occlusion_map(lambda batch: batch.sum(dim=(1, 2, 3)), image, window=1, fill=0)
    np.testing.assert_allclose(drops, image)


def test_a_window_that_changes_nothing_drops_nothing(thesis):
    assert np.abs(bsgi.occlusion_map(thesis.network, torch.zeros(16, 16))).max() < 1e-6


@pytest.mark.parametrize(
    ("network", "shape", "options", "message"),
    [
        (nn.Flatten(), (1, 8, 8), {}, "2D image"),
        (nn.Flatten(), (8, 8), {}, "one score an image"),
        (nn.Dropout(), (8, 8), {}, "training mode"),
        (nn.Flatten(), (8, 8), {"window": 9}, "does not fit"),
        (nn.Flatten(), (8, 8), {"stride": 3}, "stride is 3"),
        (nn.Flatten(), (8, 8), {"fill": float("nan")}, "fill is nan"),
    ],
)
def test_bad_requests_are_refused(network, shape, options, message):
    with pytest.raises(InputError, match=message):
        bsgi.occlusion_map(network, torch.ones(shape), **options)
