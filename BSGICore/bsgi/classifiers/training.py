"""`bsgi train classifier`: the recipes that learn from images with masks, or from a table of features."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bsgi import statistics
from bsgi.classifiers import screening
from bsgi.classifiers.columns import (
    covariate_columns,
    harmonised_columns,
    leaking_covariate_warnings,
    only_columns,
    with_covariates,
)
from bsgi.classifiers.harmonisation import Harmonisation
from bsgi.classifiers.provenance import names_images, one_row_per_lesion
from bsgi.classifiers.settings import RECEPTORS, ClassifierSettings, recipe_key
from bsgi.classifiers.training_range import TrainingRange
from bsgi.cohorts import Workers
from bsgi.core.progress import Progress, silent
from bsgi.core.registry import RECIPES
from bsgi.errors import say_ignored
from bsgi.features import preset_settings
from bsgi.features.slicer_radiomics import KEY_COLUMNS
from bsgi.learning.examples import Dataset, TrainingSet
from bsgi.learning.folds import Plan, patients_per_class
from bsgi.learning.labels import with_labels
from bsgi.learning.recipe import Baseline, Fit, Recipe, Rows, TrainingRun
from bsgi.learning.sites import site_key
from bsgi.learning.training import Metrics, train
from bsgi.learning.validation import Validated
from bsgi.models.card import ModelCard
from bsgi.models.chosen import ChosenModel
from bsgi.models.estimators import Sigmoid, to_data
from bsgi.models.model import Arrays
from bsgi.tables.reader import TableSource

if TYPE_CHECKING:
    from markupsafe import Markup

TOP_FEATURES = 15
SUSPECT_AUROC = 0.99
_LABELLINGS_AT_ONCE = 200  # bounds the memory


def train_classifier(
    cases: TableSource,
    out: str | Path,
    settings: ClassifierSettings | None = None,
    *,
    labels: TableSource | None = None,
    workers: Workers | None = None,
    progress: Progress = silent,
) -> Metrics:
    """Train a classifier of lesions, as `bsgi.train` does, and return the metrics of each target.

    Example:
        >>> train_classifier("features.csv", "model", ClassifierSettings(targets=["ER"]))["ER"]["auroc"]
    """
    settings = settings or ClassifierSettings()
    recipe = RECIPES[recipe_key(settings.recipe)](settings)
    return train(recipe, cases, out, labels=labels, workers=workers, progress=progress).metrics


class ClassifierRecipe(Recipe[ClassifierSettings]):
    """Repeated nested cross-validation of a blend of classifiers, rerun in full for every permutation."""

    task, unit, several_targets = "classifier", "lesions", True
    model_type, settings_type = "bsgi.classifiers.model:Classifier", ClassifierSettings
    columns = (*RECEPTORS, *KEY_COLUMNS)
    arrange = staticmethod(one_row_per_lesion)

    def label(self, rows: TrainingSet) -> TrainingSet:
        return with_labels(rows, self.settings, RECEPTORS, self.fewest_patients)

    def suited_to(self, rows: TrainingSet, workers: Workers) -> Recipe[Any]:
        """Images get their modality's preset. Ultrasound's recipe takes over to tell malignant from benign."""
        from bsgi.classifiers.images import suited_preset

        settings, preset = self.settings, ""
        covariate_columns(rows, settings.covariates, settings.patient)  # a mistake is found before any image is read
        if names_images(rows.table):
            preset = settings.preset or suited_preset([example.case for example in rows.examples])
            is_malignancy = screening.names_malignancy(rows.targets[0]) or {"benign", "malignant"} <= rows.label_words
            is_plain = settings.recipe == "default" and len(rows.targets) == 1 and not settings.covariates
            if is_plain and preset == "ultrasound" and is_malignancy:
                return RECIPES["ultrasound/ultrasound"](replace(settings, recipe="ultrasound")).suited_to(rows, workers)
        elif settings.preset:
            say_ignored("preset", f"{rows.table.source} already holds features")
        settings.say_unused()
        return type(self)(replace(settings, preset=preset))

    def record(self) -> dict[str, Any]:
        return super().record() | {"preset": self.settings.preset and preset_settings(self.settings.preset).to_record()}

    def load_all(self, rows: TrainingSet, run: TrainingRun) -> TrainingSet:
        from bsgi.classifiers import lesions  # predicting needs this class, and none of the image libraries

        if self.settings.preset:
            rows = self.label(lesions.measured(rows, self.settings, run))
        covariates = filter(rows.table.find, self.settings.covariates)
        return lesions.with_features(rows, replace(self.settings, drop=(*self.settings.drop, *covariates)), run)

    def complete(self, rows: TrainingSet) -> TrainingSet:
        return with_covariates(rows, covariate_columns(rows, self.settings.covariates, self.settings.patient))

    @staticmethod
    def adapted(inputs: Sequence[Any], model: ChosenModel) -> Sequence[Any]:
        return model.load().with_new_sites(inputs)

    def plan(self, data: Dataset) -> Plan:
        count = self.settings.count
        return Plan(count("folds"), count("repeats"), permutations=count("permutations"), by_site=True)

    def seconds_to_fit(self, data: Dataset) -> float:
        labellings = 1 if data.permuted is None else data.permuted.shape[1]
        return (0.02 + 1.5e-4 * len(data) + 1.5e-4 * len(data.feature_names)) * max(labellings / 200, 0.2)

    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        """Sites are harmonised here, so inside each fold."""
        measured = train.x[:, : len(train.feature_names) - train.clinical_count]
        if harmonisation := Harmonisation.of(measured, train.sites, train.groups):
            train, test = (
                each.with_values(harmonisation.apply(each.x, each.sites, each.groups)) for each in (train, test)
            )
        fit, offsets = self.learn(train, test, run)
        if harmonisation:
            sites = {key: own._replace(offset=offsets.get(key, 0.0)) for key, own in harmonisation.sites.items()}
            harmonisation = replace(harmonisation, sites=sites)
        return replace(fit, harmonisation=harmonisation if fit.estimator else None)

    def learn(self, train: Dataset, test: Dataset, run: TrainingRun) -> tuple[Fit, dict[str, float]]:
        """The fit to harmonised features, and what each site adds to its estimator's score."""
        from bsgi.classifiers.learner import fit_blend

        permuted = np.empty((len(train), 0)) if train.permuted is None else train.permuted
        places = dict(zip(train.sites, train.strata, strict=True))
        own_site = (np.array([places.get(site, -1) for site in test.sites])[:, None] == range(len(places))).astype(
            float
        )
        scores = []
        for start in range(0, max(permuted.shape[1], 1), _LABELLINGS_AT_ONCE):
            # The true labels lead every batch and the seed is the same, so all batches get the same inner folds.
            batch = np.column_stack([train.labels, permuted[:, start : start + _LABELLINGS_AT_ONCE]]).astype(np.int8)
            rng = np.random.default_rng([self.settings.seed, run.fold])
            blend = fit_blend(train.x, batch, train.groups, rng, train.strata, train.clinical_count)
            scores.append((blend.scores(test.x) + own_site @ blend.site_offsets)[:, 1 if start else 0 :])
        estimator = None if len(test) else blend.estimator()
        offsets = {site_key(site): float(blend.site_offsets[place, 0]) for site, place in places.items()}
        return Fit(estimator, np.hstack(scores), blend.inner_scores, details={"classifiers": blend.shares()}), offsets

    def baselines(self, data: Dataset) -> dict[str, Baseline]:
        """The default learner on some of the columns. Many radiomic signatures turn out to be size."""
        everything = range(len(data.feature_names))
        measured, columns = everything[: len(everything) - data.clinical_count], dict[str, Sequence[int]]()
        if data.clinical_count:
            columns = {"clinical_only": everything[len(measured) :], "imaging_only": measured}
        if size := _size_column(data):
            columns["size_only"] = [data.feature_names.index(size)]
        return {
            name: Baseline(ClassifierRecipe(self.settings), only_columns(data, own)) for name, own in columns.items()
        }

    def figures(self, result: Validated, rows: TrainingSet, run: TrainingRun) -> dict[str, Any]:
        data = result.data
        columns = dict(zip(data.feature_names, data.x.T, strict=True))
        by_status = statistics.compare_features(data.labels, columns, data.groups)
        # A column that separates the classes by itself may be a fine feature, or the label in another form.
        decisive = (row["feature"] for row in by_status if abs(row["auroc"] - 0.5) >= SUSPECT_AUROC - 0.5)
        suspect = next((name for name in decisive if not screening.is_radiomic(name)), None)
        size = result.metrics.get("size_only")
        if data.has_sites:  # or a feature that differs between sites would seem to differ by status
            by_status = statistics.compare_features(data.labels, harmonised_columns(result), data.groups)
        return {
            "size_only": size and {"feature": _size_column(data)} | size,
            "by_status": by_status[:TOP_FEATURES],
            "suspect_feature": suspect if min(patients_per_class(data.labels, data.groups)) >= 10 else None,
            "features": data.feature_names,
            "set_aside": rows.facts.set_aside,
        }

    def export(self, card: ModelCard, results: Sequence[Validated], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        arrays, targets, warnings = dict[str, np.ndarray](), [], list(card.warnings)
        for number, result in enumerate(results):
            description, own_arrays = to_data(result.calibrated_step(), f"target{number}")
            targets.append({"target": (target := result.data.target), "estimator": description})
            arrays |= own_arrays
            if harmonisation := _in_log_odds(result):
                targets[-1]["sites"] = list(harmonisation.sites)
                arrays |= harmonisation.to_arrays(f"sites{number}")
            if name := result.metrics["suspect_feature"]:
                warnings.append(
                    f"{name} alone predicts {target} almost perfectly. Check that it was not made from the label."
                )
        x, names = rows.x, rows.feature_names
        warnings += leaking_covariate_warnings(rows)
        if harmonisation := results[0].fit.harmonisation:
            x = harmonisation.apply(x, np.array([example.site for example in rows.examples]), np.array(rows.patients))
        named = {example.site for example in rows.examples} - {""}
        sites = sorted(name for name in named if harmonisation and site_key(name) in harmonisation.sites)
        thresholds = {result.data.target: result.calibration.thresholds.cut_off for result in results}
        classes = {name: list(own) for name, own in rows.classes.items() if name in card.performance}
        measured = names[: len(names) - rows.clinical_count]
        sometimes_empty = [name for name, full in zip(names, np.isfinite(x).all(axis=0), strict=True) if not full]
        return replace(
            card,
            score_meaning=_score_meaning([name for name in card.performance if name not in classes], list(classes)),
            input=rows.facts.card_input | {"feature_count": len(measured), "sites": sites},
            thresholds=thresholds,
            parameters={
                "features": measured,
                "sometimes_empty": sometimes_empty,
                "targets": targets,
                "classes": classes,
            },
            warnings=warnings,
        ), arrays | TrainingRange.of(x, rows.patients)._asdict()

    def sections(self, results: Sequence[Validated], rows: TrainingSet) -> Iterable["Markup"]:
        from bsgi.classifiers.report import sections

        return sections(results, rows)

    def tables(self, results: Sequence[Validated], rows: TrainingSet, held_out: Rows) -> dict[str, Rows]:
        grid = [{"target": each.data.target} | row for each in results for row in each.metrics.get("comparison", ())]
        stability = [{"feature": name, "icc": icc} for name, icc in rows.facts.survey.icc.items()]
        tables = {"comparison.csv": grid, "stability.csv": stability}
        if self.settings.preset:
            private = [name for name in rows.facts.set_aside if screening.is_personal(name)]
            tables["features.csv"] = [{k: v for k, v in row.items() if k not in private} for row in rows.table.rows()]
        return {name: table for name, table in tables.items() if table}


class ThesisClassifierRecipe(ClassifierRecipe):
    """Willemse's comparison of classifiers. The configuration is chosen on 70% of the patients, and tested on 30%."""

    fewest_patients = 10

    def plan(self, data: Dataset) -> Plan:
        """Tenths that are spread out, so that a small class is still shared 70:30."""
        return Plan(10, tested=(1, 4, 7), permutations=self.settings.count("permutations"), by_site=True)

    def learn(self, train: Dataset, test: Dataset, run: TrainingRun) -> tuple[Fit, dict[str, float]]:
        from bsgi.classifiers.thesis import best_configuration

        return best_configuration(train, test, self.settings.seed, run), {}


def _size_column(data: Dataset) -> str | None:
    return screening.size_column(list(data.feature_names[: len(data.feature_names) - data.clinical_count]))


def _in_log_odds(result: Validated) -> Harmonisation | None:
    """The fit's harmonisation, with offsets that apply after its calibration."""
    harmonisation, curve = result.fit.harmonisation, result.calibration.curve
    if not (harmonisation and isinstance(curve, Sigmoid)):
        return None
    return replace(
        harmonisation,
        sites={k: own._replace(offset=curve.slope * own.offset) for k, own in harmonisation.sites.items()},
    )


def _score_meaning(two_classes: Sequence[str], several: Sequence[str]) -> str:
    meanings = [f"that {name} is positive" for name in two_classes] + [f"of each class of {name}" for name in several]
    subject = "Separate probabilities" if len(meanings) > 1 else "The probability"
    return f"{subject} {', and '.join(meanings)}, for lesions as in training."
