"""From a lesion as the user gives it to the cropped arrays that the families measure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bsgi.errors import InputError
from bsgi.features.binning import grey_levels
from bsgi.features.catalogue import TBR
from bsgi.features.names import ORIGINAL
from bsgi.features.patch import Patch, bounds, require_small_box
from bsgi.features.settings import FeatureSettings


@dataclass(frozen=True, eq=False)
class Lesion:
    """A 2D or 3D image and a mask of its shape. `spacing` is in mm, in array order, or None if it is not known."""

    image: np.ndarray
    mask: np.ndarray
    spacing: Sequence[float] | float | None = None
    name: str = ""  # for messages
    others: np.ndarray | None = None  # the image's other lesions, which are no part of the background
    uptake: Mapping[str, Any] | None = None  # its tbr_ values, where they have been measured already
    colour: np.ndarray | None = None  # the pixels that were coloured before the image became grey
    flags: tuple[str, ...] = ()  # passed on to its features


class Channel(NamedTuple):
    """The original image or a filtered one."""

    pixels: np.ndarray
    values: np.ndarray  # of the pixels inside
    levels: np.ndarray  # 0 outside
    histogram: np.ndarray  # of the levels, from 0 to the highest


@dataclass(frozen=True, eq=False)
class Region:
    outline: np.ndarray
    inside: np.ndarray  # what re-segmentation leaves of the outline
    pixels: np.ndarray
    spacing: tuple[float, ...]
    calibrated: bool
    channels: dict[str, Channel]
    ratios: dict[str, float]
    flags: tuple[str, ...]


def prepare(lesion: Lesion, settings: FeatureSettings) -> Region:
    """Check, normalise, resample, re-segment, filter and bin a lesion."""
    lesion = _grey(lesion)
    patch = whole = _checked(lesion, settings)
    calibrated = lesion.spacing is not None
    if not (calibrated or settings.like_pyradiomics) and (any(settings.resample_mm) or settings.log_sigmas_mm):
        raise InputError("its pixel size is not known, and these settings work in millimetres. Give the pixel size.")
    if settings.normalise_scale:
        patch = patch._replace(pixels=_normalised(patch.pixels, settings))
    if settings.resample_mm or settings.square_pixels or settings.crop_first:
        from bsgi.features.resampling import resampled

        patch = resampled(patch, settings)
        _require_size(patch.mask[patch.box], settings, " after resampling")
    outline = inside = patch.mask[patch.box]
    if settings.intensity_range or settings.relative_range or settings.sigma_range:
        inside = _resegmented(patch.pixels[patch.box], outline, settings)
        _require_size(inside[bounds(inside)], settings, " after re-segmentation")
        if settings.resegment_shape:
            patch = _narrowed(patch, inside)
            outline = inside = patch.mask[patch.box]
    if settings.planar_shape and outline.ndim == 3 and outline.shape[settings.slice_axis or 0] > 1:
        raise InputError(f"2D shape needs a mask on one slice, and it spans {_spelt(outline.shape)} voxels.")
    images = {ORIGINAL: patch.pixels[patch.box]} if settings.original else {}
    if settings.filtered:
        from bsgi.features.filters import filtered_images

        images |= filtered_images(patch, settings)
    channels = {name: _channel(name, pixels, inside, settings) for name, pixels in images.items()}
    ratios = _ratios(whole, lesion) if "tbr" in settings.families and whole.mask.ndim == 2 else {}
    return Region(
        outline, inside, patch.pixels[patch.box], patch.spacing, calibrated, channels, ratios, _flags(whole, lesion)
    )


def _grey(lesion: Lesion) -> Lesion:
    shape = np.shape(lesion.image)
    if shape[:-1] != np.shape(lesion.mask) or shape[-1:] not in ((3,), (4,)):
        return lesion
    from bsgi.reading import grey_and_colour

    grey, colour = grey_and_colour(np.asarray(lesion.image))
    return replace(lesion, image=grey, colour=colour)


def _checked(lesion: Lesion, settings: FeatureSettings) -> Patch:
    """The lesion without axes of length one, and with a mask of booleans."""
    pixels, mask = np.asarray(lesion.image), np.asarray(lesion.mask)
    if pixels.dtype.kind not in "buif" or mask.dtype.kind not in "buif":
        raise InputError(f"the image holds {pixels.dtype} and the mask {mask.dtype}; both must hold real numbers.")
    kept = [axis for axis, length in enumerate(pixels.shape) if length != 1]
    shape = tuple(pixels.shape[axis] for axis in kept)
    if shape != tuple(length for length in mask.shape if length != 1):
        raise InputError(f"the image is {_spelt(pixels.shape)} and the mask {_spelt(mask.shape)}. They must match.")
    if len(shape) not in (2, 3):
        raise InputError(f"the image is {_spelt(pixels.shape)}, and features need a 2D or 3D image.")
    spacing = _spacing(lesion.spacing, pixels.ndim, kept)
    pixels, mask = pixels.reshape(shape), mask.reshape(shape)
    chosen = mask if mask.dtype == bool else mask != 0
    box = bounds(chosen)
    if mask.dtype != bool:
        _require_one_value(mask[box][chosen[box]])
    _require_size(chosen[box], settings)
    return Patch(pixels.view(np.uint8) if pixels.dtype == bool else pixels, chosen, spacing, box)


def _spacing(given: Sequence[float] | float | None, axes: int, kept: list[int]) -> tuple[float, ...]:
    sizes = np.ravel(1.0 if given is None else given).tolist()
    if len(sizes) == 1:
        sizes *= len(kept)
    elif len(sizes) == axes:
        sizes = [sizes[axis] for axis in kept]
    if len(sizes) != len(kept) or not all(isinstance(size, int | float) and 0 < size < math.inf for size in sizes):
        raise InputError(f"the spacing is {given!r}, and must be {len(kept)} sizes above 0, in array order.")
    return tuple(map(float, sizes))


def _require_one_value(values: np.ndarray) -> None:
    if values.size and values.min() != values.max():
        found = np.unique(values)
        listed = ", ".join(f"{value:g}" for value in found[:8]) + ", ..." * (found.size > 8)
        raise InputError(
            f"the mask holds {found.size} values besides 0 ({listed}), and must hold one. "
            "Choose a label with `mask == label`, or save a blurred mask again without lossy compression."
        )


def _require_size(mask: np.ndarray, settings: FeatureSettings, when: str = "") -> None:
    require_small_box(mask.shape)
    count, directions = int(np.count_nonzero(mask)), min(settings.minimum_dimensions, mask.ndim)
    if count < settings.minimum_pixels or sum(length > 1 for length in mask.shape) < directions:
        size = f"has {count} pixel{'s' * (count != 1)} ({_spelt(mask.shape)})" if count else "is empty (0 pixels)"
        raise InputError(
            f"it {size}{when}. The minimum is {settings.minimum_pixels} pixels, "
            f"at least 2 across in {directions} direction{'s' * (directions != 1)}."
        )


def _spelt(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _normalised(pixels: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    deviation = pixels.std(dtype=float, ddof=1)
    if not deviation > 0:
        raise InputError("the image cannot be normalised: it is blank, or some of its pixels are not numbers.")
    scores = (pixels - pixels.mean(dtype=float)) / deviation
    if limit := settings.clip_sigma:
        scores = scores.clip(-limit, limit)
    return scores * settings.normalise_scale


def _resegmented(pixels: np.ndarray, inside: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    def within(limits: tuple[float | None, ...], zero: float, unit: float) -> np.ndarray:
        low, high = (np.float64(zero + unit * limit) if limit is not None else None for limit in limits)
        return inside & (low is None or pixels >= low) & (high is None or pixels <= high)

    _finite(pixels[inside], ORIGINAL)
    if settings.intensity_range:
        inside = within(settings.intensity_range, 0, 1)
    if settings.relative_range and inside.any():
        inside = within(settings.relative_range, 0, float(pixels[inside].max()))
    if settings.sigma_range and inside.any():
        inside = within(settings.sigma_range, pixels[inside].mean(dtype=float), pixels[inside].std(dtype=float))
    return inside


def _narrowed(patch: Patch, inside: np.ndarray) -> Patch:
    mask = np.zeros_like(patch.mask)
    mask[patch.box] = inside
    return patch._replace(mask=mask, box=bounds(mask))


def _finite(values: np.ndarray, image: str) -> np.ndarray:
    if values.dtype.kind == "f" and (count := values.size - np.count_nonzero(np.isfinite(values))):
        raise InputError(f"{count} of its pixels in the {image} image are NaN or infinite.")
    return values


def _channel(name: str, pixels: np.ndarray, inside: np.ndarray, settings: FeatureSettings) -> Channel:
    values = _finite(pixels[inside], name)
    floor = settings.intensity_range[0] if settings.intensity_range and name == ORIGINAL else None
    levels = np.zeros(inside.shape, np.uint16)
    levels[inside] = inner = grey_levels(values, settings, floor)
    return Channel(pixels, values, levels, np.bincount(inner))


def _ratios(whole: Patch, lesion: Lesion) -> dict[str, float]:
    if (uptake := lesion.uptake) is None:
        from bsgi.segmentation import measure_uptake

        others = None if lesion.others is None else np.asarray(lesion.others, bool).reshape(whole.mask.shape)
        uptake = measure_uptake(whole.pixels, whole.mask, None if lesion.spacing is None else whole.spacing, others)
    return {entry.key: uptake[f"tbr_{entry.key}"] for entry in TBR}


def _flags(whole: Patch, lesion: Lesion) -> tuple[str, ...]:
    flags = list(lesion.flags)
    if lesion.spacing is None:
        flags.append("pixel size unknown: sizes are in pixels")
    if lesion.colour is not None and (count := np.count_nonzero(lesion.colour.reshape(whole.mask.shape)[whole.mask])):
        flags.append(f"colour in the lesion: {count} of its pixels show Doppler flow or an annotation")
    return tuple(flags)
