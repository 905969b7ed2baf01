"""Fitted estimators as data: a few kinds of step that chain, score with NumPy alone, and save as arrays and JSON.

A step maps (cases, columns) to new columns, or to one score a case.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, dataclass_transform

import numpy as np

from bsgi.errors import InputError


@dataclass_transform(frozen_default=True, eq_default=False)
class Step(ABC):
    """Each subclass is a frozen dataclass. Its name and the names of its fields are part of the model format."""

    kinds: ClassVar[dict[str, type["Step"]]] = {}

    def __init_subclass__(cls) -> None:
        Step.kinds[cls.__name__] = dataclass(frozen=True, eq=False)(cls)

    @abstractmethod
    def __call__(self, x: np.ndarray) -> np.ndarray: ...


class Chain(Step):
    steps: tuple[Step, ...]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for step in self.steps:
            x = step(x)
        return x


class Mean(Step):
    """The mean of the members' scores. When each member ends in `Above`, it is the share of positive votes."""

    members: tuple[Step, ...]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.mean([member(x) for member in self.members], axis=0)


class Above(Step):
    cutoff: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x > self.cutoff).astype(float)


class Sigmoid(Step):
    slope: float = 1.0
    offset: float = 0.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -(self.slope * x + self.offset)))


class Logit(Step):
    """From a probability to its log-odds. 0 and 1 have none, and are moved just inside."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        bounded = np.clip(np.asarray(x, dtype=float), 1e-15, 1 - 1e-15)
        return np.log(bounded) - np.log1p(-bounded)


class Fill(Step):
    """Replaces missing and infinite values."""

    values: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(x), x, self.values)


class Scale(Step):
    centre: np.ndarray
    spread: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) / self.spread


class SoftClip(Step):
    """Leaves small values as they are and bends large ones towards `limit`."""

    limit: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x / np.hypot(1, x / self.limit)


class Columns(Step):
    kept: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x[:, self.kept]


class WithMagnitudes(Step):
    """Appends each column's absolute value, which lets a linear model bend at zero."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([x, np.abs(x)])


class Affine(Step):
    """A projection if `weights` is a matrix; a linear score if it is a vector."""

    weights: np.ndarray
    offset: np.ndarray | float = 0.0

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.offset


class Radial(Step):
    """The Gaussian similarity to each of `centres`."""

    centres: np.ndarray
    gamma: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * squared_distances(x, self.centres))


class Neighbours(Step):
    """The share of positives among the `count` nearest points."""

    points: np.ndarray
    labels: np.ndarray
    count: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        nearest = np.argsort(squared_distances(x, self.points), axis=1, kind="stable")[:, : self.count]
        return self.labels[nearest].mean(axis=1)


class GaussianBayes(Step):
    """Naive Bayes' log-odds. Row 0 of each array is the negative class."""

    means: np.ndarray
    variances: np.ndarray
    priors: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        deviance = (x[:, None] - self.means) ** 2 / self.variances + np.log(self.variances)
        joint = np.log(self.priors) - deviance.sum(axis=2) / 2
        return joint[:, 1] - joint[:, 0]


class Trees(Step):
    """The mean leaf value of decision trees, whose nodes lie in one list. A leaf is its own child."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray  # (nodes, 2): for values up to the threshold, and above it
    value: np.ndarray
    depth: int

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = x.astype(np.float32)  # the precision at which scikit-learn chose the thresholds
        nodes = np.tile(self.roots, (len(x), 1))
        for _ in range(self.depth):
            above = np.take_along_axis(x, self.feature[nodes], axis=1) > self.threshold[nodes]
            nodes = self.children[nodes, above.astype(int)]
        return self.value[nodes].mean(axis=1)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * (a @ b.T), 0)


def to_data(step: Step, name: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A step's description for a model card, and its arrays under names that begin with `name`."""
    description: dict[str, Any] = {"kind": type(step).__name__}
    arrays = {}
    for field, value in vars(step).items():
        key = f"{name}.{field}"
        if isinstance(value, np.ndarray):
            description[field], arrays[key] = key, value
        elif isinstance(value, tuple):
            parts = [to_data(part, f"{key}.{index}") for index, part in enumerate(value)]
            description[field] = [part for part, _ in parts]
            arrays.update(item for _, part_arrays in parts for item in part_arrays.items())
        else:
            description[field] = value
    return description, arrays


def from_data(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Step:
    def restore(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(from_data(part, arrays) for part in value)
        return arrays[value] if isinstance(value, str) else value

    if description["kind"] not in Step.kinds:
        raise InputError(f"The model has a step of the kind {description['kind']!r}. Update BSGI to use it.")
    return Step.kinds[description["kind"]](
        **{key: restore(value) for key, value in description.items() if key != "kind"}
    )
