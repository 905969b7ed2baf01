"""Features of one lesion, or of many at once."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bsgi.errors import BSGIError, InputError
from bsgi.features.batch import Features, measure_batch
from bsgi.features.lesion import Lesion
from bsgi.features.presets import Preset, preset_settings
from bsgi.features.regions import Region, prepare
from bsgi.features.settings import FeatureSettings

_BATCH_CELLS = 160_000  # enough to spread the cost of each array operation, and few enough for the processor's cache
_WAITING_CELLS = 2_000_000  # lesions are gathered up to this, to be batched with others of their size


def extract_features(
    image: np.ndarray,
    mask: np.ndarray,
    spacing: Sequence[float] | float | None = None,
    preset: Preset = "bsgi",
    bin_count: int | None = None,
    **changes: Any,
) -> Features:
    """The features of the lesion that `mask` marks in a 2D or 3D `image`, by name. NaN means undefined.

    `spacing` is in mm, in array order; without it sizes are in pixels. `preset` is a name from `PRESETS`, the path of
    a PyRadiomics parameter file or a `FeatureSettings`. `bin_count` and any other of its fields override it.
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
    waiting: dict[int, Region] = {}
    cells = 0
    for index, lesion in enumerate(lesions):
        try:
            waiting[index] = region = prepare(lesion, settings)
        except BSGIError as error:
            results[index] = type(error)(f"{f'Segment {lesion.name!r}' if lesion.name else 'The lesion'}: {error}")
            continue
        cells += region.outline.size * len(region.channels)
        if cells > _WAITING_CELLS:
            results |= _measured(waiting, settings)
            waiting, cells = {}, 0
    results |= _measured(waiting, settings)
    return [results[index] for index in range(len(results))]


def lesions_of(
    image: np.ndarray, masks: Sequence[np.ndarray], spacing: Sequence[float] | None, names: Sequence[str] = ()
) -> list[Lesion]:
    """The lesions of one image, none of which counts as background for another's ratios."""
    marked = np.any(masks, axis=0) if len(masks) > 1 else None
    names = names or [str(rank) for rank in range(1, len(masks) + 1)]
    return [
        Lesion(image, mask, spacing, name, None if marked is None else marked & (mask == 0))
        for mask, name in zip(masks, names, strict=True)
    ]


def lesion_features(
    image: np.ndarray,
    masks: Sequence[np.ndarray],
    spacing: Sequence[float] | None,
    preset: Preset = "bsgi",
    names: Sequence[str] = (),
    uptake: Sequence[Mapping[str, Any]] = (),
) -> list[Features | BSGIError]:
    """The features of each of an image's lesions. `uptake` holds their ratios, if those have been measured already."""
    lesions = lesions_of(image, masks, spacing, names)
    if uptake:
        lesions = [replace(lesion, uptake=known) for lesion, known in zip(lesions, uptake, strict=True)]
    return extract_many(lesions, preset)


def _measured(regions: dict[int, Region], settings: FeatureSettings) -> dict[int, Features]:
    return {
        index: features
        for batch in _batches(regions, settings)
        for index, features in zip(batch, measure_batch([regions[index] for index in batch], settings), strict=True)
    }


def _batches(regions: dict[int, Region], settings: FeatureSettings) -> Iterator[list[int]]:
    """Regions of one dimension and of like width, whose canvas and pairs of grey levels stay small."""
    batch: list[int] = []
    rows, widest, pairs = 0, (0, 0), 0
    for index in sorted(regions, key=lambda index: (regions[index].outline.ndim, regions[index].outline.shape[1:])):
        outline = regions[index].outline
        height, *across = (*outline.shape, 1)[:3]
        top = max(channel.histogram.size for channel in regions[index].channels.values())
        cost = top * min(top, outline.size) // 8
        wider = max(widest[0], across[0]), max(widest[1], across[1])
        full = (rows + height) * wider[0] * wider[1] + pairs + cost > _BATCH_CELLS
        if batch and (full or regions[batch[0]].outline.ndim != outline.ndim):
            yield batch
            batch, rows, wider, pairs = [], 0, (across[0], across[1]), 0
        batch.append(index)
        rows, widest, pairs = rows + height, wider, pairs + cost
    if batch:
        yield batch
