"""Training and validating a detector. Importing this package does not import torch."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.detection.training.recipes import train_detector as train_detector
    from bsgi.detection.training.settings import TrainingSettings as TrainingSettings

__getattr__ = lazy_names(__name__, __file__)
