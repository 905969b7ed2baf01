"""Training and validating a detector. Importing this package does not import torch."""

from bsgi.detection.training.job import Trained, train_detector
from bsgi.detection.training.settings import TrainingSettings

__all__ = ["Trained", "TrainingSettings", "train_detector"]
