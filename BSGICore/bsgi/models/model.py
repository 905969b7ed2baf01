"""The interface of every model, and loading one by name or path."""

import hashlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np

from bsgi.core.files import read_json
from bsgi.core.flags import Flag
from bsgi.core.registry import RECIPES
from bsgi.errors import InputError, UnsuitableError
from bsgi.models.card import ModelCard, model_folder, read_arrays, read_card
from bsgi.models.estimators import Logit, Sigmoid
from bsgi.tables.cases import Case

SEEN_IN_TRAINING = Flag("seen_in_training", "the model was trained on this case, so its score is no test")
DIGESTS = "seen"  # the array of a saved model that holds the digests of its training inputs
PRIVATE_DIGESTS_FILE = "training_rows.json"  # beside the model instead, for rows that could be guessed from them
RECALIBRATION = "recalibration"  # in a card's parameters: by target, a slope and an offset on the log-odds

Input = TypeVar("Input")
Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Prediction:
    """A model's answer for one case. `extra` holds further columns, such as a score for each breast."""

    score: float
    category: str = ""
    flags: tuple[Flag, ...] = ()
    extra: Mapping[str, float | str | None] = field(default_factory=dict)


class Model(ABC, Generic[Input]):
    """A trained model with its `card`. Each kind says how it reads a case, what it cannot judge, and its answer."""

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        self.card = card
        self._seen = training_digests(card, arrays)

    @classmethod
    def load(cls, model: str | Path, device: str = "auto") -> Self:
        """As `load_model`, for a caller that needs this kind of model."""
        if not isinstance(loaded := load_model(model, device), cls):
            raise InputError(f"{model} is a model for {loaded.card.task}, which cannot be used here.")
        return loaded

    def predict(self, case: Case, *, allow_unsuitable: bool = False) -> Prediction:
        """Score one row of a cases table.

        Args:
            case: A row from `bsgi.tables.cases.read_cases`.
            allow_unsuitable: Score an input that the model cannot judge, and flag it.

        Returns:
            The score, its category, and flags. An input that the model was trained on has the flag `seen_in_training`.

        Raises:
            UnsuitableError: The model cannot judge the input.

        Example:
            >>> [bsgi.load_model("default").predict(case).score for case in read_cases("cases.csv")]
        """
        given = self.read(case)
        flags = self.admit(given, allow_unsuitable)
        found = self.answer(given)
        if not np.isfinite(found.score):
            raise UnsuitableError("The model gives no number for this input.")
        return replace(found, flags=tuple(dict.fromkeys((*flags, *found.flags))))

    def admit(self, given: Input, allow_unsuitable: bool = False) -> tuple[Flag, ...]:
        """Raise if the model cannot judge the input, unless that is allowed. Return the flags for its score."""
        if not (objection := self.objection(given)):
            return self.training_flags(given)
        if not allow_unsuitable:
            raise UnsuitableError(objection)
        return (Flag("unsuitable", f"unsuitable: {objection}"), *self.training_flags(given))

    def training_flags(self, given: Input) -> tuple[Flag, ...]:
        return (SEEN_IN_TRAINING,) if short_digest(self.digest(given)) in self._seen else ()

    def cut_off(self, target: str = "") -> float:
        """The lowest score that is called positive. Only a model of several targets needs `target`."""
        return float(self.card.thresholds["cut_off"])

    def recalibrated(self, scores: Any, target: str = "") -> Any:
        """Scores on the curve that `bsgi validate --recalibrate` fitted for a site; unchanged if there is none."""
        curve = self.card.parameters.get(RECALIBRATION, {}).get(target)
        return scores if curve is None else Sigmoid(**curve)(Logit()(scores))

    def cuts_in_card(self, cut_off: float, edges: Sequence[float], target: str = "") -> dict[str, Any]:
        """New cuts, as this kind's card names them. A kind that has this passes every score through `recalibrated`."""
        raise InputError(f"The model {self.card.name!r} is of a kind that cannot be recalibrated. Train it again.")

    def was_rated(self, row: Mapping[str, str]) -> bool:
        """Whether the cuts gave this row of `predict` its category. Only such rows may move them."""
        return True

    def at_sites_of(self, cases: Sequence[Case], arrays: Arrays) -> tuple[ModelCard, Arrays]:
        """Its card and `arrays`, with whatever it has to learn from a new site's rows before it can score them."""
        return self.card, arrays

    @abstractmethod
    def read(self, case: Case) -> Input:
        """The input that a row names."""

    @abstractmethod
    def digest(self, given: Input) -> int:
        """What the recipe gave this input as `Example.digest`."""

    @abstractmethod
    def objection(self, given: Input) -> str:
        """Why this model cannot judge the input; blank if it can."""

    @abstractmethod
    def answer(self, given: Input) -> Prediction:
        """Score an input without asking for objections."""


def load_model(model: str | Path = "default", device: str = "auto") -> Model[Any]:
    """Load a model of any kind, and check it against its checksum.

    Args:
        model: `default`, `thesis`, `ultrasound`, or the folder that training wrote.
        device: Where a network runs: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.

    Returns:
        The model. Its `card` says what it is, and its `predict` scores a case.

    Example:
        >>> bsgi.load_model("ultrasound").card.caveat
    """
    card = read_card(model)
    model_type = pkgutil.resolve_name(recipe_of(card).model_type)
    arrays = read_arrays(model, card)
    if (private := model_folder(model) / PRIVATE_DIGESTS_FILE).is_file():
        arrays[DIGESTS] = np.array(read_json(private), dtype=np.int64)
    return model_type(card, arrays, device)


def recipe_of(card: ModelCard) -> Any:
    """The class of the recipe that made a model."""
    if (key := f"{card.task}/{card.recipe}") not in RECIPES:
        raise InputError(
            f"The model {card.name!r} is a {card.task!r} of the recipe {card.recipe!r}. Update BSGI to use it."
        )
    return RECIPES[key]


def digest(data: bytes) -> int:
    """A number that tells `data` from any other."""
    return int.from_bytes(hashlib.sha256(data).digest()[:7])


def short_digest(whole: int) -> int:
    """Digests are compared by their first six bytes, which is all that the earliest detectors kept."""
    return whole >> 8 << 8


def training_digests(card: ModelCard, arrays: Arrays) -> frozenset[int]:
    """The short digests of what a model, or one that it started from, has learnt from."""
    in_card = (int(text, 16) << 8 for text in card.training.get("image_digests", "").split())
    return frozenset(map(short_digest, [*in_card, *(arrays[DIGESTS].tolist() if DIGESTS in arrays else ())]))
