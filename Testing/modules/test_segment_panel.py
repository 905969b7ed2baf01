"""BSGISegment's panel: measurements that follow the edits, and what the reader adds."""

from dataclasses import replace
from datetime import datetime, timedelta
from unittest import mock

import numpy as np
import pydicom
import pytest

from bsgi.errors import InputError
from bsgi.models.detection import Detection, Mark
from bsgi.reading import Geometry, Segment
from bsgi.segmentation import Breast, measure, segment
from bsgi.segmentation.seg_nrrd import write_seg_nrrd
from bsgi.statistics import dice
from bsgi.tables import read_table
from builders.breasts import breast_view, disc

SPOT = (20, 60, 18)
VIEW = breast_view(
    [SPOT], heads=2, patient="007", study="1", side="L", view="CC", duration_s=480, acquired=datetime(2020, 1, 1, 9)
)


@pytest.fixture
def panel(host):
    import slicer

    from bsgi_slicer.scene.views import add_view

    panel = host.open("BSGISegment")
    panel.receive(add_view(VIEW, "L CC"))
    panel.outline.tool.apply()
    yield panel
    slicer.util.selectModule("Data")


def lesions(panel):
    """The rows on show, once the event loop has had its turn."""
    import slicer

    for _ in range(2):
        slicer.app.processEvents()
    return list(panel.measure.results.lesions.values())


def paint(panel, mask, mode="Add"):
    """Edit the selected segment as any of Slicer's own effects does."""
    from BSGISegmentLib.plane import Plane

    effect = panel.outline.editor.effectByName("Paint")
    effect.saveStateForUndo()
    Plane.of(panel.logic.volume).draw(
        mask, panel.outline.editor.segmentationNode(), labelmap := effect.defaultModifierLabelmap()
    )
    effect.modifySelectedSegmentByLabelmap(labelmap, getattr(effect, f"ModificationMode{mode}"))


def test_measurements_equal_pythons_and_follow_edits_undo_and_renaming(panel):
    (mask,) = segment(VIEW).masks
    assert lesions(panel)[0].items() >= measure(Breast(VIEW), [mask]).lesions[0].items()
    paint(panel, disc(20, 72, 10))
    assert lesions(panel)[0].items() >= measure(Breast(VIEW), [mask | disc(20, 72, 10)]).lesions[0].items()
    panel.outline.editor.undo()
    assert lesions(panel)[0]["area_pixels"] == mask.sum()
    shown = dict(panel.measure.lesions.rows)
    assert shown["TBR mean"] == "{tbr_mean:.2f} ({tbr_mean_ci95_low:.2f}–{tbr_mean_ci95_high:.2f})".format(
        **lesions(panel)[0]
    )
    segments = panel.logic.segmentation.GetSegmentation()
    segments.GetNthSegment(0).SetName("=1+1")
    assert lesions(panel)[0]["segment"] == "=1+1"
    segments.RemoveAllSegments()
    assert lesions(panel) == []
    assert not panel.outline.onward.enabled


def test_the_background_is_shown_can_be_replaced_and_is_no_lesion(panel):
    from bsgi_slicer.scene.segments import segment_masks, segmentations_of
    from BSGISegmentLib.aids import background_of

    automatic, volume = lesions(panel)[0], panel.logic.volume
    ((_name, shown),) = segment_masks(background_of(volume), volume)
    assert VIEW.projections()["mean"][shown].mean() == pytest.approx(automatic["background_mean"])
    assert segmentations_of(volume) == [panel.logic.segmentation]
    panel.measure.edit_background.click()
    paint(panel, disc(-50, 20, 20), "Set")
    assert lesions(panel)[0]["background_mean"] == pytest.approx(VIEW.projections()["mean"][disc(-50, 20, 20)].mean())
    panel.measure.edit_background.click()
    assert panel.outline.editor.segmentationNode() is panel.logic.segmentation
    assert panel.measure.results.view["background_region"] == "user"
    panel.measure.reset_background.click()
    assert lesions(panel)[0] == automatic
    panel.measure.show_background.checked = False
    lesions(panel)
    assert not background_of(volume).GetDisplayVisibility()


