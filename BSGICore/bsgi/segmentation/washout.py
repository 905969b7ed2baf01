"""How much of a lesion's uptake leaves it between the early and the delayed image of one view."""

from math import exp, hypot, nan

import numpy as np

from bsgi.core.intervals import Z95
from bsgi.core.records import WithInterval, known
from bsgi.features.uptake.estimates import Estimate, Row
from bsgi.features.uptake.grid import Point
from bsgi.features.uptake.ratios import DECAY_PER_S, Uptake
from bsgi.segmentation.measurements import Measurements

WASHOUT_COLUMNS = [*Estimate().columns("washout_percent"), *Estimate().columns("tbr_mean_delayed_over_early")]


def washout(early: Measurements, delayed: Measurements, mask: np.ndarray, centre: Point | None) -> Row:
    """The early outline `mask` is measured in both images, since a fading lesion would get a smaller one.

    It is laid on `centre` in the delayed image or, if no outline there gives that, on its place in the breast.
    """
    if not (early.frame and delayed.frame):
        return {}
    places = early.frame.place_of(np.argwhere(mask))
    if centre:
        places += delayed.frame.place_of(centre) - places.mean(axis=0)
    indices, moved = np.rint(delayed.frame.index_of(places)).astype(int), np.zeros(delayed.background.shape, bool)
    if not ((indices >= 0) & (indices < moved.shape)).all():
        return {}
    moved[tuple(indices.T)] = True
    then, now = early.uptake, delayed.uptake
    ratio = now.mean(moved) / now.background / (then.mean(mask) / then.background)
    percent = margin = nan
    (before, noise_before), (after, noise_after) = _net_rate(then, mask), _net_rate(now, moved)
    start, end = then.breast.view.acquired, now.breast.view.acquired
    if start and end and before > Z95 * noise_before:
        longer_s = (now.breast.view.duration_s or 0) - (then.breast.view.duration_s or 0)
        decayed = exp(-DECAY_PER_S * ((end - start).total_seconds() + longer_s / 2)) * before  # from middle to middle
        percent = 100 * (1 - after / decayed)
        margin = 100 * Z95 * hypot(noise_after, after / before * noise_before) / decayed
    estimate = WithInterval(*map(known, (percent, percent - margin, percent + margin)))
    return estimate.columns("washout_percent") | ratio.columns("tbr_mean_delayed_over_early")


def _net_rate(uptake: Uptake, mask: np.ndarray) -> tuple[float, float]:
    """Counts a second and mm² above the background, and their standard error."""
    area = Estimate(uptake.breast.grid.pixel_area, 0)
    lesion, tissue = (uptake.per_second(mean) / area for mean in (uptake.mean(mask), uptake.background))
    return lesion.value - tissue.value, hypot(lesion.value * lesion.error, tissue.value * tissue.error)
