"""`bsgi analyze` on a full-size DCE exam beside an earlier release: `python benchmarks/mri_beside_release.py OLD`."""

import os
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "Testing"))

from beside_release import timed
from builders.mr_dicom import write_full_size
from harness import DATA, ROOT

TURNS = 3

if __name__ == "__main__":
    checkouts = {"Earlier": Path(sys.argv[1]).resolve(), "Now": ROOT.resolve()}
    with tempfile.TemporaryDirectory() as scratch:
        # The first turn writes Python's bytecode, and the median leaves that out.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(Path(scratch, "bytecode")))
        write_full_size(exam := Path(scratch, "exam"), DATA)
        turns = [
            {name: timed(checkout, exam, Path(scratch, f"{name}{turn}")) for name, checkout in checkouts.items()}
            for turn in range(TURNS)
        ]
    for name in checkouts:
        medians = map(statistics.median, zip(*(turn[name] for turn in turns), strict=True))
        print("{}: {:.1f} s, {:.0f} MB, {:.1f} s of CPU".format(name, *medians))
