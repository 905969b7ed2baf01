"""Training and predicting from images with masks, and the record of how features were made."""

from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, strategies as st

import bsgi
from bsgi.classifiers.provenance import usual_preset
from bsgi.classifiers.simulated_cohort import simulate_receptor_cohort
from bsgi.classifiers.stability import feature_icc, perturb_outline
from bsgi.core.files import read_json
from bsgi.errors import InputError, UnsuitableError
from bsgi.features import PRESETS
from bsgi.features.slicer_radiomics import slicer_settings, write_slicer_table
from bsgi.reading import Geometry, Image, read_case_image, read_mask, write_nrrd
from bsgi.tables import read_table, write_table
from bsgi.tables.cases import read_cases
from bsgi.ultrasound.phantom import sonogram
from builders.feature_tables import QUICK, feature_columns, write_columns


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, bsgi_command):
    """Twenty simulated patients, of whom one has a truncated image and one no mask, and their model."""
    cases = simulate_receptor_cohort(tmp_path_factory.mktemp("cohort"), patients=20)
    first, second = read_cases(cases)[:4:2]
    first.image.write_bytes(first.image.read_bytes()[:900])
    second.mask.unlink()
    write_table(cases, [row | {"Patient Name": "Ada Example", "DOB": 19700101} for row in read_table(cases).rows()])
    model = tmp_path_factory.mktemp("model")
    return cases, model, bsgi_command("train", "classifier", cases, "--out", model, "--target", "ER", *QUICK)


def test_unreadable_cases_are_named_and_the_rest_are_learnt_from(cohort):
    _, folder, result = cohort
    assert result.exit_code == 1
    assert [reason[:5] for reason in read_json(folder / "metrics.json")["ER"]["left_out"]] == ["Row 2", "Row 4"]
    card = bsgi.load_model(folder).card
    assert card.simulated and "simulated" in card.caveat
    assert card.input["feature_settings"] == PRESETS["bsgi"].to_record()
    assert (card.input["modality"], card.input["pixel_mm"]) == ("NM", [2.46, 2.46])


def test_the_scanner_comes_from_the_header(cohort):
    assert "GE" in read_table(cohort[1] / "features.csv").texts("scanner")[-1].upper()


def test_no_file_of_the_training_has_a_name_or_a_birth_date(cohort):
    written = b"".join(path.read_bytes() for path in cohort[1].rglob("*") if path.is_file())
    assert b"Ada Example" not in written and b",19700101" not in written


def test_the_peak_is_stabler_than_the_minimum_under_perturbed_outlines(cohort):
    table = read_table(cohort[1] / "stability.csv")
    icc = dict(zip(table.texts("feature"), table.numbers("icc"), strict=True))
    assert icc["tbr_max"] > 0.95 > icc["shape_area_mm2"] > 0.3


def test_images_and_their_feature_table_get_the_same_scores(cohort, bsgi_command, tmp_path):
    cases, folder, _ = cohort
    for name, table in (("images", cases), ("features", folder / "features.csv")):
        bsgi_command("predict", table, "--model", folder, "--out", tmp_path / f"{name}.csv")
    images, features = read_table(tmp_path / "images.csv"), read_table(tmp_path / "features.csv")
    assert images.texts("status") == features.texts("status") and images.texts("status").count("ok") == 38
    np.testing.assert_allclose(images.numbers("score"), features.numbers("score"), atol=1e-9)


def test_features_made_otherwise_are_refused(cohort):
    model, case = bsgi.load_model(cohort[1]), read_cases(cohort[1] / "features.csv", None)[-1]
    other = case.columns["feature_settings"].replace('"bin_count":16', '"bin_count":32')
    with pytest.raises(InputError, match="bin_count is 32, not 16"):
        model.predict(replace(case, columns={**case.columns, "feature_settings": other}), allow_unsuitable=True)
    with pytest.raises(UnsuitableError, match="does not say how"):
        model.predict(replace(case, columns={**case.columns, "feature_settings": ""}))


