"""What the counts say without any network. Where they contradict a score, they raise its band."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsgi.core.flags import Flag
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.grid import largest_part, quantile
from bsgi.features.uptake.symmetry import Counterpart
from bsgi.models.detection import EXPLAINED
from bsgi.segmentation.broad import broad_uptake

EXTENSIVE = Flag("extensive_uptake", "every view shows unusual uptake that is broad or intense, so the band is high")
DIFFUSE = Flag("diffuse_uptake", "every view shows more uptake all over than the other breast, so the band is high")
NEVER_LOW = ("gross_uptake", "asymmetry", "blind_area", "saturated", "no_background", "no_breast")
ALWAYS_HIGH = (EXTENSIVE.code, DIFFUSE.code)
EXTENSIVE_MM2, EXTENSIVE_ALONE_MM2 = 400.0, 600.0  # of the lesion map, in each of two views or in the only one
WIDE_RATIO = 1.3  # to the other breast, over half of this one; or over three quarters, for diffuse uptake
LOCAL_RATIO, LOCAL_MM2 = 1.65, 700.0
GROSS_RATIO, INTENSE_RATIO = 1.5, 6.0  # to the surroundings; gland, even beside an implant, stays below the second
BLIND_MM2 = 100.0  # could hide a lesion of 11 mm
_SKIN_MM, _WALL_MM = 8.0, 20.0
_BLUR_MM = 4.0  # by which a lesion's uptake reaches beyond its map
_LEAST_BACKGROUND_MM2 = 300.0
_NOTICEABLE = 1.25, 300.0  # a ratio and its square millimetres
_MISMATCH = 0.22  # standard deviation of the log ratio
_DURATIONS_ASSUMED = Flag(
    "durations_assumed", "no duration is given: both breasts are taken as imaged for equally long"
)
_NO_BREAST = Flag("no_breast", "no breast can be seen beside the hottest uptake, so a low score means nothing")
_NO_BACKGROUND = Flag("no_background", "a lesion fills most of the other breast, so diffuse uptake here may be missed")


@dataclass(frozen=True, eq=False)
class SecondOpinion:
    """Of one view. The maps are None for a model that makes none."""

    breast: Breast
    other: Counterpart | None
    lesion_map: np.ndarray | None
    other_map: np.ndarray | None  # on the other breast's grid

    def doubts(self) -> Iterator[Flag]:
        """Flags for what is hidden, and for what the map does not explain."""
        if self.breast.is_source_in_air:
            yield _NO_BREAST
            return
        yield from self._hidden()
        breast, other = self.breast, self.other
        if other and (mask := self._asymmetry(other)).any():
            if self._assumes_durations:
                yield _DURATIONS_ASSUMED
            if self._is_unexplained(mask):
                ratio = breast.smooth[mask].mean() / other.smooth[mask].mean()
                yield Flag("asymmetry", f"uptake is {ratio:.1f} times that of the other breast{self._size(mask)}")
                return
        is_alike = other and _is_matched(breast, other, breast.region)
        if other and is_alike and not self._outshines(other, *_NOTICEABLE).any() and not self._has_hot_area:
            return  # as for most breasts, which saves the search
        for found in broad_uptake(breast, GROSS_RATIO):
            if self._is_unexplained(found.mask) and (
                found.ratio >= INTENSE_RATIO
                or not _is_matched(breast, other, breast.grid.grow(found.mask, 2 * _SKIN_MM))
            ):
                size = self._size(found.mask)
                yield Flag("gross_uptake", f"uptake is {found.ratio:.1f} times that of its surroundings{size}")
                return

    def is_diffuse(self) -> bool:
        """Whether known count rates show more uptake than in the other breast nearly everywhere."""
        return self._is_wide and not self._assumes_durations and quantile(self._ratios, 0.25) > WIDE_RATIO

    def is_extensive(self, is_alone: bool) -> bool:
        """A score comes from a map's strongest pixels, and so says too little of uptake that is faint but wide.

        Very intense uptake can score low too, as the network has seldom seen any but spills.
        """
        marked = self.lesion_map is not None and self._mm2(self.lesion_map > EXPLAINED)
        if marked >= (EXTENSIVE_ALONE_MM2 if is_alone else EXTENSIVE_MM2) and not (
            self._assumes_durations and self._is_wide
        ):
            return True
        return self.is_diffuse() or bool(self._has_hot_area and broad_uptake(self.breast, INTENSE_RATIO))

    def _hidden(self) -> Iterator[Flag]:
        breast = self.breast
        blind = breast.heads[0].blind & breast.heads[-1].blind & breast.region
        if self._mm2(blind) >= BLIND_MM2:
            yield Flag(
                "blind_area", f"a dead camera module hides the breast{self._size(blind)}: look for a lesion there"
            )
        white = breast.view.heads[0] == breast.view.heads[0].max()
        if self._mm2(white) >= BLIND_MM2 and self._mm2(white := largest_part(white & self._inner)) >= BLIND_MM2:
            size = self._size(white)
            yield Flag("saturated", f"values are cut off at white{size}: a lesion may be hidden, or its uptake too low")
        if self.other and self.other.by_rate and 3 * self._mm2(self._fair) < self._mm2(self._comparable):
            yield _NO_BACKGROUND

    def _asymmetry(self, other: Counterpart) -> np.ndarray:
        if self._is_wide:
            return self._fair & (self.breast.smooth > WIDE_RATIO * other.smooth)
        return self._outshines(other, LOCAL_RATIO, LOCAL_MM2)

    @cached_property
    def _is_wide(self) -> bool:
        has_background = self.other and self._mm2(self._fair) >= _LEAST_BACKGROUND_MM2
        return bool(has_background and quantile(self._ratios, 0.5) > WIDE_RATIO)

    @cached_property
    def _ratios(self) -> np.ndarray:
        assert self.other
        return self.breast.smooth[self._fair] / (self.other.smooth[self._fair] + 1e-9)

    @cached_property
    def _fair(self) -> np.ndarray:
        """Where the other breast is a background for this one: not where it has a lesion itself."""
        if not self.other or self.other_map is None or self.other_map.max() <= EXPLAINED:
            return self._comparable
        return self._comparable & ~self.breast.grid.grow(self.other.laid_over(self.other_map) > EXPLAINED, _BLUR_MM)

    @cached_property
    def _comparable(self) -> np.ndarray:
        return self._inner & (self.other.from_skin > _SKIN_MM) if self.other else self._inner

    @cached_property
    def _inner(self) -> np.ndarray:
        """Away from the borders, at which no two breasts match."""
        breast = self.breast
        inner = breast.from_skin > _SKIN_MM
        return inner & (breast.from_wall > min(_WALL_MM, breast.length / 4)) if breast.wall else inner

    @cached_property
    def _has_hot_area(self) -> bool:
        """A quick test that intense uptake must pass."""
        values = self.breast.smooth[self._inner]
        return bool(
            values.size and values.max() > INTENSE_RATIO * quantile(self.breast.smooth[self.breast.region], 0.2)
        )

    @property
    def _assumes_durations(self) -> bool:
        return bool(self.other and self.other.by_rate and not self.breast.view.duration_s)

    def _outshines(self, other: Counterpart, ratio: float, least_mm2: float) -> np.ndarray:
        """The largest area with so many times the other breast's uptake; empty unless it is large enough."""
        above = self._comparable & (self.breast.smooth > ratio * other.smooth)
        if self._mm2(above) > least_mm2:
            above = largest_part(above)
        return above & (self._mm2(above) > least_mm2)

    def _is_unexplained(self, mask: np.ndarray) -> bool:
        return self.lesion_map is None or self.lesion_map[mask].mean() < EXPLAINED

    def _mm2(self, mask: np.ndarray) -> float:
        return np.count_nonzero(mask) * self.breast.grid.pixel_area

    def _size(self, mask: np.ndarray) -> str:
        return f" over {self._mm2(mask) / 100:.0f} cm²" if self.breast.grid.calibrated else ""


def _is_matched(breast: Breast, other: Counterpart | None, mask: np.ndarray) -> bool:
    """Whether the other breast rises and falls alike there. One that is merely as bright does not."""
    if other is None:
        return False
    near = mask & (np.minimum(breast.from_skin, other.from_skin) > _SKIN_MM)
    if not near.any():
        return False
    excess = np.log((breast.smooth[near] + 1e-9) / (other.smooth[near] + 1e-9))
    return bool(excess.std() < _MISMATCH and abs(excess.mean()) < np.log(WIDE_RATIO))
