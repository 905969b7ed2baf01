"""`bsgi train outliner`, and the samples that its networks learn from."""

import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.torch import save_file

import bsgi
from bsgi.core.files import read_json
from bsgi.errors import InputError
from bsgi.models.model import SEEN_IN_TRAINING
from bsgi.tables import write_table
from bsgi.tables.cases import Case
from bsgi.ultrasound.finder import shipped_finder
from bsgi.ultrasound.outliner import fitting, recipe
from bsgi.ultrasound.outliner.network import OutlineNetwork
from bsgi.ultrasound.outliner.samples import Outlined, draw
from bsgi.ultrasound.phantom import sonogram


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("site"), []
    for index in range(10):
        label = "normal" if index > 7 else ("benign", "malignant")[index % 2]
        grey, mask = sonogram(index, label == "malignant", has_mass=label != "normal")
        PIL.Image.fromarray(grey).save(folder / f"{index}.png")
        PIL.Image.fromarray(mask).save(folder / f"m{index}.png")
        rows.append({"image": f"{index}.png", "mask": f"m{index}.png" * (index < 8), "patient": index, "label": label})
    write_table(folder / "cases.csv", rows)
    return folder / "cases.csv"


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 2)
    monkeypatch.setattr(fitting, "BATCH", 4)
    monkeypatch.setattr(recipe, "NETWORKS", 2)
    monkeypatch.setattr(recipe.OutlinerRecipe, "fewest_patients", 4)


def test_a_site_adapts_the_shipped_networks_and_the_model_finds_masses(cases, tmp_path, small, bsgi_command):
    result = bsgi_command("train", "outliner", cases, "--out", tmp_path / "model", "--epochs", 1)
    assert result.exit_code == 0, result.output
    outlining, model = (
        read_json(tmp_path / "model" / "metrics.json")["label"]["outlining"],
        bsgi.load_model(tmp_path / "model"),
    )
    assert outlining["box"]["dice"] > 0.85 and outlining["box"]["rows"] == 8 and outlining["normals_marked"] == 0
    before, after = (each.outliner.members[0]["mass.weight"] for each in (shipped_finder(), model.finder))
    assert 0 < np.abs(after - before).max() < 0.01
    answer = model.predict(Case(cases.parent / "0.png"))
    assert answer.extra["masses_found"] == 1 and SEEN_IN_TRAINING in answer.flags
    assert "Mean Dice" in (tmp_path / "model" / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="already learnt from"):
        bsgi.train(cases, tmp_path / "again", "ultrasound/outliner", start=tmp_path / "model")


def test_a_wrong_start_or_too_many_rows_are_refused(cases, tmp_path, small, monkeypatch):
    save_file({"conv1.weight": torch.zeros(1)}, other := tmp_path / "other.safetensors")
    for start, cause in (("thesis", "has no networks that outline"), (other, "does not hold the weights")):
        with pytest.raises(InputError, match=cause):
            bsgi.train(cases, tmp_path / "model", "ultrasound/outliner", start=start)
    monkeypatch.setattr(recipe, "MOST_IMAGES", 9)
    with pytest.raises(InputError, match="the limit is 9"):
        bsgi.train(cases, tmp_path / "model", "ultrasound/outliner")


def test_prompts_lie_on_the_mass_and_some_samples_have_none():
    rng, source = np.random.default_rng(0), Outlined(*sonogram(0), 0.0)
    samples = [draw(source, rng) for _ in range(60)]
    assert 3 < sum(not each.mask.any() for each in samples) < 20
    for each in samples:
        mask, (box, click) = torch.nn.functional.avg_pool2d(each.mask, 4)[0], each.prompts
        assert each.grey.isfinite().all()
        assert not box.any() or (mask * box).sum() > 0.9 * mask.sum()
        assert not click.any() or mask.flatten()[click.argmax()] > 0.3


def test_the_loss_falls_from_a_random_start(monkeypatch):
    monkeypatch.setattr(fitting, "STEPS", 14)
    monkeypatch.setattr(fitting, "BATCH", 2)
    torch.manual_seed(0)
    fitter = fitting.OutlineFitter([Outlined(*sonogram(0), 0.0)], 9, OutlineNetwork(), torch.device("cpu"))
    losses = list(fitter.train_epoch(1, np.random.default_rng(0))) + list(
        fitter.train_epoch(2, np.random.default_rng(1))
    )
    assert np.mean(losses[-8:]) < 0.8 * np.mean(losses[:8])
