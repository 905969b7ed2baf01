"""What every detector offers, whichever network is inside."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bsgi.core.flags import Flag
from bsgi.core.image import Geometry, View
from bsgi.detection import suitability
from bsgi.detection.occlusion import plain_occlusion
from bsgi.detection.preparation import Framing, view_digest
from bsgi.detection.quality import quality_flags
from bsgi.errors import InputError
from bsgi.models.card import ModelCard
from bsgi.models.detection import BANDS, Detection, Occlusion
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.models.runtime import Runner, graph_runner, require_torch, scoring_device, thread_count
from bsgi.reading import Entry, entries_of_rows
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
        self._on_cpu = device == "auto" or scoring_device(device) == "cpu"
        self._run = graph_runner(self.graph, arrays) if self._on_cpu else self._torch_runner()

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
        reason = suitability.objection(given, self.card.input["ranges"])
        return reason and f"Unlike the images that the model {self.card.name!r} learnt from: {reason}."

    def answer(self, given: View) -> Prediction:
        (detection,) = self.detect([given])
        return Prediction(detection.score, self.band(detection.score), (*given.flags, *detection.flags))

    def detect(self, views: Sequence[View]) -> list[Detection]:
        """Score each view, without asking for objections. A view's result never depends on the others."""
        return [self._flagged(view) for view in views]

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

    def band(self, score: float) -> str:
        return BANDS[int(np.searchsorted(self.card.thresholds["bands"], score))]

    def _flagged(self, view: View) -> Detection:
        detection = self._detect(view)
        flags = [*self.training_flags(view), *(() if suitability.basic_objection(view) else quality_flags(view))]
        if view.geometry.spacing_mm is None and "pixel_mm" in self.card.input["ranges"]:
            flags.append(
                Flag("size_assumed", "pixel size unknown: scored as if the image spanned a breast camera's field")
            )
        if detection.projection_spread > DISAGREEMENT:
            flags.append(Flag("projections_disagree", "projections disagree"))
        if detection.flip_spread > DISAGREEMENT:
            flags.append(Flag("mirror_disagrees", "score changes when the image is mirrored"))
        return replace(detection, flags=tuple(flags))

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
    def _detect(self, view: View) -> Detection: ...
