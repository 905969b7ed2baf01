"""Laplacian-of-Gaussian and wavelet images, defined and named as in PyRadiomics, made near the lesion only."""

import math
from typing import Any

import numpy as np

from bsgi.errors import InputError
from bsgi.features.patch import Patch, itk_image
from bsgi.features.settings import FeatureSettings

_LOG_REACH = 16  # standard deviations, beyond which the recursive Gaussian's weights are below rounding error


def filtered_images(patch: Patch, settings: FeatureSettings) -> dict[str, np.ndarray]:
    """Each filtered image within the lesion's box."""
    images = {f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D": _log(patch, sigma) for sigma in settings.log_sigmas_mm}
    return images | (_wavelets(patch, settings) if settings.wavelet else {})


def filter_reach(spacing: tuple[float, ...], settings: FeatureSettings) -> list[int]:
    """How many pixels away, on each axis, can still change a filtered value."""
    wavelet = _wavelet_reach(settings) if settings.wavelet else 0
    return [max(wavelet, pixels) for pixels in _log_reach(spacing, max(settings.log_sigmas_mm, default=0))]


def _log_reach(spacing: tuple[float, ...], sigma: float) -> list[int]:
    return [math.ceil(_LOG_REACH * sigma / size) + 3 * (sigma > 0) for size in spacing]


def _log(patch: Patch, sigma: float) -> np.ndarray:
    import SimpleITK as sitk

    needed = [max(4, math.ceil(sigma / size) + 1) for size in patch.spacing]
    if any(length < least for length, least in zip(patch.mask.shape, needed, strict=True)):
        raise InputError(f"a LoG of {sigma:g} mm needs an image of {needed} pixels, and it has {patch.mask.shape}.")
    near = patch.cropped(patch.window(_log_reach(patch.spacing, sigma)))
    image = sitk.LaplacianRecursiveGaussian(itk_image(near.pixels, near.spacing), sigma, normalizeAcrossScale=True)
    return sitk.GetArrayFromImage(image)[near.box]


def _wavelet(name: str) -> Any:
    try:
        import pywt
    except ImportError as error:
        raise InputError("wavelet images need PyWavelets. Install it with `pip install PyWavelets`.") from error
    if name not in pywt.wavelist(kind="discrete"):
        raise InputError(f"{name!r} is not a discrete wavelet of PyWavelets, such as haar, db2 or coif1.")
    return pywt.Wavelet(name)


def _wavelet_reach(settings: FeatureSettings) -> int:
    return _wavelet(settings.wavelet).dec_len * settings.wavelet_levels


def _wavelets(patch: Patch, settings: FeatureSettings) -> dict[str, np.ndarray]:
    """The stationary transform, a letter an axis from last to first. The image wraps round at its edges."""
    wavelet, reach = _wavelet(settings.wavelet), _wavelet_reach(settings)
    from pywt import swtn

    # Lengths must be even, so an odd image gains a copy of its first row before it wraps.
    indices = [
        np.arange(side.start - reach, side.stop + reach + (side.stop - side.start) % 2) % (length + length % 2) % length
        for side, length in zip(patch.box, patch.mask.shape, strict=True)
    ]
    box = tuple(slice(reach, reach + side.stop - side.start) for side in patch.box)
    dimensions = patch.mask.ndim
    axes = [axis for axis in reversed(range(dimensions)) if dimensions == 2 or axis != settings.slice_axis]
    smooth = patch.pixels[np.ix_(*indices)]
    images: dict[str, np.ndarray] = {}
    for level in range(1, settings.wavelet_levels + 1):
        prefix = "wavelet" if level == 1 else f"wavelet{level}"
        [bands] = swtn(smooth, wavelet, level=1, axes=axes)
        smooth = bands.pop("a" * len(axes))
        images |= {f"{prefix}-{band.replace('a', 'L').replace('d', 'H')}": bands[band][box] for band in bands}
    return images | {f"{prefix}-{'L' * len(axes)}": smooth[box]}
