"""The share of a run that goes into its pages, and how the waterfall plot grows."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import bsgi
from bsgi.analysis.demo import write_demo_study
from harness import Timing


def processor_seconds(inputs: Sequence[object], out: Path, *functions: str) -> float:
    """Analyse `inputs`, and time again each call that the run made of the named functions."""
    calls, patches = [], []
    for name in functions:
        module, _, attribute = name.rpartition(".")
        patches.append(patch(name, wraps=(function := getattr(import_module(module), attribute))))
        calls.append((function, patches[-1].start()))
    bsgi.analyze(inputs, out, jobs=1)
    for each in patches:
        each.stop()
    seconds = []
    for _ in range(25):
        start = time.process_time()
        for function, spy in calls:
            for call in spy.call_args_list:
                function(*call.args, **call.kwargs)
        seconds.append(time.process_time() - start)
    return statistics.median(seconds)


def run() -> Iterator[Timing]:
    from bsgi.reports.response import Thresholds, waterfall
    from builders.therapy import visit

    with tempfile.TemporaryDirectory() as scratch:
        files, folder = write_demo_study(Path(scratch, "study")), Path(scratch)
        steps = ("bsgi.detection.modality.gamma_section", "bsgi.analysis.study.write_page")
        seconds = processor_seconds(files, folder / "one", *steps)
        yield Timing("A study's page", "Python", "warm", "4 simulated dual-head views", seconds, note="processor time")
        views = [view for at, mm in enumerate((30, 22, 14)) for view in visit(at, [(20, 60, mm)], ("CC", "MLO"))]
        seconds = processor_seconds(views, folder / "three", "bsgi.analysis.following.pages.write_patient_page")
        yield Timing(
            "A patient's page", "Python", "warm", "1 simulated lesion in 6 views", seconds, note="processor time"
        )
    lesion = dict.fromkeys(("patient", "lesion_id", "page", "modality", "size_exceeds_noise"), "a")
    lesion |= {"verdict": "stable", "simulated_image": True, "has_new_lesion": False}
    for count in (1_000, 10_000):
        start = time.process_time()
        waterfall([lesion | {"percent": at % 200 - 100.0} for at in range(count)], Thresholds(-30, 20), linked=True)
        yield Timing(
            "Waterfall plot", "Python", "warm", f"{count:,} lesions", time.process_time() - start, note="processor time"
        )
