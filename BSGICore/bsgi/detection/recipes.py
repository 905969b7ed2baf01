"""The detector class of each recipe."""

from collections.abc import Mapping

import numpy as np

from bsgi.detection.detector import Detector, load_network
from bsgi.detection.map_detector import MapDetector
from bsgi.detection.thesis_detector import ThesisDetector
from bsgi.errors import InputError
from bsgi.models import ModelCard
from bsgi.models.devices import choose_device

DETECTORS: dict[str, type[Detector]] = {"default": MapDetector, "thesis": ThesisDetector}


def from_saved(card: ModelCard, arrays: Mapping[str, np.ndarray], device: str) -> Detector:
    if card.recipe not in DETECTORS:
        raise InputError(f"The model {card.name!r} has the recipe {card.recipe!r}. Update BSGI to use it.")
    detector_type = DETECTORS[card.recipe]
    return detector_type(card, load_network(detector_type.network_type, arrays, choose_device(device)))
