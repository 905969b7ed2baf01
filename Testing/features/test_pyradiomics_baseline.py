"""PyRadiomics' own regression values, each made with the settings that its column records."""

import ast
import csv
import json
from functools import cache
from pathlib import Path

import pytest
import SimpleITK as sitk

from bsgi import extract_features
from bsgi.features.parameter_file import from_parameters
from builders.textured_lesions import textured_lesion

CLASSES = ("firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm", "shape", "shape2D")
SHAPE_2D_SLICE = {"breast1": 9, "brain2": 8}
# Where voxels touch only along an edge, PyRadiomics' mesh depends on which way the lesion faces, and ours does not.
# The IBSI allows 0.7% for these features on its digital phantom.
MESH_TOLERANCE = dict.fromkeys(("MeshVolume", "SurfaceArea", "SurfaceVolumeRatio", "Sphericity"), 0.005)
# From benchmarks/accuracy/pyradiomics_answers.py.
ANSWERS = json.loads(Path(__file__).with_name("pyradiomics_answers.json").read_bytes())


@cache
def volume(path):
    image = sitk.ReadImage(path)
    return sitk.GetArrayFromImage(image), image.GetSpacing()[::-1]


@pytest.mark.filterwarnings("ignore:single grey level")
@pytest.mark.parametrize("case", SHAPE_2D_SLICE)
@pytest.mark.parametrize("kind", CLASSES)
def test_baseline(shared_data, kind, case):
    folder = shared_data / "pyradiomics_baseline"
    with (folder / f"baseline_{kind}.csv").open() as stream:
        rows = {row["featureName"]: row for row in csv.DictReader(stream)}
    (image, spacing), (mask, _) = (volume(folder / f"{case}_{part}.nrrd") for part in ("image", "label"))
    if kind == "shape2D":
        whole, mask = mask, mask * 0
        mask[SHAPE_2D_SLICE[case]] = whole[SHAPE_2D_SLICE[case]]
    columns = [column for column, name in rows["diagnostics_Configuration_TestCase"].items() if case in name]
    assert columns
    wrong = {}
    for column in columns:
        setting = ast.literal_eval(rows["diagnostics_Configuration_Settings"][column])
        settings = from_parameters({"setting": setting, "featureClass": {kind: None}}, column)
        features = extract_features(image, mask, spacing, settings)
        expected = {name: float(row[column]) for name, row in rows.items() if name.startswith("original_")}
        assert features.keys() == expected.keys()
        for name, value in expected.items():
            tolerance = MESH_TOLERANCE.get(name.removeprefix("original_shape_"), 1e-6) if column == "brain2" else 1e-6
            if features[name] != pytest.approx(value, rel=tolerance, abs=1e-12):
                wrong[column, name] = features[name], value
    assert not wrong


@pytest.mark.parametrize("scenario", ANSWERS)
def test_settings_that_the_baselines_leave_out(scenario):
    lesion, parameters, expected = (ANSWERS[scenario][part] for part in ("lesion", "parameters", "features"))
    image, mask = textured_lesion(**{key: value for key, value in lesion.items() if key != "spacing"})
    features = extract_features(image, mask, lesion["spacing"], from_parameters(parameters, scenario))
    assert features == pytest.approx(expected, rel=1e-6, abs=1e-9)
