"""Analyse one study, and write its folder of results. This is what a worker does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from bsgi.analysis.corrections import CORRECTIONS, correction_path, read_correction, set_aside
from bsgi.analysis.inputs import StudyTask
from bsgi.analysis.settings import Settings
from bsgi.analysis.store import REPORT_FILE, STUDIES, STUDY_FILE, StudyRecord, listed_view, stored_entry
from bsgi.cohorts import input_checksum
from bsgi.core.files import file_checksum
from bsgi.core.progress import Progress, silent
from bsgi.core.registry import MODALITIES
from bsgi.errors import InputError
from bsgi.models import ModelCard
from bsgi.models.chosen import ChosenModel
from bsgi.reports.page import write_page
from bsgi.runs import versions
from bsgi.tables import Row
from bsgi.visits.modality import Modality, Visit
from bsgi.visits.results import OutlineResult, ViewResult

NO_MODEL_CAVEAT = "For research use."


@dataclass(frozen=True)
class Analysis:
    """What every study of a run is analysed with. It travels to the workers."""

    out: Path
    settings: Settings
    model: ChosenModel | None  # None if no step needs one

    @classmethod
    def of(cls, out: Path, settings: Settings) -> Self:
        settings = settings.anchored()
        model = ChosenModel.find(settings.model, settings.device) if "detect" in settings.steps else None
        return cls(out.resolve(), settings, model)

    def check(self, runs_here: bool, is_new: bool = True) -> None:
        """Raise now what would otherwise fail every study. A run that goes on has had its settings checked."""
        if is_new and self.card and all(MODALITIES[name].task != self.card.task for name in MODALITIES):
            model = self.settings.model
            raise InputError(f"The model {model} scores outlined lesions, not whole images. Use bsgi predict.")
        for name in MODALITIES if is_new else ():
            MODALITIES[name].check(self.settings)
        if self.model:
            self.model.check(runs_here)

    @property
    def card(self) -> ModelCard | None:
        return self.model.card if self.model else None

    def model_for(self, modality: Modality) -> ChosenModel | None:
        if self.model and self.model.card.task != modality.task and modality.shipped_model:
            return ChosenModel.find(modality.shipped_model, self.settings.device)
        return self.model

    def record(self) -> Row:
        """All that decides the results, apart from the inputs."""
        preset = Path(self.settings.preset)
        return {
            "analysis": self.settings.to_record(),
            "model_checksum": self.card and self.card.checksum,
            "preset_checksum": file_checksum(preset) if preset.is_file() else None,
        }

    def key(self, task: StudyTask) -> list[object]:
        """For the journal: it changes with the study's inputs and corrections."""
        corrections = [input_checksum(correction_path(self.out, entry.fingerprint)) for entry in task.entries]
        return [task.folder, [(entry.checksum, entry.problem, entry.flags) for entry in task.entries], corrections]

    def is_intact(self, written: Row) -> bool:
        """Whether a study's folder still holds, untouched, what `write_study` said that it wrote."""
        record = StudyRecord.load(self.out, written["folder"])
        if record is None or input_checksum(self._study_file(record)) != written["checksum"]:
            return False
        return not record.changed_files(self.out) and all(row["status"] != "failed" for row in record.views)

    def write_study(self, task: StudyTask, progress: Progress = silent) -> Row:
        """Analyse the study anew. Return its `folder`, its record's `checksum` and the short rows of its `views`."""
        self._clear(task.folder)
        read = [entry for entry in task.entries if not entry.problem]
        unread = [entry for entry in task.entries if entry.problem]
        corrected, folder = partial(read_correction, self.out), f"{STUDIES}/{task.folder}"
        model = self.model_for(task.modality)
        visit = Visit(read, unread, self.settings, model, self.out, folder, corrected, progress)
        result = task.modality.analyze(visit)
        done = dict(zip(read, result.views, strict=True))
        views = [done.get(entry) or ViewResult.not_done(entry) for entry in task.entries]
        card = model.card if model and model.card.task == task.modality.task else None
        report, patient = visit.file(REPORT_FILE), read[0].patient
        write_page(
            self.out / report,
            "analysis/templates/study.html",
            title=f"{task.modality.title}: {patient}" if patient else task.modality.title,
            sections=result.sections,
            problems=[view.row() for view in views if view.status != "ok"],
            card=card,
            settings=self.settings,
        )
        about = model_cells(card)
        record = StudyRecord(
            folder=task.folder,
            modality=task.modality_name,
            inputs=list(map(stored_entry, task.entries)),
            views=[each.row() | {"report": report} | about for each in views],
            projections=[each.row() | about for each in result.projections],
            breasts=[each.row() | {"report": report} | about for each in result.breasts],
            lesions=[each.row() | about for each in _with_row_ids(result.outlines)],
            images=[each.row() for each in result.images],
            places=result.places(),
            heatmap_top=result.heatmap_top,
            files={name: file_checksum(self.out / name) for name in visit.files},
            versions=versions() | ({f"model {card.name}": card.checksum} if card and card != self.card else {}),
        )
        record.save(self.out)
        checksum = file_checksum(self._study_file(record))
        return {"folder": task.folder, "checksum": checksum, "views": list(map(listed_view, record.views))}

    def _study_file(self, record: StudyRecord) -> Path:
        return self.out / STUDIES / record.folder / STUDY_FILE

    def _clear(self, folder: str) -> None:
        """Remove what an earlier analysis wrote. Edited masks are kept, and so is anything else that was put there."""
        if earlier := StudyRecord.load(self.out, folder):
            for row in earlier.edited_masks(self.out):
                set_aside(self.out / row["mask"], self.out / CORRECTIONS)
            self._study_file(earlier).unlink()
            for name in earlier.files:
                if (self.out / name).resolve().is_relative_to(self.out / STUDIES):
                    (self.out / name).unlink(missing_ok=True)
        for left_by_a_kill in (self.out / STUDIES / folder).glob(".part-*"):
            left_by_a_kill.unlink()


def _with_row_ids(outlines: Sequence[OutlineResult]) -> list[OutlineResult]:
    """A row that gives a lesion's ID and not its outline can only mean an image's lone lesion."""
    counts = Counter(each.entry.source for each in outlines)
    return [
        replace(each, lesion_id=each.entry.identity.lesion)
        if counts[each.entry.source] == 1 and not each.entry.marks
        else each
        for each in outlines
    ]


def model_cells(card: ModelCard | None) -> Row:
    return {"model": card.name if card else "", "caveat": card.caveat if card else NO_MODEL_CAVEAT}
