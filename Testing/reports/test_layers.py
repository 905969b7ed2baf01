"""The pictures and paths that a viewer stacks, read back by other means."""

import base64
import io
import re

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from bsgi.core.image import View
from bsgi.detection.hanging import hanging_order
from bsgi.reports.layers import GreyCoding, heat_layer, outline_path
from bsgi.reports.page import sentence

planes = array_shapes(min_dims=2, max_dims=2, max_side=9)


def decoded(layer):
    return Image.open(io.BytesIO(base64.b64decode(layer.uri.partition(",")[2])))


@given(arrays(bool, planes))
def test_a_path_is_exactly_the_edges_of_its_mask(mask):
    crossings = {way: np.zeros(np.add(mask.shape, 1), int) for way in "hv"}
    for x, y, way, length in re.findall(r"M(\d+) (\d+)([hv])(\d+)", outline_path(mask)):
        line = crossings["h"][int(y), int(x) :] if way == "h" else crossings["v"][int(y) :, int(x)]
        line[: int(length)] += 1
    for axis, way in enumerate("hv"):
        assert np.array_equal(crossings[way].cumsum(axis)[:-1, :-1] % 2, mask)


@given(arrays(np.float32, planes, elements=st.floats(0, 800, width=32)))
def test_a_picture_keeps_each_value_to_a_small_part_of_the_window(values):
    coding = GreyCoding.of([values], (0, 100))
    kept = (np.asarray(decoded(coding.layer(values))) / 255) ** coding.exponent * coding.ceiling
    assert np.abs(kept - values)[values <= 100].max(initial=0) < 1.2
    assert kept == pytest.approx(values, abs=3.2)


def test_a_large_image_is_stored_smaller_and_a_blank_one_is_black():
    layer = GreyCoding.of([blank := np.zeros((2000, 1000))], (0, 0)).layer(blank, 0.25)
    assert (decoded(layer).size, layer.columns, layer.rows) == ((250, 500), 1000, 2000)
    assert decoded(layer).getextrema() == (0, 0)
    assert heat_layer(blank - 1, 1.0) is None


def test_every_view_is_hung_once_and_like_views_stay_side_by_side():
    names = ["L CC delayed", "L MLO early", "L AX early", " CC early", "L CC early", "R CC early", "L CC early"]
    views = [View((), **dict(zip(("side", "view", "phase"), name.split(" "), strict=True))) for name in names]
    assert [at if isinstance(at, int) else " ".join(at) for at in hanging_order(views)] == [
        *(5, 4, "R CC early", 6, "R MLO early", 1, "R AX early", 2, "R CC delayed", 0, 3)
    ]


@pytest.mark.parametrize(
    ("flag", "said"),
    [("views disagree", "Views disagree."), ("pixel_mm is 0", "pixel_mm is 0."), ("It is.", "It is."), ("", "")],
)
def test_a_flag_becomes_a_sentence(flag, said):
    assert sentence(flag) == said
