"""The default outlining method in its three forms: from the counts, from a network's lesion map, and in air."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.core.flags import has_flag
from bsgi.features.contours import ContourShape, mask_contour
from bsgi.features.uptake.breast import Breast
from bsgi.features.uptake.grid import brightest, overlap
from bsgi.models.detection import EXPLAINED, Detection
from bsgi.segmentation.broad import broad_uptake
from bsgi.segmentation.candidates import MAX_CANDIDATES, HeightMap, Spot
from bsgi.segmentation.settings import OutlineSettings
from bsgi.segmentation.spots import Flattened, SpotSearch

MAX_PEAKS = 10
SNAP_MM = 5.0  # from a click, within which the best spot is taken
MARGIN_MM = 6.0  # round a lesion, which is not yet background
SURROUNDINGS_MM = 22.0
FOOT_LEVEL = 0.3
LEAK_PER_MM = 0.015  # a slope away from the lesion, which keeps a low contour from running off into the glands
MAX_ROUNDS = 6
MIN_GROWING = 0.1  # the contrast below which a click is on plain tissue, whose outline would grow without end
MIN_CANDIDATE = 0.05
MAP_EXCESS = 0.08  # the map's best contour lies this much higher than the counts' best
MIN_SIGNIFICANCE = 8.0
BROAD_SCORE = 27.0  # puts the usual `min_score` between most large masses and most dense glands
OVERRULING = 1.75  # times `min_score`; broad uptake that is weaker, and that a network leaves unmarked, is gland
MAP_ALONE_MM2 = 380.0  # a lesion that is larger, or long, does not fit the spot search's idea of its surroundings
MAP_ALONE_SPHERICITY = 0.85


class DefaultMethod:
    """`prior` is a factor on the score at each pixel."""

    def __init__(self, breast: Breast, settings: OutlineSettings, prior: np.ndarray | None = None) -> None:
        self.breast, self.settings, self.prior, self.flat = breast, settings, prior, Flattened(breast)
        self.name = "spot search" if prior is None else "spot search with heatmap"
        self.search = SpotSearch(self.flat)
        self.corner = np.array([part.start for part in self.flat.window])
        self.above = np.zeros(breast.grid.shape, bool)
        self.above[self.flat.window] = self.search.above

    @cached_property
    def spots(self) -> list[Spot]:
        """Those with at least half the score that a lesion needs."""
        peaks, least, spots = self.search.peaks(MAX_PEAKS), self.settings.min_score / 2, []
        for peak, strength in zip(peaks, self.search.significance(peaks) * self.search.breadth(peaks), strict=True):
            pixel = self._pixel(peak)
            strength *= _place_weight(self.breast, pixel) * (1 if self.prior is None else self.prior[pixel])
            if strength >= least:
                sphericity = self.search.sphericity(peak)
                score = float(strength * np.sqrt(sphericity))
                spots.append(Spot(pixel, score, sphericity, score >= self.settings.min_score))
        spots += self._broad
        return sorted((spot for spot in spots if spot.score >= least), key=lambda spot: -spot.score)[:MAX_CANDIDATES]

    @cached_property
    def _broad(self) -> dict[Spot, HeightMap]:
        return broad_spots(self.breast, self.settings)

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        near = self.breast.grid.disc(pixel, SNAP_MM) & self.breast.region
        return Spot(self._pixel(brightest(self.search.prominence, near[self.flat.window])))

    def _pixel(self, in_window: np.ndarray | tuple[int, int]) -> tuple[int, int]:
        row, column = (self.corner + in_window).tolist()
        return row, column

    def height_map(self, spot: Spot) -> HeightMap:
        """Heights run from 0 at the local background to 1 at the peak."""
        if spot.is_broad:
            return self._broad[spot]
        grid, peak = self.breast.grid, tuple(spot.pixel - self.corner)
        which = self.search.best_size(peak)
        size, z = self.search.sizes[which], max(self.search.z[which][peak], 4)
        # Smooth more for a faint or a broad spot, and always enough that no one pixel sets the peak.
        sigma = max(2.2 * (10 / z) ** 0.3 * (size / 3.8) ** 0.5, 0.5 * max(grid.mm))
        lesion, middle = grid.disc(spot.pixel, 2 * size + 4), grid.disc(spot.pixel, size)
        may_grow = self.search.blurred[which][peak] > MIN_GROWING * self.flat.background[peak]
        for _ in range(MAX_ROUNDS if may_grow else 1):
            height_map = self._height_map_over_surroundings(lesion, middle, sigma)
            foot = height_map.mask(FOOT_LEVEL)
            if np.count_nonzero(foot & ~lesion) <= 0.02 * np.count_nonzero(foot):
                break
            lesion |= grid.grow(foot, MARGIN_MM)  # it is larger than it seemed, and was counted as background
        return height_map

    def _height_map_over_surroundings(self, lesion: np.ndarray, middle: np.ndarray, sigma: float) -> HeightMap:
        flat, grid = self.flat, self.breast.grid
        window, in_flat = overlap(grid.around(bounds(lesion), SURROUNDINGS_MM), flat.window)
        even, weight, around = flat.even[in_flat], flat.weight[in_flat], ~lesion[window]
        # Carried under the lesion along the chest wall, and hardly across it, so that the wall's slope is kept.
        radius = np.sqrt(np.count_nonzero(~around) * grid.pixel_area / np.pi)
        background = grid.average(even, weight * around, flat.stretched(0.9 * radius, 2.5), self.breast.level)
        excess = grid.blur((even - background) * weight, sigma)
        peak = brightest(excess, middle[window])
        heights = excess / max(excess[peak], 1e-9) - LEAK_PER_MM * grid.depth_inside(around)
        return HeightMap.peaking_at(peak, heights, window, grid.shape)


def broad_spots(breast: Breast, settings: OutlineSettings) -> dict[Spot, HeightMap]:
    """Scored like small spots, by how steeply they rise at their border."""
    spots = {}
    for found in broad_uptake(breast):
        score = BROAD_SCORE * found.sharpness * (found.ratio - 1)
        sphericity = ContourShape(mask_contour(found.mask) * breast.grid.mm).sphericity
        spots[Spot(found.height_map.seed, score, sphericity, score >= settings.min_score, is_broad=True)] = (
            found.height_map
        )
    return spots


def _whole_breast(breast: Breast, score: float) -> dict[Spot, HeightMap]:
    """Diffuse uptake has no border but the skin."""
    window, seed = bounds(breast.region), brightest(breast.from_skin, breast.region)
    heights = (breast.smooth / breast.level).clip(max=1) * breast.region
    heights[seed] = 1
    sphericity = ContourShape(mask_contour(breast.region) * breast.grid.mm).sphericity
    return {Spot(seed, score, sphericity, True, True): HeightMap(heights[window], window, seed, breast.grid.shape)}


def _place_weight(breast: Breast, pixel: tuple[int, int]) -> float:
    """1, and less where normal anatomy makes spots: the nipple, the skin, the field's edge and the muscle's corner."""
    from_skin = breast.from_skin[pixel]
    weight = min(max(from_skin / 12, 0.25), 1)
    if breast.nipple:
        weight *= min(max((breast.grid.between(pixel, breast.nipple) / 20) ** 2, 0.1), 1)
    if breast.wall:
        from_wall = breast.from_wall[pixel]
        weight *= min(max(from_wall / 10, 0.3), 1) ** 0.5
        weight *= 1 - 0.8 * max(1 - from_skin / 30, 0) * max(1 - from_wall / 60, 0)
    return float(weight)


def heatmap_prior(breast: Breast, heatmap: np.ndarray, score: float) -> np.ndarray:
    """Above 1 where a detector that gave a high `score` loses most by occlusion, and a little below 1 elsewhere."""
    heat = breast.grid.blur(np.nan_to_num(heatmap).clip(min=0), 3.0)
    return 0.92 + 0.35 * score * heat / heat.max() if heat.max() > 0 else np.ones(heat.shape)


class LesionMapMethod:
    name = "lesion map"

    def __init__(self, breast: Breast, settings: OutlineSettings, detection: Detection) -> None:
        lesion_map, marks = detection.lesion_maps[breast.projection], detection.marks
        is_contradicted = has_flag(detection.flags, "gross_uptake", "asymmetry")
        self.breast, self.settings, self.map = breast, settings, lesion_map.astype(float)
        self.above = (self.map > MIN_CANDIDATE) & breast.region
        # Judged by the map itself: a mark's score is calibrated, and so moves with how common lesions are at a site.
        spots = [self._spot((mark.row, mark.column)) for mark in marks if self.above[mark.row, mark.column]]
        # What the counts plainly show is outlined even if the network has missed it.
        self._missed = {
            replace(spot, score=settings.min_mark): height_map
            for spot, height_map in (broad_spots(breast, settings).items() if is_contradicted else ())
            if spot.score >= OVERRULING * settings.min_score and self.map[height_map.mask(0.3)].mean() < EXPLAINED
        }
        if has_flag(detection.flags, "diffuse_uptake") and self.map[breast.region].mean() < EXPLAINED:
            self._missed |= _whole_breast(breast, settings.min_mark)
        # The map is 1 all over a clear lesion, so of two clear ones the broad one comes first.
        self.spots = [*self._missed, *sorted(spots, key=lambda spot: -spot.score - 0.1 * spot.is_broad)]

    def _spot(self, pixel: tuple[int, int]) -> Spot:
        score, mapped = float(self.map[pixel]), self._map_height_map(pixel)
        sphericity = ContourShape(mapped.contour(0.5) * self.breast.grid.mm).sphericity
        area = int(mapped.part(0.5).sum()) * self.breast.grid.pixel_area
        is_broad = area > MAP_ALONE_MM2 or (area > MAP_ALONE_MM2 / 3 and sphericity < MAP_ALONE_SPHERICITY)
        return Spot(pixel, score, sphericity, score >= self.settings.min_mark, is_broad)

    @cached_property
    def _from_counts(self) -> DefaultMethod:
        return DefaultMethod(self.breast, self.settings)

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        return self._from_counts.spot_near(pixel)

    def height_map(self, spot: Spot) -> HeightMap:
        """The mean of the map and the counts, which is truer than either, above all on a camera new to the network."""
        if spot not in self.spots:
            return self._from_counts.height_map(spot)
        if spot.is_broad:
            return self._missed.get(spot) or self._map_height_map(spot.pixel)
        counted = self._from_counts.height_map(self._from_counts.spot_near(spot.pixel))
        mapped, heights = self._map_height_map(spot.pixel), np.zeros(counted.shape)
        heights[counted.window] = counted.heights
        heights = (heights[mapped.window] + mapped.heights - MAP_EXCESS) / 2
        peak = brightest(heights, mapped.part(0.5))
        if heights[peak] < 0.5:  # the counts show nothing there
            return mapped
        return HeightMap.peaking_at(peak, heights / heights[peak], mapped.window, mapped.shape)

    def _map_height_map(self, pixel: tuple[int, int]) -> HeightMap:
        window = bounds(self.breast.region)
        return HeightMap(
            (self.map * self.breast.region)[window] / self.map[pixel], window, pixel, self.breast.grid.shape
        )


class SourceMethod:
    name = "sources in air"

    def __init__(self, breast: Breast) -> None:
        self.breast, self.above, grid = breast, breast.region, breast.grid
        self.smooth = grid.blur(breast.counts, 0.5 * max(grid.mm))
        self.labels, _ = ndimage.label(self.above)
        totals = np.bincount(self.labels.ravel(), breast.counts.ravel())[1:]
        self.spots = [self._spot(self.labels == label + 1) for label in np.argsort(-totals)[:MAX_CANDIDATES]]

    def _spot(self, part: np.ndarray) -> Spot:
        significance = float(np.sqrt(self.breast.counts[part].sum() / self.breast.gain))
        sphericity = ContourShape(mask_contour(part) * self.breast.grid.mm).sphericity
        return Spot(brightest(self.smooth, part), significance, sphericity, significance >= MIN_SIGNIFICANCE)

    def spot_near(self, pixel: tuple[int, int]) -> Spot:
        return self._spot(self.labels == self.labels[pixel])

    def height_map(self, spot: Spot) -> HeightMap:
        grid = self.breast.grid
        window = grid.around(bounds(self.labels == self.labels[spot.pixel]), 20)
        return HeightMap(self.smooth[window] / self.smooth[spot.pixel], window, spot.pixel, grid.shape)
