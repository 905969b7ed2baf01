"""Search the whole image for enhancement, and account for each piece of it: a region, an organ, or a doubt."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds, widened
from bsgi.mri.anatomy.breasts import Anatomy
from bsgi.mri.anatomy.chest import under_skin
from bsgi.mri.anatomy.fields import grown, opened, voxels_in
from bsgi.mri.enhancement import Enhancement
from bsgi.mri.loading import Phases
from bsgi.mri.maps import LEAST_ENHANCEMENT
from bsgi.mri.regions import EnhancingRegion, cores, on_full_grid, shifted, thick_pieces
from bsgi.reading.dce.grids import Upright, enlarged

MOST_REGIONS = 5  # in each breast; specks take no place from a larger region
SPECK_ML = 1
_FOCUS_ML = 0.25  # about 8 mm across; most smaller regions are parts of vessels
_LEAST_RISE = 0.3  # of the gland's signal
_LEAST_RISE_IN_WALL = 0.7
_ABOVE_GLAND = 1.3  # times its rise
_EDGE_RISE = 0.4  # of a voxel's own signal
_MOST_BACKGROUND = 0.7  # of the gland's signal; gland that rises more may be all tumour
_AMPLE_GLAND_ML = 50
_LEAST_IN_MOUND = 0.05  # a mass that starts in the breast is a lesion, however deep it goes
_NEARBY = 2  # working voxels
_SMALLEST_ML = 0.05
_SMALLEST_UNEXPLAINED_ML = 0.5
_DEEPEST_UNEXPLAINED_MM = 60  # behind the wall, where the heart shows that the wall is right
_SMALLEST_HEART_ML = 5
_NEAR_BACK_MM, _REAR_SHARE = 12, 0.25  # of the way from the last signal to the nipple
_DEEPEST_NODE_MM = 20  # small masses by the wall are listed, although they lie behind it
_SKIN_RIM_MM = 4.5  # that movement leaves
_CROWD_MM, _CROWDED = 14, 0.18  # a cube, and the share of it that enhances; a vessel fills under a tenth
_SOLID = 0.6  # the same share for faint enhancement
_DIMMEST_MASS = 0.4  # of the gland's signal
_MASS_MM, _RIM_MM = 7, 4
_SHARP_EDGE = 3  # a mass rises this many times more than its rim; patches of real gland fade out
_HIGHEST_RISE = 1.5  # beyond it lie vessels and nodes as much as tumours
_OUTSIDE_MOUND = 0.5
_ALIKE = 0.75  # the ratio of two parts' edge levels
_Core = tuple[EnhancingRegion, float]  # on the working grid, with the level of its edge


@dataclass(frozen=True, eq=False)
class Search:
    regions: list[EnhancingRegion]  # the highest score first
    unexplained: list[EnhancingRegion]  # strong enhancement that is neither in a breast nor the heart or liver
    enhancing: np.ndarray  # on the working grid
    background: float  # the usual rise of normal gland
    gland_rise: float  # the same, as a share of its signal before
    may_mask: bool  # that rise is high and only one breast shows it, so it may be a lesion's


def region_score(region: EnhancingRegion, phases: Phases, anatomy: Anatomy | None = None) -> float:
    """From 0 to 1. It is a half for 1 ml that doubles its signal, and grows faster with the rise than with the size.

    So a small, bright lesion outranks a wide, faint patch of gland. What lies by the wall, as nodes do, counts less.
    """
    pre, post1, post2 = (float(region.values(volume).mean()) for volume in phases.volumes)
    before = max(pre, 0.7 * anatomy.tissue_level if anatomy else 0, np.finfo(np.float32).tiny)
    rise = np.clip(((post1 + post2) / 2 - pre) / before, 0, _HIGHEST_RISE)
    volume_ml = region.volume_ml(phases)
    strength = float(rise**2 * volume_ml**0.4 * min(volume_ml / _FOCUS_ML, 1) ** 2)
    if anatomy and anatomy.mounds.any() and not anatomy.mounds[phases.coarse_index(region.centre)]:
        strength *= _OUTSIDE_MOUND
    return strength / (1 + strength)


def search(phases: Phases, anatomy: Anatomy, rise: Enhancement, gland: np.ndarray) -> Search:
    """The outline of the body plays no part, so a fault in it cannot hide a lesion."""
    level = anatomy.tissue_level
    sides = [
        gland & phases.refined(np.broadcast_to(each, anatomy.mounds.shape), rise.factors)
        for each in anatomy.columns(phases).values()
    ]
    background, of_gland = _background(anatomy, rise, gland, sides)
    is_in_both = len(sides) > 1 and _ABOVE_GLAND * min(_usual_rise(rise, side) for side in sides) > background
    may_mask = max(background, of_gland[1] * level) > _LEAST_RISE * level and not is_in_both
    enhancing = rise.amount > max(_LEAST_RISE * level, _ABOVE_GLAND * background)
    enhancing &= rise.amount > _EDGE_RISE * np.minimum(rise.pre, 2 * level)
    chest, mounds, organs = (
        phases.refined(mask, rise.factors) for mask in (anatomy.chest, anatomy.mounds, grown(anatomy.organs))
    )
    above_gland = np.minimum(_ABOVE_GLAND * of_gland, (_MOST_BACKGROUND, np.inf))
    found: list[_Core] = []
    unexplained: list[_Core] = []
    for piece in thick_pieces(enhancing & ~organs, rise.spacing):
        is_in_chest = piece.values(chest).mean() > 0.5 and piece.values(mounds).mean() < _LEAST_IN_MOUND
        is_in_chest = is_in_chest or _is_front_of_organ(piece, phases, anatomy, rise)
        is_left_out = is_in_chest or _may_be_heart(piece, phases, anatomy, rise)
        if is_left_out:
            depth_mm = _unexplained_depth_mm(piece, phases, anatomy, rise)
            if depth_mm is None:
                continue
            is_left_out = depth_mm > _DEEPEST_NODE_MM or piece.inside.sum() * rise.voxel_ml > _SMALLEST_HEART_ML
        parts, edge = cores(piece, rise, background)
        for core in parts:
            exceeds_gland = (_relative_rises(core, rise) > above_gland).any()
            if exceeds_gland and _is_enhancing_tissue(core, phases, anatomy, rise):
                (unexplained if is_left_out else found).append((core, edge))
    regions = _outlined(found, phases, anatomy, rise)
    return Search(
        regions, _outlined(unexplained, phases, anatomy, rise), enhancing, background, float(of_gland[1]), may_mask
    )


def crowded_enhancement(
    phases: Phases, anatomy: Anatomy, rise: Enhancement, columns: np.ndarray, found: Search
) -> EnhancingRegion | None:
    """What is too crowded for vessels in front of the wall, however thin or faint: a rim or a non-mass lesion too."""
    breast = phases.refined(anatomy.outline.body & columns & ~anatomy.chest & ~anatomy.by_organs, rise.factors)
    if not breast.any():
        return None
    box, level = bounds(breast), anatomy.tissue_level
    amount, pre = rise.amount[box], rise.pre[box]
    inner = ~grown(~breast[box], voxels_in(_SKIN_RIM_MM, rise.spacing, amount.shape))
    rises = breast[box] & (amount > _LEAST_RISE * np.clip(pre, level, 1.5 * level))
    strong = rises & (amount > max(_LEAST_RISE_IN_WALL * level, _ABOVE_GLAND * found.background))
    faint = rises & (amount > 2 * found.background)
    least_rise = max(_LEAST_RISE, _ABOVE_GLAND * found.gland_rise) * np.clip(pre, _DIMMEST_MASS * level, 1.5 * level)
    crowded = _sharp_masses(breast[box] & (amount > least_rise) & (pre > _DIMMEST_MASS * level), amount, rise.spacing)
    cube = voxels_in(_CROWD_MM, rise.spacing, amount.shape)
    for part, least in ((strong & inner, _CROWDED), (_filled(faint) & inner, _SOLID)):
        if part.any():
            seeds = ndimage.uniform_filter(part, cube, output=np.float32) >= least
            crowded |= part & grown(seeds, cube // 2)
    if not crowded.any():
        return None
    core = EnhancingRegion.of_mask(crowded).moved([part.start for part in box])
    scaled = tuple(slice(part.start * n, part.stop * n) for part, n in zip(core.box, rise.factors, strict=True))
    return EnhancingRegion(scaled, enlarged(core.inside, rise.factors, phases.pre[scaled].shape))


def _sharp_masses(rises: np.ndarray, amount: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The solid parts of what `rises` that stand out clearly from all that is round them."""
    masses, reach = np.zeros_like(rises), voxels_in(_RIM_MM, spacing, rises.shape)
    for piece in thick_pieces(rises, spacing, _MASS_MM):
        window = widened(piece.box, reach.tolist(), rises.shape)
        mass = piece.within(window)
        rim = amount[window][grown(mass, reach) & ~grown(mass)]
        if rim.size and np.median(piece.values(amount)) > _SHARP_EDGE * np.quantile(rim, 0.75):
            masses[window] |= mass
    return masses


