"""What is reported of a lesion: its size, its place, its curve and its functional tumour volume."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds, widened
from bsgi.core.records import Record
from bsgi.errors import InputError
from bsgi.features.mesh import diameter
from bsgi.mri.loading import Phases
from bsgi.mri.maps import KINETICS, LEAST_ENHANCEMENT, enhancement_ratio, kinetic_class
from bsgi.mri.regions import EnhancingRegion
from bsgi.reading.dce.grids import point_mm, steps_mm

_HIGHEST_THRESHOLDS = {"enhancement": 1000, "ratio": 5, "background": 100, "neighbours": 26}
_BRIGHT_FAT = 1.6  # times the lesion's signal before contrast


@dataclass(frozen=True)
class FTVThresholds:
    """What a voxel must reach to count towards the functional tumour volume. The defaults are I-SPY's."""

    enhancement: float = 70  # percent, in the first post-contrast phase
    ratio: float = 0  # of signal enhancement
    background: float = 60  # signal before contrast, in percent of the 95th percentile in the box round it
    neighbours: float = 4  # of its 26, that pass the enhancement and background thresholds too

    def __post_init__(self) -> None:
        for name, highest in _HIGHEST_THRESHOLDS.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= highest:
                raise InputError(f"The FTV threshold {name} is {value!r}, and must be a number from 0 to {highest}.")

    @classmethod
    def of(cls, given: Mapping[str, float]) -> "FTVThresholds":
        if unknown := sorted(set(given) - set(_HIGHEST_THRESHOLDS)):
            raise InputError(f"There is no FTV threshold {unknown[0]!r}. They are {', '.join(_HIGHEST_THRESHOLDS)}.")
        return cls(**given)


ISPY = FTVThresholds()


@dataclass(frozen=True, eq=False)
class RegionMeasurements(Record):
    """Size, place and kinetics. The shares are of the voxels that enhance by half or more."""

    volume_ml: float
    ftv_ml: float
    longest_diameter_mm: float  # between the centres of two voxels
    centre_l_mm: float
    centre_p_mm: float
    centre_s_mm: float
    signals: tuple[float, ...]  # the mean in `pre` and in each phase after it; they get a column each
    late_phase: int
    enhancement_late_percent: float | None
    peak_enhancement_percent: float | None
    peak_phase: int
    time_to_peak_s: float | None
    signal_enhancement_ratio: float
    curve: str
    persistent_share: float
    plateau_share: float
    washout_share: float

    @cached_property
    def _row(self) -> dict[str, Any]:
        row = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "signals"}
        pre, *posts = self.signals
        row |= {"signal_pre": pre} | {f"signal_post{number}": post for number, post in enumerate(posts, 1)}
        return row | {f"enhancement_post{number}_percent": _percent(pre, post) for number, post in enumerate(posts, 1)}


def enhancement_curve(row: Mapping[str, Any]) -> list[float]:
    """A measured region's rise in percent at each phase, from 0 before contrast."""
    return [0, *(row[name] or 0 for name in row if name.startswith("enhancement_post"))]


def measure_region(region: EnhancingRegion, phases: Phases, thresholds: FTVThresholds = ISPY) -> RegionMeasurements:
    """Measure one region, which must not be empty.

    Example:
        >>> measure_region(EnhancingRegion.of_mask(mask), phases, FTVThresholds(enhancement=50)).ftv_ml
    """
    pre, post1, late = (region.values(volume).astype(float) for volume in (phases.pre, phases.post1, phases.late))
    signals = tuple(float(region.values(volume).mean(dtype=float)) for volume in (phases.pre, *phases.posts))
    means = [np.asarray(values.mean()) for values in (pre, post1, late)]
    classes = kinetic_class(post1, late)[100 * post1 >= (100 + LEAST_ENHANCEMENT) * pre]
    shares = np.bincount(classes, minlength=4)[1:] / max(len(classes), 1)
    centre, peak = point_mm(region.centre, phases.geometry), int(np.argmax(signals[1:]))
    surface = np.argwhere(region.inside & ~ndimage.binary_erosion(region.inside))
    return RegionMeasurements(
        volume_ml=region.volume_ml(phases),
        ftv_ml=functional_volume_ml(region, phases, thresholds),
        longest_diameter_mm=diameter(surface @ steps_mm(phases.geometry)),
        signals=signals,
        late_phase=phases.late_number,
        enhancement_late_percent=_percent(signals[0], signals[phases.late_number]),
        peak_enhancement_percent=_percent(signals[0], signals[peak + 1]),
        peak_phase=peak + 1,
        time_to_peak_s=phases.seconds[peak] if phases.seconds else None,
        signal_enhancement_ratio=float(enhancement_ratio(*means)),
        curve=KINETICS[int(kinetic_class(means[1], means[2])) - 1],
        **{f"centre_{axis}_mm": float(value) for axis, value in zip("lps", centre, strict=True)},
        **{f"{name}_share": float(share) for name, share in zip(KINETICS, shares, strict=True)},
    )


def _percent(pre: float, post: float) -> float | None:
    return 100 * (post / pre - 1) if pre > 0 else None


def functional_volume_ml(region: EnhancingRegion, phases: Phases, thresholds: FTVThresholds) -> float:
    """I-SPY's count, over the user's box if there is one, and else over the region."""
    counted = region
    if region.given_box:
        counted = EnhancingRegion(region.given_box, np.ones(phases.pre[region.given_box].shape, bool))
    window = widened(counted.box, (1, 1, 1), phases.pre.shape)
    pre, post1, late = (volume[window].astype(np.float32) for volume in (phases.pre, phases.post1, phases.late))
    passes = (pre > 0) & (100 * pre >= thresholds.background * _bright_signal(counted, phases))
    passes &= 100 * post1 >= (100 + thresholds.enhancement) * pre
    in_reach = passes.astype(np.uint8)
    for axis in range(3):
        in_reach = ndimage.correlate1d(in_reach, (1, 1, 1), axis, mode="constant")
    passes &= (in_reach > thresholds.neighbours) & (late > pre) & (post1 - pre >= thresholds.ratio * (late - pre))
    return int(np.count_nonzero(passes & counted.within(window))) * float(phases.spacing.prod()) / 1000


def _bright_signal(counted: EnhancingRegion, phases: Phases) -> float:
    """The 95th percentile before contrast. Fat that is not suppressed must not make the whole lesion background."""
    bright = float(np.quantile(phases.pre[counted.box][bounds(counted.inside)], 0.95))
    pre = counted.values(phases.pre).astype(np.float32)
    rise = counted.values(phases.post1) - pre
    lesion = float(np.median(pre[rise >= min(0.5 * np.quantile(rise, 0.99), rise.max())]))
    return lesion if bright > _BRIGHT_FAT * lesion else bright
