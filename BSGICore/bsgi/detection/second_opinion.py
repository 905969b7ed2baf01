"""What the counts say without any network. Where they contradict a low score, the band is not `low`."""

from collections.abc import Iterator

import numpy as np

from bsgi.core.flags import Flag, has_flag
from bsgi.detection.study import StudyView
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.grid import largest_part
from bsgi.features.uptake.symmetry import Counterpart
from bsgi.models.detection import EXPLAINED, Detection
from bsgi.segmentation.broad import broad_uptake

NEVER_LOW = ("gross_uptake", "asymmetry", "blind_area")
EXTENSIVE = Flag("extensive_uptake", "both views show unusual uptake over a large area, so the band is high")
EXTENSIVE_MM2 = 600.0  # a disc of 28 mm
WIDE_RATIO = 1.35  # to the other breast, over half of this one
LOCAL_RATIO, LOCAL_MM2 = 1.65, 700.0
GROSS_RATIO = 1.5
BLIND_MM2 = 100.0  # could hide a lesion of 11 mm
_SKIN_MM, _WALL_MM = 8.0, 20.0
_NOTICEABLE = 1.25, 300.0  # a ratio and its square millimetres
_MISMATCH = 0.22  # standard deviation of the log ratio


def second_opinion(read: StudyView, lesion_map: np.ndarray | None) -> Iterator[Flag]:
    """Flags for what the map, if there is one, does not explain."""
    if not (breast := read.breast) or breast.is_source_in_air:
        return

    def is_unexplained(mask: np.ndarray) -> bool:
        return lesion_map is None or lesion_map[mask].mean() < EXPLAINED

    def size(mask: np.ndarray) -> str:
        return f" over {mask.sum() * breast.grid.pixel_area / 100:.0f} cm²" * breast.grid.calibrated

    blind = breast.heads[0].blind & breast.heads[-1].blind & breast.region
    if np.count_nonzero(blind) * breast.grid.pixel_area >= BLIND_MM2:
        yield Flag("blind_area", f"a dead camera module hides the breast{size(blind)}: look for a lesion there")
    other = read.counterpart
    if other and (mask := _asymmetry(breast, other)).any():
        if other.by_rate and not breast.view.duration_s:
            yield Flag("durations_assumed", "no duration is given: both breasts are taken as imaged for equally long")
        if is_unexplained(mask):
            ratio = breast.smooth[mask].mean() / other.smooth[mask].mean()
            yield Flag("asymmetry", f"uptake is {ratio:.1f} times that of the other breast{size(mask)}")
            return
    if other and _is_matched(breast, other, breast.region) and not _outshines(breast, other, *_NOTICEABLE).any():
        return  # as for most breasts, which saves the search
    for found in broad_uptake(breast, GROSS_RATIO):
        if is_unexplained(found.mask) and not _is_matched(breast, other, breast.grid.grow(found.mask, 2 * _SKIN_MM)):
            yield Flag("gross_uptake", f"uptake is {found.ratio:.1f} times that of its surroundings{size(found.mask)}")
            return


def is_extensive(read: StudyView, detection: Detection) -> bool:
    """A score comes from a map's strongest pixels, and so says too little of uptake that is faint but wide."""
    if not read.breast or (lesion_map := detection.lesion_maps.get(read.view.main_projection)) is None:
        return False
    if has_flag(detection.flags, "durations_assumed"):
        return False
    marked_mm2 = np.count_nonzero(lesion_map > EXPLAINED) * read.breast.grid.pixel_area
    return bool(marked_mm2 >= EXTENSIVE_MM2 or has_flag(detection.flags, "asymmetry"))


def _is_matched(breast: Breast, other: Counterpart | None, mask: np.ndarray) -> bool:
    """Whether the other breast rises and falls alike there. One that is merely as bright does not."""
    if other is None:
        return False
    near = mask & (np.minimum(breast.from_skin, other.from_skin) > _SKIN_MM)
    if not near.any():
        return False
    excess = np.log((breast.smooth[near] + 1e-9) / (other.smooth[near] + 1e-9))
    return bool(excess.std() < _MISMATCH and abs(excess.mean()) < np.log(WIDE_RATIO))


def _asymmetry(breast: Breast, other: Counterpart) -> np.ndarray:
    half_mm2 = np.count_nonzero(_comparable(breast, other)) * breast.grid.pixel_area / 2
    wide = _outshines(breast, other, WIDE_RATIO, half_mm2)
    return wide if wide.any() else _outshines(breast, other, LOCAL_RATIO, LOCAL_MM2)


def _outshines(breast: Breast, other: Counterpart, ratio: float, least_mm2: float) -> np.ndarray:
    """The largest area with so many times the other breast's uptake; empty unless it is large enough."""
    above = _comparable(breast, other) & (breast.smooth > ratio * other.smooth)
    if np.count_nonzero(above) * breast.grid.pixel_area > least_mm2:
        above = largest_part(above)
    return above & (np.count_nonzero(above) * breast.grid.pixel_area > least_mm2)


def _comparable(breast: Breast, other: Counterpart) -> np.ndarray:
    """Away from the borders, at which no two breasts match."""
    inner = np.minimum(breast.from_skin, other.from_skin) > _SKIN_MM
    return inner & (breast.from_wall > min(_WALL_MM, breast.length / 4)) if breast.wall else inner
