"""An exam's part of `bsgi analyze`: its files, and its rows of the tables."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bsgi.core.files import plain, whole_file
from bsgi.core.progress import Progress, Update, silent
from bsgi.errors import BSGIError, UnsuitableError
from bsgi.mri.examination import Examination, compact, examine
from bsgi.mri.loading import load_phases
from bsgi.mri.mapping import Mapped
from bsgi.mri.pictures import pictures
from bsgi.reading import write_nrrd
from bsgi.reading.dce.exam import Exam
from bsgi.reading.dce.grids import plane

if TYPE_CHECKING:
    from bsgi.mri.model import MRIModel

_WRITERS = 3  # compression releases the interpreter's lock, and each writer holds a copy of its volume


def analyze_exam(
    exam: Exam,
    out: Path,
    name: str,
    *,
    model: "MRIModel | None" = None,
    steps: Collection[str] = ("detect", "heatmap", "segment", "features"),
    correct_motion: bool = False,
    allow_unsuitable: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write the exam's maps, masks and pictures under `out / name`, and return its JSON-ready rows.

    An exam that the model cannot judge still gets its maps.
    """
    progress(Update("Reading the exam", 0, 0))
    found = examine(
        load_phases(exam),
        model if "detect" in steps else None,
        correct_motion=correct_motion,
        heatmap="heatmap" in steps,
        allow_unsuitable=allow_unsuitable,
        progress=progress,
    )
    mapped = found.mapped
    masks = [f"{name}/region_{row['rank']}.nrrd" for row in mapped.measurements] if "segment" in steps else []
    lesions = [
        {"rank": row["rank"], "mask": mask, **row} for mask, row in zip(masks, mapped.measurements, strict=False)
    ]
    volumes = found.volumes() | {"projection": found.projection()}
    files = {key: f"{name}/{key}.nrrd" for key in volumes}

    def write(path: str, array: np.ndarray) -> None:
        write_nrrd(out / path, compact(array), mapped.phases.geometry)

    progress(Update("Writing maps", 0, 0))
    with ThreadPoolExecutor(_WRITERS) as pool:
        arrays = [*volumes.values(), *(region.mask(mapped.phases.pre.shape) for region in mapped.regions[: len(masks)])]
        written = pool.map(write, [*files.values(), *masks], arrays)
        drawn = _write_pictures(found, out, name)
        if "features" in steps:
            lesions = [row | features for row, features in zip(lesions, _features(mapped), strict=False)]
        list(written)
    rows = {"view": _view_row(found), "breasts": found.breast_rows(), "lesions": lesions, "phases": exam.phase_rows()}
    return plain(rows | {"chosen_by": exam.choice.basis, "files": files, "pictures": drawn})


def _view_row(found: Examination) -> dict[str, Any]:
    sides = found.mapped.sides
    return {
        "status": UnsuitableError.status if found.objection else "ok",
        "reason": found.objection,
        "side": sides[0] if len(sides) == 1 else "",
        "view": plane(found.mapped.phases.geometry),
        "score": max(found.scores.values(), default=None),
        "flags": found.flags,
    }


def _write_pictures(found: Examination, out: Path, name: str) -> dict[str, str]:
    paths = {}
    for key, picture in pictures(found).items():
        paths[key] = f"{name}/{key}.png"
        with whole_file(out / paths[key]) as scratch:
            picture.save(scratch, compress_level=3)
    return paths


def _features(mapped: Mapped) -> list[dict[str, Any]]:
    """Of the first post-contrast phase, as BSGIReceptor measures the region's segment."""
    from bsgi.features import Lesion, extract_many

    post1, spacing = mapped.phases.post1, mapped.phases.geometry.spacing_mm
    lesions = (Lesion(post1, region.mask(post1.shape), spacing) for region in mapped.regions)
    return [{"reason": str(each)} if isinstance(each, BSGIError) else each for each in extract_many(lesions, "mri")]
