"""One simulated patient: four views, each with its true masks and lesion facts."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from bsgi.core.image import Geometry, View
from bsgi.errors import InputError
from bsgi.simulation import cameras
from bsgi.simulation.anatomy import (
    Body,
    SimulatedLesion,
    draw_body,
    draw_lesions,
    draw_pose,
    draw_tissue,
    log_normal,
    silhouette_of,
)
from bsgi.simulation.cameras import CAMERAS, Camera, random_camera
from bsgi.simulation.populations import POPULATIONS, Population

DURATION_S = 480.0
INJECTED = datetime(2000, 1, 1, 9)


@dataclass(frozen=True, eq=False)
class LesionTruth:
    """A lesion in one view. Its place in the view's list is the same in CC and MLO."""

    mask: np.ndarray
    pathology: str  # benign or malignant
    kind: str  # mass or non-mass
    diameter_mm: float
    area_mm2: float
    tbr_mean: float  # without noise, in the mean of the heads
    depth_mm: float  # from head 1
    wall_distance_mm: float  # of its centre, from the edge of the field
    tissue_ratio: float  # its uptake over that of the breast's background
    unattenuated_counts: float  # what one head would count above background with no attenuation


@dataclass(frozen=True, eq=False)
class SimulatedView:
    view: View
    frames: np.ndarray  # (heads, time, rows, columns), in head 1's orientation
    lesions: tuple[LesionTruth, ...]
    breast: np.ndarray  # bool
    grade: str
    artefacts: tuple[str, ...]
    stores_mirrored: bool  # the camera saves head 2 as that head sees it

    @property
    def mask(self) -> np.ndarray:
        return np.logical_or.reduce([np.zeros_like(self.breast), *(lesion.mask for lesion in self.lesions)])

    @property
    def pathology(self) -> str:
        return self.lesions[0].pathology if self.lesions else "none"


def simulate_patient(
    seed: int, index: int = 0, population: str = "thesis", camera: str | None = None
) -> list[SimulatedView]:
    """The views R CC, R MLO, L CC and L MLO of patient `index` of the cohort `seed`."""
    require_known(population, camera)
    visit = _Visit(np.random.default_rng([seed, index]), f"SIM-{seed}-{index:05d}", POPULATIONS[population], camera)
    return [view for side in "RL" for view in visit.scan_breast(side)]


def require_known(population: str, camera: str | None) -> None:
    if population not in POPULATIONS:
        raise InputError(f"There is no population {population!r}. Choose from {', '.join(POPULATIONS)}.")
    if camera is not None and camera not in CAMERAS:
        raise InputError(f"There is no camera {camera!r}. Choose from {', '.join(CAMERAS)}.")


