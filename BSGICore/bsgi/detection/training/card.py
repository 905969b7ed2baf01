"""A detector's model card: drafted from the training data, and finished with the validation."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np

from bsgi.core.image import View
from bsgi.detection.preparation import THESIS_SHAPE, MapGrid
from bsgi.detection.recipes import DETECTORS
from bsgi.detection.suitability import learn_ranges
from bsgi.detection.training.data import TrainingData, learnt_images
from bsgi.detection.training.samples import Sample
from bsgi.detection.training.settings import TrainingSettings
from bsgi.detection.training.validation import Validation
from bsgi.models import ModelCard
from bsgi.runs import versions

_UNCALIBRATED_SIDES = (64, 128)  # a gamma camera resolves no more along its field, and more pixels cost time
_MOST_DIGESTS = 500


def draft_card(name: str, data: TrainingData, settings: TrainingSettings, start: ModelCard | None) -> ModelCard:
    views = [sample.view for sample in data.samples]
    simulated = sum(view.simulated for view in views)
    counts = {
        "images": len(views),
        "patients": len({sample.patient for sample in data.samples}),
        "positive_images": sum(sample.label for sample in data.samples),
        "images_with_masks": sum(sample.mask is not None for sample in data.samples),
        "simulated_images": simulated,
    }
    kind = "simulated " * (simulated == len(views))  # a picture of a simulation bears no mark, so none is called real
    description = (
        f"{len(views):,} {kind}images of {counts['patients']:,} patients, {counts['positive_images']:,} positive"
    )
    if start:
        description += f", starting from the model {start.name!r}{' (simulated images)' * start.simulated}"
    return ModelCard(
        name=name,
        task="detector",
        recipe=settings.recipe,
        score_meaning=_score_meaning(data.samples, settings.target),
        input={"modality": "NM", "ranges": learn_ranges(views, without=DETECTORS[settings.recipe].ignored_traits)},
        thresholds={},
        training={
            "description": f"{description}.",
            **counts,
            "cameras": dict(Counter(view.camera or "unknown" for view in views)),
            "started_from": start and {"name": start.name, "checksum": start.checksum},
            "epochs": settings.epoch_count,
            "seed": settings.seed,
            "data_checksum": data.checksum,
            # Digests are as good as random, so the lowest are a fair sample by which to know these images again.
            "image_digests": " ".join(sorted({*sorted(data.image_digests)[:_MOST_DIGESTS], *learnt_images(start)})),
        },
        simulated=simulated == len(views),
        performance={},
        parameters={"grid": asdict(_grid(views))} if settings.recipe == "default" else {"input_shape": THESIS_SHAPE},
        warnings=_data_warnings(data.samples, simulated),
    )


def finished_card(draft: ModelCard, validation: Validation) -> ModelCard:
    chance = ["This model was no better than chance in validation."] * (not validation.beats_chance)
    return replace(
        draft,
        thresholds=validation.thresholds,
        performance=validation.performance,
        training=draft.training | {"versions": versions()},
        warnings=[*chance, *draft.warnings],
    )


def _score_meaning(samples: list[Sample], target: str) -> str:
    if any(sample.label and sample.pathology == "benign" for sample in samples):
        return "Suspicion of a lesion, benign or malignant, against none"
    return f"Suspicion that the image is positive, as the training table's column {target!r} defined it"


def _grid(views: list[View]) -> MapGrid:
    if any(view.geometry.spacing_mm for view in views):
        return MapGrid()
    side = np.clip(np.median([max(view.heads[0].shape) for view in views]), *_UNCALIBRATED_SIDES)
    return MapGrid(pixel_mm=None, uncalibrated_side=int(side))


def _data_warnings(samples: list[Sample], simulated: int) -> list[str]:
    warnings = []
    if 0 < simulated < len(samples):
        warnings.append("Trained partly on simulated images: the score is not a probability of cancer.")
    cells = Counter((sample.view.camera, sample.label) for sample in samples)
    # Balanced batches remove the camera as a clue, unless one camera has only one label to offer.
    if any(count >= len(samples) / 10 and not cells[camera, 1 - label] for (camera, label), count in cells.items()):
        warnings.append("One camera gave images of one label only, so the model may be telling cameras apart.")
    return warnings
