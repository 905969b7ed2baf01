"""Write a simulated view as an NM Image file: STATIC for one time frame, DYNAMIC for several."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.tag import Tag

from bsgi.core.files import whole_file
from bsgi.simulation.patient import SimulatedView

MANUFACTURER = "BSGI simulator"
_REQUIRED_EVEN_IF_EMPTY = (
    *("PatientBirthDate", "PatientSex", "ReferringPhysicianName", "StudyID", "AccessionNumber", "SeriesNumber"),
    *("InstanceNumber", "PatientOrientationCodeSequence", "PatientGantryRelationshipCodeSequence"),
)
_VIEW_CODES = {"CC": ("399162004", "cranio-caudal"), "MLO": ("399368009", "medio-lateral oblique")}


def _item(**elements: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def write_dicom(path: Path, simulated: SimulatedView, study_key: str) -> None:
    """The UIDs follow from `study_key` and the view's name, so that a seed always gives the same bytes."""
    view, frames = simulated.view, simulated.frames.copy()
    heads, times, rows, columns = frames.shape
    assert view.acquired and view.injected and view.duration_s and view.dose_mbq and view.geometry.spacing_mm
    if simulated.stores_mirrored:
        frames[1:] = frames[1:, ..., ::-1]
    day, time = view.acquired.strftime("%Y%m%d"), view.acquired.strftime("%H%M%S")
    window = _item(EnergyWindowLowerLimit=126, EnergyWindowUpperLimit=154)
    dose = _item(
        RadionuclideCodeSequence=[_code("72454006", "^99m^Technetium")],
        RadionuclideTotalDose=view.dose_mbq,
        RadiopharmaceuticalStartTime=view.injected.strftime("%H%M%S"),
    )
    dataset = _item(
        SOPClassUID=uid.NuclearMedicineImageStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[study_key, view.source, "image"]),
        SeriesInstanceUID=uid.generate_uid(entropy_srcs=[study_key, view.source, "series"]),
        StudyInstanceUID=uid.generate_uid(entropy_srcs=[study_key, "study"]),
        ImageType=["ORIGINAL", "PRIMARY", "DYNAMIC" if times > 1 else "STATIC", "EMISSION"],
        Modality="NM",
        Manufacturer=MANUFACTURER,
        ManufacturerModelName=view.camera,
        PatientName="SIMULATED",
        PatientID=view.patient,
        **dict.fromkeys(_REQUIRED_EVEN_IF_EMPTY),
        StudyDescription="Simulated BSGI, for research use",
        SeriesDescription=f"{view.side} {view.view}",
        StudyDate=day,
        StudyTime=view.injected.strftime("%H%M%S"),
        AcquisitionDate=day,
        AcquisitionTime=time,
        BodyPartExamined="BREAST",
        BodyPartThickness=view.thickness_mm,
        Laterality=view.side,
        PixelSpacing=list(view.geometry.spacing_mm),
        CountsAccumulated=int(frames.sum()),
        NumberOfEnergyWindows=1,
        EnergyWindowInformationSequence=[_item(EnergyWindowName="Tc99m", EnergyWindowRangeSequence=[window])],
        RadiopharmaceuticalInformationSequence=[dose],
        NumberOfDetectors=heads,
        DetectorInformationSequence=[
            _detector(view.view, head == 1 and simulated.stores_mirrored) for head in range(heads)
        ],
        NumberOfFrames=heads * times,
        Rows=rows,
        Columns=columns,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
        PixelData=frames.astype("<u2").tobytes(),
        **_frame_layout(heads, times, round(1000 * view.duration_s / times)),
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    with whole_file(path) as scratch:
        dataset.save_as(scratch, enforce_file_format=True)


def _code(value: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator="SCT", CodeMeaning=meaning)


def _detector(view: str, mirrored: bool) -> Dataset:
    return _item(
        CollimatorType="PARA",
        ImagePositionPatient=[0, 0, 0],
        ImageOrientationPatient=[-1 if mirrored else 1, 0, 0, 0, 1, 0],
        ViewCodeSequence=[_code(*_VIEW_CODES[view])],
    )


def _frame_layout(heads: int, times: int, frame_ms: int) -> dict[str, Any]:
    head, time = np.indices((heads, times)).reshape(2, -1) + 1
    vectors = {"EnergyWindowVector": [1] * head.size, "DetectorVector": head.tolist()}
    timing: dict[str, Any] = {"ActualFrameDuration": frame_ms}
    if times > 1:
        vectors |= {"PhaseVector": [1] * head.size, "TimeSliceVector": time.tolist()}
        phase = _item(PhaseDelay=0, PauseBetweenFrames=0, NumberOfFramesInPhase=times, **timing)
        timing = {"NumberOfPhases": 1, "PhaseInformationSequence": [phase]}
    return {"FrameIncrementPointer": [Tag(keyword) for keyword in vectors], **vectors, **timing}
