"""How gamma views are hung: right beside left, chest walls back to back, on one window that suits breast tissue."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from statistics import median
from typing import NamedTuple

import numpy as np

from bsgi.core.boxes import WALL_EDGES
from bsgi.core.image import View
from bsgi.detection.preparation import field_tissue

WHITE_AT = 2.5  # times normal tissue, where a lesion of marked uptake still has a margin
_ROOM_ABOVE_TISSUE = 1.5  # the window always reaches this far above the brighter breast
_USUAL_VIEWS = ("CC", "MLO")


class NormalTissue(NamedTuple):
    level: float  # of a pixel
    wall: str  # the image's edge at the chest wall; blank if there is none


def estimated_tissue(view: View) -> NormalTissue:
    """A quick estimate, for a view whose background was not measured."""
    tissue = field_tissue(view)
    inside = np.where(tissue.mask, tissue.smooth, 0)
    turned = {edge: np.rot90(inside, quarters) for quarters, edge in enumerate(WALL_EDGES)}  # with that edge on top
    wall = max(turned, key=lambda edge: turned[edge][0].sum())
    if np.count_nonzero(turned[wall][0]) < turned[wall].shape[1] / 5:
        return NormalTissue(tissue.level, "")
    outer = turned[wall][np.count_nonzero(turned[wall].any(axis=1)) // 3 :]
    return NormalTissue(float(np.median(outer[outer > 0])) if outer.any() else tissue.level, wall)


def shared_window(views: Sequence[View], levels: Sequence[float]) -> tuple[list[float], float, str]:
    """For each view, the value of a pixel of the study's normal tissue; then the window's top in those, and its unit.

    Counts are compared by area and time, so that a breast which takes up more looks brighter. Other values cannot be.
    """
    if not all(view.are_counts for view in views):
        return [level or 1.0 for level in levels], WHITE_AT, "× each view's normal tissue"
    exposures = np.ones(len(views))
    areas = [float(np.prod(view.geometry.spacing_mm or 0)) for view in views]
    for factors in (areas, [view.duration_s or 0.0 for view in views]):
        if any(factors):  # a view that does not say is taken to be like the others
            usual = median(filter(None, factors))
            exposures *= [factor or usual for factor in factors]
    rates = np.divide(levels, exposures)
    usual = float(median(rates)) or 1.0
    return (usual * exposures).tolist(), max(WHITE_AT, _ROOM_ABOVE_TISSUE * rates.max() / usual), "× normal tissue"


def hanging_order(views: Sequence[View]) -> list[int | tuple[str, str, str]]:
    """The views' indices: CC before MLO, and early before delayed. Like views of the two breasts are side by side.

    Where one of such a pair is missing, its side, view and phase stand in its place.
    """
    pairs: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, view in enumerate(views):
        pairs[view.view, view.phase][view.side].append(index)
    sides = [side for side in "RL" if any(view.side == side for view in views)]
    order: list[int | tuple[str, str, str]] = []
    for name, phase in sorted(pairs, key=_place):
        for pair in zip_longest(*(pairs[name, phase][side] for side in sides)):
            order += [(side, name, phase) if index is None else index for side, index in zip(sides, pair, strict=True)]
    return order + [index for index, view in enumerate(views) if not view.side]


def _place(pair: tuple[str, str]) -> tuple[bool, str, bool, str]:
    name, phase = pair
    return phase.startswith("delayed"), phase, name not in _USUAL_VIEWS, name
