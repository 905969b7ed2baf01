from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import bsgi
from bsgi.core.files import read_json
from bsgi.core.flags import has_flag
from bsgi.detection.networks import MapNetwork
from bsgi.detection.suitability import learn_ranges
from bsgi.detection.training import TrainingSettings, map_fitting, recipes, thesis_fitting, train_detector
from bsgi.detection.training.samples import LabelledView, balanced_chances
from bsgi.errors import BSGIError, InputError
from bsgi.learning.recipe import Fit
from bsgi.learning.validation import train_target
from bsgi.models.card import read_arrays
from bsgi.reading import read_view
from bsgi.simulation import simulate, simulate_patient
from bsgi.tables import read_table, write_table
from builders.nm_dicom import breast, write_nm
from builders.training import HERE, dataset, loaded

QUICK = TrainingSettings(epochs=1, folds=1, name="site", device="cpu")


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(map_fitting, "_FEWEST_STEPS", 2)
    monkeypatch.setattr(thesis_fitting, "_FEWEST_STEPS", 2)
    monkeypatch.setattr(thesis_fitting, "_BATCH", 10)
    monkeypatch.setattr(thesis_fitting, "_WARM_UP_STEPS", 3)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("Données 乳腺"), 14, seed=41)


@pytest.fixture
def rows(cases):
    absolute = ("image", "mask")
    return [row | {key: row[key] and cases.parent / row[key] for key in absolute} for row in read_table(cases).rows()]


@pytest.fixture
def table(tmp_path):
    def write(rows, name="cases.csv"):
        write_table(tmp_path / name, rows)
        return tmp_path / name

    return write


def read(path, sheet=None, **settings):
    return loaded(recipes.MapRecipe(replace(QUICK, **settings)), path, sheet)


def test_the_command_adapts_the_shipped_model_and_validates_by_patient(cases, tmp_path, bsgi_command):
    out = tmp_path / "site"
    result = bsgi_command("train", "detector", cases, "--out", out, "--epochs", 1, "--folds", 2)
    assert (result.exit_code, "simulated" in result.output) == (0, True)
    model, figures = bsgi.load_model(out), read_json(out / "metrics.json")["label"]
    assert figures["auroc_ci95"][0] < figures["auroc"] == model.card.performance["auroc"] > 0.85
    assert model.card.training["started_from"]["name"] == "default"
    assert model.card.thresholds["bands"][0] <= model.card.thresholds["cut_off"] <= model.card.thresholds["bands"][1]
    assert "SIM-41" not in (out / "model.json").read_text(encoding="utf-8")
    assert read_arrays(out / "share", model.card).keys() == {"seen", *MapNetwork().state_dict()}
    assert "False alarms" in (out / "report.html").read_text(encoding="utf-8")
    assert not (out / ".work").exists()
    held_out = read_table(out / "held_out.csv").rows()
    assert (len(held_out), len({(row["patient"], row["fold"]) for row in held_out})) == (56, 14)

    assert bsgi_command("predict", cases, "--model", out, "--out", tmp_path / "scores.csv").exit_code == 0
    first = read_table(tmp_path / "scores.csv").rows()[0]
    study = [read_view(cases.parent / row["image"]) for row in read_table(cases).rows()[:4]]
    assert float(first["score"]) == model.detect(study)[0].score
    assert "seen_in_training" in first["flag_codes"]
    views = [read_view(cases.parent / first["image"]), simulate_patient(42)[0].view]
    assert [has_flag(found.flags, "seen_in_training") for found in model.detect(views)] == [True, False]

    again = bsgi_command("train", "detector", cases, "--out", out, "--epochs", 2, "--folds", 2)
    assert (again.exit_code, "different epochs" in again.output) == (2, True)

    leaky = bsgi_command("train", "detector", cases, "--out", tmp_path / "leaky", "--start", out)
    assert (leaky.exit_code, "already learnt from at least 56" in leaky.output) == (2, True)


@pytest.mark.parametrize("recipe", ["default", "thesis"])
def test_an_interrupted_run_resumes_to_the_same_weights(cases, tmp_path, recipe):
    settings = replace(QUICK, recipe=recipe, epochs=2)
    undisturbed = train_detector(cases, tmp_path / "whole", settings)

    def interrupt(update):
        if update.detail.get("epoch") == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_detector(cases, tmp_path / "broken", settings, progress=interrupt)
    assert not (tmp_path / "broken" / "model.json").exists()
    updates = []
    resumed = train_detector(cases, tmp_path / "broken", settings, progress=updates.append)
    assert {update.detail["epoch"] for update in updates if "loss" in update.detail} == {2}
    assert resumed.card.weights_checksum == undisturbed.card.weights_checksum


