"""A trained classifier of lesion features, with a probability for each of its targets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bsgi.classifiers.provenance import NOT_MEASURED, UNDEFINED, row_settings
from bsgi.classifiers.training_range import TrainingRange
from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.features import FeatureSettings, require_same_settings
from bsgi.features.settings import SETTINGS_COLUMN
from bsgi.learning.examples import values_digest
from bsgi.models.card import ModelCard, chance_warning
from bsgi.models.estimators import from_data
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.reading.modality import known_modality
from bsgi.tables.cases import Case
from bsgi.tables.cells import decimal_marks, is_missing, name_key, readings

if TYPE_CHECKING:
    from bsgi.reading import Image

# Shares of the features that may be missing or far outside the training range before a case is flagged or refused.
FLAGGED_SHARE, UNSUITABLE_SHARE = 0.1, 0.5
PIXEL_TOLERANCE = 1.4
MOST_WEIGHT_UNKNOWN = 0.25  # the share of a target's weight that may lie on features with unusable values
_OTHER_UNIT_WIDTHS = 20  # of the training range; no skew puts a true value so far out


@dataclass(frozen=True)
class Answer:
    """One target's prediction. The call is positive when the probability exceeds the share of positives in training."""

    target: str
    probability: float
    call: str
    better_than_chance: bool


@dataclass(frozen=True, eq=False)
class LesionValues:
    """A lesion's features in the model's order, with what measuring them showed."""

    values: np.ndarray
    flags: tuple[Flag, ...] = ()
    objections: tuple[str, ...] = ()


class Classifier(Model[LesionValues]):
    """Scores a row by its features, or by its image and mask. `score` is the first target's probability."""

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        super().__init__(card, arrays)
        self.features: list[str] = card.parameters["features"]
        self.estimators = {each["target"]: from_data(each["estimator"], arrays) for each in card.parameters["targets"]}
        self.range = TrainingRange.saved_in(arrays)
        record = card.input["feature_settings"]
        self.settings = FeatureSettings.from_record(record) if record else None

    def read(self, case: Case) -> LesionValues:
        has_features = SETTINGS_COLUMN in case.columns or all(name in case.columns for name in self.features)
        made_with = row_settings(case.columns)
        if case.image and self.settings and not has_features and not made_with:
            return self._measure(case, self.settings)
        if case.columns.get("status") in NOT_MEASURED and case.columns.get("reason"):
            raise InputError(f"{case.where} has no features: {case.columns['reason']}")
        values = self.values_of(_numbers(case, self.features), made_with, case.where)
        if self.settings and not made_with:
            return LesionValues(values, objections=("the table does not say how its features were made",))
        return LesionValues(values)

    def digest(self, given: LesionValues) -> int:
        return values_digest(given.values)

    def objection(self, given: LesionValues) -> str:
        oddities = (flag for flag, share in self._oddities(given.values) if share > UNSUITABLE_SHARE)
        reasons = "; ".join([*given.objections, *self._weighty_objections(given.values), *oddities])
        return reasons and f"The model cannot judge this lesion: {reasons}."

    def answer(self, given: LesionValues) -> Prediction:
        answers = self.answers(given.values)
        flags = [*given.flags, *self.value_flags(given.values)]
        flags += [Flag("no_better_than_chance", chance_warning(a.target)) for a in answers if not a.better_than_chance]
        extra: dict[str, float | str] = {}
        for answer in answers if len(answers) > 1 else ():
            extra |= {f"score_{answer.target}": answer.probability, f"category_{answer.target}": answer.call}
        return Prediction(answers[0].probability, answers[0].call, tuple(flags), extra)

    def value_flags(self, values: np.ndarray) -> list[Flag]:
        return [flag for flag, _ in self._oddities(values)]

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

    def image_objections(self, image: "Image") -> tuple[str, ...]:
        """How an image differs from those that the model was trained on."""
        modality, sizes, spacing = self.card.input["modality"], self.card.input["pixel_mm"], image.geometry.spacing_mm
        objections = [] if self.settings else ["the model does not say how its features were made"]
        if modality and (found := known_modality(image)) and found != modality:
            objections.append(f"the image is {found}, and the model was trained on {modality}")
        resampled = self.settings and self.settings.resample_mm
        if sizes and spacing and not resampled:
            least, most = sizes
            if not least / PIXEL_TOLERANCE <= min(spacing) <= most * PIXEL_TOLERANCE:
                trained = " to ".join(dict.fromkeys(f"{size:.3g}" for size in sizes))
                objections.append(f"its pixels are {min(spacing):.3g} mm, and training had {trained} mm")
        return tuple(objections)

    def answers(self, values: np.ndarray) -> list[Answer]:
        answers = []
        for target, estimator in self.estimators.items():
            probability = float(estimator(values[None])[0])
            call = "positive" if probability > self.card.thresholds[target] else "negative"
            answers.append(Answer(target, probability, call, self.card.performance[target]["better_than_chance"]))
        return answers

    def drivers(self, values: np.ndarray, target: str, count: int = 10) -> dict[str, float]:
        """The features that moved this case's log-odds most from a typical lesion's, the strongest first."""
        moves = self.range.contributions(self.estimators[target], values)
        return {self.features[at]: float(moves[at]) for at in np.argsort(-np.abs(moves), kind="stable")[:count]}

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        """For each target, how far each feature moves the log-odds across its range in training."""
        ends = (self.range.low, self.range.high)
        return {
            target: np.sum([np.abs(self.range.contributions(estimator, end)) for end in ends], axis=0)
            for target, estimator in self.estimators.items()
        }

    def _weighty_objections(self, values: np.ndarray) -> Iterator[str]:
        """Validation vouches for a filled gap only where training had gaps too, and never for another unit."""
        empty = ~np.isfinite(values)
        if empty.any():
            empty &= ~np.isin(self.features, self.card.parameters["sometimes_empty"])
        for odd, state in ((empty, "empty"), (self.range.far_out(values, _OTHER_UNIT_WIDTHS), "far out of range")):
            for target, weights in self._weights.items() if odd.any() else ():
                if weights[odd].sum() > MOST_WEIGHT_UNKNOWN * weights.sum():
                    weightiest = self.features[(weights * odd).argmax()]
                    yield f"features that {target} rests on are {state}, such as {weightiest}"

    def _oddities(self, values: np.ndarray) -> Iterator[tuple[Flag, float]]:
        """The flags for empty and for outlying features, each with the share of the features that it is about."""
        empty, far_out = ~np.isfinite(values), self.range.far_out(values)

        def counted(odd: np.ndarray, state: str) -> str:
            return f"{odd.sum()} of {len(odd)} features are {state}, such as {self.features[odd.argmax()]}"

        if empty.any():
            yield Flag("features_empty", counted(empty, "empty")), empty.mean()
        if far_out.mean() > FLAGGED_SHARE:
            yield Flag("features_out_of_range", counted(far_out, "far out of range")), far_out.mean()

    def _measure(self, case: Case, settings: FeatureSettings) -> LesionValues:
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
        return LesionValues(values, row.features.flags, self.image_objections(image))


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
