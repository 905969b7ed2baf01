import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from hypothesis import given, strategies as st
from scipy import ndimage

from bsgi.errors import InputError
from bsgi.reading import Geometry, Image, read_image, read_mask, read_segments, read_view, to_sitk, write_nrrd
from builders.nm_dicom import item, write_nm

ROWS, COLUMNS = np.indices((48, 80))
DISC = np.hypot(ROWS - 12, COLUMNS - 66) < 9
GEOMETRY = Geometry((2.0, 1.5), (10.0, -20.0, 5.0))
IMAGE = Image(np.ones(DISC.shape), GEOMETRY, "image.nrrd")


def picture(path, array):
    PIL.Image.fromarray(np.asarray(array, np.uint8)).save(path)
    return path


def volume(path, image):
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize(
    "array",
    [
        DISC,
        DISC * 255,
        DISC + 1,
        DISC[..., None] * (0, 0, 1),
        DISC[..., None] * (255, 0, 0, 0) + (0, 0, 0, 255),
        DISC[..., None] * (0, 0, 0, 255) + (9, 9, 9, 0),
    ],
)
def test_two_valued_masks_agree_and_their_colour_is_forgotten(tmp_path, array):
    (segment,) = read_segments(picture(tmp_path / "malignant.png", array), IMAGE)
    assert segment.name == "lesion" and np.array_equal(segment.mask, DISC)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("m.jpg", DISC * 255),
        ("m.png", ndimage.gaussian_filter(DISC * 255.0, 1)),
        ("m.png", DISC * 128 + ndimage.binary_erosion(DISC) * 127),
    ],
)
def test_a_blurred_mask_is_refused_with_its_values(tmp_path, name, array):
    with pytest.raises(InputError, match=r"not a sharp mask: it has \d+ values besides 0 \(\d+, .*255\)"):
        read_mask(picture(tmp_path / name, array), IMAGE)


def test_a_probability_map_is_refused(tmp_path):
    write_nrrd(tmp_path / "m.nrrd", DISC * ROWS / 48, GEOMETRY)
    with pytest.raises(InputError, match="not a sharp mask"):
        read_mask(tmp_path / "m.nrrd", IMAGE)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(~DISC * 255, "white on black"), (DISC.T * 255, "is 80 x 48 pixels, and image.nrrd is 48 x 80")],
)
def test_an_inverted_or_misfitting_picture_is_refused(tmp_path, array, cause):
    with pytest.raises(InputError, match=cause):
        read_mask(picture(tmp_path / "m.png", array), IMAGE)


@pytest.mark.parametrize("values", [(1, 2), (128, 255)])
def test_each_label_is_a_segment(tmp_path, values):
    segments = read_segments(picture(tmp_path / "m.png", DISC * values[0] + DISC[:, ::-1] * values[1]), IMAGE)
    assert [segment.name for segment in segments] == [f"label {value}" for value in values]
    assert np.array_equal(segments[1].mask, DISC[:, ::-1])


def test_an_empty_mask_is_one_empty_segment(tmp_path):
    (segment,) = read_segments(picture(tmp_path / "m.png", DISC * 0), IMAGE)
    assert not segment.mask.any()


def shifted(mm):
    mask = to_sitk(DISC, GEOMETRY)
    mask.SetOrigin(np.add(mask.GetOrigin(), mm).tolist())
    return mask


@pytest.mark.parametrize("name", ["m.nrrd", "m.nii.gz"])
def test_rounding_and_cropping_do_not_matter(tmp_path, name):
    for mask in (shifted(1e-5), shifted(0)[50:78, 2:30, :]):
        assert np.array_equal(read_mask(volume(tmp_path / name, mask), IMAGE), DISC)


@pytest.mark.parametrize("mm", [(500, 0, 0), (0, 0, 500), (0.7, 0, 0), (15, 0, 0)])
def test_a_mask_elsewhere_is_refused_with_both_geometries(tmp_path, mm):
    with pytest.raises(InputError, match=r"Mask: 1 x 48 x 80, .*origin.*Image: 48 x 80, .*origin \(10, -20, 5\)"):
        read_mask(volume(tmp_path / "m.nrrd", shifted(mm)), IMAGE)


