"""Outlines corrected by hand. They are filed by the image's pixels, and replace the automatic ones for good."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bsgi.analysis.inputs import Input
from bsgi.analysis.store import StudyRecord
from bsgi.cohorts import input_checksum
from bsgi.errors import InputError
from bsgi.reading import Geometry, View, read_image, read_segments, write_nrrd

CORRECTIONS = "corrections"
_METADATA = {"BSGI_correction_format": "1"}


def correction_path(out: Path, fingerprint: str) -> Path:
    return out / CORRECTIONS / f"{fingerprint[:16]}.nrrd"


def save_correction(out: Path, view: View, masks: Sequence[np.ndarray]) -> None:
    """One slice for each outline. No outline at all is a correction too."""
    shape = view.heads[0].shape
    if wrong := [np.shape(mask) for mask in masks if np.shape(mask) != shape]:
        raise InputError(f"An outline has the shape {wrong[0]}, but {view.source} has {shape}.")
    stack = np.stack([mask for mask in masks if np.any(mask)] or [np.zeros(shape)]) != 0
    write_nrrd(correction_path(out, view.fingerprint), stack, Geometry(), _METADATA)


def read_correction(out: Path, fingerprint: str) -> list[np.ndarray] | None:
    if not (path := correction_path(out, fingerprint)).exists():
        return None
    pixels = read_image(path).pixels
    return [mask for mask in pixels.reshape(-1, *pixels.shape[-2:]) != 0 if mask.any()]


def adopt_edits(out: Path, record: StudyRecord, inputs: Sequence[Input]) -> None:
    """Make a correction of any view's masks that were edited where they lay, before the study is written again.

    An edited mask that cannot be one, because it is damaged or its image has changed, is moved to safety.
    """
    masks = {row["mask"]: row["source"] for row in record.lesions}
    edited = [name for name in record.changed_files(out) if name in masks and (out / name).exists()]
    fingerprints = {each["entry"]["source"]: each["fingerprint"] for each in record.inputs if each["status"] == "ok"}
    planar = {each.fingerprint: each.entry for each in inputs if each.status == "ok" and not each.entry.exam}
    for source in dict.fromkeys(masks[name] for name in edited):
        files = [out / name for name in masks if masks[name] == source and (out / name).exists()]
        entry = planar.get(fingerprints[source])
        if not (entry and _adopted(out, entry.read(), files)):
            for name in edited:
                if masks[name] == source:
                    set_aside(out / name, out / CORRECTIONS)


def _adopted(out: Path, view: View, files: Sequence[Path]) -> bool:
    try:
        save_correction(out, view, [segment.mask for file in files for segment in read_segments(file, view)])
    except InputError:
        return False
    return True


def set_aside(path: Path, folder: Path) -> Path:
    """Keep a file that someone has edited, under a name that no run writes to."""
    folder.mkdir(exist_ok=True)
    return path.replace(folder / f"{path.stem}.edited-{input_checksum(path)[:8]}{path.suffix}")
