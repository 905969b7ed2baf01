"""Writing outlines through the Segment Editor, so that its undo, masking and overwrite settings apply."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import slicer
from scipy import ndimage
from slicer.i18n import tr as _

from bsgi.errors import InputError
from bsgi.segmentation import COLOURS
from bsgi_slicer.scene.records import Node
from BSGISegmentLib.plane import Plane


def apply_outlines(effect: Any, plane: Plane, masks: Sequence[np.ndarray]) -> list[str]:
    """Write each mask into a segment, as one step to undo, and return the segments' IDs; none if the user declines."""
    editor, modes = effect.parameterSetNode(), slicer.qSlicerSegmentEditorAbstractEffect
    segmentation = editor.GetSegmentationNode()
    for mask in masks:
        labelmap = effect.defaultModifierLabelmap()
        if labelmap is None or labelmap.IsEmpty() or not plane.draw(mask, segmentation, labelmap):
            raise InputError(_("The outline lies outside the segmentation. Choose one that fits this image."))
    drawn = {each: plane.read_segment(segmentation, each) for each in segmentation.GetSegmentation().GetSegmentIDs()}
    selected, targets = editor.GetSelectedSegmentID(), []
    for mask in masks:
        targets.append(_target({each: old for each, old in drawn.items() if each not in targets}, selected, mask))
    if selected in targets and effect.confirmCurrentSegmentVisible() == modes.NotConfirmed:
        return []
    effect.saveStateForUndo()
    written = []
    for mask, target in zip(masks, targets, strict=True):
        written.append(target or add_lesion_segment(segmentation))
        editor.SetSelectedSegmentID(written[-1])
        # Removing and adding, unlike setting, leaves the segment alone on the other slices of a stack.
        stale = ndimage.binary_dilation(drawn[target], np.ones((3, 3))) & ~mask if target else np.zeros_like(mask)
        for part, mode in ((stale, modes.ModificationModeRemove), (mask, modes.ModificationModeAdd)):
            if part.any() and plane.draw(part, segmentation, labelmap := effect.defaultModifierLabelmap()):
                effect.modifySelectedSegmentByLabelmap(labelmap, mode)
    return written


def _target(drawn: dict[str, np.ndarray], selected: str | None, mask: np.ndarray) -> str:
    """The selected segment, unless it outlines another lesion; then one that outlines this one; else blank."""
    if selected in drawn and (not drawn[selected].any() or (drawn[selected] & mask).any()):
        return selected
    return next((each for each, old in drawn.items() if (old & mask).sum() > (old | mask).sum() / 4), "")


def add_lesion_segment(segmentation: Node) -> str:
    segments = segmentation.GetSegmentation()
    number = next(each for each in count(1) if not segments.GetSegmentIdBySegmentName(lesion_name(each)))
    return segments.AddEmptySegment("", lesion_name(number), COLOURS[(number - 1) % len(COLOURS)])


def lesion_name(number: int) -> str:
    return _("Lesion {number}").format(number=number)
