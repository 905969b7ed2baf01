"""The outline of the body: what is air, where the skin is, and where it would be without the breasts.

Arrays are upright and coarse. A surface is a depth in millimetres from the first row, for each slice and column.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.mri.anatomy.fields import grown, opened, smooth_field
from bsgi.mri.loading import Phases
from bsgi.reading.dce.exam import BOTH_BREASTS_MM

LEAST_BREAST_MM = 12  # a breast stands at least this far out from the chest
_TORSO_RADII_MM = (500, 130)  # of the front of the chest: from foot to head, and from side to side
_AIR_FIELD_MM = 20
_NOISE_SIGMAS = 3.5
_FAINT_FAT = 1.8  # times the noise; such fat shows only once the image is smoothed


@dataclass(frozen=True, eq=False)
class Outline:
    tissue: np.ndarray  # what is brighter than the air
    body: np.ndarray  # all that lies behind the skin
    skin: np.ndarray
    torso: np.ndarray  # the skin without the breasts
    mounds: np.ndarray  # what stands out from the torso
    air_level: float  # signal up to this may be noise
    midline: float | None  # the column between the breasts; None if one breast is imaged


def find_outline(coarse: Phases, fat_is_bright: bool = False) -> Outline:
    spacing, depths = coarse.spacing, row_depths(coarse)
    tissue, air_level = find_tissue(coarse, fat_is_bright)
    back = (tissue.shape[1] - first_rows(tissue[:, ::-1])) * spacing[1]  # where the tissue ends
    skin = ndimage.median_filter(first_rows(tissue), size=3, mode="nearest") * spacing[1]
    torso = torso_depths(_without_faded_sides(_beyond_silhouette(skin, back), tissue), spacing)
    body, before_torso = depths >= skin[:, None], depths < torso[:, None]
    body &= ~_air_under_folds(tissue, ~body, before_torso)
    fat = _signal_under_skin(coarse.pre, tissue, spacing, deepest_mm=13)
    if fat > 1.3 * air_level:  # else dark fat would be taken for air
        body &= depths < ndimage.maximum_filter(back, 3)[:, None]
    mounds = body & before_torso & (torso - skin >= LEAST_BREAST_MM)[:, None]
    return Outline(tissue, body, skin, torso, mounds, air_level, midline_column(skin, torso, tissue, spacing[2]))


def row_depths(coarse: Phases) -> np.ndarray:
    """Shaped to broadcast over the volume."""
    return (np.arange(coarse.pre.shape[1]) * coarse.spacing[1])[None, :, None]


def find_tissue(coarse: Phases, fat_is_bright: bool = False) -> tuple[np.ndarray, float]:
    """What is brighter than the air round it, and the typical limit.

    The noise is measured in front of the patient and followed inwards, since coils and their correction make it vary.
    """
    signal, spacing = (coarse.pre + coarse.post1 + coarse.post2) / 3, coarse.spacing
    high = float(np.quantile(signal[::2, ::2, ::2], 0.97))
    front = signal[:, : max(signal.shape[1] // 3, 1)]
    low = float(np.quantile(front[front > 0], 0.1)) if (front > 0).any() else 0.0
    fat = _signal_under_skin(signal, signal > low + 0.3 * (high - low), spacing)
    if low > 0.6 * high or not fat:  # there is no air, or it was set to zero
        return signal > 0.3 * low, 0.3 * low
    # A bright edge blurs into the air, so the skin lies part of the way up it. Unsuppressed fat outshines the skin.
    edge_share = 0.15 if fat_is_bright else 0.35
    level = np.full_like(signal, min(max(2.5 * low, 0.6 * fat), low + 0.3 * (high - low)))
    quiet, noise, is_noisy = signal, np.zeros_like(signal), False
    # While the air is being learnt, only what is nearly fat stops it. In the end, dim tissue counts too.
    for share_of_fat in (edge_share, edge_share, edge_share, edge_share / 2):
        in_front = ~grown(_behind(without_specks(quiet > level)))
        air = in_front & (signal > 0)
        if air.sum() <= 0.1 * in_front.sum():
            level[:] = 0.25 * fat
            break
        noise = smooth_field(signal, air, spacing, _AIR_FIELD_MM)
        if not is_noisy and (is_noisy := fat < _FAINT_FAT * np.median(noise[air])):
            quiet = ndimage.uniform_filter(signal, 3)
        spread = np.subtract(*np.quantile(quiet[air] / noise[air], (0.84, 0.5)))
        level = noise + np.maximum(_NOISE_SIGMAS * spread * noise, share_of_fat * (fat - noise))
    floor = noise if is_noisy else 0
    tissue = (quiet > level) & (signal - floor > edge_share * (ndimage.maximum_filter(signal, 3) - floor))
    return without_specks(tissue), float(np.median(level[::4, ::4, ::4]))


def _signal_under_skin(signal: np.ndarray, bright: np.ndarray, spacing: np.ndarray, deepest_mm: float = 25) -> float:
    """Of the darker tissue just behind the first voxels that are surely not air. It is 0 if there are none."""
    depths = np.cumsum(_behind(bright), axis=1, dtype=np.float32) * spacing[1]
    values = signal[(depths > 6) & (depths < deepest_mm)]
    return float(np.quantile(values, 0.3)) if values.size else 0.0


def _behind(mask: np.ndarray) -> np.ndarray:
    return np.logical_or.accumulate(mask, axis=1)


def without_specks(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return (sizes > 0.02 * sizes.max())[labels]


def first_rows(tissue: np.ndarray) -> np.ndarray:
    """For each slice and column, the first row with tissue, or one past the last."""
    return np.where(tissue.any(axis=1), tissue.argmax(axis=1), tissue.shape[1])


def _beyond_silhouette(skin: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Beside the body there is no skin. The chest may lie there as deep as the nearest tissue reaches."""
    is_beside = skin >= back
    if is_beside.all():
        return skin
    nearest = ndimage.distance_transform_edt(is_beside, return_distances=False, return_indices=True)
    return np.where(is_beside, ndimage.maximum_filter(back, 3)[tuple(nearest)], skin)


