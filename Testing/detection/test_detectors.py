from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import bsgi
from bsgi.core.flags import has_flag
from bsgi.core.image import Geometry, View
from bsgi.detection.networks import MapNetwork, ThesisEnsemble, load_network
from bsgi.detection.preparation import resize
from bsgi.errors import InputError
from bsgi.models.card import SHIPPED, read_arrays
from bsgi.models.detection import Detection, Occlusion
from bsgi.simulation import simulate_patient

COARSE = Occlusion(window=5, stride=5)


@pytest.fixture(scope="module")
def models():
    return {name: bsgi.load_model(name, device="cpu") for name in ("default", "thesis")}


@pytest.fixture(params=["default", "thesis"])
def model(request, models):
    return models[request.param]


@pytest.fixture(scope="module")
def simulated():
    return [view for index in range(30) for view in simulate_patient(21, index)]


@pytest.fixture(scope="module")
def obvious(simulated):
    """The dual-head view with the clearest single lesion."""
    single = [view for view in simulated if len(view.lesions) == 1 and len(view.view.heads) == 2]
    return max(single, key=lambda view: view.lesions[0].tbr_mean)


def peak_of(heatmap):
    return np.unravel_index(heatmap.argmax(), heatmap.shape)


def test_the_networks_have_the_published_layers():
    layers = [
        [tuple(parameter.shape) for name, parameter in member.named_parameters() if name.endswith("weight")]
        for member in ThesisEnsemble().members
    ]
    assert layers[0] == [(32, 1, 3, 3), (64, 32, 3, 3), (128, 64, 3, 3), (512, 128), (2, 512)]
    assert layers[1][3:] == [(128, 64, 2, 2), (512, 128, 3, 3), (1024, 512), (2, 1024)]
    assert [shape[0] for shape in layers[2]] == [16, 32, 64, 64, 128, 256, 512, 1024, 2]


@pytest.mark.parametrize(("name", "megabytes"), [("default", 5), ("thesis", 15)])
def test_shipped_models_are_small_and_say_that_they_are_simulated(models, name, megabytes):
    assert sum(path.stat().st_size for path in (SHIPPED / name).iterdir()) < megabytes * 1e6
    assert "simulated" in models[name].card.caveat


def test_lesions_score_above_normal_breasts(model, simulated):
    scores = [detection.score for detection in model.detect([view.view for view in simulated])]
    assert roc_auc_score([bool(view.lesions) for view in simulated], scores) > 0.9


def test_a_mirrored_view_gets_the_same_score(model, obvious):
    mirrored = replace(obvious.view, heads=tuple(head[:, ::-1] for head in obvious.view.heads))
    plain, flipped = model.detect([obvious.view, mirrored])
    assert flipped.score == pytest.approx(plain.score, abs=1e-4)
    assert list(plain.projection_scores) == ["top", "bottom", "mean", "geometric_mean"]


def test_a_score_depends_neither_on_other_patients_nor_on_the_order_of_the_views(model, simulated):
    views = [view.view for view in simulated[:6]]
    assert model.detect(views)[3].score == pytest.approx(model.detect(views[3::-1])[0].score, abs=1e-6)


def test_the_thesis_score_is_the_network_on_the_image_and_its_mirror_whatever_the_counts(models, simulated):
    thesis, view = models["thesis"], next(view.view for view in simulated if len(view.view.heads) == 1)
    image = thesis.prepare(7 * view.heads[0], view.geometry.spacing_mm)
    expected = thesis.network(torch.stack([image, image.flip(1)])[:, None]).mean()
    assert image.shape == (80, 80)
    assert thesis.detect([view])[0].score == pytest.approx(float(expected), abs=1e-5)


def test_folding_the_normalisation_changes_no_score(models, obvious):
    default = models["default"]
    trained = load_network(MapNetwork, read_arrays("default", default.card), default.device).eval()
    image = default.prepare(obvious.view.heads[0], obvious.view.geometry.spacing_mm)[None, None]
    torch.testing.assert_close(default.network.map_logits(image), trained.map_logits(image), atol=1e-4, rtol=0)


def test_onnx_runtime_gives_the_scores_of_torch(models, simulated):
    default = models["default"]
    for view in (each.view for each in simulated if len(each.view.heads) == 2):
        top = torch.from_numpy(default._prepare(view, "top")[0])
        expected = default.network(top[None, None]).item()
        assert default.detect([view])[0].projection_scores["top"] == pytest.approx(expected, abs=1e-5)


