"""A trained MRI model: an ensemble that scores each breast and shows where it looked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from bsgi.core.progress import Progress, silent
from bsgi.errors import UnsuitableError
from bsgi.models import ModelCard, Prediction
from bsgi.mri.anatomy import Anatomy, find_anatomy
from bsgi.mri.learning.network import BreastResNet, trained_network
from bsgi.mri.learning.preparation import Prepared, objections, prepare
from bsgi.mri.learning.recipes import MALIGNANT, Design
from bsgi.mri.learning.scoring import ensemble_scores, evidence
from bsgi.mri.loading import Phases, load_phases
from bsgi.reading.dce.finding import exam_of_case
from bsgi.reading.dce.grids import moved, resampled

if TYPE_CHECKING:
    from bsgi.tables.cases import Case

_COARSER = 2.0  # than the coarsest training exam, and the model has seen nothing like it


@dataclass(frozen=True, eq=False)
class Scored:
    scores: dict[str, float]  # the malignant output of each breast imaged
    flags: tuple[str, ...]
    prepared: Prepared


class MRIModel:
    def __init__(self, card: ModelCard, networks: Sequence[BreastResNet]) -> None:
        self.card, self.networks = card, networks

    def score(
        self,
        phases: Phases,
        anatomy: Anatomy | None = None,
        *,
        allow_unsuitable: bool = False,
        progress: Progress = silent,
    ) -> Scored:
        anatomy = anatomy or find_anatomy(phases)
        reasons = objections(phases, anatomy)
        coarsest, known = max(phases.geometry.spacing_mm or (0,)), self.card.input["coarsest_voxel_mm"]
        if coarsest > _COARSER * known:
            reasons.append(f"its voxels are {coarsest:.1f} mm long, and none in training passed {known:.1f} mm")
        if reasons and not allow_unsuitable:
            raise UnsuitableError(f"The model cannot judge this exam: {'; '.join(reasons)}.")
        prepared = prepare(phases, anatomy, self.networks[0].design)
        outputs = ensemble_scores(self.networks, prepared.voxels, self.card.parameters["test_augmentations"], progress)
        scores = {side: float(outputs[:, MALIGNANT[side]].mean()) for side in prepared.sides}
        return Scored(scores, (*(f"unsuitable: {reason}" for reason in reasons), *prepared.flags), prepared)

    def heatmap(self, scored: Scored, phases: Phases) -> np.ndarray:
        """On the exam's grid: where each breast's score comes from, with that score as its peak."""
        design, prepared = self.networks[0].design, scored.prepared
        maps = evidence(self.networks, prepared.voxels, prepared.sides)
        heat = np.max([maps[side] / max(maps[side].max(), 1e-30) * scored.scores[side] for side in maps], axis=0)
        cells = moved(prepared.geometry, (0, 0, 0), design.heatmap_cell.tolist())
        return resampled(heat.astype(np.float32), cells, phases.pre.shape, phases.geometry)

    def category(self, score: float) -> str:
        return "positive" if score >= self.card.thresholds["cutoff"] else "negative"

    def predict(self, case: "Case", *, allow_unsuitable: bool = False) -> Prediction:
        """The score of the row's breast; for a row without a side, the higher one."""
        phases = load_phases(exam_of_case(case))
        scored = self.score(phases, allow_unsuitable=allow_unsuitable)
        score = scored.scores.get(case.side, max(scored.scores.values()))
        by_breast = {"score_left": scored.scores.get("L"), "score_right": scored.scores.get("R")}
        return Prediction(score, self.category(score), (*phases.flags, *scored.flags), by_breast)


def from_saved(card: ModelCard, arrays: Mapping[str, np.ndarray], device: str = "auto") -> MRIModel:
    """Arrays are named `MEMBER/LAYER`."""
    members: dict[str, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        member, layer = key.split("/")
        members.setdefault(member, {})[layer] = torch.as_tensor(array)
    design = Design(**card.parameters["design"])
    return MRIModel(card, [trained_network(design, members[member], device) for member in sorted(members)])
