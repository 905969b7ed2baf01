"""Measuring prepared regions of one dimension together, and naming the results."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bsgi.core.flags import Flag
from bsgi.features.distributions import Columns
from bsgi.features.intensity import first_order, histogram_features, value_counts
from bsgi.features.names import ORIGINAL, feature_names
from bsgi.features.regions import Region
from bsgi.features.settings import FeatureSettings
from bsgi.features.spatial import autocorrelation
from bsgi.features.texture import TEXTURES, texture_features


class Features(dict[str, float]):
    """A lesion's features by name, with what its user should know."""

    flags: tuple[str, ...] = ()
    objection: str = ""  # why the texture says nothing about the lesion, if so; it is among the flags too


def measure_batch(regions: Sequence[Region], settings: FeatureSettings) -> list[Features]:
    results = [Features() for _ in regions]
    found = [(ORIGINAL, "shape", _shape(regions, settings))] if "shape" in settings.families else []
    for image in regions[0].channels:
        found += [(image, family, columns) for family, columns in _image_features(image, regions, results, settings)]
    if regions[0].ratios:
        found.append((ORIGINAL, "tbr", _stacked([region.ratios for region in regions])))
    planar = regions[0].outline.ndim == 2 or settings.planar_shape
    for calibrated in {region.calibrated for region in regions}:
        names: list[str] = []
        values = []
        for image, family, columns in found:
            chosen = feature_names(
                image,
                family,
                planar=planar,
                calibrated=calibrated,
                like_pyradiomics=settings.like_pyradiomics,
                only=settings.only,
            )
            names += chosen.values()
            values += [columns[key] for key in chosen]
        rows = np.array(values, float).reshape(-1, len(regions)).T.tolist()
        for region, features, row in zip(regions, results, rows, strict=True):
            if region.calibrated == calibrated:
                features.update(zip(names, row, strict=True))
                features.flags += region.flags
    return results


def _shape(regions: Sequence[Region], settings: FeatureSettings) -> Columns:
    from bsgi.features.shape import Outline, shape_features

    outlines = []
    for region in regions:
        mask, spacing, pixels, inside = region.outline, region.spacing, region.pixels, region.inside
        if settings.planar_shape and mask.ndim == 3:
            mask, pixels, inside = (array.squeeze(settings.slice_axis) for array in (mask, pixels, inside))
            spacing = tuple(size for axis, size in enumerate(spacing) if axis != settings.slice_axis)
        outlines.append(Outline(mask, spacing, pixels, inside))
    return shape_features(outlines, settings.like_pyradiomics)


def _image_features(
    image: str, regions: Sequence[Region], results: Sequence[Features], settings: FeatureSettings
) -> Iterator[tuple[str, Columns]]:
    channels = [region.channels[image] for region in regions]
    if "spatial" in settings.families:
        pairs = zip(channels, regions, strict=True)
        yield "spatial", _stacked([autocorrelation(channel.pixels, r.inside, r.spacing) for channel, r in pairs])
    values = value_counts([channel.values for channel in channels])
    if "stat" in settings.families:
        yield "stat", first_order(values, np.array([math.prod(region.spacing) for region in regions]), settings)
    if not {"hist", *TEXTURES} & set(settings.families):
        return
    histograms = [channel.histogram for channel in channels]
    top = np.array([histogram.size - 1 for histogram in histograms])
    counts = np.zeros((len(regions), top.max() + 1), int)
    for row, histogram in zip(counts, histograms, strict=True):
        row[: histogram.size] = histogram
    if "hist" in settings.families:
        yield "hist", histogram_features(counts, top, settings)
    flat = (np.count_nonzero(counts, axis=1) == 1).nonzero()[0]
    for index in flat:
        _flag_single_level(results[index], image, channels[index].values, settings)
    textures = texture_features([c.levels for c in channels], [region.outline for region in regions], top, settings)
    for family, columns in textures.items():
        if flat.size and not settings.like_pyradiomics:
            for column in columns.values():
                column[flat] = np.nan
        yield family, columns


def _flag_single_level(features: Features, image: str, values: np.ndarray, settings: FeatureSettings) -> None:
    low, high = values.min(), values.max()
    if low == high:
        uniform = f"single grey level: the {image} image is {low:g} throughout the lesion"
        features.flags += (Flag("uniform_lesion", uniform),)
        return
    problem = (
        f"single grey level: the {image} image's intensities, {low:g} to {high:g}, all fall in one bin of width "
        f"{settings.bin_width:g}, so its texture says nothing. Use narrower bins, a bin count or the modality's preset"
    )
    features.flags += (Flag("bins_too_wide", problem),)
    if image == ORIGINAL:
        features.objection = problem


def _stacked(rows: list[dict[str, float]]) -> Columns:
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}