def test_the_default_network_takes_a_prepared_image(models, obvious):
    default, view = models["default"], obvious.view
    image = default.prepare(view.heads[0], view.geometry.spacing_mm)
    assert float(image.sum()) == pytest.approx(view.heads[0].sum(), rel=0.01)
    expected = default.detect([view])[0].projection_scores["top"]
    assert default.network(image[None, None]).tolist() == pytest.approx([expected], abs=1e-3)


@pytest.mark.parametrize("occlusion", [None, COARSE])
def test_heatmaps_peak_on_the_lesion_on_the_source_grid(model, obvious, occlusion):
    view = replace(obvious.view, heads=(sum(obvious.view.heads),))
    (heatmap,) = model.heatmaps(view, model.detect([view])[0], occlusion).values()
    assert heatmap.shape == obvious.mask.shape
    assert ndimage.binary_dilation(obvious.mask, iterations=occlusion.window if occlusion else 2)[peak_of(heatmap)]


def test_a_spot_near_a_corner_with_unequal_spacing_is_marked_where_it_is(models):
    rows, columns = np.ogrid[:48, :80]
    spot = np.exp(-(((rows - 9) * 4) ** 2 + ((columns - 68) * 2.5) ** 2) / (2 * 6**2))
    counts = np.random.default_rng(0).poisson(60 + 120 * spot).astype(np.float32)
    (detection,) = models["default"].detect([View((counts,), Geometry((4, 2.5)))])
    assert (detection.marks[0].row, detection.marks[0].column) == pytest.approx((9, 68), abs=1)
    assert ndimage.center_of_mass(detection.lesion_maps["single"] > 0.5) == pytest.approx((9, 68), abs=1)


def test_the_default_score_ignores_padding_and_survives_a_finer_matrix(models, obvious):
    view = replace(obvious.view, time_frames=None)
    padded = replace(view, heads=tuple(np.pad(head, ((3, 40), (17, 0))) for head in view.heads))
    finer = replace(view, heads=tuple(resize(h, (192, 192)) / 4 for h in view.heads), geometry=Geometry((1.23, 1.23)))
    plain, shifted, fine = models["default"].detect([view, padded, finer])
    assert shifted.score == plain.score
    assert (shifted.marks[0].row, shifted.marks[0].column) == (plain.marks[0].row + 3, plain.marks[0].column + 17)
    assert fine.score == pytest.approx(plain.score, abs=0.05)


def test_a_picture_without_counts_or_size_is_scored_and_says_so(model, obvious):
    picture = View((np.rint(255 * obvious.view.heads[0] / obvious.view.heads[0].max()),), are_counts=False)
    (detection,) = model.detect([picture])
    assert model.objection(picture) == ""
    assert detection.score > model.card.thresholds["cut_off"]
    assert any("pixel size unknown" in flag for flag in detection.flags)


def test_heads_that_tell_different_stories_are_flagged(model, obvious):
    top, bottom = obvious.view.heads
    around = ndimage.binary_dilation(obvious.mask, iterations=3)
    level = np.median(bottom[ndimage.binary_dilation(around, iterations=2) & ~around])
    erased = np.where(around, np.random.default_rng(0).poisson(level, top.shape), bottom).astype(np.float32)
    (detection,) = model.detect([replace(obvious.view, heads=(top, erased))])
    assert has_flag(detection.flags, "projections_disagree")


def test_a_score_that_hangs_on_the_mirroring_is_flagged(models, obvious, monkeypatch):
    monkeypatch.setattr(models["thesis"], "_run", lambda x: (x[..., :40].sum((1, 2, 3)) > x.sum((1, 2, 3)) / 2) * 1.0)
    assert has_flag(models["thesis"].detect([obvious.view])[0].flags, "mirror_disagrees")


def test_the_thesis_averages_a_breast_over_projections_and_has_the_published_bands(models):
    thesis = models["thesis"]
    dual, single = Detection(0.2, dict.fromkeys("abcd", 0.2), 0, 0), Detection(0.7, {"single": 0.7}, 0, 0)
    assert thesis.breast_score([dual, single]) == pytest.approx(0.3)
    assert [thesis.band(score) for score in (0.25, 0.26, 0.5, 0.51)] == ["low", "intermediate", "intermediate", "high"]


@pytest.mark.parametrize("counts", [np.ones((2, 9, 9)), np.full((9, 9), np.nan), np.ones((0, 0))])
def test_only_a_finite_plane_can_be_prepared(model, counts):
    with pytest.raises(InputError, match="2D array of finite numbers"):
        model.prepare(counts)


def test_a_device_that_is_not_there_is_named():
    with pytest.raises(InputError, match="Device 'cuda:99' cannot be used"):
        bsgi.load_model("default", device="cuda:99")
