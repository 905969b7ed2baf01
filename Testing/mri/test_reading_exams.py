"""Exams in files: DICOM of each layout, NIfTI and NRRD."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from bsgi.errors import InputError
from bsgi.mri.finding import find_exam
from bsgi.mri.loading import LITTLE_ENHANCEMENT, load_phases
from bsgi.reading import Image, from_sitk, to_sitk
from bsgi.reading.dce.finding import exam_of_case, exam_of_images, exams_in, is_exam_case
from bsgi.reading.dce.grids import moved, same_grid
from bsgi.tables.cases import read_cases
from builders.mr_dicom import reoriented, write_enhanced, write_series


def save(folder, names, volumes, geometry):
    folder.mkdir(exist_ok=True)
    for name, volume in zip(names, volumes, strict=True):
        sitk.WriteImage(to_sitk(volume, geometry), folder / name)


def assert_read_as(path, phases, scale=1):
    loaded = load_phases(find_exam(path))
    np.testing.assert_array_equal(loaded.volumes, scale * np.array(phases.volumes))
    assert same_grid(loaded.geometry, phases.geometry, phases.pre.shape)


def test_separate_series_in_misleading_folders(tmp_path, tiny):
    for number, folder, volume in zip((5, 6, 7), ("post2", "Données 乳腺/pre", "post1"), tiny.volumes, strict=True):
        write_series(
            tmp_path / folder, [volume], tiny.geometry, number, "t1_fl3d", RescaleSlope=0.5, RescaleIntercept=0
        )
    write_series(tmp_path, [tiny.pre], tiny.geometry, 2, "", EchoTime=90)
    (tmp_path / "notes").write_text("not an image")
    assert_read_as(tmp_path, tiny, 0.5)


def test_one_sagittal_series(tmp_path, tiny):
    sagittal, _ = reoriented(tiny, (2, 0, 1), (0, 2))
    write_series(tmp_path, sagittal.volumes, sagittal.geometry, 3, "3dfgre")
    assert_read_as(tmp_path, sagittal)


@pytest.mark.parametrize("tags", [{"BitsStored": 12, "HighBit": 11}, {"DataSetTrailingPadding": bytes(6)}])
def test_unused_bits_and_trailing_padding_are_not_pixels(tmp_path, tiny, tags):
    write_series(tmp_path, np.array(tiny.volumes) + 4096 * ("BitsStored" in tags), tiny.geometry, 3, "dyn", **tags)
    assert_read_as(tmp_path, tiny)


def test_one_enhanced_file(tmp_path, tiny):
    write_enhanced(tmp_path / "IM_0001", tiny.volumes, tiny.geometry)
    assert_read_as(tmp_path, tiny, 2)


@pytest.mark.parametrize("own_pre", [True, False])
def test_enhancement_tells_whether_a_run_has_its_own_pre(tmp_path, tiny, own_pre):
    write_series(tmp_path, [tiny.pre + own_pre], tiny.geometry, 1, "vibrant pre")
    write_series(
        tmp_path, tiny.volumes if own_pre else [tiny.post1, tiny.post2, tiny.post2], tiny.geometry, 2, "vibrant"
    )
    assert_read_as(tmp_path, tiny)


def test_a_lost_pre_shows_in_the_voxels_when_no_header_tells(tmp_path, tiny):
    write_series(tmp_path, [tiny.post1, tiny.post2, tiny.post2], tiny.geometry, 3, "dyn")
    with pytest.raises(InputError, match=r"pre-contrast \(pre\) phase seems to be missing"):
        load_phases(find_exam(tmp_path))


def test_a_truncated_slice_is_named(tmp_path, tiny):
    path = write_series(tmp_path, tiny.volumes, tiny.geometry, 3, "dyn")[30]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=path.name):
        load_phases(find_exam(tmp_path))


def test_an_exam_can_be_read_from_another_working_folder(tmp_path, tiny, monkeypatch):
    write_series(tmp_path / "dicom", tiny.volumes, tiny.geometry, 3, "dyn")
    save(tmp_path / "files", ["pre.nrrd", "post1.nrrd", "post2.nrrd"], tiny.volumes, tiny.geometry)
    monkeypatch.chdir(tmp_path)
    exams = {name: find_exam(name) for name in ("dicom", "files")}
    monkeypatch.chdir(tmp_path.parent)
    for name, exam in exams.items():
        assert exam.source == name
        np.testing.assert_array_equal(load_phases(exam).pre, tiny.pre)


def test_two_studies_in_one_folder_are_two_exams(tmp_path, tiny):
    for study in ("1.2.3", "1.2.4"):
        write_series(tmp_path, tiny.volumes, tiny.geometry, 3, "dyn", study)
    assert len({exam.source for exam in exams_in([tmp_path])}) == 2
    with pytest.raises(InputError, match="holds 2 exams"):
        find_exam(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("pre.nii.gz", "post1.nii.gz", "post2.nii.gz"),
        ("sub-01_t1pre.nrrd", "sub-01_t1c1.nrrd", "sub-01_t1c2.nrrd"),
        ("P7_0000.nii", "P7_0001.nii", "P7_0002.nii"),
        ("ax_dyn_pre_2.nii", "ax_dyn_1st_pass_4.nii", "ax_dyn_2nd_pass_7.nii"),
    ],
)
def test_a_triple_with_masks_beside_it(tmp_path, tiny, names):
    save(tmp_path, [*names, "lesion_mask.nrrd"], [*tiny.volumes, tiny.pre > 99], tiny.geometry)
    assert_read_as(tmp_path, tiny)
    assert len(find_exam(tmp_path).files) == 4


def test_patients_in_one_folder_are_not_mixed(tmp_path, tiny):
    names = ["a_pre.nrrd", "a_post1.nrrd", "a_post2.nrrd", "a_post1_mask.nrrd", "b_post1.nrrd", "b_post2.nrrd"]
    save(tmp_path, names, tiny.volumes * 2, tiny.geometry)
    whole, lacking = exams_in([tmp_path])
    assert [volume.key for volume in whole.choice.phases] == names[:3]
    assert "pre-contrast (pre) phase is missing" in lacking.problem


@pytest.mark.parametrize("join", [sitk.JoinSeries, sitk.Compose])
def test_one_file_with_a_time_axis(tmp_path, tiny, join):
    sitk.WriteImage(join([to_sitk(volume, tiny.geometry) for volume in tiny.volumes]), tmp_path / "dce.nrrd")
    assert_read_as(tmp_path, tiny)


def test_a_nifti_with_a_time_axis_is_refused_if_cut_short(tmp_path, tiny):
    path = tmp_path / "dce.nii"
    sitk.WriteImage(sitk.JoinSeries([to_sitk(volume, tiny.geometry) for volume in tiny.volumes]), path)
    assert_read_as(tmp_path, tiny)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match="cut short"):
        load_phases(find_exam(tmp_path))


def test_the_hidden_files_of_a_mac_are_not_phases(tmp_path, tiny):
    names = ["pre.nrrd", "post1.nrrd", "post2.nrrd"]
    save(tmp_path, names, tiny.volumes, tiny.geometry)
    for name in names:
        (tmp_path / f"._{name}").write_bytes(b"\0\5\x16\7")
    (tmp_path / "cases.csv").write_text("image,patient\npost1.nrrd,a\n")
    assert exam_of_case(read_cases(tmp_path / "cases.csv")[0]).problem == ""


def test_a_phase_stored_flipped_is_put_right(tmp_path, tiny):
    flipped, _ = reoriented(tiny, (0, 1, 2), (1, 2))
    save(tmp_path, ["pre.nrrd"], [flipped.pre], flipped.geometry)
    save(tmp_path, ["post1.nrrd", "post2.nrrd"], tiny.volumes[1:], tiny.geometry)
    loaded = load_phases(find_exam(tmp_path))
    np.testing.assert_allclose(loaded.pre, tiny.pre, atol=0.01)
    assert "pre-contrast phase was resampled" in loaded.flags[0]


def test_a_phase_from_elsewhere_is_refused(tmp_path, tiny):
    save(tmp_path, ["pre.nrrd"], [tiny.pre], moved(tiny.geometry, (80, 0, 0)))
    save(tmp_path, ["post1.nrrd", "post2.nrrd"], tiny.volumes[1:], tiny.geometry)
    with pytest.raises(InputError, match="covers 0% of post1"):
        load_phases(find_exam(tmp_path))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda pre, one, two: (one, pre, two), "the order is wrong"),
        (lambda pre, one, two: (pre, pre, two), "a copy of the pre-contrast"),
        (lambda pre, one, two: (pre, one - pre, two - pre), "subtraction"),
        (lambda pre, one, two: (pre, pre + 1, one), "contrast arrives only in the last phase"),
        (lambda pre, one, two: (0 * pre, one, two), "pre-contrast phase is blank"),
    ],
)
def test_phases_that_contrast_cannot_explain_are_refused_unless_chosen(tmp_path, tiny, spoil, message):
    names = ["pre.nrrd", "post1.nrrd", "post2.nrrd"]
    save(tmp_path, names, spoil(*tiny.volumes), tiny.geometry)
    with pytest.raises(InputError, match=message):
        load_phases(find_exam(tmp_path))
    assert message in load_phases(find_exam(tmp_path, phases=",".join(names))).flags[0]


@pytest.mark.parametrize(("gain", "flag"), [(1.02, LITTLE_ENHANCEMENT), (2, "gain may differ")])
def test_doubtful_enhancement_is_flagged(tiny, gain, flag):
    images = [Image(volume, tiny.geometry) for volume in (tiny.pre, gain * tiny.pre, gain * tiny.pre)]
    assert flag in " ".join(load_phases(exam_of_images(images)).flags)


def test_bad_inputs_are_named(tmp_path, tiny):
    with pytest.raises(InputError, match="does not exist"):
        find_exam(tmp_path / "nowhere")
    with pytest.raises(InputError, match="holds no MR DICOM"):
        find_exam(tmp_path)
    with pytest.raises(InputError, match="not a 3D volume"):
        exam_of_images([Image(tiny.pre[0])] * 3)
    save(tmp_path, ["pre.nrrd", "post1.nrrd"], tiny.volumes[:2], tiny.geometry)
    (tmp_path / "post2.nrrd").write_text("NRRD0004 and no more")
    assert "post2.nrrd, the file is damaged" in find_exam(tmp_path).problem


def test_an_exam_past_the_size_limit_is_refused_before_it_is_read(tmp_path, tiny):
    write_series(tmp_path, tiny.volumes, tiny.geometry, 3, "dyn")
    with pytest.raises(InputError, match="too large"):
        replace(find_exam(tmp_path).reference, shape=(2000, 1024, 1024)).read()


def test_rows_of_a_cases_table(tmp_path, tiny):
    save(tmp_path / "e", ["x.nrrd", "y.nrrd", "z.nrrd"], tiny.volumes, tiny.geometry)
    save(tmp_path / "f", ["pre.nrrd", "post1.nrrd", "post2.nrrd"], tiny.volumes, tiny.geometry)
    rows = ["f/post1.nrrd,,,,", 'e,,,,"x.nrrd,y.nrrd,z.nrrd"', ",e/x.nrrd,e/y.nrrd,e/z.nrrd,", ",e/x.nrrd,e/y.nrrd,,"]
    (tmp_path / "cases.csv").write_text("\n".join(["image,pre,post1,post2,phases", *rows]))
    *good, bad = read_cases(tmp_path / "cases.csv")
    for case in good:
        assert is_exam_case(case)
        np.testing.assert_array_equal(load_phases(exam_of_case(case)).volumes, tiny.volumes)
    with pytest.raises(InputError, match=r"row 5 names no exam.*lacks post2"):
        exam_of_case(bad)


@pytest.mark.parametrize(
    ("name", "chosen", "side", "view"), [("duke", "2 4 7", "", "axial"), ("nact", "2:1 2:2 2:3", "L", "sagittal")]
)
def test_inspect_shows_each_real_exam_as_one_entry(unzipped, bsgi_command, name, chosen, side, view):
    (entry,) = json.loads(bsgi_command("inspect", unzipped / name, "--json").stdout)
    assert (entry["status"], entry["side"], entry["view"]) == ("ok", side, view)
    assert [(phase["role"], phase["series"]) for phase in entry["phases"]] == list(
        zip(("pre", "post1", "post2"), chosen.split(), strict=True)
    )


def test_real_voxels_and_geometry_agree_with_itk(unzipped):
    (folder,) = (unzipped / "duke").glob("*1st pass*")
    voxels, geometry = from_sitk(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))))
    loaded = load_phases(find_exam(unzipped / "duke"))
    np.testing.assert_array_equal(loaded.post1, voxels)
    assert same_grid(loaded.geometry, geometry, voxels.shape)


def test_a_real_series_without_its_pre_names_it(unzipped):
    assert "pre-contrast (pre) phase is missing" in find_exam(*(unzipped / "nact").glob("*/dynamic/2-*")).problem
