"""Recipe `default`: a small U-Net marks lesion pixels. One pass gives the score, the heatmap and the ranked marks."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage, special

from bsgi.core.image import View
from bsgi.detection.detector import Detector
from bsgi.detection.map_input import CHANNELS, MapGrid, Source, first_columns, planes, stacked
from bsgi.detection.preparation import Framing
from bsgi.detection.study import StudyView
from bsgi.models.detection import Detection, Mark, Occlusion
from bsgi.models.model import Arrays
from bsgi.models.runtime import graph_weights

if TYPE_CHECKING:
    from bsgi.detection.networks import MapNetwork

TOP_PIXELS = 5  # about the area of the smallest lesion worth marking
STUDY_BRANCHES = "study."  # begins the names of the weights that models of 0.1 and 0.2 lack
_FAINTEST_MARK = 0.02  # of the lesion map
_MOST_MARKS = 12


class MapDetector(Detector):
    graph, method = "map", "map_logits"

    @cached_property
    def grid(self) -> MapGrid:
        return MapGrid(**self.card.parameters["grid"])

    def _weights(self) -> Arrays:
        shapes = graph_weights(self.graph)
        silent = {
            name: np.zeros(shape, np.float32) for name, shape in shapes.items() if name.startswith(STUDY_BRANCHES)
        }
        return {**silent, **self._arrays}

    def _build(self) -> "MapNetwork":
        from bsgi.detection.networks import MapNetwork, folded, load_network

        return folded(load_network(MapNetwork, self._arrays, self._device))

    def heatmap_meaning(self, occlusion: Occlusion | None = None) -> str:
        if occlusion is None:
            return "How strongly the network marks the pixel as lesion, from 0 to 1"
        return super().heatmap_meaning(occlusion)

    def breast_score(self, detections: Sequence[Detection]) -> float:
        """Views that were read together have each weighed the other already, and a node shows in one alone."""
        return max(each.score for each in detections) if self.grid.reads_studies else super().breast_score(detections)

    def _prepare(self, view: View, projection: str) -> tuple[np.ndarray, Framing]:
        images, framing = self._images(self.grid.source(StudyView(view)))
        return images[projection][0], framing

    def _images(self, source: Source) -> tuple[dict[str, np.ndarray], Framing]:
        """The `mean` projection gets both heads side by side; the others are single images, for comparison."""
        framing = self.grid.framing(source)
        heads = [framing.forward_counts(head) for head in source.heads]
        groups = {"single": (heads, 1)}
        if len(heads) == 2:
            # The geometric mean is doubled because it has the counting noise of both heads' sum.
            geometric = [framing.forward_counts(2 * np.sqrt(source.heads[0] * source.heads[1]))]
            groups = {
                "top": (heads[:1], 1),
                "bottom": (heads[1:], 1),
                "mean": (heads, 2),
                "geometric_mean": (geometric, 2),
            }
        other = None if source.other_breast is None else framing.forward_counts(source.other_breast)
        return {
            name: planes(group, None if other is None else count * other, source.by_rate)
            for name, (group, count) in groups.items()
        }, framing

    def _scores(self, images: np.ndarray) -> np.ndarray:
        padded = np.pad(images, ((0, 0), (0, CHANNELS - 1), (0, 0), (0, 0)))
        return self._calibrated(self._run(padded, np.zeros((len(images),) * 2, np.float32)))

    def _calibrated(self, logits: np.ndarray) -> np.ndarray:
        """(N, H, W) logits to (N,) scores, as `MapNetwork.forward` makes them."""
        strongest = np.sort(logits.reshape(len(logits), -1))[:, -TOP_PIXELS:]
        slope, intercept = self._arrays["calibration"]
        return special.expit(slope * strongest.mean(axis=1) + intercept)

    def _detect(self, study: Sequence[StudyView]) -> list[Detection]:
        found: dict[StudyView, Detection] = {}
        for read in study:
            if read not in found:
                partner = read.other_view if self.grid.reads_studies else None
                breast = [read, partner] if partner and len(partner.view.heads) == len(read.view.heads) else [read]
                detections = dict(zip(breast, self._detect_together(breast), strict=True))
                found |= {each: one for each, one in detections.items() if each is read or each.other_view is read}
        return [found[read] for read in study]

    def _detect_together(self, breast: Sequence[StudyView]) -> list[Detection]:
        sources, main = [self.grid.source(read) for read in breast], breast[0].view.main_projection
        views, framings = zip(*map(self._images, sources), strict=True)
        starts = first_columns(sources, [images[main].shape[2] for images in views])
        # Only a view's own score is worth a second pass, on the mirror image.
        axis, passes = -2 if self.grid.reads_studies else -1, len(views[0]) + 1
        every = [image for images in views for image in (*images.values(), np.flip(images[main], axis))]
        batch, places = stacked(every, np.repeat(starts, passes).tolist())
        partners = np.kron(1 - np.eye(len(breast)), np.eye(passes)).astype(np.float32)
        maps = [logits[place] for logits, place in zip(self._run(batch, partners), places, strict=True)]
        return [
            self._detection(
                dict(zip(images, maps[at:], strict=False)), np.flip(maps[at + passes - 1], axis), main, framing
            )
            for images, framing, at in zip(views, framings, range(0, len(maps), passes), strict=True)
        ]

    def _detection(self, logits: dict[str, np.ndarray], mirrored: np.ndarray, main: str, framing: Framing) -> Detection:
        one_way, other_way = self._calibrated(np.array([logits[main], mirrored])).tolist()
        logits[main] = (logits[main] + mirrored) / 2
        scores = dict(zip(logits, self._calibrated(np.array([*logits.values()])).tolist(), strict=True))
        return Detection(
            score=scores[main],
            projection_scores=scores,
            projection_spread=max(scores.values()) - min(scores.values()),
            flip_spread=abs(one_way - other_way),
            lesion_maps={name: framing.back(special.expit(each)) for name, each in logits.items()},
            marks=self._marks(logits[main], framing),
        )

    def _marks(self, logits: np.ndarray, framing: Framing) -> tuple[Mark, ...]:
        """A mark is scored as a view is, from its strongest pixels, so the model's thresholds apply to it too."""
        if logits.max() <= special.logit(_FAINTEST_MARK):
            return ()
        smooth = ndimage.gaussian_filter(logits, 0.7)
        peaks = (smooth == ndimage.maximum_filter(smooth, 7)) & (logits > special.logit(_FAINTEST_MARK))
        lesions, _ = ndimage.label(logits > 0)
        marks: dict[object, Mark] = {}  # one for each lesion, however many peaks a large one has
        for row, column in sorted(np.argwhere(peaks).tolist(), key=lambda peak: -smooth[*peak]):
            if (lesion := lesions[row, column] or (row, column)) not in marks and len(marks) < _MOST_MARKS:
                around = logits[None, max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3]
                marks[lesion] = Mark(*framing.source_pixel(row, column), self._calibrated(around).item())
        return tuple(sorted(marks.values(), key=lambda mark: -mark.score))
