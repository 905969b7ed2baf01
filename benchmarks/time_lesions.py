"""Matching outlines to a pathology sheet and to true masks, at three sizes, to show that the time is linear."""

import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

import bsgi
from bsgi.core.image import Geometry
from bsgi.reading import write_nrrd
from bsgi.tables import write_table
from harness import Timing, cold_command, cold_python, once

GEOMETRY, SIDE = Geometry((2.5, 2.5)), 96
PEER = Path(__file__).parent / "peers" / "froc_with_sitk.py"


def run() -> Iterable[Timing]:
    for views in (100, 2500, 5000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            size = f"{views:,} views, {write_cohort(folder, views):,} mask files, simulated"
            options = {"truth": folder / "cases.csv", "labels": folder / "pathology.csv", "unlisted": "negative"}
            start = time.process_time()
            seconds = once(partial(bsgi.evaluate, folder / "results" / "lesions.csv", **options))
            note = f"{time.process_time() - start:.1f} s of CPU"
            if views > 100:  # the first round pays for the imports
                yield Timing("Match lesions to pathology and true outlines", "Python", "warm", size, seconds, note=note)
            if views == 10_000:
                words = [word for name, value in options.items() for word in (f"--{name}", value)]
                ours = cold_command("evaluate", folder / "results" / "lesions.csv", *words, "--out", folder / "out")
                peer = "pandas and SimpleITK", cold_python(PEER, folder)[0]
                note = "the peer gives one FROC curve, with no pathology, intervals or report"
                yield Timing("The same, with the report", "command", "cold", size, *ours, *peer, note)


def write_cohort(folder: Path, count: int) -> int:
    """Two breasts in five have lesions, of which one in ten is missed. A view has 0.2 false marks."""
    rng, (rows, columns) = np.random.default_rng(0), np.ogrid[:SIDE, :SIDE]
    cases, views, outlines, sheet = [], [], [], []

    def disc(column: int, size_mm: float) -> np.ndarray:
        return np.hypot(rows - SIDE / 2 - rng.normal(), columns - column) < size_mm / 5

    for breast in range(count // 2):
        who = {"patient": f"P{breast // 2}", "side": "LR"[breast % 2]}
        sizes = rng.uniform(8, 40, rng.choice(3, p=[0.6, 0.3, 0.1]))
        sheet += [who | {"size_mm": round(size), "label": rng.choice(["benign", "malignant"])} for size in sizes]
        for view in ("CC", "MLO"):
            name = f"{breast}{view}"
            case = who | {"view": view, "image": f"{name}.dcm", "mask": f"truth/{name}.nrrd" if len(sizes) else ""}
            cases.append(case)
            views.append(who | {"view": view, "source": case["image"], "status": "ok"})
            if len(sizes):
                mask = sum((at + 1) * disc(15 + 25 * at, size) for at, size in enumerate(sizes))
                write_nrrd(folder / case["mask"], mask.astype(np.uint8), GEOMETRY)
            marks = [(at, size * rng.normal(1, 0.1)) for at, size in enumerate(sizes) if rng.random() < 0.9]
            for rank, (at, size) in enumerate(marks + [(3, 10)] * (rng.random() < 0.2), 1):
                row = {"rank": rank, "mask": f"{name}-{rank}.nrrd", "lesion_id": f"{breast}-{at}", "diameter_mm": size}
                outlines.append(views[-1] | row | {"score": rng.beta(*((2, 3) if at == 3 else (4, 2)))})
                write_nrrd(folder / "results" / row["mask"], disc(15 + 25 * at, size), GEOMETRY)
    for name, table in {
        "cases": cases,
        "pathology": sheet,
        "results/views": views,
        "results/lesions": outlines,
    }.items():
        write_table(folder / f"{name}.csv", table)
    return len(outlines) + sum(bool(case["mask"]) for case in cases)
