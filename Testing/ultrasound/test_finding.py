"""From a bare sonogram to outlines and a category, through Python, `predict` and `analyze`."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from skimage.morphology import convex_hull_image

import bsgi
from bsgi.core.boxes import bounds, widened
from bsgi.errors import InputError, UnsuitableError
from bsgi.models.card import read_arrays, read_card
from bsgi.reading import Geometry, Image, read_image
from bsgi.statistics import dice
from bsgi.tables import read_table, write_table
from bsgi.tables.cases import Case, read_cases
from bsgi.ultrasound.finder import FOUND_AT
from bsgi.ultrasound.mass import Mass, read_masses
from bsgi.ultrasound.measurements import sizes
from bsgi.ultrasound.model import UNCLEAR_MASS, UltrasoundModel
from bsgi.ultrasound.outliner.ensemble import MassCandidate, Outliner
from bsgi.ultrasound.outliner.windows import Window, cut, prompts
from bsgi.ultrasound.phantom import sonogram
from bsgi.ultrasound.screen import Screen
from builders.nm_dicom import region, write_ultrasound
from builders.screens import TOP, on_screen, placed, with_elastogram

BENIGN, MALIGNANT, PLAIN = sonogram(0), sonogram(1, malignant=True), sonogram(0, has_mass=False)[0]


@pytest.fixture(scope="module")
def model():
    return bsgi.load_model("ultrasound")


def saved(path, pixels):
    PIL.Image.fromarray(np.asarray(pixels, np.uint8)).save(path)
    return path


def rows(out, table):
    return list(read_table(out / f"{table}.csv").rows())


@pytest.mark.parametrize(("grey", "truth"), [BENIGN, MALIGNANT])
def test_a_mass_is_outlined_unprompted_from_a_box_and_from_a_click(model, grey, truth):
    image, truth = Image(on_screen(grey)), placed(truth)
    box = widened(bounds(truth), (5, 7), truth.shape)
    (found,), boxed = model.search(image).masses, model.finder.in_box(image, box)
    for mask in (found.mass.mask, boxed, model.finder.at_point(image, np.argwhere(truth).mean(axis=0) + 5)):
        assert dice(mask, truth) > 0.85
    assert boxed[box].sum() == boxed.sum()


def test_real_masses_are_outlined_and_cancers_are_not_called_oval(model, shared_data):
    """A check that the weights fit the code. These masses trained three of the four networks."""
    cases = [each for each in read_cases(shared_data / "ultrasound" / "breast_usg" / "cases.csv") if each.label][::8]
    truths = [read_masses(case)[0] for case in cases]
    found = [model.search(truth.image).masses[0] for truth in truths]
    assert np.mean([dice(each.mass.mask, truth.mask) for each, truth in zip(found, truths, strict=True)]) > 0.8
    shapes = [each.description.words["shape"] for each in found]
    assert shapes.count("irregular") > len(shapes) / 2 > shapes.count("oval") * 3
    smooth = [model.examine_parts([Mass(truth.image, convex_hull_image(truth.mask))]).masses[0] for truth in truths]
    assert sum(each.description.words["shape"] == "oval" for each in smooth) <= len(smooth) / 4
    assert "3" not in {each.category for each in smooth}


def test_margins_grey_levels_and_zoom_hardly_move_the_score(model):
    grey = MALIGNANT[0]
    zoomed = np.asarray(PIL.Image.fromarray(grey).resize((480, 400), PIL.Image.Resampling.BICUBIC))
    plain, *others = (
        model.search(Image(each)).masses[0].score for each in (grey, on_screen(grey), grey * 200.0, zoomed)
    )
    assert others == pytest.approx([plain] * 3, abs=0.08)


@pytest.mark.parametrize(
    ("attempt", "error", "cause"),
    [
        (lambda finder: finder.at_point(Image(BENIGN[0]), (-3, 10)), InputError, "outside the image"),
        (lambda finder: finder.in_box(Image(BENIGN[0]), np.s_[10:13, 10:90]), InputError, "at least 6 pixels"),
        (lambda finder: finder.at_point(Image(BENIGN[0] * 0), (9, 9)), UnsuitableError, "blank"),
        (lambda finder: finder.at_point(Image(np.stack([PLAIN, PLAIN])), (9, 9)), InputError, "one frame"),
    ],
)
def test_outlining_says_why_it_cannot(model, attempt, error, cause):
    with pytest.raises(error, match=cause):
        attempt(model.finder)


@pytest.mark.parametrize("seed", range(8))
def test_any_box_or_click_gives_an_outline(model, seed):
    rng = np.random.default_rng(seed)
    grey = BENIGN[0][: rng.integers(8, 200), : rng.integers(8, 240)]
    top, left = rng.integers(0, np.subtract(grey.shape, 6))
    assert model.finder.in_box(Image(grey), np.s_[top : len(grey), left : left + 6]).any()
    assert model.finder.at_point(Image(grey), (top, left)).any()


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (with_elastogram(BENIGN[0]), "elastogram"),
        (BENIGN[0][:30, :30], "no scan area"),
        (BENIGN[1] * 255, "only 2 grey values"),
        (np.zeros((99, 99)), "only 1 grey values"),
        (np.random.default_rng(0).normal(128, 30, (200, 240)).clip(0, 255), "no speckle"),
        (PLAIN.T, "no speckle"),
    ],
)
def test_what_cannot_be_searched_is_never_called_free_of_masses(model, tmp_path, pixels, cause):
    with pytest.raises(UnsuitableError, match=cause):
        model.predict(Case(saved(tmp_path / "image.png", pixels)))


def test_a_place_that_is_too_faint_to_be_called_a_mass_is_pointed_out():
    card = read_card("ultrasound")
    strict = UltrasoundModel(
        replace(card, thresholds=card.thresholds | {FOUND_AT: 99}), read_arrays("ultrasound", card)
    )
    answer = strict.answer(strict.search(Image(BENIGN[0])))
    assert answer.category == "" and [flag.code for flag in answer.flags] == ["no_mass_found", "doubtful_place"]
    assert list(map(int, re.findall(r"\d+", answer.flags[1]))) == pytest.approx([120, 80], abs=3)


def test_a_box_round_what_the_networks_hardly_see_is_still_well_filled(model):
    box = np.s_[60:110, 80:160]
    assert model.finder.in_box(Image(PLAIN), box)[box].mean() > 0.2


@pytest.mark.parametrize("point", [(80, 25), (160, 200), (30, 215)])
def test_a_click_beside_a_mass_never_outlines_that_mass(model, point):
    mask = model.finder.at_point(Image(BENIGN[0]), point)
    assert not (mask & BENIGN[1]).any() and np.hypot(*(np.argwhere(mask) - point).T).min() < 8


def test_an_outline_on_plain_tissue_is_flagged(model):
    on_mass, on_nothing = (model.assess(Image(grey), BENIGN[1]).flags for grey in (BENIGN[0], PLAIN))
    assert (on_mass, on_nothing) == ((), (UNCLEAR_MASS,))


def test_a_fainter_mass_is_kept_beside_a_plain_one_and_none_is_outlined_twice(model, monkeypatch):
    screen = Screen(Image(np.vstack([BENIGN[0][40:130], BENIGN[0][40:130]])))
    box, least = Window.of(BENIGN[1][40:130]), model.finder.least_strength
    lower = box._replace(top=box.top + 90)
    places = [MassCandidate(least + more, each.centre, each) for more, each in ((9, box), (5, box), (0, lower))]
    monkeypatch.setattr(Outliner, "search", lambda *_: places)
    assert [each.strength - least for each in model.finder.search(screen)] == [9, 0]


def test_predict_takes_a_mask_a_box_or_nothing(tmp_path):
    saved(tmp_path / "both.png", np.hstack([BENIGN[0], MALIGNANT[0]]))
    saved(tmp_path / "plain.png", PLAIN)
    write_ultrasound(tmp_path / "clip", np.stack([PLAIN, PLAIN, BENIGN[0]]))
    table = [{"image": "both.png"}, {"image": "both.png", "box": "78 55 162 105"}, {"image": "plain.png"}]
    write_table(tmp_path / "cases.csv", [*table, {"image": "clip"}, {"image": "clip", "box": "78 55 162 105"}])
    bsgi.predict(tmp_path / "cases.csv", tmp_path / "out.csv", "ultrasound", jobs=1)
    both, boxed, plain, clip, boxed_clip = rows(tmp_path, "out")
    assert both["masses_found"] == "2" and "split_screen" in both["flag_codes"] and both["category"] in ("4", "5")
    assert float(boxed["score"]) < 0.2 < float(both["score"])
    assert (plain["status"], plain["category"], plain["flag_codes"]) == ("ok", "", "no_mass_found")
    assert float(plain["score"]) < 0.02
    assert "frame 3 of the clip" in clip["flags"] and "Choose one" in boxed_clip["reason"]


def test_analyze_gives_a_folder_outlines_categories_and_a_report_without_the_banner(tmp_path, model):
    (folder := tmp_path / "images").mkdir()
    header = {"PatientID": "P1", "StudyInstanceUID": "1.2.3", "SequenceOfUltrasoundRegions": [region(0.01)]}
    write_ultrasound(folder / "a", on_screen(MALIGNANT[0])[None], ImageLaterality="L", **header)
    write_ultrasound(folder / "b", np.stack([on_screen(PLAIN), on_screen(BENIGN[0])]), ImageLaterality="L", **header)
    write_ultrasound(folder / "c", on_screen(PLAIN)[None], ImageLaterality="R", **header)
    out = bsgi.analyze(folder, tmp_path / "out", jobs=1).out
    (cancer, clip, plain), lesions, (left, right) = (rows(out, name) for name in ("views", "lesions", "breasts"))
    assert float(cancer["score"]) == pytest.approx(model.predict(Case(folder / "a")).score, abs=1e-5)
    assert (left["score"], left["category"]) == (cancer["score"], cancer["category"])
    assert (clip["frame"], plain["category"], right["category"], cancer["model"]) == ("2", "", "", "ultrasound")
    assert [each["score"] for each in lesions] == [cancer["score"], clip["score"]]
    assert dice(read_image(out / lesions[1]["mask"]).pixels, placed(BENIGN[1])) > 0.85
    assert float(lesions[1]["width_mm"]) == pytest.approx(0.1 * BENIGN[1].any(axis=0).sum(), rel=0.1)
    assert float(lesions[1]["shape_area_mm2"]) == pytest.approx(float(lesions[1]["area_mm2"]), rel=0.02)
    page = (out / cancer["report"]).read_text("utf-8")
    assert f"BI-RADS {cancer['category']}" in page and "not a BI-RADS 1" in page
    embedded = [io.BytesIO(base64.b64decode(data)) for data in re.findall(r'image/\w+;base64,([^"]+)', page)]
    assert embedded and all(PIL.Image.open(each).height < 220 for each in embedded)
    assert not any(read_image(path).pixels[: TOP - 8].any() for path in out.rglob("*.nrrd"))
    assert bsgi.analyze(folder, out, jobs=1).counts["ok"] == 3


def test_a_cohort_of_sonograms_speaks_of_the_ultrasound_model(tmp_path, model):
    images = [saved(tmp_path / "a.png", BENIGN[0]), saved(tmp_path / "b.png", PLAIN)]
    summary = bsgi.analyze(images, tmp_path / "out", steps="detect", jobs=1)
    page = summary.report.read_text("utf-8")
    assert summary.caveat == model.card.caveat and "simulated" not in page and "1 BI-RADS" in page
    assert model.card.checksum in page and model.card.checksum in (summary.out / "run.json").read_text("utf-8")


def test_the_command_says_that_no_mass_was_found_and_gives_no_bare_score(tmp_path, bsgi_command):
    printed = bsgi_command("analyze", saved(tmp_path / "plain.png", PLAIN), "--out", tmp_path / "out").output
    assert ": no mass found" in printed and "not a BI-RADS 1" in rows(tmp_path / "out", "breasts")[0]["flags"]


def test_analyze_measures_given_outlines_and_goes_on_after_a_bad_one(tmp_path):
    for name, pixels in {"a": BENIGN[0], "b": MALIGNANT[0], "c": PLAIN, "mask": BENIGN[1]}.items():
        saved(tmp_path / f"{name}.png", pixels)
    table = [{"mask": "mask.png"}, {"box": "85 40 155 120"}, {"box": "1 1 3 3"}]
    table = [
        row | {"image": f"{name}.png", "patient": "P", "side": "L"} for name, row in zip("abc", table, strict=True)
    ]
    write_table(tmp_path / "t.csv", table)
    out = bsgi.analyze(tmp_path / "t.csv", tmp_path / "out", modality="ultrasound", steps="segment", jobs=1).out
    given, boxed = rows(out, "lesions")
    assert (given["outline"], boxed["outline"], given["score"], given["width_mm"]) == ("given", "box", "", "")
    assert np.array_equal(read_image(out / given["mask"]).pixels > 0, BENIGN[1])
    assert "at least 6 pixels" in rows(out, "views")[2]["reason"]
    assert "could not be judged" in rows(out, "breasts")[0]["flags"]


def test_an_ellipse_has_its_analytic_size():
    down, across = np.indices((200, 300)) - np.reshape((99.5, 149.5), (2, 1, 1))
    found = sizes(Mass(Image(down, Geometry((0.2, 0.1))), np.hypot(down / 50, across / 80) < 1))
    assert list(found.values()) == pytest.approx([20, 16, 20, np.pi * 80, 160], rel=0.01)


def test_a_window_is_sampled_as_pillow_resizes_and_a_box_prompt_has_its_area():
    grey = BENIGN[0].astype(np.float32)
    expected = PIL.Image.fromarray(grey).resize((32, 64), PIL.Image.Resampling.BILINEAR, (20, 10, 180, 150))
    np.testing.assert_allclose(cut(grey, Window(10, 20, 140, 160), (64, 32)), expected, atol=0.01)
    assert 16 * prompts((64, 64), Window(3.5, 9, 21, 30.5))[0].sum() == pytest.approx(21 * 30.5)
