"""The fields of NRRD and NIfTI headers that change what the voxels mean."""

import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import bsgi
from bsgi.errors import InputError
from bsgi.features.cases import extract_table
from bsgi.reading import Geometry, read_image, read_mask, read_segments, to_sitk, write_nrrd
from bsgi.reading.volumes import ascii_folder
from builders.volume_files import sform_of, write_nifti, write_raw_nrrd

TIMES = np.random.default_rng(0).integers(0, 250, (3, 4, 5, 6), dtype=np.uint8)
VOLUME = TIMES[1]
IN_RAS = "space: RAS\nspace directions: (2,0,0) (0,3,0) (0,0,4)"
RAS_AS_LPS = (-1, 0, 0, 0, -1, 0, 0, 0, 1)


@pytest.mark.parametrize(("unit", "size"), [("mm", 0.1), ("cm", 0.01), ("microns", 100), ("µm", 100), ("m", 1e-4)])
def test_an_area_is_the_same_in_any_unit(tmp_path, unit, size):
    fields = f'space dimension: 2\nspace directions: ({size},0) (0,{size})\nspace units: "{unit}" "{unit}"'
    fields += f"\nspace origin: ({20 * size},0)"
    mask = np.pad(np.ones((30, 40), np.uint8), 10)
    write_raw_nrrd(tmp_path / "a.nrrd", np.random.default_rng(0).integers(0, 99, mask.shape, dtype=np.uint8), fields)
    write_nrrd(tmp_path / "m.nrrd", mask, Geometry((0.1, 0.1), (2, 0, 0)))
    (tmp_path / "cases.csv").write_text("image,mask\na.nrrd,m.nrrd\n")
    (row,) = extract_table(tmp_path / "cases.csv", tmp_path / "out.csv", "ultrasound", jobs=1)
    assert row["shape_pixel_area_mm2"] == pytest.approx(12)


