"""A trained classifier of lesion features, with a probability for each of its targets."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bsgi.classifiers.cells import row_values
from bsgi.classifiers.covariates import Covariate
from bsgi.classifiers.exams import exam_features, is_exam, needs_exam
from bsgi.classifiers.model_sites import NO_SITE, ImagingSite, ModelSites
from bsgi.classifiers.provenance import NOT_MEASURED, row_settings
from bsgi.classifiers.training_range import TrainingRange
from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.features import FeatureSettings, require_same_settings
from bsgi.features.settings import SETTINGS_COLUMN
from bsgi.learning.examples import values_digest
from bsgi.models.card import ModelCard, chance_warning, outcomes_of
from bsgi.models.estimators import Logit, Sigmoid, from_data
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.reading.modality import known_modality
from bsgi.tables.cases import Case
from bsgi.tables.cells import name_key

if TYPE_CHECKING:
    from bsgi.reading import Image

# Shares of the features that may be missing or far outside the training range before a case is flagged or refused.
FLAGGED_SHARE, UNSUITABLE_SHARE = 0.1, 0.5
PIXEL_TOLERANCE = 1.4
MOST_WEIGHT_UNKNOWN = 0.25  # the share of a target's weight that may lie on features with unusable values
_OTHER_UNIT_WIDTHS = 20  # of the training range; no skew puts a true value so far out


@dataclass(frozen=True)
class Answer:
    """One target's prediction. The call is positive when the probability exceeds the share of positives in training.

    A column of several classes has an answer for each, as `subtype=A`, and the likeliest is positive.
    """

    target: str
    probability: float
    call: str
    better_than_chance: bool


@dataclass(frozen=True, eq=False)
class LesionValues:
    """A lesion's features and then its clinical variables, in the model's order, with what measuring them showed."""

    values: np.ndarray
    flags: tuple[Flag, ...] = ()
    objections: tuple[str, ...] = ()
    site: ImagingSite = NO_SITE


class Classifier(Model[LesionValues]):
    """Scores a row by its features, or by its image and mask. `score` is the first target's probability."""

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        super().__init__(card, arrays)
        targets = card.parameters["targets"]
        self.features: list[str] = card.parameters["features"]
        self.covariates = [Covariate(**each) for each in card.input.get("covariates", ())]
        self.names = [*self.features, *(name for each in self.covariates for name in each.names)]
        self.estimators = {each["target"]: from_data(each["estimator"], arrays) for each in targets}
        self.classes: dict[str, list[str]] = card.parameters.get("classes", {})
        self.outcomes = outcomes_of(list(self.estimators), self.classes)
        self.sites = ModelSites(card, arrays)
        self.range = TrainingRange.saved_in(arrays)
        record = card.input["feature_settings"]
        self.settings = FeatureSettings.from_record(record) if record else None

    def read(self, case: Case) -> LesionValues:
        if self.settings and self._needs_measuring(case):
            return self._measure(case, self.settings)
        if case.columns.get("status") in NOT_MEASURED and case.columns.get("reason"):
            raise InputError(f"{case.where} has no features: {case.columns['reason']}")
        made_with = row_settings(case.columns)
        values = self.values_of(row_values(case, self.features), made_with, case.where)
        objections = ("the table does not say how its features were made",) if self.settings and not made_with else ()
        return self.completed(LesionValues(values, objections=objections), case)

    def completed(self, measured: LesionValues, case: Case, scanner: str = "") -> LesionValues:
        """With the clinical variables and the site of `case`. `scanner` is what its image's header says."""
        clinical, flags, objections = [], list(measured.flags), list(measured.objections)
        for covariate in self.covariates:
            if name_key(name := covariate.column) not in map(name_key, case.columns):
                raise InputError(f"{case.where}: the model needs {name!r}. Add that column, or give it with --labels.")
            number = row_values(case, [name])[name] if covariate.kind == "number" else np.nan
            clinical += covariate.encode(case.text(name), number)
            if covariate.has_others and not covariate.knows(case.text(name)):
                flags.append(Flag("rare_category", f"few or no training patients had this {name}"))
            elif not covariate.knows(case.text(name)):
                objections.append(f"no training patient had the {name} {case.text(name)!r}")
        site, values = self.sites.site_of(case, scanner), np.concatenate([measured.values, clinical])
        return LesionValues(values, (*flags, *self.sites.flags(site)), tuple(objections), site)

    def with_new_sites(self, cases: Sequence[Case]) -> list[Case]:
        """Only rows that hold their features can help to harmonise a site. Scoring says why a row cannot be read."""

        def values_of(case: Case) -> np.ndarray | None:
            with suppress(InputError):
                return None if self.settings and self._needs_measuring(case) else self.read(case).values
            return None

        return self.sites.adapted(cases, values_of)

    def at_sites_of(self, cases: Sequence[Case], arrays: Arrays) -> tuple[ModelCard, Arrays]:
        return self.sites.with_sites_of(self.with_new_sites(cases), arrays)

    def digest(self, given: LesionValues) -> int:
        return values_digest(given.values)

    def objection(self, given: LesionValues) -> str:
        values = self._harmonised(given.values, given.site)
        oddities = (flag for flag, share in self._odd_value_flags(values) if share > UNSUITABLE_SHARE)
        reasons = "; ".join([*given.objections, *self._objections_to_main_features(values), *oddities])
        return reasons and f"The model cannot judge this lesion: {reasons}."

    def answer(self, given: LesionValues) -> Prediction:
        answers = {each.target: each for each in self.answers(given.values, given.site)}
        flags = [*given.flags, *self.value_flags(given.values, given.site)]
        calls, extra = [], dict[str, float | str]()
        for name, targets in self.outcomes.items():
            own = [answers[target] for target in targets]
            best = int(np.argmax([each.probability for each in own]))
            calls.append((own[best].probability, self.classes[name][best] if name in self.classes else own[0].call))
            extra |= {f"score_{each.target}": each.probability for each in own} | {f"category_{name}": calls[-1][1]}
            if not own[0].better_than_chance:
                flags.append(Flag("no_better_than_chance", chance_warning(name)))
        return Prediction(*calls[0], tuple(flags), extra if len(answers) > 1 else {})

    def cut_off(self, target: str = "") -> float:
        return float(self.card.thresholds[target or next(iter(self.estimators))])

    def cuts_in_card(self, cut_off: float, edges: Sequence[float], target: str = "") -> dict[str, Any]:
        return {target: cut_off}

    def value_flags(self, values: np.ndarray, site: ImagingSite = NO_SITE) -> list[Flag]:
        return [flag for flag, _ in self._odd_value_flags(self._harmonised(values, site))]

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

    def answers(self, values: np.ndarray, site: ImagingSite = NO_SITE) -> list[Answer]:
        answers = []
        for name, targets in self.outcomes.items():
            found = np.array([self._probability(values, site, target) for target in targets])
            if name in self.classes:
                found = np.array(list(map(self.recalibrated, found / found.sum(), targets)))
                found, calls = found / found.sum(), np.arange(len(found)) == found.argmax()
            else:
                found = self.recalibrated(found, name)
                calls = found > self.card.thresholds[name]
            verdict = self.card.performance[name]["better_than_chance"]
            for target, probability, call in zip(targets, found.tolist(), calls, strict=True):
                answers.append(Answer(target, probability, "positive" if call else "negative", verdict))
        return answers

    def drivers(
        self, values: np.ndarray, target: str, count: int = 10, site: ImagingSite = NO_SITE
    ) -> dict[str, float]:
        """The features that moved this case's log-odds most from a typical lesion's, the strongest first."""
        moves = self.range.contributions(self.estimators[target], self._harmonised(values, site, target))
        return {self.names[at]: float(moves[at]) for at in np.argsort(-np.abs(moves), kind="stable")[:count]}

    def _probability(self, values: np.ndarray, site: ImagingSite, target: str) -> float:
        probability = self.estimators[target](self._harmonised(values, site, target)[None])
        if (correction := self.sites.correction(site, target)) and correction.offset:
            probability = Sigmoid(offset=correction.offset)(Logit()(probability))
        return float(probability[0])

    def _harmonised(self, values: np.ndarray, site: ImagingSite, target: str = "") -> np.ndarray:
        """The training range is on the first target's scale."""
        correction = self.sites.correction(site, target or next(iter(self.estimators)))
        return correction(values) if correction else values

    def _needs_measuring(self, case: Case) -> bool:
        has_features = SETTINGS_COLUMN in case.columns or all(name in case.columns for name in self.features)
        return bool((case.image or case.path("post1")) and not has_features and not row_settings(case.columns))

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        """For each target, how far each feature moves the log-odds across its range in training."""
        ends = (self.range.low, self.range.high)
        return {
            target: np.sum([np.abs(self.range.contributions(estimator, end)) for end in ends], axis=0)
            for target, estimator in self.estimators.items()
        }

    def _objections_to_main_features(self, values: np.ndarray) -> Iterator[str]:
        """An empty feature was validated only if training had such gaps too. Values in another unit never were."""
        empty = ~np.isfinite(values)
        if empty.any():
            empty &= ~np.isin(self.names, self.card.parameters["sometimes_empty"])
        for odd, state in ((empty, "empty"), (self.range.far_out(values, _OTHER_UNIT_WIDTHS), "far out of range")):
            for target, weights in self._weights.items() if odd.any() else ():
                if weights[odd].sum() > MOST_WEIGHT_UNKNOWN * weights.sum():
                    strongest = self.names[(weights * odd).argmax()]
                    yield f"features that {target} rests on are {state}, such as {strongest}"

    def _odd_value_flags(self, values: np.ndarray) -> Iterator[tuple[Flag, float]]:
        """The flags for empty and for outlying features, each with the share of the features that it is about."""
        empty, far_out = ~np.isfinite(values), self.range.far_out(values)

        def counted(odd: np.ndarray, state: str) -> str:
            return f"{odd.sum()} of {len(odd)} features are {state}, such as {self.names[odd.argmax()]}"

        if empty.any():
            yield Flag("features_empty", counted(empty, "empty")), empty.mean()
        if far_out.mean() > FLAGGED_SHARE:
            yield Flag("features_out_of_range", counted(far_out, "far out of range")), far_out.mean()

    def _measure(self, case: Case, settings: FeatureSettings) -> LesionValues:
        from bsgi.classifiers.images import read_lesion
        from bsgi.features.cases import lesion_rows
        from bsgi.reading.calibration import PLACEHOLDER

        if needs_exam(self.features) or is_exam(case):
            return self._measure_exam(case, settings)
        image, lesion = read_lesion(case, settings)
        if PLACEHOLDER in image.flags and self.card.input["pixel_mm"] == [1, 1]:  # as its training images were taken
            image, lesion = read_lesion(replace(case, pixel_mm=1), settings)
        [row] = lesion_rows([lesion], settings)
        if row.features is None:
            raise row.error or InputError(f"{case.where} has no features.")
        given = row_values(case, [name for name in self.features if name not in row.features])
        values = self.values_of(given | row.features, settings, str(case.image))
        return self.completed(
            LesionValues(values, row.features.flags, self.image_objections(image)), case, image.scanner
        )

    def _measure_exam(self, case: Case, settings: FeatureSettings) -> LesionValues:
        features, header = exam_features(case, settings)
        given = row_values(case, [name for name in self.features if name not in features])
        trained_on = self.card.input["modality"] or "MR"
        objections = () if trained_on == "MR" else (f"the image is MR, and the model was trained on {trained_on}",)
        values = self.values_of(given | features, settings, case.where)
        return self.completed(LesionValues(values, features.flags, objections), case, header.scanner)