def test_rows_made_in_two_ways_are_not_trained_on(cohort, bsgi_command, tmp_path):
    rows = read_table(cohort[1] / "features.csv").rows()
    rows[-1]["feature_settings"] = rows[-1]["feature_settings"].replace("16", "32")
    write_table(tmp_path / "mixed.csv", rows)
    result = bsgi_command("train", "classifier", tmp_path / "mixed.csv", "--out", tmp_path / "model")
    assert result.exit_code == 2 and "row 41" in result.output


def test_an_image_unlike_the_training_images_gets_a_reason(cohort, tmp_path):
    model, case = bsgi.load_model(cohort[1]), read_cases(cohort[0])[-1]
    image = read_case_image(case)
    assert "the image is CT" in model.image_objections(replace(image, modality="CT"))[0]
    for spacing, error, message in (
        ((1.2, 1.2), UnsuitableError, "pixels are 1.2 mm, and training had 2.46 mm"),
        ((1, 1), InputError, "no pixel size"),
        (None, InputError, "no pixel size"),
    ):
        write_nrrd(tmp_path / "image.nrrd", image.pixels, Geometry(spacing))
        write_nrrd(tmp_path / "mask.nrrd", read_mask(case.mask, image), Geometry(spacing))
        with pytest.raises(error, match=message):
            model.predict(replace(case, image=tmp_path / "image.nrrd", mask=tmp_path / "mask.nrrd"))


def test_of_several_segments_the_named_or_the_largest_is_scored(cohort, tmp_path):
    model, case = bsgi.load_model(cohort[1]), read_cases(cohort[0])[-1]
    image = read_case_image(case)
    labels = 2 * read_mask(case.mask, image).astype(np.uint8)
    labels[0, 0] = 1
    write_nrrd(tmp_path / "two.nrrd", labels, image.geometry)
    two = replace(case, mask=tmp_path / "two.nrrd")
    assert model.predict(two).score == pytest.approx(model.predict(case).score)
    assert "the largest, 'label 2'" in " ".join(model.predict(two).flags)
    for name, message in (("label 1", "1 pixel"), ("other", "no segment 'other'")):
        with pytest.raises(InputError, match=message):
            model.predict(replace(two, columns={"segment": name}))


NAMES = [f"original_firstorder_{name}" for name in ("Mean", "Median", "Energy", "Range", "Maximum", "Variance")]


def pyradiomics_columns():
    columns = feature_columns(30, features=len(NAMES), shift=2)
    return {name: columns[name] for name in ("patient", "ER")} | {
        name: columns[f"f{n}"] for n, name in enumerate(NAMES)
    }


def test_a_slicerradiomics_table_trains_and_predicts(bsgi_command, tmp_path):
    columns, table, model = pyradiomics_columns(), tmp_path / "table.csv", tmp_path / "model"
    regions = {
        f"{patient}_segment_Tumour": {name: columns[name][row] for name in NAMES}
        for row, patient in enumerate(columns["patient"])
    }
    write_slicer_table(table, regions, slicer_settings("pyradiomics"))
    sheet = write_columns(tmp_path / "labels.csv", {name: columns[name] for name in ("patient", "ER")})
    assert bsgi_command("train", "classifier", table, "--labels", sheet, "--out", model, *QUICK).exit_code == 0
    assert bsgi.load_model(model).settings.extractor == "slicerradiomics"
    assert bsgi_command("predict", table, "--model", model, "--out", tmp_path / "scored.csv").exit_code == 0
    assert read_table(tmp_path / "scored.csv").texts("patient") == columns["patient"]


def test_pyradiomics_own_diagnostics_are_held_against_new_features(bsgi_command, tmp_path):
    def table(name, width):
        settings = {"Settings": f"{{'binWidth': {width}, 'label': 1}}", "EnabledImageTypes": "{'Original': {}}"}
        diagnostics = {f"diagnostics_Configuration_{key}": [text] * 30 for key, text in settings.items()}
        return write_columns(tmp_path / name, pyradiomics_columns() | diagnostics)

    bsgi_command("train", "classifier", table("a.csv", 25), "--out", tmp_path / "model", *QUICK)
    model = bsgi.load_model(tmp_path / "model")
    assert 0 < model.predict(read_cases(tmp_path / "a.csv")[0]).score < 1
    with pytest.raises(InputError, match="bin_width is 5"):
        model.predict(read_cases(table("b.csv", 5))[0])


