"""BSGIDetect and BSGICore on real images and bad input, beyond what their self-tests can carry with them."""

import csv
import shutil
import sys
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from unittest import mock

import numpy as np
import pydicom
import pytest

from bsgi.errors import BSGIError, InputError
from bsgi.reading import read_view
from bsgi.segmentation import Breast
from bsgi.simulation import simulate_patient
from bsgi.simulation.dicom import write_dicom
from bsgi.tables import read_table, write_table


@pytest.fixture
def panel(host):
    return host.open("BSGIDetect")


@pytest.fixture
def study(tmp_path):
    for simulated in simulate_patient(3, 0):
        write_dicom(tmp_path / "study" / f"{simulated.view.source}.dcm", simulated, "first")
    return tmp_path / "study"


def load_dicom(folder):
    from bsgi_slicer.scene.studies import view_nodes
    from bsgi_slicer.self_test import SelfTest

    SelfTest().load_dicom(folder)
    return view_nodes()


@contextmanager
def offers(folder):
    from DICOMLib import DICOMUtils

    from bsgi_slicer.dicom_plugin import BSGIPlugin

    with DICOMUtils.TemporaryDICOMDatabase() as database:
        DICOMUtils.importDicom(str(folder), database)
        plugin = BSGIPlugin()
        yield plugin, plugin.examineForImport([[str(path)] for path in sorted(folder.glob("*.dcm"))])


def finish(section, button):
    import slicer

    slicer.app.processEvents()
    button.click()
    if section.status.busy:
        section.status.job.wait()


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_real_files_that_are_no_breast_views_are_offered_unticked_and_load_with_their_counts(host, shared_data):
    import slicer

    from bsgi_slicer.scene.views import head_nodes

    assert load_dicom(shared_data / "nm_dicom") == []
    with offers(shared_data / "nm_dicom") as (plugin, loadables):
        assert {(each.selected, bool(each.warning)) for each in loadables} == {(False, True)}
        nodes = {Path(each.files[0]).name: plugin.load(each) for each in loadables}
    expected = [
        row for row in read_table(shared_data / "nm_dicom" / "expected.csv").rows() if row["should_load"] == "yes"
    ]
    assert set(nodes) == {row["file"] for row in expected}
    for row in expected:
        node = nodes[row["file"]]
        heads = [slicer.util.arrayFromVolume(each) for each in head_nodes(node).values() or [node]]
        assert [head.sum(dtype=float) for head in heads] == [
            int(each) for each in row["counts_per_detector"].split(";")
        ]
        assert heads[0].shape == (1, int(row["rows"]), int(row["columns"]))
        assert node.GetSpacing()[1::-1] == pytest.approx([float(each) for each in row["pixel_spacing_mm"].split(";")])


def test_BSGIDetect_scores_and_maps_a_real_bone_scan_with_a_trained_model(panel, shared_data, tmp_path):
    import slicer

    from bsgi_slicer.scene.views import heatmap_of
    from bsgi_slicer.self_test import SelfTest
    from BSGIDetectLib.results import result_of

    with zipfile.ZipFile(shared_data / "bone_scans" / "bs80k_chest.zip") as archive:
        listing = next(name for name in archive.namelist() if name.endswith("cases.csv"))
        rows = list(csv.DictReader(archive.read(listing).decode().splitlines()))
        by_label = [[row for row in rows if row["label"] == label][:25] for label in "01"]
        for row in by_label[0] + by_label[1]:
            (tmp_path / row["image"]).parent.mkdir(exist_ok=True)
            (tmp_path / row["image"]).write_bytes(archive.read(listing.removesuffix("cases.csv") + row["image"]))
    unseen = by_label[1][-1]
    write_table(
        tmp_path / "train.csv", [row for row in by_label[0] + by_label[1] if row["patient"] != unseen["patient"]]
    )
    write_table(tmp_path / "unseen.csv", [unseen])
    command, model = SelfTest().command, tmp_path / "bones"
    assert command("train", "detector", tmp_path / "train.csv", "--out", model, "--epochs", 2, "--folds", 1) == 0
    assert command("predict", tmp_path / "unseen.csv", "--model", model, "--out", tmp_path / "scores.csv") == 0

    (node,) = panel.logic.load(tmp_path / unseen["image"])
    finish(panel.run, panel.run.run_button)
    assert result_of(node)["status"] == "unsuitable"  # for the breast model
    panel.run.chooser.choose(model)
    finish(panel.run, panel.run.run_button)
    assert result_of(node)["score"] == pytest.approx(read_table(tmp_path / "scores.csv").numbers("score")[0], abs=1e-6)
    heatmap = slicer.util.arrayFromVolume(heatmap_of(node))
    assert heatmap.shape == slicer.util.arrayFromVolume(node).shape
    assert heatmap.max() > heatmap.min()
    assert "simulated" not in panel.results.caveat.text