@pytest.mark.parametrize(
    ("fields", "spacing"),
    [
        ('spacings: 0.2 3 0.004\nunits: "cm" "mm" "m"', (4, 3, 2)),
        ('spacings: 2 3 4\nunits: "pixel" "pixel" "pixel"', None),
        ("spacings: 2 3 nan", None),
        ("axis mins: 0 0 0\naxis maxs: 9 9 9", None),
    ],
)
def test_the_units_of_each_axis_are_applied_and_a_missing_spacing_is_not_made_up(tmp_path, fields, spacing):
    found = read_image(write_raw_nrrd(tmp_path / "a.nrrd", VOLUME, fields)).geometry.spacing_mm
    assert found == (spacing and pytest.approx(spacing))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (f'{IN_RAS}\nspace units: "Hz" "Hz" "Hz"', "the unit 'Hz'"),
        (IN_RAS.replace("(0,3,0)", "(1,3,0)"), "not at right angles"),
        (f"{IN_RAS}\nold min: 0\nold max: 1000", "quantised"),
    ],
)
def test_what_cannot_be_applied_to_a_nrrd_is_named(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        read_image(write_raw_nrrd(tmp_path / "a.nrrd", VOLUME, fields))


@pytest.mark.parametrize(
    ("array", "fields"),
    [
        (TIMES, f"{IN_RAS} none\nkinds: domain domain domain time"),
        (TIMES, f"{IN_RAS} none\nkinds: space space space list"),
        (TIMES, f"{IN_RAS} none"),
        (np.moveaxis(TIMES, 0, -1), IN_RAS.replace("(2,", "none (2,") + "\nkinds: list domain domain domain"),
        (TIMES, "space: RAST\nspace directions: (2,0,0,0) (0,3,0,0) (0,0,4,0) (0,0,0,60)"),
    ],
)
def test_frame_chooses_along_any_time_axis_of_a_nrrd(tmp_path, array, fields):
    path = write_raw_nrrd(tmp_path / "a.nrrd", array, fields)
    image = read_image(path, frame=2)
    assert np.array_equal(image.pixels, VOLUME)
    assert (image.geometry.spacing_mm, image.geometry.direction) == ((4, 3, 2), RAS_AS_LPS)
    with pytest.raises(InputError, match="has 3 frames"):
        read_image(path)


def test_a_plane_in_time_or_in_a_patient_is_a_2d_image(tmp_path):
    clip = write_raw_nrrd(tmp_path / "a.nrrd", VOLUME, 'kinds: domain domain time\nspacings: 2 3 30\nunits: "" "" "s"')
    upright = write_raw_nrrd(tmp_path / "b.nrrd", VOLUME[1], "space: LPS\nspace directions: (0,2,0) (0,0,3)")
    nifti = write_nifti(tmp_path / "c.nii", VOLUME[1], (2, 3, 0), sform_of(4, 2, 3)[:, [1, 2, 0, 3]])
    for image in (read_image(clip, frame=2), read_image(upright), read_image(nifti)):
        assert np.array_equal(image.pixels, VOLUME[1]) and image.geometry.spacing_mm == (3, 2)


def test_frame_chooses_the_volume_of_a_4d_nifti_and_a_mask_may_have_one_time_point(tmp_path):
    image = read_image(write_nifti(tmp_path / "a.nii.gz", TIMES, qform_code=1), frame=2)
    mask = write_nifti(tmp_path / "m.nii.gz", (TIMES[:1] > 200).astype(np.uint8), qform_code=1)
    assert np.array_equal(image.pixels, VOLUME) and np.array_equal(read_mask(mask, image), TIMES[0] > 200)
    with pytest.raises(InputError, match="3 volumes along a fourth axis"):
        read_mask(tmp_path / "a.nii.gz", image)


@pytest.mark.parametrize(
    ("header", "spacing"),
    [
        ({"pixdim": (0.002, 0.003, 0.004), "units": 1, "qform_code": 1}, (4, 3, 2)),
        ({"pixdim": (2000, 3000, 4000), "units": 3, "sform": sform_of(2000, 3000, 4000)}, (4, 3, 2)),
        ({"pixdim": (1, 1, 1), "sform": sform_of(2, 3, 4)}, (4, 3, 2)),
        ({"pixdim": (2, 3, 4), "sform": sform_of(1, 1, 1)}, (4, 3, 2)),
        ({"pixdim": (2, 3, 4), "sform": sform_of(3, 3, 3), "sform_code": 4, "qform_code": 1}, (4, 3, 2)),
        ({"pixdim": (2, 3, 4), "sform": sform_of(2, 3, 4) + 0.5, "qform_code": 1}, (4, 3, 2)),
        ({"pixdim": (2, 0, 4)}, None),
    ],
)
def test_the_voxel_size_of_a_nifti(tmp_path, header, spacing):
    image = read_image(write_nifti(tmp_path / "a.nii.gz", VOLUME, **header))
    assert image.geometry.spacing_mm == (spacing and pytest.approx(spacing))
    assert np.array_equal(image.pixels, VOLUME)


@pytest.mark.parametrize(
    ("sform", "message"), [(sform_of(2, 2, 2) + 0.5, "not at right angles"), (sform_of(3, 3, 3), "two voxel sizes")]
)
def test_what_cannot_be_applied_to_a_nifti_is_named(tmp_path, sform, message):
    with pytest.raises(InputError, match=message):
        read_image(write_nifti(tmp_path / "a.nii", VOLUME, sform=sform))


def test_nifti_2_is_named(tmp_path):
    (tmp_path / "a.nii").write_bytes((540).to_bytes(4, "little") + bytes(600))
    with pytest.raises(InputError, match="NIfTI-2"):
        read_image(tmp_path / "a.nii")


@pytest.mark.parametrize("seed", range(5))
def test_axes_that_were_rounded_are_read_and_take_a_mask_with_exact_ones(tmp_path, seed):
    exact = Rotation.random(rng=seed).as_matrix() @ sform_of(0.7, 0.7, 2)
    image = read_image(write_nifti(tmp_path / "a.nii.gz", VOLUME, (0.7, 0.7, 2), exact.round(3)))
    mask = write_nifti(tmp_path / "m.nii", (VOLUME > 200).astype(np.uint8), (0.7, 0.7, 2), exact)
    assert image.geometry.direction == pytest.approx(sitk.ReadImage(mask).GetDirection(), abs=2e-3)
    assert np.array_equal(read_mask(mask, image), VOLUME > 200)


@pytest.mark.parametrize(
    ("scale", "expected"), [((2, -5), 2.0 * VOLUME - 5), ((0, 5), VOLUME), ((np.nan,) * 2, VOLUME)]
)
def test_the_scale_of_a_nifti_is_applied_unless_its_slope_is_zero(tmp_path, scale, expected):
    assert np.array_equal(read_image(write_nifti(tmp_path / "a.nii", VOLUME, scale=scale)).pixels, expected)


def test_labels_that_were_stored_with_a_scale_are_whole_numbers(tmp_path):
    labels = VOLUME // 84
    stored = np.choose(labels, [-32768, 0, 32767]).astype(np.int16)
    mask = write_nifti(tmp_path / "m.nii.gz", stored, scale=(2 / 65535, 65536 / 65535))
    segments = read_segments(mask, read_image(write_nifti(tmp_path / "a.nii", VOLUME)))
    assert [(each.name, each.mask.tolist()) for each in segments] == [
        (f"label {n}", (labels == n).tolist()) for n in (1, 2)
    ]


@pytest.mark.parametrize("name", ["colour.nii", "colour.nrrd", "vectors.nii.gz"])
def test_several_values_a_voxel_are_read_whole(tmp_path, name):
    grey = np.repeat(VOLUME[..., None], 3, axis=3)
    sitk.WriteImage(to_sitk(grey.astype(np.int16) if "vectors" in name else grey, Geometry((2, 2, 2))), tmp_path / name)
    assert np.array_equal(read_image(tmp_path / name, frame=2).pixels, VOLUME)


def test_itk_is_only_ever_given_paths_in_ascii(tmp_path, monkeypatch):
    """On Windows it can open no others."""
    folder, given = tmp_path / "Łódź 乳腺", []
    set_name, write = sitk.ImageFileReader.SetFileName, sitk.WriteImage
    monkeypatch.setattr(sitk.ImageFileReader, "SetFileName", lambda *call: given.append(call[1]) or set_name(*call))
    monkeypatch.setattr(sitk, "WriteImage", lambda *call, **more: given.append(call[1]) or write(*call, **more))
    write_nrrd(folder / "é.nrrd", VOLUME, Geometry((2, 2, 2)))
    for path in (folder / "é.nrrd", write_nifti(folder / "é.nii.gz", VOLUME)):
        assert np.array_equal(read_image(path).pixels, VOLUME)
    assert given and all(path.isascii() for path in given)
    assert not any(map(os.path.exists, given))


def test_a_users_own_temporary_folder_is_passed_over_if_its_name_is_not_ascii(tmp_path, monkeypatch):
    (tmp_path / "Temp").mkdir()
    monkeypatch.setenv("SYSTEMROOT", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "Łukasz"))
    with ascii_folder() as folder:
        assert folder.parent == tmp_path / "Temp"


def test_a_folder_named_dl_breaks_nothing_and_can_still_be_imported(tmp_path):
    (tmp_path / "dl").mkdir()
    script = "import bsgi, pydicom, gdcm, dl; print(dl.__path__[0])"
    environment = os.environ | {"PYTHONPATH": bsgi.__path__[0].removesuffix("bsgi")}
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.stdout.strip().endswith("dl"), ran.stderr
