"""Outlines saved as RTSTRUCT or SEG, and what makes a value a mask's background."""

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.sr.coding import Code
from scipy.spatial.transform import Rotation
from skimage.measure import grid_points_in_poly

from bsgi.errors import InputError
from bsgi.reading import Geometry, Image, find_inputs, read_image, read_mask, read_segments, write_nrrd
from bsgi.reading.dce.grids import point_mm
from builders.mr_dicom import write_series
from builders.nm_dicom import item, save

TILTED = Geometry((2.0, 1.0, 1.0), (-30.0, 10.0, 4.0), tuple(Rotation.from_rotvec((0.2, 0.1, 0.4)).as_matrix().ravel()))
VOXELS = np.random.default_rng(0).integers(0, 900, (8, 20, 24))
CUBE = np.zeros(VOXELS.shape, bool)
CUBE[2:5, 4:7, 10:13] = True


def square(place, first, last, shift=0):
    """Around the voxels from `first` to `last`, which are (row, column)."""
    (top, left), (bottom, right) = np.subtract(first, 0.5), np.add(last, 0.5)
    return [(place, top, left), (place + shift, top, right), (place + shift, bottom, right), (place, bottom, left)]


def write_rtstruct(path, structures, kind="CLOSED_PLANAR"):
    """`structures` are lists of contours by name, whose points are indices into the tilted grid."""

    def contour(points):
        return item(ContourGeometricType=kind, ContourData=point_mm(points, TILTED).round(2).ravel().tolist())

    dataset = item(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID="1.2", Modality="RTSTRUCT")
    numbered = list(enumerate(structures.items(), 5))
    dataset.StructureSetROISequence = [item(ROINumber=number, ROIName=name) for number, (name, _) in numbered[::-1]]
    dataset.ROIContourSequence = [
        item(ReferencedROINumber=number, ContourSequence=list(map(contour, contours)))
        for number, (_, contours) in numbered
    ]
    return save(path, dataset)


@pytest.fixture
def slices(tmp_path):
    blank = dict.fromkeys(["PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyTime"], "")
    return write_series(tmp_path / "series", [VOXELS], TILTED, 1, "post", FrameOfReferenceUID="1.2.9", **blank)


def test_structures_are_named_segments_and_an_inner_contour_is_a_hole(tmp_path, slices):
    cube, ring = (
        [square(place, (4, 10), (6, 12)) for place in (2, 3, 4)],
        [square(0, (0, 0), (4, 4)), square(0, (1, 1), (3, 3))],
    )
    path = write_rtstruct(tmp_path / "series" / "rs.dcm", {"tumour": cube, "empty": [], "ring": ring})
    tumour, hollow = read_segments(path, read_image(tmp_path / "series"))
    assert (tumour.name, hollow.name, hollow.mask.sum()) == ("tumour", "ring", 16)
    assert np.array_equal(tumour.mask, CUBE)
    assert [entry.modality for entry in find_inputs([tmp_path])] == ["MR"]


@pytest.mark.parametrize("seed", range(5))
def test_any_polygon_is_filled_as_scikit_image_fills_it(tmp_path, seed):
    corners = np.random.default_rng(seed).uniform(0, 19, (9, 2))
    path = write_rtstruct(tmp_path / "rs.dcm", {"a": [np.insert(corners, 0, 3, axis=1)]})
    mask = read_mask(path, Image(VOXELS, TILTED))
    assert mask[3].sum() == mask.sum() > 20
    assert (mask[3] != grid_points_in_poly(VOXELS.shape[1:], corners)).sum() <= 2  # the file rounds to 0.01 mm


def test_contours_on_a_single_dicom_slice(tmp_path, slices):
    path = write_rtstruct(tmp_path / "rs.dcm", {"a": [square(3, (4, 10), (6, 12))]})
    assert np.array_equal(read_mask(path, read_image(slices[3])), CUBE[3])


@pytest.mark.parametrize(
    ("contours", "kind", "message"),
    [
        ([square(3, (4, 100), (6, 120))], "CLOSED_PLANAR", "lie outside"),
        ([square(3.5, (4, 10), (6, 12))], "CLOSED_PLANAR", "do not lie in the slices"),
        ([square(3, (4, 10), (6, 12), shift=2)], "CLOSED_PLANAR", "do not lie in the slices"),
        ([square(place, (4, 10), (6, 12)) for place in (1, 3, 5)], "CLOSED_PLANAR", "skip slices"),
        ([square(3, (4, 10), (6, 12))], "OPEN_PLANAR", "no closed contour"),
    ],
)
def test_contours_that_were_not_drawn_on_these_slices_are_refused(tmp_path, contours, kind, message):
    path = write_rtstruct(tmp_path / "rs.dcm", {"a": contours}, kind)
    with pytest.raises(InputError, match=message):
        read_mask(path, Image(VOXELS, TILTED))


def test_contours_need_a_pixel_size(tmp_path):
    with pytest.raises(InputError, match="has no pixel size"):
        read_mask(write_rtstruct(tmp_path / "rs.dcm", {"a": [square(3, (4, 10), (6, 12))]}), Image(VOXELS))


