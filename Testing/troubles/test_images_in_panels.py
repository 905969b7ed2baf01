"""Images that trip up similar tools, as they reach the panels."""

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from bsgi.reading import Geometry
from bsgi.simulation import simulate_patient
from builders.nm_dicom import breast, window, write_nm

PIXELS = np.random.default_rng(0).integers(20, 220, (40, 30)).astype(np.uint8)
LESION = np.hypot(*(np.indices(PIXELS.shape) - np.array([18, 12])[:, None, None])) <= 8


def measured(host, volume, mask, preset=""):
    """The row that BSGIReceptor's Measure gives, and what the panel says."""
    from bsgi_slicer.scene.segments import add_segment, add_segmentation

    panel = host.open("BSGIReceptor")
    add_segment(add_segmentation(volume, "outlines"), volume, mask, "lesion")
    panel.receive(volume)
    panel.parameters.set("Preset", preset)
    panel.lesions.measure_button.click()
    panel.lesions.status.job.wait()
    return panel.lesions.measured.rows[0], panel.lesions.status.text


def test_a_slice_along_any_axis_has_the_same_features(host):
    import slicer

    results = []
    for axis in range(3):
        volume = slicer.util.addVolumeFromArray(np.expand_dims(PIXELS, axis))
        volume.SetSpacing(0.5, 0.5, 0.5)
        results.append(measured(host, volume, LESION, "ibsi")[0].features)
    assert results[0]["shape_area_mm2"] == pytest.approx(LESION.sum() / 4, rel=0.02)
    assert results[1:] == [pytest.approx(results[0], nan_ok=True)] * 2


def test_a_picture_agrees_in_four_modes_and_doppler_is_flagged(host, tmp_path):
    import slicer

    def load(picture, name):
        """Through ITK, as the application does; slicer-core has no reader for pictures."""
        picture.save(path := tmp_path / f"{name}.png")
        voxels = sitk.GetArrayFromImage(sitk.ReadImage(path))[None]
        kind = "vtkMRMLVectorVolumeNode" if voxels.ndim == 4 else "vtkMRMLScalarVolumeNode"
        node = slicer.util.addVolumeFromArray(voxels, None, name, kind)
        node.AddDefaultStorageNode(str(path))
        return node

    grey = Image.fromarray(PIXELS)
    host.open("BSGIReceptor").tabs.currentIndex = 1  # Ultrasound
    first, *others = (measured(host, load(grey.convert(mode), mode), LESION) for mode in ("L", "RGB", "RGBA", "P"))
    for row, said in others:
        assert row.features == pytest.approx(first[0].features, nan_ok=True)
        assert "colour" not in said
    doppler = np.array(grey.convert("RGB"))
    doppler[15:21, 9:15] = 230, 20, 10
    assert "colour" in measured(host, load(Image.fromarray(doppler), "doppler"), LESION)[1].lower()


def test_few_counts_keep_their_texture_and_bins_too_wide_are_named(host):
    from bsgi_slicer.scene.volumes import add_volume

    counts = PIXELS % 9
    row, _ = measured(host, add_volume(counts, Geometry((2.5, 2.5)), "counts"), LESION)
    assert row.features["glcm_contrast"] > 1
    row, said = measured(host, add_volume(counts, Geometry((2.5, 2.5)), "again"), LESION, "pyradiomics")
    assert row.features is None
    assert "grey level" in said and "25" in said


def test_heads_are_named_scatter_is_left_out_and_tomography_is_refused(host, tmp_path):
    import slicer

    from bsgi_slicer.scene.loading import load_views
    from bsgi_slicer.scene.views import head_nodes

    peak, scatter = np.stack([breast(0), breast(1)]), np.stack([breast(2, counts=90), breast(3, counts=90)])
    windows = [window(108, 125, "scatter"), window(126, 154, "Tc-99m")]
    write_nm(tmp_path / "planar.dcm", np.stack([scatter, peak])[:, :, None], EnergyWindowInformationSequence=windows)
    for kind in ("TOMO", "RECON TOMO"):
        write_nm(tmp_path / f"{kind}.dcm", peak, ImageType=["ORIGINAL", "PRIMARY", kind, "EMISSION"])
    loading = load_views([tmp_path]).wait()
    (node,) = loading.nodes
    counts = {name: slicer.util.arrayFromVolume(head).sum() for name, head in head_nodes(node).items()}
    assert counts == {"top": peak[0].sum(), "bottom": peak[1].sum()}
    assert len(loading.problems) == 2 and all("tomogra" in problem.lower() for problem in loading.problems)


def test_a_view_with_a_bare_header_loads_and_is_given_its_side_and_view(host, tmp_path):
    from bsgi_slicer.scene.views import view_from_node

    panel = host.open("BSGIDetect")
    (node,) = panel.logic.load(write_nm(tmp_path / "bare.dcm", breast(), DetectorInformationSequence=[]))
    panel.refresh()
    for column, value in (("Side", "L"), ("View", "MLO")):
        box = panel.study.table.control(node, column)
        assert not box.currentData
        box.setCurrentIndex(box.findData(value))
    assert (view_from_node(node).side, view_from_node(node).view) == ("L", "MLO")


@pytest.mark.parametrize(
    ("stored", "frames", "header", "shown"),
    [(100, 1, {}, 100), (100, 1, {"RescaleSlope": 0.5, "RescaleIntercept": 0}, 50), (40_000, 8, {}, 320_000)],
)
def test_the_volume_is_scaled_once_and_does_not_overflow(host, tmp_path, stored, frames, header, shown):
    import slicer

    path = write_nm(tmp_path / "view.dcm", np.full((1, 1, frames, 16, 16), stored), **header)
    (node,) = host.open("BSGIDetect").logic.load(path)
    assert np.unique(slicer.util.arrayFromVolume(node)).tolist() == [shown]


def test_an_inverted_image_and_a_ct_slice_get_a_reason_and_no_score(host):
    from bsgi_slicer.scene.volumes import add_volume
    from BSGIDetectLib.results import result_of

    view = simulate_patient(3, 0, camera="dilon")[0].view
    counts, body = view.heads[0], np.hypot(*np.indices((96, 96)) - 48) < 40
    ct = np.where(body, 40, -1000) + np.random.default_rng(0).normal(0, 12, body.shape)
    images = {"sound": counts, "inverted": counts.max() - counts, "CT": ct.astype(np.int16)}
    panel = host.open("BSGIDetect")
    nodes = [add_volume(pixels, view.geometry, name) for name, pixels in images.items()]
    for node in nodes:
        panel.logic.add_volume(node)
    panel.logic.run()
    assert [result_of(node)["status"] for node in nodes] == ["ok", "unsuitable", "unsuitable"]
    for node in nodes[1:]:
        (row,) = (row for row in panel.results.rows if node.GetName() in row.cells[0])
        assert row.score is None and result_of(node)["reason"] in panel.results.flags.text
