"""Settings, their record, PyRadiomics' parameter files and SlicerRadiomics' table."""

import json
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from bsgi import extract_features
from bsgi.classifiers.provenance import table_settings
from bsgi.errors import InputError
from bsgi.features import (
    PRESETS,
    FeatureSettings,
    preset_for,
    preset_settings,
    require_same_settings,
    slicer_radiomics as slicer,
)
from bsgi.features.parameter_file import from_parameters, to_parameters
from bsgi.features.settings import SETTINGS_COLUMN, settings_cell
from bsgi.tables import read_table, write_table
from builders.textured_lesions import textured_lesion

ANSWERS = json.loads(Path(__file__).with_name("pyradiomics_answers.json").read_bytes())
PARAMETERS = """
# As people write them.
setting:
  binWidth: 1e1
  label: 1
  interpolator: 'sitkLinear'
  resampledPixelSpacing: [1, 2, 0]
  weightingNorm:
  correctMask: True
imageType:
  Original: {}
  LoG: {sigma: [3.0, 1.0]}
featureClass:
  shape:
  glcm: ['Contrast', 'MCC']
"""


@pytest.mark.parametrize("preset", PRESETS)
def test_a_record_survives_json(preset):
    settings = preset_settings(preset, intensity_range=(0, None), log_sigmas_mm=np.array([2, 1]))
    assert FeatureSettings.from_record(json.loads(json.dumps(settings.to_record()))) == settings


def test_a_record_of_format_1_keeps_its_meaning():
    settings = FeatureSettings.from_record({"format_version": 1, "extractor": "bsgi", "bin_count": 32})
    stated = {f.name: getattr(settings, f.name) for f in fields(settings) if getattr(settings, f.name)}
    assert stated == {
        "extractor": "bsgi",
        "conventions": "ibsi",
        "minimum_pixels": 4,
        "minimum_dimensions": 2,
        "interpolation": "linear",
        "crop_margin": 5,
        "original": True,
        "wavelet_levels": 1,
        "bin_count": 32,
        "families": ("shape", "stat", "hist", "glcm", "glrlm", "glszm", "gldzm", "ngldm", "ngtdm"),
        "distances": (1,),
    }


def test_a_record_from_a_later_release_is_refused():
    with pytest.raises(InputError, match=r"format 2\. Update BSGI"):
        FeatureSettings.from_record({"format_version": 2})


def test_features_made_otherwise_are_refused_with_the_difference():
    trained = PRESETS["pyradiomics"].to_record()
    require_same_settings(trained, preset_settings("pyradiomics", bin_width=25.0).to_record(), "a.csv")
    with pytest.raises(InputError, match=r"a\.csv: .*bin_width is 5.0, not 25.0"):
        require_same_settings(trained, preset_settings("pyradiomics", bin_width=5).to_record(), "a.csv")
    with pytest.raises(InputError, match="extractor is 'slicerradiomics', not 'bsgi'"):
        require_same_settings(trained, slicer.slicer_settings("pyradiomics").to_record(), "a.csv")