class _Visit:
    """A patient at one camera."""

    def __init__(self, rng: np.random.Generator, patient: str, population: Population, camera: str | None) -> None:
        self.rng, self.patient, self.population = rng, patient, population
        self.camera = CAMERAS[camera] if camera else self._any_camera()
        self.body: Body = draw_body(rng, population)
        mean, deviation = self.camera.counts
        spread = np.sqrt(np.log1p((deviation / mean) ** 2))
        self.counts = log_normal(rng, mean * np.exp(-(spread**2) / 2), spread) * log_normal(
            rng, *population.count_scale
        )
        self.quarter_turns = int(rng.integers(4)) if population.varied and rng.random() < 0.6 else 0
        self.wall_margin = rng.choice((0, 0.5, 1)) if population.varied else 0.5  # share of the padding behind the wall
        self.stores_mirrored = bool(rng.random() < 0.5)
        self.views_taken = 0
        rows, columns = self.camera.field
        self.along = (np.arange(rows)[:, None] - (rows - 1) / 2) * self.camera.pixel_mm
        self.away = (np.arange(columns)[None] + 0.5) * self.camera.pixel_mm

    def _any_camera(self) -> Camera:
        if self.population.varied and self.rng.random() < 0.3:
            return random_camera(self.rng)
        return CAMERAS["ge" if self.rng.random() < 0.55 else "dilon"]

    def scan_breast(self, side: str) -> list[SimulatedView]:
        lesions = draw_lesions(self.rng, self.population)
        uptakes: dict[SimulatedLesion, float] = {}  # set by the first view, so that the second shows the same activity
        return [self._scan(side, name, lesions, uptakes) for name in ("CC", "MLO")]

    def _scan(
        self, side: str, name: str, lesions: list[SimulatedLesion], uptakes: dict[SimulatedLesion, float]
    ) -> SimulatedView:
        rng, camera = self.rng, self.camera
        field_mm = (camera.field[0] * camera.pixel_mm, camera.field[1] * camera.pixel_mm)
        pose = draw_pose(rng, self.body, field_mm, oblique=name == "MLO")
        tissue = draw_tissue(rng, self.body, pose, self.along, self.away)
        heads = cameras.project_tissue(tissue, pose.thickness_mm, camera)
        background = heads.mean(axis=0)[tissue.background].mean()
        silhouettes = [silhouette_of(lesion, pose, self.along, self.away) for lesion in lesions]
        for lesion, silhouette in zip(lesions, silhouettes, strict=True):
            seen = cameras.project_lesion(silhouette, pose.thickness_mm, camera)
            heads += seen * uptakes.setdefault(lesion, lesion.contrast * background / seen[:, silhouette.mask].mean())

        gain = self.counts * rng.normal(1, 0.06) * camera.heads / heads.sum()
        concentration = (tissue.layers.sum(axis=0)[tissue.background] / tissue.thickness_mm[tissue.background]).mean()
        truths = tuple(
            LesionTruth(
                mask=self._lay_out(silhouette.mask, side),
                pathology=lesion.pathology,
                kind=lesion.kind,
                diameter_mm=lesion.diameter_mm,
                area_mm2=float(silhouette.mask.sum() * camera.pixel_mm**2),
                tbr_mean=float(heads[:, silhouette.mask].mean() / background),
                depth_mm=float(silhouette.depth_mm),
                wall_distance_mm=float(silhouette.wall_distance_mm),
                tissue_ratio=float(1 + uptakes[lesion] / concentration),
                unattenuated_counts=float(gain * uptakes[lesion] * silhouette.path_mm.sum()),
            )
            for lesion, silhouette in zip(lesions, silhouettes, strict=True)
        )
        heads = cameras.add_stray_photons(rng, heads * gain, camera, self.population.varied)
        artefacts = cameras.add_artefacts(rng, heads, camera, self.population.artefacts)
        shift = None
        if camera.frames > 1 and rng.random() < self.population.artefacts:
            artefacts += ("motion",)
            shift = rng.uniform(4, 9) / camera.pixel_mm * np.sin(rng.uniform(0, 2 * np.pi) + np.array([0, np.pi / 2]))
        frames = self._lay_out(cameras.count_photons(rng, heads, camera.frames, shift), side)
        view = self._describe(frames, side, name, pose.thickness_mm)
        breast = self._lay_out(tissue.breast, side)
        return SimulatedView(view, frames, truths, breast, self.body.grade, artefacts, self.stores_mirrored)

    def _lay_out(self, field: np.ndarray, side: str) -> np.ndarray:
        """Pad the field to the matrix. As mammograms are hung, a right breast has its chest wall on the right."""
        (rows, columns), (used_rows, used_columns) = self.camera.matrix, self.camera.field
        top, left = (rows - used_rows) // 2, int((columns - used_columns) * self.wall_margin)
        matrix = np.zeros((*field.shape[:-2], rows, columns), field.dtype)
        matrix[..., top : top + used_rows, left : left + used_columns] = field
        hung = matrix[..., ::-1] if side == "R" else matrix
        return np.ascontiguousarray(np.rot90(hung, self.quarter_turns, axes=(-2, -1)))

    def _describe(self, frames: np.ndarray, side: str, name: str, thickness_mm: float) -> View:
        self.views_taken += 1
        return View(
            heads=tuple(frames.sum(axis=1, dtype=np.float32)),
            geometry=Geometry((self.camera.pixel_mm, self.camera.pixel_mm)),
            source=f"{self.patient}_{side}_{name}",
            modality="NM",
            patient=self.patient,
            study=self.patient,
            side=side,
            view=name,
            camera=self.camera.name,
            simulated=True,
            time_frames=frames.sum(axis=0, dtype=np.float32) if self.camera.frames > 1 else None,
            duration_s=DURATION_S,
            acquired=INJECTED + timedelta(minutes=10 * self.views_taken - 5),
            dose_mbq=300.0 if self.camera.heads == 2 else 740.0,
            injected=INJECTED,
            thickness_mm=thickness_mm,
        )
