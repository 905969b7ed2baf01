"""BSGIReceptor's panel, beyond what its self-tests cover."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

ROWS, COLUMNS = np.indices((64, 64))
PIXELS = np.random.default_rng(0).integers(20, 220, (64, 64)).astype(np.uint8)


def disc(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) <= radius


@pytest.fixture
def panel(host):
    return host.open("BSGIReceptor")


def outline(panel, *segments, pixels=PIXELS):
    from bsgi.reading import Geometry
    from bsgi_slicer.scene.segments import add_segment, add_segmentation
    from bsgi_slicer.scene.volumes import add_volume

    volume = add_volume(pixels, Geometry((0.5, 0.5)), "image")
    segmentation = add_segmentation(volume, "outlines")
    for name, mask in segments:
        add_segment(segmentation, volume, mask, name)
    panel.receive(volume)
    panel.parameters.set("Preset", "ibsi")
    return volume, segmentation


def press(section, button):
    from bsgi.errors import BSGIError

    button.click()
    if section.status.busy:
        try:
            section.status.job.wait()
        except BSGIError as error:
            assert str(error) in section.status.text
    return section.status.text


def shown(panel):
    return {name: cells for name, *cells in panel.lesions.table.rows}


def test_overlapping_segments_get_their_own_values_and_a_tiny_one_its_reason(panel):
    import bsgi

    masks = [disc(30, 20, 10), disc(30, 44, 6), disc(30, 32, 8)]
    outline(panel, ("a", masks[0]), ("a", masks[1]), ("both", masks[2]), ("dot", disc(5, 5, 0)))
    assert "'dot'" in press(panel.lesions, panel.lesions.measure_button)
    rows = panel.lesions.measured.rows
    assert [row.segment for row in rows] == ["a", "a (2)", "both", "dot"]
    for row, mask in zip(rows, masks, strict=False):
        assert row.features == pytest.approx(bsgi.extract_features(PIXELS, mask, (0.5, 0.5), "ibsi"), nan_ok=True)
    assert shown(panel)["stat_mean"][-1] == "Q4LE"
    panel.lesions.filter.text = "co-occurrence"
    assert {name[:4] for name in shown(panel)} == {"glcm"}


def test_a_colour_volume_of_one_slice_is_measured_as_a_picture(panel):
    import slicer

    from bsgi_slicer.scene.segments import add_segment, add_segmentation

    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", "rgb")
    slicer.util.updateVolumeFromArray(volume, np.repeat(PIXELS[None, :, :, None], 3, axis=3))
    volume.SetSpacing(0.5, 0.5, 1)
    add_segment(add_segmentation(volume, "outlines"), volume, disc(32, 32, 10), "disc")
    panel.receive(volume)
    press(panel.lesions, panel.lesions.measure_button)
    features = panel.lesions.measured.rows[0].features
    assert (features["shape_area_mm2"], features["shape_perimeter_mm"]) == pytest.approx((78.5, 31.4), rel=0.08)
    assert not any("volume" in name for name in features if name.startswith("shape"))


def test_features_leave_the_panel_when_the_outline_changes(panel):
    import slicer

    volume, segmentation = outline(panel, ("a", disc(30, 20, 10)))
    press(panel.lesions, panel.lesions.measure_button)
    panel.refresh()
    assert shown(panel)
    smaller = disc(30, 20, 7)[None].astype(np.uint8)
    slicer.util.updateSegmentBinaryLabelmapFromArray(smaller, segmentation, panel.logic.chosen_ids()[0], volume)
    panel.refresh()
    assert not shown(panel) and not panel.lesions.export_button.enabled


def test_a_parameter_file_is_followed_and_the_export_reads_as_slicerradiomics_table(panel, tmp_path):
    import qt

    from bsgi.features.slicer_radiomics import regions_of
    from bsgi.tables import read_table

    outline(panel, ("=1+1", disc(30, 20, 10)))
    panel.parameters.set("Preset", "file")
    assert "Choose a PyRadiomics parameter file" in press(panel.lesions, panel.lesions.measure_button)
    (tmp_path / "p.yaml").write_text("setting: {binWidth: 10}\nfeatureClass: {firstorder: [Mean, Entropy]}\n")
    panel.parameters.set("ParameterFile", str(tmp_path / "p.yaml"))
    panel.parameters.set("ExportLayout", "slicerradiomics")
    press(panel.lesions, panel.lesions.measure_button)
    with mock.patch.object(qt.QFileDialog, "getSaveFileName", return_value=str(tmp_path / "out.csv")):
        press(panel.lesions, panel.lesions.export_button)
    table = regions_of(read_table(tmp_path / "out.csv"))
    assert table.settings.bin_width == 10
    assert table.regions["=1+1"]["original_firstorder_Mean"] == pytest.approx(PIXELS[disc(30, 20, 10)].mean())


def test_a_cohort_keeps_its_rows_and_refuses_what_does_not_belong(panel, tmp_path):
    from bsgi.tables import read_table

    labels, cohort = panel.labels, tmp_path / "cohort.csv"
    outline(panel, ("a", disc(30, 20, 10)), ("b", disc(30, 44, 6)))
    labels.table.currentPath = str(cohort)
    assert "patient's ID" in press(labels, labels.add_button)
    labels.patient.text = "007"
    labels.receptors["ER"].setCurrentIndex(1)
    assert "now has 2" in press(labels, labels.add_button)
    panel.lesions.segment.setCurrentIndex(2)
    labels.receptors["ER"].setCurrentIndex(0)
    labels.receptors["PR"].setCurrentIndex(2)
    assert "Updated" in press(labels, labels.add_button)
    labels.other_value.setCurrentIndex(1)
    assert "a name" in press(labels, labels.add_button)
    labels.other_name.text = "Mask"
    assert "cannot be called" in press(labels, labels.add_button)

    outline(panel, ("a", disc(30, 20, 10)), pixels=PIXELS.T.copy())
    assert (labels.patient.text, labels.receptors["PR"].currentData) == ("", ""), "the last patient's labels are gone"
    labels.patient.text = "008"
    panel.parameters.set("Preset", "ultrasound")
    assert "made in another way" in press(labels, labels.add_button)
    rows = [[row[name] for name in ("patient", "segment", "ER", "PR")] for row in read_table(cohort).rows()]
    assert rows == [["007", "a", "positive", ""], ["007", "b", "positive", "negative"]]

    for name, message in (("mine.csv", "not a table of features"), ("mine.xlsx", ".csv tables only")):
        (tmp_path / name).write_text("patient,age\n1,50\n")
        labels.table.currentPath = str(tmp_path / name)
        assert message in press(labels, labels.add_button)
        assert (tmp_path / name).read_text() == "patient,age\n1,50\n"


class FakeRadiomics:
    """SlicerRadiomics' logic: a column of text for each segment that it could measure."""

    runSync = False

    def runCLIWithParameterFile(self, image, segmentation, table, parameter_file):
        import slicer

        assert self.runSync, "in the background it may never finish"

        FakeRadiomics.parameters = json.loads(Path(parameter_file).read_text())
        columns = {"Image type": "original", "Feature Class": "firstorder", "Feature Name": "Mean"}
        for each in segmentation.GetSegmentation().GetSegmentIDs():
            mask = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, each, image) > 0
            if mask.sum() > 1:
                name = f"{segmentation.GetName()}_segment_{segmentation.GetSegmentation().GetSegment(each).GetName()}"
                columns[name] = str(slicer.util.arrayFromVolume(image)[mask].mean())
        for name, text in columns.items():
            column = table.AddColumn()
            column.SetName(name)
            column.SetNumberOfValues(1)
            column.SetValue(0, text)


