"""100 simulated patients of a camera and population that the shipped models never saw.

`python benchmarks/accuracy/adaptation.py FOLDER` trains both recipes there with `bsgi train detector`'s defaults, but
gives `thesis` twice its epochs to choose from, and tests on 500 other patients.
"""

import sys
import time
from pathlib import Path

from detectors import compare

import bsgi
from bsgi.detection.training import TrainingSettings, train_detector
from bsgi.simulation import simulate, simulate_patient

SITE = {"population": "dense", "camera": "tiled"}


def main(folder: Path) -> None:
    cases = simulate(folder / "site", 100, seed=9002, **SITE)
    for name, settings in (("adapted", TrainingSettings()), ("thesis", TrainingSettings("thesis", epochs=30))):
        start = time.perf_counter()
        train_detector(cases, folder / name, settings)
        print(f"{name}: trained and validated in {time.perf_counter() - start:.0f} s", flush=True)

    simulated = [view for index in range(500) for view in simulate_patient(9003, index, **SITE)]
    views, labels = [view.view for view in simulated], [bool(view.lesions) for view in simulated]
    models = {"adapted": folder / "adapted", "thesis from 100": folder / "thesis", "shipped default": "default"}
    scores = {name: [found.score for found in bsgi.load_model(model).detect(views)] for name, model in models.items()}
    print("| Against | adapted | the other | Difference | Ratio of errors |")
    for other in list(models)[1:]:
        compare(other, labels, {name: scores[name] for name in ("adapted", other)}, [view.patient for view in views])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
