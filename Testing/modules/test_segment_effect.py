"""The Segment Editor effect, in an editor of its own."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bsgi.reading import Geometry
from bsgi.segmentation import OutlineSettings, segment
from bsgi.statistics import dice
from builders.breasts import breast_view, disc

SPOTS = [(20, 60, 18), (-40, 45, 11)]
VIEW = breast_view(SPOTS)
FIRST, SECOND = segment(VIEW).masks
OBLIQUE = tuple(Rotation.from_euler("xyz", (20, 35, 50), degrees=True).as_matrix().ravel())


class Editing:
    def __init__(self, editor, volume, reference=None):
        import slicer

        from bsgi_slicer.scene.display import show_volume
        from bsgi_slicer.scene.segments import add_segmentation, choose_outlines

        self.editor, self.volume = editor, volume
        self.segmentation = choose_outlines(volume, add_segmentation(reference or volume, "Lesions"))
        self.node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode")
        show_volume(volume)
        editor.setMRMLSegmentEditorNode(self.node)
        editor.setSegmentationNode(self.segmentation)
        editor.setSourceVolumeNode(volume)
        editor.setActiveEffectByName("BSGI lesion")
        self.effect = editor.activeEffect()
        self.tool = self.effect.self().tool

    def masks(self, reference=None):
        from bsgi_slicer.scene.segments import segment_masks

        return [mask for _name, mask in segment_masks(self.segmentation, reference or self.volume)]

    def add(self, mask, name):
        from bsgi_slicer.scene.segments import add_segment

        return add_segment(self.segmentation, self.volume, mask, name)

    def click(self, *ijk, view="Red"):
        from BSGISegmentLib.self_test import click

        click(self.volume, ijk, view)


@pytest.fixture
def edit(host):
    import slicer

    from bsgi_slicer.scene.volumes import add_volume

    editor = slicer.qMRMLSegmentEditorWidget()
    editor.setMRMLScene(slicer.mrmlScene)

    def start(pixels=VIEW.heads[0], geometry=VIEW.geometry, reference=None):
        return Editing(editor, add_volume(pixels, geometry, "Image"), reference and add_volume(*reference, "Grid"))

    yield start
    editor.setActiveEffect(None)
    editor.removeViewObservations()


def test_apply_takes_the_best_and_another_lesion_gets_its_own_segment(edit):
    editing = edit()
    assert [figure.label for figure in editing.tool.overlay.figures][:2] == ["1", "2"]
    editing.tool.options.apply.click()
    editing.click(18, 30, 0)
    assert [figure.chosen for figure in editing.tool.overlay.figures][:2] == [False, True]
    editing.tool.options.apply.click()
    assert np.array_equal(editing.masks(), [FIRST, SECOND])
    editing.tool.options.candidates.select(0)
    editing.tool.options.level.value = 0.6
    editing.tool.options.apply.click()
    assert np.array_equal(editing.masks(), [segment(VIEW, OutlineSettings(level=0.6)).masks[0], SECOND])


def test_apply_all_is_one_step_to_undo_and_redo(edit):
    editing = edit()
    editing.tool.options.apply_all.click()
    editing.editor.undo()
    assert editing.masks() == []
    editing.editor.redo()
    assert np.array_equal(editing.masks(), [FIRST, SECOND])


def test_the_thesis_method_and_its_constants_are_effect_parameters(edit):
    editing = edit(pixels := breast_view(SPOTS, wall=0).heads[0])
    editing.tool.options.method.setCurrentIndex(1)
    assert editing.tool.options.level.value == 1.2
    editing.tool.options.constants["sigma_pixels"].value = 2
    editing.effect.setParameter("crop_pixels", 30)
    editing.tool.apply()
    expected = segment(pixels, OutlineSettings("thesis", sigma_pixels=2, crop_pixels=30), spacing=(2.5, 2.5)).masks
    assert np.array_equal(editing.masks(), expected)
    editing.effect.setParameter("threshold", "high")
    assert not editing.tool.apply()
    assert "threshold is high, not a number" in editing.tool.message


@pytest.mark.parametrize("overwrite", ["OverwriteAllSegments", "OverwriteNone"])
def test_other_segments_are_overwritten_as_the_editor_says(edit, overwrite):
    editing, other = edit(), disc(20, 70, 30)
    editing.add(other, "other")
    editing.editor.setCurrentSegmentID(editing.segmentation.GetSegmentation().AddEmptySegment())
    editing.node.SetOverwriteMode(getattr(editing.node, overwrite))
    editing.tool.apply()
    assert np.array_equal(editing.masks(), [other if overwrite == "OverwriteNone" else other & ~FIRST, FIRST])


def test_masking_by_segment_and_by_intensity(edit):
    editing, other = edit(), disc(20, 70, 24)
    editing.add(other, "other")
    editing.editor.setCurrentSegmentID(editing.segmentation.GetSegmentation().AddEmptySegment())
    editing.node.SetMaskMode(editing.segmentation.EditAllowedOutsideAllSegments)
    editing.node.SetSourceVolumeIntensityMaskRange(70, 1000)
    editing.node.SourceVolumeIntensityMaskOn()
    editing.tool.apply()
    assert np.array_equal(editing.masks(), [other, FIRST & ~other & (VIEW.heads[0] >= 70)])


def test_a_hidden_segment_is_left_alone_if_the_user_declines(edit):
    editing, before = edit(), disc(20, 60, 8)
    editing.editor.setCurrentSegmentID(segment_id := editing.add(before, "hidden"))
    editing.segmentation.GetDisplayNode().SetSegmentVisibility(segment_id, False)
    editing.effect._answer = editing.effect.NotConfirmed
    editing.tool.apply()
    assert np.array_equal(editing.masks(), [before])


@pytest.mark.parametrize(
    ("shape", "geometry"),
    [
        ((2, 276, 204), Geometry((0.5, 2.5 / 3, 2.5 / 3), (-2.5 / 3, -2.5 / 3, -0.25))),
        ((3, 90, 120), Geometry((7, 2.5, 2.5), (220, 0, -10), (0, -1, 0, 1, 0, 0, 0, 0, 1))),
    ],
    ids=["finer", "turned and thick"],
)
def test_a_segmentation_on_another_grid(edit, shape, geometry):
    from BSGISegmentLib.plane import Plane

    editing = edit(reference=(np.zeros(shape, np.uint8), geometry))
    editing.tool.options.level.value = 0.15
    editing.tool.apply()
    editing.tool.options.level.value = 0.4
    editing.tool.apply()
    assert np.array_equal(editing.masks(), [FIRST])
    assert np.array_equal(
        Plane.of(editing.volume).read_segment(editing.segmentation, editing.editor.currentSegmentID()), FIRST
    )


def test_a_second_picture_in_the_editor_does_not_share_the_first_ones_outlines(edit):
    from bsgi_slicer.scene.segments import outlines_of, segment_masks
    from bsgi_slicer.scene.volumes import add_volume

    editing, second = edit(), add_volume(VIEW.heads[0][::-1], VIEW.geometry, "Second")
    editing.tool.apply()
    editing.editor.setSourceVolumeNode(second)
    assert editing.tool.apply()
    assert np.array_equal(editing.masks(), [FIRST])
    [(_name, mask)] = segment_masks(outlines_of(second), second)
    assert (mask & FIRST[::-1]).sum() > 0.9 * FIRST.sum()


def test_a_segmentation_that_lies_elsewhere_is_left_unchanged(edit):
    editing = edit(reference=(np.zeros((9, 9), np.uint8), Geometry((1, 1), (500, 0, 0))))
    assert not editing.tool.apply()
    assert "outside the segmentation" in editing.tool.message
    assert editing.masks() == []


def test_an_oblique_image_with_unequal_spacing_under_a_transform(edit):
    import slicer
    import vtk

    view = replace(breast_view(SPOTS, pixel_mm=(2.0, 3.0)), geometry=Geometry((2.0, 3.0), (40, -70, 9), OBLIQUE))
    editing, shift = edit(view.heads[0], view.geometry), np.eye(4)
    shift[:3, 3] = (
        4
        * slicer.util.arrayFromVTKMatrix(slicer.app.layoutManager().sliceWidget("Red").mrmlSliceNode().GetXYToRAS())[
            :3, 0
        ]
        * 9
    )
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, shift)
    for node in (editing.volume, editing.segmentation):
        node.SetAndObserveTransformNodeID(transform.GetID())
    editing.click(15, 37, 0)
    editing.tool.apply()
    assert np.array_equal(editing.masks(), segment(view).masks[1:])

    warp = vtk.vtkGridTransform()
    warp.SetDisplacementGridData(grid := vtk.vtkImageData())
    grid.SetDimensions(2, 2, 2), grid.AllocateScalars(vtk.VTK_DOUBLE, 3), grid.GetPointData().GetScalars().Fill(0)
    transform.SetAndObserveTransformToParent(warp)
    assert not editing.tool.apply()
    assert "Harden the transform" in editing.tool.message


@pytest.mark.parametrize(("axis", "view"), [(0, "Red"), (1, "Green"), (2, "Yellow")])
def test_one_slice_of_a_stack_in_any_orientation(edit, axis, view):
    import slicer

    planes = [breast_view(SPOTS, seed=seed).heads[0] for seed in (1, 0, 2)]
    editing = edit(np.stack(planes, axis), Geometry(tuple(np.insert([2.5, 2.5], axis, 6))))
    assert not editing.tool.apply()
    assert "3D volume" in editing.tool.message
    assert editing.masks() == []
    slice_node = slicer.app.layoutManager().sliceWidget(view).mrmlSliceNode()
    for index in (1, 2):
        ijk = np.insert([54, 24], axis, index)[::-1]
        slice_node.JumpSliceByCentering(*(ijk * editing.volume.GetSpacing() * (-1, -1, 1)))
        editing.click(*ijk, view=view)
        editing.tool.apply()
    (mask,) = editing.masks()
    assert np.array_equal(
        np.moveaxis(mask, axis, 0), [0 * FIRST, FIRST, segment(planes[2], spacing=(2.5, 2.5)).masks[1]]
    )
    assert not editing.tool.pick(54, 24, (2 - axis, 3))
    assert "slice is outside" in editing.tool.message


def test_a_view_at_an_angle_to_a_stack_is_refused(edit):
    editing = edit(np.stack([VIEW.heads[0]] * 3), Geometry((2.5, 2.5, 2.5), direction=OBLIQUE))
    editing.click(24, 54, 1)
    assert "at an angle" in editing.tool.message


def test_a_click_in_air_or_in_a_view_of_something_else_changes_nothing(edit):
    import slicer

    editing = edit()
    editing.click(60, 3, 0)
    assert "outside the breast" in editing.tool.message
    view = slicer.app.layoutManager().sliceWidget("Red")
    view.mrmlSliceNode().SetSliceOffset(view.mrmlSliceNode().GetSliceOffset() + 5)
    editing.click(24, 54, 0)
    assert "outside the image" in editing.tool.message
    view.mrmlSliceCompositeNode().SetBackgroundVolumeID(None)
    editing.click(24, 54, 0)
    assert "does not show Image" in editing.tool.message
    assert editing.masks() == []


@pytest.mark.parametrize(
    ("pixels", "message"), [(0 * VIEW.heads[0], "is blank"), (breast_view().heads[0], "No lesion stands out")]
)
def test_a_blank_image_and_a_normal_breast_get_a_message(edit, pixels, message):
    editing = edit(pixels)
    assert not editing.tool.apply()
    assert not editing.tool.apply_all()
    assert message in editing.tool.message
    assert editing.masks() == []


def test_a_level_above_everything_gets_a_message(edit):
    editing = edit()
    editing.effect.setParameter("method", "thesis")
    editing.effect.setParameter("level_thesis", 4.5)
    assert editing.tool.pick(54, 24)
    assert not editing.tool.apply()
    assert "Lower the level" in editing.tool.message


def test_a_pick_outlasts_a_change_of_settings(edit):
    editing = edit()
    editing.click(18, 30, 0)
    editing.effect.setParameter("min_score", 9)
    editing.tool.apply()
    assert np.array_equal(editing.masks(), [SECOND])


def test_changed_pixels_are_searched_again(edit):
    import slicer

    editing = edit()
    slicer.util.updateVolumeFromArray(editing.volume, breast_view([(-10, 90, 16)]).heads[0][None])
    editing.tool.apply()
    assert dice(editing.masks()[0], disc(-10, 90, 16)) > 0.8


def test_each_stage_is_drawn_on_the_image_and_goes_with_the_effect(host, edit):
    editing, pictures = edit(), []
    host.picture_of_view("Red")
    for index in range(4):
        editing.tool.options.stage.setCurrentIndex(index)
        pictures.append(np.array(host.picture_of_view("Red")).astype(int))
    editing.editor.setActiveEffect(None)
    plain = np.array(host.picture_of_view("Red"))
    drawn = [(picture != plain).any(axis=2) for picture in pictures]
    assert len({each.tobytes() for each in drawn}) == 4
    assert (np.ptp(plain, axis=2) == 0).all()
    height, width = drawn[3].shape
    spot = (height / 2 + 20 * height / 230, width / 2 + (60 - 85) * height / 230)
    assert np.argwhere(drawn[3]).mean(axis=0) == pytest.approx(spot, abs=6)


def test_no_main_window_gives_the_same_mask():
    script = """
import numpy as np
from builders.breasts import breast_view
from slicer_host.host import Host
with Host(main_window=False).active() as host, host.checked():
    import slicer, sys
    from bsgi_slicer.scene.segments import add_segmentation, segment_masks
    from bsgi_slicer.scene.views import add_view
    volume = add_view(breast_view(SPOTS), "view")
    editor, outlines = slicer.qMRMLSegmentEditorWidget(), add_segmentation(volume, "outlines")
    editor.setMRMLSegmentEditorNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode"))
    editor.setMRMLScene(slicer.mrmlScene)
    editor.setSegmentationNode(outlines)
    editor.setSourceVolumeNode(volume)
    editor.setActiveEffectByName("BSGI lesion")
    editor.activeEffect().self().tool.apply()
    panel = host.open("BSGISegment")
    panel.receive(volume)
    print(len(panel.logic.results(volume).lesions), np.flatnonzero(segment_masks(outlines, volume)[0][1]).tolist())
""".replace("SPOTS", str(SPOTS))
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.stdout.strip() == f"1 {np.flatnonzero(FIRST).tolist()}", done.stderr
