"""The fields of pictures and of planar DICOM that change what the pixels mean."""

import numpy as np
import PIL.Image
import pydicom
import pydicom.sr
import pytest
import SimpleITK as sitk
from pydicom.data import get_testdata_file

import bsgi
from bsgi.core.flags import has_flag
from bsgi.errors import InputError
from bsgi.reading import Geometry, find_inputs, read_image, read_mask, read_view, write_nrrd
from bsgi.tables import read_table
from bsgi.ultrasound.phantom import sonogram
from builders.nm_dicom import breast, code, item, region, save, write_nm, write_ultrasound

GREY, MASK = sonogram(malignant=True)
# How the pixels are stored so that each EXIF orientation displays them upright.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).T,
    8: lambda a: np.rot90(a, -1),
}


def turned(path, pixels, orientation, **options):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.fromarray(STORED[orientation](pixels)).save(path, exif=exif, **options)
    return path


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_pictures_and_their_masks_are_read_as_they_are_displayed(tmp_path, name, orientation):
    image = read_image(turned(tmp_path / name, GREY, orientation, **({"quality": 100} if "jpg" in name else {})))
    assert np.abs(image.pixels - GREY).max() <= 2
    assert np.array_equal(read_mask(turned(tmp_path / "m.png", MASK, orientation), image), MASK)


def test_a_turned_sonogram_gets_the_score_of_the_upright_one(tmp_path):
    turned(tmp_path / "mask.png", MASK, 1)
    rows = [f"{turned(tmp_path / f'{each}.png', GREY, each).name},mask.png" for each in (1, 3, 6)]
    (tmp_path / "cases.csv").write_text("\n".join(["image,mask", *rows]))
    assert bsgi.predict(tmp_path / "cases.csv", tmp_path / "out.csv", "ultrasound", jobs=1) == {"ok": 3}
    assert len(set(read_table(tmp_path / "out.csv").texts("score"))) == 1


def test_another_programs_nrrd_mask_is_taken_only_where_its_shape_shows_which_way_up_it_is(tmp_path):
    upside_down, on_its_side = (read_image(turned(tmp_path / f"{each}.jpg", GREY, each)) for each in (3, 6))
    sitk.WriteImage(sitk.GetImageFromArray(MASK.astype(np.uint8)), tmp_path / "other.nrrd")
    write_nrrd(tmp_path / "own.nrrd", MASK, upside_down.geometry)
    assert np.array_equal(read_mask(tmp_path / "other.nrrd", on_its_side), MASK)
    assert np.array_equal(read_mask(tmp_path / "own.nrrd", upside_down), MASK)
    with pytest.raises(InputError, match="EXIF orientation"):
        read_mask(tmp_path / "other.nrrd", upside_down)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp", "a.dcm"])
def test_oblong_pixels_need_a_width_and_keep_their_shape(tmp_path, name):
    path = tmp_path / name
    if name == "a.dcm":
        write_ultrasound(path, GREY[None], PixelAspectRatio=[3, 2])
    else:
        PIL.Image.fromarray(GREY).save(path, dpi=(300, 200))
    with pytest.raises(InputError, match=r"1\.5 times as tall"):
        read_image(path)
    for found in (read_image(path, pixel_mm=0.1), read_view(path, pixel_mm=0.1)):
        assert (found.geometry.spacing_mm, found.flags) == (pytest.approx((0.15, 0.1), rel=1e-3), ())


def test_a_tiff_may_have_white_as_zero_or_signed_bytes(tmp_path):
    import tifffile

    for dtype in (np.uint8, np.uint16):
        tifffile.imwrite(tmp_path / "a.tif", ~GREY.astype(dtype), photometric="miniswhite")
        assert np.array_equal(read_image(tmp_path / "a.tif").pixels, GREY)
    tifffile.imwrite(tmp_path / "a.tif", GREY.view(np.int8))
    assert np.array_equal(read_image(tmp_path / "a.tif").pixels, GREY.view(np.int8))


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_colour_is_refused_if_its_top_8_bits_hold_too_little(tmp_path, name):
    colour = np.repeat(GREY[..., None], 3, axis=2).astype(np.uint16)
    sitk.WriteImage(sitk.GetImageFromArray(colour * 257, isVector=True), tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name).pixels, GREY)
    sitk.WriteImage(sitk.GetImageFromArray(colour, isVector=True), tmp_path / name)
    with pytest.raises(InputError, match="16-bit colour"):
        read_image(tmp_path / name)


def test_a_jpegs_preview_is_no_second_frame(tmp_path):
    picture = PIL.Image.fromarray(GREY)
    picture.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[picture.resize((24, 20))])
    assert read_image(tmp_path / "a.jpg").pixels.shape == GREY.shape


