"""All that an exam shows without a model: its maps, and the enhancing regions of each breast."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.core.flags import Flag, has_flag
from bsgi.mri.anatomy import Anatomy, find_anatomy
from bsgi.mri.loading import Phases
from bsgi.mri.maps import Maps, enhancement_maps
from bsgi.mri.regions import Enhancement, EnhancingRegion, RegionMeasurements, find_regions, measure_region
from bsgi.reading.dce.grids import Upright, enlarged, point_mm

MOST_REGIONS = 5  # in each breast
_LEAST_RISE = 0.3  # of the tissue's signal
_LEAST_RISE_IN_WALL = 0.6
_NOISE_FLOOR = 0.5  # of the level that parts air from tissue


@dataclass(frozen=True, eq=False)
class Mapped:
    phases: Phases
    anatomy: Anatomy
    maps: Maps
    searched: np.ndarray  # the body without the chest, on the exam's grid
    regions: list[EnhancingRegion]  # best first, over both breasts
    measurements: list[RegionMeasurements]  # of each region

    @property
    def sides(self) -> tuple[str, ...]:
        """The breasts imaged; a blank stands for one of unknown side."""
        return (self.phases.side,) if self.anatomy.midline is None else ("L", "R")

    @property
    def flags(self) -> tuple[Flag, ...]:
        """Doubts about which breast is imaged do not apply once both have been found."""
        moot = () if self.anatomy.midline is None else ("side_from_position", "side_in_doubt")
        return tuple(flag for flag in (*self.phases.flags, *self.anatomy.flags) if not has_flag([flag], *moot))


def map_exam(phases: Phases) -> Mapped:
    anatomy = find_anatomy(phases)
    body = ndimage.maximum_filter(anatomy.body, 3)  # the coarse outline must not shave the skin
    searched = _on_exam_grid(body & ~anatomy.chest, phases)
    rise = Enhancement.of(phases, _LEAST_RISE * anatomy.tissue_level)
    enhancing = enlarged(rise.enhancing, rise.factors, searched.shape) & searched
    maps = enhancement_maps(phases, _on_exam_grid(body, phases), enhancing, _NOISE_FLOOR * anatomy.air_level)
    regions, measurements = [], []
    counts: Counter[str] = Counter()
    for region in find_regions(phases, rise, searched, anatomy.air_level, most=20 * MOST_REGIONS):
        if _is_faint_in_wall(region, phases, anatomy):
            continue
        side = _side_at(point_mm(region.centre, phases.geometry), phases, anatomy)
        counts[side] += 1
        if counts[side] <= MOST_REGIONS:
            regions.append(region)
            measurements.append(measure_region(region, phases, len(regions), side, counts[side]))
    return Mapped(phases, anatomy, maps, searched, regions, measurements)


def _on_exam_grid(coarse_mask: np.ndarray, phases: Phases) -> np.ndarray:
    return enlarged(Upright.of(phases.geometry).turn_back(coarse_mask), phases.coarse_factors, phases.pre.shape)


def _is_faint_in_wall(region: EnhancingRegion, phases: Phases, anatomy: Anatomy) -> bool:
    """Breathing and the heartbeat smear faint enhancement over the chest wall, and fat suppression drifts there.

    So a region in the wall must enhance more, and have had the signal of tissue before.
    """
    breasts = Upright.of(phases.geometry).turn_back(anatomy.breasts)
    centre = np.minimum(region.centre // phases.coarse_factors, np.subtract(breasts.shape, 1)).astype(int)
    pre, post1, post2 = (volume[region.box][region.inside].mean() for volume in phases.volumes)
    faint = max(post1, post2) - pre < _LEAST_RISE_IN_WALL * anatomy.tissue_level or pre < 1.2 * anatomy.air_level
    return bool(faint and not breasts[tuple(centre)])


def _side_at(point: np.ndarray, phases: Phases, anatomy: Anatomy) -> str:
    if anatomy.midline is None:
        return phases.side
    leftward = np.reshape(phases.coarse.geometry.direction, (3, 3))[:, 0]
    return "L" if (point - anatomy.midline_point(phases)) @ leftward > 0 else "R"
