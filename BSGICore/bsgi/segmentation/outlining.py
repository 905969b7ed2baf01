"""Find and outline lesions, for the editor effect, the panel and the command alike."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bsgi.core.image import View
from bsgi.errors import InputError
from bsgi.features.uptake.breast import Breast, given_view
from bsgi.models.detection import Detection
from bsgi.segmentation.candidates import Candidate, OutlineMethod
from bsgi.segmentation.default import DefaultMethod, LesionMapMethod, SourceMethod, heatmap_prior
from bsgi.segmentation.settings import OutlineSettings
from bsgi.segmentation.thesis import ThesisMethod

PICK_MM = 4.0  # from a candidate's peak, within which a click picks it even outside its outline


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Each stage of one search: `breast.region`, `above`, `candidates` and `masks`."""

    breast: Breast
    settings: OutlineSettings
    method: OutlineMethod
    peaks: tuple[Candidate, ...]  # best first; one lesion may have several

    @property
    def above(self) -> np.ndarray:
        return self.method.above

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Best first, with those too weak to be called lesions."""
        return [peak for peak, _ in self._distinct(self.peaks)]

    @cached_property
    def lesions(self) -> dict[Candidate, np.ndarray]:
        """The candidates that are lesions, best first, with their masks."""
        distinct = self._distinct(peak for peak in self.peaks if peak.spot.is_lesion)
        return {peak: peak.height_map.placed(part) for peak, part in distinct if part.any()}

    @property
    def masks(self) -> list[np.ndarray]:
        return list(self.lesions.values())

    def candidate_at(self, row: int, column: int) -> Candidate:
        """The candidate that a click on this pixel picks, or a new one there."""
        grid, level = self.breast.grid, self.settings.contour_level
        if not (0 <= row < grid.shape[0] and 0 <= column < grid.shape[1] and self.breast.region[row, column]):
            raise InputError("That point is outside the breast. Click on the lesion.")
        for candidate in self.candidates:
            distance = grid.between(candidate.spot.pixel, (row, column))
            may_hold = distance < 10 * PICK_MM or candidate.spot.is_broad
            if distance <= PICK_MM or (may_hold and candidate.height_map.mask(level)[row, column]):
                return candidate
        return Candidate(self.method.spot_near((row, column)), self.method)

    def _distinct(self, peaks: Iterable[Candidate]) -> Iterator[tuple[Candidate, np.ndarray]]:
        """Each peak whose outline runs into no better one's, with that outline in its height map's window."""
        taken = np.zeros(self.breast.grid.shape, bool)
        for peak in peaks:
            if taken[peak.spot.pixel]:
                continue
            part, window = peak.height_map.part(self.settings.contour_level), peak.height_map.window
            if not (part & taken[window]).any():
                taken[window] |= part
                yield peak, part


def segment(
    image: View | np.ndarray,
    settings: OutlineSettings | None = None,
    *,
    spacing: tuple[float, ...] | None = None,
    projection: str | None = None,
    detection: Detection | None = None,
    heatmap: np.ndarray | None = None,
) -> Segmentation:
    """Find and outline the lesions of a planar gamma image.

    Args:
        image: A view from `read_view`, or counts as (rows, columns).
        settings: The method and its constants.
        spacing: For an array, the millimetres between rows and between columns. Without it, no millimetres are given.
        projection: Of two heads: `top`, `bottom`, `mean` (the default) or `geometric_mean`.
        detection: A detector's result. The `default` method takes its candidates from the lesion map, if it has one.
        heatmap: An occlusion map on the image's grid. Without a lesion map, `default` favours spots where it is hot.

    Returns:
        The search, whose `masks` are the lesions, best first. `bsgi.segmentation.measure` measures them.

    Example:
        >>> found = bsgi.segment(bsgi.read_view("L-CC.dcm"))
        >>> measure(found.breast, found.masks).lesions
    """
    settings = settings or OutlineSettings()
    breast = Breast(given_view(image, spacing), projection)
    lesion_map = detection.lesion_maps.get(breast.projection) if detection else None
    for name, values in (("lesion map", lesion_map), ("heatmap", heatmap)):
        if values is not None and values.shape != breast.grid.shape:
            raise InputError(
                f"The {name} has the shape {values.shape}, but {breast.view.source} has {breast.grid.shape}."
            )
    method: OutlineMethod
    if settings.method == "thesis":
        method = ThesisMethod(breast, settings)
    elif breast.is_source_in_air:
        method = SourceMethod(breast)
    elif detection and lesion_map is not None:
        method = LesionMapMethod(breast, settings, detection)
    else:
        prior = None if heatmap is None else heatmap_prior(breast, heatmap, detection.score if detection else 1)
        method = DefaultMethod(breast, settings, prior)
    return Segmentation(breast, settings, method, tuple(Candidate(spot, method) for spot in method.spots))
