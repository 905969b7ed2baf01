"""What an image shows at a lesion's place, whether or not anything is outlined there."""

from collections.abc import Callable
from functools import lru_cache
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from bsgi.analysis.following.breasts import StoredScan
from bsgi.cohorts import Journal
from bsgi.errors import InputError
from bsgi.reading import read_image
from bsgi.visits.frame import BreastFrame
from bsgi.visits.matching import Outline, is_turned

_NUDGES_MM = (0, -3, 3, -6, 6)  # the place is known no better
_SURROUND_MM = 8.0  # beyond the outline's own width
_MOST_POINTS = 400
_AIR = 0.25  # of normal tissue


class Site(NamedTuple):
    """Values are on the scale of the modality's `BreastImage`."""

    value: float  # the mean within the outline
    excess: float  # over normal tissue
    contrast: float  # of the brightest place nearby, over its surroundings
    centre: list[float]  # as an array index

    def keeps_uptake_of(self, seen: "Site", share: float) -> bool:
        """That share of the contrast is left, or all of the excess, as when it has spread over its surroundings."""
        return self.contrast >= share * seen.contrast > 0 or self.excess >= 0.9 * seen.excess > 0


class Sites:
    """Measures sites in a run's stored images. The journal keeps them, as the tables are written after each edit."""

    def __init__(self, out: Path, journal: Journal) -> None:
        self._journal = journal
        self._pixels: Callable[[str], np.ndarray] = lru_cache(2)(lambda name: read_image(out / name).pixels)
        self._indices = lru_cache(16)(lambda name: _sample(read_image(out / name).pixels))
        self.at = lru_cache(64)(self._at)

    def _at(self, outline: Outline, scan: StoredScan, with_contrast: bool = True) -> Site | None:
        """`outline`, laid on its place in `scan`. None if the scan does not show that place."""
        own = outline.scan
        assert isinstance(own, StoredScan)
        if not scan.image or not (
            scan is own or (outline.place and own.frame and scan.frame and scan.view == own.view)
        ):
            return None
        files = own.record.files[outline.row["mask"]], scan.record.files[scan.image["file"]]
        key = repr(("site", files, own.image, scan.image, is_turned(own, scan), with_contrast))
        if (kept := self._journal.get(key)) is None:
            try:
                kept = self._journal.put(key, self._measure(outline, own, scan, with_contrast) or [])
            except InputError:  # someone has removed a file, and the next run writes it again
                return None
        return Site(*kept) if kept else None

    def _measure(self, outline: Outline, own: StoredScan, scan: StoredScan, with_contrast: bool) -> Site | None:
        indices, pixels = self._indices(outline.row["mask"]), self._pixels(scan.image["file"])
        unit, normal = scan.image["unit"], scan.image["normal"]
        if not (with_contrast and own.frame and scan.frame):
            value = float(pixels[tuple(indices.T)].mean()) / unit
            return Site(value, value - normal, 0, indices.mean(axis=0).tolist())
        places = own.frame.place_of(indices)
        sides = [places, places * (1, -1)] if is_turned(own, scan) else [places]
        sites = [_site(pixels, unit, normal, scan.frame, each) for each in sides]
        return max(filter(None, sites), key=lambda site: site.contrast) if all(sites) else None


def _sample(mask: np.ndarray) -> np.ndarray:
    indices = np.argwhere(mask)
    if len(indices) > _MOST_POINTS:
        indices = indices[np.random.default_rng(0).choice(len(indices), _MOST_POINTS, replace=False)]
    return indices


def _site(pixels: np.ndarray, unit: float, normal: float, frame: BreastFrame, places: np.ndarray) -> Site | None:
    """From the outline's mean where it lies, when nudged, and when moved aside."""
    from scipy import ndimage  # checking a finished run needs no SciPy

    aside = np.diag(np.ptp(places, axis=0) + _SURROUND_MM)
    nudges = np.array(list(product(_NUDGES_MM, repeat=pixels.ndim)))
    moved = frame.index_of(places) + (frame.index_of(np.vstack([nudges, aside, -aside])) - frame.landmark)[:, None]
    values = ndimage.map_coordinates(pixels, np.moveaxis(moved, -1, 0), float, order=0, cval=np.nan) / unit
    inside = np.isfinite(values)
    means = np.where(inside, values, 0).sum(axis=1) / inside.sum(axis=1).clip(min=1)
    is_tissue = (inside.mean(axis=1) > 0.5) & ((means > _AIR * normal) | (normal == 0))
    if not is_tissue[0]:
        return None
    near, around = (means[part][is_tissue[part]] for part in (slice(len(nudges)), slice(len(nudges), None)))
    contrast = near.max() - (median(around) if len(around) else normal)
    value = float(means[0])
    return Site(value, value - normal, float(contrast), moved[0].mean(axis=0).tolist())
