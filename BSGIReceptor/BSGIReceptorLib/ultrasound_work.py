"""Assessing ultrasound masses in the job process. Imports nothing of Slicer."""

from bsgi.errors import BSGIError
from bsgi.ultrasound import Assessment, UltrasoundModel
from BSGIReceptorLib.work import Outlined


def assess(outlined: Outlined, model_name: str) -> dict[str, Assessment | str]:
    """Each chosen segment's assessment, or why it has none."""
    model = UltrasoundModel.load(model_name)
    found: dict[str, Assessment | str] = {}
    for segment in (outlined.segments[index] for index in outlined.chosen):
        try:
            found[segment.name] = model.assess(outlined.image, segment.mask, name=segment.name)
        except BSGIError as error:
            found[segment.name] = str(error)
    return found