def test_a_12_bit_jpeg_is_read():
    path = get_testdata_file("JPGExtended.dcm", download=False)
    view = read_view(path)
    assert np.array_equal(view.heads[0], sitk.GetArrayFromImage(sitk.ReadImage(path))[0])
    assert has_flag(view.flags, "lossy_compression") and not view.are_counts


@pytest.mark.parametrize(
    ("value", "view"),
    [("G-5224", "MLO"), ("G-5220", "ML"), ("399012007", "ML"), ("G-5221", "LM"), ("399300004", "LM"), ("G-5210", "")],
)
def test_the_codes_of_nm_projections(tmp_path, value, view):
    detector = item(ViewCodeSequence=[code(value)])
    assert read_view(write_nm(tmp_path / "a", breast(), DetectorInformationSequence=[detector])).view == view


def test_the_standards_own_meaning_never_contradicts_a_views_code(tmp_path):
    concepts = [*pydicom.sr.codes.cid26.concepts.values(), *pydicom.sr.codes.cid4014.concepts.values()]
    for concept in concepts:
        detector = item(ViewCodeSequence=[code(concept.value, concept.meaning)])
        view = read_view(write_nm(tmp_path / "a", breast(), DetectorInformationSequence=[detector]))
        assert not view.flags, concept


def test_two_views_are_never_averaged_as_if_they_were_two_heads(tmp_path):
    def read(*values):
        detectors = [item(ViewCodeSequence=[code(value)]) for value in values]
        return read_view(write_nm(tmp_path / "a", [breast(), breast(1)], DetectorInformationSequence=detectors))

    assert len(read("G-5220", "G-5221").heads) == 2  # facing each other
    with pytest.raises(InputError, match="different views"):
        read("G-5220", "399162004")


LOOKUP = item(LUTDescriptor=[256, 0, 16], ModalityLUTType="US")
LOOKUP.add_new("LUTData", "US", list(range(0, 512, 2)))


@pytest.mark.parametrize(
    ("elements", "factor", "are_counts"),
    [
        ({"RescaleSlope": "1.000001", "RescaleIntercept": "-0.00001"}, 1, True),
        ({"ModalityLUTSequence": [LOOKUP]}, 2, False),
        ({"RealWorldValueMappingSequence": [item(RealWorldValueSlope=0.5, RealWorldValueIntercept=0)]}, 0.5, False),
        ({"CorrectedImage": ["UNIF", "NRGY"]}, 1, True),
        ({"CorrectedImage": ["UNIF", "SCAT"]}, 1, False),
    ],
)
def test_what_a_gamma_files_values_are(tmp_path, elements, factor, are_counts):
    view = read_view(write_nm(tmp_path / "a", breast(), **elements))
    assert np.array_equal(view.heads[0], factor * breast())
    assert (view.are_counts, not view.flags) == (are_counts, are_counts)


def test_padding_is_not_uptake(tmp_path):
    dataset = pydicom.dcmread(write_nm(tmp_path / "a", np.pad(breast(), 2, constant_values=4095)))
    dataset.add_new("PixelPaddingValue", "US", 4095)
    assert np.array_equal(read_view(save(tmp_path / "a", dataset)).heads[0], np.pad(breast(), 2))


def test_heads_whose_pixel_sizes_were_rounded_differently_are_one_view(tmp_path):
    for head, size in ((1, 2.46), (2, 2.46001)):
        write_nm(tmp_path / str(head), breast(head), SeriesDescription=f"LCC H{head}", PixelSpacing=[size, size])
    (entry,) = find_inputs([tmp_path])
    assert len(entry.read().heads) == 2


def test_an_inverse_presentation_is_applied_once(tmp_path):
    for photometric in ("MONOCHROME1", "MONOCHROME2"):
        path = write_ultrasound(tmp_path / "a", ~GREY[None], photometric, PresentationLUTShape="INVERSE")
        assert np.array_equal(read_image(path).pixels, GREY)


def test_regions_may_differ_by_rounding_but_must_lie_in_the_image(tmp_path):
    regions = [region(0.01), region(0.0100001)]
    regions[0].RegionLocationMaxX1 = GREY.shape[1]
    image = read_image(write_ultrasound(tmp_path / "a", GREY[None], SequenceOfUltrasoundRegions=regions))
    assert image.geometry == Geometry((0.1, 0.1))
    halved = read_image(write_ultrasound(tmp_path / "a", GREY[None, ::2, ::2], SequenceOfUltrasoundRegions=regions))
    assert halved.geometry.spacing_mm is None and has_flag(halved.flags, "regions_outside_image")


def test_a_sound_file_without_an_image_is_named_for_what_it_is(tmp_path):
    report = item(SOPClassUID=pydicom.uid.BasicTextSRStorage, SOPInstanceUID="1.2", Modality="SR")
    with pytest.raises(InputError, match="of the class Basic Text SR"):
        read_image(save(tmp_path / "a", report))
