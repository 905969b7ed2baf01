"""`bsgi features`, from files as users save them to the table."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from PIL import Image as Picture, ImageFilter

from bsgi import extract_features
from bsgi.classifiers.provenance import table_settings
from bsgi.errors import InputError
from bsgi.features import PRESETS, cases, is_feature
from bsgi.reading import Geometry, write_nrrd
from bsgi.reading.calibration import PLACEHOLDER
from bsgi.tables import read_table, write_table
from builders.mr_dicom import write_series
from builders.sonograms import with_calipers
from builders.textured_lesions import gamma_lesion, textured_lesion

GREY, MASK = textured_lesion((40, 30))
GREY = (GREY // 2).astype(np.uint8)
GEOMETRY = Geometry((2.46, 2.46))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "Données 乳腺" / "case 1"
    folder.mkdir(parents=True)
    Picture.fromarray(GREY).save(folder / "grey.png")
    Picture.fromarray(MASK * np.uint8(255)).save(folder / "mask.png")
    return folder


@pytest.fixture
def run(folder, bsgi_command):
    """Runs the command on rows that default to the grey picture and its mask; gives the result and the rows written."""

    def run(rows, *options, preset="ultrasound"):
        write_table(folder / "cases.csv", [{"image": "grey.png", "mask": "mask.png"} | row for row in rows])
        out = folder / "features.csv"
        result = bsgi_command("features", folder / "cases.csv", "--preset", preset, "--out", out, *options)
        return result, read_table(out).rows() if out.exists() else []

    return run


def values(row):
    return {name: float(text or math.nan) for name, text in row.items() if is_feature(name)}


def test_the_command_and_python_give_equal_values(run, folder):
    image, mask = gamma_lesion()
    write_nrrd(folder / "view.nrrd", image, GEOMETRY)
    write_nrrd(folder / "lesion.nrrd", mask, GEOMETRY)
    result, [row] = run([{"image": "view.nrrd", "mask": "lesion.nrrd", "ER": "positive"}], preset="bsgi")
    assert (result.exit_code, row["status"], row["ER"]) == (0, "ok", "positive")
    assert "For research use" in result.output
    assert values(row) == extract_features(image, mask, (2.46, 2.46), "bsgi")
    assert table_settings(read_table(folder / "features.csv")) == PRESETS["bsgi"]
    assert json.loads((folder / "features.csv.run" / "run.json").read_bytes())["lesions"] == {"ok": 1}


def test_files_give_pyradiomics_baseline_after_resampling(run, folder, shared_data):
    data = shared_data / "pyradiomics_baseline"
    (folder / "p.yaml").write_text("setting: {resampledPixelSpacing: [2, 2, 2]}")
    _, [row] = run(
        [{"image": data / "breast1_image.nrrd", "mask": data / "breast1_label.nrrd"}], preset=folder / "p.yaml"
    )
    rows = read_table(data / "baseline_firstorder.csv").rows()
    expected = {r["featureName"]: float(r["breast1_resampling"]) for r in rows if is_feature(r["featureName"])}
    assert len(expected) == 18
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, rel=1e-6)


def test_one_picture_in_four_modes_agrees_and_doppler_is_flagged(run, folder):
    modes = ("L", "RGB", "RGBA", "P")
    for mode in modes:
        Picture.fromarray(GREY).convert(mode).save(folder / f"{mode}.png")
    doppler = np.repeat(GREY[..., None], 3, axis=-1)
    doppler[16:20, 11:15] = 230, 20, 20
    Picture.fromarray(doppler).save(folder / "doppler.png")
    _, rows = run([{"image": f"{name}.png", "pixel_mm": 0.1} for name in (*modes, "doppler")])
    assert all(values(row) == values(rows[0]) and not row["flags"] for row in rows[:4])
    assert "colour in the lesion: 16 of" in rows[4]["flags"]
    assert "colour_in_lesion" in rows[4]["flag_codes"]


@pytest.mark.parametrize("binning", [(), ("--bin-count", 32)])
def test_calipers_are_flagged_and_left_out_whatever_the_bins(run, folder, binning):
    grey = np.random.default_rng(0).integers(30, 110, (120, 120), np.uint8)
    mask = np.hypot(*np.indices(grey.shape) - 60) < 25
    for name, picture in {"grey": grey, "mask": mask, "marked": with_calipers(grey, mask)}.items():
        Picture.fromarray(picture).save(folder / f"{name}.png")
    _, rows = run([{}, {"image": "marked.png"}], *binning)
    assert ["calipers" in row["flags"] for row in rows] == [False, True]
    plain, marked = map(values, rows)
    assert marked["shape_area_px2"] == plain["shape_area_px2"]
    assert marked["stat_maximum"] == plain["stat_maximum"]
    assert marked["glcm_contrast"] == pytest.approx(plain["glcm_contrast"], rel=0.03)


def test_sharp_speckle_is_not_taken_for_calipers(run, folder):
    grey = np.random.default_rng(0).integers(20, 220, GREY.shape).astype(np.uint8)
    Picture.fromarray(grey).save(folder / "grey.png")
    _, [row] = run([{}])
    assert values(row) == extract_features(grey, MASK, None, "ultrasound")
    assert "calipers" not in row["flags"]


@pytest.mark.parametrize(
    ("preset", "believed"), [("bsgi", False), ("ultrasound", False), ("mri", True), ("ibsi", False)]
)
def test_pixels_of_exactly_1_mm_are_no_size_for_a_gamma_view_or_a_sonogram(run, folder, preset, believed):
    for name, array in zip(("view", "lesion"), gamma_lesion(), strict=True):
        write_nrrd(folder / f"{name}.nrrd", array, Geometry((1.0, 1.0), (-20.5, 3, 0)))
    files = {"image": "view.nrrd", "mask": "lesion.nrrd"}
    _, [plain, told] = run([files, files | {"pixel_mm": 1}], preset=preset)
    assert any(text for name, text in plain.items() if is_feature(name) and "_mm" in name) == believed
    assert (PLACEHOLDER in plain["flags"]) != believed
    assert told["shape_area_mm2"] == plain["shape_area_mm2" if believed else "shape_area_px2"]


def test_a_folder_of_dicom_slices_is_an_image(run, folder):
    volume, mask = textured_lesion((8, 20, 16))
    volume, geometry = volume.clip(min=0).astype(np.uint16), Geometry((2.0, 0.8, 0.8), (5.0, -7.0, 30.0))
    write_series(folder / "post", [volume], geometry, 4, "post")
    write_nrrd(folder / "lesion.nrrd", mask, geometry)
    (folder / "empty").mkdir()
    _, rows = run([{"image": name, "mask": "lesion.nrrd"} for name in ("post", "empty")], preset="mri")
    assert values(rows[0]) == pytest.approx(extract_features(volume, mask, geometry.spacing_mm, "mri"))
    assert rows[1]["status"] == "refused" and "empty" in rows[1]["reason"]


def test_two_valued_masks_agree_and_a_blurred_one_is_refused(run, folder):
    Picture.fromarray(MASK.astype(np.uint8)).save(folder / "ones.png")
    Picture.fromarray(MASK[..., None] * np.uint8([0, 200, 30])).save(folder / "green.png")
    Picture.open(folder / "mask.png").filter(ImageFilter.GaussianBlur(1)).save(folder / "blurred.jpg")
    _, rows = run([{"mask": name} for name in ("mask.png", "ones.png", "green.png", "blurred.jpg")])
    assert values(rows[0]) == values(rows[1]) == values(rows[2])
    assert rows[3]["status"] == "refused"
    assert "values besides 0" in rows[3]["reason"]


def test_masks_are_placed_by_their_geometry(run, tmp_path):
    image, mask = (sitk.GetImageFromArray(array.astype(np.int16)) for array in textured_lesion((8, 20, 16)))
    images = {"image": image, "exact": mask, "flipped": sitk.Flip(mask, [True, False, True])}
    for name, shift in (("nudged", 1e-5), ("far", 500)):
        images[name] = sitk.Image(mask)
        images[name].SetOrigin((shift, 0, 0))
    for name, volume in images.items():
        sitk.WriteImage(volume, tmp_path / f"{name}.nrrd")
    _, rows = run(
        [{"image": tmp_path / "image.nrrd", "mask": tmp_path / f"{m}.nrrd"} for m in [*images][1:]], preset="mri"
    )
    assert values(rows[0]) == values(rows[1]) == values(rows[2])
    assert rows[3]["status"] == "refused"
    assert "500" in rows[3]["reason"]


def test_each_segment_has_a_named_row_even_if_it_overlaps_or_is_too_small(run, folder):
    line = np.zeros_like(MASK)
    line[3, 4:9] = True
    segments = {"left": MASK & (np.arange(30) < 13), "right": MASK & (np.arange(30) >= 13), "whole": MASK, "line": line}
    write_nrrd(folder / "view.nrrd", GREY, GEOMETRY)
    names = {f"Segment{index}_Name": name for index, name in enumerate(segments)}
    write_nrrd(folder / "three.seg.nrrd", np.stack([*segments.values()], axis=-1)[None], GEOMETRY, names)
    result, rows = run([{"image": "view.nrrd", "mask": "three.seg.nrrd"}], preset="ibsi")
    assert [row["segment"] for row in rows] == list(segments)
    for row in rows[:3]:
        assert values(row) == extract_features(GREY, segments[row["segment"]], 2.46, "ibsi")
    assert rows[3]["reason"].startswith("Segment 'line': it has 5 pixels (1 x 5). The minimum is 4 pixels")
    assert result.exit_code == 1 and "refused: row 5: Segment 'line'" in result.stderr


def test_bins_too_wide_give_a_reason_and_no_row_of_zeros_and_ones(run, folder):
    Picture.fromarray(GREY % 9).save(folder / "counts.png")
    result, rows = run([{}, {"image": "counts.png"}], preset="pyradiomics")
    assert (result.exit_code, rows[1]["status"], rows[1]["original_glcm_Correlation"]) == (1, "unsuitable", "")
    assert "single grey level" in rows[1]["reason"]
    (folder / "features.csv").unlink()
    assert run([{"image": "counts.png"}], "--bin-count", 8, preset="pyradiomics")[0].exit_code == 0


def test_an_interrupted_run_keeps_its_work_and_lists_every_case(run, folder, monkeypatch):
    (folder / "cut.png").write_bytes((folder / "grey.png").read_bytes()[:200])
    listed = [{"patient": "a"}, {"patient": "b"}, {"image": "cut.png"}, {"mask": ""}, {"patient": "e"}]
    measured, measure = [], cases.case_lesions

    def interrupted_once(case, modality):
        measured.append(case.row)
        if len(measured) == 3:
            raise KeyboardInterrupt
        return measure(case, modality)

    monkeypatch.setattr(cases, "case_lesions", interrupted_once)
    assert run(listed)[1] == []
    result, rows = run(listed)
    assert measured == [2, 3, 4, 4, 5, 6]
    assert [row["status"] for row in rows] == ["ok", "ok", "refused", "refused", "ok"]
    assert "cut.png" in rows[2]["reason"]
    assert "row 5 names no mask" in rows[3]["reason"]
    assert result.exit_code == 1


def test_a_data_frame_gives_the_rows_of_its_file_and_another_frame_is_another_run(run, folder, monkeypatch):
    _, [expected] = run([{"patient": "007"}])
    monkeypatch.chdir(folder)
    frame = pd.DataFrame([{"image": "grey.png", "mask": "mask.png", "patient": "007"}])
    cases.extract_table(frame, "frame.csv", "ultrasound")
    assert read_table("frame.csv").rows() == [expected]
    with pytest.raises(InputError, match="different cases"):
        cases.extract_table(frame.assign(patient="008"), "frame.csv", "ultrasound")


def test_a_changed_image_is_measured_again(run, folder):
    _, [before] = run([{}])
    Picture.fromarray(np.full_like(GREY, 7)).save(folder / "grey.png")
    _, [after] = run([{}])
    assert (float(before["stat_mean"]) > 100, float(after["stat_mean"])) == (True, 7)


def test_workers_give_the_same_file(run, folder):
    listed = [{"pixel_mm": size} for size in (0.1, 0.2, 0.3)]
    _, alone = run(listed, "--jobs", 1)
    (folder / "features.csv").unlink()
    (folder / "features.csv.run" / ".journal").unlink()
    assert run(listed, "--jobs", 2)[1] == alone


def test_the_users_ids_and_columns_survive(run, folder):
    ids = ["007", "NA", "=1+1"]
    _, rows = run([{"patient": patient, "Status": "benign", "stat_mean": 3} for patient in ids])
    assert [row["patient"] for row in rows] == ids
    assert (rows[0]["input_Status"], rows[0]["input_stat_mean"], rows[0]["status"]) == ("benign", "3", "ok")
    assert ",=1+1" not in (folder / "features.csv").read_text(encoding="utf-8-sig")


def test_nothing_starts_on_a_bad_preset_or_table_and_nothing_is_overwritten(run, folder, bsgi_command):
    result, rows = run([{}], preset="pet")
    assert (result.exit_code, rows) == (2, [])
    _, first = run([{}])
    result, second = run([{}], preset="ibsi")
    assert (result.exit_code, second) == (2, first)
    table = folder / "cases.csv"
    assert bsgi_command("features", table, "--preset", "ibsi", "--out", table).exit_code == 2
    assert read_table(table).columns == ["image", "mask"]
    write_table(table, [{"image": "grey.png", "outline": "mask.png"}])
    result = bsgi_command("features", table, "--preset", "ibsi", "--out", folder / "other.csv")
    assert result.exit_code == 2
    assert "no column 'mask'" in result.output
