"""A DCE exam in `bsgi analyze`: its maps, masks, pictures and results."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from bsgi.core.files import whole_file
from bsgi.core.flags import Flag
from bsgi.core.progress import Update
from bsgi.errors import BSGIError, UnsuitableError
from bsgi.features import FeatureSettings, preset_settings
from bsgi.features.settings import SETTINGS_COLUMN, settings_cell
from bsgi.models.chosen import ChosenModel
from bsgi.mri.doubts import CANNOT_TELL
from bsgi.mri.examination import Examination, examine
from bsgi.mri.given import BoxOutliner, image_of
from bsgi.mri.loading import load_phases
from bsgi.mri.maps import KINETIC_COLOURS
from bsgi.mri.measurements import FTVThresholds, enhancement_curve
from bsgi.mri.pictures import COLOURS, pictures
from bsgi.mri.radiomics import case_features, lesion_features
from bsgi.mri.regions import EnhancingRegion
from bsgi.mri.search import SPECK_ML
from bsgi.reading import Entry, write_nrrd
from bsgi.reading.dce.grids import plane, steps_mm
from bsgi.reading.marks import UserOutline
from bsgi.reports.page import data_uri, render
from bsgi.tables import Row
from bsgi.visits.modality import Modality, Visit
from bsgi.visits.options import Options
from bsgi.visits.results import BreastImage, BreastResult, OutlineResult, ViewResult, VisitResult


class DynamicMRI(Modality):
    title = "DCE-MRI exam"
    task = "mri"
    is_large = True
    followed_measures = ("longest_diameter_mm", "volume_ml", "ftv_ml", "enhancement_post1_percent")
    image_meaning = "Early enhancement (% of the gland's signal)"
    measure_case = staticmethod(case_features)  # for classifiers, which lie in a lower layer

    def owns(self, entry: Entry) -> bool:
        return entry.exam is not None

    def check(self, options: Options) -> None:
        FTVThresholds.of(options.ftv)

    def seconds_an_entry(self, options: Options, model: ChosenModel | None) -> float:
        return 60 if model or options.correct_motion else 10

    def is_followed(self, outline: Row) -> bool:
        """Small vessels and nodes come and go among the regions, and would read as new or gone."""
        is_own = outline.get("outline", "automatic") != "automatic"
        return is_own or outline["rank_in_breast"] == 1 or outline["volume_ml"] >= SPECK_ML

    def analyze(self, visit: Visit) -> VisitResult:
        """An exam that the model cannot judge still gets its maps."""
        (entry,), options = visit.entries, visit.options
        assert entry.exam
        model = visit.model if visit.model and visit.model.card.task == self.task else None
        visit.progress(Update("Reading the exam", 0, 0))
        phases = load_phases(entry.exam)
        outliner = BoxOutliner(phases)
        outlines = visit.user_outlines(entry, image_of(phases, entry.source), outliner)
        given = {outliner.region_of(each.mask): replace(each, mask=np.empty(0)) for each in outlines or ()}
        found = examine(
            phases,
            model.load() if model else None,
            lesions=None if outlines is None else list(given),
            thresholds=FTVThresholds.of(options.ftv),
            correct_motion=options.correct_motion,
            heatmap="heatmap" in options.steps,
            allow_unsuitable=options.allow_unsuitable,
            progress=visit.progress,
        )
        del phases, outliner, outlines  # they may hold whole volumes
        visit.progress(Update("Writing maps", 0, 0))
        files, drawn, lesions = _write(found, visit, given)
        result = VisitResult(
            [_view_result(entry, found, drawn, given)],
            _breast_results(entry, found),
            lesions,
            images=_breast_images(entry, found, files["subtraction1"]) if "segment" in options.steps else (),
        )
        section = render(
            "mri/templates/exam.html",
            card=model.card if model and found.scores else None,
            view=result.views[0],
            breasts=result.breasts,
            lesions=[each.row() for each in lesions],
            is_given=found.mapped.given is not None,
            pictures={name: data_uri((visit.out / path).read_bytes(), "image/png") for name, path in drawn.items()},
            curves=[enhancement_curve(each.measures) for each in lesions],
            times=(0, *(found.mapped.phases.seconds or range(1, len(found.mapped.phases.posts) + 1))),
            late_phase=found.mapped.phases.late_number,
            colours=KINETIC_COLOURS | COLOURS,
            thresholds=found.mapped.thresholds,
            phases=entry.exam.phase_rows(),
            chosen_by=entry.exam.choice.basis,
        )
        return replace(result, sections=[section])


MRI = DynamicMRI()
_Given = Mapping[EnhancingRegion, UserOutline]


def feature_settings(preset: str) -> FeatureSettings:
    """The run's default preset is for gamma images, whose uptake ratios mean nothing here."""
    return preset_settings("mri" if preset == Options.preset else preset)


