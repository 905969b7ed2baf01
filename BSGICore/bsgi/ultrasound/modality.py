"""Sonograms in `bsgi analyze`: a visit's masses, files and results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bsgi.cohorts import attempt
from bsgi.core.boxes import bounds
from bsgi.core.files import slug
from bsgi.core.flags import Flag, has_flag
from bsgi.core.progress import Update
from bsgi.models.chosen import ChosenModel
from bsgi.reading import Entry, Image, Segment, read_image, write_nrrd
from bsgi.reading.marks import UserOutline
from bsgi.reports.page import render
from bsgi.reports.view_pictures import write_thumbnail
from bsgi.reports.viewer import Outline, Pane, viewer
from bsgi.tables import Row
from bsgi.ultrasound.categories import CATEGORIES
from bsgi.ultrasound.finder import SHIPPED_MODEL, shipped_finder
from bsgi.ultrasound.mass import masses_of
from bsgi.ultrasound.measurements import sizes
from bsgi.ultrasound.model import NO_MASS, ExaminedSonogram, UltrasoundModel
from bsgi.ultrasound.screen import Screen
from bsgi.visits.modality import Modality, Visit
from bsgi.visits.options import Options
from bsgi.visits.results import BreastImage, BreastResult, OutlineResult, ViewResult, VisitResult

_NOT_JUDGED = Flag("view_unread", "an image of this breast could not be judged")


class _Analysed(NamedTuple):
    view: ViewResult
    outlines: Sequence[OutlineResult] = ()
    image: BreastImage | None = None
    pane: Pane | None = None


class Ultrasound(Modality):
    title = "Breast ultrasound"
    task, shipped_model = "ultrasound", SHIPPED_MODEL
    followed_measures = ("longest_diameter_mm", "area_mm2")
    image_meaning = "Echo (share of the brightest)"

    def owns(self, entry: Entry) -> bool:
        return entry.modality == "US"

    def seconds_an_entry(self, options: Options, model: ChosenModel | None) -> float:
        return 0.25

    def best_frame(self, entry: Entry, frames: int) -> int:
        return 1 + shipped_finder().best_frame(frames, lambda index: _image_of(entry.at_frame(index + 1)))

    def analyze(self, visit: Visit) -> VisitResult:
        model, done = (visit.model or ChosenModel.find(SHIPPED_MODEL)).load(), []
        for count, entry in enumerate(visit.entries):
            visit.progress(Update("Analysing sonograms", count, len(visit.entries)))
            outcome = attempt(_analysed, entry, model, visit)
            done.append(outcome.value if outcome.ok else _Analysed(ViewResult(entry, outcome.status, outcome.reason)))
        breasts = list(_breasts([*(each.view for each in done), *map(ViewResult.not_done, visit.unread)]))
        shown = [
            (each, viewer([each.pane], (0, float(np.max(each.pane.pixels))), name=str(number)))  # type: ignore[arg-type]
            for number, each in enumerate(done, start=1)
            if each.pane
        ]
        card = visit.model and visit.model.card
        page = {"card": card, "breasts": breasts, "images": shown, "meanings": CATEGORIES}
        return VisitResult(
            views=[each.view for each in done],
            breasts=breasts,
            outlines=[outline for each in done for outline in each.outlines],
            sections=[render("ultrasound/templates/sonograms.html", **page)],
            images=[each.image for each in done if each.image],
        )


ULTRASOUND = Ultrasound()


def _image_of(entry: Entry) -> Image:
    """A view has lost its colours, so a file that has any is read again."""
    view = entry.read()
    if not (entry.paths and has_flag(view.flags, "colour_pixels")):
        pixels = view.projection()
        return Image(
            pixels, view.geometry, view.source, "US", view.flags, simulated=view.simulated, scanner=view.camera
        )
    image = read_image(entry.paths[0], entry.corrections.get("pixel_mm"), entry.corrections.get("frame"), "US")
    return replace(image, source=entry.source)


def _analysed(entry: Entry, model: UltrasoundModel, visit: Visit) -> _Analysed:
    image, steps = _image_of(entry), visit.options.steps
    given = visit.user_outlines(entry, image, partial(model.finder.in_box, image))
    found, owners = (model.search(image), {}) if given is None else _examined(model, image, given)
    flags = (*model.admit(found, visit.options.allow_unsuitable), *found.flags)
    stem = "-".join(filter(None, (entry.side, slug(entry.view), entry.fingerprint[:8])))
    outlines = list(_outlines(entry, found, owners, stem, visit)) if "segment" in steps else []
    masks = [each.mass.mask for each in found.masses]
    shown = np.where(np.any([*masks, np.zeros(image.pixels.shape, bool)], axis=0), image.pixels, found.screen.shown())
    thumbnail, picture = visit.file(f"{stem}.png"), visit.file(f"{stem}-scan.nrrd")
    write_thumbnail(visit.out / thumbnail, shown, masks)
    is_bytes = shown.min() >= 0 and shown.max() <= 255 and shown.max() > 32
    write_nrrd(visit.out / picture, shown.round().astype(np.uint8) if is_bytes else shown, image.geometry)

    answer = model.answer(found) if visit.model and (found.masses or found.was_searched) else None
    score, category = (answer.score, answer.category) if answer else (None, "")
    origins = {each.origin for each in given or ()}
    origin = "automatic" if given is None else "given" if origins & {"given", "box"} else "corrected"
    spacing = image.geometry.spacing_mm or (None, None)
    measures: Row = {"category": category, "outline": origin, "lesion_count": len(masks), "camera": image.scanner}
    measures |= {"frame": entry.corrections.get("frame"), "row_spacing_mm": spacing[0], "column_spacing_mm": spacing[1]}
    measures["simulated_image"] = image.simulated
    labelled = [Outline(mask, str(rank)) for rank, mask in enumerate(masks, start=1)]
    pane = Pane(" ".join(filter(None, (entry.side, entry.view))), shown, image.geometry.spacing_mm, labelled)
    return _Analysed(
        ViewResult(entry, score=score, band=category, flags=flags, thumbnail=thumbnail, measures=measures),
        outlines,
        BreastImage(entry, picture, max(float(shown.max()), 1e-6)),
        pane.cropped(bounds(shown != 0)) if shown.any() else pane,
    )


def _examined(
    model: UltrasoundModel, image: Image, given: Sequence[UserOutline]
) -> tuple[ExaminedSonogram, dict[int, UserOutline]]:
    """Each connected part is a mass. The second result has each mask's outline, by the `id` of its array."""
    parts = [(part, each) for each in given for part in masses_of(image, [Segment("lesion", each.mask)], image.source)]
    return model.examine(Screen(image), [part for part, _ in parts]), {id(part.mask): each for part, each in parts}


