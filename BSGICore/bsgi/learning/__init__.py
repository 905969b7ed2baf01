"""Training any kind of model: labels, splits, validation, the card and the report."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.learning.training import TrainingResult as TrainingResult

__getattr__ = lazy_names(__name__, __file__)
