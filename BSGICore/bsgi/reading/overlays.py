"""Find calipers and colour Doppler, and paint them out so that they do not reach the descriptors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import Box, bounds, widened
from bsgi.core.flags import Flag
from bsgi.core.image import Image

DOPPLER = Flag("doppler_in_lesion", "colour Doppler in the lesion")
CALIPERS = Flag("calipers_in_lesion", "calipers in the lesion")

# One arm's direction, the steps along it that are tested, and the steps to its sides.
_CROSSES = (
    *(((1, 0), steps, aside) for steps, aside in (((2, 3, 4), 2), ((3, 4, 5), 3), ((4, 5, 6, 7), 4))),
    *(((1, 1), steps, aside) for steps, aside in (((2, 3, 4), 2), ((4, 5, 6), 3))),
)
_LONGEST_ARM, _LINE_REACH = 8, 3  # pixels; a line is narrower than twice its reach
_ARM_CONTRAST, _MARK_CONTRAST = 0.07, 0.2  # shares of the image's white
_OVER_SPECKLE = 1.2


@dataclass(frozen=True, eq=False)
class Cleaned:
    grey: np.ndarray
    hidden: np.ndarray | None = None  # the pixels that were painted out
    flags: tuple[Flag, ...] = ()


def clean(image: Image, mask: np.ndarray) -> Cleaned:
    """Paint out what lies in or around `mask`. Flags name what lies in it or on its edge."""
    window = _around(mask, round(1.5 * _radius(mask)) + _LONGEST_ARM)
    marks, crosses, flow = _overlays(image, mask, window)
    if not marks.any():
        return Cleaned(image.pixels)
    flags = [DOPPLER] if (flow & mask[window]).any() else []
    if _on_mass(crosses, mask[window]):
        flags.append(CALIPERS)
    hidden = np.zeros(mask.shape, bool)
    hidden[window] = _grown(marks, 1)
    return Cleaned(painted_out(image.pixels, hidden), hidden, tuple(flags))


def has_calipers(image: Image, mask: np.ndarray) -> bool:
    """Whether `clean` would flag calipers. It looks no farther from the mass than that needs."""
    window = _around(mask, _edge_width(mask) + 4 * _LONGEST_ARM)
    return _on_mass(_overlays(image, mask, window)[1], mask[window])


def _radius(mask: np.ndarray) -> float:
    return math.sqrt(np.count_nonzero(mask) / math.pi)


def _edge_width(mask: np.ndarray) -> int:
    return max(round(0.2 * _radius(mask)), 6)


def _around(mask: np.ndarray, pixels: int) -> Box:
    return widened(bounds(mask), (pixels, pixels), mask.shape)


def _on_mass(crosses: np.ndarray, mask: np.ndarray) -> bool:
    return bool(crosses.any() and (crosses & _grown(mask, _edge_width(mask))).any())


def colour_blobs(colour: np.ndarray) -> np.ndarray:
    """Flow and stiffness are painted in blobs. Coloured calipers, boxes and text are thin lines."""
    return _grown(_swept(np.minimum, colour, _LINE_REACH), _LINE_REACH + 1) & colour


def painted_out(grey: np.ndarray, covered: np.ndarray) -> np.ndarray:
    """With the nearest other grey value in each covered pixel."""
    painted = grey.copy()
    if covered.any() and not covered.all():
        box = _around(covered, 1)
        nearest = ndimage.distance_transform_edt(covered[box], return_distances=False, return_indices=True)
        painted[box] = grey[box][tuple(nearest)]
    return painted


def _overlays(image: Image, mask: np.ndarray, window: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels of all marks, the centres of crosses, and the pixels of flow."""
    bright = (image.pixels[window] / max(float(image.pixels.max()), 1e-6)).astype(np.float32, copy=False)
    crosses = _crosses(bright)
    colour = flow = np.zeros(bright.shape, bool)
    if image.colour is not None and (colour := image.colour[window]).any():
        # On bright tissue a yellow cross has no contrast, and JPEG smears its colour into a small blob.
        crosses |= _crosses(colour.astype(np.float32))
        flow = colour_blobs(colour) & ~_grown(crosses, _LONGEST_ARM + 2)
    if crosses.any() and not _on_mass(crosses, mask[window]) and ndimage.label(_grown(crosses, _LONGEST_ARM))[1] < 2:
        crosses[:] = False  # calipers come in pairs, so a lone cross in the tissue is an echo
    return _ink(bright, crosses) | colour, crosses, flow


