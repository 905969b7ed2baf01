"""Features of a lesion's intensities: first order, histogram and spatial autocorrelation."""

import numpy as np

from bsgi.features.distributions import Columns, Distributions, ratio, stretches, tally
from bsgi.features.settings import FeatureSettings

_SHARES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
MAX_SPATIAL_VOXELS = 8_000_000  # in a lesion's box; the transforms need some 300 bytes for each


def value_counts(lesions: list[np.ndarray]) -> Distributions:
    """How often each intensity occurs in each lesion."""
    values, counts = zip(*map(_counted, lesions), strict=True)
    owner = np.arange(len(lesions)).repeat([part.size for part in counts])
    return Distributions(owner, np.concatenate(values, dtype=float), np.concatenate(counts))


def _counted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype == np.uint8:
        return tally(values, 256)
    # On most processors NumPy has a fast sort only for 32 bits and more.
    found, _, counts = stretches(np.sort(values.astype(np.float32) if values.itemsize < 4 else values))
    return found, counts


def first_order(values: Distributions, voxel_sizes: np.ndarray, settings: FeatureSettings) -> Columns:
    columns = _statistics(values)
    mean_square = columns["variance"] + (values.average + settings.energy_shift) ** 2
    energy = mean_square * values.total
    if settings.like_pyradiomics:
        columns["kurtosis"] = columns["kurtosis"] + 3 * (columns["variance"] > 0)
    return columns | {"energy": energy, "root_mean_square": np.sqrt(mean_square), "total_energy": energy * voxel_sizes}


def histogram_features(counts: np.ndarray, top: np.ndarray, settings: FeatureSettings) -> Columns:
    """`counts` is (lesions, grey levels from 0), and `top` each lesion's highest level."""
    levels = Distributions.of_rows(counts)
    columns = {"entropy": levels.entropy(), "uniformity": levels.energy()}
    if settings.like_pyradiomics:  # it has no others
        return columns
    # Of equally common levels, the IBSI takes the nearest to the mean, and then the lower.
    commonest = levels.count == levels.spread(levels.max(levels.count))
    nearness = np.where(commonest, -np.abs(levels.centred).round(9), -np.inf)
    columns["mode"] = -levels.max(np.where(nearness == levels.spread(levels.max(nearness)), -levels.value, -np.inf))
    return columns | _statistics(levels) | _gradients(counts, top)


def _statistics(values: Distributions) -> Columns:
    lowest, p10, p25, median, p75, p90, highest = values.percentiles(_SHARES)
    variance, third, fourth = values.moments()
    robust = values.count * ((values.value >= values.spread(p10)) & (values.value <= values.spread(p90)))
    robust_total = values.sum(robust)
    robust_mean = ratio(values.sum(robust * values.value), robust_total)
    robust_deviation = values.sum(robust * np.abs(values.value - values.spread(robust_mean)))
    deviation = np.sqrt(variance)
    return {
        "mean": values.average,
        "variance": variance,
        "skewness": ratio(third, variance * deviation),
        "kurtosis": ratio(fourth, variance * variance, 3) - 3,
        "median": median,
        "minimum": lowest,
        "percentile_10": p10,
        "percentile_90": p90,
        "maximum": highest,
        "interquartile_range": p75 - p25,
        "range": highest - lowest,
        "mean_absolute_deviation": values.mean(np.abs(values.centred)),
        "robust_absolute_deviation": ratio(robust_deviation, robust_total, np.nan),
        "median_absolute_deviation": values.mean(np.abs(values.value - values.spread(median))),
        "cov": ratio(deviation, values.average, np.nan),
        "quartile_dispersion": ratio(p75 - p25, p75 + p25, np.nan),
    }


def _gradients(counts: np.ndarray, top: np.ndarray) -> Columns:
    """Central differences between levels 1 and `top`, one-sided at both ends."""
    lesion, level = np.arange(len(counts))[:, None], np.arange(1, counts.shape[1])
    after, before = np.minimum(level + 1, top[:, None]), np.maximum(level - 1, 1)
    slope = (counts[lesion, after] - counts[lesion, before]) / np.maximum(after - before, 1)
    rising, falling = (np.where(level <= top[:, None], slope, beyond) for beyond in (-np.inf, np.inf))
    return {
        "maximum_gradient": rising.max(axis=1),
        "maximum_gradient_level": rising.argmax(axis=1) + 1,
        "minimum_gradient": falling.min(axis=1),
        "minimum_gradient_level": falling.argmin(axis=1) + 1,
    }


def autocorrelation(pixels: np.ndarray, inside: np.ndarray, spacing: tuple[float, ...]) -> dict[str, float]:
    from scipy import fft

    values = pixels[inside].astype(float)
    if values.min() == values.max():
        return {"morans_i": np.nan, "gearys_c": np.nan}
    values -= values.mean()
    centred = np.zeros(inside.shape)
    centred[inside] = values
    shape = [fft.next_fast_len(2 * length - 1, real=True) for length in inside.shape]
    lags = np.ix_(*(fft.fftfreq(length, 1 / length) * step for length, step in zip(shape, spacing, strict=True)))
    distance = np.sqrt(sum(lag * lag for lag in lags))
    distance.flat[0] = np.inf
    kernel, box = fft.rfftn(1 / distance), tuple(map(slice, inside.shape))
    nearby, weight = (fft.irfftn(fft.rfftn(field, shape) * kernel, shape)[box][inside] for field in (centred, inside))
    scale = weight.sum() * (values * values).sum()
    return {
        "morans_i": values.size * (values * nearby).sum() / scale,
        "gearys_c": (values.size - 1) * (values * (values * weight - nearby)).sum() / scale,
    }
