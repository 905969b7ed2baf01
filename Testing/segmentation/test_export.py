import shutil
import subprocess
import sysconfig
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from bsgi.errors import InputError
from bsgi.reading import Geometry, Segment, read_segments, read_view
from bsgi.segmentation.dicom_seg import write_dicom_seg
from bsgi.segmentation.seg_nrrd import write_seg_nrrd
from bsgi.simulation import simulate_patient
from bsgi.simulation.dicom import write_dicom
from builders.breasts import breast_view, disc

SEGMENTS = [Segment("Lésion 乳腺", disc(20, 60)), Segment("=overlap", disc(24, 64)), Segment("corner", disc(-110, 4))]
GEOMETRIES = [Geometry((2.5, 2.5)), Geometry((2.0, 3.0), (5.0, -7.0, 9.0), (0, 0, 1, 1, 0, 0, 0, 1, 0)), Geometry()]


def same(read, written):
    return [(each.name, each.mask.tolist()) for each in read] == [(each.name, each.mask.tolist()) for each in written]


@pytest.fixture
def original(tmp_path):
    """A two-head NM file whose patient is named in public and private tags."""
    path = tmp_path / "original.dcm"
    write_dicom(path, simulate_patient(1, camera="ge")[0], "study")
    dataset = pydicom.dcmread(path)
    dataset.update(
        {
            "SpecificCharacterSet": "ISO_IR 100",
            "PatientName": "Müller^Anna",
            "PatientID": "ID4711",
            "PatientBirthDate": "19610203",
        }
    )
    dataset.private_block(0x0009, "VENDOR", create=True).add_new(0x40, "LO", "Secret")
    dataset.save_as(path)
    return dataset, read_view(path), [Segment("a", np.eye(96, dtype=bool))]


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("count", [1, 3])
def test_both_formats_read_back(tmp_path, geometry, count):
    view, folder = replace(breast_view(), geometry=geometry), tmp_path / "Données 乳腺"
    write_seg_nrrd(folder / "a.seg.nrrd", SEGMENTS[:count], geometry)
    _image, seg = write_dicom_seg(folder, view, SEGMENTS[:count])
    assert same(read_segments(folder / "a.seg.nrrd", view), SEGMENTS[:count])
    assert same(read_segments(seg, view), SEGMENTS[:count])


def test_the_seg_refers_to_the_projection_and_that_to_the_nm_file(tmp_path, original):
    dataset, view, segments = original
    image_path, seg_path = write_dicom_seg(tmp_path / "out", view, segments)
    image, seg = pydicom.dcmread(image_path), pydicom.dcmread(seg_path)
    assert image.SourceImageSequence[0].ReferencedSOPInstanceUID == dataset.SOPInstanceUID
    assert (
        seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence[0].ReferencedSOPInstanceUID == image.SOPInstanceUID
    )
    assert image.ImageType[0] == "DERIVED"
    assert np.array_equal(pydicom.pixels.apply_rescale(image.pixel_array, image), view.projections()["mean"])
    assert np.array_equal(seg.pixel_array, segments[0].mask)
    assert same(read_segments(seg_path, view), segments)


def test_identity_is_blank_unless_it_is_asked_for(tmp_path, original):
    dataset, view, segments = original
    for path in write_dicom_seg(tmp_path / "blank", view, segments):
        assert not [
            text
            for text in ("ller", "Anna", "ID4711", "19610203", "Secret", dataset.StudyInstanceUID)
            if text.encode() in path.read_bytes()
        ]
    for path in write_dicom_seg(tmp_path / "kept", view, segments, keep_identity=True):
        kept = pydicom.dcmread(path)
        assert all(
            kept[name].value == dataset[name].value
            for name in ("PatientName", "PatientID", "PatientBirthDate", "StudyInstanceUID")
        )
        assert not [element for element in kept.iterall() if element.is_private]


@pytest.mark.parametrize("scale", [1e-4, 0.37, 3000, -1])
def test_any_range_of_values_survives_to_16_bits(tmp_path, scale):
    pixels = breast_view().heads[0] * scale
    image = pydicom.dcmread(write_dicom_seg(tmp_path, replace(breast_view(), heads=(pixels,)), SEGMENTS)[0])
    np.testing.assert_allclose(
        pydicom.pixels.apply_rescale(image.pixel_array, image), pixels, atol=np.ptp(pixels) / 60000
    )


def test_awkward_names_do_not_break_either_file(tmp_path):
    view, segments = breast_view(), [Segment("two\nlines\\" + "é" * 80, disc(0, 50))]
    write_seg_nrrd(tmp_path / "a.seg.nrrd", segments, view.geometry)
    for path in (tmp_path / "a.seg.nrrd", write_dicom_seg(tmp_path, view, segments)[1]):
        (read,) = read_segments(path, view)
        assert read.name.startswith("two lines")
        assert np.array_equal(read.mask, segments[0].mask)


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(tmp_path):
    view, small = breast_view(), Segment("small", np.ones((4, 4)))
    for segments, options, message in (
        ([], {}, "no outline"),
        ([small], {}, r"shape \(4, 4\)"),
        ([small, SEGMENTS[0]], {}, "one shape"),
        (SEGMENTS, {"keep_identity": True}, "no identity to keep"),
    ):
        with pytest.raises(InputError, match=message):
            write_dicom_seg(tmp_path, view, segments, **options)
    assert not list(tmp_path.iterdir())
    write_dicom_seg(tmp_path, view, SEGMENTS)
    with pytest.raises(InputError, match="earlier export"):
        write_dicom_seg(tmp_path, view, SEGMENTS)


def test_a_file_that_is_not_this_images_seg_is_refused(tmp_path):
    view = breast_view()
    image, seg = write_dicom_seg(tmp_path, view, SEGMENTS)
    with pytest.raises(InputError, match="not a SEG"):
        read_segments(image, view)
    with pytest.raises(InputError, match="does not lie on the grid"):
        read_segments(seg, breast_view(pixel_mm=3.2))
    seg.write_bytes(seg.read_bytes()[:-900])
    with pytest.raises(InputError, match="damaged"):
        read_segments(seg, view)


def assert_valid(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy, from dicom3tools, is not installed")
    checked = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace")
    assert (checked.returncode, [line for line in checked.stderr.splitlines() if line.startswith("Error")]) == (0, [])


@pytest.mark.parametrize("camera", ["dilon", "ge"])
def test_simulated_files_are_valid_dicom(tmp_path, camera):
    write_dicom(tmp_path / "a.dcm", simulate_patient(1, camera=camera)[0], "study")
    assert_valid(tmp_path / "a.dcm")


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_an_export_is_valid_dicom_and_dcmqi_reads_the_same_outlines(tmp_path, geometry):
    image, seg = write_dicom_seg(tmp_path, replace(breast_view(), geometry=geometry), SEGMENTS)
    assert_valid(image)
    assert_valid(seg)
    program = shutil.which("segimage2itkimage", path=sysconfig.get_path("scripts"))
    subprocess.run([program, "--inputDICOM", seg, "--outputDirectory", tmp_path], check=True, capture_output=True)
    for number, segment in enumerate(SEGMENTS, 1):
        assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / f"{number}.nrrd"))[0] > 0, segment.mask)
    assert read_view(image).geometry.spacing_mm == geometry.spacing_mm
    assert ("placeholder" in pydicom.dcmread(seg).SeriesDescription) == (geometry.spacing_mm is None)
