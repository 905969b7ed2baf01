"""What every detector offers, whichever network is inside."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bsgi.cohorts import attempt
from bsgi.core.flags import Flag, has_flag
from bsgi.core.identity import Identity
from bsgi.core.image import Geometry, View
from bsgi.detection import suitability
from bsgi.detection.occlusion import plain_occlusion
from bsgi.detection.preparation import Framing, view_digest
from bsgi.detection.quality import quality_flags
from bsgi.detection.second_opinion import ALWAYS_HIGH, DIFFUSE, EXTENSIVE, NEVER_LOW, SecondOpinion
from bsgi.detection.study import StudyView, in_studies
from bsgi.errors import InputError
from bsgi.features.uptake.repair import repaired
from bsgi.models.card import ModelCard
from bsgi.models.detection import BANDS, Detection, Occlusion
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.models.runtime import Runner, graph_runner, require_torch, scoring_device, thread_count
from bsgi.reading import Entry, entries_of_rows, group_studies
from bsgi.tables.cases import Case

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

DISAGREEMENT = 0.4  # a spread of scores that is worth a flag


class Detector(Model[View]):
    """Scores planar gamma views. `network` maps (N, 1, H, W) images from `prepare` to (N,) scores."""

    graph: ClassVar[str]  # in `models/graphs`
    method: ClassVar[str]  # of the torch network, which that graph computes

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        """Starting a card takes longer than scoring on the CPU, so `auto` takes one only for `network`."""
        super().__init__(card, arrays)
        self._arrays, self._device = arrays, device
        self._last_study: tuple[tuple[Entry, ...], dict[tuple[str, Identity], Prediction]] = (), {}
        self._on_cpu = device == "auto" or scoring_device(device) == "cpu"
        self._run = graph_runner(self.graph, self._weights()) if self._on_cpu else self._torch_runner()

    @cached_property
    def network(self) -> "nn.Module":
        """The network in torch."""
        require_torch("A model's `network`")
        return self._build().eval().requires_grad_(False)

    @property
    def device(self) -> "torch.device":
        return next(self.network.parameters()).device

    def prepare(self, counts: np.ndarray, spacing: tuple[float, ...] | None = None) -> "Tensor":
        """A (rows, columns) array and its pixel size in mm, as the (H, W) tensor that `network` sees."""
        pixels = np.asarray(counts, dtype=np.float32)
        if pixels.ndim != 2 or not pixels.size or not np.isfinite(pixels).all():
            raise InputError(f"An image must be a 2D array of finite numbers; this one has the shape {pixels.shape}.")
        view = View((pixels,), Geometry(None if spacing is None else tuple(spacing)))
        return next(self.network.parameters()).new_tensor(self._prepare(view, "single")[0])

    def read(self, case: Case | Entry) -> View:
        """An `Entry` is a row with the view's other head and its study, as other rows of its table name them."""
        return (case if isinstance(case, Entry) else entries_of_rows([case])[0]).read()

    def digest(self, given: View) -> int:
        return view_digest(given)

    def objection(self, given: View) -> str:
        reason = suitability.basic_objection(given) or suitability.objection(repaired(given), self.card.input["ranges"])
        return reason and f"Unlike the images that the model {self.card.name!r} learnt from: {reason}."

    def answer(self, given: View) -> Prediction:
        return self._prediction(given, *self.detect([given]))

    def predict(self, case: Case | Entry, *, allow_unsuitable: bool = False) -> Prediction:
        """An `Entry` that names its study is read with those views of it that the model can judge, as in `analyze`."""
        found = None
        if isinstance(case, Entry) and case.read_with:
            if self._last_study[0] is not case.read_with:
                views = [read.value for each in case.read_with if (read := attempt(each.read)).ok]
                views = [view for view in views if not self.objection(view)]
                pairs = zip(views, self.detect(views), strict=True)
                self._last_study = case.read_with, {(v.source, v.identity): self._prediction(v, d) for v, d in pairs}
            found = self._last_study[1].get((case.source, case.identity))
        return found if found and np.isfinite(found.score) else super().predict(case, allow_unsuitable=allow_unsuitable)  # type: ignore[arg-type]

    def cuts_in_card(self, cut_off: float, edges: Sequence[float], target: str = "") -> dict[str, Any]:
        return {"cut_off": cut_off, "bands": list(edges)}

    def detect(self, views: Sequence[View]) -> list[Detection]:
        """Score each view, without asking for objections. The views of one study are read together."""
        found: dict[View, Detection] = {}
        for study in group_studies(dict.fromkeys(views)):
            read = in_studies(study.items)
            plain = dict(zip(read, self._detect(read), strict=True))
            opinions = {each: _second_opinion(each, plain) for each in read}
            flagged = {each: self._flagged(each, plain[each], opinions[each]) for each in read}
            found |= {each.given: self._with_extent(each, flagged, opinions) for each in read}
        return [found[view] for view in views]

    def heatmaps(self, view: View, detection: Detection, occlusion: Occlusion | None = None) -> dict[str, np.ndarray]:
        """Each projection's map on the source grid: by occlusion if asked, or if the model has no lesion map."""
        if occlusion is None and detection.lesion_maps:
            return detection.lesion_maps
        settings, maps = occlusion or Occlusion(), {}
        for projection in view.projections():
            prepared, framing = self._prepare(view, projection)
            maps[projection] = framing.back(self._occluded(prepared, settings))
        return maps

    def heatmap_meaning(self, occlusion: Occlusion | None = None) -> str:
        return "Mean drop in score when the pixel is covered"

    def breast_score(self, detections: Sequence[Detection]) -> float:
        return float(np.mean([detection.score for detection in detections]))

    def band(self, score: float, flags: Iterable[Flag] = ()) -> str:
        """`low`, `intermediate` or `high`. The second opinion's `flags` can raise it above the score's."""
        if has_flag(flags := tuple(flags), *ALWAYS_HIGH):
            return BANDS[-1]
        return BANDS[max(int(np.searchsorted(self.card.thresholds["bands"], score)), has_flag(flags, *NEVER_LOW))]

    def _prediction(self, view: View, detection: Detection) -> Prediction:
        flags = tuple(dict.fromkeys((*view.flags, *detection.flags)))
        return Prediction(detection.score, self.band(detection.score, flags), flags)

    def _weights(self) -> Arrays:
        return self._arrays

    def _flagged(self, read: StudyView, detection: Detection, opinion: SecondOpinion | None) -> Detection:
        view = read.view
        flags = [*self.training_flags(read.given), *(flag for flag in view.flags if flag not in read.given.flags)]
        if not suitability.basic_objection(view):
            flags += [*quality_flags(view), *(opinion.doubts() if opinion else ())]
        if view.geometry.spacing_mm is None and "pixel_mm" in self.card.input["ranges"]:
            flags.append(
                Flag("size_assumed", "pixel size unknown: scored as if the image spanned a breast camera's field")
            )
        if detection.projection_spread > DISAGREEMENT:
            flags.append(Flag("projections_disagree", "the two heads give different scores"))
        if detection.flip_spread > DISAGREEMENT:
            flags.append(Flag("mirror_disagrees", "the score is unsteady: it changes when the image is flipped"))
        return replace(
            detection,
            score=float(self.recalibrated(detection.score)),
            projection_scores={
                name: float(self.recalibrated(one)) for name, one in detection.projection_scores.items()
            },
            marks=tuple(replace(mark, score=float(self.recalibrated(mark.score))) for mark in detection.marks),
            flags=tuple(flags),
        )

    def _with_extent(
        self, read: StudyView, found: dict[StudyView, Detection], opinions: dict[StudyView, SecondOpinion | None]
    ) -> Detection:
        """An intermediate breast is high if each of its views shows extensive uptake. This needs a lesion map."""
        own, views = found[read], (read, read.other_view) if read.other_view else (read,)
        flags = [flag for each in views for flag in found[each].flags]
        if not own.lesion_maps or self.band(max(found[each].score for each in views), flags) != BANDS[1]:
            return own
        said = [opinions[each] for each in views]
        if not all(each and each.is_extensive(is_alone=len(views) == 1) for each in said):
            return own
        return replace(
            own, flags=(*own.flags, DIFFUSE if all(each and each.is_diffuse() for each in said) else EXTENSIVE)
        )

    def _occluded(self, image: np.ndarray, settings: Occlusion) -> np.ndarray:
        return plain_occlusion(self._scores, image, settings, self._on_cpu, thread_count() if self._on_cpu else 1)

    def _torch_runner(self) -> Runner:
        from bsgi.models.devices import torch_runner

        return torch_runner(getattr(self.network, self.method), self.device)

    @abstractmethod
    def _build(self) -> "nn.Module": ...

    @abstractmethod
    def _scores(self, images: np.ndarray) -> np.ndarray:
        """What `network` gives, without torch."""

    @abstractmethod
    def _prepare(self, view: View, projection: str) -> tuple[np.ndarray, Framing]:
        """One projection as the network's (H, W) input, and the way back to the source grid."""

    @abstractmethod
    def _detect(self, study: Sequence[StudyView]) -> list[Detection]: ...


def _second_opinion(read: StudyView, found: dict[StudyView, Detection]) -> SecondOpinion | None:
    if not read.breast:
        return None
    own, other = (
        found[each].lesion_maps.get(each.view.main_projection) if each else None for each in (read, read.other_breast)
    )
    return SecondOpinion(read.breast, read.counterpart, own, other)
