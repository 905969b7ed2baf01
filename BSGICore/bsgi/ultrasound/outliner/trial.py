"""How a network does on an outlined mass that it has not learnt from, and what the classifier learns from that."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, bounds
from bsgi.statistics import dice
from bsgi.ultrasound.description import MassDescription
from bsgi.ultrasound.finder import Finder
from bsgi.ultrasound.mass import Mass, describe, is_large_enough
from bsgi.ultrasound.outliner.windows import Window
from bsgi.ultrasound.screen import Screen
from bsgi.ultrasound.variations import variations

_LOOSEST = 0.15
SAME_MASS = 0.3  # the Dice from which an outline counts as having found a mass


@dataclass(frozen=True, eq=False)
class HeldOutMass:
    """Each row of values is a `MassDescription.blended`."""

    overlaps: dict[str, float]  # the Dice, by prompt
    versions: np.ndarray  # (2, versions, values): for the given outline, and for the network's, each with its changes
    found: np.ndarray  # (masses, values) with no prompt


def validate_on(finder: Finder, screen: Screen, mass: Mass, rng: np.random.Generator) -> HeldOutMass:
    found = [each.mask for each in finder.search(screen) if each.strength >= finder.least_strength]
    boxed = finder.in_box(mass.image, loose_box(mass.mask, rng))
    clicked = finder.at_point(mass.image, some_click(mass.mask, rng))
    masks = {"unprompted": np.any([*found, np.zeros_like(boxed)], axis=0), "box": boxed, "click": clicked}

    def values(outlined: Mass) -> np.ndarray:
        return np.array(list(MassDescription.of(outlined, screen, finder).blended.values()))

    given, rows = values(mass), [values(replace(mass, mask=mask)) for mask in found]
    hits = [row for row, mask in zip(rows, found, strict=True) if dice(mask, mass.mask) > 0.5]
    own = hits[0] if hits else values(mass.redrawn(boxed)) if is_large_enough(boxed) else given
    changed = np.array([list(describe(each).values()) for each in variations(mass.patch, rng)])
    moves = np.pad(changed - list(mass.descriptors.values()), ((0, 0), (0, 1)))
    return HeldOutMass(
        {prompt: dice(mask, mass.mask) for prompt, mask in masks.items()},
        np.array([[first, *(first + moves), second] for first, second in ((given, own), (own, given))]),
        np.reshape(rows, (-1, len(given))),
    )


def loose_box(mask: np.ndarray, rng: np.random.Generator) -> Box:
    """As a user might draw it: each side up to 15% of the box's length too far out."""
    return Window.of(mask).loosened(rng.uniform(0, _LOOSEST, 4)).slices(mask.shape)


def some_click(mask: np.ndarray, rng: np.random.Generator) -> list[float]:
    """Anywhere in the inner half of the mass."""
    box = bounds(mask)
    depth = ndimage.distance_transform_cdt(np.pad(mask[box], 1))[1:-1, 1:-1]
    return (rng.choice(np.argwhere(2 * depth > depth.max())) + [side.start for side in box]).tolist()