def test_slicerradiomics_is_the_extractor_where_it_is_installed(panel, tmp_path, monkeypatch):
    import slicer

    from bsgi.classifiers.provenance import table_settings
    from bsgi.tables import read_table

    outline(panel, ("dot", disc(5, 5, 0)), ("a", disc(30, 20, 10)))
    assert not panel.lesions.extractor.enabled
    panel.parameters.set("Preset", "")
    panel.parameters.set("Extractor", "slicerradiomics")
    assert "not installed" in press(panel.lesions, panel.lesions.measure_button)

    monkeypatch.setattr(slicer.modules, "slicerradiomics", object(), raising=False)
    monkeypatch.setitem(sys.modules, "SlicerRadiomics", SimpleNamespace(SlicerRadiomicsLogic=FakeRadiomics))
    assert "could not measure 'dot'" in press(panel.lesions, panel.lesions.measure_button)
    assert panel.lesions.measured.rows[1].features == {"original_firstorder_Mean": PIXELS[disc(30, 20, 10)].mean()}
    assert FakeRadiomics.parameters["setting"]["binWidth"] == 25
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 1

    panel.logic.choose(panel.logic.volume, segment_id=panel.logic.chosen_ids()[1])
    panel.logic.add_to_cohort(tmp_path / "cohort.csv", {"ER": "positive"}, "007").wait()
    assert table_settings(read_table(tmp_path / "cohort.csv")).extractor == "slicerradiomics"


