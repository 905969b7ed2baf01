"""Resampled, Laplacian-of-Gaussian and wavelet images, made near the lesion only.

The IBSI's new grid shares the image's centre, and PyRadiomics' its first corner. Filters follow PyRadiomics.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.errors import InputError
from bsgi.features.lesion import MaskedImage, itk_image, require_small_box
from bsgi.features.settings import FeatureSettings

_SPLINE_REACH = 28  # pixels, beyond which a cubic spline's weights are below rounding error
_INTERPOLATORS = {"nearest": "sitkNearestNeighbor", "linear": "sitkLinear", "cubic": "sitkBSpline"}
_LOG_REACH = 16  # standard deviations, beyond which the recursive Gaussian's weights are below rounding error

_NARROWEST = 0.07  # pixels; a narrower Gaussian has the same weights, but rounding errors would swamp them
_BLOCK = 64  # rows of a filtered image that one product gives
# Deriche's two damped waves, with the constants that ITK uses, for a Gaussian and for its second derivative.
_DERICHE_EXPONENTS = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_DERICHE_GAUSSIAN = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
_DERICHE_CURVATURE = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])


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
    with np.errstate(invalid="ignore", over="ignore"):  # values that are not finite are refused later, by name
        images = {f"log-sigma-{str(mm).replace('.', '-')}-mm-3D": _log(patch, mm) for mm in settings.log_sigmas_mm}
        return images | (_wavelets(patch, settings) if settings.wavelet else {})


def filter_reach(spacing: tuple[float, ...], settings: FeatureSettings) -> list[int]:
    """How many pixels away, on each axis, can still change a filtered value."""
    wavelet = _wavelet_taps(settings.wavelet)["L"].size * settings.wavelet_levels if settings.wavelet else 0
    return [max(wavelet, pixels) for pixels in _log_reach(spacing, max(settings.log_sigmas_mm, default=0))]


def _log_reach(spacing: tuple[float, ...], sigma: float) -> list[int]:
    return [math.ceil(_LOG_REACH * sigma / size) + 3 * (sigma > 0) for size in spacing]


def _log(patch: MaskedImage, sigma: float) -> np.ndarray:
    """ITK's recursive Laplacian, as products of matrices that give only the lesion's box.

    The passes come in ITK's order and are rounded to single precision as there, so pixels fall in the same bins.
    """
    needed = [max(4, math.ceil(sigma / size) + 1) for size in patch.spacing]
    if any(length < least for length, least in zip(patch.mask.shape, needed, strict=True)):
        raise InputError(f"a LoG of {sigma:g} mm needs an image of {needed} pixels, and it has {patch.mask.shape}.")
    near, axes = patch.cropped(patch.window(_log_reach(patch.spacing, sigma))), range(patch.mask.ndim)[::-1]
    pixels = np.subtract(near.pixels, near.pixels[near.box].flat[0], dtype=float)  # a flat image gives exactly 0
    total = np.zeros(near.mask[near.box].shape, np.float32)
    for curved in axes:
        term = pixels
        for axis in (curved, *(axis for axis in axes if axis != curved)):
            poles, smooth, curvature = _gaussian_waves(max(sigma / near.spacing[axis], _NARROWEST))
            term = _wave_filtered(term, poles, curvature * sigma**2 if axis == curved else smooth, axis, near.box[axis])
        total += term / np.float64(near.spacing[curved] ** 2)
    return total


@lru_cache(maxsize=64)
def _gaussian_waves(sigma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The poles for `sigma` in pixels, and their weights in a Gaussian and in its second derivative."""
    poles = np.exp(_DERICHE_EXPONENTS / sigma)
    sums = (1 + poles) / (1 - poles)
    smooth = _DERICHE_GAUSSIAN / (_DERICHE_GAUSSIAN @ sums).real  # keeps a constant
    curvature = _DERICHE_CURVATURE - (_DERICHE_CURVATURE @ sums).real * smooth  # gives 0 for a constant
    return poles, smooth, curvature / (curvature @ (sums * poles / (1 - poles) ** 2)).real  # and 2 for x squared


