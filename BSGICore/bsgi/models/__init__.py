"""Models as data: their cards, their files, and the one interface that every kind has."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.models.card import ModelCard, read_card, save_model, shipped_names
    from bsgi.models.model import Model, Prediction, load_model

__getattr__ = lazy_names(__name__, __file__)
