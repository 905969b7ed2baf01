"""Rebuild the shipped `ultrasound` model: python tools/build_ultrasound_model.py PATH/breast_usg/cases.csv"""

import shutil
import sys
import tempfile
from pathlib import Path

from bsgi.classifiers.settings import ClassifierSettings
from bsgi.commands.common import progress_bar
from bsgi.models.card import CARD_FILE, SHIPPED, WEIGHTS_FILE
from bsgi.ultrasound.training import train_ultrasound

PROVENANCE = {
    "data": "BrEaST (Breast-Lesions-USG), The Cancer Imaging Archive, doi:10.7937/9WKK-Q141",
    "credit": (
        "Trained on BrEaST, CC BY 4.0: Pawłowska A, Ćwierz-Pieńkowska A, Domalik A, et al. Curated benchmark dataset "
        "for ultrasound based breast lesion analysis. Sci Data 11:148 (2024), doi:10.1038/s41597-024-02984-z."
    ),
    "rebuild": "python tools/build_ultrasound_model.py breast_usg/cases.csv",
}


def main(cases: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, progress_bar() as progress:
        out, settings = Path(scratch) / "ultrasound", ClassifierSettings(recipe="ultrasound")
        train_ultrasound(cases.absolute(), out, settings, progress=progress, provenance=PROVENANCE)
        (SHIPPED / out.name).mkdir(exist_ok=True)
        for name in (WEIGHTS_FILE, CARD_FILE):
            shutil.copyfile(out / name, SHIPPED / out.name / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
