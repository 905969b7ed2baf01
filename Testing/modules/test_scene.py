"""Images, views and masks keep their pixels and geometry on the way through the scene."""

from dataclasses import fields, replace
from datetime import datetime

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Picture
from scipy.spatial.transform import Rotation

from bsgi.core.flags import Flag
from bsgi.core.image import Geometry, View
from bsgi.errors import InputError


def two_head_view():
    counts = np.random.default_rng(0).poisson(20, (3, 48, 80)).astype(np.float32)
    return View(
        (counts[0], counts[1]),
        Geometry((2.0, 1.5), (10.0, -20.0, 5.0)),
        source="R CC",
        modality="NM",
        patient='007; "é": |',
        side="R",
        view="CC",
        time_frames=np.stack([counts[0] + counts[1] - counts[2], counts[2]]),
        acquired=datetime(2024, 5, 6, 7, 8, 9),
        flags=(Flag("low_counts", "low counts"),),
    )


def reload_scene(folder):
    import slicer

    assert slicer.util.saveScene(str(folder / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(folder / "scene.mrb"))


def test_a_view_comes_back_whole_from_a_saved_scene(host, tmp_path):
    import slicer

    from bsgi_slicer.scene.views import add_view, view_from_node

    view = two_head_view()
    add_view(view, "R CC")
    reload_scene(tmp_path)
    again = view_from_node(slicer.util.getNode("R CC"))
    for each in fields(View):
        np.testing.assert_equal(getattr(again, each.name), getattr(view, each.name), err_msg=each.name)


def test_a_view_that_was_edited_in_slicer_is_its_edited_pixels(host):
    import slicer

    from bsgi_slicer.scene.views import add_view, view_from_node

    node = add_view(two_head_view(), "R CC")
    slicer.util.arrayFromVolume(node)[0, :10] = 0.3
    edited = view_from_node(node)
    assert (len(edited.heads), edited.side, edited.are_counts, edited.time_frames) == (1, "R", False, None)
    assert np.all(edited.heads[0][:10] == np.float32(0.3))


@pytest.mark.parametrize("seed", range(3))
def test_geometry_agrees_with_slicers_own_reader(host, tmp_path, seed):
    import slicer

    from bsgi_slicer.scene.volumes import add_volume, image_from_node

    rng = np.random.default_rng(seed)
    direction = tuple(Rotation.random(rng=rng).as_matrix().ravel())
    geometry = Geometry(tuple(rng.uniform(0.5, 3, 3)), tuple(rng.normal(0, 50, 3)), direction)
    pixels = rng.integers(0, 99, (3, 4, 5))
    written = sitk.GetImageFromArray(pixels.astype(np.int16))
    written.SetSpacing(geometry.spacing_mm[::-1])
    written.SetOrigin(geometry.origin_mm)
    written.SetDirection(direction)
    sitk.WriteImage(written, tmp_path / "oblique.nrrd")
    for node in (slicer.util.loadVolume(str(tmp_path / "oblique.nrrd")), add_volume(pixels, geometry, "ours")):
        image = image_from_node(node)
        np.testing.assert_array_equal(image.pixels, pixels)
        for name, value in vars(geometry).items():
            np.testing.assert_allclose(getattr(image.geometry, name), value, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "spacing"), [((1, 40, 30), (2, 1.5)), ((40, 1, 30), (3, 1.5)), ((40, 30, 1), (3, 2))]
)
def test_a_volume_that_is_thin_along_any_axis_is_the_same_image_and_takes_masks(host, shape, spacing):
    import slicer

    from bsgi_slicer.scene.segments import add_segment, add_segmentation, segment_masks, segmentations_of
    from bsgi_slicer.scene.volumes import image_from_node

    pixels = np.arange(1200, dtype=np.int16).reshape(40, 30)
    node = slicer.util.addVolumeFromArray(pixels.reshape(shape), np.diag([1.5, 2, 3, 1]))
    image = image_from_node(node)
    np.testing.assert_array_equal(image.pixels, pixels)
    assert image.geometry.spacing_mm == spacing
    outlines, masks = add_segmentation(node, "Outlines"), {"first": pixels % 7 == 0, "overlapping": pixels < 300}
    for name, mask in masks.items():
        add_segment(outlines, node, mask, name)
    np.testing.assert_equal(dict(segment_masks(outlines, node)), masks)
    assert segmentations_of(node) == [outlines]


def test_a_picture_is_uncalibrated_until_the_user_sets_its_spacing(host, tmp_path):
    import slicer

    from bsgi_slicer.scene.volumes import image_from_node

    grey = np.random.default_rng(0).integers(0, 255, (20, 30), np.uint8)
    picture = Picture.fromarray(grey).convert("RGB")
    picture.save(tmp_path / "picture.jpg", dpi=(96, 96))
    # As the application loads it; slicer-core has no reader for pictures.
    matrix = np.diag([*sitk.ReadImage(tmp_path / "picture.jpg").GetSpacing(), 1, 1])
    node = slicer.util.addVolumeFromArray(np.asarray(picture)[None], matrix, "picture", "vtkMRMLVectorVolumeNode")
    node.AddDefaultStorageNode(str(tmp_path / "picture.jpg"))
    image = image_from_node(node)
    node.GetStorageNode().SetFileName(str(tmp_path / "picture.nrrd"))
    np.testing.assert_array_equal(image.pixels, grey)
    assert image.geometry.spacing_mm is None
    reload_scene(tmp_path)
    node = slicer.util.getNode("picture")
    assert image_from_node(node).geometry.spacing_mm is None
    node.SetSpacing(0.5, 0.25, 1)
    assert image_from_node(node).geometry.spacing_mm == (0.25, 0.5)


