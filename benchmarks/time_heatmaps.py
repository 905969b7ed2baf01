"""The thesis ensemble's occlusion map beside Captum's, and whole studies with both shipped models."""

import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from captum.attr import Occlusion

import bsgi
from bsgi.models.devices import exact_convolutions
from bsgi.simulation import simulate, simulate_patient
from harness import Timing, cold_command, once, warm

SEED = 9100
FORMATS = {"channels last": torch.channels_last, "contiguous": torch.contiguous_format}
BATCHES = {"cpu": (4, 8, 16, 32, 128), "cuda": (128, 512, 2048, 6241)}


def captum_map(network, image, batch: int, stride: int = 1) -> np.ndarray:
    with torch.inference_mode():
        return (
            Occlusion(network)
            .attribute(
                image[None, None],
                sliding_window_shapes=(1, max(stride, 2), max(stride, 2)),
                strides=(1, stride, stride),
                baselines=0.7 * float(image[image != 0].mean()),
                perturbations_per_eval=batch,
            )[0, 0]
            .cpu()
            .numpy()
        )


def heatmap_against_captum(views: list, threads: int, device: str = "cpu") -> Timing:
    torch.set_num_threads(threads)
    model = bsgi.load_model("thesis", device)
    images = [model.prepare(view.projections()["mean"], view.geometry.spacing_mm) for view in views]
    networks = {
        name: bsgi.load_model("thesis", device).network.to(memory_format=form) for name, form in FORMATS.items()
    }
    # On a CPU, Captum is tuned on 256 windows, and then timed on all 6,241.
    stride = 5 if device == "cpu" else 1
    trials = {
        (name, batch): once(lambda network=network, batch=batch: captum_map(network, images[0], batch, stride))
        for name, network in networks.items()
        for batch in BATCHES[device]
    }
    form, batch = min(trials, key=trials.get)
    theirs = []
    with exact_convolutions():
        peer_seconds = once(lambda: theirs.append(captum_map(networks[form], images[0], batch)))
    difference = np.abs(bsgi.occlusion_map(model.network, images[0]) - theirs[0]).max()
    if difference > 1e-5:
        raise AssertionError(f"The maps differ by {difference:.1e}.")
    seconds = warm(lambda: [bsgi.occlusion_map(model.network, image) for image in images], repeats=3) / len(images)
    return Timing(
        f"Occlusion map, {threads} thread{'s' * (threads > 1)}" if device == "cpu" else "Occlusion map, thesis",
        "Python",
        "warm",
        "80 × 80, simulated; mean of four",
        seconds,
        peer=f"Captum, {form}, batches of {batch}",
        peer_seconds=peer_seconds,
        note=f"largest difference {difference:.0e}",
    )


def run() -> Iterator[Timing]:
    views = [simulated.view for simulated in simulate_patient(SEED, camera="ge")]
    study = "4 dual-head views, simulated"
    yield heatmap_against_captum(views, threads=1)
    yield (captum := heatmap_against_captum(views, threads=2))

    thesis, default = bsgi.load_model("thesis", "cpu"), bsgi.load_model("default", "cpu")
    # A new study each time, since the last one's repaired pixels are kept.
    studies = cycle([[each.view for each in simulate_patient(SEED, index, camera="ge")] for index in range(16)])
    for name, model in (("Scores, thesis", thesis), ("Scores and 16 maps, default", default)):
        yield Timing(name, "Python", "warm", study, warm(lambda model=model: model.detect(next(studies)), 15))
    with tempfile.TemporaryDirectory() as folder:
        images = simulate(Path(folder, "study"), 1, SEED, camera="ge").parent / "images"
        steps = ("--steps", "detect,heatmap", "--out", Path(folder, "out"))
        seconds, peak = cold_command("analyze", images, "--model", "thesis", *steps)
        two = {"peer": "Captum, two maps", "peer_seconds": 2 * captum.peer_seconds}
        yield Timing("Scores and 16 maps, thesis", "command", "cold", study, seconds, peak, **two)
    yield Timing("`bsgi --help`", "command", "cold", "", *cold_command("--help"))
