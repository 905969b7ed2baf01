"""The size of an outlined mass, as a sonographer reports it."""

import math

import numpy as np
from scipy.spatial.distance import pdist

from bsgi.core.boxes import bounds
from bsgi.tables import Row
from bsgi.ultrasound.mass import Mass


def sizes(mass: Mass) -> Row:
    """In millimetres where the image has a pixel size, and blank otherwise. The longest diameter is in pixels too."""
    mask, spacing = mass.mask[bounds(mass.mask)], mass.image.geometry.spacing_mm
    rows = np.flatnonzero(mask.any(axis=1))
    ends = (mask.argmax(axis=1)[rows], mask.shape[1] - mask[:, ::-1].argmax(axis=1)[rows])
    edge = np.concatenate([np.column_stack([rows + 0.5, columns]) for columns in ends])
    top, bottom = ([[row, mask[at].nonzero()[0].mean() + 0.5]] for row, at in ((0, 0), (len(mask), -1)))
    edge = np.concatenate([edge, top, bottom])
    return {
        "longest_diameter_mm": spacing and float(pdist(edge * spacing).max()),
        "width_mm": spacing and mask.shape[1] * spacing[1],
        "height_mm": spacing and mask.shape[0] * spacing[0],
        "area_mm2": spacing and int(mask.sum()) * math.prod(spacing),
        "longest_diameter_px": float(pdist(edge).max()),
    }
