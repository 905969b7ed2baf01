"""How often a reader study's 95% intervals hold the true value when readings are missing. Prints a Markdown table."""

import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from bsgi.statistics import model_against_readers, obuchowski_rockette

SEPARATIONS, CUT = np.array([1.3, 1.5]), 0.75  # of the two methods, for AUROCs of about 0.82 and 0.85
READER_VARIANCE = 0.011  # Roe and Metz's (1997), of readers and again of readers by methods


class Design(NamedTuple):
    name: str
    readers: int
    cases: int
    missing: float = 0.0
    blocks: int = 1  # of readers, each with cases of its own
    crossed: bool = True  # every reader uses both methods


DESIGNS = (
    Design("5 × 100, complete", 5, 100),
    Design("5% missing", 5, 100, 0.05),
    Design("30% missing", 5, 100, 0.3),
    Design("6 × 200, two blocks, 5% missing", 6, 200, 0.05, 2),
    Design("10 × 100, a method a reader, 5% missing", 10, 100, 0.05, crossed=False),
)


def study(design: Design, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, ratings as (methods, readers, cases), and a model that is as good as the first method's readers."""
    readers, cases = design.readers, design.cases
    labels = (np.arange(cases) % 5 < 2).astype(int)
    of_case = rng.normal(0, 0.3**0.5, cases)
    ratings = SEPARATIONS[:, None, None] * labels + of_case
    for shape, variance in (((2, 1, cases), 0.3), ((readers, cases), 0.2), ((2, readers, cases), 0.2)):
        ratings = ratings + rng.normal(0, variance**0.5, shape)
    for shape in ((readers, 2), (2, readers, 2)):
        ratings += rng.normal(0, READER_VARIANCE**0.5, shape)[..., labels]
    method, reader, case = np.indices(ratings.shape)
    unread = (rng.random(ratings.shape) < design.missing) | (reader % design.blocks != case % design.blocks)
    ratings[unread | ((reader % 2 != method) & (not design.crossed))] = np.nan
    return labels, ratings, SEPARATIONS[0] * labels + of_case + rng.normal(0, (0.7 + 2 * READER_VARIANCE) ** 0.5, cases)


def main(studies: int) -> None:
    spread = (1 + 2 * READER_VARIANCE) ** 0.5
    truths = {
        "auroc": ndtr(SEPARATIONS / spread / 2**0.5),
        "sensitivity": ndtr((SEPARATIONS - CUT) / spread),
        "specificity": ndtr(np.full(2, CUT) / spread),
    }
    rng, cells = np.random.default_rng(0), defaultdict(list)
    for design in DESIGNS:
        held = defaultdict(list)
        for _ in range(studies):
            labels, *scores = study(design, rng)
            for figure, truth in truths.items():
                ratings, model = (x if figure == "auroc" else np.where(np.isnan(x), x, x >= CUT) for x in scores)
                found = obuchowski_rockette(labels, ratings, figure=figure)
                (between,) = found["random_readers_random_cases"]["differences"]
                against = model_against_readers(labels, model, ratings[0], figure=figure)["random_readers_random_cases"]
                for name, (low, high), value in (
                    ("mean", found["methods"][0][f"{figure}_ci95"], truth[0]),
                    ("between methods", between["difference_ci95"], truth[0] - truth[1]),
                    ("against a model", against["difference_ci95"], 0),
                ):
                    held[f"{figure}, {name}"].append(low <= value <= high)
        for name, hits in held.items():
            cells[name].append(f"{100 * np.mean(hits):.1f}")
    rows = [["Readers × cases", *(design.name for design in DESIGNS)], ["---"] * (1 + len(DESIGNS))]
    for row in (*rows, *([name, *each] for name, each in cells.items())):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3000)
