"""Put the outline, the chest and the tissues together into a mask of each breast, and judge whether it is plausible."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from bsgi.core.flags import Flag
from bsgi.mri.anatomy.chest import find_organs, find_wall
from bsgi.mri.anatomy.fields import grown
from bsgi.mri.anatomy.gland import Contrast, find_implants, fit_contrast, is_fat_bright, layers
from bsgi.mri.anatomy.skin import Outline, find_outline, row_depths
from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import point_mm, steps_mm

NO_OUTLINE = Flag("no_breast_outline", "no breast outline was found, so the chest could not be left out")
UNKNOWN_SIDE = Flag("side_unknown", "one breast is imaged and its side is unknown: give it in a `side` column")
WALL_SEARCHED_MM = 12  # a tumour may grow into the muscle
_WIDEST_CUT = 0.6  # of the mound's widest section in that direction
_WIDEST_CUT_ACROSS = 0.3  # from above or below, where part of a cut breast passes for chest
_MOST_CUT_FACES = 4  # of the image's six; it then lies inside the breast
_FARTHEST_FROM_MOUND_MM = 60
_FARTHEST_BEHIND_STERNUM_MM = 60


@dataclass(frozen=True)
class Sides:
    """Tells which breast a point in LPS lies in: the `only` one imaged, or by the plane between the two."""

    only: str
    midline: Sequence[float] = ()  # a point of the plane
    leftward: Sequence[float] = ()  # its normal

    def of(self, point: Sequence[float] | np.ndarray) -> str:
        if not self.midline:
            return self.only
        return "L" if np.subtract(point, self.midline) @ self.leftward > 0 else "R"


@dataclass(frozen=True, eq=False)
class Anatomy:
    """Arrays on the grid of `Phases.coarse`."""

    outline: Outline
    behind_wall_mm: np.ndarray  # negative in the breasts
    organs: np.ndarray  # the heart and liver
    mounds: np.ndarray  # what stands out from the chest
    breasts: np.ndarray  # from the skin to the muscle
    implants: np.ndarray
    contrast: Contrast
    tissue_level: float  # the typical signal of gland before contrast
    flags: tuple[Flag, ...]

    @property
    def midline(self) -> float | None:
        return self.outline.midline

    @cached_property
    def chest(self) -> np.ndarray:
        """Where no lesion is looked for."""
        return ((self.behind_wall_mm > WALL_SEARCHED_MM) & ~self.mounds) | grown(self.organs)

    @cached_property
    def by_organs(self) -> np.ndarray:
        return grown(self.organs, (3, 3, 3))

    def columns(self, phases: Phases) -> dict[str, np.ndarray]:
        """The columns of each breast imaged. A blank side stands for one that is not known."""
        columns = np.arange(self.breasts.shape[2])
        return (
            {phases.side: columns >= 0}
            if self.midline is None
            else {"L": columns > self.midline, "R": columns <= self.midline}
        )

    def sides(self, phases: Phases) -> Sides:
        if self.midline is None:
            return Sides(phases.side)
        geometry = phases.coarse.geometry
        return Sides("", point_mm((0, 0, self.midline), geometry).tolist(), steps_mm(geometry)[2].tolist())

    def side_at(self, index: np.ndarray, phases: Phases) -> str:
        """Of a place on the exam's grid."""
        return self.sides(phases).of(point_mm(index, phases.geometry))


def find_anatomy(phases: Phases) -> Anatomy:
    coarse = phases.coarse
    outline, depths = find_outline(coarse), row_depths(coarse)
    inner, shell = layers(outline.body, coarse.spacing)
    if fat_is_bright := is_fat_bright(coarse, inner & outline.mounds):
        outline = find_outline(coarse, fat_is_bright)
        inner, shell = layers(outline.body, coarse.spacing)
    flags = (UNKNOWN_SIDE,) if outline.midline is None and not phases.side else ()
    mounds, stands_out = outline.mounds, outline.mounds.any(axis=1)
    if stands_out.mean() < 0.02 or not (shell & mounds).any() or sum(_cut_faces(mounds)) >= _MOST_CUT_FACES:
        return _without_outline(coarse, outline, (NO_OUTLINE, *flags))
    implants = find_implants(coarse, inner & mounds, shell & mounds)
    contrast = fit_contrast(coarse, inner & mounds & ~implants, shell & mounds, fat_is_bright)
    # Where gland cannot be told from fat, it may well be the darker.
    level = float(np.median(contrast.gland[mounds] if contrast.is_clear or fat_is_bright else contrast.fat[mounds]))
    level = min(level, float(np.quantile(coarse.pre[mounds], 0.99)))
    organs = find_organs(coarse, outline, level)
    wall = find_wall(coarse, outline, organs, contrast)
    behind_wall = (depths - wall[:, None]).astype(np.float32)
    near = ndimage.distance_transform_edt(~stands_out, coarse.spacing[::2]) <= _FARTHEST_FROM_MOUND_MM
    breasts = outline.body & (behind_wall < 0) & near[:, None]
    breasts &= depths < np.quantile(wall, 0.2) + _FARTHEST_BEHIND_STERNUM_MM
    if (shell & breasts).any():  # now the fat at the sides and by the wall can be fitted too
        contrast = fit_contrast(coarse, inner & breasts & ~implants, shell & breasts, fat_is_bright)
    return Anatomy(outline, behind_wall, organs, mounds, breasts, implants, contrast, level, flags)


def is_cut_off(mound: np.ndarray) -> bool:
    return any(_cut_faces(mound)) or any(_cut_faces(mound, _WIDEST_CUT_ACROSS)[:2])


def _cut_faces(mound: np.ndarray, widest: float = _WIDEST_CUT) -> list[bool]:
    """For each face of the image, whether it cuts off much of the mound."""
    sections = [mound.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    return [bool(areas[end] > widest * areas.max()) for areas in sections for end in (0, -1)]


def _without_outline(coarse: Phases, outline: Outline, flags: tuple[Flag, ...]) -> Anatomy:
    """Everything is searched, and nothing is called a breast."""
    nothing, level = np.zeros_like(outline.body), max(float(np.quantile(coarse.pre, 0.9)), 0.1 * coarse.pre.max())
    contrast = Contrast(np.full_like(coarse.pre, level), 1.0)
    behind_wall = np.full_like(coarse.pre, -1e3)
    return Anatomy(outline, behind_wall, nothing, nothing, nothing, nothing, contrast, level, flags)
