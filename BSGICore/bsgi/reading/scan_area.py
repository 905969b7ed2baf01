"""The part of a picture that shows the patient. Names and dates are often burnt into the rest."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from bsgi.core.image import View

_TALLER_THAN_TEXT = 1 / 12  # of the shorter side
_FLAT_SIDE = 1 / 60
_DARKEST_TISSUE = 0.15  # of bright tissue


def scan_area(pixels: np.ndarray) -> np.ndarray:
    """The largest broad region that is not of one flat shade, as margins and banners are, with its hollows filled."""
    return filled(broad_regions(pixels, _DARKEST_TISSUE, 1))


def broad_regions(pixels: np.ndarray, darkest: float, smallest: float) -> np.ndarray:
    """Regions of varied shade that are taller than text.

    They are brighter than the share `darkest` of bright tissue, and have the share `smallest` of the largest's area.
    """
    flat_side = max(5, round(min(pixels.shape) * _FLAT_SIDE) | 1)
    is_flat = ndimage.maximum_filter(pixels, flat_side) == ndimage.minimum_filter(pixels, flat_side)
    shades, counts = np.unique(pixels[is_flat], return_counts=True)
    varied = ~np.isin(pixels, shades[counts > pixels.size / 500])
    dense = ndimage.uniform_filter(varied.astype(np.float32), flat_side) > 0.55
    if darkest and dense.any():  # text is also put on the nearly empty corners of a camera's field
        smooth = ndimage.uniform_filter(pixels - pixels.min(), flat_side)
        dense &= smooth > darkest * np.quantile(smooth[dense], 0.75)
    side = round(min(pixels.shape) * _TALLER_THAN_TEXT) | 1
    regions, _ = ndimage.label(ndimage.maximum_filter(ndimage.minimum_filter(dense, side), side))
    sizes = np.bincount(regions.ravel())
    sizes[0] = 0
    return (sizes >= max(smallest * sizes.max(), 1))[regions]


def filled(area: np.ndarray) -> np.ndarray:
    """With all that lies between two of its pixels in a row or a column."""
    return _spanned(area) | _spanned(area.T).T


def _spanned(area: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(area) & np.maximum.accumulate(area[::-1])[::-1]


def without_margins(view: View, keep: list[np.ndarray]) -> View:
    """The view as outputs may show it: blank outside its scan area and the masks in `keep`.

    A camera's own counts hold no text, and are shown whole.
    """
    if view.modality == "NM" and view.are_counts:
        return view
    shown = np.any([scan_area(view.projection()), *keep], axis=0)
    return replace(view, heads=tuple(head * shown for head in view.heads))
