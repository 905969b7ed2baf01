"""Finding and assessing ultrasound masses in the job process. Imports nothing of Slicer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bsgi.errors import BSGIError, UnsuitableError
from bsgi.models import ChosenModel
from bsgi.reading import Image
from bsgi.ultrasound import Assessment, UltrasoundModel, frame_of, sonogram
from BSGIReceptorLib.work import Outlined


@dataclass(frozen=True)
class Proposed:
    """Outlines on one frame, which counts from 0."""

    masks: list[np.ndarray]
    frame: int = 0
    flags: tuple[str, ...] = ()


def warm_up(model_name: str) -> None:
    _model(model_name).search(Image(sonogram()[0]))


def read(path: str) -> Image:
    return _model("ultrasound").finder.read_sonogram(path)


def find(image: Image, model_name: str) -> Proposed:
    """Every mass. In a clip, those of the frame that shows one best."""
    model, frame = _model(model_name), 0
    if image.pixels.ndim == 3:
        image = frame_of(image, frame := model.finder.best_frame(len(image.pixels), partial(frame_of, image)))
    found = model.search(image)
    if objection := model.objection(found):
        raise UnsuitableError(objection)
    return Proposed([each.mass.mask for each in found.masses], frame, found.flags)


def outline(image: Image, model_name: str, places: Sequence[Sequence[float]], frame: int) -> Proposed:
    """The mass at one (row, column), or between two opposite corners."""
    finder = _model(model_name).finder
    if len(places) == 1:
        return Proposed([finder.at_point(image, places[0])], frame)
    first, last = np.sort(np.round(places).astype(int), axis=0).clip(0, np.subtract(image.pixels.shape, 1)).tolist()
    return Proposed([finder.in_box(image, tuple(slice(a, b + 1) for a, b in zip(first, last, strict=True)))], frame)


def assess(outlined: Outlined, model_name: str) -> dict[str, Assessment | str]:
    """Each chosen segment's assessment, or why it has none."""
    model = _model(model_name)
    found: dict[str, Assessment | str] = {}
    for segment in (outlined.segments[index] for index in outlined.chosen):
        try:
            found[segment.name] = model.assess(outlined.image, segment.mask, name=segment.name)
        except BSGIError as error:
            found[segment.name] = str(error)
    return found


def _model(name: str) -> UltrasoundModel:
    return ChosenModel.find(name).load()
