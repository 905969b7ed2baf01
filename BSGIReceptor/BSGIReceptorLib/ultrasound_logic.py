"""What the ultrasound section does, for scripts too. It works on the image and segments that `logic` has chosen.

>>> propose_outline(logic, [world_point])
>>> assess(logic).wait()["Mass"].category
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi.models import ModelCard, read_card
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.scene.records import Node, write_record
from bsgi_slicer.scene.segments import add_segment, add_segmentation, outlines_of
from bsgi_slicer.scene.volumes import image_from_node
from BSGIReceptorLib.logic import BSGIReceptorLogic
from BSGIReceptorLib.result_nodes import store_rows

if TYPE_CHECKING:
    from bsgi.ultrasound import Assessment

ASSESSMENTS = "BSGIAssessments"


def assess(logic: BSGIReceptorLogic, model: str | Path = "ultrasound") -> Job:
    """An `Assessment`, or the reason for none, by segment name. The answers also go into a table node."""
    card, outlined, segmentation = read_card(model), logic.outlined("US"), logic.segmentation
    if card.task != "ultrasound":
        raise InputError(_("{model} is not an ultrasound model.").format(model=model))
    job = start_job("BSGIReceptorLib.ultrasound_work:assess", outlined, str(model))
    return job.on_done(lambda found: _store(segmentation, found, card))


def propose_outline(logic: BSGIReceptorLogic, points: Sequence[Sequence[float]]) -> str:
    """Add a segment from one world point in a mass, or two opposite corners around it. Returns the segment's ID."""
    from bsgi.ultrasound import outline_at_point, outline_in_box
    from BSGISegmentLib.plane import Plane

    if (volume := logic.volume) is None:
        raise InputError(_("Choose an image."))
    image = image_from_node(volume)
    mask = frame = np.zeros(image.pixels.shape, bool)
    if mask.ndim == 2:
        plane = Plane.of(volume)
    else:  # a clip: the frame is the one that was clicked
        plane = Plane.of(volume, (2, round(Plane.of(volume, (2, 0)).point_at(np.array(points[0]))[2])))
        colour = None if image.colour is None else image.colour[plane.index]
        image, frame = replace(image, pixels=image.pixels[plane.index], colour=colour), mask[plane.index]
    places = [plane.point_at(np.array(point))[:2].tolist() for point in points]
    frame[:] = outline_at_point(image, *places) if len(places) == 1 else outline_in_box(image, *places)
    # A segmentation that was chosen for another image must not receive this one's outline.
    segmentation = outlines_of(volume) or add_segmentation(volume, _("{name} outlines").format(name=volume.GetName()))
    segment_id = add_segment(segmentation, volume, mask, _("Mass"))
    write_record(volume, "Modality", "US")  # a picture does not say so itself
    logic.choose(volume, segmentation, segment_id)
    return segment_id


def _store(segmentation: Node, found: "dict[str, Assessment | str]", card: ModelCard) -> None:
    rows = [
        {"segment": name, "category": each.category, "score": each.score, **each.findings}
        | {"flags": "; ".join(each.flags), "caveat": card.caveat, "model": card.name, "model_checksum": card.checksum}
        for name, each in found.items()
        if not isinstance(each, str)
    ]
    store_rows(segmentation, ASSESSMENTS, _("{name} BI-RADS"), rows)
