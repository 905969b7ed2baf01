"""The model of a run: checked before work starts, and loaded once in each process that needs it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from bsgi.errors import BSGIError
from bsgi.models import ModelCard, load_model, read_card
from bsgi.models.card import model_folder, read_arrays, shipped_names
from bsgi.models.runtime import scoring_device


@dataclass(frozen=True)
class ChosenModel:
    """Small enough to travel with each task."""

    location: str
    card: ModelCard
    device: str = "auto"

    @classmethod
    def find(cls, model: str, device: str = "auto") -> Self:
        return cls(model if model in shipped_names() else str(model_folder(model).resolve()), read_card(model), device)

    def check(self, runs_here: bool) -> None:
        """Raise now what would otherwise fail every case."""
        read_arrays(self.location, self.card)
        if runs_here and self.device not in ("auto", "cpu"):
            scoring_device(self.device)

    def load(self) -> Any:
        return _loaded(self.location, self.card.checksum, self.device)

    def record(self) -> dict[str, Any]:
        names = ("name", "task", "recipe", "checksum", "simulated", "score_meaning", "caveat", "thresholds", "training")
        return {name: getattr(self.card, name) for name in names}


@lru_cache(maxsize=2)
def _loaded(location: str, checksum: str, device: str) -> Any:
    model = load_model(location, device)
    if model.card.checksum != checksum:
        raise BSGIError(f"The model {location} is no longer the one that this run began with, or a worker's differs.")
    return model