def test_the_plugin_files_a_view_with_its_parts_under_its_study_and_only_once(host, study):
    import slicer

    from bsgi_slicer.scene.views import parts_of

    nodes = load_dicom(study)
    assert load_dicom(study) == nodes
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    parents = {hierarchy.GetItemParent(hierarchy.GetItemByDataNode(each)) for each in nodes}
    assert [hierarchy.GetItemLevel(parent) for parent in parents] == ["Study"]
    assert hierarchy.GetNumberOfItemChildren(hierarchy.GetItemByDataNode(nodes[0])) == len(parts_of(nodes[0]))


@pytest.mark.parametrize(
    ("tags", "is_ticked"),
    [
        ({"SeriesDescription": "RCC"}, True),
        ({"SeriesDescription": "Static", "Manufacturer": "Dilon Technologies"}, True),
        ({"SeriesDescription": "Static", "StudyDescription": "NM_MBI"}, True),
        ({"SeriesDescription": "Left ML", "BodyPartExamined": "BREAST"}, True),
        ({"SeriesDescription": "Left ML", "BodyPartExamined": "KNEE"}, False),
        ({"SeriesDescription": "Sentinel node ANT POST", "BodyPartExamined": "BREAST"}, False),
        ({"SeriesDescription": "Bone", "StudyDescription": "Left breast cancer, Tc sestamibi"}, False),
        ({"SeriesDescription": "Renogram 5 cc"}, False),
    ],
)
def test_the_plugin_outranks_slicers_own_only_for_a_breast_view(host, study, tmp_path, tags, is_ticked):
    file = pydicom.dcmread(min(study.iterdir()))
    for element in list(file):
        if element.VR in ("SQ", "LO", "LT", "SH") or element.keyword.endswith(("Laterality", "Position", "Examined")):
            del file[element.tag]
    file.update(tags)
    file.save_as(tmp_path / "one.dcm")
    with offers(tmp_path) as (_plugin, [loadable]):
        assert (loadable.selected, loadable.confidence > 0.7, loadable.confidence < 0.2) == (
            is_ticked,
            is_ticked,
            not is_ticked,
        )


def test_volumes_that_slicer_loaded_itself_keep_their_patients_apart(panel):
    from bsgi_slicer.scene.hierarchy import file_in_study
    from bsgi_slicer.scene.volumes import add_volume

    view = simulate_patient(3, 0)[0].view
    nodes = [add_volume(view.heads[0], view.geometry, "Static") for _ in range(2)]
    for node, patient in zip(nodes, ("007", "008"), strict=True):
        file_in_study(node, patient, "1.2.3")
        panel.logic.add_volume(node)
    assert panel.logic.views() == nodes[1:]


def test_sample_data_loads_the_demo_study(host):
    import slicer

    from bsgi_slicer.scene.studies import view_nodes

    (source,) = slicer.modules.sampleDataSources["BSGI"]
    source.customDownloader(source)
    assert sorted(node.GetName() for node in view_nodes()) == ["L CC", "L MLO", "R CC", "R MLO"]
    assert Path(source.thumbnailFileName).is_file()


def test_a_broken_file_is_named_and_the_rest_are_loaded(panel, study):
    import qt

    first = next(study.iterdir())
    first.write_bytes(first.read_bytes()[:-500])
    with mock.patch.object(qt.QFileDialog, "getExistingDirectory", return_value=str(study)):
        finish(panel.study, panel.study.folder_button)
    assert len(panel.logic.views()) == 3
    assert first.name in panel.study.status.text
    with pytest.raises(InputError, match=first.name):
        panel.logic.load(first)