def _crosses(bright: np.ndarray) -> np.ndarray:
    """The centres of a + or an x: four arms of one ink, each brighter than what lies to either side of it.

    Contrast is judged against the speckle nearby, since real calipers are often dim and blurred. The centre is not
    tested, since some are open.
    """
    reach = _LONGEST_ARM + 4
    padded = np.pad(bright, reach, mode="edge")
    flat, width = padded.ravel(), padded.shape[1]
    crosses, first = np.zeros(padded.shape, bool), reach * width + reach
    for (down, right), steps, aside in _CROSSES:
        one, other = down * width + right, right * width - down
        # One pixel of the arm that is least like an echo leaves few places to test.
        on, *sides = (
            flat[first + steps[1] * one + side * other :][: len(flat) - 2 * first] for side in (0, aside, -aside)
        )
        places = first + np.flatnonzero(on - np.maximum(*sides) > _ARM_CONTRAST)
        places = places[(places % width >= reach) & (places % width < width - reach)]
        contrasts, inks = np.ones(len(places)), np.empty((0, len(places)))
        for along, beside in ((other, one), (-one, other), (-other, one), (one, other)):
            on, *sides = (
                flat[np.add.outer(np.multiply(steps, along), places + side * beside)] for side in (0, aside, -aside)
            )
            contrasts = np.minimum(contrasts, (on - np.maximum(*sides)).mean(axis=0))
            kept = contrasts > _ARM_CONTRAST
            places, contrasts, inks = places[kept], contrasts[kept], np.vstack([inks, on])[:, kept]
        for row, column, contrast, unevenness in zip(
            *np.divmod(places, width), contrasts, inks.std(axis=0), strict=True
        ):
            near = padded[row - reach : row + reach, column - reach : column + reach]
            speckle = np.median(np.abs(near[:, 3:] - near[:, :-3]))
            if right:  # two level lines pass through all four arms of an x, but also between them
                gaps = padded[[row - steps[1], row + steps[1]], column]
                contrast = min(contrast, padded[row + steps[1], column + steps[1]] - gaps.min())
            crosses[row, column] |= contrast > _OVER_SPECKLE * (speckle + unevenness + 0.02)
    return crosses[reach:-reach, reach:-reach]


def _ink(bright: np.ndarray, crosses: np.ndarray) -> np.ndarray:
    """The crosses, and the dots and digits that go with them. Without a cross, thin bright things are echoes."""
    if not crosses.any():
        return crosses
    ink = float(np.median(_swept(np.maximum, bright, 3)[crosses]))
    arms = _grown(crosses, _LONGEST_ARM + 1) & (bright > 0.6 * ink) & _stands_out(bright, (0, 1), _ARM_CONTRAST)
    # Echoes lie in level lines, and dots and digits do not.
    return arms | ((bright > 0.85 * ink) & _stands_out(bright, (1,), _MARK_CONTRAST))


def _stands_out(bright: np.ndarray, axes: tuple[int, ...], contrast: float) -> np.ndarray:
    """What is brighter than its surroundings, and no wider than a line along one of `axes`."""
    opened = _swept(np.maximum, _swept(np.minimum, bright, _LINE_REACH, axes), _LINE_REACH, axes)
    return bright - opened > contrast


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return _swept(np.maximum, mask, pixels)


def _swept(pick: np.ufunc, image: np.ndarray, reach: int, axes: tuple[int, ...] = (0, 1)) -> np.ndarray:
    """SciPy's minimum or maximum filter, several times faster: each pass doubles the width that is covered."""
    image = np.pad(image, [(reach * (axis in axes),) * 2 for axis in (0, 1)], mode="edge")
    for axis in axes:
        image, covered = image.swapaxes(0, axis), 1
        while step := min(covered, 2 * reach + 1 - covered):
            image, covered = pick(image[step:], image[:-step]), covered + step
        image = image.swapaxes(0, axis)
    return image
