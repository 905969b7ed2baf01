"""Recipe `thesis`: every projection is scored on its own, as it is and mirrored, and the scores are averaged."""

from collections.abc import Sequence

import numpy as np
import torch

from bsgi.core.image import View
from bsgi.detection.detector import Detector
from bsgi.detection.preparation import Framing, thesis_framing, thesis_input
from bsgi.detection.thesis_networks import ThesisEnsemble
from bsgi.models.detection import Detection


class ThesisDetector(Detector):
    network_type = ThesisEnsemble

    def _prepare(self, view: View, projection: str) -> tuple[np.ndarray, Framing]:
        counts = view.projection(projection)
        return thesis_input(counts), thesis_framing(counts.shape)

    def _detect(self, view: View) -> Detection:
        projections = view.projections()
        images = torch.from_numpy(np.stack([thesis_input(counts) for counts in projections.values()]))[:, None]
        plain, mirrored = self.network(torch.cat([images, images.flip(3)]).to(self.device)).chunk(2)
        scores = ((plain + mirrored) / 2).tolist()
        return Detection(
            score=float(np.mean(scores)),
            projection_scores=dict(zip(projections, scores, strict=True)),
            projection_spread=max(scores) - min(scores),
            flip_spread=float((plain - mirrored).abs().max()),
        )

    def breast_score(self, detections: Sequence[Detection]) -> float:
        return float(np.mean([score for detection in detections for score in detection.projection_scores.values()]))