def test_early_and_delayed_images_of_a_breast_have_a_score_each(panel, study):
    from BSGIDetectLib.score_rows import score_rows

    for path in study.iterdir():
        file, known = pydicom.dcmread(path), read_view(path)
        file.update({"Laterality": "L", "ImageLaterality": "L", "ImageID": ""})
        file.SeriesDescription = f"L {known.view} {'EARLY' if known.side == 'L' else 'DELAYED'}"
        file.save_as(path)
    panel.logic.load(study)
    panel.logic.run()
    rows = score_rows(panel.logic.views())
    assert sorted(row.name for row in rows) == ["Left breast, delayed", "Left breast, early"]
    assert [row.score for row in rows] == [max(view.score for view in row.children) for row in rows]


def test_a_copy_of_a_file_does_not_count_twice(panel, study):
    shutil.copy(next(study.iterdir()), study / "the copy.dcm")
    assert len(panel.logic.load(study)) == 5
    assert sorted(node.GetName() for node in panel.logic.views()) == ["L CC", "L MLO", "R CC", "R MLO"]


def test_a_cohort_is_too_much_for_the_panel(panel, study, tmp_path):
    for number in range(13):
        shutil.copytree(study, tmp_path / "cohort" / str(number))
    with pytest.raises(InputError, match="52 views"):
        panel.logic.load(tmp_path / "cohort")


def test_two_patients_are_never_scored_as_one(panel, study, tmp_path):
    import slicer

    for simulated in simulate_patient(3, 1)[:2]:
        write_dicom(tmp_path / "other" / f"{simulated.view.source}.dcm", simulated, "second")
    first = panel.logic.load(study)
    panel.logic.run()
    second = load_dicom(tmp_path / "other")[4:]
    slicer.app.processEvents()
    assert set(panel.logic.views()) == set(second)
    assert panel.results.rows == []
    panel.study.studies.setCurrentIndex(0)
    assert set(panel.logic.views()) == set(first)
    assert len(panel.results.rows) == 2


def test_a_view_can_be_left_out_or_deleted_during_a_run(panel, study):
    import slicer

    from bsgi_slicer.scene.views import heatmap_of

    panel.logic.load(study)
    left_out, deleted, *kept = panel.logic.views()
    panel.logic.use(left_out, False)
    job = panel.logic.start_run()
    slicer.mrmlScene.RemoveNode(deleted)
    assert len(job.wait().views) == 3
    assert [bool(heatmap_of(node)) for node in (left_out, *kept)] == [False, True, True]
    assert "has been deleted" in panel.results.flags.text


def test_occlusion_maps_share_one_scale_and_are_not_taken_for_lesion_maps(panel, study):
    import slicer

    from bsgi_slicer.scene.views import detection_of, heatmaps_of

    nodes = panel.logic.load(*sorted(study.iterdir())[:2])
    panel.run.heatmap.setCurrentIndex(1)
    window, stride, _fill = panel.run.occlusion
    stride.value = 16
    finish(panel.run, panel.run.run_button)
    assert "stride is 16" in panel.run.status.text
    window.value = 16
    finish(panel.run, panel.run.run_button)
    heatmaps = [each for node in nodes for each in heatmaps_of(node)]
    highest = max(0.05, *(slicer.util.arrayFromVolume(each).max() for each in heatmaps))
    assert [each.GetDisplayNode().GetWindowLevelMax() for each in heatmaps] == pytest.approx([highest] * len(heatmaps))
    assert "drop in score" in panel.results.legend.text
    assert detection_of(nodes[0]).lesion_maps == {}


def test_a_report_is_never_of_other_pixels_than_were_scored(panel, study):
    import slicer

    with pytest.raises(InputError, match="no view to score"):
        panel.logic.run()
    node = panel.logic.load(study)[0]
    with pytest.raises(InputError, match="Run first"):
        panel.logic.report()
    panel.logic.run()
    slicer.util.arrayFromVolume(node)[0, 30, 30] += 5
    with pytest.raises(BSGIError, match="changed since they were scored"):
        panel.logic.report()


