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

_PLUS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_SALTIRE = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])
_SHORTEST_ARM, _LONGEST_ARM = 3, 8  # pixels
_WIDEST_LINE = 5
_LINE_REACH = _WIDEST_LINE // 2 + 1
# Shares of the image's white.
_DIMMEST_MARK, _MARK_CONTRAST = 0.55, 0.2


@dataclass(frozen=True, eq=False)
class Cleaned:
    grey: np.ndarray
    hidden: np.ndarray | None = None  # the pixels that were painted out
    flags: tuple[Flag, ...] = ()


def clean(image: Image, mask: np.ndarray) -> Cleaned:
    """Paint out what lies in or around `mask`. Flags name what lies in it or on its edge."""
    window = _around(mask, round(1.5 * _radius(mask)) + _LONGEST_ARM)
    grey, inside = image.pixels[window], mask[window]
    bright, colour, blobs = _brightness(image, window)
    marks, crosses = _calipers(bright)
    if not (colour.any() or crosses.any()):
        return Cleaned(image.pixels)
    flow = blobs & ~_grown(crosses, _LONGEST_ARM) if (crosses & _grown(colour, 1)).any() else colour
    flags = [DOPPLER] if (flow & inside).any() else []
    if _on_mass(crosses, inside):
        flags.append(CALIPERS)
    covered = _grown(marks | colour, 1)
    hidden, painted = np.zeros(mask.shape, bool), image.pixels.copy()
    hidden[window] = covered
    if not covered.all():
        painted[window] = grey[
            tuple(ndimage.distance_transform_edt(covered, return_distances=False, return_indices=True))
        ]
    return Cleaned(painted, hidden, tuple(flags))


def has_calipers(image: Image, mask: np.ndarray) -> bool:
    """Whether `clean` would flag calipers. It looks no farther from the mass than that needs."""
    window = _around(mask, _edge_width(mask) + 4 * _LONGEST_ARM)
    return _on_mass(_calipers(_brightness(image, window)[0])[1], mask[window])


def _radius(mask: np.ndarray) -> float:
    return math.sqrt(np.count_nonzero(mask) / math.pi)


def _edge_width(mask: np.ndarray) -> int:
    return max(round(0.2 * _radius(mask)), 6)


def _around(mask: np.ndarray, pixels: int) -> Box:
    return widened(bounds(mask), (pixels, pixels), mask.shape)


def _on_mass(crosses: np.ndarray, mask: np.ndarray) -> bool:
    return bool(crosses.any() and (crosses & _grown(mask, _edge_width(mask))).any())


def _brightness(image: Image, window: Box) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shares of the image's white, which pixels are coloured, and which of those lie in blobs."""
    bright = (image.pixels[window] / max(float(image.pixels.max()), 1e-6)).astype(np.float32, copy=False)
    colour = np.zeros(bright.shape, bool) if image.colour is None else image.colour[window]
    if not colour.any():
        return bright, colour, colour
    # Flow comes in blobs, and coloured calipers in thin lines, which count as white.
    blobs = _grown(_swept(np.minimum, colour, _LINE_REACH), _WIDEST_LINE + 2) & colour
    return np.where(colour, ~blobs, bright), colour, blobs


def _calipers(bright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin bright marks, and the centres of crosses. Without a cross, thin bright things are echoes."""
    thin = _stands_out(bright, (0, 1)) & (bright > _DIMMEST_MARK)
    reach = _LONGEST_ARM + 1
    padded, centres = (
        np.pad(bright, reach, mode="edge"),
        np.transpose(np.divmod(np.flatnonzero(_grown(thin, 1)), thin.shape[1])),
    )
    crosses, ink = np.zeros(bright.shape, bool), 1.0

    def at(places: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return padded[places[:, :1] + reach + steps[:, 0], places[:, 1:] + reach + steps[:, 1]]

    # Each gap is halfway between two arms' tips, where a blob would be bright too.
    for arms, gaps in ((_PLUS, _SALTIRE / 2), (_SALTIRE, _PLUS)):
        # Some crosses are open at the centre.
        places, dimmest = centres, at(centres, 2 * arms).min(axis=1)
        for length in range(_SHORTEST_ARM, _LONGEST_ARM + 1):
            dimmest = np.minimum(dimmest, at(places, length * arms).min(axis=1))
            places, dimmest = places[dimmest > _DIMMEST_MARK], dimmest[dimmest > _DIMMEST_MARK]
            # One gap may hold the dotted line that leads to the other caliper.
            between = np.sort(at(places, (length * gaps).astype(int)), axis=1)[:, -2]
            found = dimmest - between > _MARK_CONTRAST * (1.5 if length == _SHORTEST_ARM else 1)
            crosses[tuple(places[found].T)] = True
            ink = min(ink, float(dimmest[found].min(initial=1)))
    if not crosses.any():
        return crosses, crosses
    # Echoes lie in level lines; dots, digits and the crosses' upright arms do not.
    upright = _stands_out(bright, (1,))
    return thin & (bright > 0.85 * ink) & (upright | _grown(crosses, _LONGEST_ARM + 2)), crosses


def _stands_out(bright: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """What is brighter than its surroundings, and no wider than a line along one of `axes`."""
    opened = _swept(np.maximum, _swept(np.minimum, bright, _LINE_REACH, axes), _LINE_REACH, axes)
    return bright - opened > _MARK_CONTRAST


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