def _write(
    found: Examination, visit: Visit, given: _Given
) -> tuple[dict[str, str], dict[str, str], list[OutlineResult]]:
    """Write the volumes and the pictures. Returns their paths by name, and the lesions."""
    phases, regions = found.mapped.phases, found.mapped.regions if "segment" in visit.options.steps else []
    masks = {f"region_{rank}": region for rank, region in enumerate(regions, 1)}
    outlines = ((name, region.mask(phases.pre.shape)) for name, region in masks.items())
    files = {}
    for name, voxels in chain(found.each_volume(), [("projection", found.projection())], outlines):
        files[name] = visit.file(f"{name}.nrrd")
        write_nrrd(visit.out / files[name], voxels, phases.geometry)
        del voxels  # the next one takes its memory
    drawn = _write_pictures(found, visit)
    return files, drawn, _outline_results(found, visit, {files[name]: each for name, each in masks.items()}, given)


def _with_side(entry: Entry, side: str) -> Entry:
    return replace(entry, identity=entry.identity._replace(side=side))


def _view_result(entry: Entry, found: Examination, drawn: dict[str, str], given: _Given) -> ViewResult:
    """An exam in which nothing was found is not `ok` unless that can be trusted."""
    mapped = found.mapped
    doubts = list(dict.fromkeys(flag for breast in mapped.breasts for flag in breast.doubts))
    reason = found.objection or (f"Cannot tell: {'; '.join(doubts)}." if doubts and not mapped.regions else "")
    origins = {each.origin for each in given.values()}
    outline = "automatic" if mapped.given is None else "corrected" if "corrected" in origins else "given"
    return ViewResult(
        _with_side(entry, mapped.sides[0] if len(mapped.sides) == 1 else ""),
        status=UnsuitableError.status if reason else "ok",
        reason=reason,
        score=max(found.scores.values(), default=None),
        band=CANNOT_TELL if doubts else "",
        flags=found.flags,
        thumbnail=next(iter(drawn.values()), None),
        measures={"view": plane(mapped.phases.geometry), "outline": outline, "lesion_count": len(mapped.regions)},
    )


def _breast_results(entry: Entry, found: Examination) -> list[BreastResult]:
    return [
        BreastResult(
            entry.identity._replace(side=breast.side),
            row["score"],
            CANNOT_TELL if breast.doubts else "",
            tuple(dict.fromkeys((*breast.doubts, *breast.notes))),
            row,
        )
        for breast, row in zip(found.mapped.breasts, found.breast_rows(), strict=True)
    ]


def _breast_images(entry: Entry, found: Examination, subtraction: str) -> list[BreastImage]:
    mapped, geometry = found.mapped, found.mapped.phases.geometry
    steps, images = steps_mm(geometry), []
    for side, mound in mapped.mounds.items():
        landmark = np.linalg.solve(steps.T, mound.centre - geometry.origin_mm).tolist() if mound else []
        unit = mapped.anatomy.tissue_level / 100
        images.append(BreastImage(_with_side(entry, side), subtraction, unit, tuple(landmark), steps.tolist()))
    return images


def _outline_results(
    found: Examination, visit: Visit, regions: dict[str, EnhancingRegion], given: _Given
) -> list[OutlineResult]:
    (entry,), mapped = visit.entries, found.mapped
    assert entry.exam
    features: list[tuple[Row, tuple[Flag, ...]]] = [({}, ())] * len(regions)
    if "features" in visit.options.steps:
        settings = feature_settings(visit.options.preset)
        features = [
            ({"reason": str(each)}, ())
            if isinstance(each, BSGIError)
            else ({**each, SETTINGS_COLUMN: settings_cell(settings)}, each.flags)
            for each in lesion_features(mapped, list(regions.values()), settings)
        ]
    return [
        OutlineResult(
            _with_side(entry, row["side"]),
            row["rank"],
            path,
            flags,
            {**row, **values, "scanner": entry.exam.reference.header.scanner},
            row["score"],
            given[region].origin if region in given else "automatic",
            given[region].lesion_id if region in given else "",
            tuple(region.centre.tolist()),
        )
        for (path, region), row, (values, flags) in zip(regions.items(), mapped.measurements, features, strict=False)
    ]


def _write_pictures(found: Examination, visit: Visit) -> dict[str, str]:
    paths = {}
    for name, picture in pictures(found).items():
        paths[name] = visit.file(f"{name}.png")
        with whole_file(visit.out / paths[name]) as scratch:
            picture.save(scratch, compress_level=3)
    return paths