def test_gamma_pictures_labelled_0_and_1_do_not_get_the_ultrasound_recipe(cohort, tmp_path):
    rows = []
    for number, case in enumerate(read_cases(cohort[0])[5::2]):
        image = read_case_image(case)
        pictures = {"image": 255 * image.pixels / image.pixels.max(), "mask": 255 * read_mask(case.mask, image)}
        rows.append({name: f"{name}{number}.png" for name in pictures} | {"patient": number, "label": number % 2})
        for name, pixels in pictures.items():
            PIL.Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / rows[-1][name])
    write_table(tmp_path / "cases.csv", rows)
    card = bsgi.train(tmp_path / "cases.csv", tmp_path / "model", repeats=1, permutations=39, jobs=1).card
    assert (card.task, card.input["modality"]) == ("classifier", "NM")
    assert bsgi.predict(tmp_path / "cases.csv", tmp_path / "scores.csv", "ultrasound", jobs=1)["ok"] == 0


def test_the_preset_follows_the_modality():
    plane, volume = Image(np.zeros((4, 4))), Image(np.zeros((4, 4, 4)), Geometry((1, 1, 1)))
    assert (usual_preset(plane, False), usual_preset(volume, False)) == ("bsgi", "mri")
    assert usual_preset(Image(sonogram()[0]), True) == "ultrasound"
    with pytest.raises(InputError, match="leave that in doubt"):
        usual_preset(plane, True)
    with pytest.raises(InputError, match="modality CT"):
        usual_preset(replace(plane, modality="CT"), False)


@given(st.integers(2, 3), st.integers(3, 14), st.integers(0, 12), st.integers(0, 99))
def test_a_perturbed_outline_stays_near_the_lesion_even_at_the_border(dimensions, radius, centre, seed):
    mask = np.linalg.norm(np.indices([28] * dimensions) - centre, axis=0) <= radius
    moved = perturb_outline(mask, np.random.default_rng(seed))
    assert 2 * (mask & moved).sum() / (mask.sum() + moved.sum()) > 0.6


def test_icc_is_shrout_and_fleiss_and_passes_over_gaps():
    ratings = np.array(
        [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7], [1, 1, 1, np.nan]]
    )
    icc = feature_icc(np.stack([ratings.T, np.ones((4, 7))], axis=2))
    assert icc[0] == pytest.approx(0.29, abs=0.005) and np.isnan(icc[1])


def test_a_preset_cannot_change_features_that_are_already_measured(cohort, bsgi_command, tmp_path, caplog):
    options = ("--target", "ER", "--preset", "ibsi", "--repeats", 1, "--permutations", 39, "--out", tmp_path / "model")
    result = bsgi_command("train", "classifier", cohort[1] / "features.csv", *options)
    assert "Model and report" in result.output and "Ignored --preset" in caplog.text


def test_a_model_that_learnt_from_pixels_of_1_mm_believes_them(cohort, tmp_path):
    case, model = read_cases(cohort[0])[6], bsgi.load_model(cohort[1])
    image = read_case_image(case)
    for name, array in (("image", image.pixels), ("mask", read_mask(case.mask, image))):
        write_nrrd(tmp_path / f"{name}.nrrd", array, Geometry((1.0, 1.0)))
    case = replace(case, image=tmp_path / "image.nrrd", mask=tmp_path / "mask.nrrd")
    with pytest.raises(InputError, match="no pixel size"):
        model.predict(case, allow_unsuitable=True)
    model.card.input["pixel_mm"] = [1.0, 1.0]
    told = model.predict(replace(case, pixel_mm=1), allow_unsuitable=True)
    assert model.predict(case, allow_unsuitable=True) == told


def test_a_model_from_the_analysed_lesions_of_simulated_images_says_so(cohort, tmp_path):
    cases, *_ = cohort
    lesions = bsgi.analyze(cases, tmp_path / "out", steps="segment,features", jobs=1).out / "lesions.csv"
    assert bsgi.train(lesions, tmp_path / "model", labels=cases, target="ER", repeats=1, permutations=39).card.simulated
