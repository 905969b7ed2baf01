"""Rebuild the shipped `ultrasound` model: python tools/build_ultrasound_model.py PATH/breast_usg/cases.csv

It takes about half an hour on one core, and fetches the starting weights with huggingface_hub.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import bsgi
from bsgi.commands.common import progress_bar
from bsgi.models.card import SHIPPED, read_arrays, save_model

PROVENANCE = {
    "data": "BrEaST (Breast-Lesions-USG), The Cancer Imaging Archive, doi:10.7937/9WKK-Q141",
    "credit": (
        "Trained on BrEaST, CC BY 4.0: Pawłowska A, Ćwierz-Pieńkowska A, Domalik A, et al. Curated benchmark dataset "
        "for ultrasound based breast lesion analysis. Sci Data 11:148 (2024), doi:10.1038/s41597-024-02984-z."
    ),
    "started_from": "timm/mobilenetv3_large_100.ra_in1k, Apache-2.0, trained on ImageNet by Ross Wightman",
    "rebuild": "python tools/build_ultrasound_model.py breast_usg/cases.csv",
}


def main(cases: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, progress_bar() as progress:
        card = bsgi.train(
            cases, scratch, "ultrasound/outliner", start="imagenet", name="ultrasound", progress=progress
        ).card
        save_model(SHIPPED / card.name, replace(card, training=card.training | PROVENANCE), read_arrays(scratch, card))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
