"""Outline the lesion in a box that the user has drawn."""

import numpy as np

from bsgi.core.boxes import Box
from bsgi.core.image import View
from bsgi.features.uptake.grid import brightest, largest_part
from bsgi.segmentation.outlining import segment
from bsgi.segmentation.settings import OutlineSettings


def outline_in_box(view: View, box: Box, settings: OutlineSettings, projection: str) -> np.ndarray:
    """What a click on the box's hottest spot outlines, cut off at the box. Empty if the box misses the breast."""
    search = segment(view, settings, projection=projection)
    inside = np.zeros(search.breast.grid.shape, bool)
    inside[box] = search.breast.region[box]
    if not inside.any():
        return inside
    peaks = [candidate for candidate in search.candidates if inside[candidate.spot.pixel]]
    best = peaks[0] if peaks else search.candidate_at(*brightest(search.breast.smooth, inside))
    return largest_part(best.height_map.mask(settings.contour_level) & inside)
