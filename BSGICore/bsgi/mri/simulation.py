"""Simulated DCE exams with known lesions: crude, but enough to prove that mapping and training work.

Each has fat, enhancing parenchyma, skin, vessels, a heart and a liver that outshine any lesion, coil shading and
Rician noise. Cancers are lobed and mostly wash out or plateau; benign lesions are smooth and mostly keep rising.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from bsgi.core.image import Geometry
from bsgi.core.progress import Progress, Update, silent
from bsgi.mri.loading import Phases
from bsgi.reading.dce.grids import enlarged
from bsgi.reading.dce.phases import ROLES
from bsgi.reading.dce.volume_files import SIMULATED_KEY
from bsgi.simulation.dataset import require_cohort

FIELD_MM = (150.0, 200.0, 330.0)
SHAPE = (50, 80, 132)
_SIGN = {"L": 1, "R": -1}
_FINDINGS = {"malignant": 0.35, "benign": 0.25, "": 0.4}
_UNILATERAL_SHARE = 0.1

Points = tuple[np.ndarray, ...]  # S, P and L in millimetres, shaped to broadcast


@dataclass(frozen=True, eq=False)
class SimulatedExam:
    phases: Phases
    findings: dict[str, str]  # for each side imaged: malignant, benign or blank
    lesions: dict[str, np.ndarray]  # masks, by side


@dataclass(frozen=True)
class _Breast:
    centre: np.ndarray  # on the chest
    radii: np.ndarray


def simulate_exam(
    seed: int, index: int = 0, shape: tuple[int, int, int] = SHAPE, findings: dict[str, str] | None = None
) -> SimulatedExam:
    """An axial exam. `findings` says which sides are imaged and what is in them; by default they are drawn by lot."""
    rng = np.random.default_rng([seed, index])
    drawn = {side: str(rng.choice(list(_FINDINGS), p=list(_FINDINGS.values()))) for side in _SIGN}
    if rng.random() < _UNILATERAL_SHARE:
        del drawn[str(rng.choice(list(_SIGN)))]
    findings = findings or drawn
    spacing = np.divide(FIELD_MM, shape)
    corner = np.array([-FIELD_MM[0] / 2, -130, -FIELD_MM[2] / 2]) + spacing / 2 + rng.uniform(-8, 8, 3)
    points = np.ix_(
        *((c + step * np.arange(n)).astype(np.float32) for c, step, n in zip(corner, spacing, shape, strict=True))
    )
    size = rng.uniform((42, 60, 45), (62, 105, 60))
    breasts = {
        side: _Breast(np.array([0, 12, sign * rng.uniform(76, 88)]), size * rng.uniform(0.93, 1.07, 3))
        for side, sign in _SIGN.items()
    }
    signal = _body(rng, points, list(breasts.values()), spacing)
    lesions = {side: _add_lesion(rng, signal, points, breasts[side], kind) for side, kind in findings.items() if kind}
    shading = np.exp(-points[1] / rng.uniform(200, 500) + points[2] * rng.normal(0, 0.0006))
    gain, noise = np.exp(rng.uniform(0, 2)), rng.uniform(2.5, 6)
    for volume in signal:
        volume *= shading
        real, imaginary = (noise * rng.standard_normal(shape, np.float32) for _ in range(2))
        np.rint(gain * np.hypot(volume + real, imaginary), out=volume)
    side = next(iter(findings)) if len(findings) == 1 else ""
    columns = {"": slice(0, None), "L": slice(shape[2] // 2, None), "R": slice(0, shape[2] // 2)}[side]
    origin = (float(points[2].ravel()[columns.start]), float(corner[1]), float(corner[0]))
    pre, post1, post2 = np.ascontiguousarray(signal[..., columns])
    phases = Phases(pre, post1, post2, Geometry(tuple(spacing.tolist()), origin), side)
    return SimulatedExam(phases, findings, {side: mask[..., columns] for side, mask in lesions.items()})


def simulate_exams(out: str | Path, patients: int, seed: int = 0, progress: Progress = silent) -> Path:
    """Write a folder of NRRD phases and lesion masks for each patient, and return the path of `cases.csv`."""
    from bsgi.reading import write_nrrd
    from bsgi.runs import run_folder
    from bsgi.tables import write_table

    require_cohort(patients, seed)
    out, rows = Path(out), []
    with run_folder(out, "simulate", {"modality": "mri", "patients": patients, "seed": seed}):
        for index in range(patients):
            exam, patient = simulate_exam(seed, index), f"SIM-MR-{seed}-{index:04d}"
            arrays = {role: volume.astype(np.uint16) for role, volume in zip(ROLES, exam.phases.volumes, strict=True)}
            arrays |= {f"lesion_{side}": mask for side, mask in exam.lesions.items()}
            masks = [label * mask for label, mask in enumerate(exam.lesions.values(), 1)]
            arrays["mask"] = np.max([np.zeros_like(arrays["pre"]), *masks], axis=0).astype(np.uint8)
            for name, array in arrays.items():
                write_nrrd(out / patient / f"{name}.nrrd", array, exam.phases.geometry, {SIMULATED_KEY: "1"})
            rows.append({"image": patient, "mask": f"{patient}/mask.nrrd", "patient": patient, **_labels(exam)})
            progress(Update("Simulating", index + 1, patients))
        write_table(out / "cases.csv", rows)
    return out / "cases.csv"


def _labels(exam: SimulatedExam) -> dict[str, str | int | None]:
    by_breast = {
        f"{word}_{kind}": int(exam.findings[side] == kind) if side in exam.findings else None
        for side, word in (("L", "left"), ("R", "right"))
        for kind in ("benign", "malignant")
    }
    return {"side": exam.phases.side, "label": int("malignant" in exam.findings.values()), **by_breast}


def _reach(points: Points, centre: Any, radii: Any) -> np.ndarray:
    """1 on the surface of an ellipsoid, and less inside."""
    z, y, x = (((axis - float(c)) / float(r)) ** 2 for axis, c, r in zip(points, centre, radii, strict=True))
    return np.sqrt(z + y + x)


def _paint(signal: np.ndarray, where: np.ndarray, level: float, first: float, second: float) -> None:
    """Tissue of signal `level`, which rises by the share `first` and then changes by the share `second`."""
    for volume, value in zip(signal, (level, level * (1 + first), level * (1 + first) * (1 + second)), strict=True):
        np.copyto(volume, np.float32(value), where=where)


def _body(rng: np.random.Generator, points: Points, breasts: list[_Breast], spacing: np.ndarray) -> np.ndarray:
    z, y, x = points
    shape = (z.size, y.size, x.size)
    signal = np.zeros((3, *shape), np.float32)
    depth = np.broadcast_to(y - x**2 / rng.uniform(450, 700), shape)  # under the skin of the chest
    reach = np.minimum(*(_reach(points, breast.centre, breast.radii) for breast in breasts))
    _paint(signal, (depth > 0) | (reach < 1), 70, 0.25, 0.1)  # skin
    _paint(signal, (depth > 2.5) | (reach < 0.95), rng.uniform(30, 50), 0.05, 0.02)  # fat
    factors = np.maximum(np.rint(3 / spacing), 1).astype(int)
    texture = ndimage.gaussian_filter(rng.standard_normal(np.array(shape) // factors, np.float32), 1.2)
    glands = enlarged(texture > rng.uniform(-0.3, 1.2) * texture.std(), factors.tolist(), shape) & (reach < 0.75)
    _paint(signal, glands, rng.uniform(85, 110), rng.uniform(0.05, 0.45), rng.uniform(0.05, 0.2))
    for breast in breasts:
        for offset in rng.uniform(-0.55, 0.55, (2, 3)) * breast.radii + breast.centre:
            wave = 6 * np.sin(y / rng.uniform(12, 25) + rng.uniform(0, 6))
            vessel = (np.hypot(z - offset[0] - wave, x - offset[2] + wave) < 1.4) & (reach < 0.93)
            _paint(signal, vessel, 70, 1.8, -0.15)
    wall = rng.uniform(8, 14)
    _paint(signal, depth > wall, 80, 0.12, 0.05)  # muscle
    inside = depth > wall + 10
    _paint(signal, inside, 8, 0.2, 0)  # lung
    _paint(signal, inside & (_reach(points, (-75, 75, -45), (rng.uniform(35, 60), 70, 80)) < 1), 90, 0.8, -0.05)
    heart = _reach(points, (rng.uniform(-15, 25), wall + 52, rng.uniform(10, 30)), (48, 45, 55)) < 1
    _paint(signal, inside & heart, 85, rng.uniform(2, 3), -0.2)
    return signal


def _add_lesion(rng: np.random.Generator, signal: np.ndarray, points: Points, breast: _Breast, kind: str) -> np.ndarray:
    malignant = kind == "malignant"
    centre = breast.centre + breast.radii * rng.uniform((-0.4, -0.68, -0.4), (0.4, -0.25, 0.4))
    radii = (rng.uniform(5, 13) if malignant else rng.uniform(4, 9)) * rng.uniform(0.85, 1.15, 3)
    mask = _reach(points, centre, radii) < 1
    for direction in rng.normal(0, 0.5, (4 if malignant else 0, 3)):
        mask |= _reach(points, centre + direction * radii, 0.5 * radii) < 1
    mask &= _reach(points, breast.centre, breast.radii) < 0.95
    first = rng.uniform(0.9, 2.0) if malignant else rng.uniform(0.5, 1.3)
    _paint(signal, mask, rng.uniform(85, 110), first, rng.normal(-0.1 if malignant else 0.17, 0.08))
    return mask
