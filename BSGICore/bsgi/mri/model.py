"""A trained MRI model: an ensemble that scores each breast and shows where it looked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bsgi.core.flags import Flag, has_flag
from bsgi.core.progress import Progress, silent
from bsgi.errors import InputError
from bsgi.models.card import ModelCard
from bsgi.models.model import Arrays, Model, Prediction
from bsgi.mri.doubts import CANNOT_TELL
from bsgi.mri.learning.framing import Frame, find_frame
from bsgi.mri.learning.preparation import CROPPED, PreparedExam, exam_digest, objections, prepare
from bsgi.mri.learning.recipes import MALIGNANT, Design
from bsgi.mri.learning.scoring import Ensemble
from bsgi.mri.loading import Phases, load_phases
from bsgi.reading.dce.finding import exam_of_case
from bsgi.reading.dce.grids import moved, resampled
from bsgi.tables.cases import Case

_COARSER = 2.0  # than the coarsest training exam, and the model has seen nothing like it


@dataclass(frozen=True, eq=False)
class ExamInput:
    phases: Phases
    frame: Frame
    side: str = ""  # the breast that is asked about; blank for the more suspicious


@dataclass(frozen=True, eq=False)
class BreastScores:
    scores: dict[str, float]  # the malignant output of each breast imaged
    flags: tuple[Flag, ...]
    prepared: PreparedExam


class MRIModel(Model[ExamInput]):
    """Scores a row's breast; for a row without a side, the higher one."""

    def __init__(self, card: ModelCard, arrays: Arrays, device: str = "auto") -> None:
        """Arrays are named `MEMBER/LAYER`."""
        super().__init__(card, arrays)
        members: dict[str, dict[str, np.ndarray]] = {}
        for member, _, layer in (key.partition("/") for key in arrays if "/" in key):
            members.setdefault(member, {})[layer] = arrays[f"{member}/{layer}"]
        design = Design(**card.parameters["design"])
        self.ensemble = Ensemble(design, [members[member] for member in sorted(members)], device)

    def read(self, case: Case) -> ExamInput:
        phases = load_phases(exam_of_case(case))
        return ExamInput(phases, find_frame(phases), case.side)

    def digest(self, given: ExamInput) -> int:
        return exam_digest(given.phases)

    def objection(self, given: ExamInput) -> str:
        reasons = objections(given.phases, given.frame)
        coarsest, known = max(given.phases.geometry.spacing_mm or (0,)), self.card.input["coarsest_voxel_mm"]
        if coarsest > _COARSER * known:
            reasons.append(f"its voxels are {coarsest:.1f} mm long, and none in training passed {known:.1f} mm")
        return f"The model cannot judge this exam: {'; '.join(reasons)}." if reasons else ""

    def answer(self, given: ExamInput) -> Prediction:
        scored = self._scored(given, (), silent)
        if given.side and given.side not in scored.scores:
            raise InputError(f"The row is about the side {given.side}, and the exam shows only the other breast.")
        score = scored.scores.get(given.side, max(scored.scores.values()))
        by_breast = {"score_left": scored.scores.get("L"), "score_right": scored.scores.get("R")}
        return Prediction(score, self.category(score, scored.flags), (*given.phases.flags, *scored.flags), by_breast)

    def score(self, phases: Phases, *, allow_unsuitable: bool = False, progress: Progress = silent) -> BreastScores:
        """As `predict`, for each breast of an exam in memory."""
        given = ExamInput(phases, find_frame(phases))
        return self._scored(given, self.admit(given, allow_unsuitable), progress)

    def heatmap(self, scored: BreastScores, phases: Phases) -> np.ndarray:
        """On the exam's grid: where each breast's score comes from, with that score as its peak."""
        design, prepared = self.ensemble.design, scored.prepared
        maps = self.ensemble.evidence(prepared.voxels)
        heat = np.max([maps[side] / max(maps[side].max(), 1e-30) * top for side, top in scored.scores.items()], axis=0)
        cells = moved(prepared.geometry, (0, 0, 0), design.heatmap_cell.tolist())
        return resampled(heat.astype(np.float32), cells, phases.pre.shape, phases.geometry)

    def cut_off(self, target: str = "") -> float:
        return float(self.card.thresholds["cutoff"])

    def cuts_in_card(self, cut_off: float, edges: Sequence[float], target: str = "") -> dict[str, Any]:
        return {"cutoff": cut_off}

    def category(self, score: float, flags: tuple[Flag, ...]) -> str:
        """A breast is negative only if the network saw all of it."""
        if score >= self.cut_off():
            return "positive"
        return CANNOT_TELL if has_flag(flags, CROPPED.code) else "negative"

    def _scored(self, given: ExamInput, flags: tuple[Flag, ...], progress: Progress) -> BreastScores:
        prepared = prepare(given.phases, given.frame, self.ensemble.design)
        outputs = self.ensemble.scores(prepared.voxels, self.card.parameters["test_augmentations"], progress)
        scores = {side: float(self.recalibrated(outputs[:, MALIGNANT[side]].mean())) for side in prepared.sides}
        return BreastScores(scores, (*flags, *prepared.flags), prepared)