def test_the_next_step_is_the_default_button_and_leads_to_BSGISegment(panel, study):
    import slicer

    from BSGIDetectLib.results import result_of

    assert panel.study.folder_button.default
    nodes = panel.logic.load(study)
    assert (panel.study.folder_button.default, panel.run.run_button.default) == (False, True)
    panel.logic.run()
    assert panel.results.outline_button.default
    with mock.patch.object(slicer.util.getModuleWidget("BSGISegment"), "receive") as receive:
        panel.results.outline_button.click()
    assert slicer.util.selectedModule() == "BSGISegment"
    receive.assert_called_once_with(max(nodes, key=lambda node: result_of(node)["score"]), None)


def test_a_runtime_that_raises_on_import_spoils_only_the_run(panel, study, tmp_path, monkeypatch):
    from bsgi_slicer.jobs.python import VARIABLE, other_python

    (tmp_path / "onnxruntime.py").write_text("raise OSError('the runtime is damaged')")
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\nPYTHONPATH="{tmp_path}:$PYTHONPATH" exec "{sys.executable}" "$@"\n')
    launcher.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv(VARIABLE, str(launcher))
        assert len(panel.logic.load(study)) == 4
        with pytest.raises(BSGIError, match="the runtime is damaged"):
            panel.logic.run()
    assert other_python() == ""  # the variable has not become the user's setting


def test_a_view_needs_a_label_and_a_patient_to_be_added(panel, tmp_path):
    import slicer

    node = slicer.util.addVolumeFromArray(np.arange(20.0).reshape(1, 4, 5), None, "Loose")
    panel.receive(node)
    with pytest.raises(InputError, match="a label"):
        panel.logic.add_to_table(tmp_path / "cases.csv")
    panel.logic.set_label(node, 0)
    with pytest.raises(InputError, match="Loose has no patient ID"):
        panel.logic.add_to_table(tmp_path / "cases.csv")
    assert panel.logic.add_to_table(tmp_path / "cases.csv", patient="007") == 1
    (row,) = read_table(tmp_path / "cases.csv").rows()
    copy = read_view(tmp_path / row["image"])
    assert (row["patient"], copy.geometry.spacing_mm, copy.heads[0][3, 4]) == ("007", None, 19)


@pytest.fixture
def add_case(host, study):
    from BSGIDetectLib.training_table import NewCase, add_cases

    file = sorted(study.iterdir())[0]
    return lambda table: add_cases(table, [NewCase(replace(read_view(file), patient="=1+1"), 1, [], (file,))])


