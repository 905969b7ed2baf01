"""Prepare a lesion for measuring: normalise, resample, re-segment, filter and bin it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.core.flags import Flag
from bsgi.errors import BSGIError, InputError
from bsgi.features.catalogue import ORIGINAL, TBR
from bsgi.features.filters import filtered_images, resampled
from bsgi.features.intensity import MAX_SPATIAL_VOXELS
from bsgi.features.lesion import Lesion, MaskedImage, checked_patch, in_grey, lesion_flags, require_size
from bsgi.features.settings import MAX_LEVELS, FeatureSettings


class Channel(NamedTuple):
    """The original image or a filtered one."""

    pixels: np.ndarray
    values: np.ndarray  # of the pixels inside
    levels: np.ndarray  # 0 outside
    histogram: np.ndarray  # of the levels, from 0 to the highest


@dataclass(frozen=True, eq=False)
class PreparedLesion:
    """Arrays are cropped to the bounds of the mask."""

    mask: np.ndarray
    inside: np.ndarray  # what re-segmentation leaves of the mask
    pixels: np.ndarray
    spacing: tuple[float, ...]
    calibrated: bool
    channels: dict[str, Channel]
    ratios: dict[str, float]
    flags: tuple[Flag, ...]


def prepare(lesion: Lesion, settings: FeatureSettings) -> PreparedLesion:
    """Check, normalise, resample, re-segment, filter and bin a lesion."""
    lesion = in_grey(lesion)
    given = checked_patch(lesion, settings)
    overlay = _overlay(given, lesion)
    patch, inside = _preprocessed(given, overlay, settings)
    _require_measurable(inside, settings)
    images = {ORIGINAL: patch.pixels[patch.box]} if settings.original else {}
    if settings.filtered:
        images |= filtered_images(patch, settings)
    ratios, flags = _ratios(given, overlay, lesion) if "tbr" in settings.families else ({}, ())
    return PreparedLesion(
        mask=patch.mask[patch.box],
        inside=inside,
        pixels=patch.pixels[patch.box],
        spacing=patch.spacing,
        calibrated=lesion.spacing is not None,
        channels={name: _channel(name, pixels, inside, settings) for name, pixels in images.items()},
        ratios=ratios,
        flags=lesion_flags(given, lesion) + flags,
    )


def _overlay(patch: MaskedImage, lesion: Lesion) -> np.ndarray | None:
    """The pixels that show colour or calipers and not tissue, with their blurred rim. None if the lesion has none."""
    layers = [layer.reshape(patch.mask.shape) for layer in (lesion.colour, lesion.calipers) if layer is not None]
    if not any(layer[patch.mask].any() for layer in layers):
        return None
    from scipy import ndimage

    return ndimage.maximum_filter(np.any(layers, axis=0), 3)


def _painted_out(patch: MaskedImage, overlay: np.ndarray) -> MaskedImage:
    """Each pixel of the overlay takes its nearest neighbour's value, or resampling and filters would spread it."""
    from scipy import ndimage

    nearest = ndimage.distance_transform_edt(overlay, return_distances=False, return_indices=True)
    return patch._replace(pixels=patch.pixels[tuple(nearest)])


def _preprocessed(
    patch: MaskedImage, overlay: np.ndarray | None, settings: FeatureSettings
) -> tuple[MaskedImage, np.ndarray]:
    """The lesion on its final grid, and the part of its box that intensities are taken from."""
    if overlay is not None:
        patch = _painted_out(patch, overlay)
    if settings.normalise_scale:
        patch = patch._replace(pixels=_normalised(patch.pixels, settings))
    if settings.resample_mm or settings.square_pixels or settings.crop_first:
        if overlay is not None:
            overlay = resampled(patch._replace(pixels=overlay.astype(np.float32)), settings).pixels > 0.5
        patch = resampled(patch, settings)
        require_size(patch.mask[patch.box], settings, " after resampling")
    inside = patch.mask[patch.box]
    if overlay is not None:
        inside = inside & ~overlay[patch.box]
        require_size(inside[bounds(inside)], settings, " without colour and calipers")
    if settings.intensity_range or settings.relative_range or settings.sigma_range:
        inside = _resegmented(patch.pixels[patch.box], inside, settings)
        require_size(inside[bounds(inside)], settings, " after re-segmentation")
        if settings.resegment_shape:
            patch = _narrowed(patch, inside)
            inside = patch.mask[patch.box]
    return patch, inside


def _require_measurable(box: np.ndarray, settings: FeatureSettings) -> None:
    if settings.planar_shape and box.ndim == 3 and (slices := box.shape[settings.slice_axis or 0]) > 1:
        raise InputError(f"2D shape needs a mask on one slice, and it spans {slices}.")
    if set(settings.families) == {"tbr"} and box.ndim == 3:
        raise InputError("TBRs are measured on planar images, and this is a volume. Choose other families.")
    if "spatial" in settings.families and box.size > MAX_SPATIAL_VOXELS:
        raise InputError(
            f"the box round it has {box.size:,} voxels, and the limit for spatial autocorrelation is "
            f"{MAX_SPATIAL_VOXELS:,}. Leave out that family, or resample to larger voxels."
        )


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


def _narrowed(patch: MaskedImage, inside: np.ndarray) -> MaskedImage:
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


def _ratios(
    whole: MaskedImage, overlay: np.ndarray | None, lesion: Lesion
) -> tuple[dict[str, float], tuple[Flag, ...]]:
    """The TBRs, and a flag if there are none. An image without a background still has its other features."""
    if whole.mask.ndim != 2:
        return {}, (Flag("no_tbr", "no TBR: it is measured on planar images, and this is a volume"),)
    uptake, cause = lesion.uptake, "No background was found round the lesion."
    if uptake is None:
        from bsgi.features.uptake.ratios import measure_uptake

        others = None if lesion.others is None else np.asarray(lesion.others, bool).reshape(whole.mask.shape)
        mask = whole.mask
        if overlay is not None:
            mask, others = mask & ~overlay, overlay if others is None else others | overlay
        try:
            uptake = measure_uptake(whole.pixels, mask, None if lesion.spacing is None else whole.spacing, others)
        except BSGIError as error:
            uptake, cause = {}, str(error)
    ratios = {entry.key: float(np.float64(uptake.get(f"tbr_{entry.key}"))) for entry in TBR}  # None becomes NaN
    return ratios, (Flag("no_tbr", f"no TBR: {cause}"),) if math.isnan(ratios["mean"]) else ()


def grey_levels(values: np.ndarray, settings: FeatureSettings, floor: float | None) -> np.ndarray:
    """The level of each of a lesion's `values`. Bins of a fixed width start at `floor`, where there is one."""
    low, high = float(values.min()), float(values.max())
    if settings.like_pyradiomics:
        levels = _edges_reached(values, _pyradiomics_edges(values.dtype, low, high, settings))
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


def _edges_reached(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many of the evenly spaced `edges` are at or below each value. Only the nearest edge is in doubt."""
    width = (float(edges[-1]) - float(edges[0])) / max(edges.size - 1, 1)
    if width < 16 * np.spacing(max(-edges[0], edges[-1])):  # so narrow that rounding has left them uneven
        return edges.searchsorted(values, "right")
    nearest = np.subtract(values, edges[0] - width / 2, dtype=float)
    nearest /= width
    below = np.minimum(nearest.astype(np.intp), edges.size - 1)
    return below + (values >= edges.take(below))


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