def _filled(mask: np.ndarray) -> np.ndarray:
    """With all that it encloses, as a rim does its dead core. Many times faster than `binary_fill_holes`."""
    labels, _ = ndimage.label(np.pad(~mask, 1, constant_values=True))
    return labels[1:-1, 1:-1, 1:-1] != labels[0, 0, 0]


def _background(
    anatomy: Anatomy, rise: Enhancement, gland: np.ndarray, sides: list[np.ndarray]
) -> tuple[float, np.ndarray]:
    """The usual rise of normal gland: as signal, and as `_relative_rises`.

    Gland that rises strongly is normal only if it does so in both breasts.
    """
    if len(sides) > 1 and min(map(np.count_nonzero, sides)) * rise.voxel_ml > _AMPLE_GLAND_ML:
        normal, most = min(sides, key=lambda side: _usual_rise(rise, side)), np.inf
    else:
        normal, most = gland & (rise.amount < _MOST_BACKGROUND * rise.pre), _MOST_BACKGROUND * anatomy.tissue_level
    if not normal.any():
        return 0.0, np.zeros(2)
    usual = float(np.clip(_usual_rise(rise, normal), 0, most))
    thick = opened(normal, np.minimum(3, normal.shape))  # thin strands are part fat
    pure = thick if np.count_nonzero(thick) * rise.voxel_ml > _AMPLE_GLAND_ML / 10 else normal
    return usual, _relative_rises(EnhancingRegion.of_mask(pure), rise)


