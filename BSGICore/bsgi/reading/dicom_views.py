"""DICOM files as a view: a gamma acquisition in one file or two, or one frame of another modality."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bsgi.core.flags import Flag
from bsgi.core.image import SCREENSHOT, Image, View
from bsgi.errors import InputError
from bsgi.reading.alignment import FLIP_NAMES, Flip, align, header_flip
from bsgi.reading.dicom_file import opened_dicom
from bsgi.reading.dicom_frame import read_frame
from bsgi.reading.gamma import Stored, is_screenshot, read_gamma
from bsgi.reading.header import Header, read_header

_SCREEN_MODALITIES = ("", "OT", "SC")


def read_dicom(
    paths: Sequence[Path], frame: int | None = None, companions: Sequence[Sequence[Path]] = ()
) -> tuple[View | Image, Header]:
    """A gamma view, or the image of another modality. `companions` are the files of the study's other views."""
    stored = []
    for path in paths:
        with opened_dicom(path, pixels=True) as file:
            header = read_header(path, file)
            if header.modality == "NM":
                stored.append(read_gamma(path, file, header))
            elif len(paths) == 1:
                image = read_frame(path, file, header.modality, frame)
                if header.modality in _SCREEN_MODALITIES and is_screenshot(file):
                    image = replace(image, flags=(*image.flags, SCREENSHOT))
                return image, header
            else:
                raise InputError(f"{path} is not an NM image, so it cannot be one head of a view.")
    stored.sort(key=lambda part: part.header.head or 1)
    return _joined(paths, stored, companions), stored[0].header


def _joined(paths: Sequence[Path], stored: list[Stored], companions: Sequence[Sequence[Path]]) -> View:
    stacks = [stack for part in stored for stack in part.frames]
    grids = {(stack.shape, part.header.spacing_mm) for part in stored for stack in part.frames}
    if len(stacks) > 2 or len(grids) > 1:
        raise InputError(f"{' and '.join(map(str, paths))} are not two heads of one view: their frames differ.")
    header, view = stored[0].header, stored[0].view
    heads = [stack.sum(axis=0, dtype=np.float32) for stack in stacks]
    flags = [flag for part in stored for flag in part.view.flags]
    details = {
        **view.details,
        "frames": sum(part.header.shape[0] for part in stored),
        "parts": [row for part in stored for row in part.view.details["parts"]],
    }
    if len(heads) == 2:
        stated = header_flip([orientation for part in stored for orientation in part.header.orientations])
        found = align(heads[0], heads[1], header.spacing_mm, stated, lambda: _flip_of(companions))
        heads[1], stacks[1] = found.apply(heads[1]), found.apply(stacks[1])
        flags += found.flags
        details |= {"head_2": FLIP_NAMES[found.flip], "head_2_decided_by": found.basis}
    elif header.head and header.identity.view:
        flags.append(Flag("one_head_missing", f"only head {header.head} of this view was found"))
    in_time = len(stacks[0]) > 1 and "GATED" not in details["image_type"]
    return replace(
        view,
        heads=tuple(heads),
        time_frames=_added(stacks) if in_time else None,
        are_counts=all(part.view.are_counts for part in stored),
        flags=tuple(dict.fromkeys(flags)),
        details=details,
    )


def _added(stacks: list[np.ndarray]) -> np.ndarray:
    return np.add(*stacks, dtype=np.float32) if len(stacks) == 2 else stacks[0].astype(np.float32)


def _flip_of(companions: Sequence[Sequence[Path]]) -> Flip | None:
    """The flip on which the views whose pixels are decisive agree."""
    names = set()
    for paths in companions:
        try:
            view, _ = read_dicom(paths)
        except InputError:
            continue  # it has a row of its own that says why
        if isinstance(view, View) and view.details.get("head_2_decided_by") == "pixels":
            names.add(view.details["head_2"])
    return next((flip for flip, name in FLIP_NAMES.items() if names == {name}), None)
