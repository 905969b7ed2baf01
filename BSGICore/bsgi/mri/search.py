"""Search the whole image for enhancement, and account for each piece of it: a region, an organ, or a doubt."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds, widened
from bsgi.mri.anatomy.breasts import Anatomy
from bsgi.mri.anatomy.fields import grown, voxels_in
from bsgi.mri.enhancement import Enhancement
from bsgi.mri.loading import Phases
from bsgi.mri.maps import LEAST_ENHANCEMENT
from bsgi.mri.regions import EnhancingRegion, cores, on_full_grid, shifted, thick_pieces
from bsgi.reading.dce.grids import Upright

MOST_REGIONS = 5  # in each breast
_LEAST_RISE = 0.3  # of the gland's signal
_LEAST_RISE_IN_WALL = 0.7
_EDGE_RISE = 0.4  # of a voxel's own signal
_MOST_BACKGROUND = 0.7  # of the gland's signal; gland that rises more may be all tumour
_AMPLE_GLAND_ML = 50
_LEAST_IN_MOUND = 0.05  # a mass that starts in the breast is a lesion, however deep it goes
_NEARBY = 2  # working voxels
_SMALLEST_ML = 0.05
_SMALLEST_UNEXPLAINED_ML = 0.5
_DEEPEST_UNEXPLAINED_MM = 60  # behind the wall, where the heart shows that the wall is right
_SMALLEST_HEART_ML = 5
_DEEPEST_NODE_MM = 20  # small masses by the wall are listed, although they lie behind it
_SKIN_RIM_MM = 4.5  # that movement leaves
_CROWD_MM, _CROWDED = 14, 0.18  # a cube, and the share of it that enhances; a vessel fills under a tenth
_HIGHEST_RISE = 1.5  # beyond it lie vessels and nodes as much as tumours
_OUTSIDE_MOUND = 0.5
_Core = tuple[EnhancingRegion, float]  # on the working grid, with the level of its edge


@dataclass(frozen=True, eq=False)
class Search:
    regions: list[EnhancingRegion]  # the highest score first
    unexplained: list[EnhancingRegion]  # strong enhancement that is neither in a breast nor the heart or liver
    enhancing: np.ndarray  # on the working grid


def region_score(region: EnhancingRegion, phases: Phases, anatomy: Anatomy | None = None) -> float:
    """From 0 to 1. It is a half for 1 ml that doubles its signal, and grows faster with the rise than with the size.

    So a small, bright lesion outranks a wide, faint patch of gland. What lies by the wall, as nodes do, counts less.
    """
    pre, post1, post2 = (float(region.values(volume).mean()) for volume in phases.volumes)
    before = max(pre, 0.7 * anatomy.tissue_level if anatomy else 0, np.finfo(np.float32).tiny)
    rise = np.clip(((post1 + post2) / 2 - pre) / before, 0, _HIGHEST_RISE)
    strength = float(rise**2 * (region.inside.sum() * phases.spacing.prod() / 1000) ** 0.4)
    if anatomy and anatomy.mounds.any() and not anatomy.mounds[phases.coarse_index(region.centre)]:
        strength *= _OUTSIDE_MOUND
    return strength / (1 + strength)


def search(phases: Phases, anatomy: Anatomy, rise: Enhancement, gland: np.ndarray) -> Search:
    """The outline of the body plays no part, so a fault in it cannot hide a lesion."""
    level = anatomy.tissue_level
    background = _background(phases, anatomy, rise, gland)
    enhancing = rise.amount > max(_LEAST_RISE * level, 1.3 * background)
    enhancing &= rise.amount > _EDGE_RISE * np.minimum(rise.pre, 2 * level)
    chest, mounds, organs = (
        phases.refined(mask, rise.factors) for mask in (anatomy.chest, anatomy.mounds, grown(anatomy.organs))
    )
    found: list[_Core] = []
    unexplained: list[_Core] = []
    for piece in thick_pieces(enhancing & ~organs, rise.spacing):
        is_in_chest = piece.values(chest).mean() > 0.5 and piece.values(mounds).mean() < _LEAST_IN_MOUND
        is_left_out = is_in_chest or _is_mostly_behind_image(piece, phases, rise)
        if is_left_out:
            depth_mm = _unexplained_depth_mm(piece, phases, anatomy, rise)
            if depth_mm is None:
                continue
            is_left_out = depth_mm > _DEEPEST_NODE_MM or piece.inside.sum() * rise.voxel_ml > _SMALLEST_HEART_ML
        parts, edge = cores(piece, rise, background)
        for core in parts:
            if _is_enhancing_tissue(core, phases, anatomy, rise):
                (unexplained if is_left_out else found).append((core, edge))
    return Search(_outlined(found, phases, anatomy, rise), _outlined(unexplained, phases, anatomy, rise), enhancing)


def scattered_enhancement(
    phases: Phases, anatomy: Anatomy, rise: Enhancement, breast: np.ndarray
) -> list[EnhancingRegion]:
    """Strong enhancement that is too thin for a region and too crowded for a vessel: a rim, or a non-mass lesion."""
    box = bounds(breast)
    strong = (rise.amount[box] > _LEAST_RISE_IN_WALL * anatomy.tissue_level) & (2 * rise.amount[box] > rise.pre[box])
    strong &= ~grown(~breast[box], voxels_in(_SKIN_RIM_MM, rise.spacing, strong.shape))
    if not strong.any():
        return []
    crowd = ndimage.uniform_filter(strong, voxels_in(_CROWD_MM, rise.spacing, strong.shape), output=np.float32)
    if crowd.max() < _CROWDED:
        return []
    core = EnhancingRegion.of_mask(strong & (crowd > _CROWDED / 2)).moved([part.start for part in box])
    region = on_full_grid(core, _LEAST_RISE_IN_WALL * anatomy.tissue_level, rise.factors, phases)
    return [region] if region.inside.any() else []


def _background(phases: Phases, anatomy: Anatomy, rise: Enhancement, gland: np.ndarray) -> float:
    """The usual rise of normal gland. Gland that rises strongly is normal only if it does so in both breasts."""
    sides = [
        phases.refined(np.broadcast_to(each, anatomy.mounds.shape), rise.factors)
        for each in anatomy.columns(phases).values()
    ]
    amounts = [rise.amount[gland & side] for side in sides]
    if len(amounts) > 1 and min(map(len, amounts)) * rise.voxel_ml > _AMPLE_GLAND_ML:
        return max(min(float(np.quantile(each, 0.4)) for each in amounts), 0.0)
    amount = rise.amount[gland]
    normal = amount[amount < _MOST_BACKGROUND * rise.pre[gland]]
    return float(np.clip(np.quantile(normal, 0.4), 0, _MOST_BACKGROUND * anatomy.tissue_level)) if normal.size else 0.0


def _outlined(found: list[_Core], phases: Phases, anatomy: Anatomy, rise: Enhancement) -> list[EnhancingRegion]:
    """The best of each breast at full resolution, without overlaps."""
    found = sorted(found, key=lambda pair: -(float(pair[0].values(rise.amount).mean()) ** 5) * pair[0].inside.sum())
    regions, taken = [], np.zeros(phases.pre.shape, bool)
    for core, edge in found[: 8 * MOST_REGIONS]:
        region = on_full_grid(core, edge, rise.factors, phases)
        region = replace(region, inside=region.inside & ~taken[region.box])
        if region.inside.sum() * phases.spacing.prod() >= 1000 * _SMALLEST_ML:
            taken[region.box] |= region.inside
            regions.append(region)
    regions.sort(key=lambda region: -region_score(region, phases, anatomy))
    sides = [anatomy.side_at(region.centre, phases) for region in regions]
    return [region for rank, region in enumerate(regions) if sides[:rank].count(sides[rank]) < MOST_REGIONS]


def _coarse_index(piece: EnhancingRegion, phases: Phases, rise: Enhancement) -> tuple[int, ...]:
    return phases.coarse_index((piece.centre + 0.5) * rise.factors)


def _is_enhancing_tissue(core: EnhancingRegion, phases: Phases, anatomy: Anatomy, rise: Enhancement) -> bool:
    """Breathing and the heartbeat smear faint enhancement over the wall and the air, and fat suppression drifts there.

    So what is outside the breast's mound must enhance more, and have had the signal of tissue before.
    """
    pre, amount = float(np.median(core.values(rise.pre))), float(np.quantile(core.values(rise.amount), 0.75))
    if 100 * amount < LEAST_ENHANCEMENT * pre or _is_moved_skin(core, rise, anatomy.outline.air_level):
        return False
    if not anatomy.mounds.any() or anatomy.mounds[_coarse_index(core, phases, rise)]:
        return True
    return amount >= _LEAST_RISE_IN_WALL * anatomy.tissue_level and pre >= 1.2 * min(
        anatomy.outline.air_level, anatomy.tissue_level / 2
    )


def _is_moved_skin(core: EnhancingRegion, rise: Enhancement, air_level: float) -> bool:
    """Whether the piece lies by air, and is no brighter than tissue within a few millimetres was before contrast."""
    if core.inside.sum() * rise.voxel_ml > 20:  # far more than a rim can be, and slow to filter
        return False
    wider = widened(core.box, [_NEARBY] * 3, rise.pre.shape)
    inner = shifted(core.box, [-part.start for part in wider])
    darkest, brightest = (
        np.median(extreme(rise.pre[wider], 2 * _NEARBY + 1)[inner][core.inside])
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    return bool(darkest < 1.5 * air_level and np.median(core.values(rise.post1)) < 1.1 * brightest)


def _is_mostly_behind_image(piece: EnhancingRegion, phases: Phases, rise: Enhancement) -> bool:
    """Whether the piece is widest where the image ends, as the front of a heart is."""
    upright = Upright.of(phases.geometry)
    axis, is_reversed = upright.order[1], 1 in upright.reversed_axes
    rows_behind = piece.box[axis].start if is_reversed else rise.pre.shape[axis] - piece.box[axis].stop
    is_large = piece.inside.sum() * rise.voxel_ml > _SMALLEST_HEART_ML
    areas = upright.turn(piece.inside).sum(axis=(0, 2))
    return bool(rows_behind <= 1 and is_large and areas[-3:].max() >= 0.9 * areas.max())


def _unexplained_depth_mm(piece: EnhancingRegion, phases: Phases, anatomy: Anatomy, rise: Enhancement) -> float | None:
    """How far behind the wall a piece begins. None if it is slight, or is a great vessel or the edge of an organ.

    Those touch the heart or the liver, lie deep behind them, or leave the image.
    """
    is_faint = piece.values(rise.amount).mean() < _LEAST_RISE_IN_WALL * anatomy.tissue_level
    if is_faint or piece.inside.sum() * rise.voxel_ml < _SMALLEST_UNEXPLAINED_ML:
        return None
    voxels = piece.voxels
    places = phases.coarse_index(((voxels + 0.5) * rise.factors).T)
    depth_mm = float(anatomy.behind_wall_mm[places].min())
    leaves_image = ((voxels == 0) | (voxels + 1 == rise.pre.shape)).any() and depth_mm > _DEEPEST_NODE_MM
    is_explained = leaves_image or anatomy.by_organs[places].any() or depth_mm > _DEEPEST_UNEXPLAINED_MM
    return None if is_explained and anatomy.organs.any() else depth_mm
