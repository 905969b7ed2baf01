import json
from dataclasses import replace

import numpy as np
import pytest

import bsgi
from bsgi.errors import InputError
from bsgi.models import ModelCard, read_card, save_model, shipped_names
from bsgi.models.card import SHIPPED, read_arrays

CARD = ModelCard("site", "detector", "default", "a lesion", {}, {"cut_off": 0.5}, {}, False, {"auroc": np.float32(1)})


@pytest.fixture
def folder(tmp_path):
    save_model(tmp_path / "Données 乳腺", CARD, {"weights": np.arange(6.0).reshape(2, 3).T})
    return tmp_path / "Données 乳腺"


def test_a_model_reads_back_by_its_folder_or_its_card(folder):
    card = read_card(folder / "model.json")
    assert (card.name, card.performance, card.caveat) == ("site", {"auroc": 1}, "For research use.")
    np.testing.assert_array_equal(read_arrays(folder, card)["weights"], [[0, 3], [1, 4], [2, 5]])


def test_line_endings_changed_by_git_do_no_harm(folder):
    before, path = read_card(folder), folder / "model.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_card(folder) == before


@pytest.mark.parametrize(("name", "message"), [("weights.safetensors", "checksum"), ("model.json", "damaged")])
def test_a_truncated_copy_is_rejected(folder, name, message):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        bsgi.load_model(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"simulated": True}, "does not match its checksum"), ({"format_version": 99}, "Update BSGI")],
)
def test_an_edited_or_newer_card_is_rejected(folder, change, message):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        read_card(folder)


@pytest.mark.parametrize("change", [{"task": "oracle"}, {"recipe": "oracle"}])
def test_a_kind_of_model_from_a_later_version_is_named(tmp_path, change):
    save_model(tmp_path, replace(CARD, **change), {})
    with pytest.raises(InputError, match="'oracle'"):
        bsgi.load_model(tmp_path)


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(InputError, match="default, thesis, ultrasound"):
        bsgi.load_model("thesys")


def test_shipped_models_hold_no_pickle_and_no_path():
    for name in shipped_names():
        assert {path.name for path in (SHIPPED / name).iterdir()} == {"model.json", "weights.safetensors"}
        assert '"/' not in (SHIPPED / name / "model.json").read_text(encoding="utf-8")
