"""One simulated patient: four views, each with its true masks and lesion facts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np

from bsgi.core.image import Geometry, View
from bsgi.errors import InputError
from bsgi.simulation import cameras
from bsgi.simulation.anatomy import (
    Body,
    BreastTissue,
    Pose,
    careless_pose,
    draw_body,
    draw_pose,
    draw_tissue,
    log_normal,
    unusual_body,
)
from bsgi.simulation.cameras import CAMERAS, Camera, random_camera
from bsgi.simulation.faults import add_spill, draw_faults
from bsgi.simulation.gland import Gland, draw_glands
from bsgi.simulation.lesions import Silhouette, SimulatedLesion, draw_lesions, silhouette_of, within
from bsgi.simulation.populations import POPULATIONS, Population
from bsgi.simulation.presentations import draw_implant, draw_presentation, draw_scar

DURATION_S = 480.0
INJECTED = datetime(2000, 1, 1, 9)


@dataclass(frozen=True, eq=False)
class LesionTruth:
    """A lesion in one view. Its `number` in the breast is the same in CC and MLO, and at every visit."""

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
    presentation: str  # such as segmental, or mass at the skin
    number: int  # from 1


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
    return simulate_visits(seed, index, (), population, camera)[0]


def simulate_visits(
    seed: int, index: int, sizes: Sequence[float], population: str = "thesis", camera: str | None = None
) -> list[list[SimulatedView]]:
    """The patient of `simulate_patient`, and then positioned anew every 60 days, with her lesions at each of `sizes`.

    A size is a share of the first diameter. At 0 the lesions have gone.
    """
    require_known(population, camera)
    patient = _Patient(np.random.default_rng([seed, index]), f"SIM-{seed}-{index:05d}", POPULATIONS[population], camera)
    return [patient.visit(number, size) for number, size in enumerate([1, *sizes])]


def require_known(population: str, camera: str | None) -> None:
    if population not in POPULATIONS:
        raise InputError(f"There is no population {population!r}. Choose from {', '.join(POPULATIONS)}.")
    if camera is not None and camera not in CAMERAS:
        raise InputError(f"There is no camera {camera!r}. Choose from {', '.join(CAMERAS)}.")


@dataclass
class _Breast:
    body: Body
    lesions: list[SimulatedLesion]
    gland: Gland | None = None
    variants: list[SimulatedLesion] = field(default_factory=list)  # an implant, a scar
    gain: float = 1.0
    uptakes: dict[int, float] = field(default_factory=dict)  # of each lesion; the first view sets it for all others


class _Patient:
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
        self.breasts: dict[str, _Breast] = {}
        self.injected, self.views_taken = INJECTED, 0
        rows, columns = self.camera.field
        self.along = (np.arange(rows)[:, None] - (rows - 1) / 2) * self.camera.pixel_mm
        self.away = (np.arange(columns)[None] + 0.5) * self.camera.pixel_mm
        if population.unselected:
            self._draw_breasts()
            self.faults = draw_faults(rng, self.camera)
            self.rate = 0.0  # counts a second for each millimetre of fat; the first view sets it
            self.duration_spread = rng.choice((0, 0.25), p=(0.7, 0.3))

    def _any_camera(self) -> Camera:
        if self.population.varied and self.rng.random() < (0.45 if self.population.unselected else 0.3):
            return random_camera(self.rng)
        return CAMERAS["ge" if self.rng.random() < 0.55 else "dilon"]

    def _draw_breasts(self) -> None:
        """Two breasts that are alike, but never quite."""
        rng = self.rng
        body = self.body = unusual_body(rng, self.body) if rng.random() < 0.7 else self.body
        glands = draw_glands(rng, body) if rng.random() < 0.55 else (None, None)
        implant = draw_implant(rng, body) if rng.random() < 0.08 else None
        diffuse_side = rng.choice(list("RL"))
        for side, gland in zip("RL", glands, strict=True):
            own = replace(
                body,
                half_width_mm=body.half_width_mm * log_normal(rng, 1, 0.03),
                length_mm=body.length_mm * log_normal(rng, 1, 0.04),
                gland_ratio=1 + (body.gland_ratio - 1) * log_normal(rng, 1, 0.1),
                wall=body.wall * log_normal(rng, 1, 0.3),
            )
            variants = [implant] if implant and rng.random() < 0.92 else []
            variants += [draw_scar(rng)] if rng.random() < 0.08 else []
            lesions = draw_presentation(rng, self.population, own, may_be_diffuse=side == diffuse_side)
            self.breasts[side] = _Breast(own, lesions, gland, variants, log_normal(rng, 1, 0.04))

    def visit(self, number: int, size: float) -> list[SimulatedView]:
        self.injected, self.views_taken = INJECTED + timedelta(days=60 * number), 0
        views = []
        for side in "RL":
            if side not in self.breasts:
                self.breasts[side] = _Breast(self.body, draw_lesions(self.rng, self.population))
            views += [self._scan(side, name, size) for name in ("CC", "MLO")]
        return views

    def _tissue(self, breast: _Breast, oblique: bool) -> tuple[Pose, BreastTissue]:
        rng, grid = self.rng, (self.along, self.away)
        pose = draw_pose(rng, breast.body, np.multiply(self.camera.field, self.camera.pixel_mm).tolist(), oblique)
        pose = careless_pose(rng, pose) if self.population.unselected else pose
        tissue = draw_tissue(rng, breast.body, pose, *grid, breast.gland.seen(pose, *grid) if breast.gland else None)
        for variant in breast.variants:
            path = silhouette_of(rng, variant, pose, *grid).path_mm
            tissue.layers[:] *= 1 - variant.contrast * path / path.max()
        return pose, tissue

    def _silhouette(self, lesion: SimulatedLesion, pose: Pose, tissue: BreastTissue) -> Silhouette:
        if not self.population.unselected:
            return silhouette_of(self.rng, lesion, pose, self.along, self.away)
        # Tissue rolls under compression, so the two views never agree exactly on how deep a lesion lies.
        position = lesion.position + np.array([0, self.rng.standard_t(4) * 2.5 / pose.length_mm, 0])
        rolled = replace(lesion, position=position.clip((-1, 0.02, -1), 0.97))
        return within(silhouette_of(self.rng, rolled, pose, self.along, self.away), tissue)

    def _exposure(self, heads: np.ndarray, breast: _Breast, background: float) -> tuple[float, float]:
        """The counts for each unit of `heads`, and the seconds that they took."""
        rng = self.rng
        if not self.population.unselected:
            return self.counts * rng.normal(1, 0.06) * self.camera.heads / heads.sum(), DURATION_S
        self.rate = self.rate or self.counts / DURATION_S / (0.6 * background * heads[0].size)
        seconds = round(DURATION_S * log_normal(rng, 1, self.duration_spread) / 8) * 8
        decay = 0.5 ** (self.views_taken / 36)
        return self.rate * seconds * decay * breast.gain * float(np.exp(0.04 * rng.standard_t(5))), seconds

    def _scan(self, side: str, name: str, size: float) -> SimulatedView:
        camera, breast = self.camera, self.breasts[side]
        pose, tissue = self._tissue(breast, oblique=name == "MLO")
        heads = cameras.project_tissue(tissue, pose.thickness_mm, camera)
        background = heads.mean(axis=0)[tissue.background].mean()
        lesions = {
            number: lesion.scaled(size)
            for number, lesion in enumerate(breast.lesions, 1)
            if size and (pose.oblique or not lesion.only_oblique)
        }
        silhouettes = {number: self._silhouette(lesion, pose, tissue) for number, lesion in lesions.items()}
        for number, silhouette in silhouettes.items():
            seen = cameras.project_lesion(silhouette, pose.thickness_mm, camera)
            uptake = lesions[number].contrast * background / seen[:, silhouette.mask].mean()
            heads += seen * breast.uptakes.setdefault(number, uptake)

        gain, seconds = self._exposure(heads, breast, background)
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
                tissue_ratio=float(1 + breast.uptakes[number] / concentration),
                unattenuated_counts=float(gain * breast.uptakes[number] * silhouette.path_mm.sum()),
                presentation=lesion.presentation or lesion.kind,
                number=number,
            )
            for (number, lesion), silhouette in zip(lesions.items(), silhouettes.values(), strict=True)
        )
        frames, artefacts = self._counted(heads * gain, side)
        artefacts += tuple(variant.kind for variant in breast.variants)
        frames = self._lay_out(frames, side)
        view = self._describe(frames, side, name, pose.thickness_mm, seconds)
        outline = self._lay_out(tissue.breast, side)
        return SimulatedView(view, frames, truths, outline, self.body.grade, artefacts, self.stores_mirrored)

    def _counted(self, heads: np.ndarray, side: str) -> tuple[np.ndarray, tuple[str, ...]]:
        """The frames that the camera records, and what spoils them."""
        rng, camera = self.rng, self.camera
        heads = cameras.add_stray_photons(rng, heads, camera, self.population.varied)
        artefacts = cameras.add_artefacts(rng, heads, camera, self.population.artefacts)
        if self.population.unselected:
            if rng.random() < 0.04:
                add_spill(rng, heads, camera)
                artefacts += ("spill",)
            heads, artefacts = self.faults.spoil(heads, mirrored=side == "R"), artefacts + self.faults.names
        shift = None
        if camera.frames > 1 and rng.random() < self.population.artefacts:
            artefacts += ("motion",)
            shift = rng.uniform(4, 9) / camera.pixel_mm * np.sin(rng.uniform(0, 2 * np.pi) + np.array([0, np.pi / 2]))
        return cameras.count_photons(rng, heads, camera.frames, shift), artefacts

    def _lay_out(self, field: np.ndarray, side: str) -> np.ndarray:
        """Pad the field to the matrix. As mammograms are hung, a right breast has its chest wall on the right."""
        (rows, columns), (used_rows, used_columns) = self.camera.matrix, self.camera.field
        top, left = (rows - used_rows) // 2, int((columns - used_columns) * self.wall_margin)
        matrix = np.zeros((*field.shape[:-2], rows, columns), field.dtype)
        matrix[..., top : top + used_rows, left : left + used_columns] = field
        hung = matrix[..., ::-1] if side == "R" else matrix
        return np.ascontiguousarray(np.rot90(hung, self.quarter_turns, axes=(-2, -1)))

    def _describe(self, frames: np.ndarray, side: str, name: str, thickness_mm: float, seconds: float) -> View:
        self.views_taken += 1
        return View(
            heads=tuple(frames.sum(axis=1, dtype=np.float32)),
            geometry=Geometry((self.camera.pixel_mm, self.camera.pixel_mm)),
            source=f"{self.patient}_{side}_{name}",
            modality="NM",
            patient=self.patient,
            study=self.patient if self.injected == INJECTED else f"{self.patient}_{self.injected:%Y%m%d}",
            side=side,
            view=name,
            camera=self.camera.name,
            simulated=True,
            time_frames=frames.sum(axis=0, dtype=np.float32) if self.camera.frames > 1 else None,
            duration_s=float(seconds),
            acquired=self.injected + timedelta(minutes=10 * self.views_taken - 5),
            dose_mbq=300.0 if self.camera.heads == 2 else 740.0,
            injected=self.injected,
            thickness_mm=thickness_mm,
        )
