"""A score beside the radiologist's BI-RADS category: agreement of bands, and what downgrading would do."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bsgi.errors import InputError
from bsgi.statistics.agreement import category_kappas, cohen_kappa
from bsgi.statistics.proportions import proportion
from bsgi.statistics.sample import Figures, Sample, patient_numbers

BAND_EDGES = (0.25, 0.5)
BAND_CATEGORIES = ("1-2", "3-4", "5-6")
_CATEGORY = re.compile(r"(?:bi[- ]?rads[ :-]*)?(?:([0-6])(?:[.,]0+)?|(4) ?([abc]))")
_DOWNGRADED = ("3", "4", "4a", "4b", "4c")
_CUTS = 50


def parse_birads(text: str) -> str | None:
    """`4a` for `4A` or `BI-RADS 4 a`; None for what is not a category."""
    found = _CATEGORY.fullmatch(text.strip().casefold())
    return "".join(found.groups("")) if found else None


def bands_against_birads(
    scores: ArrayLike, birads: ArrayLike, patients: ArrayLike | None = None, edges: Sequence[float] = BAND_EDGES
) -> Figures:
    """Three bands, each up to and including its edge, against BI-RADS 1-2, 3-4 and 5-6. `counts` has a row a band."""
    values = np.asarray(scores, dtype=float)
    if len(edges) != 2 or not edges[0] < edges[1] or not np.isfinite(values).all():
        raise InputError(f"Bands need a score on every row, and two rising edges: these are {list(edges)}.")
    bands = np.searchsorted(edges, values)
    groups = np.searchsorted([2, 4], [int(category[0]) for category in _categories(birads, len(values))])
    kappas = category_kappas(bands, groups, patients)
    return {
        "edges": list(edges),
        "counts": np.bincount(3 * bands + groups, minlength=9).reshape(3, 3),
        "pearson_r": np.corrcoef(bands, groups)[0, 1] if np.ptp(bands) and np.ptp(groups) else np.nan,
        **cohen_kappa(bands, groups, patients=patients),
        "weighted": cohen_kappa(bands, groups, "linear", patients, order=range(3)),
        "bands": [row | {"category": BAND_CATEGORIES[row["category"]]} for row in kappas],
    }


def downgrades(
    labels: ArrayLike, birads: ArrayLike, scores: ArrayLike | None = None, patients: ArrayLike | None = None
) -> list[Figures]:
    """Biopsies avoided and cancers missed if rows of BI-RADS 3, 4, 4a, 4b or 4c that score under a cut are downgraded.

    Each category's last row has no cut and downgrades all of it. Without `scores`, that is its only row.
    """
    sample = Sample.of(labels, labels if scores is None else scores, patients)
    categories = _categories(birads, len(sample.labels))
    found = []
    for category in _DOWNGRADED:
        rows = np.strings.startswith(categories, category)
        if not rows.any():
            continue
        truth, values = sample.labels[rows], sample.scores[rows]
        units = patient_numbers(sample.patients[rows], len(truth))
        for cut in [*([] if scores is None else _cuts(truth, values)), None]:
            lowered = values < (np.inf if cut is None else cut)
            found.append(
                {"category": category, "score_under": cut, "benign": int((~truth).sum()), "cancers": int(truth.sum())}
                | {"biopsies_avoided": int(lowered[~truth].sum()), "cancers_missed": int(lowered[truth].sum())}
                | proportion("share_avoided", lowered[~truth], units[~truth])
                | proportion("share_missed", lowered[truth], units[truth])
                | proportion("cancer_rate", truth[lowered], units[lowered])
            )
    return found


def _cuts(labels: np.ndarray, scores: np.ndarray) -> list[float]:
    """The lowest cancers' scores, where the trade is decided, and a spread of the rest."""
    spread = np.quantile(scores, np.linspace(0, 1, _CUTS), method="lower")
    return np.union1d(np.unique(scores[labels])[:_CUTS], spread).tolist()


def _categories(birads: ArrayLike, rows: int) -> np.ndarray:
    texts, places = np.unique(np.asarray(birads).astype(str), return_inverse=True)
    if places.shape != (rows,):
        raise InputError(f"Give one BI-RADS category for each of the {rows} rows, not {places.size}.")
    parsed = [parse_birads(text) for text in texts.tolist()]
    for text, category in zip(texts.tolist(), parsed, strict=True):
        if category in (None, "0"):
            raise InputError(f"{text!r} is not a BI-RADS category from 1 to 6.")
    return np.array(parsed)[places]
