"""One image's true lesions, and the marks that lie on them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bsgi.analysis.evaluation.lesions.views import Run, ScoredOutline, TrueView
from bsgi.core.boxes import bounds
from bsgi.core.image import Image
from bsgi.errors import InputError
from bsgi.reading import read_case_image, read_image, read_mask, read_segments
from bsgi.tables import parse_label
from bsgi.tables.cases import Case

LEAST_OVERLAP = 0.1  # intersection over union
_MOSTLY_INSIDE = 0.5
_ONE_LESION_MM = 5  # foci that are closer are one tumour, as in staging
_SPECK = 0.01  # of the largest part of a mask


class TrueLesion(NamedTuple):
    """Pixels are flat indices, as an exam's masks are nearly empty."""

    pixels: np.ndarray
    size_mm: float
    label: int | None
    is_box: bool


class Finding(NamedTuple):
    score: float  # minus infinity for a miss
    dice: float


@dataclass(frozen=True, eq=False)
class Judged:
    view: TrueView
    shape: tuple[int, ...]
    lesions: list[TrueLesion]
    findings: list[list[Finding]]  # of each run, for each lesion
    false_marks: list[list[ScoredOutline]]  # of each run


def judge(view: TrueView, runs: Sequence[Run]) -> Judged:
    marks = [run.marks[row] for run, row in zip(runs, view.rows, strict=True)]
    if not any(case.mask or case.box for case in view.cases):
        return Judged(view, (), [], [[] for _ in runs], marks)
    try:
        drawn = {mark.mask: read_image(mark.mask) for each in marks for mark in each}
        grid, lesions = _placed_truth(view, next(iter(drawn.values()), None), runs[0])
        pixels = {path: np.flatnonzero(_on_grid(image, grid)) for path, image in drawn.items()}
    except (InputError, OSError) as error:
        raise InputError(f"{view.cases[0].where}: {error}") from error
    findings, false_marks = [], []
    for each in marks:
        hits = [[(mark, dice) for mark in each if (dice := _hit(pixels[mark.mask], one))] for one in lesions]
        findings.append([_finding(*pair) for pair in zip(lesions, hits, strict=True)])
        true_marks = {mark for found in hits for mark, _ in found}
        false_marks.append([mark for mark in each if mark not in true_marks])
    return Judged(view, grid.pixels.shape, lesions, findings, false_marks)


def _hit(mark: np.ndarray, lesion: TrueLesion) -> float:
    """Dice if the mark finds the lesion, and otherwise 0."""
    shared, both = len(np.intersect1d(mark, lesion.pixels, assume_unique=True)), len(mark) + len(lesion.pixels)
    return 2 * shared / both if shared >= min(LEAST_OVERLAP * (both - shared), _MOSTLY_INSIDE * len(mark)) else 0.0


def _finding(lesion: TrueLesion, hits: list[tuple[ScoredOutline, float]]) -> Finding:
    score, dice = max((mark.score for mark, _ in hits), default=-math.inf), max((each for _, each in hits), default=0.0)
    return Finding(score, math.nan if lesion.is_box else dice)


def _on_grid(mark: Image, grid: Image) -> np.ndarray:
    is_placed = (mark.pixels.shape, mark.geometry) == (grid.pixels.shape, grid.geometry)
    return mark.pixels if is_placed else read_mask(mark.source, grid)


def _placed_truth(view: TrueView, mark: Image | None, run: Run) -> tuple[Image, list[TrueLesion]]:
    """A mark has its image's grid, so the image itself is read only where a mask cannot do without it."""
    first = view.cases[0]
    with suppress(InputError):
        if grid := mark or (first.mask and read_image(first.mask)):
            grid = replace(grid, source=str(view.image))
            return grid, list(_true_lesions(view, grid, _spacing(view, grid, run)))
    grid = true_image(view)
    return grid, list(_true_lesions(view, grid, _spacing(view, grid, run)))


