"""The steps of training one at a time, for tests that need no whole model."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe
from bsgi.cohorts import Workers
from bsgi.core.identity import Identity
from bsgi.core.progress import silent
from bsgi.learning.examples import Dataset, Example
from bsgi.learning.recipe import TrainingRun
from bsgi.learning.training import read_rows, usable_examples
from bsgi.learning.validation import train_target
from bsgi.tables.cases import Case

HERE = TrainingRun(Path("never written to"), Workers(1))


def dataset(x, labels, patients=None, data=None):
    """Of (rows, features) `x`. Each row is a patient of its own, unless `patients` numbers them."""
    patients = np.arange(len(x)) if patients is None else patients
    examples = [
        Example(Case(identity=Identity(str(patient))), values=values, data=None if data is None else data[row])
        for row, (values, patient) in enumerate(zip(x, patients, strict=True))
    ]
    return Dataset("ER", examples, np.asarray(labels), patients, [f"echo_{n}" for n in range(np.shape(x)[1])])


def dataset_of(columns, sites=True, clinical_count=0):
    """Of `feature_columns` or `site_columns`."""
    data = dataset(np.column_stack([values for name, values in columns.items() if name[0] == "f"]), columns["ER"])
    names = columns["scanner"] if sites and "scanner" in columns else [""] * len(data)
    examples = [replace(example, site=name) for example, name in zip(data.examples, names, strict=True)]
    return replace(data, examples=examples, clinical_count=clinical_count)


def validated(data):
    """The metrics of a quick run of the default classifier."""
    return train_target(ClassifierRecipe(ClassifierSettings(repeats=1, permutations=39)), data, HERE).metrics


def loaded(recipe, cases, labels=None):
    """What `train` would learn from."""
    rows, run = read_rows(recipe, cases, labels, silent, 1), replace(HERE, left_out=[])
    recipe = recipe.suited_to(rows, run.workers)
    rows, groups, notes = usable_examples(recipe, recipe.load_all(rows, run), run)
    return SimpleNamespace(
        rows=rows, examples=rows.examples, groups=groups, notes=" ".join(notes), left_out=run.left_out
    )
