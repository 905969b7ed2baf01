"""What a user can choose about training."""

from dataclasses import dataclass

from bsgi.errors import InputError

RECIPES = ("default", "thesis")


@dataclass(frozen=True)
class TrainingSettings:
    """None leaves the choice to the recipe and the data."""

    recipe: str = "default"
    start: str | None = None  # a model to adapt, or "none"
    epochs: int | None = None
    folds: int | None = None  # 1 holds out one group of patients instead of cross-validating
    seed: int = 0
    target: str = "label"
    positive: str | None = None
    name: str | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise InputError(f"There is no detector recipe {self.recipe!r}. Choose from {', '.join(RECIPES)}.")
        for name, value in (("epochs", self.epochs), ("folds", self.folds)):
            if value is not None and value < 1:
                raise InputError(f"The number of {name} is {value}; it must be 1 or more.")

    @property
    def starting_model(self) -> str | None:
        if self.start is None:
            return "default" if self.recipe == "default" else None
        return None if str(self.start).lower() == "none" else str(self.start)

    @property
    def epoch_count(self) -> int:
        return self.epochs or (15 if self.recipe == "thesis" else 12)
