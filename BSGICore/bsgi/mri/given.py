"""The lesions that a cases table gives, as masks or boxes."""

import numpy as np

from bsgi.core.boxes import Box
from bsgi.core.image import Image
from bsgi.errors import InputError
from bsgi.mri.loading import Phases
from bsgi.mri.regions import EnhancingRegion, outline_in_box
from bsgi.reading import read_segments
from bsgi.reading.marks import Mark, marked_outlines
from bsgi.tables.cases import Case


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


def case_regions(case: Case, phases: Phases) -> list[EnhancingRegion] | None:
    """Those of a row's mask, or of the segment of it that the row names, or of its box. None if it has neither."""
    image, outliner = image_of(phases, str(case.image or case.where)), BoxOutliner(phases)
    if case.mask and (name := case.text("segment")):
        segments = {segment.name: segment.mask for segment in read_segments(case.mask, image) if segment.mask.any()}
        if name not in segments:
            raise InputError(f"{case.mask} has no segment {name!r}, only {', '.join(map(repr, segments)) or 'none'}.")
        return [EnhancingRegion.of_mask(segments[name])]
    if not (case.mask or case.box):
        return None
    return [outliner.region_of(each.mask) for each in marked_outlines([Mark(case.mask, case.box)], image, outliner)]
