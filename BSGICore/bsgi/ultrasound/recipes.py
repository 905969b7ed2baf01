"""`bsgi train classifier` for ultrasound: the recipes that learn BI-RADS categories from outlined masses."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit, logit

from bsgi import statistics
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.stability import perturb_outline
from bsgi.classifiers.training_range import TrainingRange
from bsgi.cohorts import Workers
from bsgi.core.boxes import bounds
from bsgi.errors import InputError
from bsgi.learning.examples import Dataset, Example, TrainingSet
from bsgi.learning.folds import Plan, patient_codes
from bsgi.learning.recipe import Fit, OwnSettings, Recipe, Rows, TrainingRun
from bsgi.learning.validation import Validated
from bsgi.models.card import ModelCard
from bsgi.models.model import Arrays
from bsgi.statistics.birads import parse_birads
from bsgi.tables.labels import value_key
from bsgi.ultrasound import learner
from bsgi.ultrasound.categories import CATEGORIES, MARGIN, birads_thresholds, sensitive_threshold, vote_thresholds
from bsgi.ultrasound.finder import shipped_finder
from bsgi.ultrasound.mass import DESCRIPTORS_VERSION, Mass, describe, radiomics, read_masses
from bsgi.ultrasound.screen import Screen
from bsgi.ultrasound.variations import variations

if TYPE_CHECKING:
    from markupsafe import Markup

SECOND_OUTLINE = "mask2"
FEW_CANCERS = 50  # with fewer, not one can be missed at 98%, and the threshold rests on the lowest alone
_PERTURBED_OUTLINES = 2
_FEWEST_SECOND_OUTLINES = 10
_RESAMPLES = 2000
# A radiologist's category as a degree of suspicion. Unlike pathology, it tells a typical mass from an atypical one.
_SUSPICION = {"1": 0, "2": 0, "3": 0.15, "4a": 0.35, "4": 0.6, "4b": 0.6, "4c": 0.85, "5": 1}


class SonogramRecipe(Recipe[OwnSettings]):
    """What the recipes share: one target, and the categories of BI-RADS."""

    task, unit, categories = "ultrasound", "masses", tuple(CATEGORIES)
    model_type = "bsgi.ultrasound.model:UltrasoundModel"
    score_meaning = "The probability of malignancy, among masses like those it learnt from."
    fewest_patients, seconds_to_load = 10, 0.1
    thresholds = staticmethod(birads_thresholds)

    def suited_to(self, rows: TrainingSet, workers: Workers) -> Self:
        name = self.settings.recipe
        if not (rows.table.find("image") and rows.table.find("mask")):
            raise InputError(
                f"{rows.table.source} needs `image` and `mask` columns: the recipe {name} measures images."
            )
        if "benign" in map(value_key, self.settings.positive):
            raise InputError("BI-RADS categories rise with malignancy, so benign cannot be --positive.")
        if len(rows.targets) > 1:
            raise InputError(f"The recipe {name} has one target, malignancy, not {', '.join(rows.targets)}.")
        return self

    @staticmethod
    def largest_mass(example: Example) -> tuple[Screen, Mass]:
        mass = read_masses(example.case)[0]
        if objection := (screen := Screen(mass.image)).objection:
            raise InputError(f"{example.case.image}: {objection}.")
        return screen, replace(mass, scan=screen.pane_round(bounds(mass.mask)).box)

    def complete(self, rows: TrainingSet) -> TrainingSet:
        """The radiologist's category describes the cohort. It predicts the label, but is no hidden site."""
        return replace(rows, described=[*rows.described, *filter(None, [rows.table.find("birads")])])

    def random_for(self, mass: Mass) -> np.random.Generator:
        """Seeded by the mass, so that the order of the rows changes nothing."""
        return np.random.default_rng([self.settings.seed, int(mass.mask.sum())])

    def figures(self, result: Validated, rows: TrainingSet, run: TrainingRun) -> dict[str, Any]:
        """`biopsied` is there when a `verification` column tells biopsies from follow-up."""
        held, (labels, edges) = result.held_out, (result.data.labels, result.calibration.thresholds.edges)
        counts = (np.bincount(labels[held.categories == at], minlength=2) for at in range(len(self.categories)))
        figures = {
            "categories": {
                name: {"benign": b, "malignant": m} for name, (b, m) in zip(self.categories, counts, strict=True)
            },
            "category_4_threshold": edges[0],
            "category_4_threshold_ci95": self._threshold_interval(result),
            "category_5_threshold": edges[1],
        }
        biopsied = np.array(["biops" in each.case.text("verification").casefold() for each in held.data.examples])
        if not biopsied.all() and len(set(labels[biopsied])) == 2:
            subset = (labels[biopsied], held.scores[biopsied], held.data.groups[biopsied])
            figures["biopsied"] = statistics.validate(*subset, calls=held.calls[biopsied]).metrics
        return figures

    def export(self, card: ModelCard, results: Sequence[Validated], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        card, arrays = super().export(card, results, rows)
        (result,), warnings = results, list(card.warnings)
        if (cancers := int(result.data.labels.sum())) < FEW_CANCERS:
            warnings.append(f"Its BI-RADS 3 threshold rests on only {cancers} cancers.")
        thresholds = dict(zip(("category_4", "category_5"), result.calibration.thresholds.edges, strict=True))
        return replace(
            card,
            input={"modality": "US", "pixel_mm": "not needed", "descriptors_version": DESCRIPTORS_VERSION},
            thresholds=thresholds | {"category_4_ci95": result.metrics["category_4_threshold_ci95"]},
            warnings=warnings,
        ), {**arrays, **TrainingRange.of(rows.x, rows.patients)._asdict()}

    def sections(self, results: Sequence[Validated], rows: TrainingSet) -> Iterable["Markup"]:
        from bsgi.ultrasound.report import sections

        return sections(results[0])

    def tables(self, results: Sequence[Validated], rows: TrainingSet, held_out: Rows) -> dict[str, Rows]:
        described = (dict(zip(rows.feature_names, values, strict=True)) for values in results[0].data.x.tolist())
        return {"held_out.csv": [row | descriptors for row, descriptors in zip(held_out, described, strict=True)]}

    def _threshold_interval(self, result: Validated) -> list[float] | None:
        """Where the threshold of BI-RADS 3 falls when the patients with cancer are drawn again."""
        if result.fit.inner_scores is None:
            return None
        cancers = result.data.labels == 1
        scores = result.calibration.curve(result.fit.inner_scores[cancers])
        patients = patient_codes(result.data.groups[cancers])
        count = patients.max() + 1
        draws = np.random.default_rng(self.settings.seed).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        thresholds = [sensitive_threshold(scores.repeat(times[patients])) for times in draws]
        return expit(logit(np.quantile(thresholds, [0.025, 0.975])) - MARGIN).tolist()


class UltrasoundRecipe(SonogramRecipe[ClassifierSettings]):
    """An example's `data` is (versions, descriptors): its mass as given, and then with another outline or look."""

    settings_type = ClassifierSettings

    def suited_to(self, rows: TrainingSet, workers: Workers) -> Self:
        super().suited_to(rows, workers).settings.say_unused()
        return self

    def load(self, example: Example) -> Example:
        """The largest part of the row's mask."""
        screen, mass = self.largest_mass(example)
        versions = self.versions(mass, example, self.random_for(mass))
        data = {name: [version.get(name, np.nan) for version in versions] for name in versions[0]}
        values = np.array(list(versions[0].values()))
        return replace(example, data=data, values=values, image=screen.digest, simulated=mass.image.simulated)

    def versions(self, mass: Mass, example: Example, rng: np.random.Generator) -> list[dict[str, float]]:
        """The last has the shipped networks' outline, which is what the model will get where no mask is given."""
        proposed, _ = shipped_finder().redrawn(Screen(mass.image), mass)
        return [mass.descriptors, *map(describe, variations(mass.patch, rng)), proposed.descriptors]

    def load_all(self, rows: TrainingSet, run: TrainingRun) -> TrainingSet:
        rows = super().load_all(rows, run)
        names = list(rows.examples[0].data) if rows.examples else []
        examples = [replace(each, data=np.array(list(each.data.values())).T) for each in rows.examples]
        return replace(rows, examples=examples, feature_names=names)

    def plan(self, data: Dataset) -> Plan:
        return Plan(self.settings.count("folds"), self.settings.count("repeats"))

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        versions = np.array([example.data for example in train.examples])
        estimator, inner_scores = learner.fit(versions, train.feature_names, soft_labels(train), train.groups)
        return Fit(None if len(test) else estimator, estimator(test.x), inner_scores)


class InterlenghiRecipe(UltrasoundRecipe):
    """Interlenghi et al. (Diagnostics 2022): three ensembles of 100 that vote on IBSI features that are stable."""

    score_meaning = "The share of the ensemble that votes malignant. It is not a probability."
    calibrates = False
    thresholds = staticmethod(vote_thresholds)
    has_second_outlines = False

    def suited_to(self, rows: TrainingSet, workers: Workers) -> Self:
        outlined_twice = sum(each.is_labelled and bool(each.case.path(SECOND_OUTLINE)) for each in rows.examples)
        self.has_second_outlines = outlined_twice >= _FEWEST_SECOND_OUTLINES
        return super().suited_to(rows, workers)

    def versions(self, mass: Mass, example: Example, rng: np.random.Generator) -> list[dict[str, float]]:
        if not self.has_second_outlines:
            others = [Mass(mass.image, perturb_outline(mass.mask, rng)) for _ in range(_PERTURBED_OUTLINES)]
            return radiomics([mass, *others])
        if example.case.path(SECOND_OUTLINE):
            return radiomics([mass, read_masses(example.case, SECOND_OUTLINE)[0]])
        return [*radiomics([mass]), {}]

    def plan(self, data: Dataset) -> Plan:
        from bsgi.ultrasound.interlenghi import ENSEMBLES, FOLDS

        return Plan(FOLDS, ENSEMBLES, refits=False)

    def seconds_to_fit(self, data: Dataset) -> float:
        return 1.5

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        from bsgi.ultrasound.interlenghi import fit_voters

        return fit_voters(train, test, np.random.default_rng([self.settings.seed, run.fold]))

    def combine(self, fits: list[Fit]) -> list[Fit]:
        from bsgi.ultrasound.interlenghi import best_kind

        return best_kind(fits)

    def figures(self, result: Validated, rows: TrainingSet, run: TrainingRun) -> dict[str, Any]:
        votes = zip(result.metrics["tuning_accuracy"], np.mean(result.held_out.notes, axis=1).T, strict=True)
        return super().figures(result, rows, run) | {
            "auroc_by_kind": {kind: statistics.auroc(result.data.labels, scores).value for kind, scores in votes},
            "stable_under": "second outlines" if self.has_second_outlines else "perturbed outlines",
        }

    def export(self, card: ModelCard, results: Sequence[Validated], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        from bsgi.features import preset_settings

        card, arrays = super().export(card, results, rows)
        return replace(card, input=card.input | {"feature_settings": preset_settings("ultrasound").to_record()}), arrays


def soft_labels(data: Dataset) -> np.ndarray:
    """The mean of the label and the radiologist's suspicion, where a `birads` column gives one."""
    grades = [parse_birads(example.case.text("birads")) or "" for example in data.examples]
    return (data.labels + list(map(_SUSPICION.get, grades, data.labels))) / 2
