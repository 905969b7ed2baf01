"""The networks on a CUDA card, each checked against the CPU's answer. Without a card there are no rows."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from safetensors.numpy import load_file

import bsgi
from bsgi.learning.examples import Dataset, Example
from bsgi.learning.recipe import TrainingRun
from bsgi.mri.learning.fitting import fit_run
from bsgi.mri.learning.preparation import CachedExam
from bsgi.mri.learning.recipes import SEARCHES, MRISettings
from bsgi.mri.learning.scoring import Ensemble
from bsgi.mri.learning.training import ExamBreast
from bsgi.simulation import simulate, simulate_patient
from bsgi.tables.cases import Case
from harness import Timing, cold_command, once, warm
from time_heatmaps import SEED, heatmap_against_captum

STUDY = "4 dual-head views, simulated"


def beside_the_cpu(feature: str, given: str, name: str, call: Callable) -> Timing:
    on_card, on_cpu = bsgi.load_model(name, "cuda"), bsgi.load_model(name, "cpu")
    difference = np.abs(np.subtract(call(on_card), call(on_cpu))).max()
    if difference > 1e-5:
        raise AssertionError(f"{feature}: the card and the CPU differ by {difference:.1e}.")
    peer = {"peer": "BSGI on one core", "peer_seconds": once(lambda: call(on_cpu))}
    seconds = warm(lambda: call(on_card))
    return Timing(feature, "Python", "warm", given, seconds, **peer, note=f"largest difference {difference:.0e}")


def gamma_networks() -> Iterator[Timing]:
    views = [simulated.view for simulated in simulate_patient(SEED, camera="ge")]
    yield heatmap_against_captum(views, threads=1, device="cuda")
    for name in ("default", "thesis"):
        yield beside_the_cpu(f"Scores, {name}", STUDY, name, lambda model: [each.score for each in model.detect(views)])
    counts, spacing = views[0].heads[0], views[0].geometry.spacing_mm
    yield beside_the_cpu(
        "Occlusion map, default",
        "one head, simulated",
        "default",
        lambda model: bsgi.occlusion_map(model.network, model.prepare(counts, spacing)),
    )


def gamma_commands(folder: Path) -> Iterator[Timing]:
    study, cohort = (simulate(folder / str(count), count, SEED, camera="ge") for count in (1, 100))
    commands = {
        ("Every step, default", STUDY): ("analyze", study),
        ("Every step, default", "400 dual-head views, simulated"): ("analyze", cohort),
        ("Every step, thesis", STUDY): ("analyze", study, "--model", "thesis"),
        ("Adapt default, on two folds", "400 dual-head views, simulated"): ("train", "detector", cohort, "--folds", 2),
    }
    for number, ((feature, given), arguments) in enumerate(commands.items()):
        on_card, on_cpu = (
            cold_command(*arguments, "--device", device, "--out", folder / f"{device}-{number}")
            for device in ("cuda", "cpu")
        )
        yield Timing(feature, "command", "cold", given, *on_card, peer="BSGI on the CPU", peer_seconds=on_cpu[0])


def card_memory() -> str:
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return f"{peak / 2**30:.1f} GB on the card"


def full_size_mri(folder: Path) -> Iterator[Timing]:
    """The network's cost does not depend on what the voxels show."""
    design, given = SEARCHES["witowski"].design, "3 x 160 x 448 x 448 of noise"
    voxels = np.random.default_rng(SEED).random((3, *design.shape), np.float32).astype(np.float16)
    np.save(folder / "exam.npy", voxels)
    exams = (
        CachedExam(str(shutil.copy(folder / "exam.npy", folder / f"{n}.npy")), "LR", "", True, 1, n, None)
        for n in range(12)
    )
    examples = [Example(Case(), data=ExamBreast(exam, 0), part="L") for exam in exams]
    data, settings = (
        Dataset("label", examples, np.arange(12) % 2, np.arange(12)),
        MRISettings("witowski", epochs=1, device="cuda"),
    )
    ends: list[float] = []
    card_memory()
    run = TrainingRun(folder, progress=lambda _: ends.append(perf_counter()))
    fit_run(data, data.take(np.arange(2)), settings, run, 0)
    step = float(np.median(np.diff(ends)))
    yield Timing("Training step, witowski", "Python", "warm", given, step, note=f"mixed precision; {card_memory()}")
    ensemble = Ensemble(design, [load_file(run.scratch / "run-0.safetensors")], "cuda")
    seconds = warm(lambda: (ensemble.scores(voxels, 10), ensemble.evidence(voxels)), repeats=1)
    yield Timing("Ten passes and a heatmap, witowski", "Python", "warm", given, seconds, note=card_memory())


def run() -> Iterator[Timing]:
    if torch.cuda.is_available():
        yield from gamma_networks()
        with tempfile.TemporaryDirectory() as folder:
            yield from full_size_mri(Path(folder))
            yield from gamma_commands(Path(folder))