def test_adding_keeps_the_users_own_rows_and_columns(add_case, tmp_path):
    table = tmp_path / "cases.csv"
    table.write_text('Patient ID,Image,Label,Note\n007,old.dcm,0,"é, 1.50"\n', encoding="utf-8")
    assert [add_case(table), add_case(table)] == [2, 2]
    old, new = read_table(table).rows()
    assert list(old.values())[:4] == ["007", "old.dcm", "0", "é, 1.50"]
    assert (new["Patient ID"], new["Label"], new["Image"][:6]) == ("=1+1", "1", "study/")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cases.xlsx", "", "workbook"),
        ("cases.csv", "a,b\n1,2\n", "no column 'image'"),
        ("cases.csv", "image;patient;pixel_mm\na.dcm;1;1,5\n", "not plain CSV"),
    ],
)
def test_a_table_that_rewriting_would_harm_is_left_alone(add_case, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        add_case(tmp_path / name)
    assert (tmp_path / name).read_text() == content


def test_the_script_in_the_manual_runs(host):
    manual = (Path(__file__).parents[2] / "docs" / "detect.md").read_text(encoding="utf-8")
    names = {}
    exec(manual.partition("```python")[2].partition("```")[0], names)
    assert {breast["side"] for breast in names["scores"].breasts} == {"L", "R"}
    assert names["heatmap_of"](names["nodes"][0]).GetName().endswith("heatmap")


def test_a_second_run_shows_nothing_of_the_first_and_a_cancelled_one_leaves_no_heatmap(panel, study):
    import slicer

    from bsgi_slicer.scene.views import heatmap_of

    node, red = panel.logic.load(study)[0], slicer.app.layoutManager().sliceWidget("Red").mrmlSliceCompositeNode()
    volumes = len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
    panel.logic.run()
    first = slicer.util.arrayFromVolume(heatmap_of(node)).copy()
    slicer.util.arrayFromVolume(heatmap_of(node))[:] = 7
    panel.logic.run()
    assert (slicer.util.arrayFromVolume(heatmap_of(node)) == first).all()
    job = panel.logic.start_run()
    assert (heatmap_of(node), red.GetForegroundVolumeID()) == (None, None)
    job.cancel()
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == volumes


def test_a_heatmap_that_is_chosen_as_the_image_stands_for_its_view(host, panel, study):
    from bsgi_slicer.scene.views import heatmap_of

    view = panel.logic.load(study)[1]
    panel.logic.run()
    segment, receptor = host.open("BSGISegment"), host.open("BSGIReceptor")
    for selector in (segment.outline.volume, receptor.lesions.volume):
        selector.setCurrentNode(heatmap_of(view))
        host.app.processEvents()
        assert selector.currentNode() is view
    assert segment.logic.volume is receptor.logic.volume is view


def test_views_of_other_visits_and_patients_are_told_apart_by_name(panel, tmp_path):
    from bsgi_slicer.scene.segments import choose_outlines
    from bsgi_slicer.scene.tables import add_table

    simulated = simulate_patient(3, 0)[0]
    later = replace(simulated.view, acquired=datetime(2026, 3, 1))
    for number, view in enumerate((simulated.view, later, replace(later, patient="other"))):
        write_dicom(tmp_path / f"{number}.dcm", replace(simulated, view=view), str(number))
    (first,) = panel.logic.load(tmp_path / "0.dcm")
    assert first.GetName() == "R CC"
    outlines = choose_outlines(first)
    table = add_table("R CC lesions features", outlines)
    (second,) = panel.logic.load(tmp_path / "1.dcm")
    day, patient = simulated.view.acquired.date(), simulated.view.patient
    assert [each.GetName() for each in (first, outlines, table, second)] == [
        f"R CC {day}",
        f"R CC {day} lesions",
        f"R CC {day} lesions features",
        "R CC 2026-03-01",
    ]
    (third,) = panel.logic.load(tmp_path / "2.dcm")
    panel.logic.correct(second, side="L")
    assert [each.GetName() for each in (second, third)] == [f"L CC 2026-03-01 {patient}", "R CC other"]


def test_the_views_of_a_study_share_a_window_that_a_hot_spot_does_not_move(panel, tmp_path):
    right, other = simulate_patient(3, 0)[:2]
    heads = tuple(head.copy() for head in other.view.heads)
    for head in heads:
        head[20:24, 20:24] = 100 * head.max()
    write_dicom(tmp_path / "0.dcm", right, "first")
    write_dicom(tmp_path / "1.dcm", replace(other, view=replace(other.view, heads=heads)), "first")
    whites = [node.GetDisplayNode().GetWindowLevelMax() for node in panel.logic.load(tmp_path)]
    assert whites == pytest.approx([2.5 * Breast(right.view).level] * 2, rel=0.3)
    assert whites[0] == pytest.approx(whites[1])


def test_a_view_that_is_out_of_the_layout_does_not_size_a_colour_bar(panel, study):
    import slicer

    from bsgi_slicer.scene.display import current_views, lay_over, show_in_view
    from bsgi_slicer.scene.views import heatmap_of

    node = panel.logic.load(study)[0]
    panel.logic.run()
    panel.logic.show([node])
    slicer.app.processEvents()
    bar = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(heatmap_of(node))
    size = bar.GetSize()
    assert "Yellow" not in current_views()
    show_in_view("Yellow", node)
    slicer.app.layoutManager().sliceWidget("Yellow").mrmlSliceNode().SetDimensions(100, 100, 1)
    lay_over([(node, heatmap_of(node))], 0.6)
    slicer.app.processEvents()
    assert bar.GetSize() == size
