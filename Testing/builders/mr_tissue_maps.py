"""DCE exams with simulated signal in the real shapes of `breast_tissue_maps`."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from bsgi.core.boxes import bounds
from bsgi.core.image import Geometry
from bsgi.mri.loading import Phases
from builders.mr_changes import rician, smooth_field

VOXEL_MM = 1.5
_TISSUES = {"skin": (-2,), "muscle": (-1,), "gland": (1, 2, 3), "transition": (4,), "fat": (5, 6, 7)}


@dataclass(frozen=True)
class MapExam:
    phases: Phases
    breast: np.ndarray  # all that lies in front of the muscle, with the skin
    gland: np.ndarray
    lesions: list[np.ndarray]
    bpe_percent: float
    is_suppressed: bool


def tissue_shares(path):
    """Each tissue's share of every voxel, upright, from 12 mm in front of the nipples to where the map ends."""
    image = sitk.ReadImage(path)
    labels = sitk.GetArrayFromImage(image).transpose(1, 0, 2)[::-1]
    labels = np.pad(labels[bounds(labels != 0)], ((0, 0), (12, 0), (0, 0)))
    steps = np.array(image.GetSpacing())[[1, 2, 0]]
    shares = {}
    for name, values in _TISSUES.items():
        share = np.isin(labels, values).astype(np.float32)
        for axis, step in enumerate(steps):  # two samples in each new voxel
            places = (np.arange(int(labels.shape[axis] * step / VOXEL_MM) * 2) + 0.5) * VOXEL_MM / 2 / step
            share = (share.take(places[::2].astype(int), axis) + share.take(places[1::2].astype(int), axis)) / 2
        shares[name] = share
    return shares


def map_exam_of(shares, seed, lesions=3):
    """Contrast, shading and noise are drawn by lot. One exam in four lacks fat suppression, and one a chest."""
    rng = np.random.default_rng(seed)
    if not (has_chest := seed % 4 != 2):  # the map as it is, with air all round it
        shares = {name: np.pad(share, ((12, 12), (0, 20), (4, 4))) for name, share in shares.items()}
    shape = shares["fat"].shape
    points = np.ix_(*(VOXEL_MM * np.arange(length, dtype=np.float32) for length in shape))
    is_suppressed, bpe = seed % 4 != 1, rng.uniform(0.08, 0.45)
    fat = _curve(rng.uniform(20, 55) if is_suppressed else rng.uniform(190, 300), 0.04, 0.02)
    gland = _curve(100, bpe, rng.uniform(0.05, 0.2))
    curves = {"fat": fat, "gland": gland, "transition": (fat + gland) / 2}
    curves |= {"skin": _curve(rng.uniform(70, 110), 0.2, 0.1), "muscle": _curve(rng.uniform(75, 105), 0.12, 0.05)}
    signal = sum(shares[name] * curve[:, None, None, None] for name, curve in curves.items())
    if has_chest:
        _add_chest(signal, shares, points, curves["muscle"], rng)
    breast = sum(share for name, share in shares.items() if name != "muscle") >= 0.5
    masks = _add_lesions(signal, breast, points, lesions, rng)
    signal = rician(signal * smooth_field(points, rng, rng.uniform(1.2, 3)), rng.uniform(2, 9), rng)
    glands = (shares["gland"] + shares["transition"] / 2 > 0.5) & ~np.any(masks, axis=0)
    return MapExam(Phases(*signal, Geometry((VOXEL_MM,) * 3)), breast, glands, masks, 100 * bpe, is_suppressed)


def _curve(level, first, second):
    return np.float32([level, level * (1 + first), level * (1 + first) * (1 + second)])


def _add_chest(signal, shares, points, muscle, rng):
    """More muscle, and then lung with a heart and a liver."""
    tissue = sum(shares.values()).clip(0, 1)
    behind = np.logical_or.accumulate(shares["muscle"] > 0.3, axis=1)
    depth = np.cumsum(behind, axis=1, dtype=np.float32) * VOXEL_MM
    inside = depth > rng.uniform(12, 22)
    signal += (behind & ~inside) * (1 - tissue) * muscle[:, None, None, None]
    height, back, width = (axis.max() for axis in points)
    organs = (((0, back, 0.35 * width), (0.35 * height, 60, 80)), ((0.5 * height, back, 0.55 * width), (50, 60, 55)))
    curves = (_curve(90, 0.8, -0.05), _curve(85, rng.uniform(2, 3), -0.2))
    for (centre, radii), curve in zip(organs, curves, strict=True):
        signal[:, inside & (tissue == 0) & _ball(points, centre, radii)] = curve[:, None]


def _add_lesions(signal, breast, points, count, rng):
    """Masses of 8 to 25 mm, anywhere in the breasts where they fit, and apart from each other."""
    room = ndimage.distance_transform_edt(np.pad(breast[::2, ::2, ::2], 1))[1:-1, 1:-1, 1:-1] * 2 * VOXEL_MM
    places, masks = np.moveaxis(np.indices(room.shape), 0, -1) * 2 * VOXEL_MM, []
    room[:, np.cumsum(breast[::2, ::2, ::2].sum(axis=(0, 2))) > 0.75 * breast[::2, ::2, ::2].sum()] = 0  # the flanks
    for diameter in np.exp(rng.uniform(np.log(8), np.log(25), count)):
        centre = rng.choice(places[room >= diameter / 2 + 2]) + rng.uniform(-1, 1, 3)
        room[np.linalg.norm(places - centre, axis=-1) < 35] = 0
        masks.append(_ball(points, centre, [diameter / 2] * 3))
        signal[:, masks[-1]] = _curve(rng.uniform(90, 110), rng.uniform(0.8, 2), rng.uniform(-0.2, 0.15))[:, None]
    return masks


def _ball(points, centre, radii):
    return sum(((axis - float(c)) / float(r)) ** 2 for axis, c, r in zip(points, centre, radii, strict=True)) < 1


def dice(found, truth):
    return 2 * np.count_nonzero(found & truth) / (np.count_nonzero(found) + np.count_nonzero(truth))
