"""The levels of a gamma image: of its air, its tissue and its noise."""

import numpy as np

from bsgi.features.uptake.grid import PixelGrid, difference_variance

SKIN_LEVEL = 0.3  # of the usual uptake in tissue
_BANDS = np.geomspace(0.02, 0.62, 24)  # of the histogram, as shares of the level that most counts have


def noise_gain(image: np.ndarray, grid: PixelGrid) -> float:
    """Variance over value, for an image whose values are not counts.

    It is read from the detail between two blurs, not from single pixels, which enlarging or JPEG would have smoothed.
    """
    sigma = max(0.7 * max(grid.mm), 1.7)
    fine, coarse = grid.blur(image, sigma), grid.blur(image, 1.6 * sigma)
    if not image.any():
        return 1.0
    _, level = air_and_tissue(coarse)
    tissue = coarse > 0.5 * level
    spread = 1.4826 * np.median(np.abs(fine - coarse)[tissue] / np.sqrt(coarse[tissue]))
    return max(float(spread**2 * grid.pixels_averaged(sigma) / difference_variance(1.6)), level / 2500)


def air_and_tissue(smooth: np.ndarray) -> tuple[float, float]:
    """The usual values beside the breast, which scatter raises, and in it. Air is 0 if the breast fills the field."""
    values = np.sort(smooth, axis=None)
    low, high = values[int(0.12 * values.size)], values[int(0.97 * values.size)]
    air = low if low < 0.25 * high else 0.0
    # Start from a level that air has too few counts to sway, and settle on the median of what is not air.
    above_air = values[values.searchsorted(air) :]
    weights = above_air - air
    weights.cumsum(out=weights)
    level = above_air[weights.searchsorted(0.35 * weights[-1])]
    for _ in range(6):
        level = values[(values.searchsorted(air + SKIN_LEVEL * (level - air)) + values.size) // 2]
    return float(air), _plateau_below(values, float(air), float(level))


def _plateau_below(values: np.ndarray, air: float, level: float) -> float:
    """A large, hot tumour holds most of the counts. The breast is then a second peak of the histogram, below it."""
    edges = level * _BANDS
    below = values.searchsorted(edges)
    widths = below[3:] - below[:-3]
    middles = edges[1:-2] * np.sqrt(_BANDS[1] / _BANDS[0])
    lit = values.size - values.searchsorted(air + SKIN_LEVEL * (level - air))
    clear_of_air = np.minimum.accumulate(np.where(middles > 1.3 * air, widths, values.size)) < 0.5 * widths
    is_tissue = clear_of_air & (middles > max(3 * air, level / 35)) & (widths > 0.15 * lit)
    is_tissue[:-1] &= widths[:-1] >= widths[1:]
    is_tissue[-1] = False
    return float(middles[(widths * is_tissue).argmax()]) if is_tissue.any() else level
