"""Masks that trip up similar tools, as they reach the panels."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from bsgi.errors import InputError
from bsgi.reading import Geometry, write_nrrd
from bsgi.tables import read_table
from builders.feature_tables import feature_columns, write_columns

GEOMETRY = Geometry((3.0, 2.0), (10.0, -20.0, 5.0))
ROWS, COLUMNS = np.indices((48, 80))
SPOT = np.hypot((ROWS - 11) * 3.0, (COLUMNS - 12) * 2.0) <= 9


@pytest.fixture
def volume(host):
    from bsgi_slicer.scene.volumes import add_volume

    breast = 40.0 * (((ROWS - 24) / 23) ** 2 + (COLUMNS / 76) ** 2 < 1)
    return add_volume(np.random.default_rng(0).poisson(breast + 160 * SPOT).astype(np.uint16), GEOMETRY, "Spot")


@pytest.fixture
def imported(host, volume):
    """Imports a mask file in BSGISegment, and returns its one mask."""
    from bsgi_slicer.scene.segments import segment_masks

    def read(path):
        ((_, mask),) = segment_masks(host.open("BSGISegment").logic.import_outlines(volume, path), volume)
        return mask

    return read


def test_two_valued_masks_agree_and_a_blurred_one_is_refused(imported, tmp_path):
    for name, value in {"ones": 1, "white": 255, "red": (255, 0, 0)}.items():
        Image.fromarray(np.multiply.outer(SPOT, value).astype(np.uint8)).save(tmp_path / f"{name}.png")
        np.testing.assert_array_equal(imported(tmp_path / f"{name}.png"), SPOT)
    Image.fromarray(SPOT.astype(np.uint8) * 255).save(tmp_path / "blurred.jpg", quality=60)
    with pytest.raises(InputError, match=r"blurred\.jpg.*values"):
        imported(tmp_path / "blurred.jpg")


def test_a_mask_is_placed_by_its_header(imported, tmp_path):
    def saved(name, mask, **changes):
        write_nrrd(tmp_path / name, mask.astype(np.uint8), replace(GEOMETRY, **changes))
        return tmp_path / name

    shifted = saved("shifted.nrrd", SPOT, origin_mm=(10.00001, -20.0, 5.0))
    flipped = saved(
        "flipped.nrrd", SPOT[:, ::-1], origin_mm=(168.0, -20.0, 5.0), direction=(-1, 0, 0, 0, 1, 0, 0, 0, 1)
    )
    np.testing.assert_array_equal([imported(shifted), imported(flipped)], [SPOT, SPOT])
    with pytest.raises(InputError, match=r"(?s)510.*\b10\b|\b10\b.*510"):
        imported(saved("far.nrrd", SPOT, origin_mm=(510.0, -20.0, 5.0)))


def test_a_segmentation_that_lies_elsewhere_is_refused_with_both_places(host, volume):
    from bsgi_slicer.scene.segments import add_segment, add_segmentation
    from bsgi_slicer.scene.volumes import add_volume

    other = add_volume(SPOT, replace(GEOMETRY, origin_mm=(510.0, -20.0, 5.0)), "Other")
    segmentation = add_segmentation(other, "outlines")
    add_segment(segmentation, other, SPOT, "far")
    logic = host.open("BSGIReceptor").logic
    logic.choose(volume, segmentation)
    with pytest.raises(InputError, match=r"'far' lies outside Spot.*-5\d\d.*-1\d\d"):
        logic.measure()


def test_an_outline_lands_on_a_spot_near_a_corner_and_survives_saving(host, volume, tmp_path):
    import slicer

    from bsgi_slicer.scene.segments import outlines_of, segment_masks

    before = segment_masks(host.open("BSGISegment").logic.outline(volume), volume)[0][1]
    np.testing.assert_allclose(np.argwhere(before).mean(axis=0), (11, 12), atol=0.5)
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    loaded = slicer.util.getNode("Spot")
    np.testing.assert_array_equal(segment_masks(outlines_of(loaded), loaded)[0][1], before)


def test_masks_that_are_too_small_are_named_and_get_no_prediction(host, volume, tmp_path, bsgi_command):
    from bsgi_slicer.scene.segments import add_segment, add_segmentation

    table = write_columns(tmp_path / "cases.csv", feature_columns())
    trained = bsgi_command("train", "classifier", table, "--out", tmp_path / "model", "--repeats", 1, "--jobs", 1)
    assert trained.exit_code == 0, trained.output
    segmentation, widths = add_segmentation(volume, "outlines"), {"empty": 0, "dot": 1, "line": 5}
    for name, width in widths.items():
        add_segment(segmentation, volume, (ROWS == 20) & (width > COLUMNS), name)
    panel = host.open("BSGIReceptor")
    panel.receive(volume)
    panel.prediction.chooser.choose(tmp_path / "model")
    panel.prediction.predict_button.click()
    panel.prediction.status.job.wait()
    assert not panel.prediction.table.rows
    for line, name in zip(panel.prediction.status.text.splitlines(), widths, strict=True):
        assert f"'{name}'" in line and "at least" in line


def test_an_export_in_a_german_slicer_keeps_decimal_points_and_names(host, volume, tmp_path):
    from bsgi_slicer.scene.segments import add_segment, add_segmentation
    from slicer_host.proxy import QtCore

    names, segmentation = ["007", "NA", "=1+1"], add_segmentation(volume, "outlines")
    for index, name in enumerate(names):
        add_segment(segmentation, volume, np.roll(SPOT, (10, 15 * index), axis=(0, 1)), name)
    logic, usual = host.open("BSGISegment").logic, QtCore.QLocale()
    plain = logic.export(volume, tmp_path) / "lesions.csv"
    QtCore.QLocale.setDefault(QtCore.QLocale("de_DE"))
    try:
        german = logic.export(volume, tmp_path) / "lesions.csv"
    finally:
        QtCore.QLocale.setDefault(usual)
    assert german.read_bytes() == plain.read_bytes()
    assert read_table(german).texts("segment") == names
    assert "'=1+1" in german.read_text(encoding="utf-8-sig")
