"""Descriptors in the words of the BI-RADS lexicon.

Each cut-off gives its word as often as the radiologist of BrEaST did. The words explain; they do not enter the score.
"""

import math
from collections.abc import Mapping

# By the first word of a descriptor's name.
HEADINGS = {
    "shape": "Shape",
    "orientation": "Orientation",
    "margin": "Margin",
    "echo": "Echo pattern",
    "posterior": "Posterior features",
    "tissue": "Surrounding tissue",
}
# For each heading, the first word whose index is positive; the last word otherwise. An index is a constant plus
# weighted descriptors.
_RULES: dict[str, tuple[dict[str, tuple[float, dict[str, float]]], str]] = {
    "shape": ({"irregular": (3.06, {"shape_wobble": 1}), "round": (0.13, {"orientation_elongation": -1})}, "oval"),
    "orientation": ({"not parallel": (0, {"orientation_depth_to_width": 1})}, "parallel"),
    "margin": (
        {"not circumscribed": (4.14, {"shape_wobble": 1, "margin_layering_inside_coarse": -4.6})},
        "circumscribed",
    ),
    "echo": (
        {
            "anechoic": (-1.07, {"echo_against_surroundings": -1}),
            "hyperechoic": (-0.05, {"echo_against_surroundings": 1}),
            "isoechoic": (0.13, {"echo_against_surroundings": 1}),
            "heterogeneous": (6.43, {"echo_contrast_core_fine": 1, "echo_brightening_whole_coarse": -3.6}),
        },
        "hypoechoic",
    ),
    "posterior": (
        {
            "shadowing": (-0.27, {"posterior_against_sides": -1, "posterior_alignment_back_coarse": -2}),
            "enhancement": (-0.32, {"posterior_against_sides": 1}),
        },
        "no posterior features",
    ),
}


def heading_of(descriptor: str) -> str:
    return descriptor.partition("_")[0]


def indices(descriptors: Mapping[str, float], heading: str) -> dict[str, float]:
    """How strongly each of a heading's words applies; NaN if that cannot be seen."""
    return {
        word: constant + sum(weight * descriptors[name] for name, weight in weights.items())
        for word, (constant, weights) in _RULES[heading][0].items()
    }


def findings(descriptors: Mapping[str, float]) -> dict[str, str]:
    """A word for each heading that has words, or `not seen`."""
    return {heading: _word(indices(descriptors, heading), usual) for heading, (_, usual) in _RULES.items()}


def _word(strengths: dict[str, float], usual: str) -> str:
    otherwise = "not seen" if all(map(math.isnan, strengths.values())) else usual
    return next((word for word, strength in strengths.items() if strength > 0), otherwise)
