"""Changed copies of the two real DCE exams, in which the tumour is still known."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import Upright, block_geometry, block_mean, moved, point_mm
from builders.mr_dicom import reoriented


@dataclass(frozen=True)
class RealExam:
    """Upright volumes. The three levels were read off the images, and owe nothing to the rules under test."""

    volumes: np.ndarray
    geometry: object
    tumour: np.ndarray
    air: float  # the highest signal of smoothed air
    fat: float
    gland: float
    chest_mm: float  # the P coordinate of the skin beside the breast
    midline_mm: float | None

    @classmethod
    def of(cls, phases, tumour, name):
        upright = Upright.of(phases.geometry)
        volumes = np.array([upright.turn(volume) for volume in phases.volumes])
        levels = {"duke": (24, 55, 130, 12, -3), "nact": (7, 11, 45, 12, None)}[name]
        return cls(volumes, upright.geometry(phases.pre.shape, phases.geometry), upright.turn(tumour).copy(), *levels)

    @property
    def points(self):
        """S, P and L in millimetres, shaped to broadcast."""
        parts = zip(self.geometry.origin_mm[::-1], self.geometry.spacing_mm, self.tumour.shape, strict=True)
        return np.ix_(*((start + step * np.arange(count)).astype(np.float32) for start, step, count in parts))

    @property
    def tumour_centre(self):
        return point_mm(np.argwhere(self.tumour).mean(axis=0), self.geometry)[::-1]

    @property
    def tumour_ml(self):
        return self.tumour.sum() * np.prod(self.geometry.spacing_mm) / 1000

    @property
    def body(self):
        return np.logical_or.accumulate(ndimage.uniform_filter(self.volumes[0], 5) > self.air, axis=1)

    def ellipsoid(self, centre, radii):
        return sum(((axis - c) / r) ** 2 for axis, c, r in zip(self.points, centre, radii, strict=True)) < 1

    def cropped(self, box):
        geometry = moved(self.geometry, [part.start for part in box])
        return replace(self, volumes=self.volumes[(slice(None), *box)], geometry=geometry, tumour=self.tumour[box])


def rician(volumes, sd, rng):
    real, imaginary = (np.float32(sd) * rng.standard_normal(volumes.shape, np.float32) for _ in range(2))
    return np.sqrt((volumes + real) ** 2 + imaginary**2)


def smooth_field(points, rng, most):
    """A gain whose largest value is `most` times its smallest."""
    places = [(axis - axis.mean()) / np.ptp(axis) for axis in points]
    field = sum(float(rng.normal()) * place + float(rng.normal()) * place**2 for place in places)
    return np.exp((field - field.mean()) * np.float32(np.log(most) / np.ptp(field)))


def noise(exam, rng):
    return replace(exam, volumes=rician(exam.volumes, rng.uniform(0.08, 0.27) * exam.gland, rng))


def shading(exam, rng):
    return replace(exam, volumes=exam.volumes * smooth_field(exam.points, rng, rng.uniform(2, 4)))


def _with_fat(exam, signal):
    share = ((exam.gland - ndimage.uniform_filter(exam.volumes[0], 3)) / (exam.gland - exam.fat)).clip(0, 1)
    return replace(exam, volumes=exam.volumes + share * (exam.body & ~exam.tumour) * np.float32(signal))


def poor_suppression(exam, rng):
    return _with_fat(exam, exam.gland * (smooth_field(exam.points, rng, 6) - 0.7).clip(0, 1.5))


def no_suppression(exam, rng):
    return _with_fat(exam, rng.uniform(1.8, 3) * exam.gland - exam.fat)


def implant(exam, rng):
    """Behind the tumour, which it does not replace."""
    centre = (exam.tumour_centre[0], exam.chest_mm - 15, exam.tumour_centre[2])
    inside = exam.ellipsoid(centre, rng.uniform((35, 22, 32), (48, 32, 42)))
    inside &= exam.body & ~ndimage.maximum_filter(exam.tumour, 5)
    volumes = exam.volumes.copy()
    volumes[:, inside] = rician(np.full((3, inside.sum()), rng.uniform(0.1, 1.2) * exam.gland), exam.air / 5, rng)
    return replace(exam, volumes=volumes)


def mastectomy(exam, rng):
    """Of the healthy breast."""
    if exam.midline_mm is None:
        return exam
    _, depth, across = exam.points
    gone = (across > exam.midline_mm) & (depth < exam.chest_mm + (across - exam.midline_mm) ** 2 / 700)
    return replace(exam, volumes=np.where(gone, rician(0 * exam.volumes, exam.air / 5, rng), exam.volumes))


def _grown(exam, inside, rng):
    rises = np.float32([0, 1, rng.uniform(0.85, 1.1)]) * np.ptp(exam.volumes[:2, exam.tumour].mean(axis=1))
    volumes, added = exam.volumes.copy(), inside & ~exam.tumour
    volumes[:, added] = rician(exam.gland + np.outer(rises, np.ones(added.sum())), exam.air / 5, rng)
    return replace(exam, volumes=volumes, tumour=exam.tumour | inside)


def filled_breast(exam, rng):
    height, depth, across = exam.tumour_centre
    under_skin = ndimage.minimum_filter(exam.body, np.rint(8 / np.array(exam.geometry.spacing_mm)).astype(int))
    inside = exam.ellipsoid((height, (depth + exam.chest_mm) / 2 - 10, across), (50, 75, 50))
    return _grown(exam, inside & under_skin & (exam.points[1] < exam.chest_mm + 5), rng)


def at_the_wall(exam, rng):
    """The tumour grows back until it is 25 mm deeper than the skin of the chest."""
    height, depth, across = exam.tumour_centre
    end = exam.chest_mm + 25
    return _grown(exam, exam.ellipsoid((height, (depth + end) / 2, across), (16, (end - depth) / 2, 16)), rng)


def one_breast(exam, rng):
    if exam.midline_mm is None:
        return exam
    columns = int((exam.points[2] < exam.midline_mm + rng.uniform(-15, 15)).sum())
    return exam.cropped((*(slice(0, length) for length in exam.tumour.shape[:2]), slice(0, columns)))


def tight_field(exam, rng):
    """Each side of the image moves up to 70% of the way to the tumour."""
    box = [
        slice(int(part.start * rng.uniform(0, 0.7)), length - int((length - part.stop) * rng.uniform(0, 0.7)))
        for part, length in zip(bounds(exam.tumour), exam.tumour.shape, strict=True)
    ]
    return exam.cropped(tuple(box))


def wide_field(exam, rng):
    """Up to 30 mm more on each side, of noise or of zeros."""
    margins = np.rint(rng.uniform(0, 30, (3, 2)) / np.reshape(exam.geometry.spacing_mm, (3, 1))).astype(int)
    volumes, tumour = np.pad(exam.volumes, [(0, 0), *margins]), np.pad(exam.tumour, margins)
    if rng.random() < 0.6:
        added = np.pad(np.zeros_like(exam.tumour), margins, constant_values=True)
        volumes[:, added] = rician(volumes[:, added], exam.air / 4, rng)
    return replace(exam, volumes=volumes, tumour=tumour, geometry=moved(exam.geometry, -margins[:, 0]))


def movement(exam, rng):
    shift = rng.uniform(-1, 1, 3) / exam.geometry.spacing_mm
    pre = ndimage.shift(exam.volumes[0], shift, order=1, mode="nearest")
    return replace(exam, volumes=np.array([pre, *exam.volumes[1:]]))


# In the order in which they are applied: the patient, the field of view, and then the scanner.
OF_THE_SCAN = (poor_suppression, no_suppression, tight_field, wide_field, movement, shading, noise)
CHANGES = (filled_breast, at_the_wall, implant, *OF_THE_SCAN[:2], mastectomy, one_breast, *OF_THE_SCAN[2:])


def changed_copy(exam, seed, changes=CHANGES):
    """Phases in any of the three planes, the tumour's share of each voxel, and the names of one to four changes."""
    rng = np.random.default_rng(seed)
    chosen = {seed // 2 % len(changes), *rng.choice(len(changes), rng.integers(0, 4))}
    for index in sorted(chosen):
        exam = changes[index](exam, rng)
    order = ((0, 1, 2), (2, 0, 1), (1, 0, 2))[rng.integers(3)]
    thick = [max(round(2.2 / step), 1) if axis == order[0] else 1 for axis, step in enumerate(exam.geometry.spacing_mm)]
    gain = np.float32(np.exp(rng.uniform(-1, 3)))
    volumes = [gain * block_mean(volume.astype(np.float32), thick) for volume in exam.volumes]
    flips = tuple(np.flatnonzero(rng.random(3) < 0.5))
    phases, turn = reoriented(Phases(*volumes, block_geometry(exam.geometry, thick)), order, flips)
    tumour = turn(block_mean(exam.tumour.astype(np.float32), thick))
    return phases, tumour, [changes[index].__name__ for index in sorted(chosen)]