def test_modalities_have_their_presets():
    assert [preset_for(code) for code in ("NM", "US", "MR", "CT", "")] == ["bsgi", "ultrasound", "mri", None, None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"preset": "pet"}, "neither a preset .*pyradiomics.* nor"),
        ({"bins": 3}, "no feature setting bins"),
        ({"bin_count": 0}, "bin_count is 0, and must be a whole number from 2"),
        ({"bin_count": 2.5}, "bin_count is 2.5"),
        ({"bin_width": float("nan")}, "bin_width is nan"),
        ({"bin_width": "25"}, "bin_width is '25'"),
        ({"bin_count": 8, "bin_width": 2}, "either bin_count or bin_width"),
        ({"families": ["glcm", "lbp"]}, "each one of shape"),
        ({"families": []}, "no family"),
        ({"only": ["glcm_beauty"]}, "no feature glcm_beauty"),
        ({"intensity_range": (5, 1)}, r"must be \(low, high\)"),
        ({"distances": ()}, "distances is"),
        ({"resample_mm": 1, "square_pixels": True}, "either resample_mm or square_pixels"),
        ({"clip_sigma": 3}, "needs normalise_scale"),
        ({"per_slice": True}, "per_slice needs slice_axis"),
        ({"planar_shape": True}, "planar_shape needs slice_axis"),
        ({"original": False}, "no image is left"),
        ({"foreign_parameters": "{}"}, "are for SlicerRadiomics"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        preset_settings(**{"preset": "ibsi"} | changes)


def test_a_table_says_how_it_was_made(tmp_path):
    path, cells = tmp_path / "features.csv", [settings_cell(PRESETS[name]) for name in ("bsgi", "mri")]
    write_table(path, [{"patient": "a", "x": 1}])
    assert table_settings(read_table(path)) is None
    write_table(path, [{"x": 1, SETTINGS_COLUMN: cell} for cell in (cells[0], "", cells[0])])
    assert table_settings(read_table(path)) == PRESETS["bsgi"]
    for second, message in ((cells[1], "row 3.*bin_count is 32, not 16"), ("16 bins", "row 3.*not a record")):
        write_table(path, [{"x": 1, SETTINGS_COLUMN: cell} for cell in (cells[0], second)])
        with pytest.raises(InputError, match=message):
            table_settings(read_table(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_parameter_file_is_a_preset(tmp_path, encoding):
    path = tmp_path / "Params.yaml"
    path.write_text(PARAMETERS, encoding, newline="\r\n")
    settings = preset_settings(path)
    assert (settings.bin_width, settings.resample_mm, settings.interpolation) == (10, (0, 2, 1), "linear")
    names = list(extract_features(*textured_lesion((9, 20, 20)), 1, str(path)))
    images = ("original", "log-sigma-1-0-mm-3D", "log-sigma-3-0-mm-3D")
    assert names[14:] == [f"{image}_glcm_{name}" for image in images for name in ("Contrast", "MCC")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setting: {weightingNorm: euclidean, binwidth: 3}", "the setting binwidth; weightingNorm: euclidean"),
        ("setting: {symmetricalGLCM: false}", "symmetricalGLCM: False"),
        ("setting: {interpolator: sitkGaussian}", "interpolator: sitkGaussian"),
        ("setting: {label: 2}", "label: 2"),
        ("imageType: {LBP3D: {}}", "the image type LBP3D"),
        ("imageType: {Wavelet: {binWidth: 3, start_level: 1}}", "start_level: 1.*binWidth for Wavelet alone"),
        ("imageType: {Original: {}, LoG: {}}", "LoG needs sigma"),
        ("featureClass: {glcm: [Homogeneity1], fractal: }", "glcm feature Homogeneity1; the feature class fractal"),
        ("voxelSetting: {kernelRadius: 2}", "the section voxelSetting"),
        ("setting: {binWidth: -1}", "bin_width is -1"),
        ("setting: {resegmentRange: 4}", "of the wrong kind"),
        ("setting: [1", "is not a PyRadiomics parameter file"),
        ("image,mask", "must hold `name: value` lines"),
        ("", "none of the sections"),
        pytest.param("#" * 1_000_001, "too large", id="huge"),
    ],
)
def test_what_we_lack_is_refused_by_name(tmp_path, text, message):
    (path := tmp_path / "Params.yml").write_text(text)
    with pytest.raises(InputError, match=rf"Params\.yml.*{message}"):
        preset_settings(path)


def test_an_empty_interpolator_turns_resampling_off():
    parameters = {"setting": {"interpolator": None, "resampledPixelSpacing": [2, 2, 2]}, "imageType": {}}
    assert from_parameters(parameters, "p.yaml") == PRESETS["pyradiomics"]


def test_json_parameters_need_no_yaml_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    for name in ("p.json", "p.yaml"):
        (tmp_path / name).write_text('{"setting": {"binCount": 9}}')
    assert preset_settings(tmp_path / "p.json").bin_count == 9
    with pytest.raises(InputError, match="needs PyYAML"):
        preset_settings(tmp_path / "p.yaml")


@pytest.mark.parametrize("scenario", ANSWERS)
def test_settings_go_back_to_a_parameter_file(scenario):
    settings = from_parameters(ANSWERS[scenario]["parameters"], scenario)
    assert from_parameters(json.loads(json.dumps(to_parameters(settings))), scenario) == settings


def test_slicerradiomics_cannot_be_asked_for_our_own_features():
    with pytest.raises(InputError, match="cannot follow these settings' conventions"):
        slicer.slicer_settings("bsgi")


def test_slicerradiomics_can_be_asked_for_what_we_lack(tmp_path):
    (path := tmp_path / "p.yaml").write_text("imageType: {Square: {}}")
    settings = FeatureSettings.from_record(slicer.slicer_settings(path).to_record())
    assert slicer.parameters(settings) == {"imageType": {"Square": {}}, "setting": {"correctMask": True}}
    assert settings != slicer.slicer_settings("pyradiomics")


@pytest.mark.parametrize("preset", ["ibsi", "pyradiomics"])
def test_the_table_of_regions_round_trips(tmp_path, preset):
    settings = preset_settings(preset, wavelet="haar")
    names = ("Segmentation_segment_乳腺", "=1+1")
    regions = {name: extract_features(*textured_lesion((20, 20), len(name)), 1, settings) for name in names}
    slicer.write_slicer_table(tmp_path / "table.tsv", regions, settings)
    for table in (
        slicer.regions_of(read_table(tmp_path / "table.tsv")),
        slicer.parse_table(slicer.table_rows(regions, settings)),
    ):
        assert (table.regions, table.settings) == (regions, settings)
    assert table.feature_rows()[1] == {"segment": "=1+1", SETTINGS_COLUMN: settings_cell(settings), **regions["=1+1"]}


def their_rows(*settings):
    cells = [
        ("diagnostics", "Versions", "PyRadiomics", *["v3.0.1"] * len(settings)),
        ("diagnostics", "Configuration", "Settings", *settings),
        ("diagnostics", "Configuration", "EnabledImageTypes", *["{'Original': {}}"] * len(settings)),
        ("original", "glcm", "Contrast", *["1.5e-01"] * len(settings)),
    ]
    return [dict(zip((*slicer.KEY_COLUMNS, "a", "b"), row, strict=False)) for row in cells]


def test_slicerradiomics_own_table_gives_its_settings():
    setting = (
        "{'minimumROISize': None, 'resampledPixelSpacing': None, 'binWidth': 5.0, 'correctMask': True, 'label': %d}"
    )
    table = slicer.parse_table(their_rows(setting % 1, setting % 2))
    assert table.regions == {name: {"original_glcm_Contrast": 0.15} for name in "ab"}
    expected = preset_settings("pyradiomics", bin_width=5, families="glcm", only="glcm_contrast")
    assert table.settings == replace(expected, extractor="slicerradiomics")
    assert slicer.parse_table(their_rows("{}")[-1:]).settings is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (their_rows("{'binWidth': 5}", "{'binWidth': 6}"), "column 'b': its settings differ"),
        (their_rows("{'binWidth"), "column 'a': its settings cannot be read"),
        (their_rows("{}")[:3], "holds no features"),
        ([their_rows("{}")[-1] | {"Feature Class": ""}], "names no feature"),
        (their_rows("{}") * 2, "is repeated"),
        ([their_rows("{}")[-1] | {"a": "high"}], "'high' is not a number"),
        ([{"patient": "a"}], "no column 'Image type'"),
    ],
)
def test_broken_tables_of_regions_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        slicer.parse_table(rows)


def test_a_region_cannot_take_a_key_columns_name():
    with pytest.raises(InputError, match="cannot be called 'Feature Name'"):
        slicer.table_rows({"Feature Name": {"stat_mean": 1}})