def _usual_rise(rise: Enhancement, gland: np.ndarray) -> float:
    return float(np.quantile(rise.amount[gland], 0.4)) if gland.any() else 0.0


def _relative_rises(tissue: EnhancingRegion, rise: Enhancement) -> np.ndarray:
    """The usual early and mean rise, as shares of the signal before. The coil's shading does not change them."""
    pre, post1, amount = (tissue.values(volume) for volume in (rise.pre, rise.post1, rise.amount))
    return np.median(np.array([post1 - pre, amount], float) / np.maximum(pre, 1e-30), axis=1)


def _outlined(found: list[_Core], phases: Phases, anatomy: Anatomy, rise: Enhancement) -> list[EnhancingRegion]:
    """The best of each breast at full resolution. Parts that meet there and are alike, as in a rim, become one."""
    found = sorted(found, key=lambda pair: -(float(pair[0].values(rise.amount).mean()) ** 5) * pair[0].inside.sum())
    whole: list[tuple[EnhancingRegion, float]] = []
    larger = [pair for pair in found[8 * MOST_REGIONS :] if pair[0].inside.sum() * rise.voxel_ml >= SPECK_ML]
    for core, edge in found[: 8 * MOST_REGIONS] + larger[: 2 * MOST_REGIONS]:
        region, place = on_full_grid(core, edge, rise.factors, phases), len(whole)
        for index, (other, level) in reversed(list(enumerate(whole))):
            if min(edge, level) > _ALIKE * max(edge, level) and region.meets(other):
                region, place = region.joined(whole.pop(index)[0]), index
        whole.insert(place, (region, edge))
    regions, taken = [], np.zeros(phases.pre.shape, bool)
    for region, _ in whole:
        region = replace(region, inside=region.inside & ~taken[region.box])
        if region.volume_ml(phases) >= _SMALLEST_ML:
            taken[region.box] |= region.inside
            regions.append(region)
    regions.sort(key=lambda region: -region_score(region, phases, anatomy))
    listed: dict[EnhancingRegion, tuple[str, bool]] = {}
    for region in regions:
        side, is_speck = anatomy.side_at(region.centre, phases), region.volume_ml(phases) < SPECK_ML
        if sum(other == side and (is_speck or not was_speck) for other, was_speck in listed.values()) < MOST_REGIONS:
            listed[region] = side, is_speck
    return list(listed)


