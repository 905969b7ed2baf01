"""Moran's I and Geary's C. Their sums over all pairs of voxels are convolutions with 1 / distance."""

import numpy as np

MAX_SPATIAL_VOXELS = 8_000_000  # in a lesion's box; the transforms need some 300 bytes for each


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
