"""One row of features a lesion, from its phases, their subtraction and the tissue round it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import widened
from bsgi.core.flags import Flag
from bsgi.errors import BSGIError, InputError, UnsuitableError
from bsgi.features import FeatureSettings, Lesion, extract_many
from bsgi.features.extraction import Features
from bsgi.mri.given import case_regions
from bsgi.mri.loading import load_phases
from bsgi.mri.mapping import Mapped, map_exam
from bsgi.mri.regions import EnhancingRegion
from bsgi.reading.dce.finding import exam_of_case
from bsgi.reading.dce.volumes import SeriesHeader
from bsgi.tables.cases import Case

_RIM_MM = 5


def lesion_features(
    mapped: Mapped, regions: Sequence[EnhancingRegion], settings: FeatureSettings
) -> list[Features | BSGIError]:
    """Plain names are of the first post-contrast phase, as for one volume. The others have a prefix, and no shape."""
    phases, spacing = mapped.phases, mapped.phases.geometry.spacing_mm
    families = tuple(family for family in settings.families if family != "shape")
    images = {"pre": phases.pre, "late": phases.late, "subtraction": mapped.subtraction}
    if settings.like_pyradiomics:  # it would resample whole numbers as such
        images = {name: image.astype(np.float32, copy=False) for name, image in images.items()}
    rows = []
    for region in regions:
        mask = region.mask(phases.pre.shape)
        [row] = extract_many([Lesion(phases.post1, mask, spacing)], settings)
        rows.append(row)
        if isinstance(row, BSGIError) or not families:
            continue
        lesions = {name: Lesion(image, mask, spacing) for name, image in images.items()}
        lesions["rim"] = Lesion(phases.post1, _rim(region, mapped), spacing)
        for name, found in zip(
            lesions, extract_many(lesions.values(), replace(settings, families=families)), strict=True
        ):
            if not isinstance(found, BSGIError):  # its cells stay blank, as for a rim with no room
                row.update({f"{name}_{feature}": value for feature, value in found.items()})
    return rows


def case_features(case: Case, settings: FeatureSettings, measures: Sequence[str]) -> tuple[Features, SeriesHeader]:
    """Of the first lesion on a row's side, with those of its `measures` that are named; and the exam's header."""
    exam = exam_of_case(case)
    phases = load_phases(exam)
    mapped = map_exam(phases, case_regions(case, phases))
    sides = [case.side] if case.side and len(mapped.sides) > 1 else mapped.sides
    if doubts := [flag for breast in mapped.breasts if breast.side in sides for flag in breast.doubts]:
        raise UnsuitableError(f"{exam.source}: cannot tell which is the lesion: {doubts[0]}. Give its box or mask.")
    ranks = [rank for rank, row in enumerate(mapped.measurements) if row["side"] in sides]
    if not ranks:
        lacks = "no enhancing region was found" if mapped.given is None else "its mask or box holds no lesion"
        raise InputError(f"{exam.source}: {lacks}{f' on the side {case.side}' if case.side else ''}.")
    [features], row = lesion_features(mapped, [mapped.regions[ranks[0]]], settings), mapped.measurements[ranks[0]]
    if isinstance(features, BSGIError):
        raise features
    if features.objection:
        raise UnsuitableError(f"{exam.source}: {features.objection}.")
    features.update({name: np.nan if row[name] is None else row[name] for name in measures})
    if mapped.given is None or len(ranks) > 1:
        which = f"{row['volume_ml']:.1f} ml" + (f" on the side {row['side']}" if row["side"] else "")
        features.flags += (Flag("index_lesion", f"the first region by enhancement was taken as the lesion: {which}"),)
    features.flags += mapped.flags
    return features, exam.reference.header


def _rim(region: EnhancingRegion, mapped: Mapped) -> np.ndarray:
    """The tissue within 5 mm of the lesion, without air."""
    phases = mapped.phases
    window = widened(region.box, np.ceil(_RIM_MM / phases.spacing).astype(int).tolist(), phases.pre.shape)
    distances = ndimage.distance_transform_edt(~region.within(window), phases.spacing)
    places = np.ix_(*(np.arange(part.start, part.stop) for part in window))
    rim = np.zeros(phases.pre.shape, bool)
    rim[window] = (distances > 0) & (distances <= _RIM_MM) & mapped.anatomy.outline.body[phases.coarse_index(places)]
    return rim
