"""Awkward lesions with simulated signal, put into a real DCE exam in place of its own tumour."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.mri.anatomy.fields import grown
from bsgi.mri.loading import Phases
from bsgi.mri.mapping import map_exam

# The range of diameters in millimetres, and of the rise in the first and the second phase after contrast.
KINDS = {
    "small": ((8, 15), (0.8, 1.8), (0.8, 1.6)),
    "large": ((30, 70), (0.8, 1.8), (0.8, 1.6)),
    "faint": ((15, 50), (0.35, 0.55), (0.4, 0.65)),
    "slow": ((15, 50), (0.2, 0.4), (0.7, 1.1)),
    "rim": ((25, 60), (0.8, 1.8), (0.8, 1.6)),
    "non-mass": ((30, 70), (0.7, 1.4), (0.8, 1.5)),
}
SITES = ("anywhere", "wall", "skin", "edge of the image", "flank")


def breast_with(mapped, tumour):
    side = mapped.anatomy.side_at(np.argwhere(tumour > 0.3).mean(axis=0), mapped.phases)
    return next(breast for breast in mapped.breasts if breast.side == side)


class LesionPlanter:
    """Places come from the anatomy of the unchanged exam, which was checked against its images."""

    def __init__(self, exam):
        phases = Phases(*exam.volumes, exam.geometry)
        anatomy, volumes = map_exam(phases).anatomy, exam.volumes.copy()
        cured = grown(exam.tumour, np.rint(4 / phases.spacing).astype(int))
        volumes[1:, cured] = 1.1 * volumes[0, cured]
        self.cured = replace(exam, volumes=volumes)
        breasts = anatomy.breasts & ndimage.binary_erosion(anatomy.outline.tissue, border_value=1)
        self._room = phases.refined(anatomy.outline.body & (anatomy.behind_wall_mm < 10))
        border = np.pad(np.zeros(np.subtract(breasts.shape, 6), bool), 3, constant_values=True)
        by_wall, by_skin = anatomy.behind_wall_mm > -8, grown(~anatomy.outline.body, (2, 2, 2))
        sites = (True, by_wall & anatomy.mounds.any(axis=1, keepdims=True), by_skin, border, ~anatomy.mounds)
        self._places = {
            name: (np.argwhere(breasts & site) + 0.5) * phases.coarse.spacing + exam.geometry.origin_mm[::-1]
            for name, site in zip(SITES, sites, strict=True)
        }

    def planted(self, kind, site, seed):
        rng, exam = np.random.default_rng([seed, 1]), self.cured
        diameter, first, second = (rng.uniform(*ends) for ends in KINDS[kind])
        centre = rng.choice(self._places[site])
        whole = exam.ellipsoid(centre, [diameter / 2] * 3) & self._room
        lesion, box = whole.copy(), bounds(whole)
        if kind == "rim":
            lesion &= ~exam.ellipsoid(centre, [diameter / 2 - rng.uniform(2, 4)] * 3)
        if kind == "non-mass":
            clumps = ndimage.gaussian_filter(
                rng.normal(size=whole[box].shape), 1.2 / np.array(exam.geometry.spacing_mm)
            )
            lesion[box] &= clumps > np.quantile(clumps, rng.uniform(0.6, 0.8))
        volumes, solid = exam.volumes.copy(), whole if kind == "rim" else lesion
        volumes[:, solid] = rng.normal(exam.gland, exam.air / 5, (3, solid.sum()))
        volumes[1:, lesion] += exam.gland * np.float32([[first], [second]])
        return replace(exam, volumes=volumes, tumour=whole)

    def at_lower_edge(self, seed):
        """A deep mass that the lowest slice cuts, as it does the liver. It may grow into the chest."""
        rng, exam = np.random.default_rng([seed, 7]), self.cured
        centre, diameter = rng.choice(self._places[("wall", "flank")[seed // 2 % 2]]), rng.uniform(15, 55)
        mass = exam.ellipsoid(np.add(centre, (0, rng.uniform(0, 8), 0)), [diameter / 2] * 3) & exam.body
        volumes, count = exam.volumes.copy(), len(mass)
        volumes[:, mass] = rng.normal(exam.gland, exam.air / 5, (3, mass.sum()))
        volumes[1:, mass] += exam.gland * rng.uniform(0.9, 1.8)
        first = min(int(np.searchsorted(exam.points[0].ravel(), centre[0] - rng.uniform(0, 0.5) * diameter)), count - 1)
        if first > 0.45 * count:  # the exam is turned over, so that most of the breast is left
            volumes, mass = volumes[:, ::-1], mass[::-1]
            first = max(count - 1 - first - int(diameter / 2 / exam.geometry.spacing_mm[0]), 0)
        return replace(exam, volumes=volumes, tumour=mass).cropped(np.s_[first:, 0:, 0:])