def test_a_mask_with_other_pixels_is_not_resampled(tmp_path):
    write_nrrd(tmp_path / "image.nrrd", ROWS, Geometry((2.0, 2.0)))
    write_nrrd(tmp_path / "m.nrrd", DISC, Geometry((1.0, 1.0)))
    with pytest.raises(InputError, match="does not lie on the grid"):
        read_mask(tmp_path / "m.nrrd", read_image(tmp_path / "image.nrrd"))


@given(st.permutations([0, 1, 2]), st.lists(st.booleans(), min_size=3, max_size=3), st.sampled_from([1, 4]))
def test_a_mask_stored_any_way_round_with_a_matching_header(tmp_path_factory, order, flips, slices):
    truth = np.random.default_rng(0).random((slices, 5, 6)) < 0.5
    turn = sitk.VersorTransform((0.6, 0.0, 0.8), 0.4).GetMatrix()
    folder, geometry = tmp_path_factory.mktemp("mask"), Geometry((3.0, 2.0, 1.5), (10.0, -20.0, 5.0), turn)
    write_nrrd(folder / "image.nrrd", truth * 7.0, geometry)
    stored = volume(folder / "m.nrrd", sitk.PermuteAxes(sitk.Flip(to_sitk(truth, geometry), flips), order))
    assert np.array_equal(read_mask(stored, read_image(folder / "image.nrrd")), truth.squeeze())


def test_overlapping_segments_keep_their_names_and_pixels(tmp_path):
    other, band = DISC[:, ::-1], ROWS == 12
    keys = {}
    for index, (name, layer, value) in enumerate([("Läsion", 0, 1), ("node", 0, 2), ("band", 1, 1)]):
        keys |= {
            f"Segment{index}_Name": name,
            f"Segment{index}_Layer": str(layer),
            f"Segment{index}_LabelValue": str(value),
        }
    layers = np.stack([DISC + 2 * other, band], axis=-1)[None].astype(np.uint8)
    write_nrrd(tmp_path / "m.seg.nrrd", layers, GEOMETRY, keys)
    segments = read_segments(tmp_path / "m.seg.nrrd", IMAGE)
    assert [segment.name for segment in segments] == ["Läsion", "node", "band"]
    assert np.array_equal([segment.mask for segment in segments], [DISC, other, band])
    assert np.array_equal(read_mask(tmp_path / "m.seg.nrrd", IMAGE), DISC | other | band)
    write_nrrd(tmp_path / "m.seg.nrrd", layers, GEOMETRY, keys | {"Segment2_Layer": "2"})
    with pytest.raises(InputError, match="layer that the file does not have"):
        read_segments(tmp_path / "m.seg.nrrd", IMAGE)


@pytest.mark.parametrize(("drawn_mm", "pixel_mm"), [(1.0, None), (0.1, None), (1.0, 0.1), (0.2, 0.1)])
def test_a_picture_takes_a_mask_drawn_before_or_after_calibration(tmp_path, drawn_mm, pixel_mm):
    image = read_image(picture(tmp_path / "image.png", ROWS), pixel_mm)
    write_nrrd(tmp_path / "m.nrrd", DISC, Geometry((drawn_mm, drawn_mm)))
    assert np.array_equal(read_mask(tmp_path / "m.nrrd", image), DISC)


def test_a_mask_drawn_where_itk_puts_a_gamma_image(tmp_path):
    detector = item(ImageOrientationPatient=[1, 0, 0, 0, 0, -1], ImagePositionPatient=[-100, 30, 200])
    path = write_nm(tmp_path / "view.dcm", ROWS, DetectorInformationSequence=[detector])
    mask = sitk.GetImageFromArray(DISC[None].astype(np.uint8))
    mask.CopyInformation(sitk.ReadImage(path))
    assert mask.GetOrigin() == (-100, 30, 200)
    assert np.array_equal(read_mask(volume(tmp_path / "m.nrrd", mask), read_view(path)), DISC)
