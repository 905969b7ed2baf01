"""A trained classifier of lesion features, with a probability for each of its targets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bsgi.classifiers.estimators import from_data
from bsgi.classifiers.experience import Experience, digest
from bsgi.classifiers.explain import contributions
from bsgi.classifiers.provenance import NOT_MEASURED, UNDEFINED, row_settings
from bsgi.errors import InputError, UnsuitableError
from bsgi.features import FeatureSettings, require_same_settings
from bsgi.features.settings import SETTINGS_COLUMN
from bsgi.models import ModelCard, Prediction
from bsgi.tables.cases import Case
from bsgi.tables.cells import decimal_marks, is_missing, name_key, readings

if TYPE_CHECKING:
    from bsgi.reading import Image

# Shares of the features that may be missing or far outside the training range before a case is flagged or refused.
FLAGGED_SHARE, UNSUITABLE_SHARE = 0.1, 0.5
PIXEL_TOLERANCE = 1.4
MOST_WEIGHT_EMPTY = 0.25  # the share of a target's weight that may lie on features with unforeseen gaps


@dataclass(frozen=True)
class Answer:
    """One target's prediction. The call is positive when the probability exceeds the share of positives in training."""

    target: str
    probability: float
    call: str
    better_than_chance: bool


def chance_warning(target: str) -> str:
    return f"{target} is predicted no better than chance"


def row_digest(values: np.ndarray) -> int:
    """Tells one lesion's features from another's. Six digits hide the rounding of a spreadsheet."""
    known = np.where(np.isfinite(values), values + 0.0, np.nan).tolist()
    return digest(" ".join(["%.6g"] * len(known)).encode() % tuple(known))


