"""Exams in files: DICOM of each layout, NIfTI and NRRD."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import example, given, strategies as st
from scipy.spatial.transform import Rotation

from bsgi.core.flags import has_flag
from bsgi.errors import InputError
from bsgi.mri.finding import find_exam
from bsgi.mri.loading import LITTLE_ENHANCEMENT, load_phases
from bsgi.mri.simulation import simulate_exam
from bsgi.reading import Geometry, Image, find_inputs, from_sitk, read_image, to_sitk
from bsgi.reading.dce.finding import exam_of_case, exam_of_images, exams_in, is_exam_case
from bsgi.reading.dce.grids import moved, same_grid
from bsgi.tables.cases import read_cases
from builders.mr_dicom import reoriented, write_enhanced, write_series
from builders.volume_files import write_nifti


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
        (lambda pre, one, two: (pre, 0.75 * one, two), "different scales"),
        (lambda pre, one, two: (pre, one, 1.6 * two), "different scales"),
        (lambda pre, one, two: (0 * pre, one, two), "pre-contrast phase is blank"),
    ],
)
def test_phases_that_contrast_cannot_explain_are_refused_unless_chosen(tmp_path, tiny, spoil, message):
    names = ["pre.nrrd", "post1.nrrd", "post2.nrrd"]
    save(tmp_path, names, spoil(*tiny.volumes), tiny.geometry)
    with pytest.raises(InputError, match=message):
        load_phases(find_exam(tmp_path))
    chosen = find_exam(tmp_path, phases=",".join(names))
    if message in ("the order is wrong", "subtraction", "different scales"):  # whoever chose them
        with pytest.raises(InputError, match=f"{message}.*all on one scale"):
            load_phases(chosen)
    else:
        assert message in load_phases(chosen).flags[0]


def test_little_enhancement_is_flagged(tiny):
    images = [Image(volume, tiny.geometry) for volume in (tiny.pre, 1.02 * tiny.pre, 1.02 * tiny.pre)]
    assert LITTLE_ENHANCEMENT in load_phases(exam_of_images(images)).flags


def test_bad_inputs_are_named(tmp_path, tiny):
    with pytest.raises(InputError, match="does not exist"):
        find_exam(tmp_path / "nowhere")
    with pytest.raises(InputError, match="holds no MR DICOM"):
        find_exam(tmp_path)
    with pytest.raises(InputError, match="not a 3D volume"):
        exam_of_images([Image(tiny.pre[0])] * 3)
    save(tmp_path, ["pre.nrrd", "post1.nrrd"], tiny.volumes[:2], tiny.geometry)
    (tmp_path / "post2.nrrd").write_text("NRRD0004 and no more")
    assert "post2.nrrd, the file is a damaged" in find_exam(tmp_path).problem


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


PHILIPS = {"Manufacturer": "Philips Medical Systems", "RescaleSlope": 1.5, "RescaleIntercept": 0}


def with_scale_slope(dataset, scale, creator="Philips MR Imaging DD 001", block=0x10):
    if creator:
        dataset.add_new((0x2005, block), "LO", creator)
    dataset.add_new((0x2005, block << 8 | 0x0E), "FL", scale)


def write_philips(folder, phases, scales, edit=with_scale_slope, implicit=False):
    for number, (name, volume, scale) in enumerate(
        zip(("pre", "post 1", "post 2"), phases.volumes, scales, strict=True)
    ):
        for path in write_series(folder, [volume * scale], phases.geometry, number + 1, name, **PHILIPS):
            dataset = pydicom.dcmread(path)
            edit(dataset, scale)
            if implicit:
                dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
            dataset.save_as(path)


@pytest.mark.parametrize(
    ("options", "implicit"), [({}, False), ({"block": 0x12}, True), ({"creator": ""}, False), ({"creator": ""}, True)]
)
def test_each_philips_series_is_divided_by_its_own_scale_slope(tmp_path, tiny, options, implicit):
    write_philips(tmp_path, tiny, (8, 2, 4), partial(with_scale_slope, **options), implicit)
    assert_read_as(tmp_path, tiny)


def test_each_frame_of_an_enhanced_philips_file_has_its_scale_slope(tmp_path, tiny):
    write_enhanced(tmp_path / "a", [volume * 2**index for index, volume in enumerate(tiny.volumes)], tiny.geometry)
    dataset = pydicom.dcmread(tmp_path / "a")
    dataset.Manufacturer = "Philips"
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        with_scale_slope(private := pydicom.Dataset(), 2 ** (frame.FrameContentSequence[0].TemporalPositionIndex - 1))
        frame.add_new(0x20050014, "LO", "Philips MR Imaging DD 005")
        frame.add_new(0x2005140F, "SQ", [private])
    dataset.save_as(tmp_path / "a")
    assert_read_as(tmp_path, tiny)
    assert np.array_equal(read_image(tmp_path / "a", frame=2).pixels, tiny.post1)


def test_a_philips_map_in_physical_units_keeps_its_rescale_slope(tmp_path, tiny):
    (path, *_) = write_series(tmp_path, [tiny.pre], tiny.geometry, 1, "ADC", RescaleType="10^-6 mm^2/s", **PHILIPS)
    with_scale_slope(dataset := pydicom.dcmread(path), 8)
    dataset.save_as(path)
    assert np.array_equal(read_image(path).pixels, 1.5 * tiny.pre[0])


def test_philips_series_without_their_scale_slope_must_be_alike_in_brightness(tmp_path, tiny):
    write_philips(tmp_path / "alike", tiny, (4, 4, 4), lambda *_: None)
    assert has_flag(load_phases(find_exam(tmp_path / "alike")).flags, "gain_differs")
    write_philips(tmp_path / "unlike", tiny, (5, 4.3, 4.8), lambda *_: None)
    with pytest.raises(InputError, match="Scale Slope"):
        load_phases(find_exam(tmp_path / "unlike"))


@pytest.mark.parametrize("clock", [lambda index: f"10{2 * index:02}00", "100000"], ids=["Philips", "GE"])
def test_the_time_of_a_phase_is_counted_once(tmp_path, tiny, clock):
    times = {"AcquisitionTime": clock, "TriggerTime": lambda index: 120_000 * index}
    write_series(tmp_path, np.array(tiny.volumes)[:, :3], tiny.geometry, 3, "dyn", **times)
    assert [row["seconds"] for row in find_exam(tmp_path).phase_rows()] == [0, 120, 240]


def test_slices_whose_geometry_was_rounded_in_different_ways_are_one_series(tmp_path, tiny):
    axes = Rotation.from_rotvec((0.1, 0.05, 0.305)).as_matrix()
    geometry = replace(tiny.geometry, direction=tuple(axes.ravel()))
    for index, path in enumerate(write_series(tmp_path, tiny.volumes, geometry, 3, "dyn")):
        dataset = pydicom.dcmread(path)
        for keyword, digits in (("ImageOrientationPatient", 3), ("PixelSpacing", 3), ("ImagePositionPatient", 1)):
            dataset[keyword].value = [round(value, digits + index % 5) for value in dataset[keyword].value]
        dataset.save_as(path)
    np.testing.assert_array_equal(load_phases(find_exam(tmp_path)).volumes, tiny.volumes)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "mosaic"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "in colour"),
        ({"ModalityLUTSequence": [pydicom.Dataset()]}, "Modality LUT"),
        ({"NumberOfFrames": 2}, "no position"),
    ],
)
def test_slices_that_mean_something_else_are_named(tmp_path, tiny, tags, message):
    write_series(tmp_path, [tiny.pre[:3]], tiny.geometry, 3, "dyn", **tags)
    with pytest.raises(InputError, match=message):
        read_image(tmp_path)


@pytest.mark.parametrize("pattern", ["{0}_vis1_dce_aqc_{1}.nii.gz", "{0}-t1-0{1}_reg.nrrd", "{0}_acq{1}.nii"])
@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 2, 3), (8, 9, 10)])
def test_files_that_differ_only_in_a_count_are_the_phases_of_an_exam(tmp_path, tiny, pattern, numbers):
    for patient, scale in (("TRIAL-000111", 1), ("TRIAL-000222", 2)):
        names = [pattern.format(patient, number) for number in numbers]
        save(tmp_path, [*names, f"{patient}_mask_1.nrrd"], [*scale * np.array(tiny.volumes), tiny.pre], tiny.geometry)
    first, second = (load_phases(entry.exam) for entry in find_inputs([tmp_path]))
    np.testing.assert_array_equal([first.volumes, second.volumes], [tiny.volumes, 2 * np.array(tiny.volumes)])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a_0", "a_2", "a_3"], r"\(post1\) phase is missing"),
        (["dyn0", "dyn1", "dyn3"], r"\(post2\) phase is missing"),
        (["patient_1", "patient_2", "patient_3"], "names do not tell"),
    ],
)
def test_a_gap_in_the_count_is_a_missing_phase_and_patients_are_not_phases(tmp_path, tiny, names, message):
    save(tmp_path, [f"{name}.nrrd" for name in names], tiny.volumes, tiny.geometry)
    with pytest.raises(InputError, match=message):
        load_phases(find_exam(tmp_path))


def test_numbered_files_of_different_women_are_not_an_exam(tmp_path, tiny):
    others = [simulate_exam(seed, shape=tiny.pre.shape).phases.post1 for seed in (4, 5)]
    save(tmp_path, ["t1_1.nrrd", "t1_2.nrrd", "t1_3.nrrd"], [tiny.pre, *others], tiny.geometry)
    with pytest.raises(InputError, match=r"same anatomy|darke"):
        load_phases(find_exam(tmp_path))


@given(
    st.sets(
        st.sampled_from(
            [
                "pre",
                "post",
                "post1",
                "post2",
                "post3",
                "dyn1",
                "dyn2",
                "ph1",
                "t1+c",
                "mask",
                "a_0",
                "a_1",
                "a_2",
                "b_pre",
            ]
        ),
        min_size=1,
    )
)
@example({"pre"})
def test_no_set_of_names_stops_the_search(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("exam")
    save(folder, [f"{name}.nrrd" for name in names], np.ones((len(names), 2, 2, 2)), Geometry((2, 2, 2)))
    entries = find_inputs([folder])
    assert {path.stem for entry in entries for path in entry.paths} == names
    assert names != {"pre"} or "phases are missing" in entries[0].problem


def test_an_exam_with_a_placeholder_size_needs_the_users(tmp_path, tiny):
    save(tmp_path / "lost", ["pre.nii", "post1.nii", "post2.nii"], tiny.volumes, Geometry())
    assert "placeholder of exactly 1 mm" in find_exam(tmp_path / "lost").problem
    (tmp_path / "cases.csv").write_text("image,pixel_mm,slice_mm\nlost,4,5\nlost,1,\nlost,4,\n")
    sized, confirmed, half = read_cases(tmp_path / "cases.csv")
    assert [load_phases(exam_of_case(case)).geometry.spacing_mm for case in (sized, confirmed)] == [
        (5, 4, 4),
        (1, 1, 1),
    ]
    with pytest.raises(InputError, match="both pixel_mm and slice_mm"):
        exam_of_case(half)


def test_an_exam_has_voxels_of_1_mm_if_it_has_a_place_in_the_patient(tmp_path, tiny):
    save(tmp_path / "files", ["pre.nii", "post1.nii", "post2.nii"], tiny.volumes, Geometry((1, 1, 1), (-26, -10, 4)))
    write_series(tmp_path / "dicom", np.array(tiny.volumes)[:, :3], Geometry((1, 1, 1)), 3, "dyn")
    assert [find_exam(tmp_path / name).problem for name in ("files", "dicom")] == ["", ""]


def test_an_exam_that_states_no_orientation_is_refused(tmp_path, tiny):
    write_nifti(tmp_path / "dce.nii", np.array(tiny.volumes))
    assert "left and right are not known" in find_exam(tmp_path).problem


def test_a_mask_beside_the_phases_that_a_folders_table_names_is_no_input(tmp_path, tiny):
    save(tmp_path, ["pre.nrrd", "post1.nrrd", "post2.nrrd", "lesion.nrrd"], [*tiny.volumes, tiny.pre], tiny.geometry)
    (tmp_path / "cases.csv").write_text("pre,post1,post2,patient\npre.nrrd,post1.nrrd,post2.nrrd,A\n")
    assert [(entry.patient, entry.problem) for entry in find_inputs([tmp_path])] == [("A", "")]
