"""Recipe `thesis`: every projection is scored on its own, as it is and mirrored, and the scores are averaged."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bsgi.core.image import View
from bsgi.detection.detector import Detector
from bsgi.detection.occlusion import occlusion_map
from bsgi.detection.preparation import Framing, thesis_framing, thesis_input
from bsgi.detection.study import StudyView
from bsgi.features.uptake.repair import repaired
from bsgi.models.detection import Detection, Occlusion
from bsgi.models.runtime import has_torch

if TYPE_CHECKING:
    from bsgi.detection.networks import ThesisEnsemble


class ThesisDetector(Detector):
    graph, method = "thesis", "forward"

    def _build(self) -> "ThesisEnsemble":
        from bsgi.detection.networks import ThesisEnsemble, load_network

        return load_network(ThesisEnsemble, self._arrays, self._device)

    def _scores(self, images: np.ndarray) -> np.ndarray:
        return self._run(images)

    def _occluded(self, image: np.ndarray, settings: Occlusion) -> np.ndarray:
        """With torch, only what each window changes is worked out."""
        if not has_torch():
            return super()._occluded(image, settings)
        return occlusion_map(self.network, image, settings.window, settings.stride, settings.fill)

    def _prepare(self, view: View, projection: str) -> tuple[np.ndarray, Framing]:
        counts = repaired(view).projection(projection)
        return thesis_input(counts), thesis_framing(counts.shape)

    def _detect(self, study: Sequence[StudyView]) -> list[Detection]:
        return [self._detect_alone(read.view) for read in study]

    def _detect_alone(self, view: View) -> Detection:
        projections = view.projections()
        images = np.stack([thesis_input(counts) for counts in projections.values()])[:, None]
        plain, mirrored = self._run(np.concatenate([images, images[..., ::-1]])).reshape(2, -1)
        scores = ((plain + mirrored) / 2).tolist()
        return Detection(
            score=float(np.mean(scores)),
            projection_scores=dict(zip(projections, scores, strict=True)),
            projection_spread=max(scores) - min(scores),
            flip_spread=float(np.abs(plain - mirrored).max()),
        )

    def breast_score(self, detections: Sequence[Detection]) -> float:
        return float(np.mean([score for detection in detections for score in detection.projection_scores.values()]))
