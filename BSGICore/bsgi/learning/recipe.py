"""What a recipe supplies: loading an example and fitting a model. All else has a default, or is `train`'s."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from bsgi.cohorts import Workers, run_tasks
from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH
from bsgi.core.progress import Progress, silent
from bsgi.learning.examples import Dataset, Example, TrainingSet
from bsgi.learning.folds import Plan
from bsgi.learning.labels import with_labels
from bsgi.learning.settings import RecipeSettings
from bsgi.learning.thresholds import Thresholds, at_prevalence
from bsgi.models.card import ModelCard
from bsgi.models.estimators import to_data
from bsgi.models.model import Arrays
from bsgi.tables import Table
from bsgi.tables.cases import Case

if TYPE_CHECKING:
    from markupsafe import Markup

    from bsgi.learning.validation import Validated
    from bsgi.models.chosen import ChosenModel

Rows = list[dict[str, Any]]
OwnSettings = TypeVar("OwnSettings", bound=RecipeSettings)


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """Where a training works. Files in `scratch` outlast an interruption, and are removed once the model is made."""

    out: Path
    workers: Workers = field(default_factory=Workers)
    progress: Progress = silent
    seconds_to_start: float = SECONDS_TO_START_WITHOUT_TORCH
    left_out: list[str] = field(default_factory=list)  # what should have been used and could not be, with the reason
    fold: int = 0  # the one that is being fitted
    stage: str = "Training"

    @property
    def scratch(self) -> Path:
        return self.out / ".work"

    @property
    def is_here(self) -> bool:
        """Whether no other processes were asked for."""
        return (self.workers.jobs or 1) == 1 and not self.workers.scheduler

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any], stage: str, seconds_each: float) -> list[Any]:
        """The values of tasks that must all succeed."""
        with closing(self.outcomes(function, tasks, stage, seconds_each)) as outcomes:
            return [outcome.result() for outcome in outcomes]

    def outcomes(self, function: Callable[[Any], Any], tasks: Sequence[Any], stage: str, seconds_each: float) -> Any:
        timing = {"seconds_each": seconds_each, "seconds_to_start": self.seconds_to_start}
        return run_tasks(function, tasks, self.workers, stage=stage, progress=self.progress, **timing)  # type: ignore[arg-type]

    def loaded(self, load: Callable[[Example], Example], rows: Sequence[Example], seconds: float) -> Iterator[Example]:
        """Those that can be loaded. The others are left out."""
        with closing(self.outcomes(load, rows, "Reading", seconds)) as outcomes:
            for row, outcome in zip(rows, outcomes, strict=True):
                if outcome.ok:
                    yield outcome.value
                else:
                    self.left_out.append(f"Row {row.case.row}: {outcome.reason}")


@dataclass(frozen=True, eq=False)
class Fit:
    """A model that was fitted to some examples, and its uncalibrated scores of others.

    With `inner_scores`, its calibration and thresholds come from those. Otherwise they come from the other folds.
    """

    estimator: Any
    scores: np.ndarray  # (test examples,), or with a further column for each permutation of the labels
    inner_scores: np.ndarray | None = None  # of each training example, by a fit without its patient; NaN for none
    notes: Sequence[Any] = ()  # something for the report about each test example
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON-ready, for the metrics
    harmonisation: Any = None  # how each site's features are to be changed before `estimator` sees them


class Baseline(NamedTuple):
    """A simpler model, which is validated in the same folds."""

    recipe: "Recipe[Any]"
    data: Dataset


class Recipe(ABC, Generic[OwnSettings]):
    """One way to train one kind of model. `analysis.catalogue` lists each as `TASK/NAME`.

    A recipe is sent to worker processes, so it holds its settings and little else.
    """

    task: ClassVar[str]
    model_type: ClassVar[str]  # `module:Class` of the `Model` that opens what it saves
    settings_type: ClassVar[type[RecipeSettings]] = RecipeSettings
    score_meaning: str = "The probability that the label is positive, for cases as in training."
    columns: ClassVar[tuple[str, ...]] = ()  # further headings by which the header row of its tables is known
    unit: ClassVar[str] = "cases"
    categories: ClassVar[tuple[str, ...]] = ("negative", "positive")
    fewest_patients: ClassVar[int] = 5  # of each class
    several_targets: ClassVar[bool] = False
    calibrates: ClassVar[bool] = True  # False if the scores of `fit` run from 0 to 1, and are to stay as they are
    least_spread: ClassVar[float] = 0.0  # held-out scores that vary less than this show that nothing was learnt
    seconds_to_load: ClassVar[float] = 0.05  # one example
    seconds_to_score: ClassVar[float] = 0.03  # one image
    seconds_to_start: ClassVar[float] = SECONDS_TO_START_WITHOUT_TORCH  # a worker
    fits_in_turn: ClassVar[bool] = False  # unless jobs are asked for: a network uses every core, and shows its loss
    usual_jobs: ClassVar[int | None] = None  # by default, as many as the work merits
    learnt_before: frozenset[int] = frozenset()  # the digests of the model that training starts from

    def __init__(self, settings: OwnSettings) -> None:
        self.settings = settings

    def load(self, example: Example) -> Example:
        """`example` with its `data` or `values`, and the digest of its `image`. An error leaves its row out."""
        return example

    @abstractmethod
    def fit(self, train: Dataset, test: Dataset, run: TrainingRun) -> Fit:
        """Fit a model to `train`, and score `test`, which may be empty."""

    @staticmethod
    def arrange(table: Table) -> Table:
        """The table with a row for each case, for training and for prediction."""
        return table

    @staticmethod
    def inputs(cases: Sequence[Case], progress: Progress = silent, jobs: int | None = 1) -> Sequence[Any]:
        """What each row names, with its `identity`, where that depends on other rows or on a header."""
        return cases

    @staticmethod
    def adapted(inputs: Sequence[Any], model: "ChosenModel") -> Sequence[Any]:
        """The `inputs` of a table to be scored, with whatever `model` must learn from them all together."""
        return inputs

    def label(self, rows: TrainingSet) -> TrainingSet:
        return with_labels(rows, self.settings)

    def suited_to(self, rows: TrainingSet, workers: Workers) -> "Recipe[Any]":
        """The recipe to go on with. Raises for what can be seen to fail before any image is read."""
        return self

    def record(self) -> dict[str, Any]:
        """What, besides the table and its files, must be the same for a run to be resumed."""
        return self.settings.to_record()

    def load_all(self, rows: TrainingSet, run: TrainingRun) -> TrainingSet:
        labelled = [example for example in rows.examples if example.is_labelled]
        return replace(rows, examples=list(run.loaded(self.load, labelled, self.seconds_to_load)))

    def complete(self, rows: TrainingSet) -> TrainingSet:
        """Change the examples once more, when they are loaded and have their sites."""
        return rows

    def merge(self, repeats: Sequence[Example]) -> Example:
        """One example for a patient's rows that name the same input."""
        return repeats[0]

    def plan(self, data: Dataset) -> Plan:
        return Plan()

    def seconds_to_fit(self, data: Dataset) -> float:
        return len(data) / 2000

    def combine(self, fits: list[Fit]) -> list[Fit]:
        """The folds' fits, and then the one to save. A recipe whose plan has no fit to all adds an ensemble here."""
        return fits

    @staticmethod
    def thresholds(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Thresholds:
        return at_prevalence(scores, labels, weights)

    def baselines(self, data: Dataset) -> Mapping[str, Baseline]:
        """By their keys in `metrics.json`."""
        return {}

    def figures(self, result: "Validated", rows: TrainingSet, run: TrainingRun) -> dict[str, Any]:
        """Its own entries of `metrics.json`, for one target."""
        return {}

    def export(self, card: ModelCard, results: Sequence["Validated"], rows: TrainingSet) -> tuple[ModelCard, Arrays]:
        """The card with what rebuilds the model, and the model's arrays. The default saves a `Step`."""
        description, arrays = to_data(results[0].calibrated_step(), "estimator")
        return replace(card, parameters={"features": rows.feature_names, "estimator": description}), arrays

    def sections(self, results: Sequence["Validated"], rows: TrainingSet) -> Iterable["Markup"]:
        """Its own parts of the report."""
        return ()

    def tables(self, results: Sequence["Validated"], rows: TrainingSet, held_out: Rows) -> dict[str, Rows]:
        """Its own tables, by file name. `held_out` are the rows of `held_out.csv`."""
        return {}
