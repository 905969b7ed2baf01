"""Models as data: their cards, their files, and the one interface that every kind has."""

from typing import TYPE_CHECKING

from bsgi.core.lazy import lazy_names

if TYPE_CHECKING:
    from bsgi.models.card import (
        ModelCard as ModelCard,
        chance_warning as chance_warning,
        read_card as read_card,
        save_model as save_model,
        shipped_names as shipped_names,
    )
    from bsgi.models.chosen import ChosenModel as ChosenModel
    from bsgi.models.detection import Detection as Detection, Mark as Mark, Occlusion as Occlusion
    from bsgi.models.model import Model as Model, Prediction as Prediction, load_model as load_model
    from bsgi.models.needs import Need as Need, command_need as command_need, scoring_need as scoring_need

__getattr__ = lazy_names(__name__, __file__)
