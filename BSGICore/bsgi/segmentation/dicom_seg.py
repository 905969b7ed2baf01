"""Write outlines as DICOM SEG. `bsgi.reading.read_segments` reads it back.

A SEG cannot be made on an NM image, whose frames are heads and times. So the measured projection is written as a
derived image that refers to the NM file, and the SEG refers to that.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid
from pydicom.valuerep import format_number_as_ds

from bsgi.core.files import whole_file
from bsgi.core.version import VERSION
from bsgi.errors import InputError
from bsgi.reading import Segment, View
from bsgi.reading.dicom import opened_dicom, text
from bsgi.reading.formats import DICOM, format_of
from bsgi.segmentation.seg_nrrd import stacked

IMAGE_NAME, SEG_NAME = "projection.dcm", "outlines.dcm"
_IDENTITY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyID", "StudyDate", "StudyTime", "AccessionNumber"),
)
_ALTERED = Code("49755003", "SCT", "Morphologically abnormal structure")
_LESION = Code("52988006", "SCT", "Lesion")
_FAMILY = Code("123103", "DCM", "Edge Detection")


def write_dicom_seg(
    folder: str | Path,
    view: View,
    segments: Sequence[Segment],
    *,
    sources: Sequence[str | Path] | None = None,
    projection: str | None = None,
    keep_identity: bool = False,
    automatic: bool = False,
) -> tuple[Path, Path]:
    """Write the projection and its SEG into `folder`, and return their paths.

    Args:
        folder: Where to write. An earlier export in it is never overwritten.
        view: What was outlined. If it has no pixel size, the files have 1 mm, and their description says so.
        segments: Named masks of (rows, columns), which may overlap.
        sources: The view's files; by default its `source`.
        projection: The one that was outlined; by default the main one.
        keep_identity: File both under the original patient and study. Otherwise the patient is blank.
        automatic: No person had a hand in the outlines.

    Example:
        >>> image_path, seg_path = write_dicom_seg("export", view, [Segment("lesion", mask)])
    """
    image_path, seg_path = Path(folder) / IMAGE_NAME, Path(folder) / SEG_NAME
    layers = stacked(seg_path, segments)
    if layers.shape[1:3] != view.heads[0].shape:
        raise InputError(f"The masks have the shape {layers.shape[1:3]}, but {view.source} has {view.heads[0].shape}.")
    if image_path.exists() or seg_path.exists():
        raise InputError(f"{folder} holds an earlier export. Choose another folder.")
    paths = [Path(each) for each in ([view.source] if sources is None else sources)]
    originals = [_header(path) for path in paths if path.is_file() and format_of(path) == DICOM]
    if keep_identity and not originals:
        raise InputError(f"{view.source} has no DICOM file at hand, so there is no identity to keep.")
    with warnings.catch_warnings(action="ignore"):  # highdicom warns of blank and one-word names
        image = _derived_image(view, projection or view.main_projection, originals, keep_identity)
        seg = _segmentation(image, layers, [segment.name for segment in segments], automatic)
        if not view.geometry.spacing_mm:  # other programs cannot load a SEG that has no size
            for dataset in (image, seg):
                dataset.SeriesDescription = "Pixel size unknown: 1 mm is a placeholder. For research use"
        with whole_file(image_path) as image_scratch, whole_file(seg_path) as seg_scratch:
            image.save_as(image_scratch, enforce_file_format=True)
            seg.save_as(seg_scratch, enforce_file_format=True)
    return image_path, seg_path


def _header(path: Path) -> dict[str, str]:
    """Only these elements are taken from an original, so no private tag can follow."""
    with opened_dicom(path, pixels=False) as dataset:
        return {keyword: text(dataset, keyword) for keyword in ("SOPClassUID", "SOPInstanceUID", *_IDENTITY)}


def _derived_image(view: View, projection: str, originals: list[dict[str, str]], keep_identity: bool) -> Dataset:
    stored, slope, intercept = _as_integers(view.projection(projection))
    axes = np.reshape(view.geometry.direction, (3, 3)).T[:2]
    image = hd.sc.SCImage(
        stored,
        photometric_interpretation="MONOCHROME2",
        bits_allocated=16,
        coordinate_system="PATIENT",
        patient_orientation=(_towards(axes[0]), _towards(axes[1])),
        study_instance_uid=generate_uid(None),
        series_instance_uid=generate_uid(None),
        series_number=901,
        sop_instance_uid=generate_uid(None),
        instance_number=1,
        manufacturer="BSGI",
        series_description=" ".join(f"{view.side} {view.view} {projection}, for research use".split()),
        software_versions=VERSION,
    )
    image.SpecificCharacterSet = "ISO_IR 192"
    for keyword in _IDENTITY if keep_identity else ():
        setattr(image, keyword, originals[0][keyword] or image.get(keyword))
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.DerivationDescription = f"Photopeak counts summed over time; projection: {projection}"
    image.RescaleSlope, image.RescaleIntercept = format_number_as_ds(slope), format_number_as_ds(intercept)
    image.RescaleType, image.BodyPartExamined, image.Laterality = "US", "BREAST", view.side
    if references := [_reference(original) for original in originals if original["SOPInstanceUID"]]:
        image.SourceImageSequence = references
    # The same nominal plane as the NRRD files have, which viewers need to lay the SEG over the image.
    image.FrameOfReferenceUID, image.PositionReferenceIndicator, image.SliceThickness = generate_uid(None), "", 1
    plane = {
        "PixelSpacing": view.geometry.spacing_mm or (1, 1),
        "ImageOrientationPatient": axes.ravel(),
        "ImagePositionPatient": view.geometry.origin_mm,
    }
    for keyword, values in plane.items():
        setattr(image, keyword, [format_number_as_ds(float(value)) for value in values])
    return image


def _towards(axis: np.ndarray) -> str:
    """The letter of the patient's side that a direction in LPS mostly points to."""
    main = int(np.abs(axis).argmax())
    return "LPH"[main] if axis[main] > 0 else "RAF"[main]