def true_image(view: TrueView) -> Image:
    """Of an exam, the first phase after contrast."""
    from bsgi.mri.loading import load_phases
    from bsgi.reading.dce.finding import exam_of_case, is_exam_case

    if not is_exam_case(case := view.cases[0]):
        return read_case_image(case)
    phases = load_phases(exam_of_case(case))
    return Image(phases.post1, phases.geometry, str(view.image), "MR")


def _spacing(view: TrueView, grid: Image, run: Run) -> Sequence[float] | None:
    """A mask's own spacing may be a program's placeholder, so a planar image's is taken from the tables."""
    if grid.pixels.ndim == 3:
        return grid.geometry.spacing_mm
    stated = [run.cell(f"{axis}_spacing_mm", view.rows[0]) for axis in ("row", "column")]
    if pixel_mm := view.cases[0].pixel_mm:
        return pixel_mm, pixel_mm
    with suppress(ValueError):
        return list(map(float, stated))
    return grid.geometry.spacing_mm if grid.geometry.spacing_mm != (1, 1) else None


def _true_lesions(view: TrueView, grid: Image, spacing: Sequence[float] | None) -> Iterator[TrueLesion]:
    """A mask that several rows name, as each breast of an exam may, counts once."""
    sharing: dict[Path | tuple[int, ...], list[Case]] = {}
    for case in view.cases:
        sharing.setdefault(case.mask or case.box, []).append(case)
    for drawn, cases in sharing.items():
        labels = {parse_label(case.text("label")) for case in cases}
        label = labels.pop() if len(labels) == 1 else None
        for pixels in _parts(drawn, grid, spacing) if drawn else ():
            yield TrueLesion(pixels, _long_axis(pixels, grid.pixels.shape, spacing), label, not cases[0].mask)


def _parts(drawn: Path | tuple[int, ...], grid: Image, spacing: Sequence[float] | None) -> list[np.ndarray]:
    """Each segment is a lesion. In a mask with only one, each part is, unless it is a speck or close to another."""
    shape = grid.pixels.shape
    if not isinstance(drawn, Path):
        corners = np.sort(np.reshape(drawn, (2, -1))[:, ::-1], axis=0)
        if corners.shape[1] != len(shape) or (corners[1] >= shape).any():
            raise InputError(f"the box {' '.join(map(str, drawn))} does not lie in its image.")
        return [np.ravel_multi_index(tuple(np.mgrid[tuple(map(slice, corners[0], corners[1] + 1))]), shape).ravel()]
    masks = [segment.mask for segment in read_segments(drawn, grid) if segment.mask.any()]
    if len(masks) != 1:
        return list(map(np.flatnonzero, masks))
    box = masks[0][bounds(masks[0])]
    labels, count = ndimage.label(box, np.ones((3,) * box.ndim))
    if count > 1:
        reach = max(_ONE_LESION_MM / 2, min(spacing)) if spacing else 1
        labels, count = ndimage.label(ndimage.distance_transform_edt(~box, spacing) <= reach, np.ones((3,) * box.ndim))
    pixels, part_of = np.flatnonzero(masks[0]), labels[box]
    sizes = np.bincount(part_of)
    return [pixels[part_of == part] for part in range(1, count + 1) if sizes[part] > _SPECK * sizes.max()]


def _long_axis(pixels: np.ndarray, shape: tuple[int, ...], spacing: Sequence[float] | None) -> float:
    """Of the ellipse or ellipsoid with the same second moments. It does not grow with the size of a pixel."""
    if spacing is None:
        return math.nan
    places = np.transpose(np.unravel_index(pixels, shape)) * spacing
    places -= places.mean(axis=0)
    moments = places.T @ places / len(places) + np.diag(np.square(spacing)) / 12
    return 2 * math.sqrt((len(shape) + 2) * np.linalg.eigvalsh(moments)[-1])
