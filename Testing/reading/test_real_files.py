import csv
import json
import shutil

import numpy as np
import pydicom
import pytest

from bsgi.reading import read_image, read_mask, read_view


@pytest.fixture(scope="module")
def expected(shared_data):
    with (shared_data / "nm_dicom" / "expected.csv").open(encoding="utf-8") as table:
        return list(csv.DictReader(table))


def test_inspect_agrees_with_every_expected_row(shared_data, expected, bsgi_command):
    folder = shared_data / "nm_dicom"
    result = bsgi_command("inspect", folder, "--json")
    found = {entry["source"]: entry for entry in json.loads(result.stdout)}
    assert result.exit_code == 1
    assert len(found) == len(expected) == 18
    for row in expected:
        entry = found[str(folder / row["file"])]
        assert (entry["side"], entry["view"]) == ("", "")
        if row["should_load"] == "no":
            assert entry["status"] == "refused"
            assert row["file"] in entry["reason"] and "RECON TOMO" in entry["reason"]
            continue
        assert entry["status"] == "ok"
        assert entry["counts_per_detector"] == [int(counts) for counts in row["counts_per_detector"].split(";")]
        assert sum(entry["counts_per_detector"]) == int(row["total_counts"])
        assert entry["pixel_spacing_mm"] == pytest.approx(
            [float(mm) for mm in row["pixel_spacing_mm"].split(";")], abs=1e-4
        )
        assert entry["shape"] == [int(row["rows"]), int(row["columns"])]
        assert (entry["frames"], entry["energy_windows"]) == (int(row["frames"]), int(row["energy_windows"]))
        assert "/".join(entry["image_type"]) == row["image_type"]
        assert entry["camera"] == f"{row['manufacturer']} {row['model']}"
        times = int(row["frames"]) / int(row["detectors"])
        assert entry["duration_s"] == pytest.approx(times * int(row["frame_duration_ms"]) / 1000)
        assert bool(entry["duplicate_of"]) == row["file"].startswith("transcoded")


def test_a_file_needs_neither_an_extension_nor_a_preamble(shared_data, tmp_path):
    original = shared_data / "nm_dicom" / "siemens_static_petri.dcm"
    folder = tmp_path / "Données 乳腺" / "case 1"
    folder.mkdir(parents=True)
    shutil.copyfile(original, folder / "IM0001")
    (folder / "bare").write_bytes(original.read_bytes()[132:])
    assert {read_view(path).fingerprint for path in folder.iterdir()} == {read_view(original).fingerprint}


def test_an_exam_of_many_slices_is_one_entry_and_takes_its_seg(shared_data, tmp_path, bsgi_command):
    shutil.unpack_archive(shared_data / "mri_nact_pilot" / "UCSF-BR-06_dicom.zip", tmp_path)
    result = bsgi_command("inspect", tmp_path, "--json")
    (exam,) = json.loads(result.stdout)
    assert (result.exit_code, exam["status"], exam["side"]) == (0, "ok", "L")
    assert [phase["role"] for phase in exam["phases"]] == ["pre", "post1", "post2"]
    (series,), (seg,) = tmp_path.glob("*/dynamic"), tmp_path.glob("*/breast_tissue_seg/*")
    pre = read_image(series, frame=1)
    tissue = read_mask(seg, pre)
    assert tissue.sum() == np.count_nonzero(pydicom.dcmread(seg).pixel_array)
    assert np.percentile(pre.pixels[tissue], 5) > 2 * np.median(pre.pixels)  # it lies on bright tissue
