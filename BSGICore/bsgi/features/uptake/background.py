"""The normal tissue that a lesion's uptake is compared with."""

import numpy as np

from bsgi.core.boxes import bounds
from bsgi.features.uptake.breast import EDGES, Breast
from bsgi.features.uptake.masks import largest_part

SKIN_MM = 10.0
WALL_MM = 10.0
WALL_EXCESS = 1.15  # over the tissue further out, for uptake that runs on from the chest wall to be part of it
LESION_MARGIN_MM = 8.0
REGION_RADIUS_MM = 5.0
MIN_PIXELS = 12


def normal_tissue(breast: Breast) -> np.ndarray:
    """The breast without the chest wall and the skin's fall-off. For a source in air, the rest of the field."""
    if breast.is_source_in_air:
        rest = np.zeros(breast.grid.shape, bool)
        rest[breast.field] = ~breast.region[breast.field]
        return rest
    inner = breast.region & (breast.from_skin > min(SKIN_MM, breast.from_skin.max() / 3))
    return largest_part(inner & ~_chest_wall(breast, inner)) if breast.wall else inner


def background_region(breast: Breast, lesions: np.ndarray) -> np.ndarray:
    return normal_tissue(breast) & ~breast.grid.grow(lesions, max(LESION_MARGIN_MM, 1.5 * max(breast.grid.mm)))


def _chest_wall(breast: Breast, inner: np.ndarray) -> np.ndarray:
    """A fixed band, and what stays bright without a break from the edge of the field: wall and pectoral muscle."""
    axis, sense = EDGES[breast.wall]
    near = breast.from_wall < 0.4 * breast.length
    wall = breast.from_wall < min(WALL_MM, 0.2 * breast.length)
    if (inner & ~near).any():
        # Each line is judged by its own level further out, or a breast that is thick in the middle would be all wall.
        midway = np.abs(breast.from_wall / breast.length - 0.45) < 0.15
        further = breast.smooth.min(axis, keepdims=True, where=midway, initial=breast.smooth.max())
        bright = breast.smooth > WALL_EXCESS * np.maximum(further, np.median(breast.smooth[inner & ~near]))
        outward = (slice(None),) * axis + (slice(None, None, sense),)
        wall |= near & np.logical_and.accumulate((bright | wall)[outward], axis=axis)[outward]
    return wall


def three_regions(breast: Breast, background: np.ndarray) -> list[np.ndarray]:
    """A disc where there is most room in each third of the background, from the chest wall to the nipple."""
    grid, window = breast.grid, bounds(background)
    within = np.nonzero(background[window])
    rows, columns = within[0] + window[0].start, within[1] + window[1].start
    order = np.argsort(breast.wall_distance((rows, columns)) if breast.wall else rows, kind="stable")
    room = grid.depth_inside(np.pad(background[window], 1))[1:-1, 1:-1][within]
    middles = [third[len(third) // 4 : len(third) - len(third) // 4] for third in np.array_split(order, 3)]
    centres = [middle[room[middle].argmax()] for middle in middles]
    return [background & grid.disc((rows[at], columns[at]), max(REGION_RADIUS_MM, *grid.mm)) for at in centres]
