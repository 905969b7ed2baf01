"""Descriptors of the grey values: margin, echo pattern, surrounding tissue and posterior features.

All are taken from the logarithm of brightness relative to the surroundings, so gain drops out.
"""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from bsgi.ultrasound.patch import Patch, PatchOutline, averager, blur, mean_in

_FLOOR = 0.15  # of the surroundings' brightness: keeps the logarithm from magnifying noise in the dark
_OCTAVES = (0, 1, 2, 4, 8)  # pixels of the patch
_SCALES = {"fine": (0, 1), "coarse": (2, 4)}


def echo_descriptors(patch: Patch) -> dict[str, float]:
    grey, outline = patch
    brightest = np.percentile(grey[outline.distance <= 1.2], 99)
    level = np.log(np.nan_to_num(np.clip(grey, 0, brightest) / (mean_in(grey, outline.band(0, 1.2)) + 1e-6)) + _FLOOR)
    blurred = {sigma: blur(level, sigma) for sigma in _OCTAVES}
    return (
        _levels(outline, level) | _posterior(outline, level) | _grain(outline, blurred) | _structure(outline, blurred)
    )


def _levels(outline: PatchOutline, level: np.ndarray) -> dict[str, float]:
    def mean(near: float, far: float, sector: str = "") -> float:
        return mean_in(level, outline.band(near, far) & outline.sectors[sector] if sector else outline.band(near, far))

    inner, lower, core = outline.band(-9, -0.1), outline.offsets[0] > 0, outline.band(-9, -0.2)
    inside, smooth = mean_in(level, inner), blur(level, 3)
    deviation = level - inside
    variance, skew = mean_in(deviation**2, inner), mean_in(deviation**2 * deviation, inner)
    step, contrast = mean(0, 0.15) - mean(-0.15, 0), mean(0.15, 0.5) - mean(-0.5, -0.15)
    return {
        "echo_against_surroundings": inside - mean(0.1, 0.6),
        "echo_against_front": inside - mean(0.3, 1.2, "front"),
        "echo_unevenness": math.log(0.01 + math.sqrt(mean_in((smooth - mean_in(smooth, core)) ** 2, core))),
        "echo_skewness": math.asinh(skew / (variance**1.5 + 1e-9)),
        "echo_rise_with_depth": mean_in(level, inner & lower) - mean_in(level, inner & ~lower),
        "echo_rim_against_core": mean(-0.25, -0.05) - mean(-9, -0.3),
        "margin_abruptness": math.atan2(step, abs(contrast) + 0.03),
        "margin_bright_sides": mean(0, 0.14, "sides") - mean(0.2, 0.45, "sides"),
        **{f"tissue_halo_{name}": mean(0.1, 0.45, name) - mean(0.7, 1.3, name) for name in outline.sectors},
        "posterior_wall": mean(0, 0.35, "back") - mean(0, 0.35, "front"),
    }


def _posterior(outline: PatchOutline, level: np.ndarray) -> dict[str, float]:
    """The column under the mass, against tissue at the same depth on both sides of it."""
    rows, columns = (np.flatnonzero(outline.mass.any(axis=axis)) for axis in (1, 0))
    level, seen = level[rows[-1] + 3 :], outline.seen[rows[-1] + 3 :]
    beside_centre = np.abs(np.arange(level.shape[1]) - columns.mean())
    under, beside = seen & (beside_centre < 0.35 * len(columns)), seen & (beside_centre > len(columns) / 2 + 3)
    behind = mean_in(level, under)
    streaks = blur((level * seen).sum(axis=0) / np.maximum(seen.sum(axis=0), 1), 2)[under.any(axis=0)]
    return {
        "posterior_against_sides": behind - mean_in(level, beside),
        "posterior_streaks": math.log(0.02 + streaks.std()) if streaks.size else math.nan,
    }


def _grain(outline: PatchOutline, blurred: dict[int, np.ndarray]) -> dict[str, float]:
    """Each octave of detail against the next. Speckle has a size of its own, so it looks finer in a larger mass."""
    octaves = [(finer - coarser) ** 2 for finer, coarser in pairwise(blurred.values())]
    found: dict[str, float] = {}
    for heading, region in (("echo", outline.band(-9, -0.1)), ("tissue", outline.band(0.2, 1.2))):
        power = [math.log(mean_in(octave, region) + 1e-7) for octave in octaves]
        found |= {f"{heading}_grain_{at + 1}": finer - coarser for at, (finer, coarser) in enumerate(pairwise(power))}
    return found


def _structure(outline: PatchOutline, blurred: dict[int, np.ndarray]) -> dict[str, float]:
    """How echoes are arranged in each region. Benign masses lie within the tissue's layers; cancers cut across them."""
    names, averaging = _regions(outline)
    found: dict[str, float] = {}
    for scale, sigmas in _SCALES.items():
        first, second = (_local_structure(outline, blurred[sigma]) for sigma in sigmas)
        for measure in first:
            means = (averaging @ (first[measure] + second[measure]).ravel() / 2).tolist()
            found |= {f"{name.format(measure)}_{scale}": mean for name, mean in zip(names, means, strict=True)}
    return found


@lru_cache(maxsize=1)  # training shows one outline under several scanners
def _regions(outline: PatchOutline) -> tuple[list[str], np.ndarray]:
    regions = {
        "echo_{}_core": outline.band(-9, -0.3),
        "echo_{}_whole": outline.band(-9, -0.1),
        "margin_{}_inside": outline.band(-0.25, 0),
        "margin_{}_edge": outline.band(-0.12, 0.12),
        "margin_{}_outside": outline.band(0, 0.25),
        **{f"margin_{{}}_{name}": outline.band(-0.2, 0.2) & sector for name, sector in outline.sectors.items()},
        "tissue_{}_near": outline.band(0.25, 0.7),
        "tissue_{}_far": outline.band(0.7, 1.5),
        "tissue_{}_front": outline.band(0.2, 0.8) & outline.sectors["front"],
        "tissue_{}_sides": outline.band(0.2, 0.8) & outline.sectors["sides"],
        "posterior_{}_back": outline.band(0.2, 0.8) & outline.sectors["back"],
    }
    return list(regions), averager(list(regions.values()))


def _local_structure(outline: PatchOutline, level: np.ndarray) -> dict[str, np.ndarray]:
    down, across = np.gradient(level)
    (down_down, down_across), across_across = np.gradient(down), np.gradient(across, axis=1)
    energy = down**2 + across**2 + 1e-12
    outward = down * outline.normal[0] + across * outline.normal[1]
    level_lines, upright_lines = down_down**2, across_across**2
    curvature = level_lines + upright_lines + 2 * down_across**2 + 1e-12
    return {
        "layering": (level_lines - upright_lines) / curvature,  # 1 for level lines, -1 for upright ones
        "alignment": 2 * outward**2 / energy - 1,  # 1 for lines along the outline, -1 for lines that cross it
        "contrast": np.log(energy + 1e-6),
        "brightening": outward / np.sqrt(energy),  # 1 where it gets brighter away from the mass
    }
