"""The masks of the breasts and of their fibroglandular tissue, on the working grid."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.mri.anatomy.breasts import Anatomy
from bsgi.mri.anatomy.fields import grown, voxels_in
from bsgi.mri.enhancement import Enhancement
from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import block_mean, enlarged

_BLUR_MM = 3.0
_UNDER_SKIN = 0.88  # of the blurred body, which is reached about 4 mm in
_UNDER_THICK_SKIN = 0.995  # about 8 mm in
_FASCIA_MM = 1.5
_QUIETENING_MM = 0.5
_LATER_WEIGHT = 0.75
_NOISE_SIGMAS = 1.7
_GLAND_SHARE = 0.575  # of the way from fat; what is half fat is not gland
_UPTAKE_BLOCK_MM = 4.5
_UPTAKE_OF_FAT = 0.07
_MOST_BRIGHT_FAT = 1 / 3  # of all that is as bright as gland


@dataclass(frozen=True, eq=False)
class Tissues:
    breasts: np.ndarray
    gland: np.ndarray  # with any lesions in it
    is_uneven: bool  # so much fat is as bright as gland that some of it will have been taken for gland


def find_tissues(phases: Phases, anatomy: Anatomy, rise: Enhancement) -> Tissues:
    sigma = _BLUR_MM / phases.coarse.spacing
    body = phases.refined(ndimage.gaussian_filter(anatomy.outline.body, sigma, output=np.float32), rise.factors)
    breasts = phases.refined(grown(anatomy.breasts), rise.factors) & (body > 0.5)
    behind_wall = phases.refined(anatomy.behind_wall_mm, rise.factors)
    breasts &= behind_wall < 0
    inner = breasts & (body > _UNDER_SKIN) & (behind_wall < -_FASCIA_MM)
    if anatomy.implants.any():
        inner &= ~phases.refined(grown(anatomy.implants), rise.factors)
    gland, is_uneven = np.zeros_like(inner), False
    if inner.any():
        box = bounds(inner)
        share = ndimage.gaussian_filter(rise.pre[box], _QUIETENING_MM / rise.spacing, truncate=2)
        fat = phases.refined(anatomy.contrast.fat, rise.factors)[box]
        share = (share / fat - 1) / np.float32(anatomy.contrast.ratio - 1)  # 0 in fat, and about 1 in gland
        bright = inner[box] & (share > 0.7)
        possible = inner[box] & _takes_up_contrast(bright, rise.pre[box], rise.amount[box], rise.spacing)
        is_uneven = bool(np.count_nonzero(bright & ~possible) > _MOST_BRIGHT_FAT * np.count_nonzero(bright))
        if anatomy.contrast.ratio > 1:  # else contrast brings dark gland nearer to bright fat
            share = _with_later_signal(share, rise.post[box] / fat, possible)
        gland[box] = possible & (share > _gland_threshold(share[inner[box]], share[possible]))
        gland &= grown(gland & (body > _UNDER_THICK_SKIN), (2, 2, 2))  # what only lines the surface is skin
    return Tissues(breasts, gland, is_uneven)


def _with_later_signal(share: np.ndarray, post: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The gland's share with less noise, since the phases after contrast show the same gland again, and brighter.

    They may differ from `share` only as much as noise does, so that neither a vessel nor movement makes gland.
    """
    before, after = share[inner][::7], post[inner][::7]
    is_gland = before >= 0.5
    if is_gland.all() or not is_gland.any():
        return share
    (fat, fat_after), (gland, gland_after) = (
        (np.median(before[part]), np.median(after[part])) for part in (~is_gland, is_gland)
    )
    if gland_after <= fat_after:
        return share
    change = (post - fat_after) * ((gland - fat) / (gland_after - fat_after)) + fat - share
    most = 3 * np.median(np.abs(change[inner][::7]))  # two standard deviations
    return share + _LATER_WEIGHT * change.clip(-most, most)


def _gland_threshold(everywhere: np.ndarray, possible: np.ndarray) -> float:
    """Between fat and gland, and above the noise. Finer voxels are purer, so gland is measured again."""
    below, sample, pure = everywhere[::7][everywhere[::7] <= 0], possible[::7], 1.0
    # From the nearer part of the dark side, which anything else that is dark disturbs least.
    noise = -float(np.quantile(below, 0.6)) / 0.52 if below.size else 0
    for _ in range(3):
        if (above := sample[sample > pure / 2]).size:
            pure = max(float(np.quantile(above, 0.72)) - noise / 2, 1)
    return max(_GLAND_SHARE * pure, _NOISE_SIGMAS * noise)


def _takes_up_contrast(gland: np.ndarray, pre: np.ndarray, amount: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Where suppression fails, fat is as bright as gland. But it enhances far less than the exam's gland does."""
    factors = voxels_in(_UPTAKE_BLOCK_MM, spacing, gland.shape).tolist()
    before, rise = (
        ndimage.gaussian_filter(block_mean(volume * gland, factors), 1) for volume in (pre, amount.clip(max=pre))
    )
    uptake = enlarged(rise / np.maximum(before, np.finfo(np.float32).tiny), factors, gland.shape)
    usual = float(np.quantile(uptake[gland], 0.95)) if gland.any() else 0
    return uptake > (min(0.25 * usual, _UPTAKE_OF_FAT) if usual > _UPTAKE_OF_FAT else -_UPTAKE_OF_FAT)
