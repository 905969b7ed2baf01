"""Gamma studies projected from real patients' tissue maps, with lesions and camera faults added.

It shares no code with `bsgi.simulation`. Shape and gland are real; uptake, lesions, compression and camera are not.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from bsgi.core.image import Geometry, View

MAPS = Path(os.environ.get("BSGI_TEST_DATA", Path(__file__).parents[3] / "shared/data")) / "breast_tissue_maps"
VOXEL_MM = 2.0
FIELD_MM = (230, 170)
DEGREES = {"CC": 0, "MLO": 50}
TISSUES = ((5, 6, 7), (1, 2, 3), (4,), (-2,), (-1,))  # fat, gland, transition, skin, muscle
# Each with its share of breasts and its range of diameters.
PRESENTATIONS = {
    "": (0.5, None),
    "small mass": (0.24, (6, 15)),
    "mass": (0.12, (15, 110)),
    "mass with a cold centre": (0.04, (35, 100)),
    "segmental": (0.03, (40, 90)),
    "regional": (0.03, (45, 90)),
    "diffuse": (0.04, (200, 201)),
}


@dataclass(frozen=True, eq=False)
class Lesion:
    mask: np.ndarray
    presentation: str
    diameter_mm: float
    tbr_mean: float


@dataclass(frozen=True, eq=False)
class Projected:
    view: View
    lesions: tuple[Lesion, ...]
    grade: str
    artefacts: tuple[str, ...]


def exams() -> list[Path]:
    return sorted(MAPS.glob("*.nrrd"), key=lambda path: int(path.stem.split("_")[1]))


@cache
def breast_tissues(path: Path, side: str) -> np.ndarray:
    """(tissues, from the wall, head to foot, lateral to medial) shares of each voxel, in front of the breastbone."""
    image = sitk.ReadImage(path)
    labels = sitk.GetArrayFromImage(image)
    middle, rows = labels.shape[2] // 2, slice(labels.shape[1] // 3, 2 * labels.shape[1] // 3)
    fronts = np.median((labels[:, rows] != 0).argmax(axis=0), axis=0)[middle - 25 : middle + 25]
    middle, base = middle - 25 + int(fronts.argmax()), int(fronts.max())
    half = (labels[:, :, :middle] if side == "R" else labels[:, :, :middle:-1])[base - 2 :: -1]
    zoom = np.array(image.GetSpacing()[::-1]) / VOXEL_MM
    shares = [ndimage.uniform_filter(np.isin(half, codes).astype(np.float32), 2) for codes in TISSUES]
    shares = np.array([ndimage.zoom(each, zoom, order=1) for each in shares])
    body = np.argwhere(shares.sum(axis=0)[8:] > 0.5)
    centre, reach = np.rint(body[:, 1:].mean(axis=0)).astype(int), 56
    padded = np.pad(shares, ((0, 0), (0, 0), (reach, reach), (reach, reach)))
    return padded[:, : body[:, 0].max() + 12, centre[0] : centre[0] + 2 * reach, centre[1] : centre[1] + 2 * reach]


@cache
def paths_through(path: Path, side: str, view: str) -> np.ndarray:
    """(tissues, near and far half, along, away): the millimetres of each tissue on every ray."""
    turned = ndimage.rotate(breast_tissues(path, side), DEGREES[view], (2, 3), reshape=False, order=1)
    passed = turned.sum(axis=0).cumsum(axis=1)
    is_near = passed <= passed[:, -1:] / 2
    return np.stack([(turned * half).sum(axis=2) for half in (is_near, ~is_near)], axis=1).swapaxes(2, 3) * VOXEL_MM


def lesion_voxels(rng: np.random.Generator, presentation: str, diameter: float) -> tuple[np.ndarray, np.ndarray]:
    """(3, n) points of the lesion in millimetres from its centre, and the uptake of each."""
    steps = np.linspace(-0.7, 0.7, 29)
    points = np.array(np.meshgrid(steps, steps, steps, indexing="ij"))
    noise = ndimage.gaussian_filter(rng.standard_normal(points.shape[1:]), 2.5, mode="wrap")
    noise /= noise.std()
    radius = np.linalg.norm(points * np.exp(rng.normal(0, 0.12, (3, 1, 1, 1))), axis=0)
    inside = radius * (1 + rng.uniform(0, 0.15) * noise) < 0.5
    if presentation == "segmental":
        inside = (np.abs(points[0]) < 0.5) & (np.hypot(*points[1:]) < 0.32 * (0.6 - points[0]) * (1 + 0.2 * noise))
    elif presentation == "regional":
        inside &= noise > -0.3
    uptake = np.exp(0.2 * noise) * (1 - 0.95 * (radius < 0.36) * (presentation == "mass with a cold centre"))
    return diameter * (points[:, inside] + rng.uniform(-0.025, 0.025, (3, inside.sum()))), uptake[inside]


class Study:
    def __init__(self, path: Path, seed: int, index: int) -> None:
        rng = self.rng = np.random.default_rng([seed, index])
        self.path, self.name = path, f"{path.stem}-{seed}-{index}"
        self.pixel_mm, self.heads = [(1.6, 2), (2.46, 2), (3.2, 1)][rng.integers(3)]
        self.shape = tuple(round(mm / self.pixel_mm) for mm in FIELD_MM)
        self.grade = str(rng.choice(["photopenic", "mild", "moderate", "marked"], p=(0.15, 0.4, 0.25, 0.2)))
        gland = rng.uniform(
            *{"photopenic": (0.5, 1), "mild": (1, 2), "moderate": (2, 3.5), "marked": (3.5, 6)}[self.grade]
        )
        self.uptakes = np.array([1, gland, (1 + gland) / 2, rng.uniform(1, 2), rng.uniform(1.5, 3)])
        self.thickness, self.wall = rng.uniform(45, 75), rng.uniform(0, 1.2)
        self.counts_per_mm2, self.scale = np.exp(rng.uniform(np.log(3), np.log(16))), 0.0
        self.fault = str(rng.choice(["", "faulty pixels", "faulty row", "faulty module", "seams"], p=(0.6, *[0.1] * 4)))
        self.response = self.draw_response()

    def draw_response(self) -> np.ndarray:
        rng, response = self.rng, np.ones((self.heads, *self.shape))
        head, factor = response[rng.integers(self.heads)], rng.choice((0, 0, 0.5, 1.6, 3))
        row, column = rng.integers(np.array(self.shape) // (3, 8), np.array(self.shape) // (1.6, 2))
        if self.fault == "faulty pixels":
            head[*rng.integers(self.shape, size=(20, 2)).T] = rng.choice((0, 4, 12), 20)
        elif self.fault == "faulty row":
            head[(row, slice(None)) if rng.random() < 0.5 else (slice(None), column)] = factor
        elif self.fault == "faulty module":
            head[row : row + 10, column : column + 10] = factor
        elif self.fault == "seams":
            response[:, 5::12] = response[:, :, 5::12] = rng.uniform(0.5, 0.85)
        return response

    def views(self) -> list[Projected]:
        names = self.rng.choice([*PRESENTATIONS], 2, p=[each[0] for each in PRESENTATIONS.values()]).tolist()
        names[1] = "" if names == ["diffuse"] * 2 else names[1]
        return [view for side, name in zip("RL", names, strict=True) for view in self.breast(side, name)]

    def breast(self, side: str, presentation: str) -> list[Projected]:
        rng, lesion = self.rng, None
        if presentation:
            tissue = breast_tissues(self.path, side).sum(axis=0) > 0.5
            room = ndimage.distance_transform_edt(np.pad(tissue[::2, ::2, ::2], 1), 2 * VOXEL_MM)[1:-1, 1:-1, 1:-1]
            diameter = rng.uniform(*PRESENTATIONS[presentation][1])
            diameter = diameter if presentation == "diffuse" else min(diameter, 2.6 * room.max())
            centre = rng.choice(np.argwhere(room >= min(max(0.35 * diameter, 7), room.max()))) * 2 * VOXEL_MM
            least = 0.25 if presentation == "small mass" else 0.6 if presentation == "diffuse" else 0.4
            contrast = least + rng.lognormal(-0.9 if presentation == "small mass" else -0.5, 0.6)
            lesion = presentation, diameter, centre, contrast, *lesion_voxels(rng, presentation, diameter)
        gain = rng.lognormal(0, 0.05)
        return [self.project(side, view, lesion, gain * rng.lognormal(0, 0.03)) for view in DEGREES]

    def project(self, side: str, view: str, lesion: tuple | None, gain: float) -> Projected:
        rng, paths = self.rng, paths_through(self.path, side, view)
        stretch = rng.normal((1.25, 1.12), 0.03)
        stretch[1] = min(stretch[1], 0.97 * FIELD_MM[1] / (paths.shape[3] * VOXEL_MM))
        step = self.pixel_mm / VOXEL_MM / stretch
        offset = np.array([paths.shape[2] / 2 + rng.normal(0, 2) - step[0] * self.shape[0] / 2, rng.uniform(0, 2)])

        def on_camera(image: np.ndarray) -> np.ndarray:
            return ndimage.affine_transform(image, step, offset, self.shape, order=1)

        free = on_camera(paths.sum(axis=(0, 1)))
        thickness = self.thickness * np.tanh(free / self.thickness * 1.3)  # the plates flatten the breast
        halves = [on_camera(half) * thickness / (free + 1e-6) for half in np.tensordot(self.uptakes, paths, 1)]
        heads = np.array([self.seen(a, 0.25) + self.seen(b, 0.75) for a, b in (halves, halves[::-1])[: self.heads]])
        inner = thickness > 0.8 * self.thickness
        background, truths = heads[:, inner].mean(), ()
        self.scale = self.scale or self.counts_per_mm2 * self.pixel_mm**2 / background
        if lesion:
            name, diameter, centre, contrast, points, uptake = lesion
            angle, middle = np.radians(DEGREES[view]), (paths.shape[2] - 1) / 2 * VOXEL_MM
            across = np.array([0, np.sin(angle), np.cos(angle)])
            at = (np.array([across @ (centre - middle) + middle, centre[0]]) / VOXEL_MM - offset) / step
            places = at[:, None] + np.array([across @ points, points[0]]) / self.pixel_mm + 0.5
            bins = [np.arange(size + 1) for size in self.shape]
            sigma = 0.035 * diameter / self.pixel_mm
            activity, cover = (np.histogram2d(*places, bins, weights=each)[0] for each in (uptake, None))
            activity, cover = (ndimage.gaussian_filter(each, sigma) for each in (activity, cover))
            mask = (cover > 0.22 * np.percentile(cover[cover > 0.02 * cover.max()], 85)) & (thickness > 8)
            activity *= thickness / self.thickness
            if name == "diffuse":
                activity, mask = sum(halves), thickness > 8
            depth = rng.uniform(0.2, 0.8)
            added = np.array([self.seen(activity, each) for each in (depth, 1 - depth)[: self.heads]])
            heads += added * contrast * background / added[:, mask].mean()
            tbr = float(heads[:, mask].mean() / background)
            truths = (Lesion(self.hung(mask, side), name.removeprefix("small "), diameter, tbr),)
        wall = self.wall * rng.uniform(0.5, 1.5) * np.exp(-np.arange(self.shape[1]) * self.pixel_mm / 9)
        seconds = rng.choice((480, 600))
        expected = (heads + background * (wall + 0.02)) * self.scale * gain * seconds / 480
        counts = rng.poisson(self.hung(expected, side) * self.response).astype(np.float32)
        facts = {"patient": self.name, "study": self.name, "side": side, "view": view, "duration_s": float(seconds)}
        made = View(tuple(counts), Geometry((self.pixel_mm,) * 2), f"{self.name} {side} {view}", "NM", **facts)
        return Projected(made, truths, self.grade, (self.fault,) if self.fault else ())

    def seen(self, activity: np.ndarray, depth: float) -> np.ndarray:
        """`depth` is a share of the thickness."""
        mm = depth * self.thickness
        return ndimage.gaussian_filter(activity, np.hypot(1.3, 0.8 + 0.045 * mm) / self.pixel_mm) * np.exp(-0.014 * mm)

    @staticmethod
    def hung(image: np.ndarray, side: str) -> np.ndarray:
        return np.ascontiguousarray(image[..., ::-1] if side == "R" else image)
