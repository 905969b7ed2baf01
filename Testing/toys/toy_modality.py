"""A whole modality in one file: thermograms, whose score is the share of warm pixels."""

from bsgi.core.flags import Flag
from bsgi.reading import write_nrrd
from bsgi.reports.sections import section
from bsgi.visits.modality import Modality
from bsgi.visits.results import BreastResult, OutlineResult, ViewResult, VisitResult

WARM = 35


class Thermography(Modality):
    title = "Thermogram"
    task = "thermogram"

    def owns(self, entry):
        return entry.source.endswith(".thermo.nrrd")

    def analyze(self, visit):
        views, outlines = [], []
        for number, entry in enumerate(visit.entries):
            image = entry.read()
            warm, path = image.heads[0] > WARM, visit.file(f"warm-{number}.nrrd")
            write_nrrd(visit.out / path, warm, image.geometry)
            views.append(ViewResult(entry, score=float(warm.mean()), flags=(Flag("toy", "it is a toy"),)))
            outlines.append(OutlineResult(entry, 1, path, measures={"warm_pixels": int(warm.sum())}))
        breasts = [BreastResult(view.entry.identity, view.score) for view in views]
        return VisitResult(views, breasts, outlines, sections=[section("Warmth", f"{len(views)} thermograms.")])
