"""A DCE exam in `bsgi analyze`: its maps, masks, pictures and results."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from bsgi.core.files import whole_file
from bsgi.core.progress import Update
from bsgi.errors import BSGIError, UnsuitableError
from bsgi.features import Lesion, extract_many
from bsgi.models.chosen import ChosenModel
from bsgi.mri.examination import Examination, compact, examine
from bsgi.mri.loading import load_phases
from bsgi.mri.maps import KINETIC_COLOURS
from bsgi.mri.pictures import pictures
from bsgi.reading import Entry, write_nrrd
from bsgi.reading.dce.grids import plane
from bsgi.reports.page import data_uri, render
from bsgi.tables import Row
from bsgi.visits.modality import Modality, Visit
from bsgi.visits.options import Options
from bsgi.visits.results import BreastResult, OutlineResult, ViewResult, VisitResult

_WRITERS = 3  # compression releases the interpreter's lock, and each writer holds a copy of its volume


class DynamicMRI(Modality):
    title = "DCE-MRI exam"
    task = "mri"
    is_large = True

    def owns(self, entry: Entry) -> bool:
        return entry.exam is not None

    def seconds_an_entry(self, options: Options, model: ChosenModel | None) -> float:
        return 60 if model or options.correct_motion else 10

    def analyze(self, visit: Visit) -> VisitResult:
        """An exam that the model cannot judge still gets its maps."""
        (entry,), options = visit.entries, visit.options
        assert entry.exam
        model = visit.model if visit.model and visit.model.card.task == self.task else None
        visit.progress(Update("Reading the exam", 0, 0))
        found = examine(
            load_phases(entry.exam),
            model.load() if model else None,
            correct_motion=options.correct_motion,
            heatmap="heatmap" in options.steps,
            allow_unsuitable=options.allow_unsuitable,
            progress=visit.progress,
        )
        visit.progress(Update("Writing maps", 0, 0))
        phases, regions = found.mapped.phases, found.mapped.regions if "segment" in options.steps else []
        volumes = found.volumes() | {"projection": found.projection()}
        masks = {visit.file(f"region_{rank}.nrrd"): each.mask(phases.pre.shape) for rank, each in enumerate(regions, 1)}
        files = {visit.file(f"{name}.nrrd"): volume for name, volume in volumes.items()} | masks
        with ThreadPoolExecutor(_WRITERS) as pool:
            written = pool.map(lambda path: write_nrrd(visit.out / path, compact(files[path]), phases.geometry), files)
            drawn = _write_pictures(found, visit)
            outlines = _outline_results(entry, found, masks, with_features="features" in options.steps)
            list(written)
        result = VisitResult([_view_result(entry, found, drawn)], _breast_results(entry, found), outlines)
        curves = [[0, *(each.measures[f"enhancement_post{n}_percent"] or 0 for n in (1, 2))] for each in outlines]
        section = render(
            "mri/templates/exam.html",
            card=model and model.card,
            view=result.views[0],
            breasts=[each.row() for each in result.breasts],
            lesions=[each.row() for each in outlines],
            pictures={name: data_uri((visit.out / path).read_bytes(), "image/png") for name, path in drawn.items()},
            curves=curves,
            colours=KINETIC_COLOURS,
            phases=entry.exam.phase_rows(),
            chosen_by=entry.exam.choice.basis,
        )
        return replace(result, sections=[section])


MRI = DynamicMRI()


def _with_side(entry: Entry, side: str) -> Entry:
    return replace(entry, identity=entry.identity._replace(side=side))


def _view_result(entry: Entry, found: Examination, drawn: dict[str, str]) -> ViewResult:
    sides = found.mapped.sides
    return ViewResult(
        _with_side(entry, sides[0] if len(sides) == 1 else ""),
        status=UnsuitableError.status if found.objection else "ok",
        reason=found.objection,
        score=max(found.scores.values(), default=None),
        flags=found.flags,
        thumbnail=next(iter(drawn.values()), None),
        measures={"view": plane(found.mapped.phases.geometry)},
    )


def _breast_results(entry: Entry, found: Examination) -> list[BreastResult]:
    return [
        BreastResult(entry.identity._replace(side=row["side"]), row["score"], measures=row)
        for row in found.breast_rows()
    ]


def _outline_results(
    entry: Entry, found: Examination, masks: dict[str, np.ndarray], with_features: bool
) -> list[OutlineResult]:
    """Features are of the first post-contrast phase, as BSGIReceptor measures the region's segment."""
    phases, rows = found.mapped.phases, found.mapped.measurements
    features: list[Row] = [{}] * len(masks)
    scanner = {"scanner": entry.exam.reference.header.scanner if entry.exam else ""}
    if with_features:
        measured = extract_many(
            [Lesion(phases.post1, mask, phases.geometry.spacing_mm) for mask in masks.values()], "mri"
        )
        features = [{"reason": str(each)} if isinstance(each, BSGIError) else each for each in measured]
    return [
        OutlineResult(_with_side(entry, row["side"]), row["rank"], path, measures={**row, **values, **scanner})
        for path, row, values in zip(masks, rows, features, strict=False)
    ]


def _write_pictures(found: Examination, visit: Visit) -> dict[str, str]:
    paths = {}
    for name, picture in pictures(found).items():
        paths[name] = visit.file(f"{name}.png")
        with whole_file(visit.out / paths[name]) as scratch:
            picture.save(scratch, compress_level=3)
    return paths
