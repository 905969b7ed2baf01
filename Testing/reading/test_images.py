import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from bsgi.errors import InputError
from bsgi.reading import Geometry, grey_and_colour, read_image, read_view, to_sitk, write_nrrd
from builders.nm_dicom import breast, region, write_nm, write_ultrasound

GREY = np.random.default_rng(0).integers(0, 256, (40, 30), dtype=np.uint8)
RGB = np.repeat(GREY[..., None], 3, axis=2)


def saved(path, array, mode=None):
    picture = PIL.Image.fromarray(array)
    (picture.convert(mode) if mode else picture).save(path)
    return path


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_a_picture_is_the_same_in_every_mode(tmp_path, mode):
    image = read_image(saved(tmp_path / "a.png", GREY, mode))
    assert np.array_equal(image.pixels, GREY)
    assert (image.geometry.spacing_mm, image.colour) == (None, None)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_sixteen_bits_are_kept(tmp_path, name):
    deep = GREY.astype(np.uint16) * 200
    assert np.array_equal(read_image(saved(tmp_path / name, deep)).pixels, deep)


def test_the_format_is_told_by_content(tmp_path):
    ramp = np.tile(np.arange(0, 240, 8, dtype=np.uint8), (40, 1))
    path = saved(tmp_path / "a.jpg", ramp).rename(tmp_path / "a.png")
    assert np.abs(read_image(path).pixels - ramp).max() <= 3


@pytest.mark.parametrize("tint", [(1, 1, 1), (0.8, 0.95, 1.2), (1.15, 1, 0.75)])
def test_doppler_is_colour_and_a_tint_is_not(tint):
    picture = (RGB * tint).clip(0, 255).astype(np.uint8)
    assert grey_and_colour(picture)[1] is None
    picture[10:14, 5:9], picture[20, 20] = (170, 20, 20), (10, 40, 160)
    assert np.count_nonzero(grey_and_colour(picture)[1]) == 17


def test_a_colour_mapped_picture_is_no_view(tmp_path):
    heat = np.clip(breast()[..., None] * 4.0 - (0, 150, 255), 0, 255).astype(np.uint8)
    with pytest.raises(InputError, match="screenshot"):
        read_view(saved(tmp_path / "heat.png", heat))


def test_ultrasound_colour_spaces_agree_and_regions_calibrate(tmp_path):
    subsampled = np.stack([GREY[:, ::2], GREY[:, 1::2], *np.full((2, 40, 15), 128, np.uint8)], axis=2)
    ramp = (np.arange(256, dtype="<u2") * 257).tobytes()
    palette = {
        f"{name}PaletteColorLookupTable{part}": value
        for name in ("Red", "Green", "Blue")
        for part, value in (("Descriptor", [256, 0, 16]), ("Data", ramp))
    }
    variants = {
        "MONOCHROME2": (GREY, {}),
        "MONOCHROME1": (255 - GREY, {}),
        "RGB": (RGB, {}),
        "YBR_FULL_422": (RGB, {"PixelData": subsampled.tobytes()}),
        "PALETTE COLOR": (GREY, palette),
    }
    regions = [region(0.01), region(0.5, spatial_format=3, units=4)]
    for photometric, (pixels, extra) in variants.items():
        path = write_ultrasound(
            tmp_path / "us", pixels[None], photometric, SequenceOfUltrasoundRegions=regions, **extra
        )
        image = read_image(path)
        assert image.pixels == pytest.approx(GREY, abs=1e-3), photometric
        assert (image.geometry.spacing_mm, image.modality) == ((0.1, 0.1), "US")


@pytest.mark.parametrize(
    ("regions", "spacing"), [([], None), ([region(0.01, 0.02)], (0.2, 0.1)), ([region(0.01), region(0.02)], None)]
)
def test_ultrasound_pixel_size_is_never_guessed(tmp_path, regions, spacing):
    path = write_ultrasound(tmp_path / "us", GREY[None], SequenceOfUltrasoundRegions=regions)
    assert read_image(path).geometry.spacing_mm == spacing


