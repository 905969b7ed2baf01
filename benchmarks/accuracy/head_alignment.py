"""How often the pixels alone tell how head 2 was stored, and how often they are wrong, on simulated views."""

from collections import Counter

import numpy as np

from bsgi.reading.alignment import align
from bsgi.simulation import simulate_patient

PATIENTS, SEED = 100, 41


def main() -> None:
    rng, tally = np.random.default_rng(SEED), Counter[tuple[str, str]]()
    for index in range(PATIENTS):
        for simulated in simulate_patient(SEED, index, "wide", camera="ge"):
            view = simulated.view
            flip = [(), (0,), (1,)][rng.integers(3)]
            found = align(view.heads[0], np.flip(view.heads[1], flip), view.geometry.spacing_mm)
            verdict = "right" if found.flip == flip else "wrong"
            tally[view.view, f"{verdict}, {'flagged' if found.flags else 'not flagged'}"] += 1
    for (name, outcome), count in sorted(tally.items()):
        print(f"{name:4} {outcome:20} {count}")


if __name__ == "__main__":
    main()
