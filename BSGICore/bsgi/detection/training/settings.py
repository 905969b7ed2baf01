"""What a user can choose about a detector's training. Imports nothing heavy."""

from dataclasses import dataclass

from bsgi.learning.settings import RecipeSettings

DETECTOR_RECIPES = ("default", "thesis")


@dataclass(frozen=True)
class TrainingSettings(RecipeSettings):
    """The options of `bsgi train detector`. None leaves the choice to the recipe and the data."""

    recipe: str = "default"
    start: str | None = None  # a model to adapt, or "none"
    epochs: int | None = None
    folds: int | None = None  # 1 holds out one group of patients instead of cross-validating
    device: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_one_of("recipe", DETECTOR_RECIPES)
        self._require_within({"epochs": (1, 10_000), "folds": (1, 1000)})

    @property
    def starting_model(self) -> str | None:
        if self.start is None:
            return "default" if self.recipe == "default" else None
        return None if str(self.start).lower() == "none" else str(self.start)

    @property
    def epoch_count(self) -> int:
        return self.epochs or (15 if self.recipe == "thesis" else 12)
