"""The quadrant of a gamma lesion, from how far it lies beside the midline in the CC and the MLO view.

No header says which side of a gamma image is the outer or the upper one. The sheet does, through the breasts that have
one outlined lesion and one listed.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from bsgi.tables.keys import Keyed

OFFSET_COLUMN = "beside_midline_mm"
_AXES = {"cc": 90, "mlo": 45}  # what lies beside the midline in each view, in degrees from up towards the armpit
_NEAR_THE_MIDLINE_MM = 15.0  # where a direction is mostly positioning
_SURE_P = 0.01


def directions_in_views(ours: Keyed, said: Sequence[float], matches: list[list[int]]) -> list[float]:
    """Each outline's direction, in the degrees in which `said` gives those of the sheet. NaN if it is not known."""
    offsets, keys = ours.table.numbers(OFFSET_COLUMN), ours.keys
    cameras = list(zip(ours.table.cells.get("scanner", [""] * len(offsets)), keys["side"], keys["view"], strict=True))
    lesions = list(zip(keys["patient"], keys["side"], keys["lesion"], strict=True))
    placed = [row for row, view in enumerate(keys["view"]) if view in _AXES and math.isfinite(offsets[row])]
    in_breast, votes = defaultdict(set), defaultdict[tuple[str, ...], dict[str, bool]](dict)
    for lesion in lesions:
        in_breast[lesion[:2]].add(lesion)
    for row in placed:
        if len(matches[row]) == len(in_breast[lesions[row][:2]]) == 1 and abs(offsets[row]) > _NEAR_THE_MIDLINE_MM / 2:
            along = math.cos(math.radians(said[matches[row][0]] - _AXES[keys["view"][row]]))
            if abs(along) > 0.3:
                votes[cameras[row]][keys["patient"][row]] = along * offsets[row] > 0
    senses = {camera: _axis_sign(list(own.values())) for camera, own in votes.items()}
    seen = defaultdict[tuple[str, ...], dict[str, list[float]]](lambda: defaultdict(list))
    for row in placed:
        if keys["lesion"][row] and (sense := senses.get(cameras[row])):
            seen[lesions[row]][keys["view"][row]].append(sense * offsets[row])
    found = {key: _degrees(median(own["cc"]), median(own["mlo"])) for key, own in seen.items() if len(own) == 2}
    return [found.get(lesion, math.nan) for lesion in lesions]


def _axis_sign(agrees: Sequence[bool]) -> int:
    """1 or -1 if nearly all breasts say the same, and too many for chance. Otherwise 0."""
    from scipy.special import bdtr

    against = min(sum(agrees), len(agrees) - sum(agrees))
    if 5 * against > len(agrees) or 2 * bdtr(against, len(agrees), 0.5) > _SURE_P:
        return 0
    return 1 if 2 * sum(agrees) > len(agrees) else -1


def _degrees(outward: float, up_and_outward: float) -> float:
    upward = math.sqrt(2) * up_and_outward - outward
    return math.degrees(math.atan2(outward, upward)) if math.hypot(outward, upward) > _NEAR_THE_MIDLINE_MM else math.nan
