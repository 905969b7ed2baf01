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
    "network": "Overall look",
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

NETWORK = "network_malignancy"
# A network's outline is smoother than a radiologist's, so its impression of the mass is added with the first number as
# its weight. Under the second number the heading's first word does not apply, and above the third it does.
_ON_PROPOSALS = {"shape": (0.28, -0.7, -0.2), "margin": (0.55, -0.9, -0.2)}
UNSUPPORTED = "indeterminate"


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


def supported_findings(given: Mapping[str, float], proposed: Mapping[str, float], are_alike: bool) -> dict[str, str]:
    """As `findings`, without a word for shape or margin that may only be the smoothness of whoever drew the outline.

    `proposed` describes the network's outline of the same mass, and `are_alike` says that the given one is no other.
    """
    words = findings(given)
    for heading, (weight, low, high) in _ON_PROPOSALS.items():
        suspicious, index = next(iter(indices(proposed, heading).items()))
        index += weight * proposed[NETWORK]
        if words[heading] == suspicious:
            continue
        if index > high:
            words[heading] = suspicious if are_alike else UNSUPPORTED
        elif index > low and are_alike:
            words[heading] = UNSUPPORTED
    return words


def _word(strengths: dict[str, float], usual: str) -> str:
    otherwise = "not seen" if all(map(math.isnan, strengths.values())) else usual
    return next((word for word, strength in strengths.items() if strength > 0), otherwise)
