"""The IBSI's consensus values, for every feature and every way of combining matrices."""

import csv
from functools import cache

import pytest
import SimpleITK as sitk

from bsgi import extract_features
from bsgi.features import describe
from bsgi.features.catalogue import FAMILIES

# The IBSI's tables list each family's features in the order of our catalogue.
PREFIXES = {
    "shape": "morph",
    "stat": "stat",
    "hist": "ih",
    "glcm": "cm",
    "glrlm": "rlm",
    "glszm": "szm",
    "gldzm": "dzm",
    "ngldm": "ngl",
    "ngtdm": "ngt",
}
TEXTURES = ("glcm", "glrlm", "glszm", "gldzm", "ngldm", "ngtdm")
AGGREGATIONS = {
    "2D": {"slice_axis": 0, "per_slice": True},
    "2_5D": {"slice_axis": 0},
    "3D": {},
}
RESAMPLED = {"resample_mm": 2, "round_resampled": True}
CONFIGURATIONS = {
    "A": {"intensity_range": (-500, 400), "bin_width": 25},
    "B": {**RESAMPLED, "resample_mm": (0, 2, 2), "intensity_range": (-500, 400), "bin_count": 32},
    "C": {**RESAMPLED, "intensity_range": (-1000, 400), "bin_width": 25},
    "D": {**RESAMPLED, "sigma_range": (-3, 3), "bin_count": 32},
    "E": {**RESAMPLED, "interpolation": "cubic", "intensity_range": (-1000, 400), "sigma_range": (-3, 3)},
}


@cache
def phantom(folder):
    image, mask = (sitk.ReadImage(folder / name) for name in ("phantom.nii.gz", "mask.nii.gz"))
    return sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(mask), image.GetSpacing()[::-1]


def misses(features, table, suffixes):
    """The features that miss their row of `table`. Each must have a row, and each row a feature."""
    with table.open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["reference_value"] and "Diagnostics" not in row["family"]]
    wrong, compared = {}, 0
    for family, suffix in suffixes.items():
        prefixes = ("shape_", "spatial_") if family == "shape" else f"{family}_"
        ours = {name: value for name, value in features.items() if name.startswith(prefixes)}
        theirs = [row for row in rows if row["tag"].startswith(f"{PREFIXES[family]}_") and row["tag"].endswith(suffix)]
        for (name, value), row in zip(ours.items(), theirs, strict=True):
            compared += 1
            if not abs(float(f"{value:.3g}") - float(row["reference_value"])) <= float(row["tolerance"]) * (1 + 1e-9):
                wrong[row["tag"]] = (name, value, row["reference_value"], row["tolerance"])
    assert compared == len(features)
    return wrong


def check(folder, table, aggregation, settings):
    settings = {**settings, **AGGREGATIONS[aggregation]}
    suffixes = {"shape": "", "stat": "", "hist": ""} | dict.fromkeys(TEXTURES, f"_{aggregation}")
    suffixes |= dict.fromkeys(("glcm", "glrlm"), f"_{aggregation}_avg")
    averaged = extract_features(*phantom(folder), "ibsi", **settings)
    merged = extract_features(*phantom(folder), "ibsi", **settings, merge_directions=True, families=("glcm", "glrlm"))
    wrong = misses(averaged, folder / table, suffixes)
    wrong |= misses(merged, folder / table, dict.fromkeys(("glcm", "glrlm"), f"_{aggregation}_comb"))
    assert not wrong


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_digital_phantom(shared_data, aggregation):
    check(shared_data / "ibsi1_digital_phantom", "reference_values.csv", aggregation, {"bin_width": 1})


@pytest.mark.parametrize(
    ("name", "aggregation"),
    [("A", "2D"), ("A", "2_5D"), ("B", "2D"), ("B", "2_5D"), ("C", "3D"), ("D", "3D"), ("E", "3D")],
)
def test_ct_phantom(shared_data, name, aggregation):
    check(shared_data / "ibsi1_ct_phantom", f"reference_values_config_{name}.csv", aggregation, CONFIGURATIONS[name])


def test_every_feature_of_the_ibsi_preset_has_a_code_of_its_own(shared_data):
    features = extract_features(*phantom(shared_data / "ibsi1_digital_phantom"), "ibsi")
    codes = {describe(name).ibsi_code for name in features}
    assert len(codes) == len(features) == 161
    assert all(len(code) == 4 for code in codes)
    assert describe("glcm_contrast") == (FAMILIES["glcm"].title, "Contrast", "ACUI")
