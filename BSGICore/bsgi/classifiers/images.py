"""What only the images can tell: the preset that suits them, their kind, and how stable each feature is."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bsgi.classifiers.exams import is_exam
from bsgi.classifiers.provenance import usual_preset
from bsgi.classifiers.stability import feature_icc, perturb_outline
from bsgi.cohorts import attempt
from bsgi.core.flags import Flag
from bsgi.errors import InputError
from bsgi.features import FeatureSettings, Lesion, extract_many
from bsgi.features.cases import image_lesions, seconds_a_case
from bsgi.features.presets import modality_of
from bsgi.learning.recipe import TrainingRun
from bsgi.reading import Image, read_case_image, read_segments
from bsgi.reading.formats import DICOM, VOLUME_FORMATS, format_of
from bsgi.reading.modality import known_modality
from bsgi.tables.cases import Case

PERTURBED_OUTLINES = 3
MAX_LESIONS = 100  # enough to place an ICC of 0.75 within about 0.07


@dataclass(frozen=True)
class ImageSurvey:
    """Found from a sample of the training lesions. Without images everything is unknown."""

    lesions: int = 0
    modality: str = ""
    pixel_mm: tuple[float, float] | None = None  # the smallest and the largest
    simulated: bool = False
    icc: dict[str, float] = field(default_factory=dict)


class _Remeasured(NamedTuple):
    values: np.ndarray  # (outlines, features)
    modality: str
    pixel_mm: float | None
    simulated: bool


def suited_preset(cases: Sequence[Case]) -> str:
    """The usual preset for the first image that can be read and whose modality is known."""
    first_problem = ""
    for case in cases:
        if (outcome := attempt(_preset_of, case)).ok:
            return outcome.value
        first_problem = first_problem or outcome.reason
    raise InputError(f"BSGI cannot tell what kind of images these are. The first: {first_problem}")


def _preset_of(case: Case) -> str:
    if is_exam(case):
        return "mri"
    image, path = read_case_image(case), case.image
    return usual_preset(image, path is not None and path.is_file() and format_of(path) not in (DICOM, *VOLUME_FORMATS))


def read_lesion(case: Case, settings: FeatureSettings) -> tuple[Image, Lesion]:
    """A row's image, and the segment named in its `segment` column or else the largest."""
    if case.mask is None:
        raise InputError(f"{case.where}: it names no mask.")
    image = read_case_image(case, modality_of(settings))
    lesions = image_lesions(image, read_segments(case.mask, image))
    if len(lesions) == 1:
        return image, lesions[0]
    if not (wanted := case.text("segment")):
        largest = max(lesions, key=lambda lesion: np.count_nonzero(lesion.mask))
        flag = f"the mask has {len(lesions)} segments, and the largest, {largest.name!r}, was scored"
        return image, replace(largest, flags=(*largest.flags, Flag("several_segments", flag)))
    for lesion in lesions:
        if lesion.name == wanted:
            return image, lesion
    raise InputError(f"{case.mask} has no segment {wanted!r}, only {', '.join(repr(each.name) for each in lesions)}.")


def survey_images(
    cases: Sequence[Case], names: list[str], settings: FeatureSettings, seed: int, run: TrainingRun
) -> ImageSurvey:
    """Measure the features `names` again under perturbed outlines. Rows whose files are gone are skipped."""
    present = [case for case in cases if case.image and case.mask and case.mask.is_file()]
    chosen = np.sort(np.random.default_rng(seed).permutation(len(present))[:MAX_LESIONS])
    remeasure = partial(_remeasure, names=names, settings=settings, seed=seed)
    tasks = [(int(number), present[number]) for number in chosen]
    outcomes = run.outcomes(remeasure, tasks, "Perturbing outlines", 2 * seconds_a_case(settings))
    found = [outcome.value for outcome in outcomes if outcome.ok]
    if not found:
        return ImageSurvey()
    sizes = [each.pixel_mm for each in found if each.pixel_mm]
    modalities = {each.modality for each in found} - {""}
    icc = feature_icc(np.stack([each.values for each in found], axis=1))
    return ImageSurvey(
        lesions=len(found),
        modality=modalities.pop() if len(modalities) == 1 else "",
        pixel_mm=(min(sizes), max(sizes)) if sizes else None,
        simulated=any(each.simulated for each in found),
        icc=dict(zip(names, icc.tolist(), strict=True)),
    )


def _remeasure(task: tuple[int, Case], names: list[str], settings: FeatureSettings, seed: int) -> _Remeasured:
    number, case = task
    image, lesion = read_lesion(case, settings)
    rng = np.random.default_rng([seed, number])
    masks = [perturb_outline(lesion.mask, rng, image.geometry.spacing_mm) for _ in range(PERTURBED_OUTLINES)]
    measured = extract_many([lesion, *(replace(lesion, mask=mask) for mask in masks)], settings)
    values = [[each.get(name, np.nan) if isinstance(each, dict) else np.nan for name in names] for each in measured]
    pixel_mm = min(image.geometry.spacing_mm) if image.geometry.spacing_mm else None
    return _Remeasured(np.array(values), known_modality(image), pixel_mm, image.simulated)
