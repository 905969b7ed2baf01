"""Pictures of an exam, as radiologists hang them: the patient's right on the left, and the front or the head on top.

What was left out of the search is dimmed, and never hidden.
"""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from bsgi.mri import drawing
from bsgi.mri.examination import DIMMED, Examination
from bsgi.mri.mapping import Mapped
from bsgi.mri.maps import KINETIC_COLOURS
from bsgi.mri.regions import EnhancingRegion
from bsgi.reading.dce.grids import Upright

COLOURS = {"region": (0, 229, 255), "unexplained": (255, 145, 0), "breast": (120, 220, 120), "gland": (255, 120, 220)}
_ZOOMED_MM = 130
_CORNERS = ("RL", "RL", "AP")  # of the pictures across each upright axis


class _Hanging:
    """Flattens volumes of the exam's grid across one upright axis, in their own memory order, which is the fastest."""

    def __init__(self, mapped: Mapped, axis: int) -> None:
        self._upright, self.axis, self._shape = Upright.of(mapped.phases.geometry), axis, mapped.phases.pre.shape
        self.source_axis = self._upright.order[axis]
        self.spacing = np.delete(mapped.phases.spacing[list(self._upright.order)], axis)

    def flat(self, volume: np.ndarray, take: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        plane = self._upright.turn(np.expand_dims(take(volume, self.source_axis), self.source_axis)).squeeze(self.axis)
        return plane if self.axis == 0 else plane[::-1]

    def slice(self, volume: np.ndarray, place: int) -> np.ndarray:
        return self.flat(volume, lambda voxels, axis: voxels.take(place, axis))

    def shadow(self, region: EnhancingRegion) -> np.ndarray:
        plane = np.zeros(np.delete(self._shape, self.source_axis), bool)
        plane[tuple(np.delete(np.array(region.box), self.source_axis))] = region.inside.any(self.source_axis)
        return self.flat(plane, lambda shadow, _: shadow)


def pictures(found: Examination) -> dict[str, Image.Image]:
    """Projections with the regions, slices of the anatomy and the kinetics, and the heatmap if there is one."""
    mapped, drawn = found.mapped, {}
    for name, axis in (("axial", 0), ("sagittal", 2) if len(mapped.sides) == 1 else ("coronal", 1)):
        hanging = _Hanging(mapped, axis)
        searched = hanging.flat(mapped.subtraction, lambda v, a: v.max(a, where=mapped.searched, initial=0))
        top = max(float(np.quantile(searched, 0.999)), mapped.anatomy.tissue_level)
        everything = np.minimum(hanging.flat(mapped.subtraction, np.max), 1.3 * top)
        grey = drawing.scaled(drawing.grey(np.maximum(searched, DIMMED * everything), top), hanging.spacing)
        marks = [drawing.Mark(hanging.shadow(region), *look) for region, look in _marked_regions(mapped)]
        drawn[f"projection_{name}"] = drawing.annotated(grey.copy(), marks, _CORNERS[axis])
        if axis == 0 and found.heatmap is not None:
            drawn["heatmap"] = drawing.annotated(_heated(grey, hanging.flat(found.heatmap, np.max)), [], _CORNERS[axis])
    drawn["anatomy"] = _anatomy(mapped)
    if mapped.regions:
        drawn["kinetics"] = _kinetics(mapped)
    return drawn


def _marked_regions(mapped: Mapped) -> list[tuple[EnhancingRegion, tuple[str, drawing.Colour]]]:
    ranked = [(region, (str(rank), COLOURS["region"])) for rank, region in enumerate(mapped.regions, 1)]
    return [*((region, ("?", COLOURS["unexplained"])) for region in mapped.unexplained), *ranked]


def _heated(grey: Image.Image, heat: np.ndarray) -> Image.Image:
    level = np.asarray(Image.fromarray(np.ascontiguousarray(heat)).resize(grey.size)).clip(0, 1)[..., None]
    colour, cover = 255 * (level * (3, 1.5, 0) - (0, 0.5, 0)).clip(0, 1), (2 * level).clip(0, 0.6)
    return Image.fromarray((np.asarray(grey) * (1 - cover) + colour * cover).astype(np.uint8))


def _anatomy(mapped: Mapped) -> Image.Image:
    """A slice through what is unexplained, or else through the first region."""
    phases, marked = mapped.phases, _marked_regions(mapped)
    hanging = _Hanging(mapped, 2 if Upright.of(phases.geometry).order[2] == 0 else 0)
    place = round((marked[0][0].centre if marked else np.divide(phases.pre.shape, 2) - 0.5)[hanging.source_axis])
    volumes = phases.post1, mapped.searched, mapped.breast_labels(), mapped.on_exam_grid(mapped.gland)
    post, searched, breasts, gland = (hanging.slice(volume, place) for volume in volumes)
    shown = np.sqrt((post / max(np.quantile(post, 0.998), 1e-30)).clip(0, 1))
    rgb = drawing.grey(shown * np.where(searched, 1, 0.55), 1)
    rgb[gland] = 0.6 * rgb[gland] + 0.4 * np.array(COLOURS["gland"])
    marks = [drawing.Mark(breasts == label, "", COLOURS["breast"]) for label in (1, 2)]
    marks += [drawing.Mark(hanging.slice(region.mask(phases.pre.shape), place), *look) for region, look in marked]
    return drawing.annotated(drawing.scaled(rgb, hanging.spacing), marks, _CORNERS[hanging.axis])


def _kinetics(mapped: Mapped) -> Image.Image:
    """Around the first region: the first post-contrast phase, and beside it the same under the kinetic colours."""
    region, hanging = mapped.regions[0], _Hanging(mapped, Upright.of(mapped.phases.geometry).order.index(0))
    place = region.box[0].start + int(region.inside.sum(axis=(1, 2)).argmax())
    post, kinetics = (hanging.slice(volume, place) for volume in (mapped.phases.post1, mapped.maps.kinetics))
    window = _window(np.argwhere(hanging.shadow(region)).mean(axis=0), _ZOOMED_MM / hanging.spacing, post.shape)
    grey = drawing.grey(post[window], np.quantile(post[window], 0.998))
    colours = np.array([(0, 0, 0), *KINETIC_COLOURS.values()], np.uint8)[kinetics[window]]
    pair = np.hstack([grey, np.where(kinetics[window][..., None] > 0, colours, grey)])
    return drawing.annotated(drawing.scaled(pair, hanging.spacing, 1.5, smooth=False), [], _CORNERS[hanging.axis], 1.5)


def _window(centre: np.ndarray, size: np.ndarray, shape: Sequence[int]) -> tuple[slice, ...]:
    size = np.minimum(np.rint(size), shape).astype(int)
    starts = np.clip(np.rint(centre - size / 2), 0, shape - size).astype(int)
    return tuple(map(slice, starts, starts + size))
