"""What the ultrasound section does, for scripts too. It works on the image and segments that `logic` has chosen.

>>> find_masses(logic).wait()
>>> propose_outline(logic, [world_point]).wait()
>>> assess(logic).wait()["Mass"].category
"""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import slicer
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi.models import ModelCard, read_card
from bsgi_slicer.jobs.job import Job
from bsgi_slicer.jobs.runner import start_job
from bsgi_slicer.scene.display import show_volume
from bsgi_slicer.scene.records import Node, write_record
from bsgi_slicer.scene.segments import (
    add_outline,
    add_segmentation,
    outlines_of,
    segment_mask,
    set_segment_mask,
)
from bsgi_slicer.scene.volumes import add_image, image_from_node, image_shape, with_trusted_spacing
from BSGIReceptorLib.logic import BSGIReceptorLogic
from BSGIReceptorLib.result_nodes import store_rows

if TYPE_CHECKING:
    from bsgi.reading import Image
    from bsgi.ultrasound import Assessment
    from BSGIReceptorLib.ultrasound_work import Proposed

ASSESSMENTS = "BSGIAssessments"


def open_sonogram(logic: BSGIReceptorLogic, path: str | Path) -> Job:
    """Read a file as the command does, and choose it. Of a clip, the frame that shows a mass best is opened."""
    job = start_job("BSGIReceptorLib.ultrasound_work:read", str(path))
    return job.on_done(lambda image: show_sonogram(logic, add_image(image, Path(path).stem)))


def show_sonogram(logic: BSGIReceptorLogic, volume: Node) -> None:
    logic.choose(volume)
    show_volume(volume)


def find_masses(logic: BSGIReceptorLogic, model: str | Path = "ultrasound") -> Job:
    """Add a segment for each mass that has none yet. The result is a `Proposed`."""
    volume = _volume(logic)
    job = _start("find", _image(volume), model)
    return job.on_done(lambda proposed: _add(logic, volume, proposed, only_new=True))


def propose_outline(
    logic: BSGIReceptorLogic, points: Sequence[Sequence[float]], model: str | Path = "ultrasound"
) -> Job:
    """Outline the mass at one world point, or between two opposite corners. The result is a `Proposed`.

    A mass that has an outline already keeps its segment, and gets the new outline.
    """
    from bsgi.ultrasound import frame_of
    from BSGISegmentLib.plane import Plane

    volume = _volume(logic)
    if (image := _image(volume)).pixels.ndim == 2:
        plane = Plane.of(volume)
    else:  # a clip: the frame is the one that was clicked
        plane = Plane.of(volume, (2, round(Plane.of(volume, (2, 0)).point_at(np.array(points[0]))[2])))
        image = frame_of(image, plane.index)
    places = [plane.point_at(np.array(point))[:2].tolist() for point in points]
    job = _start("outline", image, model, places, plane.index)
    return job.on_done(lambda proposed: _add(logic, volume, proposed, only_new=False))


def assess(logic: BSGIReceptorLogic, model: str | Path = "ultrasound") -> Job:
    """An `Assessment`, or the reason for none, by segment name. The answers also go into a table node."""
    card, segmentation = read_card(model), logic.segmentation
    return _start("assess", logic.outlined("US"), model).on_done(lambda found: _store(segmentation, found, card))


def _start(work: str, given: object, model: str | Path, *more: object) -> Job:
    if read_card(model).task != "ultrasound":
        raise InputError(_("{model} is not an ultrasound model.").format(model=model))
    return start_job(f"BSGIReceptorLib.ultrasound_work:{work}", given, str(model), *more)


def _volume(logic: BSGIReceptorLogic) -> Node:
    if logic.volume is None:
        raise InputError(_("Choose an image."))
    return logic.volume


def _image(volume: Node) -> "Image":
    return with_trusted_spacing(image_from_node(volume), volume, "US")


def _add(logic: BSGIReceptorLogic, volume: Node, proposed: "Proposed", only_new: bool) -> None:
    if not proposed.masks or volume.GetScene() is None:
        return
    write_record(volume, "Modality", "US")  # a picture does not say so itself
    # A segmentation that was chosen for another image must not receive this one's outline.
    segmentation = outlines_of(volume) or add_segmentation(volume, _("{name} outlines").format(name=volume.GetName()))
    segments = segmentation.GetSegmentation()
    drawn = {each: segment_mask(segmentation, each, volume) for each in segments.GetSegmentIDs()}
    for plane in proposed.masks:
        mask = np.zeros(image_shape(volume), bool)
        mask.reshape(-1, *plane.shape)[proposed.frame] = plane
        same = [each for each, other in drawn.items() if 2 * (mask & other).sum() > min(mask.sum(), other.sum())]
        if same and only_new:
            continue
        if same:
            segment_id, *pieces = same
            for piece in pieces:
                segments.RemoveSegment(piece)
            set_segment_mask(segmentation, segment_id, volume, mask)
        else:
            names = (_("Mass") if n == 1 else _("Mass {number}").format(number=n) for n in count(1))
            name = next(name for name in names if not segments.GetSegmentIdBySegmentName(name))
            segment_id = add_outline(segmentation, volume, mask, name)
        if mask.ndim == 3 and logic.volume is volume:
            slicer.modules.markups.logic().JumpSlicesToLocation(*segmentation.GetSegmentCenterRAS(segment_id), False)
    if logic.volume is volume:  # the user may have gone on to another image
        logic.choose(volume, segmentation)


def _store(segmentation: Node, found: "dict[str, Assessment | str]", card: ModelCard) -> None:
    rows = [
        {"segment": name, "category": each.category, "score": each.score, **each.findings}
        | {"flags": "; ".join(each.flags), "caveat": card.caveat, "model": card.name, "model_checksum": card.checksum}
        for name, each in found.items()
        if not isinstance(each, str)
    ]
    store_rows(segmentation, ASSESSMENTS, _("{name} BI-RADS"), rows)