def _outlines(
    entry: Entry, found: ExaminedSonogram, owners: dict[int, UserOutline], stem: str, visit: Visit
) -> Iterator[OutlineResult]:
    image = found.screen.image
    for rank, (scored, features) in enumerate(zip(found.masses, _features(found, visit), strict=True), start=1):
        mask, path = scored.mass.mask, visit.file(f"{stem}-lesion-{rank}.nrrd")
        write_nrrd(visit.out / path, mask, image.geometry, {"BSGI_caveat": "For research use."})
        is_scored = visit.model and (visit.options.allow_unsuitable or not scored.objection)
        row, column = centre = tuple(map(float, np.argwhere(mask).mean(axis=0)))
        cells = {"category": scored.category if is_scored else "", **sizes(scored.mass), **scored.lexicon_cells}
        cells |= {"centre_row": row, "centre_column": column, "scanner": image.scanner, "reason": scored.objection}
        cells["simulated_image"] = image.simulated
        owner = owners.get(id(mask)) or UserOutline(mask, "automatic")
        score = scored.score if is_scored else None
        yield OutlineResult(
            entry, rank, path, scored.flags, features | cells, score, owner.origin, owner.lesion_id, centre
        )


def _features(found: ExaminedSonogram, visit: Visit) -> list[Row]:
    """Those of `bsgi features --preset ultrasound`."""
    if "features" not in visit.options.steps or not found.masses:
        return [{}] * len(found.masses)
    from bsgi.features.cases import image_lesions, lesion_rows

    segments = [Segment(f"lesion {rank}", each.mass.mask) for rank, each in enumerate(found.masses, start=1)]
    return [dict(row.features or {}) for row in lesion_rows(image_lesions(found.screen.image, segments), "ultrasound")]


def _breasts(views: Sequence[ViewResult]) -> Iterator[BreastResult]:
    """A breast has the answer of its most suspicious image. Images without a side are taken together."""
    for side in dict.fromkeys(view.entry.side for view in views):
        own = [view for view in views if view.entry.side == side]
        if judged := [view for view in own if view.status == "ok"]:
            top = max(judged, key=lambda view: (view.band, view.score or 0))
            # An input that was read and then refused is a duplicate.
            is_whole = all(view.status == "ok" or (view.entry.problem and view.entry.fingerprint) for view in own)
            flags: tuple[Flag, ...] = () if is_whole else (_NOT_JUDGED,)
            if not top.band and top.score is not None:
                flags = (*flags, NO_MASS)
            measures = {"category": top.band, "views": len(judged)}
            yield BreastResult(top.entry.identity._replace(view="", lesion=""), top.score, top.band, flags, measures)
