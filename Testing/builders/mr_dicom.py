"""MR DICOM files, and exams turned to any orientation."""

import numpy as np
from pydicom import Dataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from bsgi.core.image import Geometry
from bsgi.mri.finding import find_exam
from bsgi.mri.loading import Phases, load_phases
from bsgi.reading.dce.grids import moved, point_mm, steps_mm


def reoriented(phases, order, flips):
    """The same patient, stored with the array's axes in `order` and those in `flips` reversed. Returns the turn too."""
    first = [length - 1 if axis in flips else 0 for axis, length in enumerate(phases.pre.shape)]
    steps = (steps_mm(phases.geometry) * [[-1 if axis in flips else 1] for axis in range(3)])[list(order)]
    spacing = np.linalg.norm(steps, axis=1)
    direction = (steps / spacing[:, None])[::-1].T.ravel()
    geometry = Geometry(*(tuple(part.tolist()) for part in (spacing, point_mm(first, phases.geometry), direction)))

    def turn(volume):
        return np.ascontiguousarray(np.flip(volume, flips).transpose(order))

    return Phases(*map(turn, phases.volumes), geometry, phases.side), turn


def write_series(folder, volumes, geometry, number, description, study="1.2.3", **tags):
    """A file a slice, numbered a volume after another. A tag may be a function of the volume's index. Returns paths."""
    folder.mkdir(parents=True, exist_ok=True)
    dataset = _dataset(MRImageStorage, volumes[0], number, description, study)
    _set(dataset, **_plane(geometry), **_measures(geometry))
    paths = []
    for index, volume in enumerate(volumes):
        _set(dataset, **{key: value(index) if callable(value) else value for key, value in tags.items()})
        for place, image in enumerate(volume):
            dataset.InstanceNumber = len(paths) + 1
            dataset.SOPInstanceUID = generate_uid(entropy_srcs=[dataset.SeriesInstanceUID, str(len(paths))])
            dataset.ImagePositionPatient = _position(place, geometry)
            dataset.PixelData = image.astype("<u2").tobytes()
            paths.append(folder / dataset.SOPInstanceUID[-12:])  # names that say nothing of the order
            dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def write_enhanced(path, volumes, geometry):
    """All phases in one file of frames, the last phase first."""
    dataset = _dataset(EnhancedMRImageStorage, volumes[0], 301, "dyn eTHRIVE", "1.2.3")
    dataset.SOPInstanceUID = generate_uid()
    shared = {"PlaneOrientationSequence": _plane(geometry), "PixelMeasuresSequence": _measures(geometry)}
    shared["PixelValueTransformationSequence"] = {"RescaleSlope": 2, "RescaleIntercept": 0}
    frames = [(index, place) for place in range(len(volumes[0])) for index in reversed(range(len(volumes)))]
    dataset.SharedFunctionalGroupsSequence = [_group(**shared)]
    dataset.PerFrameFunctionalGroupsSequence = [
        _group(
            PlanePositionSequence={"ImagePositionPatient": _position(place, geometry)},
            FrameContentSequence={"TemporalPositionIndex": index + 1},
        )
        for index, place in frames
    ]
    dataset.NumberOfFrames = len(frames)
    dataset.PixelData = np.array([volumes[index][place] for index, place in frames], "<u2").tobytes()
    dataset.save_as(path, enforce_file_format=True)


def write_full_size(folder, data):
    """The Duke exam, which is shared at half size, enlarged to its original 448 x 448 x 160 with noise added."""
    phases, rng = load_phases(find_exam(data / "mri_duke_153")), np.random.default_rng(0)
    geometry = moved(phases.geometry, (0, -0.25, -0.25), (1, 0.5, 0.5))
    for number, name in enumerate(["ax dyn pre", "ax dyn 1st pass", "ax dyn 2nd pass"]):
        volume = np.pad(phases.volumes[number].repeat(2, 1).repeat(2, 2), ((0, 0), (0, 128), (0, 0)), "symmetric")
        noisy = np.abs(volume + 8 * rng.standard_normal(volume.shape, np.float32))
        write_series(folder / str(number), [noisy], geometry, number + 1, name)


def _dataset(kind, volume, number, description, study):
    dataset = _set(
        Dataset(), SOPClassUID=kind, Modality="MR", PatientID="P1", PatientName="Roe^Jane", StudyDate="20200301",
        StudyInstanceUID=study, SeriesInstanceUID=f"{study}.{number}",
        SeriesNumber=number, SeriesDescription=description,
        ImageType=["ORIGINAL", "PRIMARY"], ScanningSequence="GR", ScanOptions="FS", RepetitionTime=5, EchoTime=2,
        Rows=volume.shape[1], Columns=volume.shape[2], SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16, BitsStored=16, HighBit=15, PixelRepresentation=0,
    )  # fmt: skip
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _plane(geometry):
    return {"ImageOrientationPatient": np.reshape(geometry.direction, (3, 3)).T[:2].ravel().round(6).tolist()}


def _measures(geometry):
    return {
        "PixelSpacing": np.round(geometry.spacing_mm[1:], 6).tolist(),
        "SliceThickness": round(geometry.spacing_mm[0], 6),
    }


def _position(place, geometry):
    return point_mm((place, 0, 0), geometry).round(4).tolist()


def _group(**topics):
    return _set(Dataset(), **{name: [_set(Dataset(), **values)] for name, values in topics.items()})


def _set(dataset, **values):
    dataset.update(values)
    return dataset
