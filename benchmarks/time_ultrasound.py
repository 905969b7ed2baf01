"""Scoring and outlining a real ultrasound mass, and training the paper's ensembles."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bsgi import load_model
from bsgi.core.boxes import bounds
from bsgi.tables import write_table
from bsgi.tables.cases import read_cases
from bsgi.ultrasound.mass import read_masses
from harness import DATA, Timing, cold_command, warm

CASES = DATA / "ultrasound" / "breast_usg" / "cases.csv"


def run() -> Iterable[Timing]:
    model, case = load_model("ultrasound"), read_cases(CASES)[1]
    mass = read_masses(case)[0]
    size, marked = "{} x {}, real".format(*mass.mask.shape), np.argwhere(mass.mask)
    calls = {
        "Ultrasound masses and category, from a bare file": lambda: model.predict(replace(case, mask=None)),
        "Ultrasound category, from files": lambda: model.predict(case),
        "Ultrasound category, with 12 other outlines": lambda: model.assess(mass.image, mass.mask),
        "Ultrasound outline from a box": lambda: model.finder.in_box(mass.image, bounds(mass.mask)),
        "Ultrasound outline from a click": lambda: model.finder.at_point(mass.image, marked.mean(axis=0)),
    }
    for feature, call in calls.items():
        yield Timing(feature, "Python", "warm", size, warm(call))
    with tempfile.TemporaryDirectory() as name:
        scratch, everyone = Path(name), "252 masses, real"
        write_table(scratch / "one.csv", [{"image": case.image, "mask": case.mask}])
        for table, what in ((scratch / "one.csv", size), (CASES, everyone)):
            timed = cold_command("predict", table, "--model", "ultrasound", "--out", scratch / f"scored_{table.name}")
            yield Timing("Ultrasound category", "command", "cold", what, *timed)
        timed = cold_command("analyze", CASES.parent / "images", "--jobs", 2, "--out", scratch / "analysed")
        yield Timing("Analyse sonograms", "command", "cold", "256 images, real", *timed, note="two processes")
        for recipe in ("ultrasound", "interlenghi"):
            timed = cold_command(
                "train", "classifier", CASES, "--recipe", recipe, "--jobs", 2, "--out", scratch / recipe
            )
            yield Timing(f"Train the {recipe} recipe", "command", "cold", everyone, *timed, note="two processes")
