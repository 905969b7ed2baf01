"""Check a breast's result against the image. Any doubt makes its answer "cannot tell"."""

import numpy as np

from bsgi.core.flags import Flag, has_flag
from bsgi.mri.anatomy.breasts import NO_OUTLINE, Anatomy
from bsgi.mri.anatomy.fields import grown
from bsgi.mri.enhancement import Enhancement
from bsgi.mri.loading import LITTLE_ENHANCEMENT, Phases
from bsgi.mri.regions import EnhancingRegion

CANNOT_TELL = "cannot tell"
UNEXPLAINED = Flag(
    "unexplained_enhancement", "strong enhancement lies where no lesion was looked for, and is not the heart or liver"
)
UNLISTED = Flag(
    "unlisted_enhancement", "much enhancement lies in no region, and may be a rim, a non-mass or a faint lesion"
)
IMPLAUSIBLE = Flag("implausible_anatomy", "the outline that was found is not that of a breast")
CUT_OFF = Flag("breast_cut_off", "much of the breast lies outside the image")
TOO_NOISY = Flag("too_noisy", "noise or movement could hide a lesion")
STRONG_BACKGROUND = Flag("strong_background", "the gland enhances as a lesion would, so it could hide one or be one")
_HIDE_A_LESION = (LITTLE_ENHANCEMENT.code, "thin_slab", "gap_between_slabs", "phases_in_doubt")
_LARGEST_BREAST_ML = 6000
_ROUGHEST_SKIN_MM = 6  # the usual step in its slope from one coarse voxel to the next
_WIDEST_CONTRAST = 25  # between gland and fat
_MOST_NOISE = 0.25  # of the gland's signal, in the smoothed rise


def anatomy_doubts(phases: Phases, anatomy: Anatomy, columns: np.ndarray, lesion: EnhancingRegion | None) -> list[Flag]:
    """Why the breast in these columns, with its index `lesion`, may not have been found."""
    if has_flag(anatomy.flags, NO_OUTLINE.code):
        return [NO_OUTLINE]
    volume_ml = anatomy.breasts[..., columns].sum() * phases.coarse.spacing.prod() / 1000
    over_mound = anatomy.mounds.any(axis=1) & columns
    bends = np.abs(np.gradient(np.gradient(anatomy.outline.skin, axis=0), axis=0))[over_mound]
    is_rough = over_mound.any() and np.median(bends) > _ROUGHEST_SKIN_MM
    holds_air = not 1 / _WIDEST_CONTRAST < anatomy.contrast.ratio < _WIDEST_CONTRAST
    lesion_is_in_air = lesion and not grown(anatomy.outline.body, (2, 2, 2))[phases.coarse_index(lesion.centre)]
    return [IMPLAUSIBLE] if volume_ml > _LARGEST_BREAST_ML or is_rough or holds_air or lesion_is_in_air else []


def absence_doubts(phases: Phases, anatomy: Anatomy, rise: Enhancement, breast: np.ndarray) -> list[Flag]:
    """Why a search of this `breast`, a mask on the working grid, may have missed a lesion."""
    doubts = [flag for flag in phases.flags if flag.code in _HIDE_A_LESION]
    if breast.any():
        low, middle = np.quantile(rise.amount[breast][::7], (0.16, 0.5))
        if min(middle, 0) - low > _MOST_NOISE * anatomy.tissue_level:
            doubts.append(TOO_NOISY)
    return doubts