def write_seg(path, slices, stored, whole=255):
    lesion = Code("52988006", "SCT", "Lesion")
    seg = hd.seg.Segmentation(
        list(map(pydicom.dcmread, slices)), stored / 255, "FRACTIONAL",
        [hd.seg.SegmentDescription(1, "a", lesion, lesion, "MANUAL")], "1.2.7", 9, "1.2.8", 1, "a", "b", "c", "d",
    )  # fmt: skip
    seg.MaximumFractionalValue = whole
    seg.save_as(path)
    return path


@pytest.mark.parametrize("whole", [1, 255])
def test_a_seg_of_codes_is_refused_with_its_values(tmp_path, slices, whole):
    path = write_seg(tmp_path / "seg.dcm", slices, np.where(CUBE, 0, np.where(VOXELS > 400, 49, 33)), whole)
    with pytest.raises(InputError, match="holds the values 0, 33, 49"):
        read_mask(path, read_image(tmp_path / "series"))


@pytest.mark.parametrize("stored", [CUBE * 1, np.where(CUBE, 200, VOXELS // 10)])
def test_a_fractional_seg_is_cut_at_one_half_unless_it_holds_only_0_and_1(tmp_path, slices, stored):
    assert np.array_equal(
        read_mask(write_seg(tmp_path / "seg.dcm", slices, stored), read_image(slices[0].parent)), CUBE
    )


@pytest.mark.parametrize("kind", ["BINARY", "LABELMAP"])
@pytest.mark.parametrize("filled", [(0, 1, 2, 7), (1, 4), (5,)])
def test_the_segments_of_a_seg_that_leaves_out_empty_slices(tmp_path, slices, kind, filled):
    labels, lesion = np.zeros(VOXELS.shape, np.uint8), Code("52988006", "SCT", "Lesion")
    labels[list(filled)] = VOXELS[list(filled)] % 3
    described = [hd.seg.SegmentDescription(number, f"n{number}", lesion, lesion, "MANUAL") for number in (1, 2)]
    sources = list(map(pydicom.dcmread, slices))
    seg = hd.seg.Segmentation(sources, labels, kind, described, "1.2.7", 9, "1.2.8", 1, "a", "b", "c", "d")
    seg.save_as(tmp_path / "seg.dcm")
    found = read_segments(tmp_path / "seg.dcm", read_image(tmp_path / "series"))
    assert [(each.name, each.mask.tolist()) for each in found] == [(f"n{n}", (labels == n).tolist()) for n in (1, 2)]


@pytest.mark.parametrize(("moved_mm", "message"), [((0, 3, 0), "not evenly spaced"), (None, "several images in one")])
def test_a_seg_whose_frames_are_not_one_stack_is_refused(tmp_path, slices, moved_mm, message):
    seg = pydicom.dcmread(write_seg(tmp_path / "seg.dcm", slices, CUBE * 255))
    plane = seg.PerFrameFunctionalGroupsSequence[1].PlanePositionSequence[0]
    plane.ImagePositionPatient = moved_mm and np.add(plane.ImagePositionPatient, moved_mm).round(3).tolist()
    seg.save_as(tmp_path / "seg.dcm")
    with pytest.raises(InputError, match=message):
        read_mask(tmp_path / "seg.dcm", read_image(tmp_path / "series"))


def test_a_seg_whose_geometry_was_rounded_fits(tmp_path, slices):
    seg = pydicom.dcmread(write_seg(tmp_path / "seg.dcm", slices, CUBE * 255))
    for element in seg.iterall():
        if digits := {"ImagePositionPatient": 1, "ImageOrientationPatient": 3}.get(element.keyword):
            element.value = [round(value, digits) for value in element.value]
    seg.save_as(tmp_path / "seg.dcm")
    assert np.array_equal(read_mask(tmp_path / "seg.dcm", read_image(tmp_path / "series")), CUBE)


@pytest.mark.parametrize(("outside", "inside"), [(1, 2), (2, 1), (255, 128), (-1024, 1), (0, -1)])
def test_the_background_is_the_value_that_holds_the_border(tmp_path, outside, inside):
    write_nrrd(tmp_path / "m.nrrd", np.where(CUBE, inside, outside), TILTED)
    assert np.array_equal(read_mask(tmp_path / "m.nrrd", Image(VOXELS, TILTED)), CUBE)


@pytest.mark.parametrize(
    ("labels", "message"), [(1 - CUBE, "marks the whole border"), (1 + (VOXELS > 450), "none fills its border")]
)
def test_a_mask_whose_background_is_in_doubt_is_refused(tmp_path, labels, message):
    write_nrrd(tmp_path / "m.nrrd", labels, TILTED)
    with pytest.raises(InputError, match=message):
        read_mask(tmp_path / "m.nrrd", Image(VOXELS, TILTED))


def test_a_mask_that_is_cropped_to_its_lesion_may_fill_its_border(tmp_path):
    hollow = np.pad(np.zeros((1, 2, 2), bool), 3, constant_values=True).repeat(2, axis=1)
    write_nrrd(tmp_path / "m.nrrd", hollow, TILTED)
    assert read_mask(tmp_path / "m.nrrd", Image(VOXELS, TILTED)).sum() == hollow.sum()
