"""The lesions that a cases table gives, as masks or boxes."""

import numpy as np

from bsgi.core.boxes import Box
from bsgi.core.image import Image
from bsgi.mri.loading import Phases
from bsgi.mri.regions import EnhancingRegion, outline_in_box


def image_of(phases: Phases, source: str) -> Image:
    """What masks and boxes lie on."""
    return Image(phases.post1, phases.geometry, source, "MR")


class BoxOutliner:
    """Gives the mask of the lesion in a box, and remembers the box, since the functional volume is counted in it."""

    def __init__(self, phases: Phases) -> None:
        self._phases = phases
        self._outlined: list[tuple[np.ndarray, EnhancingRegion]] = []

    def __call__(self, box: Box) -> np.ndarray:
        if not (region := outline_in_box(self._phases, box)):
            return np.zeros(self._phases.pre.shape, bool)
        self._outlined.append((region.mask(self._phases.pre.shape), region))
        return self._outlined[-1][0]

    def region_of(self, mask: np.ndarray) -> EnhancingRegion:
        """Of one of its own masks, or of any other."""
        return next((region for own, region in self._outlined if own is mask), None) or EnhancingRegion.of_mask(mask)
