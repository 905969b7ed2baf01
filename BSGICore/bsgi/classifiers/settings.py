"""Everything that decides a classifier's training, besides its data. Imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bsgi.errors import InputError, say_ignored
from bsgi.learning.settings import RecipeSettings

RECEPTORS = ("ER", "PR", "HER2")
# What only some recipes use, each with the value that it has when left unset.
RECIPE_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {"folds": 5, "repeats": 5, "permutations": 199, "preset": "", "keep": (), "drop": (), "covariates": ()},
    "thesis": {"permutations": 199, "preset": "", "keep": (), "drop": ()},
    "ultrasound": {"folds": 10, "repeats": 5},
    "interlenghi": {},
}
LIMITS = {"folds": (2, 20), "repeats": (1, 50), "permutations": (39, 1999)}


def recipe_key(name: str) -> str:
    """The name in `RECIPES` of a recipe of `bsgi train classifier`."""
    return f"ultrasound/{name}" if name in ("ultrasound", "interlenghi") else f"classifier/{name}"


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(RecipeSettings):
    """The options of `bsgi train classifier`. None leaves the choice to the recipe."""

    targets: Sequence[str] = field(default=(), kw_only=False)  # by default `label`, or else ER, PR and HER2
    preset: str = ""  # for images: a feature preset or a PyRadiomics parameter file; by default, by modality
    keep: Sequence[str] = ()  # columns to use though they look like identifiers or labels
    drop: Sequence[str] = ()
    covariates: Sequence[str] = ()  # clinical variables, from either table
    folds: int | None = None
    repeats: int | None = None
    permutations: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._as_tuples("targets", "keep", "drop", "covariates")
        self._require_one_of("recipe", list(RECIPE_SETTINGS))
        self._require_within(LIMITS)
        if self.folds and "folds" not in RECIPE_SETTINGS[self.recipe]:
            raise InputError(f"The recipe {self.recipe} has the folds that were published. Leave the folds unset.")
        if self.covariates and "covariates" not in RECIPE_SETTINGS[self.recipe]:
            raise InputError(f"The recipe {self.recipe} takes no covariates. Use the default one.")

    @property
    def named_targets(self) -> Sequence[str]:
        return (*super().named_targets, *self.targets)

    def say_unused(self) -> None:
        """The ultrasound recipes have the preset of that name built in."""
        for name in RECIPE_SETTINGS["default"]:
            if getattr(self, name) not in (None, "", (), "ultrasound") and name not in RECIPE_SETTINGS[self.recipe]:
                say_ignored(name, f"the recipe {self.recipe} does not use it")

    def count(self, name: str) -> int:
        """The number of `folds`, `repeats` or `permutations`: as asked for, or else the recipe's own."""
        return getattr(self, name) or RECIPE_SETTINGS[self.recipe][name]

    def to_record(self) -> dict[str, Any]:
        counts = {name: self.count(name) for name in LIMITS if name in RECIPE_SETTINGS[self.recipe]}
        return {k: v for k, v in super().to_record().items() if k != "covariates" or v} | counts