def test_the_nipple_can_be_dragged(panel):
    from BSGISegmentLib.aids import nipple_of

    automatic = lesions(panel)[0]
    panel.measure.move_nipple.click()
    assert lesions(panel)[0]["nipple_distance_mm"] == pytest.approx(automatic["nipple_distance_mm"])
    position = (-2.5 * automatic["centre_column"] - 30, -2.5 * automatic["centre_row"], 0)
    nipple_of(panel.logic.volume).SetNthControlPointPositionWorld(0, position)
    assert lesions(panel)[0]["nipple_distance_mm"] == pytest.approx(30)
    panel.measure.move_nipple.click()
    assert lesions(panel)[0] == automatic


def test_thickness_dose_and_projection_can_be_given(panel):
    assert (lesions(panel)[0]["depth_mm"], lesions(panel)[0]["uptake"]) == (None, None)
    acquisition = panel.acquisition
    acquisition.thickness.value, acquisition.dose.value, acquisition.delay.value = 60, 300, 12
    acquisition.projection.setCurrentIndex(1)
    panel.outline.tool.apply()
    found = segment(
        replace(VIEW, thickness_mm=60, dose_mbq=300, injected=VIEW.acquired - timedelta(minutes=12)), projection="top"
    )
    (row,) = lesions(panel)
    assert row.items() >= measure(found.breast, found.masks).lesions[0].items()
    assert row["depth_mm"] == pytest.approx(30, abs=8)
    assert row["uptake"] > 0


def test_the_readers_entries_override_and_survive_saving(panel, tmp_path):
    import slicer

    measured = lesions(panel)[0]["conners_location"]
    for name, value in (
        ("conners_category", "4"),
        ("conners_location", "upper outer"),
        ("conners_background", "marked"),
    ):
        panel.lexicon.fields[name].setCurrentIndex(panel.lexicon.fields[name].findData(value))
    slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    (row,) = lesions(panel)
    assert (row["conners_category"], row["conners_location"]) == ("4", "upper outer")
    assert panel.measure.results.breast["conners_background"] == "marked"
    panel.lexicon.fields["conners_location"].setCurrentIndex(0)
    assert (lesions(panel)[0]["conners_location"], lesions(panel)[0]["entered_by_reader"]) == (
        measured,
        "conners_category",
    )


def test_other_views_give_pairing_asymmetry_and_change_once_they_are_outlined(panel):
    from bsgi_slicer.scene.views import add_view

    earlier = {
        "study": "0",
        "acquired": VIEW.acquired - timedelta(30),
        "heads": breast_view([(20, 60, 26)], heads=2).heads,
    }
    for facts in (
        {"view": "MLO"},
        {"side": "R", "heads": breast_view(counts=20, heads=2).heads},
        earlier,
        {"patient": "other"},
    ):
        add_view(replace(VIEW, **facts), "view")
    assert lesions(panel)[0]["paired_rank"] is None
    panel.outline.all_views.click()
    assert panel.outline.status.text.count("view") == 3
    (row,) = lesions(panel)
    assert (row["paired_rank"], row["conners_type"], row["days_since_prior"]) == (1, "mass", 30)
    assert row["area_ratio_to_prior"] == pytest.approx((18 / 26) ** 2, abs=0.1)
    assert panel.measure.results.breast["left_right_ratio"] == pytest.approx(2, rel=0.03)
    panel.outline.all_views.click()
    assert "already has outlines" in panel.outline.status.text