class Classifier:
    def __init__(self, card: ModelCard, arrays: Mapping[str, np.ndarray]) -> None:
        self.card = card
        self.features: list[str] = card.parameters["features"]
        self.estimators = {each["target"]: from_data(each["estimator"], arrays) for each in card.parameters["targets"]}
        self.experience = Experience(arrays)
        record = card.input["feature_settings"]
        self.settings = FeatureSettings.from_record(record) if record else None

    def predict(self, case: Case, *, allow_unsuitable: bool = False) -> Prediction:
        """Score a row by its features, or by its image and mask. `score` is the first target's probability."""
        has_features = SETTINGS_COLUMN in case.columns or all(name in case.columns for name in self.features)
        if case.image and self.settings and not has_features and not row_settings(case.columns):
            values, flags, objections = self._measure(case, self.settings)
        else:
            values, flags, objections = self._read(case)
        flags += self.judge(values, case.where, objections, allow_unsuitable)
        answers = self.answers(values)
        flags += [chance_warning(answer.target) for answer in answers if not answer.better_than_chance]
        extra = {
            f"{column}_{answer.target}": value
            for answer in answers
            for column, value in (("score", answer.probability), ("category", answer.call))
            if len(answers) > 1
        }
        return Prediction(answers[0].probability, answers[0].call, tuple(flags), extra)

    def values_of(self, features: Mapping[str, float], made_with: FeatureSettings | None, source: str) -> np.ndarray:
        """`features` in the model's order. Features that are lacking, or were made otherwise, are refused."""
        lacking = [name for name in self.features if name not in features]
        # A lacking column also changes the settings that PyRadiomics' diagnostics imply, and is the clearer cause.
        if self.settings and made_with and not 0 < len(lacking) < FLAGGED_SHARE * len(self.features):
            require_same_settings(self.settings.to_record(), made_with.to_record(), source)
        if lacking:
            more = f" and {len(lacking) - 5} more" if len(lacking) > 5 else ""
            uncalibrated = any(name.replace("_mm", "_px") in features for name in lacking)
            hint = " The image has no pixel size, and the model measures in millimetres." if uncalibrated else ""
            raise InputError(f"{source}: the model's features {', '.join(lacking[:5])}{more} are missing.{hint}")
        return np.array([features[name] for name in self.features], dtype=float)

    def image_objections(self, image: "Image") -> list[str]:
        """How an image differs from those that the model was trained on."""
        modality, sizes, spacing = self.card.input["modality"], self.card.input["pixel_mm"], image.geometry.spacing_mm
        objections = [] if self.settings else ["the model does not say how its features were made"]
        if modality and image.modality and image.modality != modality:
            objections.append(f"the image is {image.modality}, and the model was trained on {modality}")
        resampled = self.settings and self.settings.resample_mm
        if sizes and spacing and not resampled:
            least, most = sizes
            if not least / PIXEL_TOLERANCE <= min(spacing) <= most * PIXEL_TOLERANCE:
                trained = " to ".join(dict.fromkeys(f"{size:.3g}" for size in sizes))
                objections.append(f"its pixels are {min(spacing):.3g} mm, and training had {trained} mm")
        return objections

    def judge(self, values: np.ndarray, source: str, objections: list[str], allow_unsuitable: bool) -> list[str]:
        """The flags of a case that can be scored. One that cannot raises, unless that is overridden."""
        flags = self.experience.flags(row_digest(values))
        objections = [*objections, *self._gap_objections(values)]
        for odd, tolerated, state in (
            (~np.isfinite(values), 0, "empty"),
            (self.experience.far_out(values), FLAGGED_SHARE, "far out of range"),
        ):
            if odd.mean() > tolerated:
                text = f"{odd.sum()} of {len(odd)} features are {state}, such as {self.features[odd.argmax()]}"
                (objections if odd.mean() > UNSUITABLE_SHARE else flags).append(text)
        if objections and not allow_unsuitable:
            raise UnsuitableError(f"{source}: {'; '.join(objections)}.")
        return flags + [f"unsuitable: {objection}" for objection in objections]

    def answers(self, values: np.ndarray) -> list[Answer]:
        answers = []
        for target, estimator in self.estimators.items():
            probability = float(estimator(values[None])[0])
            call = "positive" if probability > self.card.thresholds[target] else "negative"
            answers.append(Answer(target, probability, call, self.card.performance[target]["better_than_chance"]))
        return answers

    def drivers(self, values: np.ndarray, target: str, count: int = 10) -> dict[str, float]:
        """The features that moved this case's log-odds most from a typical lesion's, the strongest first."""
        moves = contributions(self.estimators[target], values, self.experience.typical)
        return {self.features[at]: float(moves[at]) for at in np.argsort(-np.abs(moves), kind="stable")[:count]}

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        """For each target, how far each feature moves the log-odds across its range in training."""
        ends, typical = (self.experience.low, self.experience.high), self.experience.typical
        return {
            target: np.sum([np.abs(contributions(estimator, end, typical)) for end in ends], axis=0)
            for target, estimator in self.estimators.items()
        }

    def _gap_objections(self, values: np.ndarray) -> list[str]:
        """A gap is filled with a typical value, and validation vouches for that only where training had gaps too."""
        if (filled := np.isfinite(values)).all():
            return []
        unforeseen = ~filled & ~np.isin(self.features, self.card.parameters["sometimes_empty"])
        return [
            f"features that {target} rests on are empty, such as {self.features[(weights * unforeseen).argmax()]}"
            for target, weights in (self._weights.items() if unforeseen.any() else ())
            if weights[unforeseen].sum() > MOST_WEIGHT_EMPTY * weights.sum()
        ]

    def _read(self, case: Case) -> tuple[np.ndarray, list[str], list[str]]:
        if case.columns.get("status") in NOT_MEASURED and case.columns.get("reason"):
            raise InputError(f"{case.where} has no features: {case.columns['reason']}")
        made_with = row_settings(case.columns)
        values = self.values_of(_numbers(case, self.features), made_with, case.where)
        unstated = ["the table does not say how its features were made, as the model's did"]
        return values, [], unstated if self.settings and not made_with else []

    def _measure(self, case: Case, settings: FeatureSettings) -> tuple[np.ndarray, list[str], list[str]]:
        from bsgi.classifiers.images import read_lesion
        from bsgi.features.cases import lesion_rows
        from bsgi.reading.calibration import PLACEHOLDER

        image, lesion = read_lesion(case, settings)
        if PLACEHOLDER in image.flags and self.card.input["pixel_mm"] == [1, 1]:  # as its training images were taken
            image, lesion = read_lesion(replace(case, pixel_mm=1), settings)
        [row] = lesion_rows([lesion], settings)
        if row.features is None:
            raise row.error or InputError(f"{case.where} has no features.")
        given = _numbers(case, [name for name in self.features if name not in row.features])
        values = self.values_of(given | row.features, settings, str(case.image))
        return values, list(row.features.flags), self.image_objections(image)


def from_saved(card: ModelCard, arrays: Mapping[str, np.ndarray], device: str = "auto") -> Classifier:
    return Classifier(card, arrays)


def _numbers(case: Case, names: list[str]) -> dict[str, float]:
    """The row's values for those of `names` that it has."""
    cells = case.columns
    if any(name not in cells for name in names):
        by_key = {name_key(name): text for name, text in cells.items()}
        cells = {name: by_key[name_key(name)] for name in names if name_key(name) in by_key} | dict(cells)
    texts = {name: "" if cells[name] in UNDEFINED else cells[name] for name in names if name in cells}
    joined = "".join(texts.values())
    if "," not in joined and "_" not in joined:
        try:
            return {name: float(text or "nan") for name, text in texts.items()}
        except ValueError:
            pass  # words such as NA, which the slower way knows
    marks = decimal_marks(texts.values()) or ({".", ","} if "," in joined else {"."})
    numbers = {}
    for name, text in texts.items():
        found = readings(text)
        fitting = {found[mark] for mark in found.keys() & marks} or set(found.values())
        if len(fitting) != 1 and not is_missing(text):
            raise InputError(f"{case.where}, column {name!r}: {text!r} is not a number, or could be two.")
        numbers[name] = fitting.pop() if fitting else np.nan
    return numbers