def _reference(original: dict[str, str]) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = original["SOPClassUID"], original["SOPInstanceUID"]
    return item


def _as_integers(pixels: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Stored values, slope and intercept. The slope is a power of two, so counts and their halves stay exact."""
    intercept = float(np.floor(min(pixels.min(), 0)))
    values = pixels.astype(float) - intercept
    finest = int(np.ceil(np.log2(max(values.max(), 1e-30) / 65535)))
    slope = next((2.0**power for power in (0, -1) if power >= finest and not (values % 2.0**power).any()), 2.0**finest)
    return np.rint(values / slope).astype(np.uint16), slope, intercept


def _segmentation(image: Dataset, layers: np.ndarray, names: list[str], automatic: bool) -> Dataset:
    kind = "AUTOMATIC" if automatic else "SEMIAUTOMATIC"
    algorithm = hd.AlgorithmIdentificationSequence("BSGI", _FAMILY, VERSION)
    labels = [" ".join(name.replace("\\", "/").split()).encode()[:64].decode(errors="ignore") for name in names]
    descriptions = [
        hd.seg.SegmentDescription(number, label or "Lesion", _ALTERED, _LESION, kind, algorithm)
        for number, label in enumerate(labels, 1)
    ]
    seg = hd.seg.Segmentation(
        [image],
        layers,
        "BINARY",
        descriptions,
        series_instance_uid=generate_uid(None),
        series_number=902,
        sop_instance_uid=generate_uid(None),
        instance_number=1,
        manufacturer="BSGI",
        manufacturer_model_name="BSGI",
        software_versions=VERSION,
        device_serial_number="0",
        series_description="Lesion outlines, for research use",
        omit_empty_frames=False,
    )
    seg.ContentCreatorName = ""
    seg.SpecificCharacterSet = "ISO_IR 192"
    return seg