def _coarse_index(piece: EnhancingRegion, phases: Phases, rise: Enhancement) -> tuple[int, ...]:
    return phases.coarse_index((piece.centre + 0.5) * rise.factors)


def _coarse_places(piece: EnhancingRegion, phases: Phases, rise: Enhancement) -> tuple[np.ndarray, ...]:
    return phases.coarse_index(((piece.voxels + 0.5) * rise.factors).T)


def _is_enhancing_tissue(core: EnhancingRegion, phases: Phases, anatomy: Anatomy, rise: Enhancement) -> bool:
    """Breathing and the heartbeat smear faint enhancement over the wall and the air, and fat suppression drifts there.

    So what is outside the breast's mound must enhance more, and have had the signal of tissue before.
    """
    pre, amount = float(np.median(core.values(rise.pre))), float(np.quantile(core.values(rise.amount), 0.75))
    if 100 * amount < LEAST_ENHANCEMENT * pre or _is_moved_skin(core, rise, anatomy.outline.air_level):
        return False
    if not anatomy.mounds.any() or anatomy.mounds[_coarse_index(core, phases, rise)]:
        return True
    level = anatomy.tissue_level
    was_tissue = pre >= 1.2 * min(anatomy.outline.air_level, level / 2)
    return was_tissue and amount >= _LEAST_RISE_IN_WALL * min(max(pre, 0.7 * level), level)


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
    after = np.maximum(core.values(rise.post1), core.values(rise.pre) + core.values(rise.amount))  # it may rise late
    return bool(darkest < 1.5 * air_level and np.median(after) < 1.1 * brightest)


def _is_front_of_organ(piece: EnhancingRegion, phases: Phases, anatomy: Anatomy, rise: Enhancement) -> bool:
    """In a thin patient the heart comes so near the skin that its front is not in the organs' mask.

    A mass that has grown into the heart or the liver looks the same, and only part of it could be outlined.
    """
    places = _coarse_places(piece, phases, rise)
    is_covered = np.mean(under_skin(phases.coarse, anatomy.outline)[places]) < 0.05
    return bool(is_covered and anatomy.by_organs[places].mean() > 0.5)


def _may_be_heart(piece: EnhancingRegion, phases: Phases, anatomy: Anatomy, rise: Enhancement) -> bool:
    """Whether a large piece lies where the signal ends, and is widest there or lies nowhere else.

    This holds even if the chest was not found.
    """
    if piece.inside.sum() * rise.voxel_ml <= _SMALLEST_HEART_ML:
        return False
    widths = anatomy.outline.tissue.sum(axis=(0, 2))
    front, back = np.flatnonzero(widths >= 0.02 * widths.max())[[0, -1]]
    rows = _coarse_places(piece, phases, rise)[1]
    is_at_back = (back - rows.max()) * phases.coarse.spacing[1] <= _NEAR_BACK_MM
    areas = Upright.of(phases.geometry).turn(piece.inside).sum(axis=(0, 2))
    is_cut = rows.max() >= back - 1 and areas[-3:].max() >= 0.9 * areas.max()
    return bool(is_cut or (is_at_back and back - rows.min() < _REAR_SHARE * (back - front)))


def _unexplained_depth_mm(piece: EnhancingRegion, phases: Phases, anatomy: Anatomy, rise: Enhancement) -> float | None:
    """How far behind the wall a piece begins. None if it is slight, or is a great vessel or the edge of an organ.

    Those begin behind the breast, and touch the heart or the liver, lie deep behind them, or leave the image.
    """
    is_faint = piece.values(rise.amount).mean() < _LEAST_RISE_IN_WALL * anatomy.tissue_level
    if is_faint or piece.inside.sum() * rise.voxel_ml < _SMALLEST_UNEXPLAINED_ML:
        return None
    voxels = piece.voxels
    places = _coarse_places(piece, phases, rise)
    depth_mm = float(anatomy.behind_wall_mm[places].min())
    leaves_image = ((voxels == 0) | (voxels + 1 == rise.pre.shape)).any() and depth_mm > _DEEPEST_NODE_MM
    is_explained = leaves_image or anatomy.by_organs[places].any() or depth_mm > _DEEPEST_UNEXPLAINED_MM
    begins_in_breast = depth_mm <= 0 or anatomy.mounds[places].mean() >= _LEAST_IN_MOUND
    return None if is_explained and not begins_in_breast and anatomy.organs.any() else depth_mm
