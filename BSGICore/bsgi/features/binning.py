"""From intensities to grey levels, which start at 1."""

import numpy as np

from bsgi.errors import InputError
from bsgi.features.settings import MAX_LEVELS, FeatureSettings


def grey_levels(values: np.ndarray, settings: FeatureSettings, floor: float | None) -> np.ndarray:
    """The level of each of a lesion's `values`. Bins of a fixed width start at `floor`, where there is one."""
    low, high = float(values.min()), float(values.max())
    if settings.like_pyradiomics:
        levels = _pyradiomics_edges(values.dtype, low, high, settings).searchsorted(values, "right")
    elif settings.bin_width:
        start = low if floor is None else floor
        _require_few_levels(start, high, settings.bin_width)
        levels = np.subtract(values, start, dtype=float) / settings.bin_width + 1
    else:
        count = settings.bin_count or 0
        levels = np.subtract(values, low, dtype=float)
        levels *= count
        levels /= (high - low) or 1
        return np.minimum(levels.astype(np.uint16) + 1, np.uint16(count))
    return levels.astype(np.uint16)


def _pyradiomics_edges(kind: np.dtype, low: float, high: float, settings: FeatureSettings) -> np.ndarray:
    """The lower edges of its bins, rounded as there, since whole-numbered intensities often lie right on one."""
    if width := settings.bin_width:
        _require_few_levels(low, high, width)
        return np.arange(low - low % width, high + width, width)
    widen = 0.5 * (low == high)
    edges = np.linspace(low - widen, high + widen, (settings.bin_count or 0) + 1)[:-1]
    return edges.astype(kind) if kind == np.float32 else edges


def _require_few_levels(low: float, high: float, width: float) -> None:
    if (high - low) / width > MAX_LEVELS:
        raise InputError(
            f"intensities from {low:g} to {high:g} make {(high - low) / width:,.0f} grey levels at a bin width of "
            f"{width:g}, and the limit is {MAX_LEVELS:,}. Use wider bins or a fixed bin count."
        )