def test_the_effect_uses_bsgidetects_lesion_map_unless_told_not_to(panel):
    from bsgi.core import Flag
    from bsgi_slicer.scene.display import add_heatmap
    from bsgi_slicer.scene.views import set_detection, set_heatmap

    volume, marked, tool = panel.logic.volume, disc(-40, 50, 14), panel.outline.tool
    set_heatmap(volume, "mean", add_heatmap(0.9 * marked, volume, "map", "", 1))
    set_detection(
        volume,
        Detection(
            0.9, {}, 0, 0, (Flag("motion", "it moved"),), lesion_maps={"mean": marked}, marks=(Mark(30, 20, 0.9),)
        ),
    )
    tool.apply()
    assert lesions(panel)[1]["centre_row"] == pytest.approx(29.5, abs=0.6)
    heading = tool.options.candidates.widget.horizontalHeaderItem
    assert heading(1).text() == "Score"
    tool.options.use_detection.checked = False
    assert heading(1).text() == "Strength"
    assert tool.overlay.figures[0].contour.mean(axis=(0, 1)) == pytest.approx((53.5, 23.5), abs=1)


def test_the_table_and_the_export_hold_every_digit_and_overwrite_nothing(panel, tmp_path):
    (row,) = lesions(panel)
    table = panel.logic.add_table(panel.logic.volume)
    assert float(table.GetCellText(0, table.GetColumnIndex("tbr_max"))) == row["tbr_max"]
    first, second = (panel.logic.export(panel.logic.volume, tmp_path, dicom=True) for _ in range(2))
    assert (first.name, second.name) == ("outlines-L-CC", "outlines-L-CC-2")
    assert float(read_table(first / "lesions.csv").rows()[0]["tbr_max"]) == row["tbr_max"]
    assert read_table(first / "breasts.csv").rows()[0]["patient"] == "007"
    assert '"level": 0.4' in (first / "export.json").read_text()
    assert not pydicom.dcmread(first / "outlines.dcm").PatientID
    panel.logic.segmentation.GetSegmentation().RemoveAllSegments()
    with pytest.raises(InputError, match="no outline yet"):
        panel.logic.export(panel.logic.volume, tmp_path)


def test_slicer_itself_opens_our_seg_nrrd_with_overlapping_segments(panel, tmp_path):
    import slicer

    from bsgi_slicer.scene.segments import segment_masks

    segments = [Segment("乳腺", disc(*SPOT)), Segment("b", disc(24, 64))]
    write_seg_nrrd(tmp_path / "a.seg.nrrd", segments, VIEW.geometry)
    before = panel.logic.segmentation
    for node in (
        slicer.util.loadSegmentation(str(tmp_path / "a.seg.nrrd")),
        panel.logic.import_outlines(panel.logic.volume, tmp_path / "a.seg.nrrd"),
    ):
        read = segment_masks(node, panel.logic.volume)
        assert [(name, mask.tolist()) for name, mask in read] == [(each.name, each.mask.tolist()) for each in segments]
    assert dice(segment_masks(before, panel.logic.volume)[0][1], disc(*SPOT)) > 0.8


def test_an_rgb_picture_is_measured_as_it_is(panel):
    import slicer

    mask = np.hypot(*np.indices((64, 64)) - 32) <= 10
    picture = np.repeat((20 + 180 * mask).astype(np.uint8)[None, :, :, None], 3, axis=3)
    volume = slicer.util.addVolumeFromArray(picture, np.diag([0.5, 0.5, 1, 1]), "disc", "vtkMRMLVectorVolumeNode")
    panel.outline.volume.setCurrentNode(volume)
    panel.outline.tool.apply()
    (row,) = lesions(panel)
    assert (row["area_mm2"], row["perimeter_mm"]) == pytest.approx((78.5, 31.4), rel=0.03)


def test_a_stack_is_measured_and_exported_on_the_outlined_slice(panel, tmp_path):
    import slicer

    from bsgi_slicer.scene.segments import segment_masks
    from bsgi_slicer.scene.volumes import add_volume

    volume = add_volume(np.stack([0 * VIEW.heads[0], VIEW.heads[0]], 1), Geometry((2.5, 4, 2.5), (3, 4, 5)), "stack")
    panel.receive(volume)
    slicer.app.processEvents()
    assert "3D volume" in panel.measure.status.text
    assert panel.outline.tool.pick(54, 24, (1, 1)) and panel.outline.tool.apply()
    found = segment(VIEW.heads[0], spacing=(2.5, 2.5))
    assert lesions(panel)[0].items() >= measure(found.breast, found.masks).lesions[0].items()
    exported = slicer.util.loadSegmentation(str(panel.logic.export(volume, tmp_path) / "outlines.seg.nrrd"))
    assert np.array_equal(segment_masks(exported, volume)[0][1], segment_masks(panel.logic.segmentation, volume)[0][1])


