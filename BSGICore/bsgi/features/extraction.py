"""Measure the features of one lesion, or of many in shared array operations."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bsgi.core.flags import Flag
from bsgi.errors import BSGIError, InputError
from bsgi.features.catalogue import ORIGINAL, feature_names
from bsgi.features.distributions import Columns
from bsgi.features.intensity import autocorrelation, first_order, histogram_features, value_counts
from bsgi.features.lesion import Lesion
from bsgi.features.preparation import PreparedLesion, prepare
from bsgi.features.presets import Preset, preset_settings
from bsgi.features.settings import FeatureSettings
from bsgi.features.texture import TEXTURES, texture_features

_BATCH_CELLS = 160_000  # enough to spread the cost of each array operation, and few enough for the processor's cache
_WAITING_CELLS = 2_000_000  # lesions are gathered up to this, to be batched with others of their size


class Features(dict[str, float]):
    """A lesion's features by name, with what its user should know."""

    flags: tuple[Flag, ...] = ()
    objection: str = ""  # why the texture says nothing about the lesion, if so; it is among the flags too


def extract_features(
    image: np.ndarray,
    mask: np.ndarray,
    spacing: Sequence[float] | float | None = None,
    preset: Preset = "bsgi",
    bin_count: int | None = None,
    **changes: Any,
) -> Features:
    """Measure the radiomic features of one lesion.

    Args:
        image: Intensities as (rows, columns) or (slices, rows, columns). An RGB picture is made grey.
        mask: Of the same shape, and not zero in the lesion.
        spacing: Millimetres in array order, or one size for all axes. Without it, sizes are in pixels.
        preset: `bsgi`, `ultrasound`, `mri`, `ibsi`, `pyradiomics`, a PyRadiomics parameter file or `FeatureSettings`.
        bin_count: The number of grey levels, in place of the preset's binning.
        **changes: Any other field of `FeatureSettings`, in place of the preset's.

    Returns:
        A dict of the features by name, with `flags`. NaN means undefined.

    Example:
        >>> bsgi.extract_features(image, mask, spacing=(2.46, 2.46))["shape_area_mm2"]
    """
    settings = preset_settings(preset, **changes, **({} if bin_count is None else {"bin_count": bin_count}))
    [found] = extract_many([Lesion(image, mask, spacing)], settings)
    if isinstance(found, BSGIError):
        raise found
    if found.objection:
        warnings.warn(found.objection, stacklevel=2)
    return found


def extract_many(lesions: Iterable[Lesion], preset: Preset = "bsgi") -> list[Features | BSGIError]:
    """For each lesion, what `extract_features` would return or raise. Small lesions go much faster this way."""
    settings = preset_settings(preset)
    if settings.extractor != "bsgi":
        raise InputError("These settings are for features made by SlicerRadiomics, which runs only inside Slicer.")
    results: dict[int, Features | BSGIError] = {}
    waiting: dict[int, PreparedLesion] = {}
    cells = 0
    for index, lesion in enumerate(lesions):
        try:
            waiting[index] = prepared = prepare(lesion, settings)
        except BSGIError as error:
            results[index] = type(error)(f"{f'Segment {lesion.name!r}' if lesion.name else 'The lesion'}: {error}")
            continue
        cells += prepared.mask.size * len(prepared.channels)
        if cells > _WAITING_CELLS:
            results |= _measured(waiting, settings)
            waiting, cells = {}, 0
    results |= _measured(waiting, settings)
    return [results[index] for index in range(len(results))]


def lesions_of(
    image: np.ndarray,
    masks: Sequence[np.ndarray],
    spacing: Sequence[float] | None,
    names: Sequence[str] = (),
    uptake: Sequence[Mapping[str, Any] | None] = (),
) -> list[Lesion]:
    """The lesions of one image, none of which is background for another. `uptake` holds ratios measured already."""
    marked = np.any(masks, axis=0) if len(masks) > 1 else None
    names = names or [str(rank) for rank in range(1, len(masks) + 1)]
    return [
        Lesion(image, mask, spacing, name, None if marked is None else marked & (mask == 0), known)
        for mask, name, known in zip(masks, names, uptake or [None] * len(masks), strict=True)
    ]


def _measured(lesions: dict[int, PreparedLesion], settings: FeatureSettings) -> dict[int, Features]:
    return {
        index: features
        for batch in _batches(lesions, settings)
        for index, features in zip(batch, _measure_batch([lesions[index] for index in batch], settings), strict=True)
    }