def test_pictures_without_masks_or_size_train_and_a_broken_row_is_named(rows, table, tmp_path, bsgi_command):
    for number, row in enumerate(rows):
        head = read_view(row["image"]).heads[0]
        Image.fromarray((255 * head / head.max()).astype(np.uint8)).save(tmp_path / f"{number}.png")
        row.update(image=f"{number}.png", mask="", label="Positive" if row["label"] == "1" else "negative")
    (tmp_path / "3.png").write_bytes(b"broken")
    result = bsgi_command("train", "detector", table(rows), "--out", tmp_path / "model", "--epochs", 1, "--folds", 1)
    assert (result.exit_code, "3.png" in result.output) == (1, True)
    card = bsgi.load_model(tmp_path / "model").card
    assert (card.training["images"], card.training["images_with_masks"]) == (55, 0)
    assert card.parameters["grid"]["pixel_mm"] is None
    assert "real" not in card.training["description"]


@pytest.mark.parametrize(("value", "message"), [(0.0, "collapsed"), (torch.nan, "diverged")])
def test_a_network_that_learnt_nothing_is_not_saved(cases, tmp_path, monkeypatch, value, message):
    def ruin(self, rate):
        self.state.head.weight.data.fill_(value)

    monkeypatch.setattr(map_fitting.MapFitter, "take_step", ruin)
    with pytest.raises(BSGIError, match=message):
        train_detector(cases, tmp_path, QUICK)
    assert not (tmp_path / "model.json").exists()


def test_a_model_of_random_labels_says_that_it_is_no_better_than_chance(rows, table, tmp_path):
    labels = np.random.default_rng(1).integers(0, 2, len(rows))
    shuffled = table([row | {"label": label, "mask": ""} for row, label in zip(rows, labels, strict=True)])
    assert "no better than chance" in train_detector(shuffled, tmp_path / "out", replace(QUICK, folds=2)).card.caveat


def test_a_repeated_image_stays_in_one_fold_and_joins_its_patients(rows, table):
    found = read(table([*rows, rows[0] | {"patient": "other"}, rows[4] | {"patient": "other"}, rows[9]]))
    assert len(found.examples) == 58 and "1 rows name the same input" in found.notes and "3 patients" in found.notes
    assert found.groups[1] == found.groups[5] == found.groups[-1] != found.groups[8]


def test_heads_in_two_files_are_learnt_as_one_view(rows, table, tmp_path):
    heads = [write_nm(tmp_path / f"{n}.dcm", breast(n, skew=0.2), SeriesDescription=f"LCC H{n}") for n in (1, 2)]
    found = read(table([*rows, *({"image": file, "patient": "split", "label": 1} for file in heads)]))
    assert (len(found.examples), len(found.examples[-1].data.view.heads), found.left_out) == (57, 2, [])


@pytest.mark.parametrize("masks", [("", "mirrored.png"), ("mask.png", "mask.png")])
def test_a_mask_on_head_2_is_turned_as_that_head_is_and_yields_to_one_on_head_1(rows, table, tmp_path, masks):
    mask = np.zeros((64, 64), bool)
    mask[28:33, 18:23] = True
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.fromarray(mask[:, ::-1]).save(tmp_path / "mirrored.png")
    stored = (breast(1, skew=0.2), breast(2, skew=0.2)[:, ::-1])
    heads = [write_nm(tmp_path / f"{n}.dcm", head, SeriesDescription=f"LCC H{n}") for n, head in enumerate(stored, 1)]
    split = [{"image": file, "mask": name, "patient": "a", "label": 1} for file, name in zip(heads, masks, strict=True)]
    assert np.array_equal(read(table([*rows, *split])).examples[-1].data.mask, mask)


def test_an_image_with_both_labels_and_a_row_with_none_are_left_out(rows, table):
    found = read(table([*rows[:-1], rows[-1] | {"label": ""}, rows[0] | {"label": 1 - int(rows[0]["label"])}]))
    assert len(found.examples) == 54
    assert "both labels" in found.left_out[0]
    assert "no label" in found.notes


def test_labels_can_come_from_a_sheet_of_breasts(rows, table):
    breasts = table([{key: row[key] for key in ("patient", "side", "label")} for row in rows[::2]], "breasts.csv")
    found = read(table([{key: row[key] for key in ("image", "patient", "side")} for row in rows]), breasts)
    assert found.rows.labels("label").tolist() == [int(row["label"]) for row in rows]


def test_a_sheet_that_lists_one_breast_does_not_label_the_other(rows, table):
    left = [{"patient": row["patient"], "side": "Lt", "label": row["label"]} for row in rows if row["side"] == "L"]
    listed = [{key: row[key] for key in ("image", "patient")} for row in rows]
    found = read(table(listed), table(left, "breasts.csv"))
    assert [(each.data.view.side, each.data.label) for each in found.examples] == [
        ("L", int(row["label"])) for row in left
    ]


def test_the_positive_label_can_be_named(rows, table):
    worded = table([row | {"label": "hot spot" if row["label"] == "1" else "clear"} for row in rows])
    found = read(worded, positive="hot spot")
    assert found.rows.labels("label").tolist() == [int(row["label"]) for row in rows]