def test_training_can_be_cancelled_and_leaves_no_model(panel, tmp_path):
    from bsgi_slicer.jobs.job import Cancelled
    from builders.feature_tables import feature_columns, write_columns

    training = panel.training
    training.cases.currentPath = str(write_columns(tmp_path / "cases.csv", feature_columns()))
    training.numbers["repeats"].value = 20
    training.train_button.click()
    job = training.status.job.on_progress(lambda _update: training.status.cancel_button.click())
    with pytest.raises(Cancelled):
        job.wait()
    assert training.train_button.enabled and not panel.prediction.chooser.model
    assert not list(tmp_path.rglob("model.json"))


def test_choosing_another_image_takes_its_own_outlines_and_shows_it(panel):
    import slicer

    from bsgi.reading import Geometry
    from bsgi_slicer.scene.volumes import add_volume

    first, outlines = outline(panel, ("A", disc(30, 20, 10)))
    bare = add_volume(PIXELS, Geometry((0.5, 0.5)), "another patient")
    panel.lesions.volume.setCurrentNode(bare)
    assert (panel.logic.volume, panel.logic.segmentation) == (bare, None)
    layers = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
    assert layers.GetBackgroundVolumeID() == bare.GetID()
    assert panel.lesions.outline_button.default
    panel.lesions.segmentation.setCurrentNode(outlines)
    assert (panel.logic.volume, panel.logic.segmentation) == (bare, outlines)
    panel.lesions.volume.setCurrentNode(first)
    assert panel.logic.segmentation is outlines


def test_training_is_given_only_what_its_recipe_and_its_table_can_use(panel, tmp_path):
    training, images, measured = panel.training, tmp_path / "images.csv", tmp_path / "measured.csv"
    images.write_text("image,mask,patient,label\na.nrrd,b.nrrd,1,0\n")
    measured.write_text("patient,label,stat_mean\n1,0,3.5\n")
    panel.parameters.set("Preset", "ibsi")
    training.numbers["folds"].value, training.numbers["repeats"].value = 4, 5
    training.words["drop"].text = "age"

    usual = ("recipe", "unlisted")

    def given(table):
        with mock.patch.object(panel.logic, "train", side_effect=OSError("stop")) as train:
            training.cases.currentPath = str(table)
            training.train_button.click()
        return {name: value for name, value in train.call_args.kwargs.items() if value and name not in usual}

    assert given(images) == {"folds": 4, "drop": ("age",), "preset": "ibsi"}
    assert given(measured) == {"folds": 4, "drop": ("age",)}
    panel.parameters.set("Recipe", "interlenghi")
    assert given(images) == {}


def test_a_target_that_cannot_be_ranked_is_not_said_to_need_recalibrating(panel):
    from BSGIReceptorLib.target_figures import result_rows

    figures = {"auroc": 0.8, "auroc_ci95": [0.7, 0.9], "better_than_chance": True, "miscalibrated": True}
    for name in ("calibration_slope", "calibration_intercept"):
        figures |= {name: 2.0, f"{name}_ci95": [1.5, 2.5]}
    metrics = {"ER": figures, "HER2": figures | {"better_than_chance": False}, "PR": {"reason": "No PR column."}}
    results = panel.validation.results
    results.show(result_rows(metrics))
    assert results.verdicts.text.splitlines() == [
        "ER: Better than chance. Its probabilities are too high or too low here.",
        "HER2: No better than chance.",
        "PR: No PR column.",
    ]
    names = [name.strip() for name, _value in results.table.rows]
    assert names == ["ER AUROC", "calibration slope", "calibration intercept", "HER2 AUROC"]
