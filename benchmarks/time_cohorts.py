"""The main job and the runner. `cohort_scaling.py` has the large cohorts."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import bsgi
from bsgi.analysis import analyze_study, score_study
from bsgi.analysis.demo import write_demo_study
from bsgi.analysis.prediction import predict
from bsgi.analysis.review import correct_outlines, open_view
from bsgi.tables import write_table
from cohort_scaling import write_studies
from harness import Timing, cold_command, once, warm

STUDY = "4 simulated dual-head views"
VIEWS = 200
COHORT = f"{VIEWS} simulated dual-head views"


def run() -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        fresh = (Path(scratch, f"out{number}") for number in itertools.count())
        yield from one_study(write_demo_study(Path(scratch, "study")), fresh)
        write_studies(Path(scratch, "cohort"), VIEWS)
        yield from cohort(Path(scratch, "cohort"), fresh)


def one_study(files: list[Path], fresh: Iterator[Path]) -> Iterator[Timing]:
    views = [bsgi.read_view(file) for file in files]
    yield Timing("Score a study", "Python", "warm", STUDY, warm(lambda: score_study(views)))
    yield Timing("Score and map a study", "Python", "warm", STUDY, warm(lambda: list(analyze_study(views))))
    yield Timing(
        "Every step, files and report", "Python", "warm", STUDY, warm(lambda: bsgi.analyze(files, next(fresh)))
    )
    yield Timing("Every step, files and report", "command", "cold", STUDY, *cold_command("demo", "--out", next(fresh)))
    without_network = cold_command("analyze", *files, "--out", next(fresh), "--steps", "features")
    yield Timing("Outlines and features alone", "command", "cold", STUDY, *without_network)


def cohort(folder: Path, fresh: Iterator[Path]) -> Iterator[Timing]:
    out = next(fresh)
    command = ("analyze", folder, "--out", out, "--jobs", 1)
    seconds, peak_mb = cold_command(*command)
    yield Timing(
        "Every step, one process", "command", "cold", COHORT, seconds, peak_mb, note=f"{VIEWS / seconds:.0f} views/s"
    )
    yield Timing("Check a finished run", "command", "cold", COHORT, *cold_command(*command))
    files = sorted(folder.rglob("*.dcm"))
    masks = open_view(out, str(files[0]))["masks"]
    correcting = warm(lambda: correct_outlines(out, str(files[0]), masks), repeats=3)
    yield Timing("Correct an outline, with new tables", "Python", "warm", COHORT, correcting)
    write_table(folder / "list.csv", [{"image": file} for file in files])
    yield Timing("Predict", "Python", "warm", COHORT, once(lambda: predict(folder / "list.csv", next(fresh), jobs=1)))