def _wave_filtered(array: np.ndarray, poles: np.ndarray, weights: np.ndarray, axis: int, wanted: slice) -> np.ndarray:
    """The `wanted` part of a convolution along `axis` with the real part of `weights @ poles ** distance`.

    The edge pixels continue outwards. All that lies on one side of a block acts on it through one sum for each pole.
    """
    lines, length = np.ascontiguousarray(array, float).swapaxes(axis, -2), array.shape[axis]
    decay = np.vander(poles, length + 1, increasing=True).T.copy()
    blocks = list(pairwise([*range(wanted.start, wanted.stop, _BLOCK), wanted.stop]))
    outside = np.zeros((length, len(blocks), 2, poles.size), complex)
    for (start, stop), (before, after) in zip(blocks, outside.transpose(1, 2, 0, 3), strict=True):
        before[:start], after[stop:] = decay[start:0:-1], decay[1 : length - stop + 1]
        before[0] += decay[start + 1] / (1 - poles)
        after[-1] += decay[length - stop + 1] / (1 - poles)
    sums = outside.view(float).reshape(length, -1).T @ lines  # 8 a block: two sides, two poles, each complex
    waves, places = (weights * decay[:_BLOCK]).conj(), np.arange(blocks[0][1] - wanted.start)
    within = waves.real.sum(axis=1).take(np.abs(places - places[:, None]))
    filtered = np.empty((*lines.shape[:-2], wanted.stop - wanted.start, lines.shape[-1]), np.float32)
    for index, (start, stop) in enumerate(blocks):
        size, own_sums = stop - start, sums[..., 8 * index : 8 * index + 8, :]
        block = within[:size, :size] @ lines[..., start:stop, :]
        block += np.concatenate([waves[:size], waves[size - 1 :: -1]], axis=1).view(float) @ own_sums
        filtered[..., start - wanted.start : stop - wanted.start, :] = block
    return filtered.swapaxes(axis, -2)


def _wavelet_taps(name: str, kind: type = float) -> dict[str, np.ndarray]:
    """The low and high filters. They are read off an impulse, since PyWavelets rounds its own for each precision."""
    try:
        import pywt
    except ImportError as error:
        raise InputError("wavelet images need PyWavelets. Install it with `pip install PyWavelets`.") from error
    if name not in pywt.wavelist(kind="discrete"):
        raise InputError(f"{name!r} is not a discrete wavelet of PyWavelets, such as haar, db2 or coif1.")
    length = pywt.Wavelet(name).dec_len
    [bands] = pywt.swt((np.arange(length) == length // 2).astype(kind), name, level=1)
    return dict(zip("LH", bands, strict=True))


def _wavelets(patch: MaskedImage, settings: FeatureSettings) -> dict[str, np.ndarray]:
    """The stationary transform, a letter an axis from last to first. The image wraps round at its edges."""
    kind = np.float32 if patch.pixels.dtype.kind == "f" and patch.pixels.itemsize <= 4 else float
    taps, levels, dimensions = _wavelet_taps(settings.wavelet, kind), settings.wavelet_levels, patch.mask.ndim
    axes = [axis for axis in reversed(range(dimensions)) if dimensions == 2 or axis != settings.slice_axis]
    before, after = taps["L"].size // 2 - 1, taps["L"].size // 2  # the pixels that a level uses up at each end
    indices = [np.arange(side.start, side.stop) for side in patch.box]
    for axis in axes:
        side, length = patch.box[axis], patch.mask.shape[axis]
        # Lengths must be even, so an odd image gains a copy of its first row before it wraps.
        indices[axis] = np.arange(side.start - before * levels, side.stop + after * levels) % (length + length % 2)
        indices[axis] %= length
    smooth = patch.pixels[np.ix_(*indices)].astype(kind)
    images: dict[str, np.ndarray] = {}
    for level in range(1, levels + 1):
        prefix, bands = "wavelet" if level == 1 else f"wavelet{level}", {"": smooth}
        for axis in axes:
            bands = {name + tone: _convolved(bands[name], taps[tone], axis) for name in bands for tone in "LH"}
        smooth = bands.pop("L" * len(axes))
        spare = slice(before * (levels - level), -after * (levels - level) or None)
        box = tuple(spare if axis in axes else slice(None) for axis in range(dimensions))
        images |= {f"{prefix}-{name}": band[box] for name, band in bands.items()}
    return images | {f"{prefix}-{'L' * len(axes)}": smooth}


def _convolved(array: np.ndarray, taps: np.ndarray, axis: int) -> np.ndarray:
    """Where all `taps` lie within the array. They are summed in PyWavelets' order, which is several times slower."""
    lines = array.swapaxes(0, axis)
    total = taps[0] * lines[taps.size - 1 :]
    for back in range(1, taps.size):
        total += taps[back] * lines[taps.size - 1 - back : -back]
    return total.swapaxes(0, axis)
