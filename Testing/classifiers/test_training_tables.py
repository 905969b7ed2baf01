"""Which rows, columns and labels of a user's table are learnt from."""

import numpy as np
import pytest

from bsgi.classifiers import lesions as lesions_module
from bsgi.classifiers.screening import objection_to_name
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe
from bsgi.errors import InputError
from bsgi.tables import read_table
from builders.feature_tables import feature_columns, write_columns
from builders.training import loaded

FEATURES = [f"f{number}" for number in range(12)]


@pytest.fixture
def read(tmp_path):
    def read(columns, sheet=None, **settings):
        table = read_table(write_columns(tmp_path / "cases.csv", columns))
        sheet = sheet and write_columns(tmp_path / "labels.csv", sheet)
        return loaded(ClassifierRecipe(ClassifierSettings(**settings)), table, sheet).rows

    return read


def test_identifiers_labels_and_their_copies_are_not_features(read):
    columns, rng = feature_columns(), np.random.default_rng(1)
    label, other = columns["ER"], rng.integers(0, 2, 60)
    traps = {
        "": np.arange(60) * 1.5,
        "Accession": rng.random(60),
        "serial": rng.permutation(60) + 5000 * label,
        "chart": rng.integers(10**6, 10**7, 60),
        "PR": other,
        "ERpercent": rng.random(60) + label,
        "Ki-67 (%)": rng.random(60),
        "group": label ^ (rng.random(60) < 0.1),
        "kind": label + 2 * other,
        "x17": label + rng.normal(0, 0.05, 60),
        "x18": 3 - 2 * other + rng.normal(0, 0.05, 60),
        "x19": np.where(label, rng.random(60), np.nan),
        "rare": np.where(np.arange(60) < 10, rng.random(60), np.nan),
        "diagnostics_Mask-original_VoxelNum": rng.integers(50, 9000, 60),
        "comment": ["fine"] * 60,
        "constant": np.ones(60),
    }
    found = read(traps | columns, targets=["ER"])
    assert found.feature_names == FEATURES
    assert len(found.facts.set_aside) == len(traps) + 2


@pytest.mark.parametrize(
    "name",
    [
        "original_glcm_Id",
        "glcm_idm",
        "SER_Total_tumor_vol",
        "Energy",
        "patient_age",
        "shape_index",
        "PRatio",
        "perimeter",
    ],
)
def test_measurements_are_not_mistaken_for_labels_by_name(name):
    assert objection_to_name(name, ["ER", "PR"]) == ""


def test_counts_and_a_feature_that_decides_the_label_stay(read):
    columns, rng = feature_columns(), np.random.default_rng(1)
    columns |= {"ER": (columns["f3"] > 0).astype(int), "age": rng.integers(35, 80, 60)}
    columns["voxels"] = np.rint(np.exp(rng.normal(7, 1, 60))).astype(int)
    assert read(columns).feature_names == [*FEATURES, "age", "voxels"]


def test_dates_and_postcodes_are_features_only_on_request(read):
    rng = np.random.default_rng(1)
    year, month, day = rng.integers(1940, 1990, 60), rng.integers(1, 13, 60), rng.integers(1, 29, 60)
    personal = {
        name: rng.normal(size=60) for name in ("DOB", "birthdate", "Geburtsdatum", "ZIP", "PostCode", "PLZ")
    } | {
        "a": 10_000 * year + 100 * month + day,
        "b": 1_000_000 * month + 10_000 * day + year,
        "c": year,
        "d": year + month / 12,
        "e": (year - 1900) * 365 + day,
        "g": (year - 1970) * 31_557_600,
        "h": rng.choice([2134, *range(55_901, 55_920)], 60),
    }
    measured = {"age": 2024 - year, "births": rng.integers(0, 9, 60), "voxels": rng.integers(50, 30_000, 60)}
    columns = feature_columns() | personal | measured
    assert read(columns).feature_names == [*FEATURES, *measured]
    assert read(columns, keep=["c"]).feature_names == [*FEATURES, "c", *measured]


def test_a_division_by_zero_is_a_missing_value(read):
    columns = feature_columns()
    found = read(columns | {"f0": ["inf", "#DIV/0!", *columns["f0"][2:]]})
    assert np.argwhere(np.isnan(found.x)).tolist() == [[0, 0], [1, 0]]


def test_keep_and_drop_overrule_the_screening_except_for_the_target(read):
    columns = feature_columns() | {"menopause": np.arange(60) % 2}
    assert read(columns, keep=["Menopause"], drop=["f0"]).feature_names == [*FEATURES[1:], "menopause"]
    with pytest.raises(InputError, match="cannot be a feature"):
        read(columns, keep=["ER"])


