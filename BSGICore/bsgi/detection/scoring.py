"""Scores and heatmaps of views in memory. The panel and the command both get their numbers here."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsgi.cohorts import Outcome, attempt
from bsgi.core.flags import Flag, has_flag
from bsgi.core.identity import Identity
from bsgi.core.progress import Progress, Update, silent
from bsgi.detection.second_opinion import ALWAYS_HIGH, NEVER_LOW
from bsgi.errors import UnsuitableError
from bsgi.models import ModelCard
from bsgi.models.chosen import ChosenModel
from bsgi.models.detection import Detection, Occlusion
from bsgi.reading import View, group_studies
from bsgi.tables import Row
from bsgi.visits.options import Options
from bsgi.visits.results import BreastResult

_LEAST_DROP = 0.05  # a smaller drop in score is never drawn as if it were strong


@dataclass(frozen=True, eq=False)
class ScoredView:
    status: str = "ok"
    reason: str = ""
    flags: tuple[Flag, ...] = ()
    detection: Detection | None = None
    band: str = ""

    @property
    def score(self) -> float | None:
        return self.detection.score if self.detection else None


@dataclass(frozen=True, eq=False)
class StudyScores:
    views: list[ScoredView]  # in the order given
    breast_results: list[BreastResult]
    card: ModelCard
    heatmap_meaning: str

    @property
    def breasts(self) -> list[Row]:
        """As in `breasts.csv`."""
        return [breast.row() for breast in self.breast_results]


@dataclass(frozen=True, eq=False)
class Heatmaps:
    index: int  # of the view
    maps: dict[str, np.ndarray]  # by projection, on the source's grid


def analyze_study(
    views: Sequence[View], settings: Options | None = None, progress: Progress = silent
) -> Iterator[StudyScores | Heatmaps]:
    """Yield the scores, and then each scored view's heatmaps as they are finished."""
    settings = settings or Options()
    progress(Update("Scoring", 0, len(views)))
    model = ChosenModel.find(settings.model, settings.device)
    scores = score_views(views, model, settings)
    yield scores
    scored = {index: each.detection for index, each in enumerate(scores.views) if each.detection}
    for done, (index, detection) in enumerate(scored.items() if "heatmap" in settings.steps else ()):
        progress(Update("Heatmaps", done, len(scored)))
        yield Heatmaps(index, model.load().heatmaps(views[index], detection, settings.occlusion))


def score_study(views: Sequence[View], settings: Options | None = None) -> StudyScores:
    """Score each view and each breast. A view that cannot be scored gets a status and a reason instead."""
    settings = settings or Options()
    return score_views(views, ChosenModel.find(settings.model, settings.device), settings)


def score_views(views: Sequence[View], model: ChosenModel, settings: Options) -> StudyScores:
    if model.card.task != "detector":
        raise UnsuitableError(f"The model {model.card.name!r} is for {model.card.task}, not for planar gamma views.")
    detector = model.load()
    outcomes = {view: attempt(detector.admit, view, settings.allow_unsuitable) for view in views}
    outcomes |= _scored({view: each.value for view, each in outcomes.items() if each.ok}, detector)
    scored = [
        outcomes[view].value
        if outcomes[view].ok
        else ScoredView(outcomes[view].status, outcomes[view].reason, view.flags)
        for view in views
    ]
    by_view = dict(zip(views, scored, strict=True))
    breasts = [
        _breast(identity, {view: by_view[view] for view in breast}, detector) for identity, breast in breasts_of(views)
    ]
    return StudyScores(scored, breasts, model.card, detector.heatmap_meaning(settings.occlusion))


def breasts_of(views: Sequence[View]) -> Iterator[tuple[Identity, list[View]]]:
    for study in group_studies(views):
        for breast in study.breasts.values():
            yield breast[0].identity._replace(study=study.study, phase=study.phase, view=""), breast


def heatmap_top(detection: Detection, occlusion: Occlusion | None, maps: Iterable[np.ndarray]) -> float:
    """Where a view's colour scale should end: at 1 for a lesion map, and else at the largest drop in score."""
    if occlusion is None and detection.lesion_maps:
        return 1.0
    return max([_LEAST_DROP, *(float(each.max()) for each in maps)])


def _scored(admitted: dict[View, tuple[Flag, ...]], detector: Any) -> dict[View, Outcome]:
    """Read together. A view that the model cannot judge, or that makes it fail, has no say in the others' scores."""
    sound = [view for view, flags in admitted.items() if not has_flag(flags, "unsuitable")]
    together = attempt(detector.detect, sound)
    found = dict(zip(sound, together.value, strict=True)) if together.ok else {}
    return {view: attempt(_score_view, view, flags, found.get(view), detector) for view, flags in admitted.items()}


def _score_view(view: View, admitted: tuple[Flag, ...], detection: Detection | None, detector: Any) -> ScoredView:
    detection = detection or detector.detect([view])[0]
    if not np.isfinite(detection.score):
        raise UnsuitableError("The network gives no number for this image.")
    flags = tuple(dict.fromkeys((*admitted, *view.flags, *detection.flags)))
    reason = f"Scored on request, though {admitted[0]}" if has_flag(admitted, "unsuitable") else ""
    return ScoredView("ok", reason, flags, detection, detector.band(detection.score, flags))


def _breast(identity: Identity, views: dict[View, ScoredView], detector: Any) -> BreastResult:
    detections = [each.detection for each in views.values() if each.detection]
    score = detector.breast_score(detections) if detections else None
    undated = [(view.view, each.band) for view, each in views.items() if view.view and not (view.study or view.date)]
    flags = []
    if len(dict(undated)) < len(undated):
        flags.append(Flag("view_repeated", "a view is repeated: if these are different visits, give each a `study`"))
    if len(dict(undated)) < len(set(undated)):  # repeats in different bands: their mean may be true of neither visit
        score = None
    if any(has_flag(each.flags, "unsuitable") for each in views.values()):
        flags.append(Flag("unsuitable", "unsuitable: a view was scored on request only"))
    if unscored := len(views) - len(detections):
        flags.append(Flag("views_not_scored", f"{unscored} of {len(views)} views not scored"))
    if {"low", "high"} <= {each.band for each in views.values()}:
        flags.append(Flag("views_disagree", "views disagree"))
    raising = (*NEVER_LOW, *ALWAYS_HIGH)
    doubts = {flag.code: flag for each in views.values() for flag in each.flags if flag.code in raising}
    flags += doubts.values()
    band = "" if score is None else detector.band(score, flags)
    return BreastResult(identity, score, band, tuple(flags), {"views": len(detections)})
