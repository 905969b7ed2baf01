"""A folder of slices as one image."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from bsgi.errors import InputError
from bsgi.mri.finding import find_exam
from bsgi.reading import Geometry, find_inputs, from_sitk, read_image, read_mask, write_nrrd
from bsgi.reading.dce.finding import exam_of_phases
from builders.mr_dicom import write_series

VOLUMES = np.random.default_rng(0).integers(0, 900, (3, 5, 8, 6))
SAGITTAL = Geometry((2.0, 1.0, 1.0), (-30.0, 10.0, 4.0), (0.0, 0.0, -1.0, 1.0, 0.0, 0.0, 0.0, -1.0, 0.0))


def test_a_series_is_the_volume_that_itk_reads_and_takes_a_mask_from_beside_it(tmp_path):
    write_series(tmp_path, VOLUMES[:1], SAGITTAL, 4, "post")
    voxels, geometry = from_sitk(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path))))
    write_nrrd(tmp_path / "mask.nrrd", voxels > 450, geometry)
    image = read_image(tmp_path)
    assert np.array_equal(image.pixels, voxels) and image.geometry == geometry
    assert (image.modality, image.stored_type, image.flags) == ("MR", "uint16", ())
    assert np.array_equal(read_mask(tmp_path / "mask.nrrd", image), VOLUMES[0] > 450)


def test_rescaling_is_applied(tmp_path):
    write_series(tmp_path, VOLUMES[:1], SAGITTAL, 4, "", Modality="CT", RescaleSlope=0.5, RescaleIntercept=-100)
    image = read_image(tmp_path)
    assert np.array_equal(image.pixels, VOLUMES[0] / 2 - 100) and (image.modality, image.stored_type) == ("CT", "")


def test_several_series_are_named(tmp_path):
    for number, name in ((3, "pre"), (4, "post")):
        write_series(tmp_path / name, VOLUMES[:1], SAGITTAL, number, name)
    with pytest.raises(InputError, match=r"2 series: 3 \(pre\), 4 \(post\)"):
        read_image(tmp_path)


def test_a_series_of_several_time_points_needs_a_frame(tmp_path):
    write_series(tmp_path, VOLUMES, SAGITTAL, 4, "dynamic")
    assert np.array_equal(read_image(tmp_path, frame=2).pixels, VOLUMES[1])
    for frame in (None, 0, 4):
        with pytest.raises(InputError, match="from 1 to 3"):
            read_image(tmp_path, frame=frame)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda paths: paths[2].unlink(), "1 slice is missing"),
        (lambda paths: paths[-1].write_bytes(paths[-1].read_bytes()[:420]), "cut short"),
        (lambda paths: paths[-1].write_bytes(paths[-1].read_bytes()[:-9]), "damaged or incomplete"),
        (lambda paths: paths[-1].rename(paths[-1].with_suffix(".dcm")).write_bytes(b""), "is empty"),
        (lambda paths: [path.unlink() for path in paths[1:]], "a single slice"),
        (lambda paths: [path.unlink() for path in paths], "no MR or CT slices"),
    ],
)
def test_a_series_that_is_not_whole_is_refused(tmp_path, spoil, cause):
    spoil(write_series(tmp_path, VOLUMES[:1], SAGITTAL, 4, "post"))
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("read", [read_image, find_exam, lambda path: exam_of_phases([path] * 3)])
def test_a_packed_exam_is_to_be_unpacked(tmp_path, kind, read):
    write_series(tmp_path / "exam", VOLUMES, SAGITTAL, 4, "dynamic")
    packed = tmp_path / shutil.make_archive(tmp_path / "download" / "exam", kind, tmp_path / "exam")
    for path in (packed, packed.parent):
        assert "Unpack it" in find_inputs([path])[0].problem
        with pytest.raises(InputError, match="Unpack it"):
            read(path)
