"""Putting a lesion on another grid: the IBSI's shares the image's centre, and PyRadiomics' its first corner."""

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.features.filters import filter_reach
from bsgi.features.patch import Patch, itk_image, require_small_box
from bsgi.features.settings import FeatureSettings

_SPLINE_REACH = 28  # pixels, beyond which a cubic spline's weights are below rounding error
_INTERPOLATORS = {"nearest": "sitkNearestNeighbor", "linear": "sitkLinear", "cubic": "sitkBSpline"}


def resampled(patch: Patch, settings: FeatureSettings) -> Patch:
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
    return Patch(pixels.round() if settings.round_resampled else pixels, mask, tuple(new.tolist()), bounds(mask))


def _target(patch: Patch, settings: FeatureSettings) -> np.ndarray:
    old = np.array(patch.spacing)
    if settings.square_pixels:
        return np.full(old.size, old.min())
    wanted = settings.resample_mm[-old.size :] or (0.0,)
    wanted = (0.0, *wanted) if len(wanted) == 2 < old.size else wanted  # two sizes are for the slices of a volume
    keep = np.array(wanted) == 0
    if settings.like_pyradiomics:
        keep = keep | [side.stop - side.start == 1 for side in patch.box]
    return np.where(keep, old, wanted)


def _grid(patch: Patch, new: np.ndarray, settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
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
