"""A trained classifier of lesion features, with a probability for each of its targets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bsgi.classifiers.cells import row_numbers, row_site
from bsgi.classifiers.covariates import Covariate
from bsgi.classifiers.exams import exam_features, is_exam, needs_exam
from bsgi.classifiers.harmony import Harmony, SiteCorrection
from bsgi.classifiers.provenance import NOT_MEASURED, row_settings
from bsgi.classifiers.training_range import TrainingRange
from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.features import FeatureSettings, require_same_settings
from bsgi.features.settings import SETTINGS_COLUMN
from bsgi.learning.examples import values_digest
from bsgi.learning.sites import site_key
from bsgi.models.card import ModelCard, chance_warning, outcomes_of
from bsgi.models.estimators import Logit, Sigmoid, from_data
from bsgi.models.model import Arrays, Model, Prediction, digest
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


class Site(NamedTuple):
    """Where a lesion was imaged. A site that training did not have may bring its own correction for each target."""

    name: str = ""
    corrections: Mapping[str, SiteCorrection] = {}


NO_SITE = Site()


@dataclass(frozen=True)
class NewSiteCase(Case):
    """A row from a site that was harmonised by the other rows of its table."""

    site: Site = NO_SITE


@dataclass(frozen=True, eq=False)
class LesionValues:
    """A lesion's features and then its clinical variables, in the model's order, with what measuring them showed."""

    values: np.ndarray
    flags: tuple[Flag, ...] = ()
    objections: tuple[str, ...] = ()
    site: Site = NO_SITE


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
        self.harmonies = {
            each["target"]: Harmony.saved_in(arrays, f"sites{number}", each["sites"])
            for number, each in enumerate(targets)
            if "sites" in each
        }
        self.range = TrainingRange.saved_in(arrays)
        record = card.input["feature_settings"]
        self.settings = FeatureSettings.from_record(record) if record else None

    def read(self, case: Case) -> LesionValues:
        if self.settings and self._needs_measuring(case):
            return self._measure(case, self.settings)
        if case.columns.get("status") in NOT_MEASURED and case.columns.get("reason"):
            raise InputError(f"{case.where} has no features: {case.columns['reason']}")
        made_with = row_settings(case.columns)
        values = self.values_of(row_numbers(case, self.features), made_with, case.where)
        objections = ("the table does not say how its features were made",) if self.settings and not made_with else ()
        return self.completed(LesionValues(values, objections=objections), case)

    def completed(self, measured: LesionValues, case: Case, scanner: str = "") -> LesionValues:
        """With the clinical variables and the site of `case`. `scanner` is what its image's header says."""
        clinical, flags, objections = [], list(measured.flags), list(measured.objections)
        for covariate in self.covariates:
            if name_key(name := covariate.column) not in map(name_key, case.columns):
                raise InputError(f"{case.where}: the model needs {name!r}. Add that column, or give it with --labels.")
            number = row_numbers(case, [name])[name] if covariate.kind == "number" else np.nan
            clinical += covariate.encode(case.text(name), number)
            if covariate.has_others and not covariate.knows(case.text(name)):
                flags.append(Flag("rare_category", f"few or no training patients had this {name}"))
            elif not covariate.knows(case.text(name)):
                objections.append(f"no training patient had the {name} {case.text(name)!r}")
        site = case.site if isinstance(case, NewSiteCase) else Site(self._site_of(case, scanner))
        values = np.concatenate([measured.values, clinical])
        return LesionValues(values, (*flags, *self._site_flags(site)), tuple(objections), site)

    def with_new_sites(self, cases: Sequence[Case]) -> list[Case]:
        """The rows of one table. Those of a site that training did not have are harmonised from each other."""
        members, sites = defaultdict(list), {}
        names = [site_key(self._site_of(case)) for case in cases]
        for name, case in zip(names, cases, strict=True):
            if name and self._lacking(Site(name)) and not (self.settings and self._needs_measuring(case)):
                with suppress(InputError):  # scoring the row will say why
                    members[name].append((self.read(case).values, case.patient or case.row))
        for name, rows in members.items():
            x, patients = np.array([values for values, _ in rows]), [patient for _, patient in rows]
            found = {target: self.harmonies[target].for_new_site(x, patients) for target in self._lacking(Site(name))}
            if corrections := {target: own for target, own in found.items() if own}:
                # A resumed run knows a row by its cells, so they must change when the other rows do.
                sites[name] = (
                    Site(self._site_of(cases[names.index(name)]), corrections),
                    {"_site_rows": str(digest(x.tobytes()))},
                )
        return [
            NewSiteCase(**vars(case) | {"columns": {**case.columns, **sites[name][1]}, "site": sites[name][0]})
            if name in sites
            else case
            for name, case in zip(names, cases, strict=True)
        ]

    def at_sites_of(self, cases: Sequence[Case], arrays: Arrays) -> tuple[ModelCard, Arrays]:
        sites = {case.site.name: case.site for case in self.with_new_sites(cases) if isinstance(case, NewSiteCase)}
        targets = [dict(each) for each in self.card.parameters["targets"]]
        for number, each in enumerate(targets):
            if harmony := self.harmonies.get(target := each["target"]):
                new = {
                    site_key(name): site.corrections[target]
                    for name, site in sites.items()
                    if target in site.corrections
                }
                harmony = replace(harmony, sites={**harmony.sites, **new})
                each["sites"], arrays = list(harmony.sites), {**arrays, **harmony.to_arrays(f"sites{number}")}
        known = self.card.input | {"sites": [*self.card.input.get("sites", ()), *sorted(sites)]}
        return replace(self.card, input=known, parameters=self.card.parameters | {"targets": targets}), arrays

    def digest(self, given: LesionValues) -> int:
        return values_digest(given.values)

    def objection(self, given: LesionValues) -> str:
        values = self._harmonised(given.values, given.site)
        oddities = (flag for flag, share in self._oddities(values) if share > UNSUITABLE_SHARE)
        reasons = "; ".join([*given.objections, *self._weighty_objections(values), *oddities])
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

    def value_flags(self, values: np.ndarray, site: Site = NO_SITE) -> list[Flag]:
        return [flag for flag, _ in self._oddities(self._harmonised(values, site))]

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

    def answers(self, values: np.ndarray, site: Site = NO_SITE) -> list[Answer]:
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

    def drivers(self, values: np.ndarray, target: str, count: int = 10, site: Site = NO_SITE) -> dict[str, float]:
        """The features that moved this case's log-odds most from a typical lesion's, the strongest first."""
        moves = self.range.contributions(self.estimators[target], self._harmonised(values, site, target))
        return {self.names[at]: float(moves[at]) for at in np.argsort(-np.abs(moves), kind="stable")[:count]}

    def _probability(self, values: np.ndarray, site: Site, target: str) -> float:
        probability = self.estimators[target](self._harmonised(values, site, target)[None])
        if (correction := self._correction(site, target)) and correction.offset:
            probability = Sigmoid(offset=correction.offset)(Logit()(probability))
        return float(probability[0])

    def _harmonised(self, values: np.ndarray, site: Site, target: str = "") -> np.ndarray:
        """The training range is on the first target's scale."""
        correction = self._correction(site, target or next(iter(self.estimators)))
        return correction(values) if correction else values

    def _correction(self, site: Site, target: str) -> SiteCorrection | None:
        harmony = self.harmonies.get(target)
        return (harmony.sites.get(site_key(site.name)) or site.corrections.get(target)) if harmony else None

    def _lacking(self, site: Site) -> list[str]:
        """The targets that were learnt from named sites, and have no correction for this one."""
        return [target for target in self.harmonies if not self._correction(site, target)]

    def _site_of(self, case: Case, scanner: str = "") -> str:
        return row_site(case, self.card.input["site_columns"], scanner) if self.harmonies else ""

    def _site_flags(self, site: Site) -> Iterator[Flag]:
        if site.corrections:
            yield Flag("new_site", "its site is new, and was harmonised as if its patients were like those in training")
        elif site.name and self._lacking(site):
            yield Flag("site_unknown", f"the site {site.name!r} is new, and its features were not harmonised")
        elif not site.name and any(len(harmony.sites) > 1 for harmony in self.harmonies.values()):
            yield Flag("site_unknown", "its site is not given, and the model allows for each site")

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

    def _weighty_objections(self, values: np.ndarray) -> Iterator[str]:
        """Validation vouches for a filled gap only where training had gaps too, and never for another unit."""
        empty = ~np.isfinite(values)
        if empty.any():
            empty &= ~np.isin(self.names, self.card.parameters["sometimes_empty"])
        for odd, state in ((empty, "empty"), (self.range.far_out(values, _OTHER_UNIT_WIDTHS), "far out of range")):
            for target, weights in self._weights.items() if odd.any() else ():
                if weights[odd].sum() > MOST_WEIGHT_UNKNOWN * weights.sum():
                    weightiest = self.names[(weights * odd).argmax()]
                    yield f"features that {target} rests on are {state}, such as {weightiest}"

    def _oddities(self, values: np.ndarray) -> Iterator[tuple[Flag, float]]:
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
        given = row_numbers(case, [name for name in self.features if name not in row.features])
        values = self.values_of(given | row.features, settings, str(case.image))
        return self.completed(
            LesionValues(values, row.features.flags, self.image_objections(image)), case, image.scanner
        )

    def _measure_exam(self, case: Case, settings: FeatureSettings) -> LesionValues:
        features, header = exam_features(case, settings)
        given = row_numbers(case, [name for name in self.features if name not in features])
        trained_on = self.card.input["modality"] or "MR"
        objections = () if trained_on == "MR" else (f"the image is MR, and the model was trained on {trained_on}",)
        values = self.values_of(given | features, settings, case.where)
        return self.completed(LesionValues(values, features.flags, objections), case, header.scanner)
