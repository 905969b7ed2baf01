"""Training a classifier and predicting with it, beside the same validation written with scikit-learn."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bsgi
from bsgi.classifiers.settings import ClassifierSettings
from bsgi.classifiers.training import ClassifierRecipe
from bsgi.cohorts import Workers
from bsgi.core.progress import silent
from bsgi.learning.examples import Dataset
from bsgi.learning.recipe import TrainingRun
from bsgi.learning.training import read_rows
from bsgi.learning.validation import train_target
from harness import DATA, Timing, cold_command, cold_python, once, warm

TABLE = DATA / "duke_tables" / "pyradiomics_post1_otsu_in_box.csv"
SHEET = DATA / "duke_tables" / "Clinical_and_Other_Features.xlsx"
DUKE = "922 patients × 107 features, real"
SETTINGS = ClassifierSettings(targets=("ER",))


RECIPE, RUN = ClassifierRecipe(SETTINGS), TrainingRun(Path(), Workers(1))


def duke_er() -> Dataset:
    rows = RECIPE.load_all(read_rows(RECIPE, TABLE, SHEET, silent, 1), RUN)
    return Dataset("ER", rows.examples, rows.labels("ER"), np.arange(len(rows.examples)), rows.feature_names)


def scikit_learn_repeat(data: Dataset) -> None:
    """One of the five repeats, for the true labels alone, and tuning logistic regression alone."""
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    search = GridSearchCV(model, {"logisticregression__C": np.geomspace(1e-4, 3, 8)}, scoring="roc_auc")
    cross_val_score(search, data.x, data.labels, scoring="roc_auc", cv=StratifiedKFold(shuffle=True, random_state=0))


def scikit_learn_predict(folder: Path) -> float:
    """Seconds for a new process to score the table and save it."""
    data = duke_er()
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01)).fit(data.x, data.labels)
    (folder / "peer.pickle").write_bytes(pickle.dumps((data.feature_names, model)))
    script = (
        "import pickle, sys, pandas; names, model = pickle.load(open(sys.argv[1], 'rb'));"
        "table = pandas.read_csv(sys.argv[2]);"
        "table.assign(score=model.predict_proba(table[names].to_numpy())[:, 1]).to_csv(sys.argv[3])"
    )
    return cold_python("-c", script, folder / "peer.pickle", TABLE, folder / "peer.csv")[0]


def validation() -> Iterator[Timing]:
    duke = duke_er()
    small = duke.take(np.arange(145))
    for size, data in (("145 patients × 107 features, real", small), (DUKE, duke)):
        yield Timing(
            "Nested cross-validation with 199 permutations",
            "Python",
            "warm",
            size,
            once(partial(train_target, RECIPE, data, RUN)),
            peer="scikit-learn GridSearchCV, with no permutations",
            peer_seconds=SETTINGS.count("repeats") * once(partial(scikit_learn_repeat, data)),
            note="One process each. The peer tunes one classifier to our three; one repeat was timed, times five",
        )


def commands(folder: Path) -> Iterator[Timing]:
    for recipe in ("default", "thesis"):
        options = ("--labels", SHEET, "--target", "ER", "--recipe", recipe, "--out", folder / recipe)
        cost = cold_command("train", "classifier", TABLE, *options)
        yield Timing(f"Train one receptor, {recipe}", "command", "cold", DUKE, *cost)
    cost = cold_command("predict", TABLE, "--model", folder / "default", "--out", folder / "scores.csv")
    peer = "pandas and a pickled scikit-learn pipeline"
    yield Timing("Predict from a feature table", "command", "cold", DUKE, *cost, peer, scikit_learn_predict(folder))
    model = bsgi.load_model(folder / "default")
    typical = model.range.typical
    seconds = warm(lambda: (model.answers(typical), model.drivers(typical, "ER")))
    yield Timing("Predict and explain", "Python", "warm", "one lesion, 107 features", seconds)


def panel() -> Iterator[Timing]:
    from slicer_host.host import shared_host

    def press(section, button) -> None:
        button.click()
        section.status.job.wait()

    with shared_host().active() as host:
        module = host.open("BSGIReceptor")
        training, cohort = module.training, "80 patients, 160 images, simulated"
        for feature, button in (
            ("Simulate a cohort", training.simulate_button),
            ("Train three receptors", training.train_button),
        ):
            yield Timing(feature, "panel", "cold", cohort, once(partial(press, training, button)))
        for feature, section, button in (
            ("Measure", module.lesions, module.lesions.measure_button),
            ("Predict three receptors", module.prediction, module.prediction.predict_button),
        ):
            yield Timing(feature, "panel", "warm", "one lesion, simulated", warm(partial(press, section, button)))


def run() -> Iterable[Timing]:
    yield from validation()
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))
    yield from panel()
