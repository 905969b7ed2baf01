"""Networks that score gamma views, their heatmaps, and their training."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.detection.hanging import estimated_tissue as estimated_tissue, shared_window as shared_window
    from bsgi.detection.scoring import breasts_of as breasts_of, heatmap_top as heatmap_top
    from bsgi.detection.training import train_detector as train_detector
    from bsgi.detection.training.settings import TrainingSettings as TrainingSettings

__getattr__ = lazy_names(__name__, __file__)
