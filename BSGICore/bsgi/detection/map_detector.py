"""Recipe `default`: one pass of the map network gives the score, the heatmap and the ranked marks."""

import numpy as np
import torch
from scipy import ndimage, special

from bsgi.core.image import View
from bsgi.detection.detector import Detector
from bsgi.detection.map_network import MapNetwork, folded, strongest
from bsgi.detection.preparation import MapGrid, head_counts, map_input
from bsgi.detection.resampling import Framing
from bsgi.models.card import ModelCard
from bsgi.models.detection import Detection, Mark, Occlusion
from bsgi.models.model import Arrays

_FAINTEST_MARK = 0.02  # of the lesion map
_MOST_MARKS = 10


class MapDetector(Detector):
    network: MapNetwork
    network_type = MapNetwork

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        super().__init__(card, arrays, device)
        self.network = folded(self.network)

    def heatmap_meaning(self, occlusion: Occlusion | None = None) -> str:
        if occlusion is None:
            return "How strongly the network marks the pixel as lesion, from 0 to 1"
        return super().heatmap_meaning(occlusion)

    def _prepare(self, view: View, projection: str) -> tuple[np.ndarray, Framing]:
        groups, framing = self._head_groups(view)
        return map_input(groups[projection], framing)[0], framing

    def _head_groups(self, view: View) -> tuple[dict[str, np.ndarray], Framing]:
        """The `mean` projection gets both heads side by side; the others are single images, for comparison."""
        heads = head_counts(view)
        framing = MapGrid(**self.card.parameters["grid"]).framing(heads.sum(axis=0), view.geometry.spacing_mm)
        groups = {"single": heads}
        if len(heads) == 2:
            # The geometric mean is doubled because it has the counting noise of both heads' sum.
            geometric = 2 * np.sqrt(heads[:1] * heads[1:])
            groups = {"top": heads[:1], "bottom": heads[1:], "mean": heads, "geometric_mean": geometric}
        return groups, framing

    def _detect(self, view: View) -> Detection:
        groups, framing = self._head_groups(view)
        images = torch.from_numpy(np.stack([map_input(group, framing) for group in groups.values()])).to(self.device)
        main = list(groups).index(view.main_projection)
        # Only the view's own score is worth a second pass, on the mirror image.
        logits = self.network.map_logits(torch.cat([images, images[main, None].flip(3)]))
        plain, mirrored = self.network.calibrate(strongest(logits[[main, -1]])).tolist()
        logits[main] = (logits[main] + logits[-1].flip(1)) / 2
        scores = dict(zip(groups, self.network.calibrate(strongest(logits[:-1])).tolist(), strict=True))
        maps = dict(zip(groups, logits.sigmoid().cpu().numpy(), strict=False))
        return Detection(
            score=scores[view.main_projection],
            projection_scores=scores,
            projection_spread=max(scores.values()) - min(scores.values()),
            flip_spread=abs(plain - mirrored),
            lesion_maps={name: framing.back(lesion_map) for name, lesion_map in maps.items()},
            marks=self._marks(logits[main], framing),
        )

    def _marks(self, logits: torch.Tensor, framing: Framing) -> tuple[Mark, ...]:
        """A mark is scored as a view is, from its strongest pixels, so the model's thresholds apply to it too."""
        values = logits.cpu().numpy()
        smooth = ndimage.gaussian_filter(values, 0.7)
        peaks = (smooth == ndimage.maximum_filter(smooth, 7)) & (values > special.logit(_FAINTEST_MARK))
        marks = []
        for row, column in sorted(np.argwhere(peaks).tolist(), key=lambda peak: -smooth[*peak])[:_MOST_MARKS]:
            around = logits[None, max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
            marks.append(Mark(*framing.source_pixel(row, column), float(self.network.calibrate(strongest(around)))))
        return tuple(sorted(marks, key=lambda mark: -mark.score))
