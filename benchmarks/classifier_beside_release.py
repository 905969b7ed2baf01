"""Training with sites beside an earlier release without: `python benchmarks/classifier_beside_release.py CHECKOUT`.

CHECKOUT is as for `beside_release.py`. Duke's 922 × 107 table, with ER as the target, in one process with one thread.
"""

import os
import resource
import statistics
import sys
import tempfile
from pathlib import Path

from cohort_scaling import ONE_THREAD
from harness import DATA, ROOT, cold_command

DUKE = DATA / "duke_tables"
TRAIN = ("train", "classifier", DUKE / "pyradiomics_post1_otsu_in_box.csv", "--target", "ER", "--jobs", 1)


def cpu_seconds(checkout: Path, *options: str) -> float:
    os.environ.update(ONE_THREAD, PYTHONPATH=str(checkout / "BSGICore"))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as out:
        cold_command(*TRAIN, "--labels", DUKE / "Clinical_and_Other_Features.xlsx", "--out", out, *options)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    runs = {
        "Earlier, no sites": (Path(sys.argv[1]).resolve(),),
        "Two sites": (ROOT, "--site", "Manufacturer"),
        "Eight sites, each also left out": (ROOT,),
    }
    turns = [[cpu_seconds(*run) for run in runs.values()] for _ in range(3)]
    medians = list(map(statistics.median, zip(*turns, strict=True)))
    for name, seconds in zip(runs, medians, strict=True):
        print(f"{name}: {seconds:.1f} s of CPU, {seconds / medians[0]:.2f} times the earlier release's")
