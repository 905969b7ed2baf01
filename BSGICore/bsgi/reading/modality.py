"""Decide the modality of a file that does not state one: from the user's word, or else from its texture.

Counting noise is the same in every direction, differs from one pixel to the next, and grows with the square root of
the signal. Speckle is smooth from one pixel to the next, and is drawn out sideways. Both are measured in tiles, so
that edges, lettering and empty margins count for little.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from bsgi.core.image import Image, View
from bsgi.errors import InputError

Gridded = TypeVar("Gridded", View, Image)

UNSTATED = ("", "OT", "SC", "XC")  # what converters and screen captures write for any modality
_NAMES = {
    "NM": ("gamma", "nm", "bsgi", "mbi", "scintimammography"),
    "MR": ("mri", "mr", "dce", "dce-mri"),
    "US": ("ultrasound", "us", "sonogram", "sonography"),
    **{code: (code.lower(),) for code in ("CT", "MG", "PT", "DX", "CR")},  # a table of results may hold these
}
_REACH = 3  # pixels between the values that the wider differences compare
_SMALLEST_SIDE = 24
_SMALLEST_SONOGRAM = 100  # in a smaller image, the edges of a smoothed gamma view can pass for layers
_FEWEST_TILES = 8
_FINEST_GAMMA_PIXEL_MM = 1.55  # breast cameras have 1.6 to 3.3 mm, and all other breast images are finer


def modality_code(name: str) -> str:
    """DICOM's code for what a user wrote, such as `NM` for `gamma`. Blank stays blank."""
    word = name.strip().casefold()
    code = next((code for code, names in _NAMES.items() if word in names), "")
    if not code and word.upper() not in UNSTATED:
        raise InputError(f"The modality {name!r} is none of gamma, mri and ultrasound.")
    return code


def with_named_modality(found: Gridded, name: str) -> Gridded:
    """`found` with the modality that the user named, unless its file states one."""
    if found.modality not in UNSTATED:
        return found
    try:
        return replace(found, modality=modality_code(name) or found.modality)
    except InputError as error:
        raise InputError(f"{found.source}: {error}") from None


def known_modality(found: Image | View, named: str = "") -> str:
    """DICOM's code: the file's own, else the one that the user named, else that of the pixels. Blank if in doubt."""
    if found.modality not in UNSTATED:
        return found.modality
    return modality_code(named) or modality_from_pixels(found)


def modality_from_pixels(found: Image | View) -> str:
    """`US` or `NM` where the pixels of a 2D image leave no doubt, and otherwise blank. The header plays no part."""
    pixels = found.heads[0] if isinstance(found, View) else found.pixels
    if pixels.ndim != 2:
        return ""
    is_coarse = min(found.geometry.spacing_mm or (0,)) >= _FINEST_GAMMA_PIXEL_MM
    return _from_texture(_without_repeats(pixels)) or ("NM" if is_coarse else "")


def shows_speckle(view: View) -> bool:
    """Whether the pixels are plainly a sonogram's. Most gamma views are too small to need a look."""
    return min(view.heads[0].shape) >= _SMALLEST_SONOGRAM and modality_from_pixels(view) == "US"


def _without_repeats(pixels: np.ndarray) -> np.ndarray:
    """Undo an enlargement that repeats rows and columns. Flat margins go too."""
    rows, columns = (np.r_[True, np.diff(pixels, axis=axis).any(axis=1 - axis)] for axis in (0, 1))
    return pixels[rows][:, columns].astype(np.float32) - pixels.min()


def _from_texture(pixels: np.ndarray) -> str:
    if min(pixels.shape) < _SMALLEST_SIDE:
        return ""
    level = _tile_means(pixels)
    tissue = level > 0.15 * np.percentile(level, 95)
    if tissue.sum() < _FEWEST_TILES:
        return ""
    noise, wider = (_tile_means(np.abs(_curvature(_curvature(pixels, 0, step), 1, step))) for step in (1, 2))
    whiteness = np.median(noise[tissue] / (wider[tissue] + 1e-9))  # 1 where neighbouring pixels are independent
    if whiteness > 0.85:
        return "NM" if _grows_as_counting_noise(level, noise) else ""
    fine_down, fine_across, down, across = (
        _tile_means(np.abs(_curvature(pixels, axis, step)))[tissue] + 1e-9 for step in (1, _REACH) for axis in (0, 1)
    )
    lower, layering = np.percentile(down / across, (25, 50))
    stretch = np.median(fine_down / fine_across)
    # Enlarging a picture sideways also draws its noise out, but mostly at the finest scale.
    is_speckle = lower > 1.05 and layering > 1.25 and 1.2 < stretch < 2.5 * layering
    return "US" if is_speckle and tissue.mean() > 0.3 and min(pixels.shape) >= _SMALLEST_SONOGRAM else ""


def _grows_as_counting_noise(level: np.ndarray, noise: np.ndarray) -> bool:
    usable = (level > 0) & (noise > 0)
    (of_level, shared), (_, of_noise) = np.cov(np.log(level[usable]), np.log(noise[usable]))
    is_square_root = 0.3 * of_level < shared < 0.7 * of_level  # the slope of one logarithm on the other
    return bool(is_square_root and shared**2 > 0.35 * of_level * of_noise)


def _curvature(pixels: np.ndarray, axis: int, step: int) -> np.ndarray:
    return np.roll(pixels, step, axis) + np.roll(pixels, -step, axis) - 2 * pixels


def _tile_means(values: np.ndarray) -> np.ndarray:
    """The border is left out, where `_curvature` wraps around."""
    side, inner = max(4, min(values.shape) // 20), values[_REACH:-_REACH, _REACH:-_REACH]
    rows, columns = (length // side for length in inner.shape)
    return inner[: rows * side, : columns * side].reshape(rows, side, columns, side).mean(axis=(1, 3))
