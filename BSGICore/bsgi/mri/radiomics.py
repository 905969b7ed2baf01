"""One row of features a lesion, from its phases, their subtraction and the tissue round it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import widened
from bsgi.errors import BSGIError
from bsgi.features import FeatureSettings, Lesion, extract_many
from bsgi.features.extraction import Features
from bsgi.mri.mapping import Mapped
from bsgi.mri.regions import EnhancingRegion

_RIM_MM = 5


def lesion_features(
    mapped: Mapped, regions: Sequence[EnhancingRegion], settings: FeatureSettings
) -> list[Features | BSGIError]:
    """Plain names are of the first post-contrast phase, as for one volume. The others have a prefix, and no shape."""
    phases = mapped.phases
    masks = [region.mask(phases.pre.shape) for region in regions]
    rows = extract_many([Lesion(phases.post1, mask, phases.spacing) for mask in masks], settings)
    if not (families := tuple(family for family in settings.families if family != "shape")):
        return rows
    images = {"pre": phases.pre, "late": phases.late, "subtraction": mapped.subtraction}
    for region, mask, row in zip(regions, masks, rows, strict=True):
        if isinstance(row, BSGIError):
            continue
        lesions = {name: Lesion(image, mask, phases.spacing) for name, image in images.items()}
        lesions["rim"] = Lesion(phases.post1, _rim(region, mapped), phases.spacing)
        for name, found in zip(
            lesions, extract_many(lesions.values(), replace(settings, families=families)), strict=True
        ):
            if not isinstance(found, BSGIError):  # its cells stay blank, as for a rim with no room
                row.update({f"{name}_{feature}": value for feature, value in found.items()})
    return rows


def _rim(region: EnhancingRegion, mapped: Mapped) -> np.ndarray:
    """The tissue within 5 mm of the lesion, without air."""
    phases = mapped.phases
    window = widened(region.box, np.ceil(_RIM_MM / phases.spacing).astype(int).tolist(), phases.pre.shape)
    distances = ndimage.distance_transform_edt(~region.within(window), phases.spacing)
    places = np.ix_(*(np.arange(part.start, part.stop) for part in window))
    rim = np.zeros(phases.pre.shape, bool)
    rim[window] = (distances > 0) & (distances <= _RIM_MM) & mapped.anatomy.outline.body[phases.coarse_index(places)]
    return rim