def _without_faded_sides(skin: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Where the signal fades at the image's sides, the last good plane stands in."""
    for axis in (0, 1):
        widths = tissue.any(axis=1).sum(axis=1 - axis)
        good = np.flatnonzero(widths >= 0.7 * widths.max())
        skin = np.minimum(skin, skin.take(np.clip(np.arange(len(widths)), good[0], good[-1]), axis))
    return skin


def _air_under_folds(tissue: np.ndarray, open_air: np.ndarray, before_torso: np.ndarray) -> np.ndarray:
    """Air that a hanging breast hides from the front. It is in sight from above, from below or from one side."""
    dark = opened(~tissue, np.minimum(3, tissue.shape)) & before_torso
    hidden = np.zeros_like(dark)
    for axis in (0, 2):
        line = np.zeros((3, 3, 3), bool)
        np.moveaxis(line, axis, 0)[:, 1, 1] = True
        labels, count = ndimage.label(dark, line)
        in_sight = np.bincount(labels[open_air & dark], minlength=count + 1) > 0
        hidden |= in_sight[labels]
    return opened(hidden | open_air, np.minimum(3, tissue.shape))


def torso_depths(skin: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The skin without the breasts: what a shape as gently curved as a chest can reach from inside."""
    arcs = []
    for axis, (radius, step) in enumerate(zip(_TORSO_RADII_MM, spacing[::2], strict=True)):
        offsets = np.arange(-skin.shape[axis], skin.shape[axis] + 1) * step
        arcs.append(np.expand_dims(-(offsets**2) / (2 * radius), 1 - axis))
    # The chest goes on past the edge of the image, so the shape's tip must be free to lie there.
    pad = [(length // 2,) * 2 for length in skin.shape]
    torso = np.pad(skin, pad, mode="edge")
    for operation in (ndimage.grey_dilation, ndimage.grey_erosion):
        for arc in arcs:
            torso = operation(torso, structure=arc, mode="nearest")
    return torso[tuple(slice(before, before + length) for (before, _), length in zip(pad, skin.shape, strict=True))]


def midline_column(skin: np.ndarray, torso: np.ndarray, tissue: np.ndarray, step_mm: float) -> float | None:
    """The middle of the cleft between two breasts; failing that, of the body, if the image is wide enough for both."""
    height = np.quantile(-skin, 0.8, axis=0)
    rim = np.minimum(np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1])
    cleft = rim - height
    if cleft.max() >= max(LEAST_BREAST_MM, 0.3 * (torso - skin).max()):
        floor = np.flatnonzero(cleft >= 0.85 * cleft.max())
        middle = float(floor[0] + floor[-1]) / 2
        if 0.3 < middle / len(cleft) < 0.7:
            return middle
    if len(cleft) * step_mm < BOTH_BREASTS_MM:
        return None
    columns = np.flatnonzero(tissue.any(axis=(0, 1)))
    return float(columns[0] + columns[-1]) / 2 if len(columns) else len(cleft) / 2
