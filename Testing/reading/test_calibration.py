"""The spacing of 1 mm that writers use when they are given none."""

import numpy as np
import pytest
import SimpleITK as sitk

from bsgi.errors import InputError
from bsgi.reading import Geometry, read_image, read_mask, read_view, without_placeholder_size, write_nrrd
from bsgi.reading.calibration import PLACEHOLDER
from builders.nm_dicom import write_nm


def saved(path, shape=(64, 80), spacing=1.0):
    """A square of ones in a corner, turned and moved."""
    array = np.zeros(shape, np.uint16)
    array[..., 5:12, 8:20] = 1
    image = sitk.GetImageFromArray(array.reshape(-1, *shape[-2:]))
    image.SetSpacing([spacing] * 3)
    image.SetOrigin((10, -20, 5))
    image.SetDirection((0.6, -0.8, 0, 0.8, 0.6, 0, 0, 0, 1))
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz"])
@pytest.mark.parametrize(
    ("shape", "calibrated", "flag"),
    [((64, 80), False, PLACEHOLDER), ((480, 480), False, PLACEHOLDER), ((160, 240), True, None)],
)
def test_a_view_has_1_mm_pixels_only_if_it_is_placed_and_spans_a_cameras_field(tmp_path, name, shape, calibrated, flag):
    view = read_view(saved(tmp_path / name, shape))
    assert (view.geometry.spacing_mm is not None, view.flags) == (calibrated, (flag,) if flag else ())
    assert without_placeholder_size(view).flags == view.flags


def test_the_users_1_mm_and_any_other_size_are_believed(tmp_path):
    given, other = (
        read_view(saved(tmp_path / "a.nrrd"), pixel_mm=1),
        read_view(saved(tmp_path / "b.nrrd", spacing=1.01)),
    )
    assert (given.geometry.spacing_mm, given.flags) == ((1, 1), ())
    assert (other.geometry.spacing_mm, other.flags) == (pytest.approx((1.01, 1.01)), ())


@pytest.mark.parametrize(
    ("shape", "modality", "calibrated"),
    [
        ((64, 80), "", True),
        ((64, 80), "MR", True),
        ((3, 64, 80), "NM", True),
        ((64, 80), "NM", False),
        ((200, 200), "US", False),
    ],
)
def test_a_placed_image_keeps_1_mm_unless_it_is_known_to_be_gamma_or_ultrasound(tmp_path, shape, modality, calibrated):
    image = read_image(saved(tmp_path / "a.nrrd", shape), modality=modality)
    assert (image.geometry.spacing_mm is not None, image.flags) == (calibrated, () if calibrated else (PLACEHOLDER,))


def test_a_converters_dicom_is_no_better(tmp_path):
    path = write_nm(tmp_path / "a.dcm", [np.ones((64, 80))], PixelSpacing=[1, 1])
    assert read_view(path).geometry.spacing_mm is None and read_image(path).geometry.spacing_mm is None


def test_what_is_written_for_the_view_lies_on_its_files_grid(tmp_path):
    view = read_view(saved(tmp_path / "a.nrrd"))
    write_nrrd(tmp_path / "mask.nrrd", view.heads[0] > 0, view.geometry)
    source, mask = (sitk.ReadImage(tmp_path / name) for name in ("a.nrrd", "mask.nrrd"))
    assert mask.IsSameImageGeometryAs(source)
    assert np.array_equal(read_mask(tmp_path / "mask.nrrd", view), view.heads[0])


@pytest.mark.parametrize("pixel_mm", [None, 2.46])
def test_a_mask_drawn_on_the_file_fits_whatever_size_is_then_given(tmp_path, pixel_mm):
    view = read_view(saved(tmp_path / "a.nrrd"), pixel_mm=pixel_mm)
    assert np.array_equal(read_mask(saved(tmp_path / "mask.nii.gz"), view), view.heads[0])
    if pixel_mm:
        with pytest.raises(InputError, match="does not lie on the grid"):
            read_mask(saved(tmp_path / "other.nrrd", spacing=1.5), view)


@pytest.mark.parametrize("origin", [(0, 0, 0), (12, 30, 0)], ids=["as written", "cropped"])
@pytest.mark.parametrize("shape", [(160, 240), (9, 30, 30)])
@pytest.mark.parametrize("modality", ["", "gamma", "mri"])
def test_1_mm_at_the_origin_is_never_believed(tmp_path, origin, shape, modality):
    write_nrrd(tmp_path / "a.nrrd", np.ones(shape), Geometry((1,) * len(shape), origin))
    image = read_image(tmp_path / "a.nrrd", modality=modality)
    assert (image.geometry.spacing_mm, image.flags) == (None, (PLACEHOLDER,))


def test_a_cameras_own_file_may_have_pixels_of_1_mm(tmp_path):
    own = write_nm(tmp_path / "a", np.ones((160, 240)), PixelSpacing=[1, 1])
    copy = write_nm(tmp_path / "b", np.ones((160, 240)), PixelSpacing=[1, 1], ImageType=["DERIVED", "SECONDARY"])
    for read in (read_view, read_image):
        assert [read(path).geometry.spacing_mm for path in (own, copy)] == [(1, 1), None]
