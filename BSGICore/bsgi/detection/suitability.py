"""Whether an image is like those that a model learnt from, judged from its pixels and their size.

Training records the range of a few plain traits, widened by a margin. Headers play no part beyond the modality, since
nobody knows what real breast cameras write in them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.core.flags import has_flag
from bsgi.core.image import View
from bsgi.detection.preparation import Tissue, field_of, field_tissue
from bsgi.learning.scaling import likely_range
from bsgi.reading.calibration import GAMMA_MODALITIES
from bsgi.reading.modality import shows_speckle

_SMALLEST_SIDE = 16
_AIR = 0.25  # of the tissue's level; where nothing is darker, the air is full of scatter or the breast fills the field
_FULL_FIELD = 0.88  # of it that is uptake; a breast that shows its whole outline leaves more empty
_MOST_LAYERING = 1.3  # counting noise has 1, at any size of the picture
_EVEN = 0.07  # a camera's own unevenness stays below this coefficient of variation


@dataclass(frozen=True)
class _Trait:
    phrase: str
    below: float | None  # the factor by which a value may fall short of the training images'; None for any
    above: float | None


_OF_THE_CAMERA = ("pixel_mm", "field_mm", "matrix_mm", "elongation")  # the others are a patient's own
# These tell a breast from a phantom, so among many images the oddest few do not set their limits.
_OF_THE_OUTLINE, _MANY = ("flatness", "outline", "straight_side"), 2000
_TRAITS = {
    "pixel_mm": _Trait("its pixels are {} mm wide", 1.6, 1.35),
    "field_mm": _Trait("its field of view is {} mm across", 1.5, 1.35),
    "matrix_mm": _Trait("its matrix, padding included, is {} mm across", 1.5, 1.3),
    "noise_growth": _Trait("it looks inverted: its bright parts are {} times as noisy as its dark ones", 2.5, None),
    "counts_per_cm2": _Trait("its tissue has {} counts per cm² and head", 3, 4),
    "tissue_cm2": _Trait("its uptake covers {} cm²", 2, 1.5),
    "tissue_share": _Trait("its uptake covers {} of the field", 2.5, None),
    "flatness": _Trait("it is nearly uniform: its darkest parts have {} of the typical value", None, 1.3),
    "gap": _Trait("its uptake floats in the field, {} of the way from the nearest edge", None, 1.25),
    "elongation": _Trait("its matrix is {} times as long as it is wide", None, 1.15),
    "outline": _Trait("its uptake is broken up, with {} times the outline of a disc", None, 1.3),
    "straight_side": _Trait(
        "its uptake lacks a straight side such as a chest wall: the longest is {} of it", 1.1, None
    ),
}


def _measure_traits(view: View, tissue: Tissue) -> dict[str, float]:
    """Those in millimetres or counts are left out where they are not known."""
    pixels = view.projection()
    area = tissue.mask.sum()
    traits = {
        "noise_growth": _noise_growth(Tissue(pixels)),
        "tissue_share": tissue.mask.mean(),
        # These two are near zero for most breasts, where a margin by a factor would be none. Hence their floors.
        "gap": max(_gap(tissue.mask), 0.2),
        "flatness": max(np.percentile(tissue.smooth, 6) / tissue.level, _AIR),
        "outline": _edge(tissue.mask).sum() / np.sqrt(4 * np.pi * area),
    }
    if spacing := view.geometry.spacing_mm:
        pixel_cm2 = np.prod(spacing) / 100
        traits |= {
            "pixel_mm": np.sqrt(np.prod(spacing)),
            "field_mm": np.multiply(tissue.mask.shape, spacing).max(),
            "matrix_mm": np.multiply(pixels.shape, spacing).max(),
            "tissue_cm2": area * pixel_cm2,
        }
        if view.are_counts:
            traits["counts_per_cm2"] = tissue.level / pixel_cm2
    return {name: float(value) for name, value in traits.items()}


def _shape_traits(view: View, tissue: Tissue) -> dict[str, float]:
    """These stand in for size where that is unknown."""
    shape = view.heads[0].shape
    # A side of half the span is straight enough, however long those in training.
    return {"elongation": max(shape) / min(shape), "straight_side": min(_straight_side(tissue.mask), 0.5)}


def learn_ranges(
    views: Iterable[View], patients: Sequence[str], without: Iterable[str] = ()
) -> dict[str, list[float | None]]:
    """For each trait, the lowest and highest value to accept; None where there is no limit."""
    tissues = ((view, field_tissue(view)) for view in views)
    measured = [_measure_traits(view, tissue) | _shape_traits(view, tissue) for view, tissue in tissues]
    ranges = {}
    for name, trait in _TRAITS.items():
        values = np.array([traits.get(name, np.nan) for traits in measured])
        if name in without or np.isnan(values).all():
            continue
        if name in _OF_THE_CAMERA:
            low, high = np.nanpercentile(values, (0.1, 99.9))
        elif name in _OF_THE_OUTLINE and len(values) >= _MANY:
            low, high = np.percentile(values, (1, 99))
        else:
            low, high = np.exp(likely_range(np.log(values)[:, None], patients)).ravel()
        ranges[name] = [trait.below and float(low / trait.below), trait.above and float(high * trait.above)]
    return ranges


def basic_objection(view: View) -> str:
    """Why no detector could judge this image; blank if one might."""
    rows, columns = view.heads[0].shape
    if view.modality not in GAMMA_MODALITIES:
        return f"its modality is {view.modality}, and a detector needs a gamma-camera image (NM)"
    if min(rows, columns) < _SMALLEST_SIDE:
        return f"it has {rows} x {columns} pixels, and at least {_SMALLEST_SIDE} a side are needed"
    for number, head in enumerate(view.heads, start=1):
        if head.max() <= max(head.min(), 0):
            return "it is blank" if len(view.heads) == 1 else f"the image of head {number} is blank"
        if -head.min() > 0.2 * head.max():
            return f"its values go down to {head.min():g}, and counts cannot be negative"
    if shows_speckle(view):
        return "it has the speckle of a sonogram, and a detector needs a gamma-camera image"
    return ""


def objection(view: View, ranges: Mapping[str, list[float | None]]) -> str:
    """Why a model with these ranges cannot judge this image; blank if it can."""
    if reason := basic_objection(view):
        return reason
    # A coloured mark or another view's uptake would be scored as if it were a lesion.
    if spoiling := [flag for flag in view.flags if has_flag([flag], "colour_pixels", "heads_differ")]:
        return spoiling[0]
    tissue = field_tissue(view)
    traits, reasons = _measure_traits(view, tissue), []
    sized = "pixel_mm" in traits and "pixel_mm" in ranges
    if not sized:  # where the size is known, a breast may lie any odd way
        traits |= _shape_traits(view, tissue)
    if (layering := _layering(tissue)) > _MOST_LAYERING:
        reasons.append(f"it is layered as a sonogram is: {layering:.1f} times as rough downwards as across")
    if traits["tissue_share"] > _FULL_FIELD and _variation(tissue) < _EVEN:
        reasons.append("it is nearly uniform, as a flood source is")
        del traits["flatness"]
    elif sized and traits["flatness"] > _AIR:  # or it may show no outline against the air at all
        del traits["flatness"], traits["outline"], traits["tissue_cm2"]
    for name, trait in _TRAITS.items():
        if name in traits and name in ranges:
            low, high = ranges[name]
            if low is not None and traits[name] < low:
                reasons.append(f"{trait.phrase.format(_rounded(traits[name]))} (the least is {_rounded(low)})")
            elif high is not None and traits[name] > high:
                reasons.append(f"{trait.phrase.format(_rounded(traits[name]))} (the most is {_rounded(high)})")
    if reasons and "pixel_mm" in ranges and "pixel_mm" not in traits:
        return f"{'; '.join(reasons[:3])}. If it is a breast view, give its pixel size as pixel_mm"
    return "; ".join(reasons[:3])


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _noise_growth(tissue: Tissue) -> float:
    """Counting noise grows with the signal. In an inverted picture the bright air is the quiet part."""
    bright = tissue.smooth > tissue.smooth.mean()
    if bright.all() or not bright.any():
        return 1.0
    least = 1e-3 * tissue.level
    return min((np.median(tissue.roughness[bright]) + least) / (np.median(tissue.roughness[~bright]) + least), 2.0)


def _layering(tissue: Tissue) -> float:
    """The median is over rows, so that a dead row of pixels is no layer."""
    inner = ndimage.minimum_filter(tissue.mask, 2 * tissue.smoothing_width + 1, mode="constant")
    if (rows := inner.sum(axis=1) >= _SMALLEST_SIDE).sum() < _SMALLEST_SIDE:
        return 1.0
    pixels = tissue.pixels.astype(np.float32)
    down, across = (np.abs(ndimage.correlate1d(pixels, [1, -2, 1], axis)).sum(axis=1, where=inner) for axis in (0, 1))
    least = 1e-3 * tissue.level
    return float(np.median((down[rows] + least) / (across[rows] + least)))


def _variation(tissue: Tissue) -> float:
    """The coefficient of variation away from the edges, beyond what noise explains."""
    inner = ndimage.minimum_filter(tissue.mask, 2 * tissue.smoothing_width + 1)
    if not inner.any():
        return np.inf
    noise = np.mean(tissue.roughness[inner] ** 2) / tissue.smoothing_width**2
    return float(np.sqrt(max(tissue.smooth[inner].var() - noise, 0)) / tissue.level)


def _gap(mask: np.ndarray) -> float:
    box = field_of(mask)
    return min(min(part.start, size - part.stop) / size for part, size in zip(box, mask.shape, strict=True))


def _edge(mask: np.ndarray) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask)


def _straight_side(mask: np.ndarray) -> float:
    """The longest stretch of the outline that a ruler can touch, as a share of the region's longest span."""
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    reach = np.argwhere(_edge(mask)) @ np.stack([np.cos(angles), np.sin(angles)])
    span = np.ptp(reach, axis=0).max() + 1
    return float((reach >= reach.max(axis=0) - max(0.012 * span, 0.9)).sum(axis=0).max() / span)