def test_what_is_not_a_2d_image_is_refused_by_name(host):
    import slicer

    from bsgi_slicer.scene.views import view_from_node

    with pytest.raises(InputError, match="Stack is a 3D volume"):
        view_from_node(slicer.util.addVolumeFromArray(np.ones((2, 3, 4), np.uint8), None, "Stack"))
    with pytest.raises(InputError, match="Empty holds no image"):
        view_from_node(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Empty"))


@pytest.mark.parametrize("direction", [np.eye(3), Rotation.from_euler("xz", [90, 180], degrees=True).as_matrix()])
def test_a_spot_at_the_top_left_is_drawn_at_the_top_left_under_its_heatmap(host, direction):
    from bsgi_slicer.scene.display import add_heatmap, show_volume
    from bsgi_slicer.scene.views import add_view

    pixels = np.zeros((48, 80), np.float32)
    pixels[4:9, 5:10] = 50
    view = View((pixels,), replace(two_head_view().geometry, direction=tuple(direction.ravel())))
    node = add_view(view, "Spot")
    node.GetDisplayNode().SetWindowLevelMinMax(0, 50)
    show_volume(node)
    bright = np.asarray(host.picture_of_view("Red")).min(axis=2) > 200
    rows, columns = np.nonzero(bright)
    assert rows.max() < bright.shape[0] / 4 and columns.max() < bright.shape[1] / 4
    show_volume(node, add_heatmap(pixels / 100, node, "Map", "Score", top=1), opacity=1)
    red, _green, blue = np.asarray(host.picture_of_view("Red")).astype(int)[bright].T
    assert np.mean(red - blue > 100) > 0.95


def test_an_outline_is_drawn_only_over_its_own_view(host):
    import slicer

    from bsgi_slicer.scene.display import show_volumes
    from bsgi_slicer.scene.segments import add_segment, add_segmentation
    from bsgi_slicer.scene.views import add_view, head_nodes

    def coloured():
        return [
            bool(np.ptp(np.asarray(host.picture_of_view(name, (100, 60))), axis=2).any()) for name in ("Red", "Yellow")
        ]

    first, second = (add_view(two_head_view(), name) for name in ("First", "Second"))
    show_volumes([(first, None), (second, None)])
    add_segment(add_segmentation(first, "Outlines"), first, np.tri(48, 80), "Lesion")
    assert coloured() == [True, False]
    show_volumes([(second, None), (head_nodes(first)["top"], None)])
    assert coloured() == [False, True]
    slicer.util.setSliceViewerLayers(background=second)  # as Slicer's own controls would
    host.app.processEvents()
    assert coloured() == [False, False]


def test_corrections_overrule_the_file_and_can_be_taken_back(host):
    from bsgi_slicer.scene.views import add_view, correct_view, parts_of, view_from_node

    node = add_view(replace(two_head_view(), flags=(Flag("side_in_doubt", "left or right"),)), "R CC")
    correct_view(node, side="L", dose_mbq=300.0, injected="2024-05-06T07:00:00")
    view = view_from_node(node)
    assert (view.side, view.dose_mbq, view.injected, view.flags) == ("L", 300, datetime(2024, 5, 6, 7), ())
    assert [each.GetName() for each in (node, *parts_of(node))] == [
        "L CC",
        "L CC top",
        "L CC bottom",
        "L CC time frames",
    ]
    correct_view(node, side="", dose_mbq=None)
    assert (view_from_node(node).side, view_from_node(node).dose_mbq, node.GetName()) == ("R", None, "R CC")


@pytest.mark.parametrize("side", [80, 200])
def test_a_file_with_pixels_of_one_millimetre_is_believed_as_by_the_reader(host, tmp_path, side):
    import slicer

    from bsgi.reading import read_view, write_nrrd
    from bsgi_slicer.scene.views import add_view, view_from_node

    path = tmp_path / "view.nrrd"
    write_nrrd(path, np.ones((side, side), np.uint16), Geometry((1.0, 1.0), (-20.5, 3, 0)))
    from_file, by_reader = view_from_node(slicer.util.loadVolume(str(path))), read_view(path)
    assert (from_file.geometry.spacing_mm, from_file.flags) == (by_reader.geometry.spacing_mm, by_reader.flags)
    assert (from_file.geometry.spacing_mm is None) == (side == 80)
    assert view_from_node(add_view(read_view(path, pixel_mm=1), "given")).geometry.spacing_mm == (1, 1)


def test_flags_that_were_stored_as_sentences_get_their_codes(host):
    from bsgi_slicer.scene.records import stored_flags

    sentences = [
        "the view is coded as CC, but the description says MLO",
        "the header gives the side as both L and R",
        "x",
    ]
    flags = stored_flags({"flags": sentences})
    assert (list(flags), [flag.code for flag in flags]) == (sentences, ["view_in_doubt", "side_in_doubt", ""])


def test_a_point_is_removed_before_its_display_node(host):
    """Otherwise Slicer's Data module logs an error."""
    import slicer

    from bsgi_slicer.scene.hierarchy import remove_node

    scene = slicer.mrmlScene
    point = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    point.CreateDefaultDisplayNodes()
    display, left = point.GetDisplayNode(), []
    tag = scene.AddObserver(scene.NodeRemovedEvent, lambda *_event: left.append(scene.IsNodePresent(point)))
    remove_node(point)
    scene.RemoveObserver(tag)
    assert not any(left)
    assert not scene.IsNodePresent(display)