def _batches(lesions: dict[int, PreparedLesion], settings: FeatureSettings) -> Iterator[list[int]]:
    """Lesions of one dimension and of like width, whose canvas and pairs of grey levels stay small."""
    batch: list[int] = []
    rows, widest, pairs = 0, (0, 0), 0
    for index in sorted(lesions, key=lambda index: (lesions[index].mask.ndim, lesions[index].mask.shape[1:])):
        mask = lesions[index].mask
        height, *across = (*mask.shape, 1)[:3]
        cost = _matrix_cost(lesions[index])
        wider = max(widest[0], across[0]), max(widest[1], across[1])
        full = (rows + height) * wider[0] * wider[1] + pairs + cost > _BATCH_CELLS
        if batch and (full or lesions[batch[0]].mask.ndim != mask.ndim):
            yield batch
            batch, rows, wider, pairs = [], 0, (across[0], across[1]), 0
        batch.append(index)
        rows, widest, pairs = rows + height, wider, pairs + cost
    if batch:
        yield batch


def _matrix_cost(lesion: PreparedLesion) -> int:
    """The work on a lesion's pairs of grey levels, as a number of cells."""
    top = max(channel.histogram.size for channel in lesion.channels.values())
    return top * min(top, lesion.mask.size) // 8


def _measure_batch(lesions: Sequence[PreparedLesion], settings: FeatureSettings) -> list[Features]:
    from bsgi.features.shape import shape_features  # SciPy's geometry is slow to import

    results = [Features() for _ in lesions]
    if "shape" in settings.families:
        _record({"shape": shape_features(lesions, settings)}, [ORIGINAL], lesions, results, settings)
    # The filtered images of small lesions share array operations too.
    images = list(lesions[0].channels)
    together = max(_BATCH_CELLS // sum(lesion.mask.size + _matrix_cost(lesion) for lesion in lesions), 1)
    for group in (images[first : first + together] for first in range(0, len(images), together)):
        _record(dict(_image_features(group, lesions, results, settings)), group, lesions, results, settings)
    if lesions[0].ratios:
        _record({"tbr": _stacked([lesion.ratios for lesion in lesions])}, [ORIGINAL], lesions, results, settings)
    for lesion, features in zip(lesions, results, strict=True):
        features.flags += lesion.flags
    return results


def _record(
    families: dict[str, Columns],
    images: list[str],
    lesions: Sequence[PreparedLesion],
    results: Sequence[Features],
    settings: FeatureSettings,
) -> None:
    """Add the chosen features to each lesion's results, by name."""
    planar = lesions[0].mask.ndim == 2 or settings.planar_shape
    named = partial(feature_names, planar=planar, like_pyradiomics=settings.like_pyradiomics, only=settings.only)
    chosen = [families[family][key] for family in families for key in named(images[0], family, calibrated=True)]
    rows = np.array(chosen, float).reshape(-1, len(images), len(lesions)).T
    names = {
        calibrated: [n for i in images for family in families for n in named(i, family, calibrated=calibrated).values()]
        for calibrated in {lesion.calibrated for lesion in lesions}
    }
    for lesion, features, row in zip(lesions, results, rows, strict=True):
        features.update(zip(names[lesion.calibrated], row.ravel().tolist(), strict=True))


def _image_features(
    images: list[str], lesions: Sequence[PreparedLesion], results: Sequence[Features], settings: FeatureSettings
) -> Iterator[tuple[str, Columns]]:
    """Each family's features, with a value for each lesion in the first image, then in the second, and so on."""
    channels = [lesion.channels[image] for image in images for lesion in lesions]
    lesions = [*lesions] * len(images)
    if "spatial" in settings.families:
        pairs = zip(channels, lesions, strict=True)
        yield "spatial", _stacked([autocorrelation(channel.pixels, r.inside, r.spacing) for channel, r in pairs])
    values = value_counts([channel.values for channel in channels])
    if "stat" in settings.families:
        yield "stat", first_order(values, np.array([math.prod(lesion.spacing) for lesion in lesions]), settings)
    if not {"hist", *TEXTURES} & set(settings.families):
        return
    histograms = [channel.histogram for channel in channels]
    top = np.array([histogram.size - 1 for histogram in histograms])
    counts = np.zeros((len(lesions), top.max() + 1), int)
    for row, histogram in zip(counts, histograms, strict=True):
        row[: histogram.size] = histogram
    if "hist" in settings.families:
        yield "hist", histogram_features(counts, top, settings)
    flat = (np.count_nonzero(counts, axis=1) == 1).nonzero()[0]
    for index in flat:
        image, lesion = divmod(index, len(results))
        _flag_single_level(results[lesion], images[image], channels[index].values, settings)
    textures = texture_features([c.levels for c in channels], [lesion.mask for lesion in lesions], top, settings)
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
