"""Resampled, Laplacian-of-Gaussian and wavelet images, made near the lesion only.

The IBSI's new grid shares the image's centre, and PyRadiomics' its first corner. Filters follow PyRadiomics.
"""

import math
from typing import Any

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.errors import InputError
from bsgi.features.lesion import MaskedImage, itk_image, require_small_box
from bsgi.features.settings import FeatureSettings

_SPLINE_REACH = 28  # pixels, beyond which a cubic spline's weights are below rounding error
_INTERPOLATORS = {"nearest": "sitkNearestNeighbor", "linear": "sitkLinear", "cubic": "sitkBSpline"}
_LOG_REACH = 16  # standard deviations, beyond which the recursive Gaussian's weights are below rounding error


def resampled(patch: MaskedImage, settings: FeatureSettings) -> MaskedImage:
    """The lesion, and as much round it as the filters need, at the spacing that `settings` ask for."""
    old = np.array(patch.spacing)
    new = _target(patch, settings)
    if np.allclose(old, new):
        crop = settings.crop_first or (settings.like_pyradiomics and settings.resample_mm)
        return patch.cropped(patch.window([settings.crop_margin] * old.size)) if crop else patch
    first, count = _grid(patch, new, settings)
    require_small_box(count.tolist(), f" at {' x '.join(f'{size:g}' for size in new)} mm")
    reach = _SPLINE_REACH if settings.interpolation == "cubic" else 2
    low = np.maximum(np.floor(first / old).astype(int) - reach, 0)
    high = np.ceil((first + count * new) / old).astype(int) + reach
    window = tuple(map(slice, low, high))

    def sample(array: np.ndarray, interpolation: str) -> np.ndarray:
        return _sampled(array, old, first - low * old, new, count, _INTERPOLATORS[interpolation])

    if settings.like_pyradiomics:  # it keeps the image's type, and so drops the fractions of whole-numbered images
        pixels = sample(patch.pixels[window], settings.interpolation)
        mask = sample(patch.mask[window].astype(np.uint8), "nearest") > 0
    else:
        # Single precision drops the rounding noise that a bin count would otherwise turn into texture.
        pixels = sample(patch.pixels[window].astype(float), settings.interpolation).astype(np.float32)
        mask = sample(patch.mask[window].astype(float), "linear") > 0.5 - 1e-9
    return MaskedImage(pixels.round() if settings.round_resampled else pixels, mask, tuple(new.tolist()), bounds(mask))


def _target(patch: MaskedImage, settings: FeatureSettings) -> np.ndarray:
    old = np.array(patch.spacing)
    if settings.square_pixels:
        return np.full(old.size, old.min())
    wanted = settings.resample_mm[-old.size :] or (0.0,)
    wanted = (0.0, *wanted) if len(wanted) == 2 < old.size else wanted  # two sizes are for the slices of a volume
    keep = np.array(wanted) == 0
    if settings.like_pyradiomics:
        keep = keep | [side.stop - side.start == 1 for side in patch.box]
    return np.where(keep, old, wanted)


def _grid(patch: MaskedImage, new: np.ndarray, settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
    """The first point of the new grid near the lesion, in mm from the image's first pixel, and the points an axis."""
    old, shape = np.array(patch.spacing), np.array(patch.mask.shape)
    start, stop = np.array([(side.start, side.stop) for side in patch.box]).T
    scale = old / new
    if settings.like_pyradiomics:
        origin, points = (new - old) / 2, np.ceil(shape * scale)
        low = np.floor((start - 0.5) * scale - settings.crop_margin)
        high = np.ceil((stop - 0.5) * scale + settings.crop_margin)
    else:
        points = np.ceil((shape * scale).round(9))
        origin, margin = ((shape - 1) * old - (points - 1) * new) / 2, np.array(filter_reach(tuple(new), settings))
        low = np.floor(((start - 1) * old - origin) / new) - margin
        high = np.ceil((stop * old - origin) / new) + margin
    low, high = np.maximum(low, 0), np.minimum(high, points - 1)
    return origin + low * new, np.minimum(high - low + 1, 1e9).astype(int)


def _sampled(
    array: np.ndarray, old: np.ndarray, first: np.ndarray, new: np.ndarray, count: np.ndarray, interpolator: str
) -> np.ndarray:
    import SimpleITK as sitk

    sampler = sitk.ResampleImageFilter()
    sampler.SetSize(count[::-1].tolist())
    sampler.SetOutputOrigin(first[::-1].tolist())
    sampler.SetOutputSpacing(new[::-1].tolist())
    sampler.SetInterpolator(getattr(sitk, interpolator))
    return sitk.GetArrayFromImage(sampler.Execute(itk_image(array, tuple(old))))


def filtered_images(patch: MaskedImage, settings: FeatureSettings) -> dict[str, np.ndarray]:
    """Each filtered image within the lesion's box."""
    images = {f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D": _log(patch, sigma) for sigma in settings.log_sigmas_mm}
    return images | (_wavelets(patch, settings) if settings.wavelet else {})


def filter_reach(spacing: tuple[float, ...], settings: FeatureSettings) -> list[int]:
    """How many pixels away, on each axis, can still change a filtered value."""
    wavelet = _wavelet_reach(settings) if settings.wavelet else 0
    return [max(wavelet, pixels) for pixels in _log_reach(spacing, max(settings.log_sigmas_mm, default=0))]


def _log_reach(spacing: tuple[float, ...], sigma: float) -> list[int]:
    return [math.ceil(_LOG_REACH * sigma / size) + 3 * (sigma > 0) for size in spacing]


def _log(patch: MaskedImage, sigma: float) -> np.ndarray:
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


def _wavelets(patch: MaskedImage, settings: FeatureSettings) -> dict[str, np.ndarray]:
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