def test_removing_the_image_or_closing_the_scene_leaves_a_quiet_panel(panel):
    import slicer

    slicer.mrmlScene.RemoveNode(panel.logic.volume)
    for _ in range(3):
        slicer.app.processEvents()
    assert (panel.measure.results, panel.measure.lesions.rows) == (None, [])
    slicer.mrmlScene.Clear(0)
    slicer.app.processEvents()
    assert panel.outline.editor.activeEffect() is None
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_as_the_home_module_the_panel_gets_the_effect_that_is_registered_after_it(host, monkeypatch):
    import slicer

    from BSGISegment import BSGISegmentWidget

    monkeypatch.setattr(slicer.qSlicerSegmentEditorEffectFactory.instance(), "_effects", {})
    early = BSGISegmentWidget()
    try:
        assert early.outline.editor.effectByName("BSGI lesion") is None
        slicer.modules.BSGISegmentInstance._register_effect()
        assert early.outline.tool.options.settings().method == "default"
    finally:
        early.cleanup()


def test_after_slicers_reload_only_the_new_panel_works(host, panel):
    import slicer

    slicer.util.reloadScriptedModule("BSGISegment")
    new = host.open("BSGISegment")
    slicer.app.processEvents()
    assert new is not panel
    assert new.outline.editor.activeEffect().name == "BSGI lesion"
    assert panel.outline.editor.activeEffect() is None
    slicer.mrmlScene.RemoveNode(new.logic.segmentation)  # the old panel's selector hears of it too
    slicer.app.processEvents()


@pytest.mark.parametrize("deleted", ["volume", "segmentation"])
def test_deleting_what_is_chosen_does_not_choose_another_patients(panel, deleted):
    import slicer

    from bsgi_slicer.scene.segments import outlines_of
    from bsgi_slicer.scene.views import add_view

    volume, other = panel.logic.volume, add_view(replace(VIEW, patient="008"), "Another")
    theirs = panel.logic.outline(other)
    panel.receive(other)
    slicer.mrmlScene.RemoveNode(other if deleted == "volume" else theirs)
    slicer.app.processEvents()
    assert panel.logic.volume is (None if deleted == "volume" else other)
    assert panel.logic.segmentation is None
    assert panel.outline.editor.segmentationNode() is None
    assert outlines_of(volume) is not None


def test_a_scene_that_loads_under_another_module_leaves_the_clicks_to_that(host, panel, tmp_path):
    import slicer

    assert panel.outline.editor.activeEffect()
    slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    host.open("BSGIDetect")
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    slicer.app.processEvents()
    assert panel.outline.editor.activeEffect() is None
    assert host.open("BSGISegment").outline.editor.activeEffect()


def test_the_effect_is_ready_for_the_first_image_of_a_new_scene(panel):
    import slicer

    from bsgi_slicer.scene.views import add_view

    slicer.mrmlScene.Clear(0)
    panel.outline.volume.setCurrentNode(add_view(VIEW, "L CC"))
    assert panel.outline.editor.activeEffect().name == "BSGI lesion"


def test_a_view_is_searched_once_until_something_about_it_changes(panel):
    from bsgi_slicer.scene.views import add_view
    from BSGISegmentLib import lesion_tool

    panel.receive(volume := add_view(replace(VIEW, view="MLO"), "L MLO"))
    with mock.patch.object(lesion_tool, "search", wraps=lesion_tool.search) as search:
        lesions(panel)
        panel.outline.editor.setActiveEffect(None)
        panel.outline.activate()
        assert panel.outline.tool.apply()
        assert not search.called
        volume.SetSpacing(2, 2, 1)
        panel.outline.tool.refresh()
        assert search.called
