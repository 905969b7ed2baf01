"""A cohort of drawn sonograms, for trying the commands. It says nothing about real masses."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from bsgi.core.files import whole_file
from bsgi.core.image import Geometry
from bsgi.core.progress import Progress, Update, silent
from bsgi.reading import write_nrrd
from bsgi.runs import run_folder
from bsgi.simulation.dataset import MOST_PATIENTS, require_cohort
from bsgi.simulation.dicom import MANUFACTURER
from bsgi.tables import write_table
from bsgi.ultrasound.phantom import sonogram

_SPACING_MM = (0.2, 0.2)


def simulate_sonograms(out: str | Path, patients: int, seed: int = 0, progress: Progress = silent) -> Path:
    """Write a sonogram and its mask for each patient, and return the path of `cases.csv`.

    Each has one mass: benign for the first patient, malignant for the second, and so on in turn.
    """
    require_cohort(patients, seed)
    out, rows = Path(out), []
    with run_folder(out, "simulate", {"modality": "ultrasound", "patients": patients, "seed": seed}):
        for index in range(patients):
            patient, is_malignant = f"SIM-US-{seed}-{index:04d}", index % 2 == 1
            pixels, mask = sonogram(seed * MOST_PATIENTS + index, is_malignant)
            row = {"image": f"images/{patient}.dcm", "mask": f"masks/{patient}.nrrd", "patient": patient, "side": "L"}
            _write_dicom(out / row["image"], pixels, patient, row["side"])
            write_nrrd(out / row["mask"], mask, Geometry(_SPACING_MM))
            rows.append(row | {"label": "malignant" if is_malignant else "benign", "simulated": "yes"})
            progress(Update("Simulating", index + 1, patients))
        write_table(out / "cases.csv", rows)
    return out / "cases.csv"


def _write_dicom(path: Path, pixels: np.ndarray, patient: str, side: str) -> None:
    """The maker's name is what marks an image as simulated. The UIDs follow from the patient's ID."""
    file = Dataset()
    file.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    file.SOPClassUID, file.Modality, file.Manufacturer = uid.UltrasoundImageStorage, "US", MANUFACTURER
    file.PatientName, file.PatientID, file.Laterality, file.PixelSpacing = "SIMULATED", patient, side, [*_SPACING_MM]
    for level in ("Study", "Series", "SOP"):
        setattr(file, f"{level}InstanceUID", uid.generate_uid(entropy_srcs=[patient, level]))
    with whole_file(path) as scratch:
        file.save_as(scratch, enforce_file_format=True)
