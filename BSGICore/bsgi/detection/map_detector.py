"""Recipe `default`: a small U-Net marks lesion pixels. One pass gives the score, the heatmap and the ranked marks."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage, special

from bsgi.core.image import View
from bsgi.detection.detector import Detector
from bsgi.detection.preparation import Framing, MapGrid, head_counts, map_input
from bsgi.models.detection import Detection, Mark, Occlusion

if TYPE_CHECKING:
    from bsgi.detection.networks import MapNetwork

TOP_PIXELS = 5  # about the area of the smallest lesion worth marking
_FAINTEST_MARK = 0.02  # of the lesion map
_MOST_MARKS = 10


class MapDetector(Detector):
    graph, method = "map", "map_logits"

    def _build(self) -> "MapNetwork":
        from bsgi.detection.networks import MapNetwork, folded, load_network

        return folded(load_network(MapNetwork, self._arrays, self._device))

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

    def _scores(self, images: np.ndarray) -> np.ndarray:
        return self._calibrated(self._run(np.concatenate([images, np.zeros_like(images)], axis=1)))

    def _calibrated(self, logits: np.ndarray) -> np.ndarray:
        """(N, H, W) logits to (N,) scores, as `MapNetwork.forward` makes them."""
        strongest = np.sort(logits.reshape(len(logits), -1))[:, -TOP_PIXELS:]
        slope, intercept = self._arrays["calibration"]
        return special.expit(slope * strongest.mean(axis=1) + intercept)

    def _detect(self, view: View) -> Detection:
        groups, framing = self._head_groups(view)
        images = [map_input(group, framing) for group in groups.values()]
        main = list(groups).index(view.main_projection)
        # Only the view's own score is worth a second pass, on the mirror image.
        logits = self._run(np.stack([*images, images[main][..., ::-1]]))
        plain, mirrored = self._calibrated(logits[[main, -1]]).tolist()
        logits[main] = (logits[main] + logits[-1, :, ::-1]) / 2
        scores = dict(zip(groups, self._calibrated(logits[:-1]).tolist(), strict=True))
        maps = dict(zip(groups, special.expit(logits[:-1]), strict=True))
        return Detection(
            score=scores[view.main_projection],
            projection_scores=scores,
            projection_spread=max(scores.values()) - min(scores.values()),
            flip_spread=abs(plain - mirrored),
            lesion_maps={name: framing.back(lesion_map) for name, lesion_map in maps.items()},
            marks=self._marks(logits[main], framing),
        )

    def _marks(self, logits: np.ndarray, framing: Framing) -> tuple[Mark, ...]:
        """A mark is scored as a view is, from its strongest pixels, so the model's thresholds apply to it too."""
        smooth = ndimage.gaussian_filter(logits, 0.7)
        peaks = (smooth == ndimage.maximum_filter(smooth, 7)) & (logits > special.logit(_FAINTEST_MARK))
        marks = []
        for row, column in sorted(np.argwhere(peaks).tolist(), key=lambda peak: -smooth[*peak])[:_MOST_MARKS]:
            around = logits[None, max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
            marks.append(Mark(*framing.source_pixel(row, column), self._calibrated(around).item()))
        return tuple(sorted(marks, key=lambda mark: -mark.score))