def test_a_sheet_is_matched_by_patient_and_side_and_lends_no_columns(read):
    columns = feature_columns(6)
    del columns["ER"]
    columns |= {"patient": ["a", "a", "B", "b", "c", "d"], "side": ["L", "R", "L", "L", "R", "L"], "age": range(6)}
    sheet = {
        "Patient ID": ["b", "a", "a", "c", "b", "z"],
        "side": ["", "right", "left", "R", "", ""],
        "ER": ["pos", "neg", "pos", "equivocal", "pos", "nonsense"],
        "HER2": ["", "+", "-", "+", "", ""],
        "age": range(6),
    }
    found = read(columns, sheet)
    assert found.patients == ["a", "a", "B", "B", "c"]
    assert {name: found.labels(name).tolist() for name in found.targets} == {
        "ER": [1, 0, 1, 1, -1],
        "HER2": [0, 1, -1, -1, 1],
    }
    assert (found.feature_names, found.joined.unmatched_rows) == (FEATURES, 1)


def test_unusual_label_words_are_given_by_name(read):
    columns = feature_columns(6) | {"response": ["good", "poor", "good", "mixed", "poor", "good"]}
    with pytest.raises(InputError, match=r"row 2.*--positive"):
        read(columns, targets=["response"])
    found = read(columns, targets=["response"], positive=["poor"], unlabelled=["mixed"])
    assert found.labels("response").tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("change", "sheet", "message"),
    [
        ({"patient": ["a", "", "c", "d"]}, None, "row 3.*each row needs one"),
        ({"patient": None}, None, "no column of patient IDs"),
        ({"ER": None}, None, "--target"),
        ({"ER": [""] * 4}, None, "No row .* has a label"),
        ({"f0": [1.5, 2.5, "2..5", 3]}, None, "row 4, column 'f0'.*--drop"),
        (dict.fromkeys(FEATURES), None, "neither features nor"),
        ({}, {"patient": ["x", "y"], "ER": [0, 1]}, "'P000' is not in"),
        ({}, {"patient": ["P001", "P001"], "ER": [0, 1]}, "row 3.*contradicts row 2"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(read, change, sheet, message):
    columns = {name: values for name, values in (feature_columns(4) | change).items() if values is not None}
    with pytest.raises(InputError, match=message):
        read(columns, sheet)


def test_an_oversized_table_is_refused(read, monkeypatch):
    monkeypatch.setattr(lesions_module, "MAX_ROWS", 50)
    with pytest.raises(InputError, match=r"60 rows.*up to 50"):
        read(feature_columns())


@pytest.mark.parametrize(("setting", "value"), [("recipe", "magic"), ("folds", 1), ("permutations", 5)])
def test_settings_out_of_range_are_refused(setting, value):
    with pytest.raises(InputError, match=setting):
        ClassifierSettings(**{setting: value})


def test_one_subtype_is_told_from_several_others(read):
    columns = feature_columns(6) | {"subtype": [0, 1, 2, 3, 3, 0]}
    found = read(columns, targets=["subtype"], positive=["3"], negative=["0", "1", "2"])
    assert found.labels("subtype").tolist() == [0, 0, 0, 1, 1, 0]


def test_a_class_named_by_a_word_that_is_not_there_is_refused(read):
    columns = feature_columns(6) | {"ER": ["benign", "malignant"] * 3}
    with pytest.raises(InputError, match="--positive is 'bening', and no row of ER has that"):
        read(columns, positive=["bening"])
    assert read(columns, positive=["1"]).labels("ER").tolist() == [0, 1] * 3


def test_columns_are_dropped_by_pattern(read):
    assert read(feature_columns(), drop=["F1*"]).feature_names == [name for name in FEATURES if name[1] != "1"]


@pytest.mark.parametrize(
    ("recipe", "setting", "value"),
    [
        ("thesis", "repeats", 5),
        ("ultrasound", "permutations", 199),
        ("ultrasound", "drop", "age"),
        ("interlenghi", "repeats", 2),
        ("interlenghi", "preset", "ibsi"),
    ],
)
def test_a_setting_that_the_recipe_does_not_use_is_named(recipe, setting, value, caplog):
    ClassifierSettings(**{setting: value}).say_unused()
    assert not caplog.text
    ClassifierSettings(recipe=recipe, **{setting: value}).say_unused()
    assert f"Ignored --{setting}" in caplog.text


def test_published_folds_cannot_be_changed():
    with pytest.raises(InputError, match="folds that were published"):
        ClassifierSettings(recipe="thesis", folds=5)
