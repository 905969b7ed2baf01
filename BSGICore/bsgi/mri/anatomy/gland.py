"""Telling fibroglandular tissue from fat, whichever is the brighter and however the coil shades them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.mri.anatomy.fields import grown, opened, smooth_field, voxels_in
from bsgi.mri.loading import Phases

_SHELL_MM = (5, 11)  # under the skin, where every breast is mostly fat
_FIELD_MM = (30, 22, 16, 16)  # a round each
_LEAST_CONTRAST = 1.5  # between gland and fat, as a ratio
_CLEAR_CONTRAST = 1.3
_LESION_RISE = 0.25  # of the sum of the signals before and after
_IMPLANT_THICKNESS_MM = 15
_IMPLANT_RISE = 0.03


@dataclass(frozen=True, eq=False)
class Contrast:
    """The signals of fat and of gland before contrast, at each coarse voxel."""

    fat: np.ndarray
    ratio: float  # gland over fat
    is_clear: bool = False  # whether anything differs enough from fat to be gland

    @property
    def gland(self) -> np.ndarray:
        return self.fat * np.float32(self.ratio)


def layers(body: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The body without its skin, and the outer layer of that."""
    inner, core = (~grown(~body, voxels_in(depth, spacing, body.shape)) for depth in _SHELL_MM)
    return inner, inner & ~core


def is_fat_bright(coarse: Phases, inner: np.ndarray) -> bool:
    """Whether what takes up contrast, and what runs through the breast in strands, is darker than its surroundings."""
    total = np.maximum(coarse.pre + (coarse.post1 + coarse.post2) / 2, 1e-3 * coarse.pre.max())
    rise = 1 - 2 * coarse.pre / total
    normal = inner & (ndimage.uniform_filter(rise, 3) < _LESION_RISE)
    if not normal.any():
        return False
    level, uptake = (
        (values - smooth_field(values, normal, coarse.spacing, 12))[normal].clip(-0.7, 0.7)
        for values in (np.log(total), rise)
    )
    if min(level.std(), uptake.std()) == 0:
        return False
    level = (level - level.mean()) / level.std()
    correlation, skewness = np.mean(level * uptake) / uptake.std(), np.mean(level**3)
    return bool(correlation + 0.3 * skewness < -0.15)


def find_implants(coarse: Phases, inner: np.ndarray, shell: np.ndarray) -> np.ndarray:
    """Large, even bodies that are unlike fat and take up no contrast."""
    pre, post = (ndimage.uniform_filter(volume, 3) for volume in (coarse.pre, coarse.post2))
    fat = smooth_field(pre, shell, coarse.spacing, _FIELD_MM[0])
    scale = np.maximum(pre, fat)
    even = ndimage.uniform_filter(np.abs(coarse.pre - pre), 3) < 0.1 * scale
    still = ndimage.uniform_filter(post - pre, 3) < _IMPLANT_RISE * scale
    unlike_fat = np.abs(pre - fat) > 0.3 * scale
    cores = opened(inner & even & still & unlike_fat, voxels_in(_IMPLANT_THICKNESS_MM, coarse.spacing, inner.shape))
    if not cores.any():
        return cores
    alike = np.abs(coarse.pre - smooth_field(pre, cores, coarse.spacing, 12)) < 0.2 * scale
    return cores | (grown(cores, (4, 4, 4)) & opened(alike & (post - pre < 2 * _IMPLANT_RISE * scale), (2, 2, 2)))


def fit_contrast(coarse: Phases, inner: np.ndarray, shell: np.ndarray, fat_is_bright: bool) -> Contrast:
    """Two classes with one ratio, under a smooth gain. The fit starts from the fat under the skin."""
    sign, floor = -1 if fat_is_bright else 1, 1e-3 * float(coarse.pre.max())
    level = sign * np.log(np.maximum(coarse.pre, floor))  # gland is now the higher
    fat = smooth_field(level, shell, coarse.spacing, _FIELD_MM[0])
    fat = smooth_field(level, shell & (level <= fat), coarse.spacing, _FIELD_MM[0])
    least = float(np.log(_LEAST_CONTRAST))
    gap = max(widest := float(np.quantile((level - fat)[inner], 0.97)), least)
    for sigma in _FIELD_MM:
        above = level - fat
        is_fat, is_gland = inner & (np.abs(above) < 0.3 * gap), inner & (above > 0.6 * gap)
        gap = max(float(np.median(above[is_gland])), least) if is_gland.any() else least
        if is_fat.any():
            fat = smooth_field(level, is_fat, coarse.spacing, sigma)
    return Contrast(np.exp(sign * fat), float(np.exp(sign * gap)), widest > np.log(_CLEAR_CONTRAST))
