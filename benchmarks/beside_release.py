"""`bsgi analyze` beside an earlier release, turn by turn: `python benchmarks/beside_release.py CHECKOUT`.

CHECKOUT is that release's folder, as from `git worktree add ../old 84c4164` for 0.2.0, which needs torch. Every step
runs, on simulated dual-head studies, in one process with one thread.
"""

import argparse
import os
import resource
import statistics
import tempfile
from pathlib import Path

from bsgi.simulation import simulate_patient
from bsgi.simulation.dicom import write_dicom
from cohort_scaling import ONE_THREAD, print_row
from harness import ROOT, cold_command

HEADER = ("Work", "Earlier", "Now", "Ratio", "Ratio of CPU time", "Earlier peak", "Peak", "Views/s")


def timed(checkout: Path, images: Path, out: Path) -> tuple[float, float, float]:
    """Seconds, peak megabytes and seconds of CPU."""
    os.environ.update(ONE_THREAD, PYTHONPATH=str(checkout / "BSGICore"))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    measured = cold_command("analyze", images, "--out", out, "--jobs", 1)
    return *measured, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compare(work: str, checkouts: list[Path], images: Path, outs: list[Path]) -> None:
    turns = [[timed(checkout, images, out / str(n)) for n, checkout in enumerate(checkouts)] for out in outs]
    (old, old_mb, old_cpu), (new, new_mb, new_cpu) = (
        map(statistics.median, zip(*runs, strict=True)) for runs in zip(*turns, strict=True)
    )
    times = f"{old:.2f} s", f"{new:.2f} s", f"{old / new:.2f}×", f"{old_cpu / new_cpu:.2f}×"
    print_row(work, *times, f"{old_mb:.0f} MB", f"{new_mb:.0f} MB", f"{len(list(images.rglob('*.dcm'))) / new:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--views", type=int, default=400)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seed", type=int, default=7300)
    options = parser.parse_args()
    checkouts = [options.checkout.resolve(), ROOT.resolve()]
    with tempfile.TemporaryDirectory() as scratch:
        # Python keeps its bytecode, as in an installation. The first turn writes it, and the median leaves that out.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(Path(scratch, "bytecode")))
        images = Path(scratch, "images")
        for index in range(options.views // 4):
            for simulated in simulate_patient(options.seed, index, camera="ge"):
                write_dicom(images / str(index) / f"{simulated.view.source}.dcm", simulated, str(index))
        # A study with a lesion, or features would not be run.
        one = next(n for n in range(99) if any(v.lesions for v in simulate_patient(options.seed, n, camera="ge")))
        print_row(*HEADER)
        print_row(*["---"] * len(HEADER))
        compare("One study from cold", checkouts, images / str(one), [Path(scratch, f"one{n}") for n in range(7)])
        outs = [Path(scratch, f"all{turn}") for turn in range(options.turns)]
        compare(f"{options.views:,} views", checkouts, images, outs)
        compare("Checking that run again", checkouts, images, outs)


if __name__ == "__main__":
    main()
