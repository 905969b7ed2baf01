"""Features of the cases in a table: a row a lesion, and a row with the reason for each case that has none."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bsgi.cohorts.workers import SECONDS_TO_START_WITHOUT_TORCH, Workers
from bsgi.core.flags import flag_cells
from bsgi.core.image import SCREENSHOT
from bsgi.core.progress import Progress, silent
from bsgi.errors import BSGIError, InputError, UnsuitableError
from bsgi.features.extraction import Features, extract_many, lesions_of
from bsgi.features.lesion import Lesion
from bsgi.features.presets import Preset, modality_of, preset_settings
from bsgi.features.settings import SETTINGS_COLUMN, FeatureSettings, settings_cell
from bsgi.features.uptake.repair import repaired
from bsgi.reading import Image, Segment, as_view, read_case_image, read_segments
from bsgi.tables import Table, TableSource, kept_apart, name_key, read_table, write_table
from bsgi.tables.cases import CASE_COLUMNS, Case, cases_of
from bsgi.tables.table import DATA_FRAME

RESULT_COLUMNS = ("segment", "status", "reason", "flags", "flag_codes")
_MOST_CALIPER_SHARE = 0.5  # of a lesion; what seems to cover more is its own sharp speckle


@dataclass(frozen=True)
class LesionRow:
    """One segment's features, or why it has none."""

    segment: str
    features: Features | None = None
    error: BSGIError | None = None


def case_lesions(case: Case, modality: str = "") -> list[Lesion]:
    """A case's image with each segment of its mask. `modality` is for a file that does not say what it is."""
    if case.mask is None:
        raise InputError(f"{case.where} names no mask.")
    image = read_case_image(case, modality)
    return image_lesions(image, read_segments(case.mask, image))


def image_lesions(image: Image, segments: list[Segment]) -> list[Lesion]:
    if image.modality == "NM" and image.pixels.ndim == 2 and image.colour is None and SCREENSHOT not in image.flags:
        image = _repaired(image)
    names, masks = [segment.name for segment in segments], [segment.mask for segment in segments]
    # PyRadiomics resamples and bins in the file's own type, and its values depend on that.
    pixels = image.pixels.astype(image.stored_type) if image.stored_type else image.pixels
    lesions = lesions_of(pixels, masks, image.geometry.spacing_mm, names)
    return [replace(lesion, colour=image.colour, flags=image.flags, scanner=image.scanner) for lesion in lesions]


def _repaired(image: Image) -> Image:
    given = replace(image.view or as_view(image, may_be_counts=True), geometry=image.geometry, flags=image.flags)
    view = repaired(given) if np.isfinite(image.pixels).all() else given
    return image if view is given else replace(image, pixels=view.projection(), flags=view.flags, stored_type="")


def lesion_rows(lesions: list[Lesion], preset: Preset) -> list[LesionRow]:
    """As `extract_many`, but a lesion whose binning left it no texture gets an error and no features."""
    if modality_of(preset_settings(preset)) == "US":
        lesions = [_with_calipers(lesion) for lesion in lesions]
    rows = []
    for lesion, found in zip(lesions, extract_many(lesions, preset), strict=True):
        if isinstance(found, BSGIError):
            rows.append(LesionRow(lesion.name, error=found))
        elif found.objection:
            rows.append(LesionRow(lesion.name, error=UnsuitableError(f"Segment {lesion.name!r}: {found.objection}.")))
        else:
            rows.append(LesionRow(lesion.name, found))
    return rows


def _with_calipers(lesion: Lesion) -> Lesion:
    from bsgi.reading.overlays import CALIPERS, clean, has_calipers

    if lesion.image.ndim != 2 or not lesion.mask.any():
        return lesion
    image, mask = Image(lesion.image, colour=lesion.colour), lesion.mask != 0
    if not has_calipers(image, mask):  # much quicker than `clean`
        return lesion
    marks = clean(image, mask).hidden
    if marks is None or marks[mask].mean() > _MOST_CALIPER_SHARE:
        return lesion
    return replace(lesion, calipers=marks, flags=(*lesion.flags, CALIPERS))


def seconds_a_case(settings: FeatureSettings) -> float:
    """Roughly, with reading. Settings that resample or filter are mostly those of volumes."""
    return 0.3 if settings.resample_mm or settings.filtered else 0.015


def extract_table(
    cases: TableSource,
    out: str | Path,
    preset: Preset,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Write the features of each lesion in a cases table, and return the rows. A run that was stopped is resumed.

    Args:
        cases: A file or a data frame with the columns `image` and `mask`. Its other columns are copied.
        out: The CSV file or workbook to write.
        preset: As for `extract_features`.
        jobs: Processes on this machine. The default suits the amount of work.
        scheduler: The address of a Dask scheduler to run on instead.

    Example:
        >>> extract_table("cohort/cases.csv", "features.csv", "bsgi")
    """
    settings = preset_settings(preset)
    table = read_table(Path(cases).absolute() if isinstance(cases, str | Path) else cases, expect=CASE_COLUMNS)
    for column in ("image", "mask"):
        table.column(column)
    return measure_table(
        table, Path(out), settings, _results, seconds_a_case(settings), Workers(jobs, scheduler), progress
    )


def measure_table(
    table: Table,
    out: Path,
    settings: FeatureSettings,
    measure: Callable[..., list[dict[str, Any]]],
    seconds_each: float,
    workers: Workers,
    progress: Progress,
) -> list[dict[str, Any]]:
    """Write each row of `table` once for each lesion whose cells `measure(case, settings)` gives."""
    from bsgi.cohorts import input_checksum, run_file, run_tasks

    listed = cases_of(table, target=None)
    # A file that was edited is the same run, in which only the changed rows are measured again.
    source = table.checksum if table.path == DATA_FRAME else table.path.resolve()
    with run_file(out, "features", {"cases": source, "features": settings.to_record()}) as run:
        outcomes = run_tasks(
            partial(measure, settings=settings),
            listed,
            workers,
            stage="Features",
            progress=progress,
            seconds_each=seconds_each,
            seconds_to_start=SECONDS_TO_START_WITHOUT_TORCH,
            journal=run.journal,
            keys=[[input_checksum(case.image), input_checksum(case.mask), case.columns] for case in listed],
        )
        results = [o.value if o.ok else [{"status": o.status, "reason": o.reason}] for o in outcomes]
        ours = [*RESULT_COLUMNS, *dict.fromkeys(name for found in results for row in found for name in row)]
        renamed = kept_apart(table.columns, [*ours, SETTINGS_COLUMN])
        made_with = {SETTINGS_COLUMN: settings_cell(settings)}
        rows = [
            {renamed[name]: text for name, text in case.columns.items()} | result | made_with
            for case, found in zip(listed, results, strict=True)
            for result in found
        ]
        write_table(run.path, rows, [*renamed.values(), *ours])
        run.record["lesions"] = Counter(row["status"] for row in rows)
    return rows


def _results(case: Case, settings: FeatureSettings) -> list[dict[str, object]]:
    lesions, measured = case_lesions(case, modality_of(settings)), {"status": "ok", "reason": ""}
    if lesions and lesions[0].scanner and "scanner" not in map(name_key, case.columns):
        measured["scanner"] = lesions[0].scanner
    return [
        {"segment": row.segment, **measured, **flag_cells(row.features.flags), **row.features}
        if row.features is not None
        else {"segment": row.segment, "status": row.error and row.error.status, "reason": str(row.error)}
        for row in lesion_rows(lesions, settings)
    ]
