import zipfile

import pytest

from bsgi.mri.simulation import simulate_exam


@pytest.fixture(scope="session")
def left_cancer():
    return simulate_exam(3, findings={"L": "malignant", "R": ""})


@pytest.fixture(scope="session")
def tiny():
    """Too coarse to map, but quick to write as DICOM."""
    return simulate_exam(3, shape=(24, 20, 52), findings={"L": "malignant", "R": ""}).phases


@pytest.fixture(scope="session")
def unzipped(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mri")
    for name, archive in (("duke", "mri_duke_153/dicom_excerpt.zip"), ("nact", "mri_nact_pilot/UCSF-BR-06_dicom.zip")):
        with zipfile.ZipFile(shared_data / archive) as files:
            files.extractall(folder / name)
    return folder