def test_a_clip_needs_a_frame(tmp_path):
    clip = np.stack([GREY, GREY // 2, GREY // 3])
    first, *others = map(PIL.Image.fromarray, clip)
    first.save(tmp_path / "clip.tif", save_all=True, append_images=others)
    for path in (write_ultrasound(tmp_path / "clip.dcm", clip), tmp_path / "clip.tif"):
        assert np.array_equal(read_image(path, frame=2).pixels, clip[1])
        with pytest.raises(InputError, match="has 3 frames"):
            read_image(path)
        with pytest.raises(InputError, match="no frame 4"):
            read_image(path, frame=4)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz", "a.nii"])
@pytest.mark.parametrize("thin", [None, 0, 1, 2])
def test_one_slice_is_the_same_image_along_any_axis_and_keeps_its_place(tmp_path, name, thin):
    spacing = [0.5, 0.25] if thin is None else np.insert([0.5, 0.25], thin, 3).tolist()
    stored = sitk.GetImageFromArray(GREY if thin is None else np.expand_dims(GREY, thin))
    stored.SetSpacing(spacing[::-1])
    stored.SetOrigin((10, -20, 5)[: stored.GetDimension()])
    sitk.WriteImage(stored, tmp_path / name)
    image = read_image(tmp_path / name)
    assert np.array_equal(image.pixels, GREY) and image.geometry.spacing_mm == (0.5, 0.25)
    corner = stored.TransformIndexToPhysicalPoint([size - 1 for size in stored.GetSize()])
    ours = to_sitk(image.pixels, image.geometry).TransformIndexToPhysicalPoint((29, 39, 0))
    assert ours[: len(corner)] == pytest.approx(corner)


def test_an_rgb_volume_of_one_slice_is_a_grey_image(tmp_path):
    write_nrrd(tmp_path / "rgb.nrrd", RGB[None], Geometry((1.0, 0.5, 0.5)))
    image = read_image(tmp_path / "rgb.nrrd")
    assert np.array_equal(image.pixels, GREY) and image.geometry.spacing_mm == (0.5, 0.5)


@pytest.mark.parametrize(
    "geometry", [Geometry(), Geometry((2.0, 3.0), (5.0, -7.0, 9.0), (0.0, 1.0, 0.0, 0.0, 0.0, -1.0, -1.0, 0.0, 0.0))]
)
def test_nrrd_round_trips_with_equal_bytes(tmp_path, geometry):
    paths = [tmp_path / "Données 乳腺" / name for name in ("a.nrrd", "b.nrrd")]
    for path in paths:
        write_nrrd(path, GREY / np.float32(7), geometry)
    image = read_image(paths[0])
    assert np.array_equal(image.pixels, GREY / np.float32(7)) and image.geometry == geometry
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_a_nrrd_that_states_no_spacing_is_uncalibrated(tmp_path):
    header = b"NRRD0004\ntype: uchar\ndimension: 2\nsizes: 30 40\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + GREY.tobytes())
    view = read_view(tmp_path / "a.nrrd")
    assert view.geometry.spacing_mm is None and view.are_counts


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones((3, 4, 5)), "3D volume"),
        (np.full((4, 5), np.nan), "not finite"),
        (np.ones((1, 4, 5, 2)), "has 2 frames"),
        (np.ones((4, 5), complex), "complex"),
    ],
)
def test_what_is_no_planar_image_is_refused(tmp_path, array, cause):
    write_nrrd(tmp_path / "a.nrrd", array, Geometry())
    with pytest.raises(InputError, match=cause):
        read_view(tmp_path / "a.nrrd")


def test_finding_and_reading_need_only_what_slicer_bundles(tmp_path):
    write_nm(tmp_path / "view.dcm", [breast(0), breast(1)])
    script = (
        "import sys; from bsgi.reading import find_inputs; find_inputs(sys.argv[1:])[0].read();"
        "print({'pandas', 'torch', 'skimage', 'sklearn', 'click', 'filelock', 'SimpleITK'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "set()"


@pytest.mark.parametrize("kind", [bool, np.uint8, np.float32, ">f8"])
@pytest.mark.parametrize("spacing", [None, (0.7, 1 / 3)])
def test_a_plane_is_written_as_itk_writes_it(tmp_path, kind, spacing):
    plane, keys = np.arange(12).reshape(4, 3).T.astype(kind), {"note": "Données\\n\non two lines"}
    geometry = Geometry(spacing, (1e-7, -2.5, 30.0), (0.6, 0.0, -0.8, 0.8, 0.0, 0.6, 0.0, -1.0, 0.0))
    write_nrrd(tmp_path / "ours.nrrd", plane, geometry, keys)
    write_nrrd(tmp_path / "itk.nrrd", plane.astype(plane.dtype.name)[None], geometry, keys)
    ours, theirs = (sitk.ReadImage(tmp_path / f"{name}.nrrd") for name in ("ours", "itk"))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(ours), sitk.GetArrayFromImage(theirs), strict=True)
    for part in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(ours, part)() == pytest.approx(getattr(theirs, part)(), abs=1e-15)
    assert ours.GetMetaDataKeys() == theirs.GetMetaDataKeys()
    assert ours.GetMetaData("note") == theirs.GetMetaData("note")


@pytest.mark.parametrize(("kind", "filled", "encoding"), [("u1", 9, b"gzip"), ("i2", 0, b"gzip"), (">f4", 9, b"raw")])
def test_masks_and_sparse_maps_are_compressed_and_noise_is_not(tmp_path, kind, filled, encoding):
    volume = np.random.default_rng(0).integers(1, 200, (9, 8, 10)).astype(kind)[:, ::-1]
    volume[filled:, :, :-1] = 0
    write_nrrd(tmp_path / "a.nrrd", volume, Geometry((1.0, 0.5, 0.5)))
    assert b"encoding: " + encoding in (tmp_path / "a.nrrd").read_bytes()
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nrrd")), volume)
