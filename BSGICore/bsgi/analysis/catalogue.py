"""Every modality and recipe. A new one is a line here."""

from bsgi.core.registry import MODALITIES

MODALITIES["gamma"] = "bsgi.detection.modality:GAMMA"  # it takes whatever no later one owns
MODALITIES["mri"] = "bsgi.mri.modality:MRI"
