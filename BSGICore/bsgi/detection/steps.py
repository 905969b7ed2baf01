"""The steps that follow scoring, for each view: heatmaps, outlines with their measurements, and features."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from bsgi.cohorts import Outcome, attempt
from bsgi.core.flags import Flag
from bsgi.detection.scoring import ScoredView
from bsgi.errors import BSGIError, InputError, UnsuitableError
from bsgi.features import Lesion, extract_many, lesions_of, preset_settings
from bsgi.features.settings import SETTINGS_COLUMN, settings_cell
from bsgi.reading import Entry, UserOutline, View
from bsgi.reading.scan_area import without_margins
from bsgi.segmentation import Breast, Measurements, OutlineSettings, measure, segment
from bsgi.segmentation.boxed import outline_in_box
from bsgi.tables import Row
from bsgi.visits.modality import Visit
from bsgi.visits.options import Options


@dataclass(frozen=True, eq=False)
class Findings:
    """All that was found in one view."""

    entry: Entry
    view: View
    scored: ScoredView
    projection: str  # that is outlined
    heatmaps: dict[str, np.ndarray] = field(default_factory=dict)
    masks: list[np.ndarray] = field(default_factory=list)
    outline: str = ""  # automatic, or the origin of the user's; blank if the view was not outlined
    given: list[UserOutline] = field(default_factory=list)  # of each mask, if they are the user's
    measured: Measurements | None = None
    features: list[tuple[Row, tuple[Flag, ...]]] = field(default_factory=list)  # of each mask

    @cached_property
    def shown(self) -> View | None:
        """The pixels that outputs may hold. None for an image that was not analysed, which could be anything."""
        return without_margins(self.view, self.masks) if self.scored.status == "ok" or self.measured else None


def outline_settings(options: Options) -> OutlineSettings:
    try:
        return OutlineSettings(options.method, **options.outline)  # type: ignore[arg-type]
    except TypeError as error:
        raise InputError(f"The outlining constants {options.outline} cannot be used: {error}") from error


def find(entry: Entry, view: View, scored: ScoredView, visit: Visit) -> Findings:
    """An error in a step is this view's alone, and the steps before it keep their results."""
    found = Findings(entry, view, scored, visit.options.projection if len(view.heads) > 1 else view.main_projection)
    # The user's own outlines need no model, so they are measured even on a gamma image that the model cannot judge.
    is_marked = scored.status == UnsuitableError.status and view.modality == "NM" and entry.marks
    for step in (_with_heatmaps, _with_outlines) if scored.status == "ok" or is_marked else ():
        if not (outcome := attempt(step, found, visit)).ok:
            return _failed(found, outcome)
        found = outcome.value
    return found


def _failed(found: Findings, outcome: Outcome) -> Findings:
    return replace(found, scored=replace(found.scored, status=outcome.status, reason=outcome.reason))


def _with_heatmaps(found: Findings, visit: Visit) -> Findings:
    if "heatmap" not in visit.options.steps or not (visit.model and found.scored.detection):
        return found
    heatmaps = visit.model.load().heatmaps(found.view, found.scored.detection, visit.options.occlusion)
    return replace(found, heatmaps=heatmaps)


def _with_outlines(found: Findings, visit: Visit) -> Findings:
    view, detection = found.view, found.scored.detection
    is_corrected = visit.corrected_outlines(found.entry) is not None
    if "segment" not in visit.options.steps and not is_corrected:
        return found
    settings = outline_settings(visit.options)
    in_box = partial(outline_in_box, view, settings=settings, projection=found.projection)
    if (given := visit.user_outlines(found.entry, view, in_box)) is not None:
        masks, origin = [each.mask for each in given], "corrected" if is_corrected else "given"
        measured = measure(Breast(view, found.projection), masks)
        return replace(found, masks=masks, outline=origin, given=given, measured=measured)
    # Asking for occlusion changes the picture only: a model's own lesion map still places the outlines.
    heatmap = None if detection and detection.lesion_maps else found.heatmaps.get(found.projection)
    try:
        search = segment(view, settings, projection=found.projection, detection=detection, heatmap=heatmap)
        return replace(found, masks=search.masks, outline="automatic", measured=measure(search.breast, search.masks))
    except UnsuitableError as error:
        if not detection:
            raise
        flags = (*found.scored.flags, Flag("not_outlined", f"not outlined: {error}"))
        return replace(found, scored=replace(found.scored, flags=flags))


def with_features(findings: list[Findings], visit: Visit) -> list[Findings]:
    """The lesions of all views are measured together, which is much faster. An error is still one view's."""
    if "features" not in visit.options.steps:
        return findings
    if (outcome := attempt(_measured_together, findings, visit)).ok:
        return outcome.value
    if len(findings) > 1:
        return [with_features([found], visit)[0] for found in findings]
    return [_failed(findings[0], outcome)]


def _measured_together(findings: list[Findings], visit: Visit) -> list[Findings]:
    settings, lesions = preset_settings(visit.options.preset), [_lesions(found) for found in findings]
    features = (
        ({}, (Flag("no_features", f"no features: {values}"),))
        if isinstance(values, BSGIError)
        else ({**values, SETTINGS_COLUMN: settings_cell(settings)}, values.flags)
        for values in extract_many(chain(*lesions), settings)
    )
    return [
        replace(found, features=[next(features) for _ in own]) for found, own in zip(findings, lesions, strict=True)
    ]


def _lesions(found: Findings) -> list[Lesion]:
    if not (found.masks and found.measured):
        return []
    pixels = found.measured.uptake.breast.counts.astype(np.float32)
    return lesions_of(pixels, found.masks, found.view.geometry.spacing_mm, uptake=found.measured.lesions)
