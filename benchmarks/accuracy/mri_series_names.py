"""How the phase rules do on real series names: python benchmarks/accuracy/mri_series_names.py"""

import sys
from pathlib import Path

sys.path.extend([str(Path(__file__).parents[1]), str(Path(__file__).parents[2] / "Testing")])

from builders.mr_headers import score_names
from harness import DATA

if __name__ == "__main__":
    for half, title in enumerate(["The half that the rules were written on", "The other half"]):
        counts, misses = score_names(DATA / "series_descriptions", half)
        print(title)
        for source in ("Duke", "TCGA"):
            print(f"  {source}:", ", ".join(f"{counts[source, kind]} {kind}" for kind in ("right", "asked", "wrong")))
        for source, verdict, (name, role, _) in misses:
            print(f"  {verdict}: {source} {name!r}, labelled {role}")
