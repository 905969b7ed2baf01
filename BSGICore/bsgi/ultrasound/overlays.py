"""Calipers and colour Doppler: naming them, and painting them out so that they do not reach the descriptors."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from bsgi.boxes import bounds, widened
from bsgi.reading.image import Image

DOPPLER = "colour Doppler in the lesion"
CALIPERS = "calipers in the lesion"

_PLUS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_SALTIRE = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)])
_SHORTEST_ARM, _LONGEST_ARM = 3, 8  # pixels
_WIDEST_LINE = 5
# Shares of the image's white.
_DIMMEST_MARK, _MARK_CONTRAST = 0.55, 0.2


@dataclass(frozen=True, eq=False)
class Cleaned:
    grey: np.ndarray
    hidden: np.ndarray | None = None  # the pixels that were painted out
    flags: tuple[str, ...] = ()


def clean(image: Image, mask: np.ndarray) -> Cleaned:
    """Paint out what lies in or around `mask`. Flags name what lies in it or on its edge."""
    radius = math.sqrt(np.count_nonzero(mask) / math.pi)
    window = widened(bounds(mask), [round(1.5 * radius) + _LONGEST_ARM] * 2, mask.shape)
    grey, inside = image.pixels[window], mask[window]
    colour = np.zeros(grey.shape, bool) if image.colour is None else image.colour[window]
    # Flow comes in blobs, and coloured calipers in thin lines, which count as white.
    blobs = (
        _grown(ndimage.minimum_filter(colour, _WIDEST_LINE + 2), _WIDEST_LINE + 2) & colour if colour.any() else colour
    )
    bright = np.where(colour, ~blobs, grey / max(float(image.pixels.max()), 1e-6))
    marks, crosses = _calipers(bright.astype(np.float32))
    if not (colour.any() or crosses.any()):
        return Cleaned(image.pixels)
    flow = blobs & ~_grown(crosses, _LONGEST_ARM) if (crosses & _grown(colour, 1)).any() else colour
    flags = (DOPPLER,) * bool((flow & inside).any())
    flags += (CALIPERS,) * bool((crosses & _grown(inside, max(round(0.2 * radius), 6))).any())
    covered = _grown(marks | colour, 1)
    hidden, painted = np.zeros(mask.shape, bool), image.pixels.copy()
    hidden[window] = covered
    if not covered.all():
        painted[window] = grey[
            tuple(ndimage.distance_transform_edt(covered, return_distances=False, return_indices=True))
        ]
    return Cleaned(painted, hidden, flags)


def _calipers(bright: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin bright marks, and the centres of crosses. Without a cross, thin bright things are echoes."""
    relief = bright - ndimage.grey_opening(bright, size=(_WIDEST_LINE + 2,) * 2)
    thin = (relief > _MARK_CONTRAST) & (bright > _DIMMEST_MARK)
    reach = _LONGEST_ARM + 1
    padded, centres = np.pad(bright, reach, mode="edge"), np.argwhere(_grown(thin, 1))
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
    upright = bright - ndimage.grey_opening(bright, size=(1, _WIDEST_LINE + 2)) > _MARK_CONTRAST
    return thin & (bright > 0.85 * ink) & (upright | _grown(crosses, _LONGEST_ARM + 2)), crosses


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * pixels + 1)