def test_a_frame_column_chooses_the_page_of_a_picture(rows, table, tmp_path):
    pages = [read_view(row["image"]).heads[0] for row in rows]
    first, *others = map(Image.fromarray, pages)
    first.save(tmp_path / "all.tif", save_all=True, append_images=others)
    found = read(table([row | {"image": "all.tif", "mask": "", "frame": n} for n, row in enumerate(rows, 1)]))
    assert all(np.array_equal(each.data.view.heads[0], page) for each, page in zip(found.examples, pages, strict=True))


def test_too_few_patients_or_too_many_pixels_are_refused(rows, table, monkeypatch, tmp_path):
    with pytest.raises(InputError, match="each class needs 5"):
        train_detector(table(rows[:12]), tmp_path / "model", QUICK)
    with pytest.raises(InputError, match=r"56 rows could not be used.*gone"):
        read(table([row | {"image": "gone.dcm"} for row in rows]))
    monkeypatch.setattr(recipes, "MOST_PIXELS", 50_000)
    with pytest.raises(InputError, match="over 50,000 pixels"):
        read(table(rows))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"recipe": "x"}, "no recipe"), ({"epochs": 0}, "epochs is 0"), ({"start": "thesis"}, "cannot start")],
)
def test_bad_settings_are_refused(cases, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train_detector(cases, tmp_path, TrainingSettings(**options))


def made_up(cells):
    view = simulate_patient(0)[0].view
    labelled = [(camera, label) for (camera, label), count in cells.items() for _ in range(count)]
    return [LabelledView(replace(view, camera=camera), label) for camera, label in labelled]


def test_batches_balance_rare_positives_within_each_camera():
    samples = made_up({("a", 0): 58, ("a", 1): 2, ("b", 0): 10, ("b", 1): 30})
    chances = balanced_chances(samples)
    assert np.add.reduceat(chances, [0, 58, 60, 70]) == pytest.approx([0.3, 0.3, 0.2, 0.2])


def test_a_camera_with_one_label_and_a_partly_simulated_table_are_on_the_card(rows, table, tmp_path):
    head = read_view(rows[0]["image"]).heads[0]
    Image.fromarray(head).save(tmp_path / "unmarked.tif")
    rows[0] |= {"image": "unmarked.tif", "mask": ""}
    caveat = train_detector(
        table([row | {"camera": row["label"]} for row in rows]), tmp_path / "out", QUICK
    ).card.caveat
    assert "telling cameras apart" in caveat
    assert "partly on simulated" in caveat


def test_the_ranges_on_a_card_do_not_follow_the_most_extreme_patient():
    first, *others = (simulate_patient(3, index, camera="ge")[0].view for index in range(12))
    limits = [
        learn_ranges([replace(first, heads=tuple(gain * head for head in first.heads)), *others], list("abcdefghijkl"))
        for gain in (100, 1000)
    ]
    assert limits[0]["counts_per_cm2"] == pytest.approx(limits[1]["counts_per_cm2"])


def test_calibration_restores_the_prevalence_that_balanced_batches_hide(monkeypatch):
    samples = made_up({("a", 0): 1800, ("a", 1): 200})
    labels = np.array([sample.label for sample in samples])
    logits = np.random.default_rng(0).normal(4 * labels - 2, 2)  # calibrated for equal classes
    monkeypatch.setattr(recipes.MapRecipe, "fit", lambda self, train, test, run: Fit(None, test.x[:, 0]))
    result = train_target(recipes.MapRecipe(TrainingSettings()), dataset(logits[:, None], labels, data=samples), HERE)
    curve = result.calibration.curve
    assert (curve.slope, curve.offset) == pytest.approx([1, np.log(1 / 9)], abs=0.2)
    assert result.held_out.scores.mean() == pytest.approx(0.1, abs=0.005)


def test_thinned_counts_are_poisson_counts_of_a_shorter_scan():
    rng = np.random.default_rng(0)
    thinned = map_fitting.thin(rng.poisson(40, 20_000).astype(np.float32), 0.25, rng)
    assert (thinned.mean(), thinned.var()) == pytest.approx((10, 10), rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_an_image_and_its_mask_are_moved_together(seed):
    planes = np.zeros((3, 40, 30), np.float32)
    planes[:, 8:13, 18:24] = np.array([50, -5, 1])[:, None, None]
    counts, difference, mask = map_fitting.moved(planes[:, ::-1], np.random.default_rng(seed))
    np.testing.assert_allclose([counts / 50, difference / -5], [mask, mask], atol=1e-6)
    assert mask.sum() == pytest.approx(30, rel=0.02) and not np.array_equal(mask, planes[2, ::-1])


def test_an_example_has_the_side_of_its_header_where_the_table_gives_none(rows, table):
    found = read(table([row | {"side": ""} for row in rows]))
    assert [example.case.side for example in found.examples] == [row["side"] for row in rows]
